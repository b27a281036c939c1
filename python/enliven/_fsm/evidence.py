"""Which memories may be evidence for which transition, and what a judge is therefore asked.

A judge is only ever shown, as evidence, what may prove the conditions that it is asked about. So
the rules hold whatever it answers, and a memory that doesn't count can't hide one that does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import NamedTuple

from pydantic import NonNegativeInt

from enliven._fsm.config import Transition, is_about_player
from enliven._memory.judges.base import Question
from enliven._memory.judging import Backlog
from enliven._memory.nodes import Episode, Origin

WINDOW, CONTEXT = 12, 12
"""The most memories that one question shows as evidence, and as context."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """How far a machine has judged and used its memories of one player. Numbers are their ids."""

    floor: NonNegativeInt = 0
    """The earliest memory that may still be evidence."""
    seen: NonNegativeInt = 0
    """The latest memory that has been evaluated, in any state."""
    fired: tuple[str, ...] = ()
    """The conditions that the memory at the floor has fired."""
    left: tuple[str, ...] = ()
    """The states that were left because of that memory, apart from the initial one."""
    judged: NonNegativeInt = 0
    """No memory up to this one leads out of the present state."""
    entered: tuple[str, ...] = ()
    """The states that have been entered since the last memory from the player or the game."""
    moved: NonNegativeInt = 0
    """The memory that the machine had reached at its last transition."""
    reopened: NonNegativeInt = 0
    """The first memory from the player or the game after that, or 0. `entered` ends there."""
    failed: NonNegativeInt = 0
    """The end of the last window that the judge refused, or answered with nonsense."""

    @property
    def is_retrying(self) -> bool:
        """Whether it is judging the failed window again, one memory at a time."""
        return self.judged < self.failed

    def allows(self, transition: Transition, memory: int) -> bool:
        if memory < self.floor or transition.to in self._entered_before(memory):
            return False
        return memory > self.floor or not (
            transition.condition in self.fired
            or transition.to in self.left
            or (is_about_player(transition.condition) and any(map(is_about_player, self.fired)))
        )

    def _entered_before(self, memory: int) -> tuple[str, ...]:
        return () if 0 < self.reopened <= memory else self.entered

    def on_memory(self, memory: Episode) -> "Evidence":
        """Call it with each memory in order, before `allows` is asked about that memory."""
        if self.reopened or memory.id <= self.moved or not _is_from_outside(memory):
            return self
        return replace(self, reopened=memory.id)

    def after(
        self, transition: Transition, memory: int, first_new: int, left: str | None
    ) -> "Evidence":
        """After `memory` fired a transition. An old memory counts as firing at `first_new`."""
        fired, states = (self.fired, self.left) if memory == self.floor else ((), ())
        return replace(
            self,
            floor=memory,
            fired=(*fired, transition.condition),
            left=(*states, left) if left else states,
            entered=(*self._entered_before(memory), transition.to),
            moved=max(self.moved, memory, first_new),
            reopened=0,
        )

    def in_another_state(self) -> "Evidence":
        """In a new state, the memories that aren't used up must be judged again."""
        return replace(self, judged=max(self.floor - 1, 0))

    def passed_over(self) -> "Evidence":
        """After a change with no evidence of its own, which mustn't revive what has been judged."""
        if self.judged < self.floor:
            return self
        return replace(self, floor=self.judged + 1, fired=(), left=())

    def used_up(self) -> "Evidence":
        return Evidence(floor=self.seen + 1, seen=self.seen, judged=self.seen, failed=self.failed)

    def from_format_1(self) -> "Evidence":
        """Format 1 didn't record the state in which its last window was judged, so redo that."""
        return replace(self, judged=max(self.seen - 1, 0), moved=self.floor)


def _halves(memory: Episode) -> list[Episode]:
    """An exchange as the player's words and the reply. Anything else stays whole."""
    if memory.said is None or not memory.reply:
        return [memory]
    is_hearsay = memory.origin is Origin.HEARSAY
    said = replace(memory, text=f"{memory.speaker}: {memory.said}", reply=None, scripted=False)
    reply = replace(
        memory,
        origin=Origin.HEARSAY if is_hearsay else Origin.NPC,
        text=memory.reply,
        speaker=(*memory.heard_from, memory.npc)[0],
        said=None,
    )
    return [said, reply] if memory.said else [reply]


def _has_origin(half: Episode, origins: Sequence[str]) -> bool:
    return half.origin in origins and not half.scripted


def _is_from_outside(memory: Episode) -> bool:
    return any(_has_origin(it, (Origin.PLAYER, Origin.GAME)) for it in _halves(memory))


def may_take(memory: Episode, transition: Transition, facts: Mapping[str, float]) -> bool:
    """A `give`, `buy` or `sell` has moved things already, and is no offer of any more.

    So a gift is evidence for a `takes` only if the recorded gifts leave nothing to take.
    """
    if not transition.takes or memory.trade is None:
        return True
    return memory.trade == "give" and not transition.still_to_take(facts)


class _Parts(NamedTuple):
    """A memory, split into what is evidence for one transition and what is only context."""

    evidence: Episode | None
    context: Episode | None


def _parts(memory: Episode, transition: Transition, spent: Evidence) -> _Parts:
    halves = _halves(memory) if spent.allows(transition, memory.id) else []
    allowed = [it for it in halves if _has_origin(it, transition.origins)]
    if not allowed:
        return _Parts(None, memory)
    if len(allowed) == len(halves):
        return _Parts(memory, None)
    return _Parts(allowed[0], next(it for it in halves if it is not allowed[0]))


class Window:
    """The oldest memories that have yet to be judged in a state, and the questions about them."""

    def __init__(
        self,
        backlog: Backlog,
        transitions: Sequence[Transition],
        spent: Evidence,
        *,
        is_single: bool,
        denied: Mapping[str, int],
        facts: Mapping[str, float],
    ) -> None:
        """`backlog` must have at least one new memory.

        With `is_single`, the evidence is one new memory, so that none is skipped or judged twice.
        `denied` has, for a condition, the last of the memories that are no evidence for it.
        """
        self._denied, self._facts = denied, facts
        self._backlog, self._transitions, self.spent = backlog, transitions, spent
        self.new: list[Episode] = []
        room = 1 if spent.is_retrying or is_single else WINDOW
        for memory in backlog.new:
            self.spent = self.spent.on_memory(memory)
            self.new.append(memory)
            if not (room := room - self._is_usable(memory)):
                break
        self._earlier = [it for it in backlog.earlier if it.id > spent.failed]
        # Keeping a partly spent memory would split the conditions into two questions.
        usable = [
            it
            for it in self._earlier
            if self._is_usable(it)
            and (
                it.id > spent.floor
                or all(spent.allows(transition, it.id) for transition in transitions)
            )
        ]
        shown = usable[-room:] if room and not is_single else []
        self._shown = {it.id: it for it in (*shown, *self.new)}

    def _is_usable(self, memory: Episode) -> bool:
        return any(self._parts(memory, it).evidence for it in self._transitions)

    def _parts(self, memory: Episode, transition: Transition) -> _Parts:
        is_denied = memory.id <= self._denied.get(transition.condition, 0)
        if is_denied or not may_take(memory, transition, self._facts):
            return _Parts(None, memory)
        return _parts(memory, transition, self.spent)

    def whole(self, memory: Episode) -> Episode:
        """The memory that a judge cited, of which it may have seen only a half."""
        return self._shown[memory.id]

    def questions(self) -> dict[str, Question]:
        """The question for each condition with new evidence. The same evidence is asked once."""
        spent, groups = self.spent, dict[tuple[Episode, ...], list[Transition]]()
        for transition in self._transitions:
            parts = (self._parts(it, transition).evidence for it in self._shown.values())
            memories = tuple(it for it in parts if it)
            if memories and (memories[-1].id > spent.judged or spent.judged < spent.seen):
                groups.setdefault(memories, []).append(transition)
        questions = [self._question(*it) for it in groups.items()]
        return {condition: it for it in questions for condition in it.conditions}

    def _question(self, memories: tuple[Episode, ...], transitions: list[Transition]) -> Question:
        ids = {it.id for it in memories}
        context = [
            self._parts(it, transitions[0]).context if it.id in ids else it
            for it in (*self._earlier, *self.new)
            if it.id <= memories[-1].id and not self.spent.is_retrying
        ]
        return Question(
            npc=memories[0].npc,
            player=self._backlog.player,
            role=self._backlog.role,
            conditions=MappingProxyType({it.condition: it.description for it in transitions}),
            memories=memories,
            context=tuple(it for it in context if it)[-CONTEXT:],
        )
