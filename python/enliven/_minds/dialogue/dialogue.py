"""`Dialogue`: NPCs that talk, remember and follow their machines, with no scene."""

import asyncio
import logging
import warnings
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Self, TypeAlias

from enliven._config.faults import VesselWarning
from enliven._errors import UnknownNameError
from enliven._fsm import stored
from enliven._fsm.sets import MachineSet, MachinesSource, load_machines
from enliven._memory import arguments
from enliven._memory.judges.base import JudgeError
from enliven._memory.judging import CachingJudge
from enliven._memory.memoir import Memoir, services_of, worker_of
from enliven._memory.services import make_judge
from enliven._memory.stores.store import MemoirError, Scope
from enliven._minds.dialogue.replies import DialogueReply, Firing, Piece, Update
from enliven._minds.dialogue.stream import DialogueStream
from enliven._minds.dialogue.turn import REQUESTS_IN_A_TURN, Character, Turn, timeout_for
from enliven._minds.llm.client import ModelClient
from enliven._minds.llm.conversation import LONGEST_PLAYER_TEXT
from enliven._minds.llm.models import ScriptedModel, model_client
from enliven._minds.llm.monitoring import ErrorLog, Prices, Stats
from enliven._minds.llm.speech import SpeechFilter
from enliven._providers.base import Failure
from enliven._providers.budget import Budget
from enliven._util.background import submit
from enliven._util.text import quote, suggest

_Facts: TypeAlias = Mapping[str, float] | None

_SUMMARY_SECONDS = 10

_log = logging.getLogger("enliven")


class Dialogue:
    """Has any number of NPCs talk with any number of players. Any thread or loop may use it."""

    def __init__(
        self,
        memoir: Memoir,
        model: str | ScriptedModel,
        *,
        machine: MachinesSource | None = None,
        machines: Mapping[str, MachinesSource | None] | None = None,
        persona: str = "",
        faction: str | Mapping[str, str] | None = None,
        speech_filter: SpeechFilter | None = None,
        budget: Budget | None = None,
        prices: Prices | None = None,
        timeout: float | None = None,
        concurrency: int = 32,
        max_output_tokens: int = 2048,
        base_url: str | None = None,
        api_key: str | None = None,
    ) -> None:
        """`machine` serves each NPC that `machines` doesn't name. Nothing is sent yet.

        If the memoir names no judge, `model` judges too, within the same budget. Raises
        `VesselError` for a faulty machine, and `ProviderError` if a key, an extra or a judge is
        missing.
        """
        if not isinstance(memoir, Memoir):
            raise TypeError(f"memoir must be a Memoir, not {type(memoir).__name__}")
        if not isinstance(machines, Mapping | None):
            raise TypeError('machines must be a mapping, such as {"guard": "guard.yaml"}')
        self._memoir, self._machine = memoir, _loaded(machine)
        self._machines = {
            arguments.name(npc, "an NPC in machines"): _loaded(it)
            for npc, it in (machines or {}).items()
        }
        self._spellings = {npc.casefold(): npc for npc in self._machines}
        sets = [self._machine, *self._machines.values()]
        for fault in dict.fromkeys(fault for it in sets for fault in it.warnings):
            warnings.warn(str(fault), VesselWarning, stacklevel=2)
        self._faction_of = _factions(faction)
        self._client = model_client(
            model,
            persona=persona,
            budget=budget,
            prices=prices,
            timeout=timeout,
            concurrency=concurrency,
            max_output_tokens=max_output_tokens,
            base_url=base_url,
            api_key=api_key,
            speech_filter=speech_filter,
        )
        self._client.error_log = ErrorLog(self._client.model.name, has_fallback=False)
        timeout = timeout_for(model, base_url, timeout)
        self._patience = REQUESTS_IN_A_TURN * timeout
        self._judging: CachingJudge | None = None
        if any(it.needs_judge for it in sets) and not services_of(memoir).judging.is_named:
            if isinstance(model, ScriptedModel):
                cause = "the machine needs a judge, and a ScriptedModel can't be one"
                fix = 'Give the memoir one: Memoir(…, judge="local"), or a function.'
                raise JudgeError(f"{cause}. {fix}", Failure.SETUP)
            options = {"api_key": api_key, "base_url": base_url, "timeout": timeout}
            judge = make_judge(model, {**options, "budget": budget})
            self._judging = CachingJudge(worker_of(memoir), lambda: judge, is_named=True)
        self._is_closed = False
        self._turns: set[Future[None]] = set()
        self._summaries: dict[Scope, Future[None]] = {}

    @property
    def stats(self) -> Stats:
        """Of the requests for lines and summaries. The judge's are counted only by the budget."""
        return self._client.counter.stats()

    async def say(self, npc: str, player: str, text: str, facts: _Facts = None) -> DialogueReply:
        """The NPC's answer to the player's line. `facts` is like `{"player.coin": 60}`.

        Raises `ProviderError` if the model fails, unless there are `lines` or decisions to return:
        the failure is then `reply.error`. Either way, the same line said again counts only once.
        """
        return await self._answer(self._turn(npc, player, facts), _checked_line(text))

    def stream(self, npc: str, player: str, text: str, facts: _Facts = None) -> DialogueStream:
        """Like `say`, but it yields each sentence as soon as that has been checked."""
        turn, text = self._turn(npc, player, facts), _checked_line(text)

        async def answer(emit: Callable[[Piece], None]) -> None:
            async with self._running(turn):
                await turn.answer(text, emit)
                self._summarise(turn.scope)

        return DialogueStream(answer, turn.reply, turn.unread)

    async def greet(self, npc: str, player: str, facts: _Facts = None) -> DialogueReply:
        """Has the NPC speak first, with its memories of the player."""
        return await self._answer(self._turn(npc, player, facts), None)

    async def fire(self, npc: str, player: str, condition: str, facts: _Facts = None) -> Firing:
        """Takes that transition on the game's word, in each machine whose state has it."""
        turn = self._turn(npc, player, facts)
        condition = self._machines_of(npc).check_condition(condition)
        async with self._running(turn):
            await turn.update(condition)
            return await turn.fired()

    async def update(self, npc: str, player: str, facts: _Facts = None) -> Update:
        """Judges the pair's new memories and takes each transition that is due, with no speech.

        Raises `JudgeError` if the judge fails and there is no decision to return.
        """
        async with self._running(turn := self._turn(npc, player, facts)):
            await turn.update()
            return await turn.updated()

    async def state(self, npc: str, player: str) -> str | None:
        """That of the NPC's own machine, if it has one. Reading takes no transition."""
        return (await stored.read(self._memoir, self._machines_of(npc), npc, player)).state

    async def variables(self, npc: str, player: str) -> dict[str, float]:
        """A quest's are named `QUEST.VARIABLE`."""
        return (await stored.read(self._memoir, self._machines_of(npc), npc, player)).variables

    async def quest(self, name: str, player: str) -> str:
        """The player's state in a quest that any of the NPCs has."""
        sets = [self._machine, *self._machines.values()]
        quests = {key: config for it in sets for key, config in it.quests.items()}
        if arguments.name(name, "a quest's name") not in quests:
            fix = suggest(name, quests) or ""
            raise UnknownNameError(f"There is no quest {quote(name)}. {fix}".strip())
        quest = MachineSet({name: quests[name]})
        player = arguments.name(player, "player")
        return (await stored.read(self._memoir, quest, player, player)).quests[name]

    async def close(self) -> None:
        """Refuses new turns, waits for those under way, and closes the connections.

        The memoir stays open. A summary that is being written gets ten seconds.
        """
        self._is_closed = True
        await _wait(list(self._turns), 2 * self._patience)
        await _wait(list(self._summaries.values()), _SUMMARY_SECONDS)
        for it in list(self._summaries.values()):
            it.cancel()
        await self._client.model.close()
        if self._judging is not None:
            await self._judging.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<Dialogue {self._client.model.name}>"

    def _machines_of(self, npc: str) -> MachineSet:
        if arguments.name(npc, "npc") not in self._machines:
            # Taken for another NPC, it would speak with no `never_says`.
            if meant := self._spellings.get(npc.casefold()):
                raise UnknownNameError(
                    f"There is no NPC {quote(npc)}. Did you mean {quote(meant)}?"
                )
            return self._machine
        return self._machines[npc]

    def _turn(self, npc: str, player: str, facts: _Facts) -> Turn:
        npc, player = arguments.name(npc, "npc"), arguments.name(player, "player")
        if npc == player:
            raise ValueError(f"{quote(npc)} can't be both the NPC and the player")
        machines = self._machines_of(npc)
        character = Character(
            name=npc,
            machines=machines,
            faction=self._faction_of(npc),
            memoir=self._memoir,
            judging=self._judging,
            client=self._client,
            patience=self._patience,
        )
        return Turn(character, player, machines.checked_facts(facts))

    @asynccontextmanager
    async def _running(self, turn: Turn) -> AsyncIterator[None]:
        ended: Future[None] = Future()
        self._turns.add(ended)
        try:
            if self._is_closed:
                raise RuntimeError("this dialogue is closed")
            async with turn.running():
                yield
        finally:
            self._turns.remove(ended)
            ended.set_result(None)

    async def _answer(self, turn: Turn, text: str | None) -> DialogueReply:
        async with self._running(turn):
            await turn.answer(text)
            self._summarise(turn.scope)
            return await turn.reply()

    def _summarise(self, pair: Scope) -> None:
        """On the shared loop, since the caller's may end with the turn."""
        if not (self._client.is_scripted or pair in self._summaries):
            future = self._summaries[pair] = submit(self._refresh_summary(pair))
            future.add_done_callback(lambda _: self._summaries.pop(pair))

    async def _refresh_summary(self, pair: Scope) -> None:
        try:
            await self._client.summarise(pair, services_of(self._memoir))
        except MemoirError as error:  # Usually it has been closed. A turn raises any other fault.
            _log.info("a summary wasn't refreshed: %s", error)


def client_of(dialogue: Dialogue) -> ModelClient:
    return dialogue._client  # noqa: SLF001


def _loaded(source: MachinesSource | None) -> MachineSet:
    return MachineSet({}) if source is None else load_machines(source)


def _factions(given: str | Mapping[str, str] | None) -> Callable[[str], str | None]:
    if isinstance(given, Mapping):
        name = arguments.name
        return {
            name(npc, "an NPC in faction"): name(it, "faction") for npc, it in given.items()
        }.get
    faction = None if given is None else arguments.name(given, "faction")
    return lambda _: faction


def _checked_line(text: str) -> str:
    if not (line := arguments.text(text, "text", longest=LONGEST_PLAYER_TEXT, empty=True).strip()):
        raise ValueError("text can't be blank. To have the NPC speak first, call greet")
    return line


async def _wait(futures: list[Future[None]], seconds: float) -> None:
    if futures:
        await asyncio.wait([asyncio.wrap_future(it) for it in futures], timeout=seconds)
