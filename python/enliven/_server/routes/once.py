"""Idempotency keys for changes that aren't commands in the journal."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from enliven._server.engine.host import refusing
from enliven._server.engine.keys import Keys, fingerprint


class Once:
    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._running: dict[str, asyncio.Event] = {}

    async def do(
        self, key: str | None, request: dict[str, Any], work: Callable[[], Awaitable[Any]]
    ) -> Any:
        """The answer is kept as it is, so it must hold nothing that a purge should remove."""
        keys, mark = self._keys, fingerprint("route", request, b"")
        while key in self._running:
            await self._running[key].wait()
        if key is None:
            return await self._attempt(work)
        if key in keys:
            return keys.answer(key, mark)
        self._running[key] = asyncio.Event()
        try:
            answer = await self._attempt(work)
            if key not in keys:
                keys.keep(key, mark, answer, [])
            return answer
        finally:
            self._running.pop(key).set()

    @staticmethod
    async def _attempt(work: Callable[[], Awaitable[Any]]) -> Any:
        with refusing():
            return await work()
