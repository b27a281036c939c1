"""Makes a server's game: afresh from a layout, or from its snapshot and journal."""

import json
import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from enliven._errors import SnapshotError
from enliven._memory.graph import Graph
from enliven._memory.memoir import Memoir
from enliven._memory.notes import notes
from enliven._play import named_minds
from enliven._play.layout import Layout
from enliven._play.scene import Scene
from enliven._play.taping import Playback
from enliven._scenes import saving
from enliven._server.engine import commands
from enliven._server.engine.folder import Folder
from enliven._server.engine.game import SILENT, Game
from enliven._server.engine.log import DamageError, Record, read
from enliven._server.engine.memory import OWN_SCOPE, KeptMemory, written
from enliven._server.engine.minds import Minds
from enliven._server.engine.space import GameSpace
from enliven._vessel import Vessel
from enliven._world import World


@dataclass(frozen=True, kw_only=True)
class Beginning:
    """How a game begins. One that is found in a folder goes on as it was."""

    layout: Layout | None = None
    crowd: Vessel | None = None
    """In place of a layout: the vessel of `beings` that have no names."""
    beings: int | None = None
    seed: int = 0
    tick_rate: int = 20
    game_moves: bool = False
    """The game owns positions and movement."""


async def fresh(beginning: Beginning, memoir: Memoir, minds: Minds) -> Game:
    """If there is a model, it is the mind of all that have one, menaces and players aside."""
    world, layout = World(beginning.tick_rate, beginning.seed), beginning.layout
    options: dict[str, Any] = {"space": GameSpace()} if beginning.game_moves else {}
    scene = (
        layout.build(Scene, world, beginning.beings, options) if layout else Scene(world, **options)
    )
    if (crowd := beginning.crowd) and beginning.beings:
        world.spawn_many(crowd, beginning.beings)
    stage, stored = scene._stage, await memoir._worker.read(written)
    title = layout.name if layout else crowd.name if crowd else "empty"
    kept = {"name": title, "id": secrets.token_hex(8)}
    await memoir._worker.write(Graph.put, OWN_SCOPE, "note", "game", json.dumps(kept["id"]))
    game = Game(scene, KeptMemory(stage, memoir, stored, stored), minds, kept)
    for name, (kind, *_) in named_minds.described(stage).items():
        is_person = not (stage.actors[name].menace or stage.actors[name].player)
        commands.mind(game, name, {"kind": "llm" if minds.llm and is_person else kind})
    scene.advance(0)
    return game


async def recovered(
    folder: Folder, kept: dict[str, Any], snapshot: bytes, memoir: Memoir, minds: Minds
) -> tuple[Game, int, list[tuple[str, str | None]]]:
    """Returns the last record's number too, and the purges that a crash cut short."""
    try:
        saved = saving.unpack(snapshot)
        space = GameSpace() if saved.data["size"] is None else None
        scene = Scene._rebuilt(saved, dict.fromkeys(saved.data["minds"], SILENT), space=space)
    except SnapshotError as error:
        raise DamageError(f"{folder.path / 'snapshot'}: {error}") from None
    stage, stored = scene._stage, await memoir._worker.read(written)
    if await memoir._worker.read(notes, OWN_SCOPE, "game") != {"game": kept["id"]}:
        raise DamageError(f"{folder.memoir} has been emptied, or is another game's")
    if stored < kept["stored"]:
        raise DamageError(f"{folder.memoir} is older than the snapshot beside it")
    game = Game(scene, memory := KeptMemory(stage, memoir, kept["written"], stored), minds, kept)
    memory.replays, number, purges = True, kept["number"], []
    for record in read(folder.path, number):
        if not _replay(game, record):
            cause = "goes another way than when it was written, as it may under another version"
            raise DamageError(f"{folder.path}: record {record.number} of the journal {cause}")
        number, given = record.number, record.data.get("arguments", {})
        if record.data.get("op") == "forget" and given["purge"]:
            purges.append((given["player"], given["npc"]))
        game.feed.publish()
        if memory.is_swamped:
            await memory.flush()
    memory.replays = False
    await memory.rebase()
    # A pilot's plan is of use only in the very scene that it was saved with.
    pilots = saved.data["pilots"] if number == kept["number"] else {}
    for name, actor in stage.actors.items():
        if actor.mind is not None:
            scene._director.crew.seat(
                actor, minds.after_restart(game.specs[name], stage), pilots.get(name)
            )
    for run in [stage.runs[it] for it in memory.queries]:
        stage.consult(run)
    return game, number, purges


def _replay(game: Game, record: Record) -> bool:
    data = record.data
    if "tick" in data:
        game.memory.may_shed(False)
        game.scene._director.outside = playback = Playback(data)
        check = game.take(game.scene.advance(), checked=True)
        is_alike = game.stage.core.tick() == data["tick"] and check == data["check"]
        return bool(is_alike) and playback.is_used_up
    # It was written before it was tried, and may have failed then too. A tick's check will tell.
    with suppress(Exception):
        commands.apply(game, data, record.blob)
    return data["op"] in commands.COMMANDS
