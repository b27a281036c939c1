"""One call of a `Dialogue`, from its place in the queue to the decisions that it hands over."""

import asyncio
import secrets
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from enliven._fsm import stored
from enliven._fsm.briefing import cannot_pay
from enliven._fsm.machine import Decision, move_things
from enliven._fsm.sets import OWN, MachineSet
from enliven._memory import arguments
from enliven._memory.graph import Graph
from enliven._memory.judges.base import JudgeError
from enliven._memory.judging import CachingJudge
from enliven._memory.memoir import Memoir, services_of
from enliven._memory.npc import Details, event_operation
from enliven._memory.stores.store import MemoirError, Scope
from enliven._minds.dialogue.asking import Spoken, Subtitles, ask
from enliven._minds.dialogue.queue import Ticket, queues_of
from enliven._minds.dialogue.record import TurnRecord, owed_to_others
from enliven._minds.dialogue.replies import DialogueReply, Firing, Piece, Update
from enliven._minds.llm.answers import SILENCE, is_line
from enliven._minds.llm.client import ModelClient
from enliven._minds.llm.conversation import GREETING, Conversation
from enliven._minds.llm.prompt import fingerprint
from enliven._providers import hosted
from enliven._providers.base import Failure, ProviderError
from enliven._scene.records import Concerns

_T = TypeVar("_T")

REQUESTS_IN_A_TURN = 3
"""A verdict, an answer and a verdict on that. A turn waits as long as one such may take."""
_OWN_LINE_IMPORTANCE = 0.3


def timeout_for(model: object, base_url: str | None, timeout: float | None) -> float:
    """The seconds that one request may take."""
    if timeout is None:
        return hosted.default_timeout(model if isinstance(model, str) else "", base_url)
    return arguments.amount(timeout, "timeout")


class Character(NamedTuple):
    """All that a turn needs to speak for one NPC."""

    name: str
    machines: MachineSet
    faction: str | None
    memoir: Memoir
    judging: CachingJudge | None
    client: ModelClient
    patience: float
    """The seconds that a turn may wait for earlier turns, and for a slot."""


class _Undone(Exception):
    """The player was forgotten, or a checkpoint restored, during the turn."""


class _OtherForgotten(Exception):
    """The answer may quote another player, who has been forgotten since it was asked for."""


class Turn:
    """Inside `running`, await `answer` or `update`. Then `reply`, `updated` or `fired` ends it."""

    def __init__(self, character: Character, player: str, facts: dict[str, float]) -> None:
        self._of, self._facts = character, facts
        self._role = character.name
        """The name by which quests know the NPC."""
        self._pair = stored.Pair(character.name, player)
        self.scope, self._services = self._pair.scope, services_of(character.memoir)
        self._token, self._ticket = secrets.token_hex(8), Ticket()
        self._forgotten: deque[tuple[str, str | None, bool]] = deque()
        self._services.forgetters[id(self._forgotten)] = self._forgotten
        self._owed: dict[str, Decision] = {}
        """By token: those that earlier turns left, and then its own."""
        self._owed_to_others: dict[str, Mapping[str, int]] = {}
        self._claimed: dict[str, Decision] = {}
        self._line: int | None = None
        self._withheld: frozenset[int] = frozenset()
        self._evaluation: stored.Evaluation
        self._spoken, self._is_scripted = Spoken(), False
        self._error: ProviderError | None = None
        self._has_spoken = self._is_undone = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        queues = queues_of(self._services.worker)
        async with queues.turn(self.scope, self._ticket, self._of.patience):
            try:
                yield
            finally:
                is_answered = self._has_spoken and self._error is None
                queues.tell(self.scope, self._owed, self._line if is_answered else None)

    async def answer(self, text: str | None, emit: Callable[[Piece], None] | None = None) -> None:
        """With no `text`, the NPC speaks first. With `emit`, its line streams."""
        subtitles = Subtitles(emit) if emit else None
        with self._unless_undone():
            await self._begin(text)
            await self._settle()
            while not self._has_spoken:
                with suppress(_OtherForgotten):
                    await self._speak(text, subtitles)
            if subtitles:
                subtitles.end(self._spoken.text, self._spoken.emotion)
                subtitles = None
            if not (self._is_scripted or isinstance(self._error, JudgeError)):
                await self._settle()
        if subtitles:
            subtitles.retract()

    async def update(self, condition: str | None = None) -> None:
        """Fires the condition, or else judges whatever is new."""
        with self._unless_undone():
            await self._begin(None)
            await self._settle(condition)
            if self._error and not self._owed:
                raise self._error

    @contextmanager
    def _unless_undone(self) -> Iterator[None]:
        try:
            yield
        except _Undone:
            self._is_undone = True

    def _is_forgotten(self, others: Concerns = (), since: int = 0) -> bool:
        forgotten = list(self._forgotten.copy())
        npc, player = self._pair.npc, self._pair.player
        return any(
            by in (None, npc) and (name == player or (name in others and place >= since))
            for place, (name, by, _) in enumerate(forgotten)
        )

    @contextmanager
    def _record(self, graph: Graph) -> Iterator[TurnRecord]:
        """Every write of a turn goes through this, so that none follows a purge."""
        record = TurnRecord.read(graph, self.scope)
        if self._is_forgotten() or self._token not in record.turns:
            raise _Undone
        yield record
        record.write(graph, self.scope)

    async def _begin(self, text: str | None) -> None:
        """Stores the player's line, unless it repeats one whose turn failed."""

        def job(graph: Graph) -> tuple[TurnRecord, dict[str, Decision]]:
            if self._is_forgotten():
                raise _Undone
            record = TurnRecord.read(graph, self.scope)
            record.turns.append(self._token)
            owed = record.decisions(graph, self.scope)
            if text is not None and (
                record.line == self._ticket.answered or not self._is_retry(graph, record, text)
            ):
                record.line, record.facts = save_line(graph), self._facts
                stored.deny(graph, self._pair, self._of.machines.ruled_out(self._facts_after(owed)))
            record.write(graph, self.scope)
            return record, owed

        if text is not None:
            save_line = self._saving(self._pair.player, text, {})
        record, self._owed = await self._write(job)
        self._line = None if text is None else record.line
        self._withheld = frozenset(record.withheld)

    def _is_retry(self, graph: Graph, record: TurnRecord, text: str) -> bool:
        return record.is_retry(graph, self.scope, text, self._facts)

    def _saving(
        self, speaker: str, text: str, details: Details, *, scripted: bool = False
    ) -> Callable[[Graph], int]:
        given = text, speaker, None, scripted, details
        operation = event_operation(self._services, self._pair.npc, self._pair.player, *given)
        return lambda graph: operation(graph).id

    async def _write(self, job: Callable[[Graph], _T]) -> _T:
        try:
            return await self._services.write(job)
        finally:
            self._services.wake()

    def _facts_after(self, owed: dict[str, Decision]) -> dict[str, float]:
        """The game's facts, with the things that it had yet to move when it gave them."""
        facts = dict(self._facts)
        for decision in (self._ticket.unapplied | owed).values():
            move_things(facts, decision)
        for takes in (self._owed_to_others | self._ticket.taken_elsewhere).values():
            for kind in (it for it in takes if f"player.{it}" in facts):
                facts[f"player.{kind}"] -= takes[kind]
        return facts

    async def _settle(self, condition: str | None = None) -> None:
        """Of the NPCs that may take a player's things, only one at a time decides."""
        if not self._of.machines.taken_kinds:
            return await self._update_machines(condition)
        worker, player = self._services.worker, self._pair.player
        async with queues_of(worker).turn(Scope(player, player), Ticket(), self._of.patience):
            self._owed_to_others = await worker.read(owed_to_others, self.scope)
            await self._update_machines(condition)

    async def _update_machines(self, condition: str | None) -> None:
        """A judge's failure is kept as the turn's error. The next turn judges what is left."""
        facts, of, prefix = self._facts_after(self._owed), self._of, secrets.token_hex(8)

        def by_token(decisions: list[Decision]) -> dict[str, Decision]:
            return {f"{prefix} {n}": it for n, it in enumerate(decisions)}

        def owe(graph: Graph, decisions: list[Decision]) -> None:
            with self._record(graph) as record:
                for token, it in by_token(decisions).items():
                    record.owe(token, it)
                    if it.evidence is not None:
                        record.facts = None

        try:
            found = await stored.update(
                of.memoir, of.machines, self._pair, facts, condition, by=of.judging, on_save=owe
            )
        except JudgeError as error:
            found = replace(await self._read(), error=error)
        if found.error:
            of.client.error_log.judge(found.error)
        self._evaluation, self._error = found, self._error or found.error
        self._owed |= by_token(found.decisions)

    async def _read(self) -> stored.Evaluation:
        return await stored.read(self._of.memoir, self._of.machines, *self._pair)

    def _cannot_pay(self) -> bool:
        """One who has just paid may well have nothing left."""
        machines, facts = self._of.machines, self._facts_after(self._owed)
        has_paid = any(
            way.takes and way.condition == it.condition
            for it in self._owed.values()
            if (config := machines.all.get(it.quest or OWN))
            for way in config.states.get(it.previous, ())
        )
        return not has_paid and cannot_pay(machines, self._role, self._evaluation.standing, facts)

    async def _speak(self, text: str | None, subtitles: Subtitles | None) -> None:
        of, briefing, since = self._of, self._evaluation.briefing, len(self._forgotten)
        if self._is_forgotten():
            raise _Undone
        if subtitles:
            subtitles.restart(lambda others: self._is_forgotten(others, since))
        has_time = self._services.clock or self._services.scene_clock.current
        conversation = Conversation(
            being=of.name,
            player=self._pair.player,
            lines=[] if text is None else [text],
            narration=GREETING,
            briefing=replace(briefing, cannot_pay=text is not None and self._cannot_pay()),
            now=self._services.moment(None).datetime() if has_time else None,
            faction=of.faction,
            withheld=self._withheld,
        )
        spoken = Spoken()
        if briefing.skills is None or any(map(is_line, briefing.skills)):
            spoken = await ask(of.client, self._services, conversation, subtitles, of.patience)
        is_blocked = spoken.error is not None and spoken.error.kind is Failure.BLOCKED
        others = [it for it in spoken.concerns if it != self._pair.player]

        def job(graph: Graph) -> str:
            with self._record(graph) as record:
                if self._is_forgotten(spoken.concerns, since):
                    raise _OtherForgotten
                if is_blocked and text is not None:
                    record.withheld.append(fingerprint(text))
                if not (line := spoken.text) and briefing.lines:
                    line, record.lines_said = briefing.next_line(record.stage, record.lines_said)
                    record.stage = briefing.stage
                if line or spoken.error is None:
                    details = Details(importance=_OWN_LINE_IMPORTANCE, concerns=others, at=at)
                    self._saving(of.name, line or SILENCE, details, scripted=not spoken.text)(graph)
                return line

        # The game's clock is read here, and not on the memoir's thread.
        at = self._services.moment(None).datetime()
        line = await self._write(job)
        if spoken.error and not (line or self._owed):
            raise spoken.error
        self._spoken = Spoken(line or SILENCE, spoken.emotion if spoken.text else None)
        self._is_scripted, self._has_spoken = not spoken.text, True
        self._error = spoken.error or self._error

    async def reply(self) -> DialogueReply:
        common, spoken = await self._hand_over(), self._spoken
        if self._is_undone:
            return DialogueReply(**common, text="", emotion=None, scripted=False)
        text, emotion = spoken.text, spoken.emotion
        return DialogueReply(**common, text=text, emotion=emotion, scripted=self._is_scripted)

    async def updated(self) -> Update:
        return Update(**await self._hand_over())

    async def fired(self) -> Firing:
        common = await self._hand_over()
        return Firing(**common, is_fired=not self._is_undone and self._evaluation.is_fired)

    async def _hand_over(self) -> dict[str, Any]:
        """Nothing may be awaited between this and the return to the game."""
        decisions: list[Decision] = []
        # Other turns' facts are from before now, and once claimed these aren't in the memoir.
        tell = partial(queues_of(self._services.worker).tell_other_npcs, self.scope)
        tell(self._owed)
        with self._unless_undone():
            decisions = [] if self._is_undone else await self._claim()
        if self._is_undone:
            self._evaluation = await self._read()
            # After a restore they never happened. After a purge they did, and must be paid for.
            owed = self._owed.values() if self._is_forgotten() else ()
            decisions = [replace(it, evidence=None) for it in owed]
        elif decisions:
            tell(self._owed)
        it = self._evaluation
        standing = {"state": it.state, "variables": it.variables, "quests": it.quests}
        return {**standing, "decisions": decisions, "error": self._error}

    async def _claim(self) -> list[Decision]:
        """Takes its decisions out of the record. If it is cancelled, they go back."""
        claimed = self._claimed

        def claim(graph: Graph) -> None:
            if self._is_forgotten():
                raise _Undone
            record = TurnRecord.read(graph, self.scope)
            claimed.clear()
            claimed.update((k, it) for k, it in self._owed.items() if record.owed.pop(k, None))
            if self._line is not None and record.line == self._line and self._error is None:
                record.line = None
            if record.turns:
                record.write(graph, self.scope)

        try:
            await self._services.write(claim)
        except asyncio.CancelledError:
            self._put_back(claimed, self._line)
            raise
        return list(claimed.values())

    def unread(self) -> None:
        """The game has dropped its reply unseen, so the next result has the things to move."""
        if moves := {token: it for token, it in self._claimed.items() if it.takes or it.gives}:
            self._put_back(moves, None)

    def _put_back(self, decisions: dict[str, Decision], line: int | None) -> None:
        def job(graph: Graph) -> None:
            with suppress(_Undone), self._record(graph) as record:
                for token, it in decisions.items():
                    record.owe(token, it)
                if record.turns[-1] == self._token:
                    record.line = record.line or line

        with suppress(MemoirError):  # It has been closed, and its last writes are made.
            self._services.worker.post(job)
