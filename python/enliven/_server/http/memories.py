"""Routes for NPCs' memories, personas, machines and lore."""

import asyncio
from typing import Annotated

from fastapi import FastAPI, Path, Query
from pydantic import Field

from enliven._protocol import replies
from enliven._protocol.commands import (
    Body,
    Event,
    Interaction,
    Machines,
    Name,
    Page,
    Persona,
    Player,
    SaveEvent,
    SaveInteraction,
    SetLore,
)
from enliven._server.http.beings import After, Limit
from enliven._server.http.parsing import Key
from enliven._session import machines, operations
from enliven._session.backend import Backend
from enliven._session.handlers import purge_marker
from enliven._session.keys import Owners

Id = Annotated[str, Path(max_length=1000)]
Title = Annotated[str, Path(max_length=200)]
Purge = Annotated[bool, Query(description="Also erase it from the files and the history.")]


class Question(Body):
    player: Player
    machine: Machines = Field(examples=["guard"])
    """A built-in's name or a config, or a list with quests."""
    facts: dict[str, float] | None = None
    """What its expressions read, such as `player.coin`."""
    id: Name | None = None
    """Whose state to go on from. By default each distinct machine has its own."""


def install(app: FastAPI, backend: Backend) -> None:
    @app.post("/v1/npcs/{npc}/memories", status_code=201, tags=["memory"])
    async def save_memory(npc: Id, draft: Interaction | Event, key: Key = None) -> replies.Memory:
        """An interaction has `said`, and an event has `text`. The NPC needn't be in the scene."""
        kind = SaveInteraction if isinstance(draft, Interaction) else SaveEvent
        command = kind.of(npc=npc, key=key, **dict(draft))
        if key is not None and backend.zone_count is not None:
            # A repeat follows the NPC, so a zone that doesn't move must tell it of a purge.
            marker, owners = f"saved {purge_marker(command)}", Owners(npc, command.players())
            await backend.once.do(marker, {"saved": None}, lambda: asyncio.sleep(0), owners=owners)
        return await backend.change(npc, operations.save_memory, key, command)

    @app.get("/v1/npcs/{npc}/memories", tags=["memory"])
    async def recall(
        npc: Id,
        player: Player | None = None,
        query: str | None = None,
        limit: Annotated[int, Query(ge=0, le=200)] = 10,
    ) -> replies.Memories:
        """Those that bear on `query`, best first. With none, the recent and important."""
        return {"memories": await backend.query(npc, operations.recall, npc, player, query, limit)}

    @app.get("/v1/npcs/{npc}/persona", tags=["memory"])
    async def get_persona(npc: Id) -> Persona:
        return Persona.model_construct(None, **await backend.query(npc, operations.persona, npc))

    @app.put("/v1/npcs/{npc}/persona", tags=["memory"])
    async def set_persona(npc: Id, persona: Persona, key: Key = None) -> Persona:
        """Replaces all of it."""
        await backend.change(npc, operations.set_persona, key, npc, dict(persona))
        return persona

    async def forget(player: str, npc: str | None, purge: bool, key: str | None) -> None:
        request = {"forget": player, "npc": npc, "purge": purge}
        await backend.once.do(key, request, lambda: backend.forget(player, npc, purge))

    @app.delete("/v1/npcs/{npc}/players/{player}", status_code=204, tags=["memory"])
    async def forget_player(npc: Id, player: Id, purge: Purge = False, key: Key = None) -> None:
        """Has one NPC forget a player."""
        await forget(player, npc, purge, key)

    @app.delete("/v1/players/{player}", status_code=204, tags=["memory"])
    async def forget_everywhere(player: Id, purge: Purge = False, key: Key = None) -> None:
        """Has every NPC forget a player. A purge also despawns their being, but never an NPC."""
        await forget(player, None, purge, key)

    @app.post("/v1/npcs/{npc}/evaluations", tags=["memory"])
    async def evaluate_machine(npc: Id, question: Question, key: Key = None) -> replies.Evaluation:
        """Has a MemoirFSM judge the NPC's new memories of a player. Its state is kept."""
        # A request that is sent again must match the one that format 1 kept with its key.
        given = {field: it for field, it in question if it is not None or field != "facts"}
        return await backend.change(npc, machines.evaluate, key, npc, given)

    @app.get("/v1/npcs/{npc}/players/{player}/summary", tags=["memory"])
    async def get_summary(npc: Id, player: Id, query: str | None = None) -> replies.Summary:
        """What matters most in the pair's past. `query` brings a topic forward."""
        return {"summary": await backend.query(npc, operations.summary, npc, player, query)}

    @app.get("/v1/lore", tags=["lore"])
    async def list_lore(after: After = "", limit: Limit = 100) -> replies.Lore:
        """In order of title."""
        return await backend.query(0, operations.lore, after, limit)

    async def change_lore(command: SetLore, key: str | None) -> replies.Changed:
        # A client that hangs up mustn't leave the zones with different lore.
        changed = await asyncio.shield(backend.change_all(operations.set_lore, key, command))
        return {"changed": any(changed)}

    @app.put("/v1/lore/{title}", tags=["lore"])
    async def set_lore(title: Title, page: Page, key: Key = None) -> replies.Changed:
        """Adds a page, or replaces the one with that title."""
        return await change_lore(SetLore.of(title=title, **dict(page)), key)

    @app.delete("/v1/lore/{title}", tags=["lore"])
    async def delete_lore(title: Title, key: Key = None) -> replies.Changed:
        return await change_lore(SetLore.of(title=title), key)
