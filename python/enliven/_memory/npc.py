"""`Npc`: one character's view of a memoir."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, TypedDict, Unpack, cast

from enliven._memory import arguments, context, forgetting, gossip, lore, notes, summaries, walk
from enliven._memory.embeddings import Hints, with_hints
from enliven._memory.facts import fold, statement
from enliven._memory.graph import Graph
from enliven._memory.nodes import (
    Edge,
    Entity,
    Episode,
    Fact,
    Insight,
    Memory,
    Origin,
    Passage,
    Persona,
    Related,
)
from enliven._memory.recollections import FIRST_ID
from enliven._memory.saving import save
from enliven._memory.services import Services
from enliven._memory.stores.metadata import Extra, pack_concerns, pack_extra
from enliven._memory.stores.store import Record, Scope
from enliven._memory.views import list_facts
from enliven._util.text import quote, suggest


class Details(TypedDict, total=False):
    """What every write of a memory takes."""

    at: datetime | None
    """The game's time. The default comes from the memoir's clock."""
    importance: float
    """From 0 to 1. The default is 0.5."""
    key: str | None
    """A second write with this key, NPC and player returns the first one's memory."""
    pinned: bool
    """The cap never takes it, and it has first claim on a context."""
    private: bool
    """Keeps it out of gossip."""
    mentions: Iterable[str]
    """Names of the entities that it is about."""
    concerns: Iterable[str]
    """Ids of other players that it concerns. Purging any of them takes it."""


def _save_operation(
    services: Services, scope: Scope, record: Record, extra: Extra, details: Details
) -> Callable[[Graph], Memory]:
    """Checks the details, and returns the operation that saves `record` with them."""
    for unknown in details.keys() - Details.__optional_keys__:
        fix = suggest(unknown, sorted(Details.__optional_keys__))
        raise TypeError(f"unknown argument {quote(unknown)}. {fix}")
    extra["private"] = arguments.switch(details.get("private", False), "private")
    if "mentions" in details:
        extra["mentions"] = arguments.names(details["mentions"], "mentions")
    at, offset = services.moment(details.get("at"))
    key = details.get("key")
    record = record._replace(
        at=at,
        offset=offset,
        importance=arguments.share(details.get("importance", 0.5), "importance"),
        pinned=arguments.switch(details.get("pinned", False), "pinned"),
        extra=pack_extra(extra),
        concerns=pack_concerns(arguments.names(details.get("concerns", ()), "concerns")),
    )
    key = None if key is None else arguments.name(key, "key")
    extract = record.kind == "episode" and services.extraction is not None
    return lambda graph: save(graph, scope, record, key, extract)


def interaction_operation(
    services: Services,
    npc: str,
    player: str,
    said: str,
    reply: str | None,
    scripted: bool,
    details: Details,
) -> Callable[[Graph], Memory]:
    """Checks the arguments of `Npc.save_interaction`, and returns the write that it makes."""
    scope = Scope(npc, arguments.name(player, "player"))
    reply = arguments.text("" if reply is None else reply, "reply", empty=True)
    said = arguments.text(said, "said", empty=bool(reply))
    record = Record(0, "episode", text=said, reply=reply, speaker=scope.player)
    extra: Extra = {"scripted": arguments.switch(scripted, "scripted")}
    return _save_operation(services, scope, record, extra, details)


def event_operation(
    services: Services,
    npc: str,
    player: str | None,
    text: str,
    speaker: str | None,
    origin: Origin | str | None,
    scripted: bool,
    details: Details,
) -> Callable[[Graph], Memory]:
    """The same for `Npc.save_event`."""
    speaker = None if speaker is None else arguments.name(speaker, "speaker")
    record = Record(0, "episode", text=arguments.text(text, "text"), speaker=speaker)
    if origin is not None:
        record = record._replace(origin=arguments.origin(origin).value)
    extra: Extra = {"scripted": arguments.switch(scripted, "scripted")}
    return _save_operation(services, Scope(npc, arguments.player(player)), record, extra, details)


def persona_operation(
    npc: str, archetype: str, tone: str, description: str
) -> Callable[[Graph], None]:
    """The same for `Npc.set_persona`."""
    traits = {
        "archetype": arguments.text(archetype, "archetype", longest=200, empty=True),
        "tone": arguments.text(tone, "tone", empty=True),
        "description": arguments.text(description, "description", empty=True),
    }
    return lambda graph: notes.set_persona(graph, npc, traits)


def _source_ids(sources: Iterable[Memory], scope: Scope) -> list[int]:
    """Refuses sources about another player, which the new memory would leak.

    Compact memories are left out, since they don't last.
    """
    memories = [arguments.memory(it, "a source") for it in arguments.several(sources, "sources")]
    for it in memories:
        if it.npc != scope.npc or it.player not in (None, scope.player):
            raise ValueError(f"the source {it.id} is another NPC's, or about another player")
    return list(dict.fromkeys(it.id for it in memories if it.id < FIRST_ID))


class Npc:
    """One character's memories, from `memoir.npc(id)`.

    Each is filed under one player, or under `None` if it is about no player. A query for a player
    sees that player's, and those under `None` unless they concern only other players.
    """

    __slots__ = ("_id", "_services", "_worker")

    def __init__(self, services: Services, id: str) -> None:
        self._services, self._worker = services, services.worker
        self._id = arguments.name(id, "an NPC's id")

    @property
    def id(self) -> str:
        return self._id

    def __repr__(self) -> str:
        return f"<Npc {self._id!r}>"

    def _scope(self, player: str | None) -> Scope:
        return Scope(self._id, arguments.player(player))

    def _scope_of(self, memory: Memory) -> Scope:
        if arguments.memory(memory).npc != self._id:
            raise ValueError(f"this is a memory of {quote(memory.npc)}, not of {quote(self._id)}")
        return self._scope(memory.player)

    async def _save(self, scope: Scope, record: Record, extra: Extra, details: Details) -> Memory:
        services = self._services
        return await services.write(_save_operation(services, scope, record, extra, details))

    async def _save_episode(self, operation: Callable[[Graph], Memory]) -> Episode:
        try:
            return cast(Episode, await self._services.write(operation))
        finally:
            self._services.wake()

    async def save_interaction(
        self,
        player: str,
        said: str,
        reply: str | None = None,
        *,
        scripted: bool = False,
        **details: Unpack[Details],
    ) -> Episode:
        """Remembers what the player said, and what this NPC answered, which may be `scripted`."""
        given = player, said, reply, scripted, details
        return await self._save_episode(interaction_operation(self._services, self._id, *given))

    async def save_event(
        self,
        player: str | None,
        text: str,
        *,
        speaker: str | None = None,
        origin: Origin | str | None = None,
        scripted: bool = False,
        **details: Unpack[Details],
    ) -> Episode:
        """Remembers something that happened or, with a `speaker`, something that was said.

        The default `origin` follows from the speaker. Give "npc" for this NPC's own action.
        """
        given = player, text, speaker, origin, scripted, details
        return await self._save_episode(event_operation(self._services, self._id, *given))

    async def save_backstory(self, text: str, **details: Unpack[Details]) -> Episode:
        """Remembers something of its own life. It is about no player, and private by default."""
        details.setdefault("private", True)
        return await self.save_event(None, text, **details)

    async def save_fact(
        self,
        player: str | None,
        subject: str,
        relation: str,
        value: str,
        *,
        single: bool | None = None,
        sources: Iterable[Memory] = (),
        **details: Unpack[Details],
    ) -> Fact:
        """States a fact. One that already holds stays one fact, and gains the sources.

        If `single`, it supersedes the subject's other values for the relation. The default is
        whether the relation is among the memoir's `single_valued`.
        """
        scope = self._scope(player)
        parts = map(arguments.words, (subject, relation, value), ("subject", "relation", "value"))
        subject, relation, value = parts
        if single is None:
            single = fold(relation) in self._services.single_valued
        text, extra = statement(subject, relation, value, single=arguments.switch(single, "single"))
        extra["sources"] = _source_ids(sources, scope)
        return cast(Fact, await self._save(scope, Record(0, "fact", text=text), extra, details))

    async def end_fact(self, fact: Fact, *, at: datetime | None = None) -> Fact:
        """Notes that a fact has stopped holding. It stays in history."""
        if not isinstance(fact, Fact):
            raise TypeError(f"fact must be a Fact, not {type(fact).__name__}")
        scope, moment = self._scope_of(fact), self._services.moment(at)
        return await self._services.write(forgetting.end_fact, scope, fact.id, moment)

    async def save_insight(
        self,
        player: str | None,
        text: str,
        *,
        sources: Iterable[Memory] = (),
        **details: Unpack[Details],
    ) -> Insight:
        """Remembers a conclusion, with the memories that it rests on."""
        scope = self._scope(player)
        record = Record(0, "insight", text=arguments.text(text, "text"))
        extra: Extra = {"sources": _source_ids(sources, scope)}
        return cast(Insight, await self._save(scope, record, extra, details))

    async def recall(
        self, player: str | None, query: str | None = None, limit: int = 10
    ) -> list[Memory]:
        """The memories that bear on `query`, best first. With none, the recent and important."""
        scope, query = self._scope(player), arguments.query(query)
        limit = arguments.count(limit, "limit")

        def job(graph: Graph, hints: Hints) -> list[Memory]:
            known = graph.recalled(scope)
            return [known.memory(it) for it in known.rank(query, limit, hints)]

        return await with_hints(self._worker, self._services.embedder, scope, query, job)

    async def memory(self, player: str | None, id: int) -> Memory:
        """The memory with that id. Raises `UnknownNameError` if it has been forgotten."""
        id = arguments.count(id, "id")
        return await self._worker.query(self._scope(player), lambda it: it.memory(id))

    async def context(
        self,
        player: str | None,
        query: str | None = None,
        *,
        tokens: int = 500,
        count: Callable[[str], int] | None = None,
        faction: str | None = None,
        previous: str | None = None,
    ) -> str:
        """The persona, lore, summary and best memories as text for a prompt, in at most `tokens`.

        `count` gives a text's tokens. The default is an estimate that errs on the high side.
        `faction` and `previous` are as for `recall_lore`.
        """
        scope, query = self._scope(player), arguments.query(query)
        tokens = arguments.count(tokens, "tokens")
        share = tokens * 3 // 10
        find_lore = self._lore_query(query, faction, previous, share)

        def job(graph: Graph, hints: Hints) -> Callable[[], str]:
            memories = context.gather(graph.recalled(scope), query, tokens, hints)
            found = notes.persona(graph, self._id), memories, query, tokens
            summary = summaries.summary(graph, scope, query, min(share, summaries.TOKENS))
            passages = find_lore(graph, hints)
            return lambda: context.compose(*found, count or context.estimate, passages, summary)

        embedder = self._services.embedder
        # The game's `count` runs on the game's thread.
        return (await with_hints(self._worker, embedder, scope, query, job, with_lore=True))()

    def _lore_query(
        self, query: str | None, faction: str | None, previous: str | None, tokens: int
    ) -> Callable[[Graph, Hints], list[Passage]]:
        faction = None if faction is None else arguments.name(faction, "faction")
        previous = arguments.query(previous)
        return lambda graph, hints: lore.passages(
            graph, self._id, faction, query, previous=previous, tokens=tokens, hints=hints
        )

    async def recall_lore(
        self,
        query: str,
        faction: str | None = None,
        *,
        previous: str | None = None,
        tokens: int = 300,
    ) -> list[Passage]:
        """The lore that it knows and that bears on `query`, best first. Often there is none.

        `faction` is this NPC's. `previous` is the line before, for a query such as "Who owns it?".
        """
        asked = arguments.query(query)
        job = self._lore_query(asked, faction, previous, arguments.count(tokens, "tokens"))
        embedder = self._services.embedder
        return await with_hints(self._worker, embedder, None, asked, job, with_lore=True)

    async def summary(self, player: str, query: str | None = None) -> str:
        """What matters most in its past with the player, or "". `query` brings a topic forward."""
        scope, query = Scope(self._id, arguments.name(player, "player")), arguments.query(query)
        found = await self._worker.read(summaries.summary, scope, query, brief=False)
        return "\n".join(filter(None, [found.written, *found.lines])) if found else ""

    async def facts(
        self,
        player: str | None,
        subject: str | None = None,
        relation: str | None = None,
        *,
        at: datetime | None = None,
        history: bool = False,
    ) -> list[Fact]:
        """The facts that hold now, or held `at` a time, or with `history` ever. Oldest first."""
        if arguments.switch(history, "history") and at is not None:
            raise ValueError("give at or history, not both")
        subject = None if subject is None else arguments.words(subject, "subject")
        relation = None if relation is None else arguments.words(relation, "relation")
        moment = None if at is None else arguments.moment(at)
        return await self._worker.query(
            self._scope(player), lambda it: list_facts(it, subject, relation, moment, history)
        )

    async def related(
        self,
        player: str | None,
        start: Memory | Entity | str,
        hops: int = 1,
        *,
        edges: Iterable[Edge | str] | None = None,
        limit: int = 100,
    ) -> list[Related]:
        """The nodes within `hops` edges of a memory or an entity's name, nearest first."""
        start = start.name if isinstance(start, Entity) else start
        key = start if isinstance(start, str) else arguments.memory(start, "start").id
        kinds = set(Edge) if edges is None else arguments.edges(edges)
        hops, limit = arguments.count(hops, "hops"), arguments.count(limit, "limit")
        return await self._worker.query(
            self._scope(player), lambda it: walk.related(it, key, hops, kinds, limit)
        )

    async def why(self, memory: Memory) -> list[Memory | Entity]:
        """The memories that it rests on and the NPCs that passed it on, nearest first."""
        scope = self._scope_of(memory)
        known = Graph.unfiltered if memory.id < FIRST_ID else Graph.recalled
        return await self._worker.read(lambda graph: walk.why(known(graph, scope), memory.id))

    async def tell(self, listener: str, memory: Memory) -> Memory | None:
        """Passes a memory along a link, even a private one. `None` if it isn't news there."""
        scope, listener = self._scope_of(memory), arguments.name(listener, "listener")
        return await self._services.write(gossip.tell, scope, memory.id, listener)

    async def discard(self, memory: Memory) -> bool:
        """Forgets one memory. Returns whether it was still there."""
        scope = self._scope_of(memory)
        if memory.id >= FIRST_ID:
            fix = f"forget({quote(scope.player or '')}) takes all that are about that being"
            raise ValueError(f"a scene's compact memory can't be discarded by itself: {fix}")
        return await self._services.write(forgetting.discard, scope, memory.id)

    async def forget(self, player: str, *, purge: bool = False) -> None:
        """Forgets everything that is filed under the player, or concerns them.

        `purge` also erases it from the files and from every checkpoint, along with whatever other
        NPCs have heard of it from this one.
        """
        await self._services.forget(player, self._id, purge)

    async def players(self) -> list[str]:
        """The players of whom it has memories or notes."""

        def job(graph: Graph) -> list[str]:
            scopes = graph.store.scopes(npc=self._id)
            kept = (it for it in scopes if graph.view(it).memories or graph.find(it, "note"))
            return sorted({it.player for it in kept if it.player}.union(graph.kept(self._id)))

        return await self._worker.read(job)

    async def set_note(
        self, key: str, value: Any, *, player: str | None = None, concerns: Iterable[str] = ()
    ) -> None:
        """Keeps JSON data under a key. Each player's notes are apart, and so are those of none."""
        key, text = arguments.name(key, "key"), arguments.json_text(value, "value")
        scope, players = self._scope(player), arguments.names(concerns, "concerns")
        await self._services.write(Graph.put, scope, "note", key, text, players)

    async def note(self, key: str, default: Any = None, *, player: str | None = None) -> Any:
        key = arguments.name(key, "key")
        return (await self._worker.read(notes.notes, self._scope(player), key)).get(key, default)

    async def notes(self, *, player: str | None = None) -> dict[str, Any]:
        return await self._worker.read(notes.notes, self._scope(player))

    async def delete_note(self, key: str, *, player: str | None = None) -> bool:
        """Returns whether there was one."""
        key = arguments.name(key, "key")
        return await self._services.write(Graph.put, self._scope(player), "note", key, None)

    async def set_persona(self, archetype: str = "", tone: str = "", description: str = "") -> None:
        """Replaces the whole persona. With no arguments, removes it."""
        await self._services.write(persona_operation(self._id, archetype, tone, description))

    async def persona(self) -> Persona | None:
        return await self._worker.read(notes.persona, self._id)
