"""Says a model's lines in a scene, under the state that holds when their turn comes."""

from typing import Any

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
from enliven._providers.tools import ToolCall
from enliven._scene.controllers import Act, MindCall
from enliven._scene.observations import Mind, ask
from enliven._scene.records import Actor, Happening, involves
from enliven._scene.sentences import StreamedLine
from enliven._scene.state import SceneState
from enliven._skills.communicate import Communicate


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

    def make(self, act: Act, call: MindCall, owes_an_answer: bool) -> dict[str, Any] | None:
        """The tool result, or `None` if nothing was done."""
        if self._may_say(call):
            result = act(call)
            self._end(is_said=call.call_id == PROSE_ID and result["accepted"])
            return result
        self.cancel()
        if not (owes_an_answer and call.player):
            return None
        given = {"targetId": call.player, "content": self._stand_in(call.player)}
        return act(call._replace(arguments=given, scripted=True))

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
        if lines := briefing.lines:
            return lines[int(len(lines) * scene.native.draw(self._actor.name, scene.calls, -1))]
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
