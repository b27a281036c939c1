"""`Client`: a game's handle on a server, over its WebSocket and its HTTP routes."""

import datetime
import json
import os
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, Literal, Self, SupportsIndex, TypeVar
from urllib.parse import quote

import httpx2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from enliven._client.connection import ServerAddress, ServerConnection
from enliven._client.results import Body, Notice, Region, Reply, Verdict, Verdicts, error_in
from enliven._codes import Outcome, Reason
from enliven._protocol import frames
from enliven._scene.sentences import Sentence
from enliven._util import backoff
from enliven._vessel.vessel import Vessel, VesselSource, source_of
from enliven._world.arguments import column, durations, floats, integers
from enliven._world.events import Event

_Data = dict[str, Any]
_Effects = Mapping[str, float | None] | Iterable[str]
_Machines = str | _Data | list[str | _Data]
_Place = str | Iterable[float]
_Schedule = Iterable[Mapping[str, Any]]
_RETRY_STATUSES = (429, 503)


def _path(*parts: str) -> str:
    return "/v1/" + "/".join(quote(it, safe="") for it in parts)


def _data_path(key: str) -> str:
    if key in ("", ".", ".."):
        raise ValueError(f"the key {key!r} can't be part of a URL")
    return _path("data", key)


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _place(it: _Place) -> str | list[float]:
    return it if isinstance(it, str) else list(map(float, it))


def _time(it: Any) -> Any:
    return it.isoformat("seconds") if isinstance(it, datetime.time) else it


def _entries(schedule: _Schedule | None) -> list[_Data] | None:
    return None if schedule is None else [{k: _time(v) for k, v in it.items()} for it in schedule]


def _given(**fields: Any) -> _Data:
    return {key: it for key, it in fields.items() if it is not None}


def _changes(
    needs: Mapping[str, float] | None,
    flags: Mapping[str, bool] | None,
    change: Mapping[str, float] | None,
    remove_effects: Iterable[str],
    apply: _Effects | None,
) -> _Data:
    if apply is not None and not isinstance(apply, Mapping):
        names = _names(apply) if isinstance(apply, Iterable) else None
        if names is None or not all(isinstance(it, str) for it in names):
            raise TypeError("apply takes an effect's name, several names, or a dict of durations")
        apply = dict.fromkeys(names)
    maps = {"needs": needs, "flags": flags, "change": change, "apply": apply}
    for key, it in maps.items():
        if it is not None and not isinstance(it, Mapping):
            raise TypeError(f"{key} takes a dict of names and values, not {type(it).__name__}")
    given = {key: dict(it or {}) for key, it in maps.items()}
    return {
        key: it for key, it in (given | {"remove_effects": _names(remove_effects)}).items() if it
    }


class _Json(bytes):
    """A body that is JSON already."""


class Http:
    """The server's main HTTP routes.

    Answers are the JSON that the server's OpenAPI describes. A refusal raises `ServerError`.
    """

    def __init__(self, address: ServerAddress) -> None:
        self._address = address
        self._client: httpx2.Client | None = None

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None

    def request(
        self, method: str, path: str, body: Any = None, **query: str | float | None
    ) -> httpx2.Response:
        """Any route. It is repeated under one idempotency key while the server is away or busy.

        A `body` of bytes is sent as it is, and any other as JSON.
        """
        if self._client is None:
            it = self._address
            self._client = httpx2.Client(
                base_url=it.url, headers=it.headers, timeout=it.timeout, trust_env=not it.is_local
            )
        headers = {} if method == "GET" else {"Idempotency-Key": os.urandom(16).hex()}
        content: _Data = {"json": body}
        if isinstance(body, bytes):
            is_json = isinstance(body, _Json)
            headers["Content-Type"] = "application/json" if is_json else "application/octet-stream"
            content = {"content": body}
        given = {name: it for name, it in query.items() if it is not None}
        ends = time.monotonic() + self._address.patience
        for attempt in count():
            is_last = time.monotonic() >= ends
            try:
                answer = self._client.request(
                    method, path, params=given, headers=headers, **content
                )
                if is_last or answer.status_code not in _RETRY_STATUSES:
                    break
            except httpx2.TransportError as error:
                if is_last:
                    raise ConnectionError(
                        f"{self._address.url} can't be reached: {error}"
                    ) from error
            time.sleep(backoff.delay(attempt, 0.02, 0.64))
        if answer.is_error:
            raise error_in(answer.status_code, answer.content)
        return answer

    def _data(self, method: str, path: str, body: Any = None, **query: Any) -> _Data:
        data: _Data = self.request(method, path, body, **query).json()
        return data

    def status(self) -> _Data:
        return self._data("GET", _path("status"))

    def now(self) -> datetime.datetime:
        """The game's date and time."""
        return datetime.datetime.fromisoformat(self._data("GET", _path("time"))["now"])

    def factions(self) -> _Data:
        """By name. Each has `fights`, and all its enemies under `hostile`."""
        return dict(self._data("GET", _path("factions"))["factions"])

    def being(self, name: str) -> _Data:
        """All of it: its state, layers, effects, needs, flags, skill, inventory and mind."""
        return self._data("GET", _path("beings", name))

    def update(
        self,
        name: str,
        *,
        needs: Mapping[str, float] | None = None,
        flags: Mapping[str, bool] | None = None,
        change: Mapping[str, float] | None = None,
        remove_effects: Iterable[str] = (),
        apply: _Effects | None = None,
    ) -> _Data:
        """As `Client.update`."""
        changes = _changes(needs, flags, change, remove_effects, apply)
        return self._data("PATCH", _path("beings", name), changes)

    def observe(self, name: str) -> _Data:
        """What its mind would be shown."""
        return self._data("GET", _path("beings", name, "observation"))

    def notify(self, name: str, text: str, strength: float = 0.5, about: str | None = None) -> bool:
        """Returns whether it noticed."""
        notice = {"text": text, "strength": strength, "about": about}
        return bool(self._data("POST", _path("beings", name, "notices"), notice)["noticed"])

    def set_mind(self, name: str, kind: str, machine: _Machines | None = None) -> None:
        """`kind` is utility, predator, random, llm, none, or a scene file's or the game's mind."""
        self.request("PUT", _path("beings", name, "mind"), {"kind": kind, "machine": machine})

    def machines(self, name: str, player: str) -> _Data:
        """The `state`, `variables` and `quests` of a being's machines with a player."""
        return self._data("GET", _path("beings", name, "machines"), player=player)

    def say(
        self,
        npc: str,
        player: str,
        text: str,
        *,
        machine: _Machines | None = None,
        facts: Mapping[str, float] | None = None,
    ) -> _Data:
        """Waits for the NPC's answer: `text`, `emotion`, `state`, `variables` and `decisions`."""
        line = _given(player=player, text=text, machine=machine, facts=facts and dict(facts))
        return self._data("POST", _path("npcs", npc, "dialogue"), line)

    def set_lore(
        self,
        title: str,
        text: str,
        *,
        npcs: Iterable[str] | None = None,
        factions: Iterable[str] | None = None,
        concerns: Iterable[str] = (),
    ) -> None:
        """As `Memoir.set_lore`."""
        names = _given(npcs=npcs, factions=factions, concerns=concerns)
        page = {key: _names(it) for key, it in names.items()}
        self.request("PUT", _path("lore", title), {"text": text, **page})

    def delete_lore(self, title: str) -> bool:
        """Returns whether there was such a page."""
        return bool(self._data("DELETE", _path("lore", title))["changed"])

    def place(
        self,
        kind: str,
        name: str | None = None,
        position: Iterable[float] = (0, 0),
        *,
        holder: str | None = None,
        count: int | None = None,
        owner: str | None = None,
        price: int | None = None,
        meta: Any = None,
    ) -> _Data:
        thing = {"kind": kind, "name": name, "holder": holder}
        thing |= _given(count=count, owner=owner, price=price, meta=meta)
        return self._data("POST", _path("things"), thing | {"position": list(map(float, position))})

    def thing(self, name: str) -> _Data:
        return self._data("GET", _path("things", name))

    def remove(self, thing: str) -> None:
        self.request("DELETE", _path("things", thing))

    def put_vessel(self, name: str, vessel: VesselSource) -> _Data:
        """Adds a vessel, or replaces the one of that name under its living beings.

        A mapping is sent as it is. A `Vessel` or a file is sent flat, so it may use other files.
        """
        if not isinstance(vessel, Mapping):
            vessel = json.loads(source_of(Vessel.load(vessel))) | {"name": name}
        return self._data("PUT", _path("vessels", name), dict(vessel))

    def remember(self, npc: str, player: str | None, text: str, importance: float = 0.5) -> _Data:
        event = {"player": player, "text": text, "importance": importance}
        return self._data("POST", _path("npcs", npc, "memories"), event)

    def recall(
        self, npc: str, player: str | None = None, query: str | None = None, limit: int = 10
    ) -> list[_Data]:
        path = _path("npcs", npc, "memories")
        return list(self._data("GET", path, player=player, query=query, limit=limit)["memories"])

    def forget(self, player: str, *, purge: bool = False) -> None:
        """Has every NPC forget a player. A purge also erases them from the server's files."""
        self.request("DELETE", _path("players", player), purge=purge)

    def set_clock(self, *, paused: bool | None = None, speed: float | None = None) -> _Data:
        return self._data("PATCH", _path("clock"), {"paused": paused, "speed": speed})

    def snapshot(self, *, memories: bool = False) -> bytes:
        """The scene, for `Scene.restore` or `load_snapshot`. A save slot needs its `memories`."""
        return self.request("GET", _path("snapshot"), memories=memories or None).content

    def load_snapshot(
        self, snapshot: bytes, *, renames: Mapping[str, Mapping[str, str]] | None = None
    ) -> _Data:
        """Replaces the server's scene. A subscription has the new state after the next `poll`."""
        if not isinstance(snapshot, bytes | bytearray | memoryview):
            raise TypeError(f"a snapshot is bytes, not {type(snapshot).__name__}")
        names = None if renames is None else json.dumps(renames, default=dict)
        return self._data("PUT", _path("snapshot"), bytes(snapshot), renames=names)

    def data(self, key: str | None = None) -> Any:
        """A copy of the scene's `data`, or of the value under one of its keys."""
        return self.request("GET", _path("data") if key is None else _data_path(key)).json()

    def set_data(self, key: str, value: Any) -> None:
        self.request("PUT", _data_path(key), _Json(json.dumps(value, allow_nan=False).encode()))

    def delete_data(self, key: str) -> None:
        self.request("DELETE", _data_path(key))


_T = TypeVar("_T")
_Being = str | SupportsIndex
_LONGEST_POLL_SECONDS = 0.05


def _name_or_id(being: _Being) -> str | int:
    return being if isinstance(being, str) else being.__index__()


def _batch(beings: _Being | Iterable[_Being]) -> NDArray[np.int64] | list[str | int]:
    """An array, unless it has names."""
    if isinstance(beings, np.ndarray) and beings.dtype.kind not in "UTO":
        return integers(beings, "beings")
    several = [beings] if isinstance(beings, str) or not isinstance(beings, Iterable) else beings
    listed = list(map(_name_or_id, several))
    return listed if any(isinstance(it, str) for it in listed) else np.array(listed, np.int64)


def _listed(beings: _Being | Iterable[_Being]) -> list[str | int]:
    return batch if isinstance(batch := _batch(beings), list) else batch.tolist()


def _nothing(_: Any) -> None:
    return None


def _points(path: _Data) -> list[tuple[float, ...]] | None:
    return path["points"] and list(map(tuple, path["points"]))


def _verdict(verdicts: list[dict[str, Any]]) -> Verdict:
    (it,) = verdicts
    return Verdict(Outcome(it["outcome"]), it["reason"] and Reason(it["reason"]), it["wait"])


class Client:
    """A connection to `enliven serve`, for use from one thread.

    Requests on the socket are sent at once and carried out in order. Each returns a `Reply`, so a
    game loop needn't wait. If the connection is lost, the client connects again for up to
    `patience` seconds, resumes its subscription, and repeats what wasn't answered under the same
    idempotency keys. Then it raises `ConnectionError`, and tries afresh at its next use.
    """

    def __init__(
        self, url: str, *, token: str | None = None, timeout: float = 60, patience: float = 10
    ) -> None:
        """`timeout` is how many seconds of silence to put up with while waiting for an answer."""
        address = ServerAddress(url.rstrip("/"), token, timeout, patience)
        self._connection = ServerConnection(address)
        self._mirror = self._connection.mirror
        self.http = Http(address)
        """What isn't on the hot path. Its calls wait for their answers."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Waits for the answers that are due first."""
        self._connection.close()
        self.http.close()

    @property
    def beings(self) -> Mapping[int, Body]:
        """Those that are subscribed to, by id."""
        return self._mirror.beings

    @property
    def things(self) -> Mapping[str, dict[str, Any]]:
        return self._mirror.things

    @property
    def tick(self) -> int:
        """The latest that the server has told of."""
        return self._mirror.tick

    @property
    def tick_rate(self) -> int:
        return self._mirror.tick_rate

    @property
    def time_of_day(self) -> datetime.time | None:
        """At `tick`, if the scene has a `day`."""
        if (day := self._mirror.day) is None:
            return None
        second = (day["start"] + self.tick * 86_400 // day["ticks"]) % 86_400
        return datetime.time(second // 3600, second // 60 % 60, second % 60)

    @property
    def clock(self) -> Mapping[str, Any]:
        """`paused`, `speed`, `lockstep`, `trouble`, and by how many seconds it is `behind`."""
        return self._mirror.clock

    @property
    def state_ids(self) -> Mapping[str, int]:
        """For `propose_many`. A vessel's states are here once one of its beings is spawned."""
        return self._mirror.state_ids

    def subscribe(
        self,
        to: Literal["all", "named"] | Region | Iterable[_Being] = "named",
        *,
        needs: Iterable[str] = (),
        needs_interval: float | None = None,
    ) -> None:
        """Replaces the subscription, and returns when `beings` and `things` hold its state.

        Each body's `needs` then has these, updated at most every `needs_interval` seconds (0.1).
        """
        fields: _Data = {}
        if isinstance(to, Region):
            fields["region"] = dict(zip(to._fields, map(float, to), strict=True))
        else:
            fields["beings"] = to if isinstance(to, str) else list(map(_name_or_id, to))
        if names := _names(needs):
            fields |= {"needs": names, "needs_interval": needs_interval}
        if unknown := self._connection.subscribe(fields).get("unknown_needs"):
            warnings.warn(f"no vessel of the server's has the needs {unknown}", stacklevel=2)

    def poll(self, timeout: float = 0) -> list[Event | Notice]:
        """Reads what has come, and returns the events since the last `poll`.

        It waits up to `timeout` seconds for the first. If a request was refused and its `Reply`
        hasn't been read, it raises that `ServerError`, and keeps the events for the next call.
        """
        connection, ends = self._connection, time.monotonic() + timeout
        while not self._mirror.has_events and (left := ends - time.monotonic()) > 0:
            connection.receive(left)
        # Events may come faster than they are read.
        ends = time.monotonic() + _LONGEST_POLL_SECONDS
        while connection.receive(0) and time.monotonic() < ends:
            pass
        connection.raise_unseen()
        return self._mirror.events()

    def sentences(self) -> list[Sentence]:
        """Returns, and clears, the streamed sentences that `poll` has read. It keeps the newest."""
        taken = list(self._mirror.sentences)
        self._mirror.sentences.clear()
        return taken

    def _ask(self, type: str, read: Callable[[Any], _T], **fields: Any) -> Reply[_T]:
        request = {"type": type, "key": os.urandom(16).hex(), **fields}
        return self._connection.request(
            lambda id: json.dumps(request | {"id": id}, allow_nan=False), read
        )

    def spawn(
        self,
        vessel: str,
        name: str,
        position: Iterable[float] = (0, 0),
        *,
        player: bool = False,
        menace: bool = False,
        faction: str | None = None,
        schedule: _Schedule | None = None,
    ) -> Reply[int]:
        """Adds a named being, which has no mind until one is set. Gives its id."""
        fields = {"vessel": vessel, "name": name, "position": list(map(float, position))}
        fields |= _given(faction=faction, schedule=_entries(schedule))
        return self._ask("spawn", lambda it: it["id"], **fields, player=player, menace=menace)

    def spawn_many(self, vessel: str, count: int) -> Reply[NDArray[np.int64]]:
        """Adds beings with no names and no positions. Gives their ids."""
        return self._ask(
            "spawn_many",
            lambda it: np.array(it["ids"], np.int64),
            vessel=vessel,
            count=_name_or_id(count),
        )

    def despawn(self, being: _Being) -> Reply[None]:
        return self._ask("despawn", _nothing, being=_name_or_id(being))

    def despawn_many(self, ids: ArrayLike) -> Reply[None]:
        return self._ask("despawn_many", _nothing, ids=integers(ids, "ids").tolist())

    def propose(self, being: _Being, state: str, duration: float | None = None) -> Reply[Verdict]:
        proposal = {"being": _name_or_id(being), "state": state, "duration": duration}
        return self._ask("propose", _verdict, proposals=[proposal])

    def propose_many(
        self,
        ids: ArrayLike,
        states: ArrayLike,
        duration: ArrayLike | Sequence[float | None] | None = None,
    ) -> Reply[Verdicts]:
        """As `World.propose_many`: one value for all, or one for each. `state_ids` are quickest."""
        beings = integers(ids, "ids")
        given = column(states, "states", len(beings))
        if given.dtype.kind in "UTO":
            given = np.array([self.state_ids.get(it, -1) for it in given.tolist()], np.int64)
        numbers = np.clip(integers(given, "states"), -1, 2**15 - 1)
        if (seconds := durations(duration, len(beings))) is not None:
            if (seconds <= 0).any():
                raise ValueError("a duration must be more than 0 seconds")
            seconds = np.broadcast_to(np.where(np.isnan(seconds), 0, seconds), beings.shape)
        columns = beings, np.broadcast_to(numbers, beings.shape), seconds
        return self._connection.request(
            lambda id: frames.proposals(id, os.urandom(16), *columns),
            lambda frame: Verdicts(*frames.read_verdicts(frame)),
        )

    def update(
        self,
        being: _Being,
        *,
        needs: Mapping[str, float] | None = None,
        flags: Mapping[str, bool] | None = None,
        change: Mapping[str, float] | None = None,
        remove_effects: Iterable[str] = (),
        apply: _Effects | None = None,
    ) -> Reply[_Data]:
        """Makes all of these changes to one being, or none. Gives the being, as `http.being` does.

        `needs` sets levels and `change` adds to them. `apply` maps effects to seconds, or to `None`
        for their own duration. It may also be just a name, or several.
        """
        changes = _changes(needs, flags, change, remove_effects, apply)
        return self._ask("update", dict, being=_name_or_id(being), **changes)

    def set_needs(
        self, beings: _Being | Iterable[_Being], need: str, values: ArrayLike
    ) -> Reply[None]:
        """Sets a need of one being or of many: one value for all, or one for each."""
        return self._write(beings, need, values, adds=False)

    def change_needs(
        self, beings: _Being | Iterable[_Being], need: str, values: ArrayLike
    ) -> Reply[None]:
        """As `set_needs`, but it adds the values."""
        return self._write(beings, need, values, adds=True)

    def _write(
        self, beings: _Being | Iterable[_Being], need: str, values: ArrayLike, *, adds: bool
    ) -> Reply[None]:
        ids = _batch(beings)
        levels = np.broadcast_to(floats(values, "values", len(ids)), len(ids))
        if isinstance(ids, list):
            kind = "change_needs" if adds else "set_needs"
            return self._ask(kind, _nothing, beings=ids, need=need, values=levels.tolist())
        return self._connection.request(
            lambda id: frames.writes(id, os.urandom(16), need, ids, levels, adds=adds), _nothing
        )

    def apply_effect(
        self, beings: _Being | Iterable[_Being], effect: str, duration: float | None = None
    ) -> Reply[None]:
        """Adds a stack to one being or to many, for `duration` seconds or else the effect's own."""
        fields = {"effect": effect, "duration": None if duration is None else float(duration)}
        return self._ask("apply_effect", _nothing, beings=_listed(beings), **fields)

    def remove_effect(self, beings: _Being | Iterable[_Being], effect: str) -> Reply[list[bool]]:
        """Ends an effect with all its stacks. Gives whether each being had it."""
        fields = {"beings": _listed(beings), "effect": effect}
        return self._ask("remove_effect", lambda it: list(it["had"]), **fields)

    def move_many(self, ids: ArrayLike, positions: ArrayLike) -> Reply[None]:
        """Says where named beings are. `positions` has a row of two or three numbers for each."""
        beings, points = integers(ids, "ids"), np.asarray(positions, np.float64)
        if not len(beings) and not points.size:
            points = points.reshape(0, 2)
        if points.shape not in ((len(beings), 2), (len(beings), 3)):
            raise ValueError(
                f"{len(beings):,} ids can't have positions of the shape {points.shape}"
            )
        return self._connection.request(
            lambda id: frames.positions(id, os.urandom(16), beings, points), _nothing
        )

    def report(self, being: _Being, *, arrived: bool = True) -> Reply[None]:
        """For a game that owns movement: its journey is over, or it can't get there."""
        return self._ask("report", _nothing, being=_name_or_id(being), arrived=arrived)

    def call(
        self,
        being: str,
        skill: str,
        arguments: Mapping[str, Any] | None = None,
        call_id: str | None = None,
        *,
        player: str | None = None,
    ) -> Reply[dict[str, Any]]:
        """Calls a skill. Gives the tool result, which says whether the body `accepted`.

        `call_id` comes back in its `skill_ended` event. `player` says for whom it is made.
        """
        call = {"name": skill, "arguments": dict(arguments or {}), "call_id": call_id}
        return self._ask("call", dict, being=being, player=player, **call)

    def fire(self, being: str, player: str, condition: str) -> Reply[_Data]:
        """Fires a condition of its machines. Gives whether it `fired`, and the new `state`."""
        return self._ask("fire", dict, being=being, player=player, condition=condition)

    def map(
        self, column: int = 0, row: int = 0, columns: int | None = None, rows: int | None = None
    ) -> Reply[_Data]:
        """Gives the map's `width`, `height` and `tile`, and `rows` of text for a part of it."""
        area = _given(column=column, row=row, columns=columns, rows=rows)
        return self._ask("map", dict, **{key: _name_or_id(it) for key, it in area.items()})

    def path(self, start: _Place, end: _Place) -> Reply[list[tuple[float, ...]] | None]:
        """Gives the points of the way between two names or positions, or `None`."""
        return self._ask("path", _points, start=_place(start), end=_place(end))

    def set_tile(self, column: int, row: int, tile: str) -> Reply[None]:
        """`tile` is floor, wall, open, closed or locked."""
        cell = {"column": _name_or_id(column), "row": _name_or_id(row)}
        return self._ask("set_tile", _nothing, **cell, tile=tile)

    def set_door(self, door: _Place, state: str) -> Reply[None]:
        """`door` is its name or a position on it, and `state` is open, closed or locked."""
        return self._ask("set_door", _nothing, door=_place(door), state=state)

    def set_faction(self, being: _Being, faction: str | None) -> Reply[None]:
        return self._ask("set_faction", _nothing, being=_name_or_id(being), faction=faction)

    def set_party(self, player: _Being, party: str | None) -> Reply[None]:
        return self._ask("set_party", _nothing, being=_name_or_id(player), party=party)

    def set_hostile(self, a: str, b: str, hostile: bool = True) -> Reply[None]:
        return self._ask("set_hostile", _nothing, a=a, b=b, hostile=hostile)

    def set_schedule(self, being: _Being, entries: _Schedule | None) -> Reply[None]:
        """The entries are as in a scene file. `None` takes its schedule away."""
        fields = {"being": _name_or_id(being), "entries": _entries(entries)}
        return self._ask("set_schedule", _nothing, **fields)

    def wake(self, being: _Being, at: str | datetime.time | None) -> Reply[None]:
        """Has its mind asked when it is next that time of day."""
        return self._ask("wake", _nothing, being=_name_or_id(being), at=_time(at))

    def update_thing(self, name: str, **changes: Any) -> Reply[_Data]:
        """Sets any of `count`, `owner`, `price` and `meta`, and gives the thing."""
        if unknown := changes.keys() - {"count", "owner", "price", "meta"}:
            raise TypeError(f"a thing has count, owner, price and meta, but no {min(unknown)}")
        return self._ask("update_thing", dict, name=name, **changes)

    def step(self, ticks: int = 1, *, settle: float = 0) -> Reply[int]:
        """Makes ticks in lockstep, then waits up to `settle` seconds for models. Gives the tick.

        Their events have come by the time that the answer has.
        """

        def read(it: dict[str, int]) -> int:
            self._mirror.tick = max(self._mirror.tick, it["tick"])
            return it["tick"]

        return self._ask("step", read, ticks=_name_or_id(ticks), settle=settle)
