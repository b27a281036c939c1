"""What a being's model has yet to be told, and keeping the being near those who await an answer."""

from typing import Any, NamedTuple

from enliven._minds.inner import MET
from enliven._minds.llm.plan import Plan
from enliven._scene.controllers import Act, AsyncMinds, MindCall, Renumbering
from enliven._scene.ownership import joined
from enliven._scene.records import (
    MOST_HAPPENINGS,
    SIGHTINGS,
    Actor,
    Concerns,
    Happening,
    happening_of,
    involves,
    newest,
)
from enliven._scene.state import SceneState
from enliven._skills.positions import distance

_MOST_ITEMS = 4 * MOST_HAPPENINGS
_FRESH_SECONDS, _SAME_ALERT_SECONDS = 60, 10
_AWAITED_SECONDS = 300
"""A line may have to wait behind a whole request to a slow model."""
_BETWEEN_SIGHTINGS, _SAME_SIGHTING_SECONDS = 10, 60
_DANGERS = ("hit", "menace")
_ADDRESSES = ("heard", "greeted", "engaged", MET)


class InboxItem(NamedTuple):
    """A happening, with when and to whom the model may be told of it."""

    tick: int
    player: str
    """The only player in whose request it may go, or "" if it may go in any."""
    is_urgent: bool
    """It is worth a request of its own. Other items wait for the next request."""
    happening: Happening

    @property
    def is_by_player(self) -> bool:
        kind = self.happening.kind
        return self.player == self.happening.who and kind not in (*_DANGERS, *SIGHTINGS)

    @property
    def is_new_enemy(self) -> bool:
        return self.is_urgent and self.happening.kind == "sighted" and not self.player

    @property
    def awaits_an_answer(self) -> bool:
        return self.is_urgent and self.is_by_player and self.happening.kind in _ADDRESSES

    @property
    def concerns(self) -> Concerns:
        return joined(self.player, *self.happening.concerns)

    def involves(self, player: str) -> bool:
        return player == self.player or involves(self.happening, player)


def loaded_items(saved: list[Any], renumber: Renumbering) -> list[InboxItem]:
    return [
        InboxItem(renumber.tick(at), who, is_urgent, happening_of(it))
        for at, who, is_urgent, it in saved
    ]


class Inbox:
    """The happenings that a being's model hasn't been told of, and which of them are urgent."""

    def __init__(self, scene: SceneState, actor: Actor) -> None:
        self._scene, self._actor = scene, actor
        self.items: list[InboxItem] = []
        self._alerts: dict[str, tuple[int, Concerns]] = {}
        """By text: the tick until which a repeat isn't urgent, such as each blow of a fight, and
        the players whom it concerns."""
        self.player, self.last_dealt = "", 0
        """The player that it last dealt with, and when."""

    def receive(self, it: Happening, plan: Plan | None) -> InboxItem:
        player = self._player_in(it)
        item = InboxItem(self._scene.core.tick(), player, self._is_urgent(it, player, plan), it)
        self.add(item)
        if item.is_urgent and player in (it.who, it.to) and it.kind not in SIGHTINGS:
            self.player, self.last_dealt = player, item.tick
        return item

    def _player_in(self, it: Happening) -> str:
        scene = self._scene
        # A being that was assumed to be a player may have been given a mind since.
        if player := next(filter(scene.may_be_player, it.concerns), None):
            return player
        # The game may tell of a player who isn't here.
        if it.kind == "notice" and it.who is not None and it.who not in scene.actors:
            return it.who
        return next((name for name in (it.who, it.to) if name in scene.players), None) or ""

    def _is_urgent(self, it: Happening, player: str, plan: Plan | None) -> bool:
        scene = self._scene
        if it.kind in SIGHTINGS:
            return self._is_worth_a_look(it, player)
        if it.kind in (*_DANGERS, "notice", "theft"):
            if it.who is None:
                return True
            is_new = self._are_new(it.text)
            self._alerts[it.text] = scene.after(_SAME_ALERT_SECONDS), joined(player, *it.concerns)
            return is_new
        if it.kind == "parted" or it.to not in (None, self._actor.name):
            return False
        if player == it.who:
            return True
        if it.kind == "heard":
            talk = scene.talk_of(self._actor, it.who or "")
            return not (talk and talk.over) and not (plan and plan.answers(it.who))
        return it.kind == "greeted" and plan is None

    def _are_new(self, *texts: str) -> bool:
        now = self._scene.core.tick()
        self._alerts = {text: alert for text, alert in self._alerts.items() if alert[0] > now}
        return self._alerts.keys().isdisjoint(texts)

    def _is_worth_a_look(self, it: Happening, player: str) -> bool:
        """One who goes in and out of sight, or a crowd that passes, costs only a few requests."""
        # Counted apart, so that players who pass can't hide an enemy.
        sort = f"{it.kind} {'player' if player else 'enemy'}"
        if is_new := self._are_new(it.text, sort):
            self._alerts[it.text] = self._scene.after(_SAME_SIGHTING_SECONDS), it.concerns
            self._alerts[sort] = self._scene.after(_BETWEEN_SIGHTINGS), ()
        return is_new

    def has_danger(self, items: list[InboxItem]) -> bool:
        at_it = (None, self._actor.name)
        return any(
            it.is_new_enemy or (it.happening.kind in _DANGERS and it.happening.to in at_it)
            for it in items
        )

    def add(self, *items: InboxItem) -> None:
        by_tick = sorted([*self.items, *items], key=lambda it: it.tick)
        self.items = self._trimmed(by_tick, _MOST_ITEMS)

    def expire(self, *, will_answer: bool) -> None:
        now, rate = self._scene.core.tick(), self._scene.rate
        oldest = now - _FRESH_SECONDS * rate
        if self.items and self.items[0].tick < oldest:
            awaited = now - _AWAITED_SECONDS * rate if will_answer else oldest
            self.items = [
                it for it in self.items if it.tick >= (awaited if it.awaits_an_answer else oldest)
            ]

    def waiting(self) -> str:
        """The player who has waited longest for an answer, or else one spoken of, or sighted."""

        def rank(it: InboxItem) -> tuple[bool, bool]:
            return it.happening.kind in SIGHTINGS, it.happening.who != it.player

        first = min((it for it in self.items if it.is_urgent and it.player), key=rank, default=None)
        return first.player if first else ""

    def is_awaited(self) -> bool:
        """Whether a player has done more than come into sight, or go out of it."""
        return any(
            it.is_urgent and it.player and it.happening.kind not in SIGHTINGS for it in self.items
        )

    def take(self, player: str) -> list[InboxItem]:
        """Removes and returns the items that may go into a request about that player."""
        taken = [it for it in self.items if it.player in ("", player)]
        self.items = [it for it in self.items if it.player not in ("", player)]
        return self._trimmed(taken, MOST_HAPPENINGS)

    def _trimmed(self, items: list[InboxItem], most: int) -> list[InboxItem]:
        """Keeps at most `most`. Items that aren't urgent are dropped first, and then the oldest."""
        for it in [it for it in items if not it.is_urgent][: max(len(items) - most, 0)]:
            items.remove(it)
        return newest(items, most, self._actor.name, lambda it: it.happening)

    def drop(self, player: str) -> None:
        self.items = [it for it in self.items if it.player != player]

    def forget(self, player: str) -> None:
        self.items = [it for it in self.items if not it.involves(player)]
        self._alerts = {text: it for text, it in self._alerts.items() if player not in it[1]}
        self.player = "" if self.player == player else self.player

    def save(self, taken: list[InboxItem]) -> list[Any]:
        return [[*taken, *self.items], self._alerts, self.player, self.last_dealt]

    def load(self, saved: list[Any], renumber: Renumbering) -> None:
        items, alerts, self.player, last_dealt = saved
        everyone = sorted(self._scene.players) if alerts else []
        for text, alert in alerts.items():
            # Format 1 has no record, so any player may be concerned.
            until, concerns = (alert, everyone) if isinstance(alert, int) else alert
            self._alerts[text] = renumber.tick(until), tuple(concerns)
        self.last_dealt = renumber.tick(last_dealt)
        self.add(*loaded_items(items, renumber))


_LOOK_SECONDS, _DANGER_SECONDS = 0.25, 10
_PER_GROUP = 4


class EarshotKeeper:
    """Keeps a being within earshot of a player who is waiting for its model's answer."""

    def __init__(self, async_minds: AsyncMinds, actor: Actor, inbox: Inbox) -> None:
        self._async_minds, self._scene = async_minds, async_minds.scene
        self._actor, self._inbox = actor, inbox
        self.own_run: int | None = None
        """The last run that the model or the fallback started. The game's own are left alone."""

    def tracking(self, act: Act) -> Act:
        """Wraps `act`, to keep `own_run` up to date."""

        def tracked(call: MindCall) -> dict[str, Any]:
            number, result = self._scene.calls + 1, act(call)
            if result["accepted"] and number in (self._actor.run, self._actor.queued):
                self.own_run = number
            return result

        return tracked

    def can_wait_for(self, player: str, items: list[InboxItem]) -> bool:
        """Whether the player is within earshot, and the being is in no danger."""
        scene, actor = self._scene, self._actor
        if player not in scene.actors or self._distance_to(player) > scene.rules.earshot:
            return False
        since = scene.core.tick() - _DANGER_SECONDS * scene.rate
        if self._inbox.has_danger([it for it in items if it.tick >= since]):
            return False
        # Menaces are a group of their own, so a crowd can't hide one.
        radius, name = scene.rules.alarm_distance, actor.name
        near = () if actor.menace else scene.beings_near(name, radius, _PER_GROUP)
        return not any(scene.actors[it].menace and not scene.actors[it].dead for it, _ in near)

    def stay(self, player: str, act: Act) -> None:
        """Turns the being back if what it is doing takes it away from the player."""
        scene, actor = self._scene, self._actor
        if actor.run is None or actor.run != self.own_run:
            return
        self._async_minds.wake(actor, scene.after(_LOOK_SECONDS))
        run, earshot = scene.run_of(actor, actor.run), scene.rules.earshot
        is_leaving = run is not None and run.is_going and run.to != player
        if is_leaving and self._distance_to(player) > earshot / 2:
            given = {"targetId": player, "distance": min(scene.rules.talking_distance, earshot / 4)}
            self.own_run = None
            if not act(MindCall(actor.name, "approach", given, None, player))["accepted"]:
                act(MindCall(actor.name, "pose", {"type": "idle"}, None, player))

    def _distance_to(self, player: str) -> float:
        ground = self._scene.ground
        return distance(ground.position(self._actor.name), ground.position(player))
