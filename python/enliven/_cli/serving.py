"""Runs a server for `enliven serve`."""

import argparse
import asyncio
import json
import logging
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from starlette.types import ASGIApp

from enliven._cli.chatting.models import load_judge
from enliven._cli.hosted import Hosted
from enliven._cli.loading import load_any, warned
from enliven._cli.log import Log, remark
from enliven._cli.options import judge_url
from enliven._cluster.coordinator import coordinating
from enliven._cluster.front.app import make_app as make_front_app
from enliven._cluster.front.front import fronting
from enliven._cluster.messages import Plan
from enliven._cluster.sites import site_at
from enliven._minds.llm.mind import LlmMind
from enliven._play.layout import Layout
from enliven._server import running
from enliven._server.app import make_app
from enliven._server.engine.host import hosting
from enliven._server.engine.opening import Beginning
from enliven._server.guard.door import Door
from enliven._server.limits import Limits, Refused
from enliven._server.watching import VesselFiles, give
from enliven._vessel import Vessel, VesselError
from enliven._vessel.chart import Chart
from enliven._vessel.faults import printable, quote
from enliven._vessel.files import BUILT_IN

_FOR_A_NEW_GAME = ("space", "seed", "tick-rate", "beings")


_Files = dict[Path, Vessel | None]


def _faulty(options: argparse.Namespace, error: VesselError) -> _Files:
    """A game that goes on from its folder has its vessels, so a typo mustn't keep it down."""
    if not (options.data and (Path(options.data) / "snapshot").exists()):
        raise error
    named = {it.file for it in error.faults if it.file and it.line is not None}
    if not named:
        raise error
    vessels = named if len(named) == 1 else named - {options.source}
    return dict.fromkeys(map(Path, sorted(vessels)))


def _sources(options: argparse.Namespace) -> tuple[Beginning, _Files]:
    """How a new game would begin, and the vessels that come from files."""
    loaded, files = None, _Files()
    try:
        loaded = None if options.source is None else warned(load_any(options.source))
    except VesselError as error:
        files |= _faulty(options, error)
    if isinstance(loaded, Chart):
        raise ValueError("a MemoirFSM's config can't be served: give a scene or a vessel")
    files |= loaded.files if isinstance(loaded, Layout) else {}
    if isinstance(loaded, Vessel) and options.source not in BUILT_IN:
        files[Path(options.source)] = loaded
    for source in (it for it in options.vessel if it not in BUILT_IN):
        try:
            files[Path(source)] = warned(Vessel.load(source, warn=False))
        except VesselError as error:
            files |= _faulty(options, error)
    first: dict[str | None, Path] = {}
    for path, vessel in files.items():
        if vessel and files[other := first.setdefault(vessel.name, path)] != vessel:
            raise ValueError(f"{other} and {path} are both named {quote(vessel.name or '')}")
    beginning = Beginning(
        layout=loaded if isinstance(loaded, Layout) else None,
        crowd=loaded if isinstance(loaded, Vessel) else None,
        beings=options.beings,
        seed=options.seed or 0,
        tick_rate=options.tick_rate or 20,
        game_moves=options.space == "game",
    )
    return beginning, files


def _memoir_options(options: argparse.Namespace) -> dict[str, Any]:
    judge = options.judge or options.mind
    settings = {"judge": judge, "cap": options.memory_cap, "timeout": options.timeout or 20}
    if judge:
        settings["base_url"] = judge_url(options, options.mind, judge)
    return settings


class _Serving(NamedTuple):
    """What the command needs of a host, or of a cluster's front."""

    host: running.Served
    facts: dict[str, Any]
    give: Callable[[Vessel], Awaitable[bool]]
    app: Callable[[Door, Mapping[str, list[str]]], ASGIApp]


def _snapshot_seconds(options: argparse.Namespace) -> float:
    return 60 if options.snapshot_seconds is None else float(options.snapshot_seconds)


@asynccontextmanager
async def _one_scene(
    options: argparse.Namespace, beginning: Beginning, llm: LlmMind | None
) -> AsyncIterator[_Serving]:
    async with hosting(
        beginning,
        data=options.data and Path(options.data),
        limits=Limits(**dict(options.limit)),
        lockstep=options.lockstep,
        llm=llm,
        snapshot_seconds=_snapshot_seconds(options),
        shared=options.memory,
        **_memoir_options(options),
    ) as host:
        game = host.game
        facts: dict[str, Any] = {"name": game.name, "game": game.id, "tick": game.stage.world.tick}
        facts["resumed"] = host.is_resumed
        yield _Serving(host, facts, partial(give, host), partial(make_app, host))


@asynccontextmanager
async def _zones(
    options: argparse.Namespace, beginning: Beginning, llm: LlmMind | None
) -> AsyncIterator[_Serving]:
    plan = Plan(
        beginning=beginning,
        interval=beginning.tick_rate,
        memoir=options.memory,
        memoir_options=_memoir_options(options),
        mind={"kind": "llm"} if llm else None,
        limits=Limits(**dict(options.limit)),
        serves=True,
        lockstep=options.lockstep,
    )
    data, seconds = options.data and Path(options.data), _snapshot_seconds(options)
    with site_at(options.ray, {"llm": llm} if llm else {}) as site:
        async with coordinating(plan, options.zones, site, data, seconds) as zones:
            facts = {"name": zones.facts["name"], "game": zones.plan.id, "tick": zones.tick}
            facts["resumed"] = zones.is_resumed
            async with fronting(zones) as front:
                app = partial(make_front_app, front, llm=llm)
                yield _Serving(front, facts, partial(zones.in_turn, "file"), app)


def _announce(options: argparse.Namespace, facts: dict[str, Any], url: str) -> None:
    if options.json:
        print(json.dumps({"url": url} | facts), flush=True)
    else:
        print(f"Serving {printable(facts['name'])} at {url}", flush=True)


def _say_resumed(options: argparse.Namespace, facts: dict[str, Any]) -> None:
    text = f"going on with {quote(facts['name'])} in {options.data}, from tick {facts['tick']}."
    given = [f"--{it}" for it in _FOR_A_NEW_GAME if getattr(options, it.replace("-", "_"))]
    remark(text + f" Only a new game takes {', '.join(given)}." * bool(given))


async def _serve(
    options: argparse.Namespace,
    sources: tuple[Beginning, _Files],
    door: Door,
    listener: socket.socket,
    llm: LlmMind | None,
) -> int:
    (beginning, vessels), url = sources, running.url_of(listener)
    async with (_zones if options.zones else _one_scene)(options, beginning, llm) as it:
        if it.facts["resumed"]:
            _say_resumed(options, it.facts)
        files = VesselFiles(it.give, vessels, remark)
        for path, vessel in vessels.items():
            await files.load(path, vessel)
        app, ready = it.app(door, files.faults), partial(_announce, options, it.facts, url)
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(files.watch() if options.watch else asyncio.sleep(0))
            await running.serve(app, it.host, listener, ready)
            watching.cancel()
    return int(it.host.failure.done())


def serve(options: argparse.Namespace) -> int:
    door = Door.from_environment(os.environ, options.host, options.allow_host, options.allow_origin)
    sources = beginning, vessels = _sources(options)
    limits = Limits(**dict(options.limit))
    name, most = ("named", limits.named) if beginning.layout else ("beings", limits.beings)
    if (options.beings or 0) > most * (options.zones or 1):
        raise ValueError(f"the limit is {most:,} beings: raise it with --limit {name}=N")
    if options.watch and not vessels:
        remark("--watch has nothing to watch, since no vessel comes from a file.")
    with ExitStack() as stack:
        listener = stack.enter_context(running.listen(door.bind, options.port))
        log, uvicorn = stack.enter_context(Log()), logging.getLogger("uvicorn.error")
        uvicorn.addHandler(log)
        stack.callback(uvicorn.removeHandler, log)
        llm = stack.enter_context(Hosted(options.mind, options).mind) if options.mind else None
        if options.judge:
            load_judge(options.judge)
        try:
            return running.run(_serve(options, sources, door, listener, llm))
        except Refused as refused:  # By a zone, as it was opened or saved.
            raise ValueError(refused.message) from None
