"""A `Game` as an ASGI app, to run under any ASGI server or to mount in your own app."""

from enliven._server import require_extra

require_extra()

import asyncio
import contextvars
import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from enliven._cluster.coordinator import MOST_ZONES
from enliven._cluster.opening import open_backend
from enliven._game.game import Game, setup_of
from enliven._game.scene import Scene, scene_of
from enliven._memory import arguments
from enliven._minds.access import llm_of
from enliven._protocol.limits import DEFAULT_BUDGET, Limits, Refused
from enliven._providers.budget import Budget
from enliven._providers.hosted import is_hosted_judge, memoir_timeout
from enliven._server import mounting
from enliven._server.app import make_app
from enliven._server.refusals import refusal
from enliven._server.security.middleware import Guard
from enliven._server.security.policy import AccessPolicy
from enliven._server.watching import GameFiles
from enliven._session.backend import Backend
from enliven._session.host import Host
from enliven._session.setup import Setup
from enliven._util.text import suggest
from enliven._world.arguments import whole

__all__ = ["GameApp", "create_app"]

_Opener = Callable[[], AbstractAsyncContextManager[Backend]]

_RETRY_SECONDS = 5
"""After a failure to open, how long until a request tries again."""
_OUTER_LIMITS = ("connections", "wait")

_log = logging.getLogger("enliven")


class _Run:
    """One opening of the game. It has a task of its own, so that no request's end can cancel it."""

    def __init__(self, opener: _Opener, policy: AccessPolicy) -> None:
        self.loop = asyncio.get_running_loop()
        self.backend: Backend | None = None
        self.app: ASGIApp | None = None
        """It is set while the game is open."""
        self.error: Exception | None = None
        """Why it couldn't be opened or closed."""
        self.has_lifespan = False
        """Whether a lifespan will raise the error, which is otherwise logged."""
        self.ended = 0.0
        self.has_tried = asyncio.Event()
        """It is set once the game has opened, or failed to."""
        self.stop = self.loop.create_future()
        # The first request's context variables mustn't last as long as the game.
        work, context = self._run(opener, policy), contextvars.Context()
        self.task = self.loop.create_task(work, name="enliven game", context=context)

    @property
    def is_over(self) -> bool:
        return self.task.done() or self.loop.is_closed()

    async def _run(self, opener: _Opener, policy: AccessPolicy) -> None:
        try:
            async with opener() as backend:
                self.app, self.backend = make_app(backend, policy), backend
                self.has_tried.set()
                try:
                    ends: list[asyncio.Future[Any]] = [self.stop, backend.failure]
                    await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    self.app = None
        except Exception as error:
            self.error = ValueError(error.message) if isinstance(error, Refused) else error
            if not self.has_lifespan:
                what = "opened" if self.backend is None else "closed"
                trace = None if isinstance(self.error, ValueError) else error
                _log.error("the game couldn't be %s: %s", what, self.error, exc_info=trace)
        finally:
            self.ended = time.monotonic()
            self.has_tried.set()


class GameApp:
    """The ASGI app that `create_app` returns. The game runs on the ASGI server's event loop.

    It opens the game with its lifespan or, where it gets none, on the first request.
    """

    def __init__(self, opener: _Opener, policy: AccessPolicy, limits: Limits) -> None:
        self._opener, self._policy, self._limits = opener, policy, limits
        self._run: _Run | None = None
        self._unavailable = Guard(self._refuse, policy, limits)
        self._lifespan = Router(lifespan=self.lifespan)

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Opens the game, and at the end drains and saves it.

        Give it to the outer app, as in `FastAPI(lifespan=npcs.lifespan)`, or use `async with
        npcs.lifespan():` in your own. Raises `ValueError` if the data folder is taken or damaged.
        """
        if (run := self._run) is None or run.is_over:
            run = self._run = _Run(self._opener, self._policy)
        elif run.loop is not asyncio.get_running_loop():
            raise RuntimeError("this app's game is already running on another event loop")
        run.has_lifespan = True
        try:
            await run.has_tried.wait()
            if run.backend is None:
                raise run.error or RuntimeError("the game was cancelled as it opened")
            yield
        finally:
            if not run.stop.done():
                run.stop.set_result(None)
            await asyncio.wait([run.task])
        if run.error is not None:
            raise run.error

    @property
    def scene(self) -> Scene:
        """The running game's scene, which is also the one that its hooks get.

        Use it only on the server's event loop: from `async def` routes, and not from plain ones.
        """
        if (run := self._run) is None or run.app is None:
            raise RuntimeError("the game isn't running: give this app's lifespan to the outer app")
        if not isinstance(run.backend, Host):
            raise RuntimeError("a game with zones has a scene in each: use the Game's hooks")
        return scene_of(run.backend.session)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._lifespan(scope, receive, send)
        scope = mounting.unmounted(scope)
        if scope["type"] == "websocket":
            receive = mounting.with_frame_limit(receive, send, self._limits.frame)
        elif not scope["path"]:
            return await mounting.add_slash(scope)(scope, receive, send)
        app = self._running_app() or await self._open_for(scope) or self._unavailable
        await app(scope, receive, send)

    def _running_app(self) -> ASGIApp | None:
        run = self._run
        return run.app if run is not None and run.loop is asyncio.get_running_loop() else None

    async def _open_for(self, scope: Scope) -> ASGIApp | None:
        """Opens the game on first use, or waits for whoever is opening it."""
        try:
            self._policy.check_source(scope, dict(scope["headers"]))
        except Refused:
            return None
        run, loop = self._run, asyncio.get_running_loop()
        if run is None or (run.is_over and self._may_follow(run)):
            if run is not None and run.backend is not None and not run.stop.done():
                _log.warning(
                    "the game's event loop has ended, so it is opened again, and without data= it "
                    "starts afresh. In a test, use `with TestClient(app) as client:`"
                )
            run = self._run = _Run(self._opener, self._policy)
        if run.loop is loop:
            await run.has_tried.wait()
        return self._running_app()

    @staticmethod
    def _may_follow(run: _Run) -> bool:
        """A game that has been stopped, or has failed, stays closed for as long as its loop."""
        if run.loop is not asyncio.get_running_loop():
            return True
        return run.backend is None and time.monotonic() - run.ended >= _RETRY_SECONDS

    async def _refuse(self, scope: Scope, receive: Receive, send: Send) -> None:
        run, code = self._run, "unavailable"
        assert run is not None
        if run.loop is not asyncio.get_running_loop():
            message = "The game runs on another event loop. In a test, use `with TestClient(app)`."
        elif run.backend is None:
            # The cause may name files, so only a client with full access is told it.
            cause = "see the server's log" if scope["state"]["read_only"] else run.error
            message = f"The game couldn't be opened: {cause}"
        elif run.backend.failure.done():
            message = "The game has failed, and needs a restart: see the server's log."
        else:
            code, message = "draining", "The server is shutting down."
        await refusal(Refused(503, code, message))(scope, receive, send)


def _limits(given: Mapping[str, int]) -> Limits:
    known = [it.name for it in fields(Limits) if it.name not in _OUTER_LIMITS]
    for name in given:
        if name in _OUTER_LIMITS:
            raise ValueError(f"the limit {name!r} is up to the ASGI server that runs this app")
        if name not in known:
            raise ValueError(f"there is no limit {name!r}. {suggest(name, known) or ''}".strip())
    return Limits(**{name: whole(it, name, 1, 2**31) for name, it in given.items()})


def _with_server_defaults(setup: Setup) -> Setup:
    """As under `enliven serve`, a hosted judge has a timeout and a budget."""
    options = {**setup.memoir_options, "timeout": memoir_timeout(setup.memoir_options)}
    if "budget" not in options and is_hosted_judge(options.get("judge")):
        options["budget"] = Budget(calls=DEFAULT_BUDGET)
        _log.warning("the judge gets at most %d calls: Game(budget=…) changes that", DEFAULT_BUDGET)
    return replace(setup, memoir_options=options)


@asynccontextmanager
async def _open(setup: Setup, **options: Any) -> AsyncIterator[Backend]:
    with ExitStack() as models:
        for llm in filter(None, map(llm_of, setup.minds.values())):
            models.enter_context(llm)
        async with open_backend(_with_server_defaults(setup), **options) as backend:
            if backend.is_resumed:
                vessels, scene = ({}, None) if (it := setup.layout) is None else (it.files, it.file)
                files = GameFiles(backend, vessels, scene, setup, partial(_log.warning, "%s"))
                for path, vessel in vessels.items():
                    await files.load_vessel(path, vessel)
                await files.resume()
            yield backend


def create_app(
    game: Game,
    *,
    data: str | os.PathLike[str] | None = None,
    seed: int = 0,
    tick_rate: int = 20,
    beings: int | None = None,
    lockstep: bool = False,
    zones: int | None = None,
    ray: str | None = None,
    snapshot_seconds: float = 60,
    token: str | None = None,
    read_token: str | None = None,
    hosts: Iterable[str] = (),
    origins: Iterable[str] = (),
    limits: Mapping[str, int] | None = None,
) -> GameApp:
    """The HTTP routes, WebSocket, MCP and viewer of `enliven serve`, as an ASGI app.

    The arguments are that command's options, and nothing is opened yet. The tokens default to
    `ENLIVEN_TOKEN` and `ENLIVEN_READ_TOKEN`. With none, only clients on this machine are answered.
    `hosts` are the server's names besides localhost and its own addresses, and `origins` are other
    sites whose pages may use it.
    """
    if not isinstance(game, Game):
        raise TypeError(f"game must be a Game, such as Game('village'), not {type(game).__name__}")
    if data == "":
        raise ValueError("data needs a folder's name")
    if ray is not None and zones is None:
        raise ValueError("ray is for zones: give zones= too")
    for name, secret in [("token", token), ("read_token", read_token)]:
        if secret is not None:
            arguments.text(secret, name)
    policy = AccessPolicy(
        None,
        token=token or os.environ.get("ENLIVEN_TOKEN"),
        read_token=read_token or os.environ.get("ENLIVEN_READ_TOKEN"),
        hosts=arguments.names(hosts, "hosts"),
        origins=arguments.names(origins, "origins"),
    )
    checked, setup = _limits(limits or {}), setup_of(game)
    zones = None if zones is None else whole(zones, "zones", 1, MOST_ZONES)
    if beings is not None:
        if setup.layout is None:
            raise ValueError("beings needs a scene to repeat")
        if (beings := whole(beings, "beings", 1, 2**31)) > checked.named * (zones or 1):
            fix = 'raise it with limits={"named": N}'
            raise ValueError(f"the limit is {checked.named:,} beings: {fix}")
    seed, tick_rate = whole(seed, "seed", 0, 2**64 - 1), whole(tick_rate, "tick_rate", 1, 1000)
    opener = partial(
        _open,
        replace(setup, seed=seed, tick_rate=tick_rate, beings=beings),
        data=None if data is None else Path(data).absolute(),
        limits=checked,
        lockstep=bool(lockstep),
        snapshot_seconds=arguments.amount(snapshot_seconds, "snapshot_seconds"),
        zones=zones,
        ray=None if ray is None else arguments.text(ray, "ray"),
    )
    return GameApp(opener, policy, checked)
