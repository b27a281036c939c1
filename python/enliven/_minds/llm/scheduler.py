"""One `LlmMind`'s requests in one scene: which being goes next, and what has come back."""

import asyncio
import itertools
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from enliven._memory.memoir import services_of
from enliven._memory.stores.store import Scope
from enliven._minds.llm.client import Fetched, ModelClient
from enliven._minds.llm.conversation import Conversation, dialogue_tools
from enliven._minds.llm.inbox import InboxItem, loaded_items
from enliven._minds.llm.monitoring import Exchange, Trace
from enliven._minds.llm.plan import aimed_at
from enliven._minds.llm.prompt import Draft, Tools
from enliven._providers.base import Failure, ProviderError
from enliven._providers.tools import Adapted, Reply, ToolCall
from enliven._scene.controllers import AsyncMinds, Renumbering, RequestScheduler
from enliven._scene.observations import Mind, Observation, names_besides_beings
from enliven._scene.ownership import joined
from enliven._scene.records import Actor, Concerns
from enliven._scene.sentences import StreamedLine
from enliven._scene.state import SceneState
from enliven._skills.roles import VesselRoles
from enliven._util import background


class Requester(Protocol):
    """What the scheduler needs of a being's controller."""

    actor: Actor
    request: "LlmRequest | None"
    """The one whose reply it is waiting for."""
    delivered: "LlmRequest | None"
    """The one whose reply it will read at its next step."""

    def draft(self) -> tuple[Draft | Conversation, "LlmRequest"]: ...

    def lost(self, request: "LlmRequest") -> None: ...


@dataclass(kw_only=True, eq=False)
class LlmRequest:
    """One request, from the tick that built it to the tick at which its reply is delivered."""

    controller: Requester
    player: str
    """The player whom it is about, or ""."""
    quoted: Concerns
    """The players whom its text concerns, before the memories are added."""
    named: Concerns = ()
    """Other players whose ids it has, such as those in sight."""
    items: list[InboxItem]
    partner: str | None
    asked: int
    is_retry: bool
    """It retries one that was blocked, and has only the new happenings."""
    is_dialogue: bool = False
    secrets: tuple[int, ...] = ()
    """The fingerprints of what it says that the NPC knows."""
    never_says: tuple[str, ...] | None = None
    """What its streamed sentences are checked against."""
    line: StreamedLine | None = None
    view: Observation | None = None
    """Its observation, if that has bystanders."""
    bystanders: Concerns = ()
    """Those of `named` who are only in the list of beings in sight."""
    number: int = 0
    future: Future[Fetched] = field(default_factory=Future)
    stale: bool = False
    forgotten: set[str] = field(default_factory=set)
    """The players that its being has forgotten since it was written."""

    @property
    def being(self) -> str:
        return self.controller.actor.name

    @property
    def concerns(self) -> Concerns:
        """Every player whom its text concerns, as far as is known yet."""
        recalled = self.future.result().concerns if self.future.done() else ()
        return joined(self.player, *self.quoted, *recalled)

    @property
    def is_forgotten(self) -> bool:
        """Whether it has anything of a forgotten player's, and so mustn't be recorded."""
        return bool(self.forgotten) and not self.forgotten.isdisjoint(self.concerns + self.named)

    @property
    def is_void(self) -> bool:
        return self.stale or self.is_forgotten

    def note_view(self, scene: SceneState, seen: Observation, involved: Concerns) -> None:
        """Records who is in its observation. `involved` are the players of the last call shown."""
        in_sight = [it.id for it in seen.beings if scene.may_be_player(it.id)]
        others = joined(*seen.concerns, *involved, *in_sight)
        self.named = tuple(it for it in others if it not in self.quoted)
        elsewhere = (*self.quoted, *involved, *names_besides_beings(seen))
        self.bystanders = tuple(it for it in in_sight if it not in elsewhere)
        if self.bystanders:
            # Its `random` would keep the whole scene alive.
            self.view = replace(seen, random=float)

    def forget(self, player: str) -> None:
        self.forgotten.add(player)
        self.items = [it for it in self.items if not it.involves(player)]

    def save(self) -> dict[str, Any] | None:
        """Returns `None` unless it has finished, and its outcome is still of use."""
        if not self.future.done() or self.is_void:
            return None
        it = self.future.result()
        reply, error = it.reply, it.error
        return {
            "player": self.player,
            "concerns": self.concerns,
            "sighted": self.named,
            "partner": self.partner,
            "asked": self.asked,
            "news": self.items,
            "is_retry": self.is_retry,
            "is_dialogue": self.is_dialogue,
            "secrets": self.secrets,
            "instructions": it.instructions,
            "prompt": it.prompt,
            "recalled": sorted(it.recalled),
            "is_too_dear": it.is_over_budget,
            "answer": reply and [reply.calls, reply.text, reply.native],
            "error": error and [str(error), error.kind.value, isinstance(error, Adapted)],
        }

    @classmethod
    def load(
        cls, controller: Requester, saved: dict[str, Any], renumber: Renumbering
    ) -> "LlmRequest":
        request = cls(
            controller=controller,
            player=saved["player"],
            quoted=tuple(saved["concerns"]),
            named=tuple(saved["sighted"]),
            items=loaded_items(saved["news"], renumber),
            partner=saved["partner"],
            asked=renumber.tick(saved["asked"]),
            is_retry=saved["is_retry"],
            is_dialogue=saved.get("is_dialogue", False),
            secrets=tuple(saved.get("secrets", ())),
        )
        reply = error = None
        if saved["answer"]:
            calls, text, native = saved["answer"]
            reply = Reply([ToolCall(*it) for it in calls], text, native=native)
        if saved["error"]:
            message, kind, is_adapted = saved["error"]
            error = (Adapted if is_adapted else ProviderError)(message, Failure(kind))
        request.future.set_result(
            Fetched(
                instructions=saved["instructions"],
                prompt=saved["prompt"],
                recalled=frozenset(saved["recalled"]),
                is_over_budget=saved["is_too_dear"],
                reply=reply,
                error=error,
            )
        )
        return request


_MOST_IN_A_TICK = 4
"""Prompts are built in the tick, so a crowd that wants replies at once mustn't lengthen it."""
_WORTH_WAITING_SECONDS = 0.2
_SHORT_HOLD_SECONDS = 10
_HYSTERESIS = 1.25
"""Attention is lost a little further off than it is gained, or it would flicker at the edge."""


class LlmShared(NamedTuple):
    """What a mind's schedulers, one for each scene, have in common."""

    client: ModelClient
    fallback: Mind | None
    patience: float
    attention: float | None
    trace: Trace
    numbers: "itertools.count[int]"


class LlmScheduler(RequestScheduler[str, LlmRequest, Requester]):
    """Sends as many requests as the budget and the service allow, players' first.

    The key is the being's name, so a being that gets a new controller still has one request at
    most. Replies are delivered in the order in which they were asked for.
    """

    def __init__(self, async_minds: AsyncMinds, shared: LlmShared) -> None:
        super().__init__(async_minds, priorities=2)
        self.shared, self.client = shared, shared.client
        self._attended: set[str] = set()
        """The beings within the `attention` distance of a player."""
        self._is_attention_known = False
        self._tools: dict[VesselRoles, tuple[object, Tools]] = {}
        self._dialogue_tools: dict[tuple[VesselRoles, frozenset[str] | None], Tools] = {}
        self._summaries: dict[Scope, Future[None] | None] = {}
        """The pairs whose summary is being refreshed, or with `None` is about to be."""
        self._obstacle: str | None = None
        self._can_send_soon = False
        self._instructions: dict[str, str] = {}
        """The last that were journalled for each being. They are only written when they change."""

    def take_over(self, older: "LlmScheduler") -> None:
        """Adopts, as stale, the unfinished requests of a scene that this one was restored over."""
        for request in [it for it in older.in_flight.values() if not it.future.done()]:
            request.stale = True
            request.controller.lost(request)
            self.in_flight[request.being] = older.in_flight.pop(request.being)

    def queue(self, controller: Requester, *, for_player: bool) -> None:
        # The game's code may have changed the being's mind in the middle of the controller's step.
        if self.controllers.get(name := controller.actor.name) is controller:
            self.submit(name, 0 if for_player else 1)

    def resume(self, request: LlmRequest) -> None:
        """Accepts a saved reply, to be delivered at the next tick."""
        self._expect(request)
        self._finished.append(request)

    def _expect(self, request: LlmRequest) -> None:
        request.number = next(self.shared.numbers)
        self.shared.trace.expect(request, services_of(self.scene.memory.memoir))

    def rate_limit_left(self) -> float:
        return self.client.model.backoff.left()

    def tools(self, roles: VesselRoles) -> Tools:
        bag, has_volume = self.scene.bag, self.scene.native.is_watchful()
        source = roles.vessel, bag, has_volume
        if roles not in self._tools or self._tools[roles][0] != source:
            self._tools[roles] = source, Tools.of(bag.tools(roles, has_volume=has_volume))
            self._dialogue_tools.clear()
        return self._tools[roles][1]

    def dialogue_tools(self, roles: VesselRoles, allowed: frozenset[str] | None) -> Tools:
        declared = self.tools(roles).declared
        if (roles, allowed) not in self._dialogue_tools:
            self._dialogue_tools[roles, allowed] = dialogue_tools(declared, allowed)
        return self._dialogue_tools[roles, allowed]

    def summarise(self, being: str, player: str) -> None:
        """Has the pair's summary refreshed if it is due, once this tick's memories are written."""
        if not self.client.is_scripted:
            self._summaries.setdefault(Scope(being, player))

    def attends(self, being: str) -> bool:
        return self.shared.attention is None or being in self._attended

    def attention_to(self, being: str) -> bool | None:
        """Whether the being is attended, for a save. `None` if unknown or irrelevant."""
        return being in self._attended if self._is_attention_known else None

    def resume_attention(self, being: str, is_attended: bool | None) -> None:
        if is_attended is not None:
            self._is_attention_known = True
            self._attended.update([being] * is_attended)

    def has_spent_its_share(self, being: str) -> bool:
        short = self.client.shortfall(being)
        return short is not None and short.lasting and short.is_personal

    def obstacle(self, being: str = "") -> str | None:
        """Returns "down" or "budget" if that will hold up the being's requests for long.

        With no `being`, it only considers what holds up everyone's.
        """
        client = self.client
        if client.breaker.is_open or client.breaker.delay() > _SHORT_HOLD_SECONDS:
            return "down"
        short = client.shortfall(being)
        if short is None or not short.lasting or (short.is_personal and not being):
            return None
        if being:
            client.error_log.budget(short, client.least_tokens)
        return "budget"

    def deliver(self) -> None:
        if self.shared.attention is not None and (
            self.scene.core.tick() % self.scene.rate == 0 or not self._is_attention_known
        ):
            self._attend(self.shared.attention)
        super().deliver()
        if any(self._queues):
            before, self._obstacle = self._obstacle, self.obstacle()
            for name in itertools.chain(*self._queues) if self._obstacle != before else ():
                self.async_minds.wake(self.controllers[name].actor, self.scene.core.tick() + 1)

    def _order(self, request: LlmRequest) -> int:
        return request.number

    def _deliver(self, request: LlmRequest) -> None:
        request.controller.delivered = request
        self.async_minds.step_soon(request.controller.actor)

    def _attend(self, radius: float) -> None:
        scene, near = self.scene, set[str]()
        for player in (it for it in scene.players if it in scene.actors):
            found = scene.beings_near(player, radius * _HYSTERESIS)
            near.update(it for it, metres in found if metres <= radius or it in self._attended)
        for name in (near ^ self._attended) & self.controllers.keys():
            self.async_minds.step_soon(self.controllers[name].actor)
        self._attended, self._is_attention_known = near, True

    def _collect(self) -> None:
        self.shared.trace.catch_up()
        super()._collect()
        for request in [it for it in self._finished if it.is_void]:
            self._finished.remove(request)
            self.record(request)
            request.controller.lost(request)

    def record(self, request: LlmRequest) -> Exchange | None:
        """Adds a finished request to the trace and the journal."""
        fetched = request.future.result()
        reply, error = fetched.reply, fetched.error
        if reply is None and error is None:
            return None
        is_stale = request.is_void and error is None
        self.client.counter.add(stale=is_stale)
        if request.is_forgotten:
            return None
        calls = [(it.name, it.arguments) for it in reply.calls] if reply else []
        aims = aimed_at(self.scene, reply.calls) if reply else ()
        exchange = Exchange(
            number=request.number,
            being=request.being,
            player=request.player or None,
            concerns=joined(*request.concerns, *request.named, *aims),
            asked=request.asked,
            landed=self.scene.core.tick(),
            instructions=fetched.instructions,
            prompt=fetched.prompt,
            outcome=error.kind.value if error else "stale" if is_stale else "used",
            error=str(error) if error else None,
            text=reply.text if reply else "",
            calls=calls,
            results=[None] * len(calls),
        )
        bystanders = tuple(it for it in request.bystanders if it not in request.concerns + aims)
        self.shared.trace.add(exchange, request.view, bystanders)
        if self.async_minds.notes is not None:
            self._journal(request.controller.actor, asdict(exchange))
        return exchange

    def _journal(self, actor: Actor, details: dict[str, Any]) -> None:
        if self._instructions.get(actor.name) == details["instructions"]:
            del details["instructions"]
        else:
            self._instructions[actor.name] = details["instructions"]
        del details["being"], details["landed"], details["results"]
        self.async_minds.note("reply", actor, **details)

    def send(self, *, settling: bool) -> list[Future[Any]] | None:
        self._can_send_soon = False
        futures = super().send(settling=settling)
        if self._summaries:
            futures = [*(futures or ()), *self._refresh_summaries()] or None
        return [] if futures is None and self._can_send_soon else futures

    def _refresh_summaries(self) -> list[Future[None]]:
        memory = self.scene.memory
        for scope, future in list(self._summaries.items()):
            if future is None:
                memory.send()
                work = self.client.summarise(scope, services_of(memory.memoir))
                self._summaries[scope] = asyncio.run_coroutine_threadsafe(work, background.loop())
            elif future.done():
                del self._summaries[scope]
                if (error := future.exception()) is not None:
                    self.scene.report(error, "writing a summary")
        return list(filter(None, self._summaries.values()))

    def is_idle(self) -> bool:
        return super().is_idle() and not self._summaries

    def _admit(self, ready: Iterator[str], *, settling: bool) -> list[str]:
        admitted: list[str] = []
        for name in ready:
            short = self.client.shortfall(name)
            if short is not None and not short.is_personal:
                break
            if short is not None or not self.scene.is_awake(self.controllers[name].actor):
                continue
            if not self.client.acquire(name, for_player=name in self._queues[0]):
                self._can_send_soon = self.client.breaker.delay() < _WORTH_WAITING_SECONDS
                break
            admitted.append(name)
            if len(admitted) == _MOST_IN_A_TICK and not settling:
                break
        return admitted

    def _prepare(self, name: str) -> tuple[LlmRequest, Coroutine[Any, Any, Fetched]]:
        memory = self.scene.memory
        try:
            draft, request = self.controllers[name].draft()
            self._expect(request)
            memory.send()
            work = self.client.fetch(draft, services_of(memory.memoir), request.line)
        except BaseException:
            self.client.release(name)
            raise
        request.controller.request = request
        return request, work
