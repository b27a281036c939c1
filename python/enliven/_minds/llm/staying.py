"""Keeps a being within earshot of a player who is waiting for its model's answer."""

from typing import Any

from enliven._minds.llm.news import Item, News
from enliven._scenes.piloting import Act, Crew, Deed
from enliven._scenes.space import BEINGS
from enliven._scenes.state import Actor
from enliven._skills.positions import distance
from enliven._skills.steps import Go

_LOOK_SECONDS, _DANGER_SECONDS = 0.25, 10
_EACH = 4


class Staying:
    def __init__(self, crew: Crew, actor: Actor, news: News) -> None:
        self._crew, self._stage, self._actor, self._news = crew, crew.stage, actor, news
        self.own_run: int | None = None
        """The last run that the model or the fallback gave the body. The game's are left alone."""

    def noting(self, act: Act) -> Act:
        def noted(deed: Deed) -> dict[str, Any]:
            number, result = self._stage.calls + 1, act(deed)
            if result["accepted"] and number in (self._actor.run, self._actor.queued):
                self.own_run = number
            return result

        return noted

    def is_free_to(self, player: str, news: list[Item]) -> bool:
        """Whether the player can hear it, and it is in no danger."""
        stage, actor = self._stage, self._actor
        if player not in stage.actors or self._gap(player) > stage.rules.earshot:
            return False
        since = stage.core.tick() - _DANGER_SECONDS * stage.rate
        if self._news.has_danger([it for it in news if it.tick >= since]):
            return False
        # Menaces are a group of their own, so a crowd can't hide one.
        radius = stage.rules.alarm_distance
        near = () if actor.menace else stage.ground.near(actor.name, BEINGS, radius, each=_EACH)
        return not any(stage.actors[it].menace and not stage.actors[it].dead for it, _ in near)

    def stay(self, player: str, act: Act) -> None:
        """Turns it back if what it was doing is taking it away."""
        stage, actor = self._stage, self._actor
        if actor.run is None or actor.run != self.own_run:
            return
        self._crew.wake(actor, stage.after(_LOOK_SECONDS))
        steps, earshot = stage.runs[actor.run].steps, stage.rules.earshot
        is_leaving = bool(steps) and isinstance(steps[0], Go) and steps[0].to != player
        if is_leaving and self._gap(player) > earshot / 2:
            given = {"targetId": player, "distance": min(stage.rules.talking_distance, earshot / 4)}
            self.own_run = None
            if not act(Deed(actor.name, "approach", given, None, player))["accepted"]:
                act(Deed(actor.name, "pose", {"type": "idle"}, None, player))

    def _gap(self, player: str) -> float:
        ground = self._stage.ground
        return distance(ground.position(self._actor.name), ground.position(player))
