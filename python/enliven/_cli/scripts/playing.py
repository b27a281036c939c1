"""Plays one script on a new memoir, and makes its checks."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from enliven._cli.scripts.reader import PROMPT_CHECKS, SPEECH_CHECKS, Script, Step
from enliven._config.faults import KeyPath
from enliven._fsm.config import Transition, rounded
from enliven._fsm.machine import move_things
from enliven._fsm.sets import MachineSet
from enliven._memory.memoir import Memoir
from enliven._minds.dialogue.dialogue import Dialogue, client_of
from enliven._minds.dialogue.replies import DialogueReply, Firing, Update
from enliven._minds.llm.models import ScriptedModel
from enliven._minds.llm.monitoring import Stats
from enliven._minds.llm.never_says import NeverSays
from enliven._providers.base import ProviderError
from enliven._providers.tools import Chat, OnText, Reply, ToolModel
from enliven._util.text import quote

_NOON = datetime(2000, 1, 1, 12)
_MOST_REASONS = 4


class Finding(NamedTuple):
    """A check that failed or couldn't be made, at the line that asks for it."""

    line: int | None
    cause: str


@dataclass(kw_only=True)
class Played:
    """A step's outcome. Its fields are those of the JSON."""

    line: int | None
    npc: str
    player: str
    step: str
    reply: str | None = None
    state: str | None = None
    variables: Mapping[str, float] = field(default_factory=dict)
    quests: Mapping[str, str] = field(default_factory=dict)
    conditions: list[str] = field(default_factory=list)
    failures: list[Finding] = field(default_factory=list)
    unchecked: list[Finding] = field(default_factory=list)

    @property
    def result(self) -> str:
        return "failed" if self.failures else "unchecked" if self.unchecked else "passed"


class _Recorder:
    """A model that keeps the text of each request that one task sends. Summaries are another's."""

    def __init__(self, model: ToolModel, texts: list[str]) -> None:
        self.name, self.backoff = model.name, model.backoff
        self._model, self._texts, self._task = model, texts, asyncio.current_task()

    async def ready(self) -> None:
        await self._model.ready()

    async def act(self, chat: Chat, on_text: OnText | None = None) -> Reply:
        if asyncio.current_task() is self._task:
            earlier = (text for it in chat.history for text in (it.prompt, it.reply.text))
            self._texts += [chat.instructions, *earlier, chat.prompt]
        return await self._model.act(chat, on_text)

    async def close(self) -> None:
        await self._model.close()


class ScriptRunner:
    """Plays a script. `memoir_options` are for `Memoir`, and `model_options` for `Dialogue`."""

    def __init__(
        self, script: Script, memoir_options: dict[str, Any], model_options: dict[str, Any] | None
    ) -> None:
        self._script, self._options = script, (memoir_options, model_options)
        self._now, self._reply = _NOON, ""
        self._prompt: list[str] = []
        self._facts: dict[tuple[str, str], dict[str, float]] = {}
        """By "player" or "npc", and name."""
        self.stats: Stats | None = None

    async def play(self) -> list[Played]:
        """It stops at a step where the judge or the model fails."""
        (memoir_options, model_options), played = self._options, []
        async with AsyncExitStack() as stack:
            memoir = Memoir(":memory:", clock=lambda: self._now, **memoir_options)
            await stack.enter_async_context(memoir)
            # With no `reply`, the prompt is still built, and the state's `lines` answer.
            script = ScriptedModel(lambda _: self._reply or "Unscripted.")
            scripted = self._dialogue(memoir, model=script, speech_filter=self._if_scripted)
            hosted = self._dialogue(memoir, **model_options) if model_options else None
            for it in filter(None, (scripted, hosted)):
                await stack.enter_async_context(it)
            for index, step in enumerate(self._script.file.steps):
                (npc, player), path = self._script.pairs[index], ("steps", index)
                line = self._script.line_of(*path)
                played.append(row := Played(line=line, npc=npc, player=player, step=_shown(step)))
                dialogue = hosted if hosted and not step.reply else scripted
                try:
                    result = await self._take(step, memoir, dialogue, npc, player)
                except ProviderError as error:
                    row.failures.append(Finding(line, f"the test stopped: {error}"))
                    break
                self._check(step, path, result, row, has_speaker=bool(hosted or step.reply))
            self.stats = hosted.stats if hosted else None
        return played

    async def _if_scripted(self, _npc: str, _player: str | None, text: str) -> str | None:
        return text if self._reply else None

    def _dialogue(self, memoir: Memoir, **options: Any) -> Dialogue:
        machines = {npc: list(it.all.values()) for npc, it in self._script.machines.items()}
        dialogue = Dialogue(memoir, machines=machines, persona=self._script.file.persona, **options)
        client = client_of(dialogue)
        client.model = _Recorder(client.model, self._prompt)
        return dialogue

    def _facts_of(self, npc: str, player: str, changes: Mapping[str, float]) -> dict[str, float]:
        """Each player and each NPC begins with the file's facts, and then keeps their own."""
        both: dict[str, float] = {}
        for who, name in [("player", player), ("npc", npc)]:
            own = self._facts.setdefault((who, name), _about(who, self._script.file.facts))
            own.update(_about(who, changes))
            both |= own
        return both

    async def _take(
        self, step: Step, memoir: Memoir, dialogue: Dialogue, npc: str, player: str
    ) -> Update:
        known = self._facts_of(npc, player, step.facts)
        facts = {it: known[it] for it in self._script.machines[npc].facts if it in known}
        self._reply, self._now = step.reply or "", self._now + timedelta(seconds=step.wait or 0)
        self._prompt.clear()
        result: Update
        if step.event is not None:
            await memoir.npc(npc).save_event(player, step.event)
        if step.say is not None:
            result = await dialogue.say(npc, player, step.say, facts)
        elif step.greet:
            result = await dialogue.greet(npc, player, facts)
        elif step.fire is not None:
            result = await dialogue.fire(npc, player, step.fire, facts)
        else:
            result = await dialogue.update(npc, player, facts)
        if result.error:
            raise result.error
        for it in result.decisions:
            received = [*(f"npc.{kind}" for kind in it.takes), *(f"player.{k}" for k in it.gives)]
            move_things(known := dict.fromkeys(received, 0.0) | known, it)
        self._facts_of(npc, player, known)
        return result

    def _check(
        self, step: Step, path: KeyPath, result: Update, row: Played, *, has_speaker: bool
    ) -> None:
        row.state, row.variables, row.quests = result.state, result.variables, result.quests
        row.conditions = [it.condition for it in result.decisions]
        line_of, facts = self._script.line_of, self._facts_of(row.npc, row.player, {})
        why = _why(step, result, self._script.machines[row.npc], row.npc, facts)
        for keys, cause in _differences(step, result, facts, why):
            row.failures.append(Finding(line_of(*path, *keys), cause))
        if not isinstance(result, DialogueReply):
            return
        row.reply = result.text
        for key, place, phrase in self._phrases(step, path):
            texts = self._prompt if key in PROMPT_CHECKS else [result.text]
            found = next(filter(NeverSays([phrase]).found_in, texts), None)
            is_wanted, line = key in ("says", "in_prompt"), line_of(*place)
            where = "the prompt" if key in PROMPT_CHECKS else f"the reply {quote(result.text)}"
            if found and not is_wanted:
                by_player = ", in the player's own words" * self._is_players(found, key)
                row.failures.append(Finding(line, f"{where} has {quote(phrase)}{by_player}"))
            elif not found and key in SPEECH_CHECKS and not has_speaker:
                cause = f"{key} {quote(phrase)} wasn't checked, since no model spoke"
                row.unchecked.append(Finding(line, cause))
            elif not found and is_wanted:
                row.failures.append(Finding(line, f"{where} lacks {quote(phrase)}"))

    def _is_players(self, text: str, key: str) -> bool:
        return key in PROMPT_CHECKS and any(it.say == text for it in self._script.file.steps)

    def _phrases(self, step: Step, path: KeyPath) -> Iterator[tuple[str, KeyPath, str]]:
        """The step's, and those that the file has for every step."""
        for key in (*SPEECH_CHECKS, *PROMPT_CHECKS):
            for place, part in [(path, step), ((), self._script.file)]:
                for index, phrase in enumerate(getattr(part, key, ())):
                    yield key, (*place, key, index) if place else path, phrase


def _about(who: str, facts: Mapping[str, float]) -> dict[str, float]:
    return {name: it for name, it in facts.items() if name.startswith(f"{who}.")}


def _shown(step: Step) -> str:
    if step.say is not None:
        return step.say
    if step.wait is not None:
        return f"(wait {step.wait:.10g} s)"
    return f"({step.event or (f'fire {step.fire}' if step.fire else 'greet')})"


def _obstacle(way: Transition, npc: str, values: Mapping[str, float]) -> str | None:
    """What kept a transition from being taken, other than a verdict or a timer."""

    def having(names: Iterable[str]) -> str:
        return ", ".join(
            f"{it} is {rounded(values[it]) if it in values else 'not in facts'}" for it in names
        )

    if way.npcs is not None and npc not in way.npcs:
        return f"is only with {', '.join(map(quote, way.npcs))}, and the NPC is {quote(npc)}"
    for verb, who, things in [("takes", "player", way.takes), ("gives", "npc", way.gives)]:
        for kind, count in things.items():
            if values.get(name := f"{who}.{kind}", 0) < count:
                return f"{verb} {count} {kind}, but {having([name])}"
    for it in (way.requires, way.when):
        if it and not it.holds(values.get):
            return f"needs {it.text}" + f", but {having(it.names)}" * bool(it.names)
    return None


def _why(
    step: Step, result: Update, machines: MachineSet, npc: str, facts: Mapping[str, float]
) -> str:
    """The transitions that a step took, or else what stopped each that it seems to expect."""
    if result.decisions:
        return f"It took {', '.join(quote(it.condition) for it in result.decisions)}"
    values = {**facts, **{f"quest.{k}": it for k, it in result.variables.items() if "." in k}}
    for name, config in machines.quests.items():
        values |= {f"quest.{name}.{it}": it == result.quests[name] for it in config.states}
    reasons = []
    for name, config in machines.all.items():
        state = result.quests[name] if name else result.state or ""
        wanted, prefix = (step.quests.get(name), f"{name}.") if name else (step.state, "")
        own = {it: result.variables[prefix + it] for it in config.variables}
        for way in config.states[state]:
            counts = any(prefix + it in step.variables for it in (*way.adds, *way.sets))
            if way.to == wanted != state or counts or way.condition == step.fire:
                is_judged = way.origins and (step.is_spoken or step.event)
                found = _obstacle(way, npc, values | own)
                if found := found or ("was judged false" if is_judged else None):
                    reasons.append(f"{quote(way.condition)} {found}")
    return "It took no transition" + f": {'; '.join(reasons[:_MOST_REASONS])}" * bool(reasons)


def _differences(
    step: Step, result: Update, facts: Mapping[str, float], why: str
) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(result, Firing) and result.is_fired != (step.fired is not False):
        refusal = "didn't fire: the state lacks it, or its requires or takes fails"
        yield ("fire",), f"{quote(step.fire or '')} {'fired' if result.is_fired else refusal}"
    states: list[tuple[KeyPath, str, str | None, str | None]] = [
        (("state",), "the state", result.state, step.state),
        *(
            (("quests", name), f"the quest {quote(name)}", result.quests[name], it)
            for name, it in step.quests.items()
        ),
    ]
    for path, what, found, wanted in states:
        if wanted is not None and found != wanted:
            yield path, f"{what} is {quote(found or '')}, not {quote(wanted)}. {why}"
    for key, amounts in [("variables", result.variables), ("has", facts)]:
        for name, amount in getattr(step, key).items():
            if (value := rounded(amounts[name]) if name in amounts else "unknown") != rounded(
                amount
            ):
                yield (key, name), f"{quote(name)} is {value}, not {rounded(amount)}. {why}"
