"""Carries out commands. Each is made whole, or raises and does nothing."""

import base64
import json
import math
from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime
from typing import Any, TypeVar, get_type_hints

import numpy as np
from numpy.typing import NDArray

from enliven._errors import UnknownNameError
from enliven._memory.graph import Graph
from enliven._memory.memoir import services_of
from enliven._memory.nodes import Memory
from enliven._memory.npc import Details, event_operation, interaction_operation, persona_operation
from enliven._minds.fsm.mind import skills_in
from enliven._protocol import commands, replies
from enliven._protocol.commands import Command
from enliven._protocol.limits import Refused
from enliven._scene.interface import Spec, open_being
from enliven._scene.space import InGame
from enliven._session import additions, views
from enliven._session.file_machines import changed_specs
from enliven._session.keys import Owners, Purge, hashed
from enliven._session.minds import load_state, machine_set
from enliven._session.parts import ViewPart
from enliven._session.state import GameState
from enliven._skills.things import Kind
from enliven._tables import recipe_of
from enliven._util.text import quote
from enliven._vessel.vessel import stored_vessel
from enliven._world.world import redo

_Handler = TypeVar("_Handler", bound=Callable[[Any, Any], Any])

_MOST_NOTED = 64
_NOBODY = np.empty(0, np.int64)


class Handlers(dict[str, tuple[type[Command], Callable[[Any, Any], Any]]]):
    """By `op`, a command's model and the function that carries it out."""

    def add(self, handler: _Handler) -> _Handler:
        """A decorator. The type of the function's `command` says which it handles."""
        kind = get_type_hints(handler)["command"]
        self[kind.op] = kind, handler
        return handler


HANDLERS = Handlers()
_handles = HANDLERS.add


def _check_free(game: GameState, name: object) -> None:
    if isinstance(name, str) and (name in game.engine.actors or name in game.engine.things):
        raise Refused(409, "name_taken", f"The scene already has something named {quote(name)}.")


@_handles
def spawn(game: GameState, command: commands.Spawn) -> replies.Being | replies.Member:
    """From a game's own code, the vessel is as `Vessels.reference` gives it."""
    engine, given = game.engine, dict(vars(command))
    _check_free(game, command.name)
    load: Any = game.vessel if isinstance(command.vessel, str) else engine.vessels.referred_to
    return views.any_being(engine, engine.spawn(load(given.pop("vessel")), **given).id)


@_handles
def spawn_many(game: GameState, command: commands.SpawnMany) -> bytes:
    """Gives the ids as `i64`."""
    ids = game.engine.world.spawn_many(game.vessel(command.vessel), command.count)
    return ids.astype("<i8").tobytes()


@_handles
def despawn(game: GameState, command: commands.Despawn) -> None:
    game.engine.core.despawn(game.id_of(command.being))


@_handles
def despawn_many(game: GameState, command: commands.DespawnMany) -> None:
    game.engine.world.despawn_many(np.frombuffer(command.blob, "<i8"))


@_handles
def place(game: GameState, command: commands.Place) -> replies.Thing:
    _check_free(game, command.name)
    return views.thing(game.engine, game.engine.place(**vars(command)))


@_handles
def update_thing(game: GameState, command: commands.UpdateThing) -> replies.Thing:
    game.engine.society.update_thing(command.name, command.changes)
    return views.thing(game.engine, command.name)


@_handles
def set_tile(game: GameState, command: commands.SetTile) -> None:
    game.engine.set_tile(**vars(command))


@_handles
def set_door(game: GameState, command: commands.SetDoor) -> None:
    game.engine.set_door(**vars(command))


@_handles
def set_hostile(game: GameState, command: commands.SetHostile) -> None:
    game.engine.society.set_hostile(**vars(command))


@_handles
def set_faction(game: GameState, command: commands.SetFaction) -> None:
    game.engine.society.set_faction(_named(game, command.being), command.faction)


@_handles
def set_party(game: GameState, command: commands.SetParty) -> None:
    game.engine.society.set_party(_named(game, command.being), command.party)


@_handles
def set_schedule(game: GameState, command: commands.SetSchedule) -> None:
    game.engine.society.set_schedule(_named(game, command.being), command.entries)


@_handles
def wake(game: GameState, command: commands.Wake) -> None:
    game.engine.society.wake(_named(game, command.being), command.at)


@_handles
def remove_thing(game: GameState, command: commands.RemoveThing) -> None:
    if command.thing not in game.engine.things:
        raise UnknownNameError(f"The scene has no thing {quote(command.thing)}.")
    game.engine.remove(command.thing)


@_handles
def propose(game: GameState, command: commands.Propose) -> replies.Verdict:
    id = game.id_of(command.being)
    verdict = views.verdict(game.engine.world[id].propose(command.state, command.duration))
    if id in game.engine.by_id:
        game.note(id, {"kind": "proposal", "state": command.state[:100], "verdict": verdict})
    return verdict


@_handles
def force(game: GameState, command: commands.Force) -> None:
    game.engine.world[game.id_of(command.being)].force(command.state, command.duration)


@_handles
def propose_many(game: GameState, command: commands.ProposeMany) -> bytes:
    """Gives waits `f32` with NaN for none, outcomes `i8`, and reasons `i8` with -1 for none."""
    engine, count, blob, seconds = game.engine, command.count, command.blob, None
    if len(blob) not in (10 * count, 14 * count):
        raise ValueError(f"{len(blob):,} bytes can't be {count:,} proposals")
    ids = np.require(np.frombuffer(blob, "<i8", count), np.int64, ["ALIGNED"])
    states = np.frombuffer(blob, "<i2", count, len(blob) - 2 * count).astype(np.int64)
    if len(blob) > 10 * count:
        given = np.frombuffer(blob, "<f4", count, 8 * count)
        if not np.isfinite(given).all():
            raise ValueError("a duration must be finite")
        # To the millisecond, or 0.1 as an f32 would be a tick too long.
        seconds = np.where(given == 0, np.nan, np.round(given.astype(np.float64), 3))
    batch = engine.core.propose_many(ids, states, seconds)
    if engine.by_id:
        named = engine.are_named(ids).nonzero()[0][:_MOST_NOTED]
        for place in (it for it in named.tolist() if int(ids[it]) in engine.by_id):
            verdict = views.verdict(batch.get(place, None))
            entry = {"kind": "proposal", "state": verdict["target"], "verdict": verdict}
            game.note(int(ids[place]), entry)
    parts = batch.waits().astype("<f4"), batch.outcomes(), batch.reasons()
    return b"".join(it.tobytes() for it in parts)


@_handles
def call(game: GameState, command: commands.Call) -> dict[str, Any]:
    being, skill, arguments, id = command.being, command.skill, command.arguments, command.call_id
    is_plain = command.player is None and type(being) is str and (id is None or type(id) is str)
    if is_plain and (result := game.engine.call_at_once(being, skill, arguments, id)):
        return result
    game.id_of(being)
    return game.engine.call(being, skill, arguments, id, command.player)


@_handles
def update(game: GameState, command: commands.Update) -> replies.Being | replies.Member:
    being = game.engine.world[game.id_of(command.being)]
    needs, flags, amounts = command.needs or {}, command.flags or {}, command.change or {}
    removed, applied = command.remove_effects or [], command.apply or {}
    for need, level in [*needs.items(), *amounts.items()]:
        if not math.isfinite(being.needs[need] + level):
            raise ValueError(f"{quote(need)} must be a finite number")
    for flag in flags:
        being.flags[flag]
    for effect in [*removed, *applied]:
        game.engine.world.stacks([being.id], effect)
    for effect, seconds in applied.items():
        game.engine.world.apply_many(_NOBODY, effect, seconds or None)  # It checks the duration.
    if command.position is not None:
        positions(game, commands.Positions.of(moves=[(being.id, command.position)]))
    for need, level in needs.items():
        being.needs[need] = level
    for flag, value in flags.items():
        being.flags[flag] = bool(value)
    if amounts:
        being.change(amounts)
    for effect in removed:
        being.remove_effect(effect)
    for effect, seconds in applied.items():
        being.apply(effect, seconds or None)
    return views.any_being(game.engine, being.id)


def _ids(game: GameState, command: commands.Batch) -> NDArray[np.int64]:
    return np.array([game.id_of(it) if type(it) is str else it for it in command.beings], np.int64)


@_handles
def set_needs(game: GameState, command: commands.SetNeeds) -> None:
    game.engine.world.set_needs(_ids(game, command), command.need, command.values)


@_handles
def change_needs(game: GameState, command: commands.ChangeNeeds) -> None:
    game.engine.world.change_many(_ids(game, command), {command.need: command.values})


@_handles
def write_needs(game: GameState, command: commands.WriteNeeds) -> None:
    world, count = game.engine.world, len(command.blob) // 16
    ids = np.frombuffer(command.blob, "<i8", count)
    values = np.frombuffer(command.blob, "<f8", offset=ids.nbytes)
    if command.adds:
        world.change_many(ids, {command.need: values})
    else:
        world.set_needs(ids, command.need, values)


@_handles
def apply_effect(game: GameState, command: commands.ApplyEffect) -> None:
    game.engine.world.apply_many(_ids(game, command), command.effect, command.duration or None)


@_handles
def remove_effect(game: GameState, command: commands.RemoveEffect) -> dict[str, list[bool]]:
    had = game.engine.world.remove_effect_many(_ids(game, command), command.effect)
    return {"had": had.tolist()}


def _named(game: GameState, which: str | int) -> str:
    if isinstance(which, str):
        return game.engine.entry(which).name
    if (actor := game.engine.by_id.get(game.id_of(which))) is None:
        raise ValueError(f"the being {which} is of the crowd, and has no position")
    return actor.name


@_handles
def positions(game: GameState, command: commands.Positions) -> None:
    """A being that a client moves keeps to its journey. Any other is put there."""
    engine, space = game.engine, game.remote_space
    moves = [(_named(game, it), engine.place_for(to)) for it, to in command.moves]
    if space is None and engine.native.map_size():
        for position in (to for name, to in moves if name in engine.actors):
            engine.native.check_standing(position)
    for name, position in moves:
        if space is not None and name in engine.actors:
            space.report(name, position)
        elif name in engine:
            engine.move(name, position)


@_handles
def report(game: GameState, command: commands.Report) -> None:
    if not isinstance(game.engine.ground, InGame):
        raise Refused(409, "own_space", "This server moves its beings: start it with --space game.")
    game.engine.report(_named(game, command.being), command.arrived)


@_handles
def notify(game: GameState, command: commands.Notify) -> replies.Noticed:
    return {"noticed": game.engine.notify(**vars(command))}


@_handles
def set_mind(game: GameState, command: commands.SetMind) -> None:
    spec = command.spec
    game.engine.set_mind(command.being, None if spec is None else game.minds.of(spec), spec)
    _offer_for(game, spec)


def _offer_for(game: GameState, spec: Spec | None) -> None:
    """A machine turns on the optional skills that it names, but a replay makes no machine."""
    if game.minds.replays and spec and spec.get("machine") is not None:
        game.engine.offer(*skills_in(machine_set(spec["machine"])))


@_handles
def put_vessel(game: GameState, command: commands.PutVessel) -> replies.Loaded:
    name, data, world = command.name, command.data, game.engine.world
    if data.get("name", name) != name:
        raise ValueError(f"the vessel's own name isn't {quote(name)}")
    checked, game.checked = game.checked, None
    loaded = checked[1] if checked and checked[0] is data else stored_vessel(data | {"name": name})
    old = game.engine.vessels.by_name(name)
    if is_in_use := old is not None:
        world.reload(loaded)
    game.uploaded[name] = loaded
    # No body's event tells of a layer that is gone.
    layers = {"layers": list(loaded.layers)} if old is not None and old.layers else {}
    game.feed.add(ViewPart([{"tick": world.tick, "kind": "vessel", "name": name, **layers}]))
    return {"name": name, "reloaded": is_in_use, "warnings": list(map(str, loaded.warnings))}


def purge_marker(command: commands.SaveMemory) -> str | None:
    """The idempotency key that tells a repeat whether a purge has taken its memory.

    The memoir honours the memory's own key, but a purge deletes that too.
    """
    parts = ["memory", command.npc, vars(command)["player"], command.key]
    return None if command.key is None else hashed(json.dumps(parts))


def _details(game: GameState, command: commands.SaveMemory) -> Details:
    return Details(
        at=game.engine.now if command.at is None else datetime.fromisoformat(command.at),
        importance=command.importance,
        key=command.key,
        pinned=command.pinned,
        private=command.private,
        mentions=command.mentions,
        concerns=command.concerns,
    )


def _save(
    game: GameState, command: commands.SaveMemory, save: Callable[[Graph], Memory]
) -> Future[Memory | ValueError]:
    def attempt(graph: Graph) -> Memory | ValueError:
        # A key that was used for another memory, or a full cap, mustn't fail the whole batch.
        try:
            return save(graph)
        except ValueError as error:
            return error

    if (marker := purge_marker(command)) is not None and marker not in game.keys:
        game.keys.keep(marker, "", None, Owners(command.npc, command.players()))
    game.engine.memory.expect(command.npc)
    return game.engine.memory.writer.submit(attempt)


@_handles
def save_interaction(
    game: GameState, command: commands.SaveInteraction
) -> Future[Memory | ValueError]:
    services, it = services_of(game.engine.memory.memoir), command
    given = it.npc, it.player, it.said, it.reply, it.scripted, _details(game, it)
    return _save(game, command, interaction_operation(services, *given))


@_handles
def save_event(game: GameState, command: commands.SaveEvent) -> Future[Memory | ValueError]:
    services, it = services_of(game.engine.memory.memoir), command
    given = it.npc, it.player, it.text, it.speaker, it.origin, it.scripted, _details(game, it)
    return _save(game, command, event_operation(services, *given))


@_handles
def set_persona(game: GameState, command: commands.SetPersona) -> None:
    game.engine.memory.write(command.npc, persona_operation(**vars(command)))


@_handles
def set_lore(game: GameState, command: commands.SetLore) -> Future[bool | ValueError]:
    return game.engine.memory.set_lore(**vars(command))


@_handles
def forget(game: GameState, command: commands.Forget) -> None:
    engine, player, npc, purge = game.engine, command.player, command.npc, command.purge
    is_npc = command.is_npc or game.has_npc(player)
    if purge and npc is None and player in engine.actors and not is_npc:
        engine.remove(player)
    if engine.memory.writer.is_journalled:  # `enliven replay` has no memoir to keep up.
        engine.memory.forget(player, npc, purge=purge, is_npc=is_npc)
    _forget_in_scene(game, player, npc, purge, is_npc)


@_handles
def forgotten(game: GameState, command: commands.Forgotten) -> None:
    memory = game.engine.memory
    if memory.is_own and memory.writer.is_journalled:
        # A zone's own memoir is rebuilt by the replay, and must forget them again.
        if memory.writer.is_replaying:
            memory.forget(command.player, command.npc, purge=command.purge, is_npc=command.is_npc)
        else:
            memory.writer.skip()
    _forget_in_scene(game, command.player, command.npc, command.purge, command.is_npc)


def _forget_in_scene(
    game: GameState, player: str, npc: str | None, purge: bool, is_npc: bool
) -> None:
    game.engine.forget(player, npc, purge)
    if purge:
        game.publish(game.engine.changes())
        game.purge(Purge(player, npc, is_npc))


@_handles
def note_file(game: GameState, command: commands.NoteFile) -> None:
    game.filed[command.name] = command.mark


@_handles
def step(game: GameState, command: commands.Step) -> replies.Tick:
    return {"tick": command.until}


@_handles
def keep_answer(game: GameState, command: commands.KeepAnswer) -> Any:
    return command.answer


@_handles
def settle(game: GameState, command: commands.Settle) -> None:
    game.engine.settle()


@_handles
def define(game: GameState, command: commands.Define) -> None:
    skills = [recipe_of(name, it) for name, it in command.skills.items()]
    kinds = {name: Kind(**it) for name, it in command.kinds.items()}
    game.engine.define(skills, command.minds, command.named, kinds, command.gone)
    game.engine.offer(*command.offered)
    if command.interrupted:
        game.engine.end_changed_runs(command.interrupted)


@_handles
def change_setting(game: GameState, command: commands.ChangeSetting) -> None:
    engine, minds = game.engine, game.minds
    engine.change_setting(command.changes)
    specs = changed_specs(engine, command.changes)
    # All first, since those that share a quest must never have two versions of it.
    for name in specs:
        engine.set_mind(name, None, None)
    for name, spec in specs.items():
        if spec is not None:
            engine.set_mind(name, minds.after_restart(spec, engine), spec)
            _offer_for(game, spec)
    if any(it[0] in ("map", "day") for it in command.changes):
        game.announce_setting()


@_handles
def add_entries(game: GameState, command: commands.AddEntries) -> None:
    for name, spec in additions.add(game.engine, command.entries).items():
        game.engine.set_mind(name, game.minds.after_restart(spec, game.engine), spec)
        _offer_for(game, spec)


@_handles
def transition(game: GameState, command: commands.Transition) -> None:
    game.engine.transition(**vars(command))


@_handles
def edit_data(game: GameState, command: commands.EditData) -> None:
    game.engine.data.edit(**vars(command))


@_handles
def change_world(game: GameState, command: commands.ChangeWorld) -> None:
    redo(game.engine.world, command.method, command.values)


@_handles
def adopt(game: GameState, command: commands.Adopt) -> None:
    game.engine.adopt(**vars(command))


@_handles
def move(game: GameState, command: commands.Move) -> None:
    game.engine.move(command.name, command.position)


@_handles
def remove(game: GameState, command: commands.Remove) -> None:
    game.engine.remove(command.name)


@_handles
def export(game: GameState, command: commands.Export) -> None:
    game.engine.take_out(command.being)


@_handles
def import_being(game: GameState, command: commands.Import) -> None:
    parcel, spec = open_being(base64.b64decode(command.data)), command.spec
    mind = None if spec is None else game.minds.of(spec)
    load_state(game.engine.take_in(parcel, command.position, mind, spec, command.purged))
    _offer_for(game, spec)
