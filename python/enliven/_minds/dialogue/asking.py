"""Asks the model for one line, again if that is worth it, and keeps the sentences that stream."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from enliven._memory.services import Services
from enliven._minds.dialogue.replies import Piece
from enliven._minds.llm.answers import PROSE_ID, line_in, speech_in
from enliven._minds.llm.client import Fetched, ModelClient
from enliven._minds.llm.conversation import Conversation
from enliven._minds.llm.prose import joined
from enliven._providers.base import Failure, ProviderError
from enliven._providers.tools import Adapted
from enliven._scene.records import Concerns

_MOST_ADAPTED = 8
_TRANSIENT = (Failure.RATE_LIMIT, Failure.UNAVAILABLE)
"""Failures after which it asks once more."""


class Spoken(NamedTuple):
    """The model's checked line. After an error, it is what had streamed by then."""

    text: str = ""
    emotion: str | None = None
    concerns: Concerns = ()
    error: ProviderError | None = None


class Subtitles:
    """The `Listener` of a line that streams."""

    def __init__(self, emit: Callable[[Piece], None]) -> None:
        self._emit, self.spoken = emit, Spoken()
        self._is_forgotten: Callable[[Concerns], bool]

    def restart(self, is_forgotten: Callable[[Concerns], bool]) -> None:
        """Comes before each request. The sentences stop once a player in it `is_forgotten`."""
        self.retract()
        self._is_forgotten = is_forgotten

    def begin(self, concerns: Concerns) -> None:
        self.spoken = Spoken(concerns=concerns)

    def add(self, text: str, emotion: str | None) -> None:
        if not self._is_forgotten(self.spoken.concerns):
            self.spoken = self.spoken._replace(text=joined(self.spoken.text, text), emotion=emotion)
            self._emit(Piece(text, emotion))

    def retract(self) -> None:
        if self.spoken.text:
            self._emit(Piece("", cancelled=True))
        self.begin(self.spoken.concerns)

    def end(self, text: str, emotion: str | None) -> None:
        """Makes the pieces add up to the reply, which may not have streamed."""
        if text != self.spoken.text:
            self.retract()
            if text:
                self._emit(Piece(text, emotion))


async def ask(
    client: ModelClient,
    memory: Services,
    conversation: Conversation,
    subtitles: Subtitles | None,
    seconds: float,
) -> Spoken:
    """`seconds` is the longest wait for a slot."""
    may_retry, adapted, deadline = not client.is_scripted, 0, time.monotonic() + seconds
    while True:
        if refusal := await _admit(client, conversation.being, deadline):
            return Spoken(error=refusal)
        fetched = await client.fetch(conversation, memory, subtitles)
        if (error := fetched.error or fetched.refusal) is None:
            if fetched.reply is not None:
                return _spoken(fetched, conversation)
        elif isinstance(error, Adapted) and (adapted := adapted + 1) <= _MOST_ADAPTED:
            if subtitles:
                subtitles.retract()
        elif subtitles and subtitles.spoken.text:
            return subtitles.spoken._replace(error=error)
        elif error.kind is Failure.BLOCKED and fetched.recalled and not client.is_scripted:
            conversation = replace(conversation, withheld=None)
        elif error.kind in _TRANSIENT and may_retry:
            may_retry = False
        else:
            return Spoken(error=error)


async def _admit(client: ModelClient, npc: str, deadline: float) -> ProviderError | None:
    with suppress(TimeoutError):
        if (left := deadline - time.monotonic()) > 0:
            try:
                async with asyncio.timeout(left):
                    await client.admit(npc)
            except ProviderError as refusal:
                return refusal
            return None
    return ProviderError(f"{client.model.name}: no request could be sent in time", Failure.TIMEOUT)


def _spoken(fetched: Fetched, conversation: Conversation) -> Spoken:
    """Its prose, or else its first `communicate` call. One that can't be read wasn't checked."""
    assert fetched.reply is not None
    speaker, player = conversation.speaker, conversation.player
    calls = [it for it in fetched.reply.calls if it.id == PROSE_ID or line_in(it, speaker, player)]
    return Spoken(*speech_in(fetched.reply._replace(calls=calls[:1])), fetched.concerns)
