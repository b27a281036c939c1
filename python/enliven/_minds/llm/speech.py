"""Turns a model's raw text, as it arrives, into the checked sentences of one spoken line."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from typing import NamedTuple

from enliven._minds.llm.never_says import NeverSays
from enliven._minds.llm.prose import ProseParser, joined, one_line
from enliven._providers.reasoning import ReasoningFilter
from enliven._skills.arguments import LONGEST_TEXT

SpeechFilter = Callable[[str, str | None, str], str | Awaitable[str | None] | None]
"""Given the NPC, the player and a sentence, it returns what to say, or `None` or "" to block it."""

FILTER_SECONDS = 5.0
_MOST_TIMEOUTS = 2
_filter_threads = threading.BoundedSemaphore(256)

_log = logging.getLogger("enliven")


class Line(NamedTuple):
    """What an NPC may say."""

    text: str
    """Empty if that is nothing."""
    emotion: str | None
    blocked: int
    """The sentences that `never_says` or the filter dropped."""


class SpeechStream:
    """One answer of a model. Await `feed` for each piece in turn, and then `finish`.

    The line is the same however the answer was cut into pieces.
    """

    def __init__(
        self,
        npc: str,
        player: str | None,
        never_says: Iterable[str] = (),
        speech_filter: SpeechFilter | None = None,
    ) -> None:
        self._npc, self._player = npc, player
        self._never_says, self._filter = NeverSays(never_says), speech_filter
        self._reasoning = ReasoningFilter()
        self._start()

    def _start(self) -> None:
        self.text = ""
        """The sentences given so far."""
        self.blocked = self._timeouts = 0
        self._parser = ProseParser(self._npc, self._player)
        self.is_full = False
        """Whether nothing more would be said."""

    @property
    def emotion(self) -> str | None:
        """It is settled by the time of the first sentence."""
        return self._parser.emotion

    @property
    def restarts(self) -> int:
        """How often a closing tag has shown that the sentences so far were reasoning."""
        return self._reasoning.restarts

    async def feed(self, piece: str) -> list[str]:
        """The sentences that `piece` completes, and that may be said."""
        restarts = self.restarts
        prose = self._reasoning.feed(piece)
        if self.restarts > restarts:
            self._start()
        return await self._checked(self._parser.feed(prose))

    async def finish(self, *, is_cut_off: bool = False) -> list[str]:
        """The last sentences. If the token limit ended the answer, an unfinished one is dropped."""
        sentences = self._parser.feed(self._reasoning.finish())
        return await self._checked(sentences + self._parser.finish(is_cut_off=is_cut_off))

    async def _checked(self, sentences: list[str]) -> list[str]:
        said = []
        for written in sentences:
            if self.is_full or not (sentence := self._fitted(written)):
                break
            if not self._is_forbidden(written) and (sentence := await self._filtered(sentence)):
                if not (sentence := self._fitted(sentence)):
                    break
                if not self._is_forbidden(sentence):
                    self.text = joined(self.text, sentence)
                    said.append(sentence)
                    continue
            self.blocked += 1
        return said

    def _fitted(self, sentence: str) -> str:
        """Only a first sentence is cut short. A later one that doesn't fit ends the line."""
        if len(joined(self.text, sentence)) <= LONGEST_TEXT:
            return sentence
        self.is_full = True
        start = sentence[: LONGEST_TEXT - 1]
        return "" if self.text else f"{start.rpartition(' ')[0].rstrip(',;:') or start}…"

    def _is_forbidden(self, sentence: str) -> bool:
        return self._never_says.found_in(f"{self.text} {sentence}") is not None

    async def _filtered(self, sentence: str) -> str:
        if self._filter is None:
            return sentence
        call = asyncio.ensure_future(_call(self._filter, self._npc, self._player, sentence))
        try:
            # Unlike a timeout, this doesn't wait for a filter that ignores its cancellation.
            is_done = (await asyncio.wait([call], timeout=FILTER_SECONDS))[0]
        finally:
            call.cancel()
        if is_done and not call.cancelled() and not call.exception():
            return call.result()
        if is_done:
            error = None if call.cancelled() else call.exception()
            _log.error("speech_filter failed, so a sentence was blocked", exc_info=error)
        else:
            _log.error("speech_filter took over %g s, so a sentence was blocked", FILTER_SECONDS)
            self._timeouts += 1
            self.is_full |= self._timeouts >= _MOST_TIMEOUTS
        return ""


async def checked_line(
    npc: str,
    player: str | None,
    text: str,
    never_says: Iterable[str] = (),
    speech_filter: SpeechFilter | None = None,
    *,
    is_cut_off: bool = False,
) -> Line:
    """Checks a whole text as a `SpeechStream` would."""
    stream = SpeechStream(npc, player, never_says, speech_filter)
    await stream.feed(text)
    await stream.finish(is_cut_off=is_cut_off)
    return Line(stream.text, stream.emotion, stream.blocked)


async def _call(function: SpeechFilter, npc: str, player: str | None, sentence: str) -> str:
    if inspect.iscoroutinefunction(function):
        result: object = function(npc, player, sentence)
    else:
        result = await _in_thread(lambda: function(npc, player, sentence))
    if inspect.isawaitable(result):
        result = await result
    if not (result is None or isinstance(result, str)):
        raise TypeError(f"speech_filter must return text or None, not {type(result).__name__}")
    return one_line((result or "")[: 10 * LONGEST_TEXT])


def _in_thread(function: Callable[[], object]) -> Awaitable[object]:
    """A pool's thread that hung would be lost to the loop's other work, and would stop the exit."""
    future: Future[object] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)
        finally:
            _filter_threads.release()

    if not _filter_threads.acquire(blocking=False):
        raise RuntimeError("too many earlier calls of speech_filter haven't returned")
    threading.Thread(target=run, name="enliven-speech-filter", daemon=True).start()
    return asyncio.wrap_future(future)
