"""Passes on a streamed reply's text, and puts its events together as the whole reply would be.

The whole is then read as any other, so usage, filters and truncation are judged in one place.
"""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any

from enliven._providers.base import Failure, ProviderError
from enliven._providers.reasoning import ReasoningFilter
from enliven._providers.remote.errors import RequestError, diagnose, dig, refusal_in, unreadable
from enliven._providers.tools import Lost, OnText, Reply
from enliven._util import json_data

Emit = Callable[[str], None]


async def relayed(act: Callable[[Emit], Coroutine[Any, Any, Reply]], on_text: OnText) -> Reply:
    """Awaits `on_text` on this loop for what `act` emits on another, without holding that up."""
    loop = asyncio.get_running_loop()
    # The limit on a reply's size bounds it.
    pieces: asyncio.Queue[str | None] = asyncio.Queue()

    def emit(piece: str) -> None:
        loop.call_soon_threadsafe(pieces.put_nowait, piece)

    def ended(task: "asyncio.Task[Reply]") -> None:
        error = None if task.cancelled() else task.exception()
        if isinstance(error, ProviderError) and error.kind is Failure.BLOCKED:
            while not pieces.empty():
                pieces.get_nowait()
        pieces.put_nowait(None)

    (request := asyncio.create_task(act(emit))).add_done_callback(ended)
    try:
        while (piece := await pieces.get()) is not None:
            await on_text(piece)
        return request.result()
    finally:
        request.cancel()


class AnswerText:
    """Emits a reply's text without the reasoning in it."""

    def __init__(self, emit: Emit, *, is_held: bool) -> None:
        self._emit, self._is_held = emit, is_held
        self._reasoning, self._has_emitted = ReasoningFilter(), False

    def add(self, piece: str) -> None:
        if self._is_held:
            return
        restarts = self._reasoning.restarts
        piece = self._reasoning.feed(json_data.valid_unicode(piece))
        if self._has_emitted and self._reasoning.restarts > restarts:
            piece = f"</think>{piece}"
        if piece:
            self._has_emitted = True
            self._emit(piece)

    def finish(self, whole: str) -> None:
        if rest := self._reasoning.finish() if self._has_emitted else whole:
            self._emit(rest)


class EventReader(ABC):
    """Reads the events of one streamed reply."""

    def __init__(self, on_piece: Emit) -> None:
        self._on_piece, self._count = on_piece, 0

    def add(self, event: Any) -> None:
        if fault := refusal_in(event, {}):
            raise fault
        self._count += 1
        if piece := self._add(event):
            self._on_piece(piece)

    def reply(self) -> Any:
        if not self._count:
            raise unreadable("it has no events")
        if (reply := self._whole()) is None:
            cause = "the stream ended in mid-answer"
            raise RequestError(Failure.UNAVAILABLE, cause, transient=True, raises=Lost)
        return reply

    def failure(self, error: Exception, body: Any) -> RequestError:
        """`body` is the error event that the SDK raised for, if it did."""
        fault = refusal_in(body, {}) or diagnose(error)
        if self._count:
            # Work has been done, which may be charged for.
            fault.raises, fault.complaint = Lost, None
        return fault

    async def read(self, stream: Any) -> Any:
        """Reads an `AsyncStream` of OpenAI's or Anthropic's SDK."""
        async with stream:
            # A server may ignore the wish for a stream.
            if "json" in stream.response.headers.get("content-type", ""):
                return json.loads(json_data.decoded(await stream.response.aread() or "{}"))
            try:
                async for event in stream:
                    self.add(event)
            except Exception as error:
                body = getattr(error, "body", None)
                raise self.failure(error, {"error": dig(body, "error") or body}) from None
        return self.reply()

    @abstractmethod
    def _add(self, event: Any) -> str:
        """Returns the event's part of the answer's text."""

    @abstractmethod
    def _whole(self) -> Any:
        """`None` unless the service has said that the reply is over."""
