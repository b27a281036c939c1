"""Gives a saved or running scene what its declared setting now has that it didn't before.

The scene keeps a hash of each part as it was last declared. So a part that is declared as it was
doesn't undo what the game has done since, such as locking a door or making peace.
"""

import base64
import hashlib
import json
import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from enliven._maps import Map
from enliven._memory.npc import persona_operation
from enliven._scene.setting import MOST_FACTIONS, Setting
from enliven._scene.society import Society
from enliven._scene.state import SceneState
from enliven._scene.terrain import doors_of
from enliven._util.compression import compressed, decompressed
from enliven._util.text import quote

Marks: TypeAlias = dict[str, dict[str, str]]
"""By a part's noun and then its name, which is empty for the map and the day."""
Change: TypeAlias = tuple[str, str, str | None, Any]
"""A part's noun and name, its new hash, and its value as JSON data."""

MACHINE = "machine of"
"""The noun of a change that is left to the session, which makes the minds."""
IN_MEMOIR = ("lore", "persona of")
_PLACED = "placed"
"""The noun of the marks that only list a layout's beings, and those things that no save takes."""

_log = logging.getLogger("enliven")


def _hash(value: object, more: bytes = b"") -> str | None:
    text = json.dumps(value, sort_keys=True).encode()
    return hashlib.blake2b(text + more, digest_size=8).hexdigest() if value else None


def _packed(map: Map) -> dict[str, Any]:
    tiles = base64.b64encode(compressed(lambda: [map.tiles.tobytes()])).decode()
    return {"width": map.width, "tile": map.tile, "tiles": tiles, "doors": doors_of(map)}


def _parts(setting: Setting) -> Iterator[tuple[str, str, str | None, Callable[[], Any]]]:
    """In the order in which they must be applied. The map is packed only if it is needed."""

    def part(noun: str, name: str, value: Any, compared: Any) -> Any:
        return noun, name, _hash(compared), lambda: value

    if (map := setting.map) is not None:
        mark = _hash([map.width, map.tile, doors_of(map)], map.tiles.tobytes())
        yield "map", "", mark, partial(_packed, map)
    if setting.day is not None:
        yield part("day", "", setting.day, setting.day)
    for name, faction in setting.factions.items():
        yield part("faction", name, faction, faction)
    for name, thing in setting.fixed_things.items():
        yield part("thing", name, thing, thing["at"])
    for name, price in setting.prices.items():
        yield part("price of", name, price, price is not None and [price])
    for name, (own, entries) in setting.beings.items():
        yield part("faction of", name, own, own)
        yield part("schedule of", name, entries, entries)
    for title, page in (setting.lore or {}).items():
        yield part("lore", title, page, page)
    for name, persona in setting.personas.items():
        yield part("persona of", name, persona, persona)
    for name, machine in setting.machines.items():
        # The order of its transitions counts, so its keys aren't sorted.
        yield part(MACHINE, name, machine, machine and json.dumps(machine))


def marks_of(setting: Setting) -> Marks:
    marks: Marks = {}
    for noun, name, mark, _ in _parts(setting):
        if mark is not None:
            marks.setdefault(noun, {})[name] = mark
    if placed := _placed(setting):
        marks[_PLACED] = dict.fromkeys(placed, "")
    return marks


def _placed(setting: Setting) -> list[str]:
    return [*setting.beings, *(it for it in setting.prices if it not in setting.fixed_things)]


def warn_of_new_entries(setting: Setting, marks: Marks) -> None:
    """Names the beings and things that the file has gained since the save's game began, once."""
    if _PLACED in marks and (new := [it for it in _placed(setting) if it not in marks[_PLACED]]):
        cause = "only a new game gets these from the scene file, so add them to the loaded one: %s"
        _log.warning(cause, _listed(new))
        marks[_PLACED] |= dict.fromkeys(new, "")


def _listed(names: list[str]) -> str:
    return ", ".join(map(quote, names[:10])) + f" and {len(names) - 10:,} more" * (len(names) > 10)


def _outside(scene: SceneState, map: Map, moved: Collection[str]) -> list[str]:
    """The beings, and the things on the ground, that a smaller map has no room for."""
    width, height = map.width * map.tile, map.height * map.tile
    columns, rows, tile = scene.native.map_size() or (math.inf, math.inf, 1)
    is_smaller = width < columns * tile or height < rows * tile
    if not is_smaller or scene.terrain.copies.total > 1 or scene.size is None:
        return []
    lying = (name for name, it in scene.things.items() if not it.holder and name not in moved)
    places = ((name, scene.native.position(name)) for name in (*lying, *scene.actors))
    return [name for name, (x, y, *_) in places if not (0 <= x < width and 0 <= y < height)]


def changes_in(setting: Setting, marks: Mapping[str, Mapping[str, str]]) -> list[Change]:
    """Its parts that aren't as those `marks` say, after the pages that it no longer has."""
    pages = marks.get("lore", {}) if setting.lore is None else setting.lore
    gone: list[Change] = [
        ("lore", title, None, None) for title in marks.get("lore", ()) if title not in pages
    ]
    return gone + [
        (noun, name, mark, value())
        for noun, name, mark, value in _parts(setting)
        if mark != marks.get(noun, {}).get(name)
    ]


def apply(scene: SceneState, society: Society, changes: list[Change]) -> None:
    """If it raises, nothing has changed."""
    native, terrain = scene.native, scene.terrain
    factions = {name: it for noun, name, _, it in changes if noun == "faction"}
    if len(factions.keys() | society.factions) > MOST_FACTIONS:
        raise ValueError(f"a scene has at most {MOST_FACTIONS} factions, with those that it had")
    for it in (it for noun, _, _, it in changes if noun == "map"):
        tiles = np.frombuffer(decompressed(base64.b64decode(it["tiles"])), np.uint8)
        map = Map(tiles.reshape(-1, it["width"]), it["tile"])
        outside = _outside(scene, map, {name for noun, name, _, _ in changes if noun == "thing"})
        terrain.replace(map, it["doors"])
        if outside:
            _log.warning("these were outside the new map, and are moved in: %s", _listed(outside))
    if factions:
        native.define_factions([{"name": name, **it} for name, it in factions.items()])
    for noun, name, mark, value in changes:
        if noun == "day":
            scene.memory.change_day(value)
            scene.definitions.offer(["wakeAt"])
        elif noun == "lore":
            scene.memory.set_lore(name, **value or {"text": None}).add_done_callback(_log_if_full)
        is_copied = name and noun not in ("faction", "lore", MACHINE)
        for suffix, offset in terrain.each_copy() if is_copied else ():
            if noun == "thing":
                _put(scene, society, name, suffix, offset, value)
            elif noun == "price of":
                _set_price(scene, society, name + suffix, value)
            elif name + suffix not in scene.actors:
                continue
            elif noun == "faction of":
                native.set_faction(name + suffix, value)
            elif noun == "persona of":
                traits = value or dict.fromkeys(("archetype", "tone", "description"), "")
                scene.memory.write(name + suffix, persona_operation(name + suffix, **traits))
            else:
                society.follow(name + suffix, value, suffix=suffix, offset=offset)
        marks = scene.marks.setdefault(noun, {})
        marks.pop(name, None) if mark is None else marks.update({name: mark})


def _log_if_full(done: Future[bool | ValueError]) -> None:
    if isinstance(error := done.result(), ValueError):
        _log.error("%s", error)


def _set_price(scene: SceneState, society: Society, name: str, price: int | None) -> None:
    if (thing := scene.things.get(name)) is not None:
        scene.native.set_property(name, property := scene.native.property(name) | {"price": price})
        society.offer_for(thing.kind, property)


def _put(
    scene: SceneState,
    society: Society,
    name: str,
    suffix: str,
    offset: tuple[float, float],
    thing: dict[str, Any],
) -> None:
    """Adds a thing that can't be carried, or moves it."""
    (x, y, *height), native = thing["at"], scene.native
    at = native.bound((x + offset[0], y + offset[1], *height))
    if name + suffix in scene.things:
        native.relocate(name + suffix, at)
    elif name + suffix not in scene.actors:
        template = {
            "kind": thing["kind"],
            "property": thing["property"],
            "original": (name, (x, y)),
        }
        native.populate([{"thing": template}], [(0, name + suffix, at)])
        society.offer_for(thing["kind"], thing["property"])
