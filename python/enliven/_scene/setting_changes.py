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
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from enliven._maps import FLOOR, WALL, Map
from enliven._maps.regions import regions, successors
from enliven._memory.npc import persona_operation
from enliven._scene.setting import MOST_FACTIONS, Setting
from enliven._scene.society import Society
from enliven._scene.state import SceneState
from enliven._scene.terrain import doors_of
from enliven._util.compression import compressed, decompressed
from enliven._util.text import listed

Marks: TypeAlias = dict[str, dict[str, str]]
"""By a part's noun and then its name, which is empty for the map and the day."""
Change: TypeAlias = tuple[str, str, str | None, Any]
"""A part's noun and name, its new hash, and its value as JSON data. A thing's may be `None`."""

MACHINE = "machine of"
"""The noun of a change that is left to the session, which makes the minds."""
NAME = "name of"
"""Marks the thing entries whose names other things had. In place of a hash it has the name that
the entry's own thing got, which is empty if this scene has none."""
IN_MEMOIR = ("lore", "persona of")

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
    return marks


def warn_if_moved_in(names: list[str]) -> None:
    if names:
        _log.warning("these were outside the scene, and are moved in: %s", listed(names))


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


def _points(scene: SceneState) -> NDArray[np.float64]:
    """Of all the beings, unless the game's own space has them."""
    if scene.size is None:
        return np.empty((0, 2))
    return scene.native.points(scene.native.being_ids(True)).reshape(-1, 2)


def _shut_in(scene: SceneState, old: Map | None, was_at: NDArray[np.float64]) -> list[str]:
    """The beings that have no path to the largest part of the region that they were in."""
    if not len(was_at) or (new := scene.terrain.map) is None:
        return []
    old = old or Map(np.full((1, 1), FLOOR, np.uint8), new.tile)
    is_alike = (old.tile, old.tiles.shape) == (new.tile, new.tiles.shape)
    if is_alike and not (new.tiles[old.tiles != WALL] == WALL).any():
        return []

    def cells(metres: NDArray[Any], map: Map, axis: int) -> NDArray[np.int64]:
        return np.asarray(metres // map.tile, np.int64).clip(0, map.tiles.shape[axis] - 1)

    def at(numbers: NDArray[np.int32], map: Map, points: NDArray[Any]) -> NDArray[np.int32]:
        return numbers[cells(points[:, 1], map, 0), cells(points[:, 0], map, 1)]

    before, after = regions(old.tiles), regions(new.tiles)
    centres = (cells((np.arange(n) + 0.5) * new.tile, old, k) for k, n in enumerate(after.shape))
    main = successors(before[np.ix_(*centres)], after, int(before.max()))[at(before, old, was_at)]
    is_shut_in = (main > 0) & (main != at(after, new, _points(scene)))
    return list(compress(scene.native.being_names(True), is_shut_in))


def _uncover_things(scene: SceneState, old: Map | None) -> None:
    """Puts what can be carried on the nearest floor, if a new wall is where it lay."""
    if scene.size is None or (new := scene.terrain.map) is None:
        return

    def cell(map: Map, x: float, y: float) -> tuple[int, int]:
        return min(int(y // map.tile), map.height - 1), min(int(x // map.tile), map.width - 1)

    for name in [k for k, it in scene.things.items() if not it.holder and it.traits.portable]:
        x, y, *_ = scene.native.position(name)
        if new.tiles[cell(new, x, y)] == WALL and not (old and old.tiles[cell(old, x, y)] == WALL):
            scene.native.relocate(name, scene.native.out_of_walls((x, y)))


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
        old, was_at = terrain.map, _points(scene)
        terrain.replace(map, it["doors"])
        _uncover_things(scene, old)
        warn_if_moved_in(outside)
        if shut_in := _shut_in(scene, old, was_at):
            cause = "the new map has walled these off from most of where they could go: %s"
            _log.warning(cause, listed(shut_in))
    if factions:
        native.define_factions([{"name": name, **it} for name, it in factions.items()])
    scheduled = set(_texts([it for noun, _, _, it in changes if noun == "schedule of"]))
    for noun, name, mark, value in changes:
        if noun == "day":
            scene.memory.change_day(value)
            scene.definitions.offer(["wakeAt"])
        elif noun == "lore":
            page, suffixes = value or {"text": None}, (it for it, _ in terrain.each_copy())
            scene.memory.set_lore(name, **page, suffixes=suffixes).add_done_callback(_log_if_full)
        is_copied = name and noun not in ("faction", "lore", MACHINE)
        # A thing that already has a new entry's name is another one.
        is_new = scene.placed is not None and name not in scene.placed
        for suffix, offset in terrain.each_copy() if is_copied else ():
            own = scene.marks.get(NAME, {}).get(name + suffix, name + suffix)
            if noun == "thing":
                if (thing := scene.things.get(own)) is not None:
                    is_wanted = not (is_new or thing.traits.portable)
                    if is_new:
                        scene.marks.setdefault(NAME, {})[own] = ""
                else:
                    # With no list of what was placed, only a schedule shows that it wasn't removed.
                    is_wanted = name in scheduled if scene.placed is None else is_new
                if is_wanted and value is not None:  # Another zone may have used its name.
                    _put(scene, society, name, own, offset, value)
            elif noun == "price of":
                if not is_new:
                    _set_price(scene, society, own, value)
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


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        for it in data.values() if isinstance(data, dict) else data:
            yield from _texts(it)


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
    own: str,
    offset: tuple[float, float],
    thing: dict[str, Any],
) -> None:
    """Adds a thing that can't be carried, or moves it. `name` is its entry's."""
    (x, y, *height), native = thing["at"], scene.native
    at = native.bound((x + offset[0], y + offset[1], *height))
    if own in scene.things:
        native.relocate(own, at)
    elif own not in scene.actors:
        template = {
            "kind": thing["kind"],
            "property": thing["property"],
            "original": (name, (x, y)),
        }
        native.populate([{"thing": template}], [(0, own, at)])
        society.offer_for(thing["kind"], thing["property"])
