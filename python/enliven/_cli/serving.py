"""Runs a server for `enliven serve`."""

import argparse
import asyncio
import json
import logging
import os
import socket
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from enliven._cli.chatting.models import load_judge
from enliven._cli.hosted import Hosted
from enliven._cli.log import Log, remark
from enliven._cli.options import load_any, warned
from enliven._minds.llm.mind import LlmMind
from enliven._play.layout import Layout
from enliven._server import running
from enliven._server.app import make_app
from enliven._server.engine.host import Host, hosting
from enliven._server.engine.opening import Beginning
from enliven._server.guard.door import Door
from enliven._server.limits import Limits
from enliven._server.watching import VesselFiles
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
    # One provider's address mustn't be sent another's key.
    if judge and (options.mind or judge).partition(":")[0] == judge.partition(":")[0]:
        settings["base_url"] = options.base_url
    return settings


def _announce(options: argparse.Namespace, host: Host, url: str) -> None:
    game = host.game
    if options.json:
        facts = {"url": url, "name": game.name, "game": game.id, "tick": game.stage.world.tick}
        print(json.dumps(facts | {"resumed": host.is_resumed}), flush=True)
    else:
        print(f"Serving {printable(game.name)} at {url}", flush=True)


def _say_resumed(options: argparse.Namespace, host: Host) -> None:
    game = host.game
    text = f"going on with {quote(game.name)} in {options.data}, from tick {game.stage.world.tick}."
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
    async with hosting(
        beginning,
        data=options.data and Path(options.data),
        limits=Limits(**dict(options.limit)),
        lockstep=options.lockstep,
        llm=llm,
        snapshot_seconds=60 if options.snapshot_seconds is None else options.snapshot_seconds,
        **_memoir_options(options),
    ) as host:
        if host.is_resumed:
            _say_resumed(options, host)
        files = VesselFiles(host, vessels, remark)
        for path, vessel in vessels.items():
            await files.load(path, vessel)
        app = make_app(host, door, files.faults)
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(files.watch() if options.watch else asyncio.sleep(0))
            await running.serve(app, host, listener, lambda: _announce(options, host, url))
            watching.cancel()
    return int(host.failure.done())


def serve(options: argparse.Namespace) -> int:
    door = Door.from_environment(os.environ, options.host, options.allow_host, options.allow_origin)
    sources = beginning, vessels = _sources(options)
    limits = Limits(**dict(options.limit))
    name, most = ("named", limits.named) if beginning.layout else ("beings", limits.beings)
    if (options.beings or 0) > most:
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
        return running.run(_serve(options, sources, door, listener, llm))
