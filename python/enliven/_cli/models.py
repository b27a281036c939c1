"""The models that a command's options choose, with its one budget."""

import argparse
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from enliven._cli.display import remark
from enliven._cli.options import PROVIDERS, is_hosted, judge_url, refuse
from enliven._memory.judges.base import Question
from enliven._memory.judges.local import DEFAULT_MODEL, LocalJudge
from enliven._memory.nodes import Episode
from enliven._minds.access import budget_of, is_scripted, llm_of, model_of, set_budget
from enliven._minds.llm.mind import LlmMind
from enliven._minds.llm.monitoring import Prices
from enliven._protocol.limits import DEFAULT_BUDGET
from enliven._providers import hosted, local
from enliven._providers.budget import Budget, caps_of
from enliven._providers.local.loading import INSTALL, Repository, locate
from enliven._session.setup import Setup
from enliven._util.background import submit


def _budget(options: argparse.Namespace) -> Budget:
    return Budget(calls=DEFAULT_BUDGET if options.budget is None else options.budget)


def _mention_default(options: argparse.Namespace, name: str) -> None:
    if options.budget is None:
        remark(f"{name} gets at most {DEFAULT_BUDGET} calls. --budget N changes that.")


def command_budget(options: argparse.Namespace, name: str) -> Budget:
    """`name` is that of whatever will spend it."""
    _mention_default(options, name)
    return _budget(options)


def judge_budget(options: argparse.Namespace, judge: str | None) -> Budget | None:
    """The budget of a command with no `LlmMind`, or `None` if its judge is free."""
    return command_budget(options, "the judge") if hosted.is_hosted_judge(judge) else None


class HostedMind:
    """The `LlmMind` that `--mind` names."""

    def __init__(self, spec: str, options: argparse.Namespace, **settings: Any) -> None:
        self.budget = _budget(options)
        """Give it to the command's memoir too."""
        if options.timeout is not None:
            settings["timeout"] = options.timeout
        if options.prices is not None:
            settings["prices"] = Prices(**options.prices)
        self.mind = LlmMind(spec, budget=self.budget, base_url=options.base_url, **settings)
        self.name = model_of(self.mind).name
        _mention_default(options, self.name)

    def figures(self) -> dict[str, Any]:
        spending = {"budget": self.budget.calls, "spent": self.budget.spent.calls}
        return {"model": self.name, **spending, **asdict(self.mind.stats)}


def with_models(
    setup: Setup, options: argparse.Namespace, given: HostedMind | None, *, serves: bool = False
) -> Setup:
    """Adds `--mind`, and puts a game's models under the command's one budget.

    Without `--budget`, those that have a budget of their own keep it.
    """
    is_forced, settings = options.budget is not None, dict(setup.memoir_options)
    budget, capped = given.budget if given else _budget(options), list[str]()
    for llm in dict.fromkeys(filter(None, map(llm_of, setup.minds.values()))):
        caps = caps_of(budget_of(llm))
        if is_forced or not (any(it is not None for it in caps.values()) or is_scripted(llm)):
            set_budget(llm, budget)
            capped.append(model_of(llm).name)
    if is_forced or "budget" not in settings:
        judge = settings.get("judge")
        has_use = given or setup.minds or setup.has_machines or settings.get("extractor") or serves
        if hosted.is_hosted_judge(judge) and has_use:
            capped.append("the judge")
        settings["budget"] = budget if given or is_forced or capped else None
    if capped and not given:
        _mention_default(
            options, ", with ".join(dict.fromkeys(capped)) + "," * (len(set(capped)) > 1)
        )
    setup = replace(setup, memoir_options=settings)
    if given is None:
        return setup
    return replace(setup, minds={**setup.minds, "llm": given.mind}, mind={"kind": "llm"})


_WEIGHTS = "model.safetensors"


class Models(NamedTuple):
    mind: str | None
    judge: str
    judge_settings: dict[str, Any]


def choose(options: argparse.Namespace, *, needs_judge: bool = True) -> Models:
    keyed = next(filter(hosted.has_key, PROVIDERS), None)
    mind = None if options.mind == "none" else options.mind or keyed
    judge = options.judge or mind or "local"
    if mind is None:
        refuse(options, "is for a model: set a key, or give --mind", "prices")
        if not is_hosted(judge):
            cause = "is for a model: set a key, or give --mind"
            refuse(options, cause, "budget", "base-url", "timeout")
    if needs_judge and not (mind or options.judge or local.installed()):
        keys = ", ".join(f"{it.upper()}_API_KEY" for it in PROVIDERS)
        fix = f"Run {INSTALL} to judge on this machine, or set one of {keys}"
        raise ValueError(f"a chat needs a judge. {fix}" + " and give --judge" * bool(keyed) + ".")
    settings = {"timeout": options.timeout, "base_url": judge_url(options, mind, judge)}
    timeout = hosted.memoir_timeout(settings | {"judge": judge})
    return Models(mind, judge, settings | {"timeout": timeout})


def load_judge(spec: str) -> None:
    """Has a local judge loaded now, so that the first answer isn't slow for no reason shown."""
    if is_hosted(spec):
        return
    model = spec.partition(":")[2] or None
    judge = LocalJudge(model)
    if model is None and isinstance(source := locate(DEFAULT_MODEL), Repository):
        from huggingface_hub import try_to_load_from_cache

        if not try_to_load_from_cache(source.id, _WEIGHTS, revision=source.revision):
            remark("downloading the local judge (369 MB). This happens once.")
            # On the model's own thread, Ctrl-C couldn't stop it.
            source.file(_WEIGHTS)
    remark("loading the local judge" + ", which may need downloading" * bool(model) + "…")
    memory = Episode(id=1, npc="npc", player="player", text="It rained.", at=datetime.now(UTC))
    question = Question(
        npc="npc", player="player", role="npc", conditions={"rain": None}, memories=(memory,)
    )
    submit(judge.judge(question)).result()
