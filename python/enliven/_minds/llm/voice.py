"""Says a model's lines in a scene, under the state that holds when their turn comes."""

from collections.abc import Sequence
from typing import Any

from enliven._fsm.briefing import Briefing
from enliven._minds.inner import Supervisor
from enliven._minds.llm.answers import (
    COMMUNICATE,
    PROSE_ID,
    SILENCE,
    Speaker,
    is_line,
    is_silenced,
    line_in,
)
from enliven._minds.llm.never_says import NeverSays
from enliven._minds.llm.plan import addressee
from enliven._minds.llm.prompt import secrets_in
from enliven._providers.tools import ToolCall
from enliven._scene.controllers import Act, MindCall
from enliven._scene.observations import Mind, ask
from enliven._scene.records import Actor, Happening, involves
from enliven._scene.sentences import StreamedLine
from enliven._scene.state import SceneState
from enliven._skills.arguments import LONGEST_NAME, loosely
from enliven._skills.communicate import Communicate

_NOTING = frozenset({"remember", "plan", "reflect"})


def barred_notes(briefing: Briefing) -> frozenset[str]:
    """The skills that would store a secret beyond its state, unless that state lists them."""
    listed = map(loosely, briefing.skills or ())
    return _NOTING.difference(listed) if briefing.keeps_no_notes else frozenset()


def speaker_in(scene: SceneState, npc: str, player: str, never_says: tuple[str, ...]) -> Speaker:
    arguments = getattr(scene.bag.skills.get(COMMUNICATE), "arguments", Communicate)
    return Speaker(npc, player or None, never_says, arguments)


class Voice:
    """Makes a plan's calls. A line that may not be said is left out, or gets a stand-in."""

    def __init__(
        self, scene: SceneState, actor: Actor, supervisor: Supervisor, fallback: Mind | None
    ) -> None:
        self._scene, self._actor = scene, actor
        self._supervisor, self._fallback = supervisor, fallback
        self._line: StreamedLine | None = None
        """The one that is streaming, or is waiting for its step."""
        self._heard: list[Happening] = []
        """What the latest request answers."""

    @property
    def is_streaming(self) -> bool:
        return self._line is not None and self._line.has_begun

    def expect(self, line: StreamedLine | None, heard: list[Happening]) -> None:
        self.cancel()
        self._line, self._heard = line, heard

    def forget(self, player: str) -> None:
        self._heard = [it for it in self._heard if not involves(it, player)]

    def cancel(self) -> None:
        self._end(is_said=False)

    def _end(self, *, is_said: bool) -> None:
        if self._line is not None:
            self._line.end(is_said=is_said)
            self._line = None

    def make(
        self, act: Act, secrets: Sequence[int], call: MindCall, owes_an_answer: bool
    ) -> dict[str, Any] | None:
        """The tool result, or `None` if nothing was done. `secrets` are those of its request."""
        if self._may_say(call) and not (secrets and self._may_leak(call, secrets)):
            result = act(call)
            self._end(is_said=call.call_id == PROSE_ID and result["accepted"])
            return result
        if is_line(call.skill):
            self.cancel()
        if not (owes_an_answer and call.player):
            return None
        given = {"targetId": call.player, "content": self._stand_in(call.player)}
        return act(call._replace(arguments=given, scripted=True))

    def _may_leak(self, call: MindCall, secrets: Sequence[int]) -> bool:
        """Whether the model's words would reach another player, or outlast what it was told."""
        briefing = self._supervisor.briefing(call.player or "")
        is_stale = not {*secrets} <= {*secrets_in(briefing)}
        if is_line(call.skill):
            to = addressee(self._scene, ToolCall("", call.skill, call.arguments), COMMUNICATE)
            return is_stale or (to != call.player and to in self._scene.players)
        skill = loosely(call.skill[:LONGEST_NAME])
        return skill in _NOTING and (is_stale or skill in barred_notes(briefing))

    def _may_say(self, call: MindCall) -> bool:
        scene, given = self._scene, call.arguments
        if not is_line(call.skill):
            return True
        if is_silenced(call.skill, given):
            return False
        speaker = speaker_in(scene, self._actor.name, "", ())
        if (line := line_in(ToolCall("", call.skill, given), speaker)) is None:
            return True
        to = scene.lookup(line.get("targetId", ""))
        players = {call.player or "", to.name if to and to.name in scene.players else None}
        briefings = (self._supervisor.briefing(it) for it in players if it is not None)
        phrases = [phrase for it in briefings for phrase in it.never_says]
        return NeverSays(phrases).found_in(line["content"]) is None

    def _stand_in(self, player: str) -> str:
        """One of the state's lines, or else what the fallback would say."""
        scene, briefing = self._scene, self._supervisor.briefing(player)
        if line := self._supervisor.next_line(player):
            return line
        if self._fallback is None:
            return SILENCE
        forbidden = NeverSays(briefing.never_says)
        heard = [it for it in self._heard if it.who == player]
        for skill, given in ask(scene, self._actor, self._fallback, (["noticed"], heard)):
            if skill == COMMUNICATE and isinstance(given, dict) and given.get("targetId") == player:
                text = given.get("content")
                if isinstance(text, str) and text and not forbidden.found_in(text):
                    return text
        return SILENCE
