"""A model's replies: the plan that runs the calls of the latest one, and the history of them."""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from enliven._minds.llm.answers import is_silenced
from enliven._minds.llm.monitoring import Exchange, Trace
from enliven._minds.llm.prompt import MOST_STEPS
from enliven._providers.tools import Reply, ToolCall, Turn
from enliven._scene.controllers import AsyncMinds, MindCall, Renumbering, StoredKeys
from enliven._scene.events import Ending
from enliven._scene.ownership import joined
from enliven._scene.records import Actor, Concerns, Run
from enliven._scene.state import SceneState
from enliven._skills.arguments import parse
from enliven._skills.steps import Refusal

NOT_RUN = {"accepted": False, "reason": "not_run"}
_WITHHELD = {"accepted": False, "reason": "withheld", "message": "You kept that to yourself."}
_MOST_PLAYERS, _MOST_TURNS, _MOST_STEPS_KEPT = 8, 6, 6
_MOST_CHARACTERS, _MOST_CHARACTERS_WITH_A_PLAYER = 800, 3000


@dataclass(slots=True, eq=False)
class HistoryEntry:
    """One past turn with the model, and the players whose purge removes it."""

    prompt: str
    reply: Reply
    results: list[Mapping[str, Any]]
    concerns: Concerns
    """The players whom its request's text concerned, and so whatever the model derives from it."""
    named: Concerns
    """The players at whom its calls were aimed."""
    secrets: Sequence[int] = ()
    """The fingerprints of what its request said that the NPC knows."""

    def size(self) -> int:
        steps = json.dumps([self.reply.calls, self.results], ensure_ascii=False)
        return len(self.prompt) + len(steps)

    def shorten(self) -> None:
        """Keeps only the last steps of a long plan that ran, to save tokens."""
        if len(self.results) > _MOST_STEPS_KEPT:
            steps = zip(self.reply.calls, self.results, strict=True)
            ran = [it for it in steps if it[1] != NOT_RUN][-_MOST_STEPS_KEPT:]
            calls, results = zip(*(ran or [(self.reply.calls[0], NOT_RUN)]), strict=True)
            self.reply, self.results = Reply(calls), list(results)


class History:
    """A being's past turns with its model, in a separate thread for each player."""

    def __init__(self) -> None:
        self._threads: dict[str, list[HistoryEntry]] = {}
        """The least recently used comes first. The empty name is for no player."""

    def add(self, player: str, entry: HistoryEntry) -> None:
        self._threads[player] = [*self._threads.pop(player, ()), entry][-_MOST_TURNS:]
        if len(self._threads) > _MOST_PLAYERS:
            del self._threads[next(iter(self._threads))]

    def latest(self, player: str) -> HistoryEntry:
        return self._threads[player][-1]

    def drop(self, player: str) -> None:
        self._threads.pop(player, None)

    def forget(self, player: str) -> None:
        """Drops the player's thread, and the turns in other threads that concern them."""
        self.drop(player)
        for whose, entries in list(self._threads.items()):
            entries[:] = [it for it in entries if player not in it.concerns + it.named]
            if not entries:
                self.drop(whose)

    def keep_to(self, player: str, secrets: Sequence[int]) -> None:
        """Drops the turns whose model was told of more than `secrets`, and may have noted it."""
        if entries := self._threads.get(player):
            entries[:] = [it for it in entries if {*it.secrets} <= {*secrets}]
            if not entries:
                self.drop(player)

    def has(self, player: str) -> bool:
        return player in self._threads

    def of(self, player: str) -> tuple[list[Turn], Concerns]:
        """The last turn and as many before it as fit, and the players whom they concern."""
        entries = self._threads.get(player, [])
        for it in entries:
            it.shorten()
        room = _MOST_CHARACTERS_WITH_A_PLAYER if player else _MOST_CHARACTERS
        sizes = [it.size() for it in entries]
        while len(entries) > 1 and sum(sizes) > room:
            del entries[0], sizes[0]
        turns = [Turn(it.prompt, it.reply, it.results) for it in entries]
        return turns, joined(*(name for it in entries for name in it.concerns))

    def save(self) -> dict[str, Any]:
        return {
            player: [
                [it.prompt, it.reply.calls, it.reply.native, it.results, it.concerns, it.named]
                + [it.secrets] * bool(it.secrets)
                for it in entries
            ]
            for player, entries in self._threads.items()
        }

    def load(
        self, saved: dict[str, Any], named: Callable[[Sequence[ToolCall]], Concerns] = lambda _: ()
    ) -> None:
        """`named` works out the record for a turn of format 1, which has none."""
        for player, turns in saved.items():
            for prompt, calls, native, results, *record in turns:
                reply = Reply([ToolCall(*it) for it in calls], native=native)
                concerns, aims = map(tuple, record[:2] or (joined(player), named(reply.calls)))
                self.add(player, HistoryEntry(prompt, reply, results, concerns, aims, *record[2:]))


_TARGETS = ("targetId", "target", "from")
_LONGEST_RESULT = 2000


def addressee(scene: SceneState, call: ToolCall, *skills: str) -> str | None:
    """Whom a call of one of those skills is aimed at."""
    try:
        skill = scene.bag.find(call.name)
        if skill.name not in skills:
            return None
        found = scene.lookup(getattr(parse(skill.arguments, call.arguments), "targetId", ""))
    except Refusal:
        return None
    return found.name if found else None


def aimed_at(scene: SceneState, calls: Sequence[ToolCall]) -> Concerns:
    """The players who are the calls' targets. A call that runs may turn out to concern more."""
    given = (it.arguments for it in calls if isinstance(it.arguments, dict))
    ids = [id for it in given for key in _TARGETS if isinstance(id := it.get(key), str)]
    names = (found.name if (found := scene.lookup(id)) else id for id in ids)
    return joined(
        *(
            it
            for it in names
            if it in scene.players or (it in scene.actors and scene.may_be_player(it))
        )
    )


@dataclass(slots=True)
class PlanProgress:
    """How far a plan has got."""

    player: str
    exchange: int
    began: int
    partner: str | None
    """The conversation partner that the model knew of."""
    next: int = 0
    run: int | None = None
    """The number of the run that the plan waits for."""
    last: dict[str, Any] | None = None
    """How its latest step was refused or ended."""
    has_result: bool = False
    """Its latest step brought back something for the model to read."""
    concerns: Sequence[str] = ()
    named: Sequence[str] = ()
    """`concerns` and `named` are as in its `HistoryEntry`."""
    owes_an_answer: bool = False
    """It is the reply in a dialogue, and has said nothing to the player yet."""

    def involves(self, player: str) -> bool:
        return player in (self.player, *self.concerns, *self.named)

    def save(self) -> dict[str, Any]:
        return _PROGRESS_KEYS.save(self)

    @classmethod
    def load(cls, saved: dict[str, Any], renumber: Renumbering) -> "PlanProgress":
        it = cls(**_PROGRESS_KEYS.load(saved))
        return replace(it, began=renumber.tick(it.began), run=it.run and renumber.run(it.run))


_PROGRESS_KEYS = StoredKeys(
    player="player",
    exchange="exchange",
    began="began",
    partner="partner",
    next="next",
    run="run",
    last="last",
    has_result="learnt",
    concerns="concerns",
    named="named",
    owes_an_answer="owes",
)


class Plan:
    """Runs one reply's calls in order, and stops at the first that is refused or fails."""

    def __init__(
        self,
        async_minds: AsyncMinds,
        actor: Actor,
        entry: HistoryEntry,
        progress: PlanProgress,
        traced: tuple[Trace, Exchange] | None,
    ) -> None:
        self._async_minds, self._scene = async_minds, async_minds.scene
        self._actor, self.progress = actor, progress
        self._entry, self._traced = entry, traced
        self._calls, self._results = entry.reply.calls[:MOST_STEPS], entry.results
        self._involve(entry.named)

    def _involve(self, players: Concerns, *, are_quoted: bool = False) -> None:
        entry, at = self._entry, self.progress
        if are_quoted:
            entry.concerns = joined(*entry.concerns, *players)
        else:
            entry.named = joined(*entry.named, *(it for it in players if it not in entry.concerns))
        at.concerns, at.named = entry.concerns, entry.named
        if players and self._traced is not None:
            self._traced[0].involve(self._traced[1], players)

    @property
    def secrets(self) -> Sequence[int]:
        return self._entry.secrets

    @property
    def has_failed(self) -> bool:
        return (last := self.progress.last) is not None and last["outcome"] != Ending.DONE

    @property
    def is_over(self) -> bool:
        at = self.progress
        return self.has_failed or (at.run is None and at.next >= len(self._calls))

    def answers(self, name: str | None, *, ever: bool = False) -> bool:
        """Whether its next step, or any to come, is a line for that being."""
        ahead = self._calls[self.progress.next :][: None if ever else 1]
        return any(addressee(self._scene, it, "communicate") == name for it in ahead)

    def advance(self, make: Callable[[MindCall, bool], dict[str, Any] | None]) -> None:
        """Starts steps until one has to be waited for. `make` is as in `Voice`."""
        scene, actor, at = self._scene, self._actor, self.progress
        while at.run is None and not self.is_over:
            call, place = self._calls[at.next], at.next
            is_owed = at.owes_an_answer and (
                is_silenced(call.name, call.arguments)
                or addressee(scene, call, "communicate") == at.player
            )
            if actor.partner not in (None, at.partner) and not is_owed:
                return  # Somebody has come up to talk, and the model hasn't heard what about.
            talk = None if at.partner in scene.players else scene.talk_of(actor, at.partner or "")
            if talk and self.answers(at.partner):
                if talk.over and place > 0:
                    at.next += 1
                    continue
                if talk.engaged and (talk.turn != actor.name or talk.speaking):
                    return
            at.partner = addressee(scene, call, "engage") or at.partner
            at.next, at.run, at.has_result = place + 1, scene.calls + 1, False
            number, others = at.run, tuple(it for it in at.concerns if it != at.player)
            made = MindCall(
                actor.name, call.name, call.arguments, call.id, at.player, concerns=others
            )
            if (result := make(made, is_owed and not self.answers(at.player, ever=True))) is None:
                at.run = None
                self._keep(place, dict(_WITHHELD))
                continue
            at.owes_an_answer &= not is_owed
            if run := scene.run_of(actor, number):
                self._involve(run.concerns)
            elif (
                not result["accepted"]
                and (actor.last.shown or {}).get("message") == result["message"]
            ):
                self._involve(actor.last.concerns)
            self._keep(place, result)
            if not result["accepted"]:
                why = {key: result[key] for key in ("reason", "message")}
                at.run, at.last = None, {"skill": _word(call.name), "outcome": "refused", **why}

    def _keep(self, place: int, result: dict[str, Any]) -> None:
        if len(text := json.dumps(result.get("result"), ensure_ascii=False)) > _LONGEST_RESULT:
            result = result | {"result": text[:_LONGEST_RESULT] + "…"}
        self._results[place] = result
        if self._traced is not None:
            self._traced[1].results[place] = copy.deepcopy(result)
        at = self.progress
        details = {"step": place, "result": result, "concerns": joined(*at.concerns, *at.named)}
        self._async_minds.note("result", self._actor, number=at.exchange, **details)

    def skip_endless_step(self) -> None:
        """Stops waiting for a step that never ends."""
        if (run := self._scene.run_of(self._actor, self.progress.run)) and run.endless:
            self.progress.run = None

    def ended(self, run: Run, ending: Ending, result: Any) -> bool:
        """Returns whether the run was the plan's."""
        at = self.progress
        if run.number != at.run:
            return False
        at.run, at.last = None, {"skill": run.skill, "outcome": ending.value}
        # What it recalls for one player may quote another.
        found = tuple(it for it in run.concerns if it not in at.named)
        self._involve(found, are_quoted=bool(at.player) and ending is Ending.DONE and bool(result))
        if ending is not Ending.DONE:
            at.last |= result
        elif result is not None:
            at.has_result = run.skill != "communicate"
            # A skill that ends at once has this in its tool result already.
            if self._results[at.next - 1]["accepted"]:
                self._keep(at.next - 1, {**self._results[at.next - 1], "result": result})
        return True


def _word(name: str) -> str:
    """The name that a model gave a skill, if it is safe to show unquoted."""
    return name[:64] if name.isidentifier() else "your call"
