"""Opens a scene's snapshot or an exported being, if its parts fit together.

A checksum catches damage, but not a file that a tool has edited and sealed again.
"""

import json
import sqlite3
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

from enliven._codes import EventKind
from enliven._errors import SnapshotError
from enliven._memory.arguments import Moment, json_text
from enliven._memory.stores.sqlite import connect, migrate
from enliven._memory.stores.store import FIELDS, MemoirError, Record
from enliven._scene.saves import formats
from enliven._scene.saves.formats import Unsound
from enliven._scene.saves.records_1 import pair_of
from enliven._scene.space import BEINGS
from enliven._skills.arguments import is_name
from enliven._skills.rules import Rules
from enliven._skills.things import Kind
from enliven._util.text import quote
from enliven._world import World
from enliven._world.envelope import BEING, SCENE, Contents

_SLOT, _SLOT_BYTES = 2**32 - 1, 4
_RECORDS = f"SELECT scope, {FIELDS} FROM records ORDER BY scope"


@contextmanager
def _refusing(noun: str) -> Iterator[None]:
    try:
        yield
    except Unsound as fault:
        raise SnapshotError(f"the {noun} is damaged: {fault}") from None


@contextmanager
def _making(place: str) -> Iterator[None]:
    """For what has checks of its own."""
    try:
        yield
    except (TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise Unsound(f"{place}: {error!s:.200}") from None


def _ensure(holds: object, place: str, name: object, fault: str) -> None:
    if not holds:
        raise Unsound(f"{place}: {quote(name) if isinstance(name, str) else name} {fault}")


def _once_each(place: str, keys: Iterable[object]) -> None:
    seen = set()
    for key in keys:
        _ensure(key not in seen, place, key, "is there twice")
        seen.add(key)


def open_scene(snapshot: object, most: int | None = None) -> Contents:
    saved = SCENE.unpack(snapshot, most)
    data = saved.data
    with _refusing(SCENE.noun):
        (formats.SCENE if "format" in data else formats.SCENE_1).check(data)
        _check_shared(data, data["pilots"])
        if "format" not in data:
            _check_scene_1(saved)
        for number, part in enumerate(data["events"]):
            rows = formats.SCENE_EVENTS if isinstance(part[0], dict) else formats.BODY_EVENTS
            rows.check(part, "events", number)
        with _making("rules"):
            Rules(**data["rules"])
        with _making("start"):
            Moment(*data["start"]).datetime()
        if saved.memoir:
            _check_memoir(saved.memoir)
    return saved


def _check_scene_1(saved: Contents) -> None:
    data = saved.data
    _check_cast(data, data["actors"], data["things"], data["talks"])
    actors = {it["name"]: it for it in data["actors"]}
    _check_ground(data, actors)
    _check_talks(data["talks"], actors)
    for name in data["minds"]:
        _ensure(name in actors, "minds", name, "is no being")
    _once_each("actors", (it["id"] for it in data["actors"]))
    for name, it in actors.items():
        is_near = _SLOT_BYTES * (it["id"] & _SLOT) < len(saved.world)
        _ensure(is_near, "actors", name, "was never in the world")
    for it in data["runs"]:
        _ensure(it["number"] <= data["counts"][0], "runs", it["number"], "has yet to be called")


def check_world(saved: Contents, world: World) -> None:
    """The rest of `open_scene`, once the world is there."""
    data, states, cues = saved.data, len(world.state_names), len(world.cue_names)
    with _refusing(SCENE.noun):
        actors = [] if "format" in data else data["actors"]
        for it in actors[:1]:
            _ensure(world.vessels, "actors", it["name"], "was never in the world")
        # One that has been despawned stays until its event is dealt with.
        if data["size"] and (gone := [it for it in actors if it["id"] not in world]):
            events = World.restore(saved.world).advance(0).array
            leaving = set(events["being"][events["kind"] == EventKind.DESPAWNED.code].tolist())
            for it in gone:
                _ensure(it["id"] in leaving, "actors", it["name"], "isn't in the world")
        for number, part in enumerate(data["events"]):
            for _, _, state, previous, cue, *_ in () if isinstance(part[0], dict) else part:
                is_named = max(state, previous) < states and cue < cues
                _ensure(is_named, "events", number, "has a state or a cue that the world lacks")


def open_being(exported: object) -> Contents:
    parcel = BEING.unpack(exported)
    if not (data := parcel.data):
        return parcel
    with _refusing(BEING.noun):
        (formats.BEING if "format" in data else formats.BEING_1).check(data)
        _ensure(is_name(name := data["actor"]["name"]), "actor", name, "can't be a name")
        _check_shared(data, {name: data["pilot"]})
        if "format" not in data:
            _check_being_1(data)
        if parcel.memoir:
            with _making("memories"):
                formats.MEMORIES.check(scopes := json.loads(parcel.memoir), "memories")
            _once_each("memories", (player or "" for player, _ in scopes))
            for _, records in scopes:
                _check_scope(records)
    return parcel


def _check_being_1(data: dict[str, Any]) -> None:
    name, talks = data["actor"]["name"], {pair_of(*it["pair"]): it for it in data["talks"]}
    _check_cast(data, [data["actor"]], [[*it, name] for it in data["things"]], talks)
    for pair, it in talks.items():
        is_over = it["over"] and not (it["engaged"] or it["speaking"])
        _ensure(is_over and name in it["pair"], "talks", pair, "isn't one that it has ended")
    if (leg := data["leg"]) and leg[3]:
        _ensure(0 <= data["tick"] - leg[2] <= 2**62, "leg", leg[2], "isn't a tick in its past")


def _check_cast(
    data: dict[str, Any], actors: list[Any], things: list[Any], talks: Container[str]
) -> None:
    """What a scene and an exported being both have in format 1."""
    names = [*(it["name"] for it in actors), *(it[0] for it in things)]
    _once_each("actors and things", names)
    for name in names:
        _ensure(is_name(name), "actors and things", name, "can't be a name")
    for name, kind, *_ in things:
        _ensure(kind in data["kinds"], "things", name, "is of an unknown kind")
    _once_each("carried", (thing for it in actors for thing in it["carried"]))
    carried = {(thing, it["name"]) for it in actors for thing in it["carried"]}
    for name, _ in sorted(carried ^ {(it[0], it[4]) for it in things if it[4] is not None}):
        _ensure(False, "things", name, "and its holder disagree")

    _once_each("runs", (it["number"] for it in data["runs"]))
    _once_each("actors' runs", (run for it in actors for run in it["runs"]))
    runs = {it["number"]: it for it in data["runs"]}
    owned = {(run, it["name"]) for it in actors for run in it["runs"]}
    for number, _ in sorted(owned ^ {(number, it["actor"]) for number, it in runs.items()}):
        _ensure(False, "runs", number, "and its being disagree")
    for it in actors:
        held = [run for run in (it["run"], it["queued"]) if run is not None]
        _ensure(set(held) <= set(it["runs"]), "actors", it["name"], "is in a run that it lacks")
        is_behind = it["queued"] is None or it["run"] not in (None, it["queued"])
        _ensure(is_behind, "actors", it["name"], "has a run that is queued behind no other")
    for number, it in runs.items():
        for kind, step in it["steps"]:
            formats.STEPS[kind].check(step, "runs", number, kind)
    for number, _ in data["answers"]:
        _ensure(number in runs, "answers", number, "is no run")
    beings = {it["name"] for it in actors}
    known: dict[str, Container[Any]] = {"run": runs, "talk": talks}
    for _, (kind, which) in data["timers"]:
        _ensure(which in known.get(kind, beings), f"timers: {kind}", which, "isn't there")


def _check_ground(data: dict[str, Any], actors: dict[str, Any]) -> None:
    _once_each("ground", (it[0] for it in data["ground"]))
    loose = {it[0] for it in data["things"] if it[4] is None}
    for name, layer, _, position, journey in data["ground"]:
        _ensure(name in (actors if layer == BEINGS else loose), "ground", name, "can't be there")
        if journey and data["size"] is None:
            formats.GAME_JOURNEY.check(journey, "ground", name)
        elif journey:
            formats.LEG.check([position, *journey], "ground", name)
    # A game's own space may have raised when it was told of one.
    if data["size"] is not None:
        for name in sorted({*actors, *loose} - {it[0] for it in data["ground"]}):
            _ensure(False, "ground", name, "is missing")


def _check_talks(talks: dict[str, Any], actors: dict[str, Any]) -> None:
    partners = set()
    for pair, it in talks.items():
        one, other = it["pair"]
        _ensure(pair == pair_of(one, other), "talks", pair, "is another pair's")
        has_hearer = it["engaged"] and it["turn"] in it["pair"]
        _ensure(has_hearer or not it["speaking"], "talks", pair, "has a line for nobody")
        partners |= {(one, other), (other, one)} if it["engaged"] else set()
    claimed = {(name, it["partner"]) for name, it in actors.items() if it["partner"] is not None}
    for name, _ in sorted(partners ^ claimed):
        _ensure(False, "talks", name, "and its partner disagree")


def _check_shared(data: dict[str, Any], pilots: dict[str, Any]) -> None:
    """What a scene and an exported being both have, in any format."""
    for name, it in data["kinds"].items():
        _ensure(is_name(name), "kinds", name, "can't be a name")
        with _making(f"kinds: {quote(name)}"):
            Kind(**it)
    for _, answer in data["answers"]:
        with _making("answers"):
            json_text(answer, "an answer")
    for name, controller in pilots.items():
        if controller and (controller := controller.get("inner", controller))["kind"] == "llm":
            _check_llm(name, controller)


def _check_llm(name: str, controller: dict[str, Any]) -> None:
    for _, calls, _, results, *_ in (
        it for turns in controller["history"].values() for it in turns
    ):
        is_whole = len(calls) == len(results) and all("accepted" in it for it in results)
        _ensure(is_whole, "pilots", name, "has a call with no result")
    if plan := controller["plan"]:
        turns = controller["history"].get(plan["player"])
        _ensure(turns, "pilots", name, "has a plan from no reply")
        least, most = plan["run"] is not None, len(turns[-1][3])
        _ensure(least <= plan["next"] <= most, "pilots", name, "is at a step that its plan lacks")


def _check_scope(rows: list[Any]) -> None:
    records = [Record(*it) for it in rows]
    _once_each("memories", (it.id for it in records))
    facts = {it.id for it in records if it.kind == "fact"}
    pages = {it.owner for it in records if it.kind == "passage"}
    for it in records:
        with _making(f"memories: {it.id}"):
            Moment(it.at, it.offset).datetime()
            if it.kind == "note":
                json.loads(it.text)
            formats.EXTRA.check(extra := json.loads(it.extra or "{}"), "memories", it.id)
            formats.CONCERNS.check(json.loads(it.concerns or "[]"), "memories", it.id)
        is_whole = it.kind != "fact" or {"subject", "relation", "value"} <= extra.keys()
        _ensure(is_whole, "memories", it.id, "is a fact about nothing")
        _ensure(it.kind != "end" or it.owner in facts, "memories", it.id, "is the end of no fact")
        _ensure(it.kind != "lore" or it.id in pages, "memories", it.id, "is a page with no passage")
        _ensure(it.kind != "summary" or "through" in extra, "memories", it.id, "covers nothing")


def _check_memoir(dump: bytes) -> None:
    try:
        with closing(sqlite3.connect(":memory:")) as found, closing(connect(None)) as fresh:
            found.deserialize(dump)
            migrate(found)
            schema = "SELECT type, name, tbl_name FROM sqlite_master ORDER BY name"
            is_ours = found.execute(schema).fetchall() == fresh.execute(schema).fetchall()
            if not is_ours:
                raise Unsound("memoir: it has other tables than a memoir's")
            _check_tables(found, fresh)
    except (sqlite3.Error, MemoirError) as error:
        raise Unsound(f"memoir: {error}") from None


def _check_tables(found: sqlite3.Connection, fresh: sqlite3.Connection) -> None:
    if (verdict := found.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise Unsound(f"memoir: {verdict:.200}")
    for (table,) in fresh.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        # SQLite lets any column hold any type.
        columns = fresh.execute(f"SELECT name, lower(type) FROM pragma_table_info('{table}')")
        odd = " OR ".join(f"typeof([{name}]) NOT IN ('{kind}', 'null')" for name, kind in columns)
        is_typed = not found.execute(f"SELECT 1 FROM {table} WHERE {odd}").fetchone()
        _ensure(is_typed, "memoir", table, "has a value of the wrong type")
    clocks = found.execute("SELECT clock FROM memoir").fetchall()
    _ensure(len(clocks) == 1 and 0 <= clocks[0][0] < 2**62, "memoir", "clock", "is wrong")
    for _, group in groupby(found.execute(_RECORDS), itemgetter(0)):
        for row in (rows := [it[1:] for it in group]):
            formats.RECORD.check(row, "memories", row[0])
            _ensure(row[0] <= clocks[0][0], "memories", row[0], "is ahead of the clock")
        _check_scope(rows)
