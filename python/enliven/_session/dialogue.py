"""A served game's turns of dialogue: `Dialogue`'s, with keys, limits and beings' own machines.

Like an evaluation, a turn writes to the memoir itself, and a zone then journals what has changed.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, cast

from enliven._errors import UnknownNameError
from enliven._fsm import stored
from enliven._fsm.briefing import briefing_for
from enliven._fsm.machine import Decision
from enliven._fsm.sets import MachineSet
from enliven._memory.graph import Graph
from enliven._memory.judges.base import JudgeError
from enliven._memory.memoir import services_of
from enliven._memory.npc import Details
from enliven._memory.stores.store import MemoirError
from enliven._minds.access import llm_of
from enliven._minds.dialogue.record import TurnRecord
from enliven._minds.dialogue.replies import Piece
from enliven._minds.dialogue.turn import REQUESTS_IN_A_TURN, Character, Turn, timeout_for
from enliven._minds.fsm.controller import MemoirController
from enliven._minds.llm.client import ModelClient
from enliven._minds.llm.mind import settings_of, shared_of
from enliven._protocol import replies
from enliven._protocol.limits import Refused
from enliven._session import machines
from enliven._session.host import Host, refusal
from enliven._session.keys import Owners
from enliven._session.operations import checked, npc_of, written
from enliven._util.text import quote

_Data = dict[str, Any]

_POLL_SECONDS, _LONGEST_POLL_SECONDS, _DRAIN_POLL_SECONDS = 0.01, 1, 0.1

_log = logging.getLogger("enliven")


def _purged() -> Refused:
    return Refused(410, "purged", "A player whom this turn concerns was forgotten during it.")


def _interrupted(npc: str) -> Refused:
    cause = f"{quote(npc)} has left or changed its mind, or a snapshot was loaded"
    return Refused(409, "interrupted", f"{cause}. Say the line again.")


class ServedTurn(Turn):
    """A turn whose decisions stay owed in the memoir until its answer is kept under its key."""

    def __init__(
        self, host: Host, character: Character, pair: stored.Pair, facts: dict[str, float]
    ) -> None:
        super().__init__(character, pair.player, facts)
        self._host, self._pair = host, pair
        self._owners = [pair.player]
        """The players whose purge takes the answer."""
        self.sentences: list[replies.Sentence] = []

    def forget(self, player: str, npc: str | None, purge: bool) -> None:
        self._forgotten.append((player, npc, purge))

    def _add(self, piece: Piece) -> None:
        sentence: replies.Sentence = {"text": piece.text, "emotion": piece.emotion}
        self.sentences = [] if piece.cancelled else [*self.sentences, sentence]

    def _saving(
        self, speaker: str, text: str, details: Details, *, scripted: bool = False
    ) -> Callable[[Graph], int]:
        self._owners += details.get("concerns", ())
        return super()._saving(speaker, text, details, scripted=scripted)

    async def _claim(self) -> list[Decision]:
        return list(self._owed.values())

    def _evaluating(self) -> AbstractContextManager[object]:
        return nullcontext()

    async def serve(self, key: str | None, line: _Data, *, streams: bool) -> _Data:
        """Its answer as it is kept. A repeat waits behind the first, and finishes its work."""
        host, npc = self._host, self._pair.npc

        async def work() -> _Data:
            await written(host)
            try:
                with self._evaluating():
                    await self.answer(line["text"], self._add if streams else None)
                reply = await self.reply()
            finally:
                if self._is_forgotten(tuple(self._owners)):
                    if key is not None:
                        await host.once.note_purged(key)  # A repeat mustn't store the line again.
                    raise _purged()
                self._journal()
            if self._is_undone:
                raise _interrupted(npc)
            error = reply.error and refusal(reply.error)
            return {
                **{it: getattr(reply, it) for it in ("text", "emotion", "scripted")},
                **machines.view(self._evaluation.standing),
                "decisions": machines.kept(reply.decisions),
                "error": error.data() if error else None,
                "sentences": self.sentences,
                "handed": [list(self._owed), None if reply.error else self._line],
            }

        async with self.running():
            request = {"dialogue": line, "npc": npc}
            answer = await host.once.do(key, request, work, owners=Owners(npc, self._owners))
            await self._services.write(self._settle_record, *answer["handed"])
            if answer["handed"][0]:
                self._journal()
        if self._has_spoken and not self._of.client.is_scripted:
            host.start_task(_summarise(host, self._of.client, self._pair))
        await host.committed()
        return answer

    def _settle_record(self, graph: Graph, tokens: list[str], line: int | None) -> None:
        if (record := TurnRecord.read(graph, self.scope)).turns:
            record.owed = {token: it for token, it in record.owed.items() if token not in tokens}
            record.line = None if record.line == line else record.line
            record.write(graph, self.scope)

    def _journal(self) -> None:
        self._host.journal_memories(self._pair.npc)
        if any(it.quest for it in self._owed.values()):
            self._host.journal_memories(self._pair.player)


class BeingTurn(ServedTurn):
    """A turn on a being's own machines, which read the scene's facts and move its things."""

    def __init__(
        self, host: Host, character: Character, pair: stored.Pair, controller: MemoirController
    ) -> None:
        super().__init__(host, character, pair, {})
        self._controller, self._session = controller, host.session
        self._taken: list[Decision] = []
        self._role = controller.runner.role

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        with self._controller.scheduler.taking_over(self.scope) as self._taken:
            yield

    @property
    def _is_gone(self) -> bool:
        return self._controller.is_released or self._host.session is not self._session

    def _check(self, is_moving: bool) -> None:
        self._host.check_writable()
        if self._is_gone or self._is_forgotten():
            raise _interrupted(self._pair.npc)
        if is_moving:
            self._journal()  # A transition cites the line, so a replay must have that first.

    async def _begin(self, text: str | None) -> None:
        """The facts are read only now, since a turn that it waited for may have moved things."""
        if self._is_gone:
            raise _interrupted(self._pair.npc)
        self._facts = self._controller.runner.encounter(self._pair.player).facts
        await super()._begin(text)

    def _facts_after(self, owed: dict[str, Decision]) -> dict[str, float]:
        return self._facts

    def _is_retry(self, graph: Graph, record: TurnRecord, text: str) -> bool:
        """The scene stores its transitions, and leaves the turn's record as it was."""
        if record.line and stored.has_moved_since(
            graph, self._of.machines, self._pair, record.line
        ):
            record.facts = None
        return super()._is_retry(graph, record, text)

    async def _settle(self, condition: str | None = None) -> None:
        scheduler, runner = self._controller.scheduler, self._controller.runner
        if self._has_spoken and self._is_gone:
            return
        try:
            await scheduler.evaluate_now(runner, self._pair.player, self._check)
        except JudgeError as error:
            self._of.client.error_log.judge(error)
            self._error = self._error or error
        await written(self._host)  # The prompt tells of what has changed hands.
        self._owed |= {f"{self._token} {number}": it for number, it in enumerate(self._taken)}
        self._evaluation = await self._read()

    async def _read(self) -> stored.Evaluation:
        controller, player = self._controller, self._pair.player
        standing = await controller.scheduler.read(controller.runner, player)
        briefing = briefing_for(controller.machines, self._role, player, standing)
        return stored.Evaluation(standing=standing, briefing=briefing)


async def _summarise(host: Host, client: ModelClient, pair: stored.Pair) -> None:
    """A zone's journal gets the summary with the NPC's next turn."""
    try:
        await client.summarise(pair.scope, services_of(host.memoir))
    except MemoirError as error:
        _log.warning("a summary wasn't refreshed: %s", error)


def _check_case(host: Host, name: str) -> None:
    """Any id may talk, but "bram" for the being "Bram" would get none of his machines or coins."""
    if name not in (actors := host.engine.actors):
        for it in filter(actors.__contains__, (name.lower(), name.capitalize(), name.title())):
            raise UnknownNameError(f"There is no being {quote(name)}. Did you mean {quote(it)}?")


def _new_turn(host: Host, npc: str, line: _Data, given: MachineSet | None) -> ServedTurn:
    if given is None:
        _check_case(host, npc)
        _check_case(host, line["player"])
    actor = host.engine.actors.get(npc)
    if (llm := (actor and llm_of(actor.mind)) or host.llm) is None:
        raise Refused(409, "no_model", "This server has no model: start it with --mind.")
    settings, controller = settings_of(llm), actor and actor.controller
    timeout = timeout_for(settings["model"], settings["base_url"], settings["timeout"])
    character = Character(
        name=npc,
        machines=given or MachineSet({}),
        faction=host.engine.society.faction(npc) if actor else None,
        memoir=host.memoir,
        judging=None,
        client=shared_of(llm).client,
        patience=REQUESTS_IN_A_TURN * timeout,
    )
    pair = stored.Pair(npc, line["player"], machines.record_key(line["machine"] or "", line["id"]))
    if given is None and isinstance(controller, MemoirController):
        if line["facts"]:
            cause = f"The machines of {quote(npc)} read their facts from the scene"
            raise Refused(422, "invalid", f"{cause}. Leave out facts, or give a machine too.")
        character = character._replace(machines=controller.machines)
        return BeingTurn(host, character, pair._replace(key=stored.KEY), controller)
    return ServedTurn(host, character, pair, character.machines.checked_facts(line["facts"]))


async def talk(
    host: Host, key: str | None, npc: str, line: _Data, id: str, streams: bool
) -> tuple[replies.DialogueReply, list[replies.Sentence]]:
    """The reply, and its sentences if they were streamed. Meanwhile, `sentences` takes the `id`."""
    owner = npc_of(host, npc, player := line["player"])
    if npc == player:
        raise ValueError(f"{quote(npc)} can't be both the NPC and the player")
    given = None if line["machine"] is None else await checked(machines.loaded, line["machine"])
    host.check_room()
    if len(host.dialogues) >= (most := host.limits.dialogues):
        raise Refused(429, "busy", f"The limit is {most:,} turns of dialogue at once.")
    turn = host.dialogues[id] = _new_turn(host, npc, line, given)
    serving = asyncio.create_task(turn.serve(key, line, streams=streams))
    try:
        while not (serving.done() or host.is_draining):
            await asyncio.wait([serving], timeout=_DRAIN_POLL_SECONDS)
    finally:
        del host.dialogues[id]
        is_stopped = serving.cancel()
    if is_stopped:
        await asyncio.wait([serving])
        host.check_writable()
    answer = {name: it for name, it in serving.result().items() if name != "handed"}
    answer["decisions"] = await machines.shown(owner, player, answer["decisions"])
    streamed = answer.pop("sentences")
    return cast(replies.DialogueReply, answer), streamed


async def sentences(host: Host, id: str, known: list[replies.Sentence]) -> list[replies.Sentence]:
    """Those of a turn's line so far, once they differ from the `known` or a second has passed."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_LONGEST_POLL_SECONDS):
            while (turn := host.dialogues.get(id)) is None or turn.sentences == known:
                await asyncio.sleep(_POLL_SECONDS)
            return turn.sentences
    return known
