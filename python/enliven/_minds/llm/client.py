"""Sends an `LlmMind`'s requests from a background thread, within its budget and rate limits."""

import asyncio
import threading
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from enliven._memory import summaries
from enliven._memory.embeddings import with_hints
from enliven._memory.services import Services
from enliven._memory.stores.store import Scope
from enliven._minds.llm import prompt
from enliven._minds.llm.answers import Answer, LineIsFull, Listener
from enliven._minds.llm.conversation import NO_TOOLS, Conversation
from enliven._minds.llm.monitoring import ErrorLog, StatsCounter
from enliven._minds.llm.prompt import Composed, Draft
from enliven._minds.llm.speech import SpeechFilter
from enliven._providers.base import Failure, ProviderError
from enliven._providers.budget import Ledger, OverBudget, Shortfall
from enliven._providers.tools import (
    Adapted,
    Billed,
    Chat,
    Held,
    Lost,
    OnText,
    Reply,
    ToolModel,
    ToolsRefused,
)
from enliven._scene.records import Concerns
from enliven._util.backoff import Backoff, jittered, next_delay

_FAILURES_TO_OPEN = 5
_PERMANENT = (Failure.SETUP, Failure.AUTH, Failure.REQUEST, Failure.QUOTA)
"""Failures that retrying soon won't cure."""
_FIRST_PAUSE, _LONGEST_PAUSE, _PERMANENT_PAUSE = 2.0, 60.0, 60.0
_FIRST_SPACING, _LEAST_SPACING = 0.1, 0.005
_POLL_SECONDS, _LONGEST_WAIT = 0.02, 1.0


class CircuitBreaker:
    """Decides when a request may be sent. It is thread-safe, and uses the wall clock.

    It limits the requests in flight, obeys the service's rate limit, and opens after repeated or
    permanent failures. While it is open, one request at a time probes the service.
    """

    def __init__(self, backoff: Backoff, slots: int) -> None:
        self._backoff, self._slots, self._lock = backoff, slots, threading.Lock()
        self._taken = self._failures = 0
        self._has_worked = False
        self._pause = 0.0
        """How long the breaker last opened for, or 0 if it is closed."""
        self._limited = 0.0
        """The last wait used for a rate limit that gave no `retry_after`."""
        self._open_until = self._next = self._spacing = 0.0

    @property
    def is_open(self) -> bool:
        return self._pause > 0

    def delay(self) -> float:
        """Seconds until a request may be sent, if a slot is free."""
        if (held := max(self._backoff.left(), self._open_until - time.monotonic())) > 0:
            # Requests that were held up are released one at a time, ever closer together.
            self._spacing = _FIRST_SPACING
            return held
        return max(0.0, self._next - time.monotonic())

    def acquire(self, *, for_player: bool) -> bool:
        """Takes a slot. An eighth of them are reserved for players, across all scenes."""
        slots = self._slots if for_player else self._slots - self._slots // 8
        with self._lock:
            if self.delay() or self._taken >= (1 if self.is_open else slots):
                return False
            self._taken += 1
            if self._spacing > _LEAST_SPACING:
                self._next = time.monotonic() + jittered(self._spacing, 1.5)
                self._spacing *= 0.9
            return True

    def release(self) -> None:
        with self._lock:
            self._taken -= 1

    def report(self, error: ProviderError | None) -> None:
        """Takes a request's outcome: its error, or `None` for a success."""
        with self._lock:
            if error is None or error.kind in (Failure.MALFORMED, Failure.BLOCKED):
                self._failures, self._pause, self._limited, self._open_until = 0, 0.0, 0.0, 0.0
                self._has_worked = True
            elif error.kind is Failure.RATE_LIMIT:
                if error.retry_after:
                    self._backoff.hold(error.retry_after)
                elif not self._backoff.left():
                    self._limited = next_delay(self._limited, 1, _LONGEST_PAUSE)
                    self._backoff.hold(self._limited)
            # Once the model has answered, a rejected request points to a fault in that one prompt.
            elif error.kind in _PERMANENT and not (
                error.kind is Failure.REQUEST and self._has_worked
            ):
                self._open(max(_PERMANENT_PAUSE, error.retry_after or 0))
            else:
                self._failures += 1
                # Requests that were already under way don't lengthen the pause.
                if self._failures >= _FAILURES_TO_OPEN and self._open_until <= time.monotonic():
                    self._open(next_delay(self._pause, _FIRST_PAUSE, _LONGEST_PAUSE))

    def _open(self, seconds: float) -> None:
        self._pause, self._open_until = seconds, time.monotonic() + seconds


# After any other failure, the service did no work that it would charge for.
_MAY_BE_BILLED = (Failure.TIMEOUT, Failure.MALFORMED, Failure.BLOCKED, Failure.FUNCTION)


class Fetched(NamedTuple):
    """A request's outcome. With no reply and no error it wasn't sent, and should be made again."""

    instructions: str = ""
    prompt: str = ""
    concerns: Concerns = ()
    recalled: frozenset[int] = frozenset()
    """`concerns` and `recalled` are as in `Composed`."""
    is_over_budget: bool = False
    """The budget has no room for a request of its size."""
    reply: Reply | None = None
    """Its speech has been checked, and is all in its calls. `speech_in` gives it as text."""
    error: ProviderError | None = None
    refusal: OverBudget | None = None
    """With `is_over_budget`, the error for a caller that raises one."""


class ModelClient:
    """Fetches replies from a mind's model, for all the mind's scenes.

    For each request it recalls memories, reserves tokens from the budget, calls the model, and
    records the outcome.
    """

    def __init__(
        self,
        model: ToolModel,
        ledger: Ledger,
        counter: StatsCounter,
        *,
        persona: str,
        most_output: int,
        slots: int,
        speech_filter: SpeechFilter | None = None,
        is_scripted: bool = False,
    ) -> None:
        self.is_scripted, self._speech_filter = is_scripted, speech_filter
        self.model, self.ledger, self.counter = model, ledger, counter
        self.breaker, self.error_log = CircuitBreaker(model.backoff, slots), ErrorLog(model.name)
        self.error: ProviderError | None = None
        self.only_talks = False
        """The model has refused a request for having tools, so only dialogue is worth sending."""
        self._has_talked = False
        self.least_tokens = self._latest_tokens = 0
        self._persona, self._most_output = persona, most_output

    def shortfall(self, being: str) -> Shortfall | None:
        """What the budget lacks. That is `lasting` only if the smallest request yet won't fit."""
        if short := self.ledger.shortfall(being, self.least_tokens):
            return short
        short = self.ledger.shortfall(being, self._latest_tokens)
        return None if short is None or short.lasting else short

    def acquire(self, being: str, *, for_player: bool) -> bool:
        """Takes a slot and one of the budget's calls. Tokens are reserved later, by `fetch`."""
        if not self.breaker.acquire(for_player=for_player):
            return False
        if not (is_afforded := self.ledger.reserve(being)):
            self.breaker.release()
        return is_afforded

    async def admit(self, being: str) -> None:
        """`acquire` for a player, for a caller that can wait for a slot.

        Raises `ProviderError` if the budget is spent, or the service is down or has asked to wait.
        """
        while True:
            if (short := self.shortfall(being)) and short.lasting:
                self.error_log.budget(short, self.least_tokens)
                raise self._refusal(short, self.least_tokens)
            if (wait := self.breaker.delay()) > _LONGEST_WAIT:
                kind = self.error.kind if self.error else Failure.RATE_LIMIT
                cause = str(self.error or f"{self.model.name}: rate limited")
                raise ProviderError(cause, kind, wait)
            if short is None and self.acquire(being, for_player=True):
                return
            await asyncio.sleep(_POLL_SECONDS)

    def _refusal(self, short: Shortfall, tokens: int) -> OverBudget:
        cause = f"{self.model.name}: {short.described(tokens)}"
        return OverBudget(cause, Failure.QUOTA, self.ledger.seconds_to_wait(short))

    def release(self, being: str) -> None:
        """Undoes `acquire`, for a request that won't be sent."""
        self.ledger.release(being)
        self.breaker.release()

    async def fetch(
        self, draft: Draft | Conversation, memory: Services, listener: Listener | None = None
    ) -> Fetched:
        """The caller must have called `acquire`. This gives the slot back, even if cancelled.

        A conversation's line streams to `listener`.
        """
        try:
            await self.model.ready()
            composed = await self._compose(draft, memory)
            tokens = prompt.most_tokens(chat := composed.chat, draft.tools)
        except BaseException as raised:
            failed = self._failed_unsent(raised) if isinstance(raised, Exception) else None
            self.release(draft.being)
            if failed is None:
                raise
            return failed
        self.least_tokens, self._latest_tokens = min(self.least_tokens or tokens, tokens), tokens
        if self.model.backoff.left():
            self.release(draft.being)
            return Fetched()
        # Calls may follow the prose. So may a closing tag, until a reply has shown how it reasons.
        stops = self._has_talked and not (chat.tools or self.is_scripted)
        answer = Answer(
            draft.speaker, self._speech_filter, listener, composed.concerns, stops_when_full=stops
        )
        if self.is_scripted:
            chat = chat._replace(prompt=composed.script)
        try:
            sent = await self._send(draft.being, chat, tokens, answer.feed if listener else None)
        finally:
            self.breaker.release()
        if sent.reply is not None and sent.error is None:
            self._has_talked |= chat.is_dialogue
            sent = sent._replace(
                reply=await answer.checked(sent.reply, is_dialogue=chat.is_dialogue)
            )
        return sent._replace(
            instructions=composed.instructions,
            prompt=composed.prompt,
            concerns=composed.concerns,
            recalled=composed.recalled,
        )

    async def _compose(self, draft: Draft | Conversation, memory: Services) -> Composed:
        """If the embedder fails, the model is still asked, with memories found by keyword."""
        scope = Scope(draft.being, draft.player)
        job = partial(draft.compose, self._persona, self._most_output)
        query = None if draft.withheld is None else draft.query
        try:
            with_lore = isinstance(draft, Conversation)
            return await with_hints(
                memory.worker, memory.embedder, scope, query, job, with_lore=with_lore
            )
        except ProviderError as error:
            self.error_log.embedder(error)
            return await memory.worker.read(job, ())

    async def summarise(self, pair: Scope, memory: Services) -> None:
        """Has the model refresh the pair's summary if that is due, and there is a slot to spare."""
        if not self.is_scripted:
            # A failure of the model has been counted and logged, and the old summary stays.
            with suppress(ProviderError):
                await summaries.refresh(memory, pair, partial(self._write, pair.npc))

    async def _write(self, being: str, instructions: str, text: str) -> str:
        most = min(self._most_output, summaries.MOST_OUTPUT_TOKENS)
        chat = Chat(instructions, NO_TOOLS.declared, (), text, None, most, is_dialogue=True)
        sent = Fetched()
        if self.acquire(being, for_player=False):
            try:
                sent = await self._send(being, chat, prompt.most_tokens(chat, NO_TOOLS), None)
            finally:
                self.breaker.release()
        if sent.reply is None or sent.error is not None:
            raise sent.error or ProviderError("there is no room for a summary", Failure.QUOTA)
        return sent.reply.text

    def _failed_unsent(self, raised: Exception) -> Fetched:
        self.counter.ended(None, (error := self._typed(raised)).kind, None)
        self._report(error, None)
        return Fetched(error=error)

    async def _send(self, being: str, chat: Chat, tokens: int, on_text: OnText | None) -> Fetched:
        try:
            is_afforded = await self.ledger.commit(being, tokens)
        except ProviderError as unsaved:
            return self._failed_unsent(unsaved)
        if not is_afforded:
            if (short := self.ledger.shortfall(being, tokens)) and short.lasting:
                self.error_log.budget(short, tokens)
                return Fetched(is_over_budget=True, refusal=self._refusal(short, tokens))
            return Fetched()
        self.counter.add(calls=1, in_flight=1)
        reply, error, began = None, None, time.monotonic()
        try:
            reply = await self.model.act(chat, on_text)
        except LineIsFull as full:
            reply = Reply((), str(full), is_cut_off=True)
        except Exception as raised:
            error = self._typed(raised)
        except asyncio.CancelledError:
            self.ledger.close(being, tokens, tokens)
            self.counter.add(in_flight=-1)
            raise
        if isinstance(error, Held):
            self.counter.add(calls=-1, in_flight=-1)
            self.ledger.close(being, tokens, None)
            return Fetched()
        if reply is not None and not (reply.calls or (chat.is_dialogue and reply.text.strip())):
            fault = "it said nothing" if chat.is_dialogue else "it called no tool"
            error = ProviderError(f"{self.model.name}: {fault}", Failure.MALFORMED)
        usage = reply.usage if reply else error.usage if isinstance(error, Billed) else None
        is_free = error and error.kind not in _MAY_BE_BILLED and not isinstance(error, Lost)
        guess = 0 if is_free else tokens
        self.ledger.close(being, tokens, usage.input + usage.output if usage else guess)
        self.counter.add(in_flight=-1)
        seconds = time.monotonic() - began if reply else None
        self.counter.ended(usage, error.kind if error else None, seconds)
        if not isinstance(error, Adapted):
            self._report(error, chat)
        return Fetched(reply=reply, error=error)

    def _typed(self, error: Exception) -> ProviderError:
        if isinstance(error, ProviderError):
            return error
        cause = f"{self.model.name}: {type(error).__name__} was raised: {error}"
        typed = ProviderError(cause, Failure.FUNCTION)
        typed.__cause__ = error
        return typed

    def _report(self, error: ProviderError | None, chat: Chat | None) -> None:
        # The fault may be in one being's history, which is then dropped, so it doesn't count.
        has_history = chat is not None and chat.history and not chat.is_dialogue
        if isinstance(error, ToolsRefused):
            self.only_talks = True
        elif not (error and error.kind is Failure.REQUEST and has_history):
            self.breaker.report(error)
        if error is not None:
            self.error = error
            if error.kind in (*_PERMANENT, Failure.FUNCTION):
                self.error_log.permanent(error)
            elif error.kind is Failure.BLOCKED:
                self.error_log.blocked(error)
            else:
                self.error_log.transient(error)
