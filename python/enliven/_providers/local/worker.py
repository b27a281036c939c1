"""A thread for each model, which loads it once and runs one job at a time.

However many NPCs think at once, a model takes no more of the processor than one job does, and
the jobs that wait hold no thread of the game's own executor.
"""

import asyncio
import concurrent.futures
import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from enliven._providers.base import Failure, ProviderError
from enliven._providers.local.extra import INSTALL
from enliven._providers.local.source import Source

_Model = TypeVar("_Model")
_T = TypeVar("_T")


class Worker(Generic[_Model]):
    def __init__(self, load: Callable[[Source], _Model], source: Source) -> None:
        self._load = load
        self._source = source
        self._model: _Model | None = None
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "enliven-model")

    async def run(self, job: Callable[[_Model], _T]) -> _T:
        """Calls `job` with the model. A load that failed is tried again by the next job."""
        try:
            future = self._thread.submit(self._run, job)
        except RuntimeError:
            # Python is exiting and has joined the thread, but submitted calls may still finish.
            return self._run(job)
        return await asyncio.wrap_future(future)

    def _run(self, job: Callable[[_Model], _T]) -> _T:
        try:
            if self._model is None:
                self._model = self._load(self._source)
            return job(self._model)
        except ProviderError:
            raise
        except ImportError as error:
            message = f"a local model's library won't import ({error}): {INSTALL}"
            raise ProviderError(message, Failure.SETUP) from error
        except Exception as error:  # The runtime's errors have no narrower base.
            verb, kind = "run", Failure.UNAVAILABLE
            if self._model is None:
                verb, kind = "load", Failure.SETUP
            message = (
                f'could not {verb} the model "{self._source}": {type(error).__name__}: {error}'
            )
            raise ProviderError(message, kind) from error


_workers: dict[tuple[object, Source, int], Worker[Any]] = {}


def worker(load: Callable[[Source], _Model], source: Source) -> Worker[_Model]:
    """The one worker that this process has for the model."""
    # A forked child inherits its parent's workers, but not their threads.
    key = (load, source, os.getpid())
    return _workers.get(key) or _workers.setdefault(key, Worker(load, source))
