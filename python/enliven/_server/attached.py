"""The viewer of a scene that a game's own loop ticks, on a thread of its own.

The two threads take turns: the server's event loop holds the session's lock except while it waits
for its sockets, and the game holds it for each tick or command.
"""

import asyncio
import atexit
import logging
import os
import secrets
import selectors
import socket
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import nullcontext
from typing import Any, TypeVar, TypeVarTuple

import uvicorn

from enliven._minds.access import llm_of
from enliven._protocol.limits import Limits, Refused
from enliven._server import running
from enliven._server.app import make_app
from enliven._server.security.policy import AccessPolicy
from enliven._session.clock import Timing
from enliven._session.host import Host
from enliven._session.session import Session
from enliven._util.interrupts import Interrupts

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")

_THREAD_NAME = "enliven viewer"
_LIMITS = Limits(connections=256, sockets=64)
"""On Windows, a selector fails if it is given more than 512 sockets."""
_PUBLISH_SECONDS = 1 / 30
"""A fast loop's ticks are sent together, since waking the viewer can cost more than a tick."""
_FIND_MODEL_SECONDS = 2
_EXIT_SECONDS = 1.0
"""How long a program's end waits for the viewer to stop."""

_log = logging.getLogger("enliven")


class _FairLock:
    """A re-entrant lock that a thread can't take again while another is waiting for it."""

    def __init__(self) -> None:
        self._queue, self._lock = threading.Lock(), threading.Lock()
        self._owner, self._depth = 0, 0

    def acquire(self) -> None:
        if self._owner != threading.get_ident():
            with self._queue:
                self._lock.acquire()
            self._owner = threading.get_ident()
        self._depth += 1

    def release(self) -> None:
        self._depth -= 1
        if not self._depth:
            self._owner = 0
            self._lock.release()


class _GameLock:
    """The game's side of the lock. It defers Ctrl-C, which could otherwise leave the lock held."""

    def __init__(self, lock: _FairLock, interrupts: Interrupts) -> None:
        self._lock, self._interrupts = lock, interrupts

    def __enter__(self) -> None:
        self._interrupts.__enter__()
        try:
            self._lock.acquire()
        except BaseException:  # A second Ctrl-C isn't deferred.
            self._interrupts.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self._lock.release()
        self._interrupts.__exit__()


class _UnlockingSelector(selectors.DefaultSelector):
    """The viewer's side of the lock: it lets go only while its event loop has nothing to do."""

    def __init__(self, lock: _FairLock) -> None:
        super().__init__()
        self._lock = lock

    def select(self, timeout: float | None = None) -> Any:
        self._lock.release()
        try:
            return super().select(timeout)
        finally:
            self._lock.acquire()


class _ReadOnlyHost(Host):
    """A host that has no clock of its own, and refuses every change."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, None, _LIMITS, lockstep=False)
        self._loop, self._woken = asyncio.get_running_loop(), 0.0
        self.is_attached = True
        self._find_model()

    def _find_model(self) -> None:
        """For the chart of spending. The game may give a being an `LlmMind` at any time."""
        minds = self.session.minds
        in_use = {id(it.mind): it.mind for it in self.engine.actors.held.values()}.values()
        minds.llm = minds.llm or next(filter(None, map(llm_of, in_use)), None)
        if minds.llm is None:
            self._loop.call_later(_FIND_MODEL_SECONDS, self._find_model)

    def check_writable(self) -> None:
        raise Refused(409, "attached", "The game's own loop runs this scene, so it is read-only.")

    async def query(
        self,
        target: str | int,
        query: Callable[[Host, *_Arguments], Awaitable[_T]],
        *arguments: *_Arguments,
    ) -> _T:
        if self.memory.forgotten:  # The scene drops their words at the game's next call.
            raise Refused(
                503, "unavailable", "A player is being forgotten. Try again after a tick."
            )
        return await super().query(target, query, *arguments)

    def after_tick(self, seconds: float) -> None:
        """On the game's thread, with the lock. The sockets' own timer sends whatever is left."""
        self.clock.timings.append(Timing(self.engine.core.tick(), 0.0, seconds))
        now, feed = time.monotonic(), self.session.feed
        is_due = now - self._woken >= _PUBLISH_SECONDS or feed.is_pressing
        if is_due and not (self._is_publishing or self._loop.is_closed()):
            self._is_publishing, self._woken = True, now
            self._loop.call_soon_threadsafe(self._publish)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Quiets the viewer's uvicorn. Its log settings would also quiet a uvicorn of the game's."""
    return record.threadName != _THREAD_NAME or record.levelno >= logging.ERROR


class _Viewer:
    """The thread that serves a session."""

    def __init__(self, session: Session, listener: socket.socket, policy: AccessPolicy) -> None:
        self._session, self._listener, self._policy = session, listener, policy
        self._lock, self._is_stopping = _FairLock(), False
        self._started = Future[tuple[_ReadOnlyHost, uvicorn.Server]]()
        self._thread = threading.Thread(target=self._run, name=_THREAD_NAME, daemon=True)
        self._listeners = list(session.feed.listeners)

    def start(self) -> None:
        session = self._session
        # Nothing was kept while nobody watched, so no cursor from an earlier view is valid.
        session.id = secrets.token_hex(8)
        session.watch(True)
        try:
            self._thread.start()
            host, _ = self._started.result()
        except BaseException:
            self._detach()
            raise
        session.lock = _GameLock(self._lock, session.engine.interrupts)
        session.after_tick = host.after_tick
        # Python can crash if it ends while a daemon thread is inside an extension module.
        atexit.register(self._stop_thread, _EXIT_SECONDS)

    def stop(self) -> None:
        with self._session.engine.interrupts:
            atexit.unregister(self._stop_thread)
            self._stop_thread()
            self._detach()

    def _stop_thread(self, timeout: float | None = None) -> None:
        host, server = self._started.result()
        self._is_stopping = server.should_exit = host.is_draining = True
        self._thread.join(timeout)

    def _detach(self) -> None:
        session = self._session
        session.lock, session.after_tick = nullcontext(), None
        session.feed.listeners[:] = self._listeners
        session.watch(False)
        self._listener.close()

    async def _serve(self) -> None:
        host = _ReadOnlyHost(self._session)
        server = running.server(make_app(host, self._policy), host.limits)
        await running.serve_until_stopped(
            server, host, self._listener, lambda: self._started.set_result((host, server))
        )

    def _run(self) -> None:
        failure: BaseException = RuntimeError("the viewer couldn't start")
        self._lock.acquire()
        try:
            loop = asyncio.SelectorEventLoop(_UnlockingSelector(self._lock))
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(self._serve())
        except BaseException as error:
            failure = error
            # As Python exits, the loop can't start the thread that it needs to close tidily.
            if self._started.done() and not self._is_stopping:
                _log.error("the viewer has failed, and the game goes on", exc_info=error)
        finally:
            self._lock.release()
            if not self._started.done():
                self._started.set_exception(failure)


def attach(session: Session, port: int) -> tuple[str, Callable[[], None]]:
    """Starts a viewer. Returns its address, and a function that stops it."""
    policy = AccessPolicy.from_environment(os.environ, "127.0.0.1", (), ())
    for name in ("uvicorn.error", "uvicorn.access"):
        logging.getLogger(name).addFilter(_is_worth_logging)
    listener = running.listen(policy.bind, port, "port=")
    url, viewer = running.url_of(listener), _Viewer(session, listener, policy)
    viewer.start()
    return url, viewer.stop
