"""Makes a model's reply fit to be said: its prose becomes a line, and every line is checked.

A checked reply has all its speech as `communicate` calls, so plans, saves and journals need
nothing more. A call whose `content` is empty stands for a line of which nothing may be said.
"""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel

from enliven._minds.llm.never_says import NeverSays
from enliven._minds.llm.prose import one_line
from enliven._minds.llm.speech import SpeechFilter, SpeechStream, checked_line
from enliven._providers.reasoning import ReasoningFilter
from enliven._providers.tools import Reply, ToolCall
from enliven._scene.records import Concerns
from enliven._skills.arguments import LONGEST_NAME, loosely, parse, tidied
from enliven._skills.communicate import EMOTIONS, Communicate
from enliven._skills.steps import Refusal

COMMUNICATE = "communicate"
PROSE_ID = "prose0001"
"""The id of the call that is made from a reply's prose."""
SILENCE = "…"
"""The answer to a player when there is nothing else to say."""
_OWN_ANSWERS = frozenset(
    map(loosely, (COMMUNICATE, "attack", "defend", "evade", "flee", "runAway", "recall", "reflect"))
)
"""Speech, fight and flight answer a player. After a memory search, the model is asked again."""


class Listener(Protocol):
    """Takes a line as it streams. It is called on the loop that fetches the reply."""

    def begin(self, concerns: Concerns) -> None:
        """Before any sentence. `concerns` are the players whose memories are in the request."""

    def add(self, text: str, emotion: str | None) -> None: ...

    def retract(self) -> None:
        """The sentences so far have turned out to be reasoning. More may follow."""


class Speaker(NamedTuple):
    """What is needed, off the tick, to check the speech in one reply."""

    npc: str
    player: str | None
    never_says: tuple[str, ...] = ()
    arguments: type[BaseModel] = Communicate
    """Those of the `communicate` skill, which a game may have replaced."""
    players_in_sight: Collection[str] = ()
    has_lines: bool = False
    """Whether its state has `lines`, one of which can go with a reply that has no words."""


def is_line(skill: str) -> bool:
    return loosely(skill[:LONGEST_NAME]) == COMMUNICATE


def _needs_no_line(call: ToolCall) -> bool:
    return loosely(call.name[:LONGEST_NAME]) in _OWN_ANSWERS


def line_in(call: ToolCall, speaker: Speaker, to: str | None = None) -> dict[str, Any] | None:
    """A `communicate` call's arguments, as the scene reads them. `to` is the default target."""
    if not is_line(call.name):
        return None
    try:
        given = ({"targetId": to} if to else {}) | tidied(speaker.arguments, call.arguments)
        parsed = parse(speaker.arguments, given)
    except Refusal:
        return None
    data = parsed.model_dump(mode="json", by_alias=True, exclude_none=True)
    return data if isinstance(data.get("content"), str) else None


def is_silenced(skill: str, arguments: Any) -> bool:
    return isinstance(arguments, dict) and arguments.get("content") == "" and is_line(skill)


def speech_in(reply: Reply) -> tuple[str, str | None]:
    """All that a checked reply says, and its first emotion, for a caller that has no scene."""
    calls = [it.arguments for it in reply.calls if is_line(it.name)]
    lines = [it for it in calls if isinstance(it, dict) and it.get("content")]
    emotion = next((it["emotion"] for it in lines if it.get("emotion")), None)
    return " ".join(it["content"] for it in lines), emotion


def _is_plain(content: str, never_says: tuple[str, ...]) -> bool:
    """Whether a call's words can stay as they are, with whatever markup the game has asked for."""
    reasoning = ReasoningFilter()
    has_reasoning = reasoning.feed(content) + reasoning.finish() != content or reasoning.restarts
    has_emotion = content.lstrip().lower().startswith(tuple(f"[{it}]" for it in EMOTIONS))
    return not (has_reasoning or has_emotion or NeverSays(never_says).found_in(content))


class LineIsFull(Exception):
    """Stops a request whose model goes on after all that can be said. It has the text so far."""


class Answer:
    """One reply while it arrives. `feed` takes its text, and `checked` the whole of it."""

    def __init__(
        self,
        speaker: Speaker,
        speech_filter: SpeechFilter | None,
        listener: Listener | None,
        concerns: Concerns,
        *,
        stops_when_full: bool = False,
    ) -> None:
        self._speaker, self._filter = speaker, speech_filter
        self._listener, self._concerns = listener, concerns
        self._stream = SpeechStream(speaker.npc, speaker.player, speaker.never_says, speech_filter)
        self._written, self._stops_when_full = "", stops_when_full

    async def feed(self, piece: str) -> None:
        if self._listener and not self._written:
            self._listener.begin(self._concerns)
        self._written += piece
        restarts, sentences = self._stream.restarts, await self._stream.feed(piece)
        if self._listener and self._stream.restarts > restarts:
            self._listener.retract()
        self._pass_on(sentences)
        if self._stops_when_full and self._stream.is_full:
            raise LineIsFull(self._written)

    def _pass_on(self, sentences: list[str]) -> None:
        if self._listener:
            for it in sentences:
                self._listener.add(it, self._stream.emotion)

    async def checked(self, reply: Reply, *, is_dialogue: bool) -> Reply:
        speaker, stream = self._speaker, self._stream
        if is_dialogue:
            if not self._written:
                with suppress(LineIsFull):
                    await self.feed(reply.text)
            self._pass_on(await stream.finish(is_cut_off=reply.is_cut_off))
        calls: list[ToolCall] = []
        prose: dict[str, Any] = {"targetId": speaker.player}
        for call in reply.calls:
            if (line := line_in(call, speaker, speaker.player if is_dialogue else None)) is None:
                calls.append(call)
            elif rest := self._unsaid(line):
                said = await self._checked(line | {"content": rest})
                calls.append(call if said == call.arguments else call._replace(arguments=said))
            else:
                prose = line
        lacks_words = speaker.has_lines and not any(map(_needs_no_line, calls))
        is_unanswered = is_dialogue and (lacks_words if calls else reply.text.strip())
        if stream.text or stream.blocked or is_unanswered:
            line = self._line(prose, stream.text, stream.emotion)
            calls.insert(0, ToolCall(PROSE_ID, COMMUNICATE, line))
        # A provider's own record of the reply has the unchecked calls.
        return reply if calls == list(reply.calls) else reply._replace(calls=calls, native=None)

    def _unsaid(self, line: dict[str, Any]) -> str:
        """What a call adds to the prose beside it."""
        said, to = self._stream.text, loosely(line.get("targetId", ""))
        content = one_line(line["content"])
        if not said or to != loosely(self._speaker.player or ""):
            return str(line["content"])
        if any(content.casefold() in one_line(it).casefold() for it in (said, self._written)):
            return ""
        return content.replace(said, "").strip()

    async def _checked(self, line: dict[str, Any]) -> dict[str, Any]:
        speaker, to = self._speaker, line.get("targetId")
        if self._filter is None and _is_plain(line["content"], speaker.never_says):
            return line
        player = to if to in speaker.players_in_sight else speaker.player
        said = await checked_line(
            speaker.npc, player, line["content"], speaker.never_says, self._filter
        )
        return self._line(line, said.text, line.get("emotion") or said.emotion)

    def _line(self, rest: dict[str, Any], text: str, emotion: str | None) -> dict[str, Any]:
        has_emotion = emotion and "emotion" in self._speaker.arguments.model_fields
        return rest | {"content": text} | ({"emotion": emotion} if has_emotion else {})
