"""A mind that runs inside another: the fallback of an `LlmMind`, or the mind of a `MemoirMind`."""

from abc import abstractmethod
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from enliven._fsm.briefing import Briefing
from enliven._scene.controllers import Act, AsyncMinds, MindCall, MindController, Renumbering
from enliven._scene.observations import Mind, ask, pause_after
from enliven._scene.ownership import for_nobody
from enliven._scene.records import MOST_HAPPENINGS, Actor, Happening, happening_of, involves, newest

MET = "met"
"""The kind of the happening by which a `MemoirMind` has a model greet a player."""


class Supervisor:
    """The limits that a `MemoirMind` puts on the mind inside it. This base class sets none."""

    def allowed(self, player: str) -> frozenset[str] | None:
        """The skills that the state allows towards that player, or `None` for all."""
        return None

    def offered(self, player: str) -> frozenset[str] | None:
        """Those of the allowed skills that the inner mind is free to use now."""
        return None

    def briefing(self, player: str) -> Briefing:
        """What its machines tell a prompt about that player or, for `""`, about nobody."""
        return Briefing()

    def cannot_pay(self, player: str) -> bool:
        """As in a `Briefing`, which leaves it out because it takes reading the scene."""
        return False

    def next_line(self, player: str) -> str | None:
        """Takes the next of the state's `lines`, if it has any."""
        return None

    def controls_body(self) -> bool:
        """Whether a state's own actions are using the body."""
        return False

    def withholds_happenings(self) -> bool:
        """Whether a player's words are still with the judge, so a request now would be wasted."""
        return False


class InnerController(MindController):
    """A controller that can run under a `Supervisor`."""

    @property
    @abstractmethod
    def will_answer(self) -> bool:
        """Whether a model is about to answer players, so that no scripted line is needed."""

    @abstractmethod
    def answered(self, player: str) -> None:
        """Marks what that player said as dealt with."""


_FRESH_SECONDS = 10


class FallbackRunner(InnerController):
    """Runs an ordinary mind for another controller, which decides when it may act."""

    will_answer = False

    def __init__(self, async_minds: AsyncMinds, actor: Actor, mind: Mind | None) -> None:
        self._async_minds, self._scene = async_minds, async_minds.scene
        self._actor, self._mind = actor, mind
        self._why: list[str] = []
        self._happenings: list[tuple[int, Happening]] = []
        self._refusals, self._retry = 0, 0

    def notice(self, why: Sequence[str], happenings: Sequence[Happening]) -> None:
        now = self._scene.core.tick()
        self._why += [it for it in why if it not in self._why]
        self._happenings += [(now, it) for it in happenings if it.kind != MET]
        self._happenings = newest(
            self._happenings, MOST_HAPPENINGS, self._actor.name, itemgetter(1)
        )

    def clear(self) -> None:
        """Drops what the mind has yet to be told, since the model has dealt with it."""
        self._why, self._happenings, self._refusals = [], [], 0

    def answered(self, player: str) -> None:
        self._happenings = [it for it in self._happenings if it[1][:2] != ("heard", player)]

    def forget(self, player: str) -> None:
        self._happenings = [it for it in self._happenings if not involves(it[1], player)]

    def step(self, act: Act) -> None:
        if self._scene.is_awake(self._actor):
            self.act(act, is_silent=False)

    def act(self, act: Act, *, is_silent: bool) -> list[str]:
        """Asks the mind, if there is a reason to. Returns the players that it spoke to.

        With `is_silent`, it leaves the talking to a model whose reply is on its way.
        """
        scene, actor, now = self._scene, self._actor, self._scene.core.tick()
        if self._refusals and 0 < self._retry <= now:
            self._retry = 0
            self.notice(["refused"] if actor.run is None else [], [])
        if self._mind is None or not self._why or (is_silent and actor.partner):
            return []
        if self._why == ["skill_ended"] and now < self._retry and self._has_no_way():
            self._why = []
            return []
        fresh = [it for tick, it in self._happenings if now - tick < _FRESH_SECONDS * scene.rate]
        why, self._why, self._happenings = self._why, [], []
        spoken, accepted = [], []
        heard = scene.concerns_of(actor, fresh) if scene.players else ()
        calls = for_nobody(self._mind, ask(scene, actor, self._mind, (why, fresh)))
        for skill, given, *mark in calls:
            is_speech = skill == "communicate"
            if not (is_silent and is_speech):
                to = given.get("targetId") if is_speech and isinstance(given, dict) else None
                to = to if isinstance(to, str) and to in scene.players else None
                # Small talk isn't about the last player that it happened to meet.
                player = "" if mark and is_speech and to is None else None
                call = MindCall(
                    actor.name, skill, given, None, player, concerns=() if mark else heard
                )
                accepted.append(act(call)["accepted"] and not self._has_no_way())
                spoken += [to] if to and accepted[-1] else []
        self._refusals = 0 if all(accepted) else self._refusals + 1
        if self._refusals:
            self._retry = scene.after(min(pause_after(self._refusals), scene.rules.idle))
            self._async_minds.wake(actor, self._retry)
        return spoken

    def _has_no_way(self) -> bool:
        """A call that finds no path at once counts as refused, or it would be made at each tick."""
        last = self._actor.last.shown or {}
        is_stuck = last.get("outcome") == "failed" and last["reason"] == "unreachable"
        return is_stuck and self._actor.run is None and self._scene.native.is_watchful()

    def save(self) -> Any:
        return {"kind": "plain", "rest": [self._why, self._happenings, self._refusals, self._retry]}

    def load(self, saved: Any, renumber: Renumbering) -> None:
        if saved["kind"] == "plain":
            self._why, happenings, self._refusals, retry = saved["rest"]
            self._retry = retry and max(1, renumber.tick(retry))
            self._happenings = [(renumber.tick(tick), happening_of(it)) for tick, it in happenings]
            self._async_minds.wake(self._actor, self._retry)
