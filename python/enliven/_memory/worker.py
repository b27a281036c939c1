"""The thread that owns a memoir's database. Calls run on it in the order they were made."""

import asyncio
import atexit
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import groupby
from queue import SimpleQueue
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, TypeVar

from enliven._memory.graph import Graph
from enliven._memory.stores.store import MemoirError, RetryTransaction, Scope
from enliven._memory.views import Knowledge
from enliven._util import background

_P = ParamSpec("_P")
_T = TypeVar("_T")
_F = TypeVar("_F", bound=asyncio.Future[Any] | Future[Any])
_Transaction = Literal["read", "write", "own"]

# Most of a write's cost is its commit, so writes that are waiting share one.
_MOST_IN_A_COMMIT = 256

_open: "weakref.WeakSet[Worker]" = weakref.WeakSet()


class _Job(NamedTuple):
    transaction: _Transaction
    work: Callable[[Graph], Any]
    future: asyncio.Future[Any] | Future[Any]


_Outcome = tuple[asyncio.Future[Any] | Future[Any], Any, BaseException | None]


class Worker:
    """Queues calls for the database's thread, and commits waiting writes together.

    Each queued call has a caller awaiting it, which bounds the queue. A call that is cancelled is
    either made whole or not begun.
    """

    def __init__(self, graph: Graph) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        # Reentrant, since a finalizer may queue a call in the middle of another.
        self._lock, self.pid, self._closing = threading.RLock(), os.getpid(), False
        self._held: dict[int, list[_Job]] = {}
        """By the thread that is holding them back."""
        self._closed: Future[None] = Future()
        self._closed.set_running_or_notify_cancel()
        arguments = (graph, self._jobs, self._closed)
        threading.Thread(target=_serve, args=arguments, name="enliven memoir", daemon=True).start()
        weakref.finalize(self, self._jobs.put, None).atexit = False
        _open.add(self)

    def _queue(self, transaction: _Transaction, work: Callable[[Graph], Any], future: _F) -> _F:
        self._check_process()
        with self._lock:
            if self._closing:
                raise MemoirError("this memoir is closed")
            job = _Job(transaction, work, future)
            held = self._held.get(threading.get_ident())
            self._jobs.put(job) if held is None else held.append(job)
        return future

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Keeps back this thread's calls. A game's code can still wait for one through `submit`."""
        self._held[threading.get_ident()] = []
        try:
            yield
        finally:
            with self._lock:
                for job in self._held.pop(threading.get_ident()):
                    self._jobs.put(job)

    def _check_process(self) -> None:
        if os.getpid() != self.pid:
            raise MemoirError("a memoir can't be used across a fork: open it in each process")

    def run(self, work: Callable[[Graph], _T]) -> asyncio.Future[_T]:
        """For work that makes its own transaction. If that is undone, all of it runs again."""
        return self._queue("own", work, asyncio.Future())

    def read(
        self, work: Callable[Concatenate[Graph, _P], _T], *args: _P.args, **kwargs: _P.kwargs
    ) -> asyncio.Future[_T]:
        return self._queue("read", lambda it: work(it, *args, **kwargs), asyncio.Future())

    def query(self, scope: Scope, work: Callable[[Knowledge], _T]) -> asyncio.Future[_T]:
        return self.read(lambda graph: work(graph.recalled(scope)))

    def write(
        self, work: Callable[Concatenate[Graph, _P], _T], *args: _P.args, **kwargs: _P.kwargs
    ) -> asyncio.Future[_T]:
        """`work` must change nothing but the graph, since it may be undone and run again."""
        return self._queue("write", lambda it: work(it, *args, **kwargs), asyncio.Future())

    def post(self, work: Callable[[Graph], _T], transaction: _Transaction = "write") -> Future[_T]:
        """For a caller with no event loop, which must bound how many it leaves unfinished."""
        return self._queue(transaction, work, Future())

    def close(self) -> Future[None]:
        """The future is done once the calls so far are, and the database is closed."""
        self._check_process()
        with self._lock:
            self._closing = True
            self._jobs.put(None)
        return self._closed


def _serve(graph: Graph, jobs: "SimpleQueue[_Job | None]", closed: Future[None]) -> None:
    while _serve_batch(graph, jobs):
        pass
    try:
        try:
            _results(graph, [_Job("own", Graph.store_scene_time, closed)])
        finally:
            graph.store.close()
    except MemoirError as error:
        closed.set_exception(error)
    else:
        closed.set_result(None)


def _serve_batch(graph: Graph, jobs: "SimpleQueue[_Job | None]") -> bool:
    """Returns whether to go on. No job outlives it, as one may keep an unclosed memoir alive."""
    taken = [jobs.get()]
    while taken[-1] and not jobs.empty() and len(taken) < _MOST_IN_A_COMMIT:
        taken.append(jobs.get())
    for transaction, run in groupby(filter(None, taken), lambda it: it.transaction):
        for group in [list(run)] if transaction == "write" else ([it] for it in run):
            wanted = [it for it in group if not it.future.cancelled()]
            for loop, outcomes in groupby(_run_group(graph, wanted), _loop_of):
                if loop is None:
                    _set_results(list(outcomes))
                else:
                    with suppress(RuntimeError):  # The loop has closed, so nobody waits.
                        loop.call_soon_threadsafe(_set_results, list(outcomes))
    return taken[-1] is not None


def _results(graph: Graph, jobs: list[_Job]) -> list[Any]:
    """Runs jobs in one transaction, retrying when the store asks. The store limits the retries."""
    while True:
        try:
            if jobs[0].transaction == "own":
                return [jobs[0].work(graph)]
            write = jobs[0].transaction == "write"
            with graph.writing() if write else graph.store.transaction(write=False):
                return [it.work(graph) for it in jobs]
        except RetryTransaction as again:
            if again.is_stale:
                graph.uncache_all()


def _run_group(graph: Graph, jobs: list[_Job]) -> list[_Outcome]:
    """Runs jobs together. If one fails, bisects them so that the others still succeed."""
    if not jobs:
        return []
    try:
        results = _results(graph, jobs)
        return [(it.future, result, None) for it, result in zip(jobs, results, strict=True)]
    except BaseException as error:
        if len(jobs) == 1 or isinstance(error, MemoirError):
            return [(it.future, None, error) for it in jobs]
    # One of them is at fault, and it mustn't take the others with it.
    middle = len(jobs) // 2
    return _run_group(graph, jobs[:middle]) + _run_group(graph, jobs[middle:])


def _loop_of(outcome: _Outcome) -> asyncio.AbstractEventLoop | None:
    return outcome[0].get_loop() if isinstance(outcome[0], asyncio.Future) else None


def _set_results(outcomes: list[_Outcome]) -> None:
    for future, result, error in outcomes:
        if future.cancelled():
            continue
        if error is None:
            future.set_result(result)
        else:
            future.set_exception(error)


@atexit.register
def _close_all() -> None:
    """Closes every memoir, which merges SQLite's WAL, so that the file alone has everything."""
    background.finish()
    for worker in [it for it in _open if it.pid == os.getpid()]:
        worker.close().result()
