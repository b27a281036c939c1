"""Runs a server for `enliven serve`."""

import argparse
import asyncio
import json
import logging
import os
import socket
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from enliven._cli import sources
from enliven._cli.display import ConsoleLog, remark
from enliven._cli.models import HostedMind, load_judge, with_models
from enliven._cli.options import judge_url
from enliven._cli.sidecar import FOLDER_SECONDS, Sidecar
from enliven._cli.sources import Sources
from enliven._cluster.opening import open_backend
from enliven._minds.access import llm_of
from enliven._protocol import replies
from enliven._protocol.limits import Limits, Refused
from enliven._providers.hosted import memoir_timeout
from enliven._server import running
from enliven._server.app import make_app
from enliven._server.security.policy import AccessPolicy
from enliven._server.watching import GameFiles
from enliven._session.setup import Setup
from enliven._storage.folder import Folder
from enliven._util.text import printable, quote


def _with_options(setup: Setup, options: argparse.Namespace, stack: ExitStack) -> Setup:
    """The command's options come before a game's own settings."""
    own, settings = setup.memoir_options, dict[str, Any]()
    if judge := options.judge or (None if "judge" in own else options.mind):
        settings = {"judge": judge, "base_url": judge_url(options, options.mind, judge)}
        settings["api_key"] = None
    for name, value in [("cap", options.memory_cap), ("timeout", options.timeout)]:
        settings |= {} if value is None else {name: value}
    settings = {**own, **settings}
    settings["timeout"] = memoir_timeout(settings)
    setup = replace(setup, memoir=options.memory or setup.memoir, memoir_options=settings)
    hosted = HostedMind(options.mind, options) if options.mind else None
    setup = with_models(setup, options, hosted, serves=True)
    for llm in filter(None, map(llm_of, setup.minds.values())):
        stack.enter_context(llm)
    if options.judge:
        load_judge(options.judge)
    return setup


def _announce(options: argparse.Namespace, status: replies.Status, resumed: bool, url: str) -> None:
    if options.json:
        game = {"name": status["name"], "game": status["game"], "tick": status["tick"]}
        print(json.dumps({"url": url, **game, "resumed": resumed}), flush=True)
    else:
        print(f"Serving {printable(status['name'])} at {url}", flush=True)


def _say_resumed(options: argparse.Namespace, given: Sources, status: replies.Status) -> None:
    text = f"going on with {quote(status['name'])} in {options.data}, from tick {status['tick']}."
    ignored = given.ignored(options)
    remark(text + f" Only a new game takes {', '.join(ignored)}." * bool(ignored))
    if given.faults:
        remark(f"{printable(options.source)} has faults, which this game can go on with.")
    for fault in given.faults:
        remark(fault)


async def _serve(
    options: argparse.Namespace,
    given: Sources,
    policy: AccessPolicy,
    listener: socket.socket,
    setup: Setup,
    sidecar: Sidecar | None,
) -> int:
    vessels, url = given.files, running.url_of(listener)
    async with open_backend(
        setup,
        data=options.data and Path(options.data),
        limits=Limits(**dict(options.limit)),
        lockstep=options.lockstep,
        snapshot_seconds=60 if options.snapshot_seconds is None else options.snapshot_seconds,
        zones=options.zones,
        ray=options.ray,
    ) as backend:
        status = await backend.status()
        if backend.is_resumed:
            _say_resumed(options, given, status)
        if options.data:
            given.note(options, is_resumed=backend.is_resumed)
        files = GameFiles(backend, vessels, given.scene_file, given.setup, remark)
        files.note_scene_faults(given.faults)
        for path, vessel in vessels.items():
            await files.load_vessel(path, vessel)
        if backend.is_resumed:
            await files.resume()
        app = make_app(backend, policy, files.faults)
        ready = partial(_announce, options, status, backend.is_resumed, url)
        if sidecar is not None:
            ready = partial(sidecar.announce, url)
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(files.watch() if options.watch else asyncio.sleep(0))
            await running.serve(app, backend, listener, ready)
            watching.cancel()
    return int(backend.failure.done())


def serve(options: argparse.Namespace, sidecar: Sidecar | None) -> int:
    tokens = os.environ if sidecar is None else {"ENLIVEN_TOKEN": sidecar.token}
    policy = AccessPolicy.from_environment(
        tokens, options.host, options.allow_host, options.allow_origin
    )
    given = sources.load(options)
    limits = Limits(**dict(options.limit))
    name, most = ("named", limits.named) if given.setup.layout else ("beings", limits.beings)
    if (options.beings or 0) > most * (options.zones or 1):
        raise ValueError(f"the limit is {most:,} beings: raise it with --limit {name}=N")
    if options.watch and not (given.files or given.scene_file):
        remark("--watch has nothing to watch, since no scene or vessel comes from a file.")
    with ExitStack() as stack:
        listener = stack.enter_context(running.listen(policy.bind, options.port))
        log, uvicorn = stack.enter_context(ConsoleLog()), logging.getLogger("uvicorn.error")
        uvicorn.addHandler(log)
        stack.callback(uvicorn.removeHandler, log)
        setup = _with_options(given.setup, options, stack)
        if sidecar is not None:
            if options.data:
                # A game that restarts at once finds its last sidecar still draining.
                Folder(Path(options.data), wait=FOLDER_SECONDS).release()
            sidecar.protect()
        try:
            return running.run(_serve(options, given, policy, listener, setup, sidecar))
        except Refused as refused:  # By a zone, as it was opened or saved.
            raise ValueError(refused.message) from None
