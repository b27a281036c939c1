"""Has a scene drop what it holds of a player, beside its memoir. It goes by the record alone.

A restored scene or an arriving being is put through the purges that it has missed. The memoir has
only their hashes, so it is asked about every string of the save that could be a player's id.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from enliven._codes import EventKind
from enliven._memory.purges import Purges
from enliven._memory.stores.metadata import concerns_of
from enliven._memory.stores.store import Record
from enliven._scene.events import Ending
from enliven._scene.saves.saving import saved_events
from enliven._scene.state import SceneState
from enliven._util.json_data import valid_unicode

_Event = TypeVar("_Event")
_FORGOTTEN = {"reason": "forgotten", "message": "You have forgotten what this was for."}


def forget(scene: SceneState, player: str, npc: str | None, purge: bool = False) -> None:
    """Has one being, or all, forget what it has seen, noted and been told of the player.

    A purge also takes the skills under way and the undelivered events that concern them, and what
    their own being holds. That being stays, as does an NPC that merely has the same name.
    """
    native = scene.native
    if purge:
        scene.memory.note_applied(player, npc)
        native.settle()
    is_whole = purge and npc is None and player in scene.players
    if purge:
        _interrupt(scene, player, npc, is_whole)
    native.forget_lines(player, npc)
    _forget(scene, player, npc, is_whole)
    if purge:
        _purge_events(scene, player, npc)
        if npc is not None:
            native.purge_told(player, npc)
        else:
            _purge_own(scene, player)
            _drop_name(scene, player)


def _purge_from(scene: SceneState, npc: str, player: str) -> None:
    """A purge of only what one being has brought into the scene."""
    if npc == player and player not in scene.players:
        return
    _interrupt(scene, player, npc, True)
    _forget(scene, player, npc, True)
    _purge_events(scene, player, npc)
    if npc == player:
        _purge_own(scene, player)


def _forget(scene: SceneState, player: str, npc: str | None, includes_own: bool) -> None:
    scene.native.forget(player, npc, includes_own)
    scene.sentences.forget(player, npc)
    for name, actor in list(scene.actors.held.items()):
        if actor.controller and npc in (None, name) and (includes_own or name != player):
            actor.controller.forget(player)


def _interrupt(scene: SceneState, player: str, npc: str | None, includes_own: bool) -> None:
    scene.native.interrupt_for(player, npc, includes_own)
    for number, name in scene.native.queries():
        is_chosen = npc in (None, name) and (includes_own or name != player)
        if is_chosen and number in scene.memory.queries:
            scene.memory.purge_answer(number, player)


def purged_event(event: _Event, player: str, npc: str | None, is_gone: bool) -> _Event | None:
    """The end of a skill stays without its contents, since the game may be waiting for it.

    It serves any dataclass with a `SceneEvent`'s fields. `is_gone` is said of the player's being.
    """
    it: Any = event
    target = (it.arguments or {}).get("targetId")
    if player not in it.concerns or npc not in (None, it.name, it.to, target):
        return event
    if it.kind != EventKind.SKILL_ENDED or (it.name == player and is_gone):
        return None
    result = None if it.cause == Ending.DONE else dict(_FORGOTTEN)
    concerns = tuple(name for name in it.concerns if name != player)
    emptied: _Event = replace(it, arguments={}, result=result, concerns=concerns)
    return emptied


def _purge_events(scene: SceneState, player: str, npc: str | None) -> None:
    is_gone = player not in scene.actors
    for part in scene.events.parts:
        part.purge(lambda it: purged_event(it, player, npc, is_gone))


def _purge_own(scene: SceneState, player: str) -> None:
    """All that their own being holds."""
    if player in scene.memory.avatars or (player in scene.players and player not in scene.actors):
        scene.native.purge_own(player)


def _drop_name(scene: SceneState, player: str) -> None:
    """Unless their being is still in the scene."""
    if player not in scene.actors and player in scene.players:
        scene.memory.drop_player(player)
    scene.native.drop_name(player)


def _strings(data: Any) -> Iterator[str]:
    waiting = [data]
    while waiting:
        if isinstance(it := waiting.pop(), str):
            yield valid_unicode(it)
        elif isinstance(it, dict):
            waiting += [*it, *it.values()]
        elif isinstance(it, list | tuple):
            waiting += it


def ids_in(scene: SceneState) -> set[str]:
    """Every text in it that could be a player's id."""
    held = [it.controller.save() for it in scene.actors.held.values() if it.controller]
    events = [
        it["concerns"]
        for part in saved_events(scene.events.parts)
        for it in part
        if isinstance(it, dict)
    ]
    return {
        *scene.native.all_names(),
        *_strings(json.loads(json.dumps([held, events], default=dict))),
    }


def catch_up_with_purges(scene: SceneState, forget: Callable[[], None]) -> None:
    """For a restored scene, and for purges by another process. It waits for the memoir.

    `forget` puts the scene through those in `memory.forgotten`.
    """
    memory = scene.memory
    if not memory.given:
        return
    record = memory.purges(memory.purged)
    forget()
    if record.entries:
        ids = ids_in(scene).union(_strings(list(memory.applied)))
        found = Counter(record.among(ids, ids))
        memory.forgotten += [(*it, True) for it in found - memory.applied]
        forget()
        memory.applied -= found
    memory.purged = record.last


def purges_in(record: Purges, data: dict[str, Any], memories: bytes) -> list[str]:
    """The players in an exported being, once for each time that they have been purged."""
    if not record.entries:
        return []
    ids = set(_strings(data))
    for player, records in json.loads(memories or b"[]"):
        ids.update([player] if player else [], *(concerns_of(Record(*it)) for it in records))
    return [player for player, _ in record.among(ids, [data["actor"]["name"]])]


def missed_purges(record: Purges, data: dict[str, Any], memories: bytes) -> list[str]:
    """Counts are compared, and not times, since the being may come from another memoir."""
    return list(Counter(purges_in(record, data, memories)) - Counter(data.get("purges", ())))


def purge_arrival(scene: SceneState, npc: str, players: list[str], known: set[str]) -> None:
    """`known` are the players that the scene had before the being came."""
    for player in players:
        _purge_from(scene, npc, player)
        if scene.memory.is_own:
            scene.memory.purge_from(npc, player)
        if player not in known:
            _drop_name(scene, player)
