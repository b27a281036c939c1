"""Chooses the models for `enliven test`, plays each file, and prints the results."""

import argparse
import asyncio
import json
import logging
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from enliven._cli.display import plural, remark
from enliven._cli.models import command_budget, load_judge
from enliven._cli.options import is_hosted, judge_url, refuse
from enliven._cli.scripts.playing import Played, ScriptRunner
from enliven._cli.scripts.reader import Script, load_script
from enliven._config.faults import Fault, VesselError, VesselWarning
from enliven._minds.llm.answers import SILENCE
from enliven._minds.llm.monitoring import Prices, Stats
from enliven._providers import local
from enliven._providers.hosted import memoir_timeout
from enliven._providers.local.loading import INSTALL
from enliven._util.text import printable, shortened

_RESULTS = {"passed": "ok", "failed": "FAILED", "unchecked": "unchecked"}


def run_tests(options: argparse.Namespace) -> int:
    model = None if options.model == "none" else options.model
    if model is None:
        refuse(options, "is for a model: give --model", "prices")
        if not is_hosted(options.judge):
            refuse(options, "is for a model: give --model", "budget", "base-url", "timeout")
    scripts = _loaded(options.files)
    faults = list(dict.fromkeys(it for script in scripts for it in script.report.in_order()))
    for fault in faults:
        print(fault, file=sys.stderr)
    settings = _settings(options, model, scripts)
    results, stats = [], []
    for script in scripts:
        results.append(played := _play(runner := ScriptRunner(script, *settings)))
        stats += [runner.stats] if runner.stats else []
        if not options.json:
            print("\n".join(_table(script, played)), end="\n\n", flush=True)
    counts = Counter(it.result for played in results for it in played)
    totals = {name: counts[name] for name in _RESULTS}
    totals["not_played"] = sum(len(it.file.steps) for it in scripts) - counts.total()
    if options.json:
        files = [_data(*it) for it in zip(scripts, results, strict=True)]
        cost = _cost(stats) if options.prices else None
        print(
            json.dumps({**totals, "cost": cost, "warnings": [*map(asdict, faults)], "files": files})
        )
    else:
        found = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in totals.items() if n)
        cost_text = f"; the model cost {_cost(stats):.4f}" if options.prices else ""
        print(f"Played {plural(len(scripts), 'file')}: {found}{cost_text}", flush=True)
    if counts["unchecked"]:
        remark("warning: speech wasn't checked. Give --model, or a reply in those steps.")
    return int(bool(counts["failed"] or (options.strict and (counts["unchecked"] or faults))))


def _loaded(paths: Sequence[str]) -> list[Script]:
    """Nothing is played unless every file is sound."""
    scripts: list[Script] = []
    faults: list[Fault] = []
    for path in paths:
        try:
            scripts.append(load_script(path))
        except VesselError as error:
            faults += error.faults
    if faults:
        raise VesselError(dict.fromkeys(faults))
    return scripts


def _settings(
    options: argparse.Namespace, model: str | None, scripts: Sequence[Script]
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The options for each memoir, and for the model. All the files share one budget."""
    needs_judge = any(it.needs_judge for script in scripts for it in script.machines.values())
    hosted = filter(is_hosted, [model, options.judge if needs_judge else None])
    names = " with ".join(dict.fromkeys(filter(None, hosted)))
    budget = command_budget(options, names) if names else None
    memoir: dict[str, Any] = {}
    if needs_judge:
        if not (is_hosted(options.judge) or local.installed()):
            raise ValueError(f"a test needs a judge. Run {INSTALL}, or give --judge.")
        load_judge(options.judge)
        url = judge_url(options, model, options.judge)
        memoir = {"judge": options.judge, "budget": budget, "base_url": url}
        memoir["timeout"] = memoir_timeout(memoir | {"timeout": options.timeout})
    if model is None:
        return memoir, None
    prices = Prices(**options.prices) if options.prices else None
    own = {"base_url": options.base_url, "timeout": options.timeout, "prices": prices}
    return memoir, {"model": model, "budget": budget, **own}


def _play(runner: ScriptRunner) -> list[Played]:
    """The machines' warnings have been printed, and what is logged is in the results."""
    log, silence = logging.getLogger("enliven"), logging.NullHandler()
    log.addHandler(silence)
    try:
        with warnings.catch_warnings(action="ignore", category=VesselWarning):
            return asyncio.run(runner.play())
    finally:
        log.removeHandler(silence)


def _cost(stats: Sequence[Stats]) -> float:
    return sum(it.cost or 0 for it in stats)


def _data(script: Script, played: Sequence[Played]) -> dict[str, Any]:
    def step(it: Played) -> dict[str, Any]:
        findings = {
            key: [f._asdict() for f in getattr(it, key)] for key in ("failures", "unchecked")
        }
        return {"result": it.result, **asdict(it), **findings}

    return {"file": script.report.file, "steps": list(map(step, played))}


def _table(script: Script, played: Sequence[Played]) -> Iterator[str]:
    file, has_names = printable(script.report.file or ""), len(set(script.pairs)) > 1
    rows = [("Line", "Result", "State", "Step")]
    for it in played:
        states = [it.state, *(f"{name}.{state}" for name, state in it.quests.items())]
        names = f"{shortened(it.player)} to {shortened(it.npc)}: " * has_names
        state = shortened(", ".join(filter(None, states)))
        rows.append((str(it.line or ""), _RESULTS[it.result], state, names + shortened(it.step)))
        if it.reply is not None and it.reply != SILENCE:
            rows.append(("", "", "", f"> {shortened(it.reply)}"))
    line, result, state_width = (max(len(it[column]) for it in rows) for column in range(3))
    yield file
    yield from (f"{a:>{line}}  {b:{result}}  {c:{state_width}}  {d}" for a, b, c, d in rows)
    for it in played:
        for kind, findings in [("failed", it.failures), ("unchecked", it.unchecked)]:
            for found in findings:
                yield f"{file}:{found.line or 1}: {kind}: {printable(found.cause)}"
