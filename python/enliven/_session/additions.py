"""Gives a saved or running game the beings, things and stock that its scene file has gained.

The scene keeps a list of all that the file has ever placed in it. So an entry is added once, and
whatever has been killed, eaten, sold or removed since stays gone.
"""

import json
import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import Any, TypeAlias

from enliven._memory.npc import persona_operation
from enliven._scene.interface import Engine, Spec
from enliven._scene.layout import Layout
from enliven._scene.setting_changes import warn_if_moved_in
from enliven._skills.positions import Position
from enliven._util.text import listed
from enliven._vessel.vessel import source_of

Entries: TypeAlias = Mapping[str, dict[str, Any]]
"""A scene file's things and beings as JSON data. Each has `stock`, and a new one has the rest."""

_log = logging.getLogger("enliven")


def entries_of(layout: Layout, has_llm: bool, instead: Spec | None) -> Entries:
    vessels = {id(it.vessel): it.vessel for it in layout.beings.values()}
    sources = {key: json.loads(source_of(it)) for key, it in vessels.items()}
    entries: dict[str, dict[str, Any]] = {
        name: vars(it) | {"stock": {}} for name, it in layout.things.items()
    }
    for name, it in layout.beings.items():
        own = {k: vars(it)[k] for k in ("at", "player", "menace", "faction", "schedule", "persona")}
        own |= {"vessel": sources[id(it.vessel)], "needs": it.ranges}
        entries[name] = own | {"spec": it.mind_spec(has_llm, instead), "stock": it.stock}
    return entries


def gained(engine: Engine, entries: Entries | None) -> Entries:
    """Those that are new to the scene, and the `stock` of those that have more than ever before.

    A scene with no list can't tell what is new from what has gone, so it only begins one.
    """
    placed, found = engine.placed, {}
    for name, it in (entries or {}).items():
        if placed is not None and name not in placed:
            found[name] = it
        elif placed is None or _increase(it["stock"], placed[name]):
            found[name] = {"stock": it["stock"]}
    return found


def _increase(stock: Mapping[str, int], had: Mapping[str, int]) -> dict[str, int]:
    return {kind: more for kind, it in stock.items() if (more := it - had.get(kind, 0)) > 0}


def warn_of_dropped(engine: Engine, entries: Entries | None) -> None:
    """They may be in the middle of a quest, so it is for the game to remove them."""
    dropped = () if entries is None else (it for it in engine.placed or () if it not in entries)
    if names := [it for it in dropped if it in engine.actors]:
        _log.warning(
            "the scene file no longer has these, which stay in the game: %s", listed(names)
        )


def specs_in(engine: Engine, entries: Entries) -> dict[str, Spec]:
    """The minds of the beings that `add` would add, to be checked first."""
    return {k: it["spec"] for k, it in entries.items() if it.get("spec") and _is_free(engine, k)}


def in_use(engine: Engine, names: Iterable[str]) -> list[str]:
    """Those of a file's names under which no other zone may add anything."""

    def is_games_thing(name: str) -> bool:
        if engine.placed is None or name in engine.placed or name not in engine.things:
            return False
        return not (engine.native.is_signpost(name) or _is_made_up(name, engine.things[name].kind))

    return [it for it in names if it in engine.actors or is_games_thing(it)]


def clashes(engine: Engine, entries: Iterable[str]) -> list[str]:
    """The names of new entries, in any copy, that something other than a being already has."""
    new = () if engine.placed is None else (it for it in entries if it not in engine.placed)
    names = (it + suffix for it in new for suffix, _ in engine.terrain.each_copy())
    return [it for it in names if not (_is_free(engine, it) or it in engine.actors)]


def located(
    engine: Engine,
    entries: Entries,
    is_here: Callable[[str, Position], bool] = lambda *_: True,
    clashing: Collection[str] = (),
) -> Entries:
    """Gives each new one its `spots`, which are for `add`. `clashing` are all zones' `clashes`.

    The game's plane may be smaller than the file's now is, or have a wall there. A being whose name
    a thing has is left out, so it stays new, and a load after the thing has gone adds it.
    """
    beings = {name: it for name, it in entries.items() if "vessel" in it}
    found, outside, waiting = dict(entries), [], []
    held = {*clashing, *clashes(engine, beings)}
    for name, it in ((name, it) for name, it in entries.items() if "at" in it):
        copies = (name + suffix for suffix, _ in engine.terrain.each_copy())
        if (own := [copy for copy in copies if copy in held] if held else []) and name in beings:
            waiting.append(name)
            del found[name]
            continue
        (x, y, *height), spots = it["at"], []
        for suffix, offset in islice(engine.terrain.each_copy(), 1 if it.get("player") else None):
            wanted = (x + offset[0], y + offset[1], *height)
            at: Position = tuple(engine.native.bound(wanted))
            if is_here(name + suffix, at):
                outside += [name + suffix] * (at[:2] != wanted[:2])
                at = tuple(engine.native.out_of_walls(at)) if "vessel" in it else at
                spots.append((suffix, offset, at))
        found[name] = it | {"spots": spots} | ({"clashes": own} if own else {})
    if waiting:
        cause = "these new beings aren't added while things have their names. Rename them: %s"
        _log.warning(cause, listed(waiting))
    warn_if_moved_in(outside)
    return found


def beings_in(entries: Entries) -> list[str]:
    """The names of the new beings in what `located` gave."""
    return [k + spot[0] for k, it in entries.items() if "vessel" in it for spot in it["spots"]]


def add(engine: Engine, entries: Entries) -> dict[str, Spec]:
    """Takes what `located` gave. Returns the minds that the caller is to give the new beings."""
    stock: list[tuple[str, str, int]] = []
    specs: dict[str, Spec] = {}
    for name, it in entries.items():
        holders: list[str] = []
        if "vessel" in it:
            holders = _add_beings(engine, name, it)
            specs |= {being: it["spec"] for being in holders if it["spec"]}
        elif "kind" in it:
            _add_things(engine, name, it)
        elif engine.placed is not None:
            copies = (engine.actors.get(name + suffix) for suffix, _ in engine.terrain.each_copy())
            holders = [actor.name for actor in copies if actor and not actor.dead]
        more = _increase(it["stock"], (engine.placed or {}).get(name, {}))
        stock += [(holder, *stack) for holder in holders for stack in more.items()]
    # Last, so that the names that these are given can't be ones that the file uses.
    engine.hand_out(stock)
    engine.note_placed({name: it["stock"] for name, it in entries.items()})
    return specs


def _is_free(engine: Engine, name: str) -> bool:
    return name not in engine and name not in engine.world


def _add_beings(engine: Engine, name: str, entry: dict[str, Any]) -> list[str]:
    """One of the same name that the game has spawned is taken to be it."""
    if not (spots := [it for it in entry["spots"] if _is_free(engine, name + it[0])]):
        return []
    source, vessels = entry["vessel"], engine.vessels
    saved = vessels.by_name(source["name"]) if source.get("name") else None
    vessel = saved or vessels.referred_to(source)
    template = engine.being_template(
        vessel, entry["player"], entry["menace"], None, entry["needs"], entry["faction"]
    )
    engine.populate([template], [(0, name + suffix, at) for suffix, _, at in spots])
    for suffix, offset, _ in spots:
        if entry["schedule"]:
            engine.society.follow(name + suffix, entry["schedule"], suffix=suffix, offset=offset)
        if entry["persona"]:
            engine.memory.write(name + suffix, persona_operation(name + suffix, **entry["persona"]))
    return [name + it[0] for it in spots]


def _add_things(engine: Engine, name: str, entry: dict[str, Any]) -> None:
    """The same, unless the scene made that name up for another thing. Then this gets one too."""
    kind, property, rows, renamed = entry["kind"], entry["property"], [], []
    clashing, spots = set(entry.get("clashes", ())), {it[0]: it[2] for it in entry["spots"]}
    for suffix, _ in engine.terrain.each_copy():
        own, at = name + suffix, spots.get(suffix)
        if (other := engine.things.get(own)) is None:
            is_another = is_made_up = own in clashing
        else:
            is_another = not engine.is_from_setting(name, own)
            is_made_up = _is_made_up(own, other.kind)
        if is_another:
            engine.note_own_name(own, "")
        if at and is_another and is_made_up:
            renamed.append((own, at))
        elif at and _is_free(engine, own):
            rows.append((0, own, at))
    original = name, entry["at"][:2]
    engine.populate([{"thing": {"kind": kind, "property": property, "original": original}}], rows)
    for own, at in renamed:
        engine.note_own_name(own, engine.native.place(kind, None, at, None, property))
    engine.society.offer_for(kind, property)


def _is_made_up(name: str, kind: str) -> bool:
    return re.fullmatch(rf"{re.escape(kind)}-\d+", name) is not None
