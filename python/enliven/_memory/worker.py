"""The thread that owns a memoir's database. Calls run on it in the order of their making."""

import asyncio
import atexit
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeVar

from enliven import _background
from enliven._memory.graph import Graph
from enliven._memory.known import Known
from enliven._memory.store import MemoirError, Scope

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Job = tuple[Callable[[Graph], Any], Future[Any]]

_open: "weakref.WeakSet[Worker]" = weakref.WeakSet()


class Worker:
    """Each queued call has a caller awaiting it, so the queue is no longer than they are many."""

    def __init__(self, graph: Graph) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._lock, self._process = threading.Lock(), os.getpid()
        self._closed: Future[None] = Future()
        self._closed.set_running_or_notify_cancel()
        arguments = (graph, self._jobs, self._closed)
        threading.Thread(target=_serve, args=arguments, name="enliven memoir", daemon=True).start()
        self._stop = weakref.finalize(self, self._jobs.put, None)
        self._stop.atexit = False
        _open.add(self)

    def run(self, job: Callable[[Graph], _T]) -> asyncio.Future[_T]:
        """With no transaction. If it is cancelled, it is either done whole or not begun."""
        if os.getpid() != self._process:
            raise MemoirError("a memoir can't be used across a fork: open it in each process")
        future: Future[_T] = Future()
        with self._lock:
            if not self._stop.alive:
                raise MemoirError("this memoir is closed")
            self._jobs.put((job, future))
        return asyncio.wrap_future(future)

    def read(
        self, job: Callable[Concatenate[Graph, _P], _T], *args: _P.args, **kwargs: _P.kwargs
    ) -> asyncio.Future[_T]:
        def whole(graph: Graph) -> _T:
            with graph.store.transaction(write=False):
                return job(graph, *args, **kwargs)

        return self.run(whole)

    def query(self, scope: Scope, job: Callable[[Known], _T]) -> asyncio.Future[_T]:
        return self.read(lambda graph: job(graph.known(scope)))

    def write(
        self, job: Callable[Concatenate[Graph, _P], _T], *args: _P.args, **kwargs: _P.kwargs
    ) -> asyncio.Future[_T]:
        def whole(graph: Graph) -> _T:
            with graph.writing():
                return job(graph, *args, **kwargs)

        return self.run(whole)

    def close(self) -> Future[None]:
        """The future is done once the calls so far are, and the database is closed."""
        with self._lock:
            self._stop()
        return self._closed


def _serve(graph: Graph, jobs: "SimpleQueue[_Job | None]", closed: Future[None]) -> None:
    while entry := jobs.get():
        if entry[1].set_running_or_notify_cancel():
            _settle(entry[1], entry[0], graph)
        del entry  # It may hold the last reference to a memoir that nobody closed.
    _settle(closed, lambda it: it.store.close(), graph)


def _settle(future: Future[_T], job: Callable[[Graph], _T], graph: Graph) -> None:
    try:
        result = job(graph)
    except BaseException as error:
        future.set_exception(error)
    else:
        future.set_result(result)


@atexit.register
def _close_all() -> None:
    """Folds each log into its file, so that a copy of the file alone has everything."""
    _background.finish()
    for worker in [it for it in _open if it._process == os.getpid()]:
        worker.close().result()
