"""All that the coordinator knows: each zone's snapshot and journal, and where every being is.

The rest follows from the journals. A departure's record holds the being, which is on its way until
the record of its arrival comes in. So at any moment it is in one zone or in one handoff."""

import asyncio
import base64
import hashlib
import json
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from enliven._cluster.messages import Area, Entry, Handoff, Plan, Saved, needs_all_places
from enliven._cluster.zone.opening import record_of, session_to_replay, unpacked
from enliven._errors import ClusterError
from enliven._scene.interface import world_of
from enliven._scene.memory import SceneMemory
from enliven._session.additions import beings_in
from enliven._session.backend import DiskError
from enliven._session.keys import hashed, key_in
from enliven._session.opening import check_kind
from enliven._session.recording import Replayed, replay_served
from enliven._session.setup import Setup
from enliven._storage.folder import Folder
from enliven._storage.journal import Journal, read

_MOST_KEYS = 100_000
_BYTES_IN_AN_ENTRY = 150


@dataclass(slots=True)
class ZoneRecords:
    """One zone's snapshot and journal, and the handoffs that wait for it."""

    saved: Saved | None = None
    entries: list[Entry] = field(default_factory=list)
    """Those since the snapshot."""
    number: int = 0
    durable: int = 0
    handoffs: list[Handoff] = field(default_factory=list)
    """For it to take in."""


class ClusterState:
    """The zones' records, and where each being and each idempotency key is."""

    def __init__(self, zones: int) -> None:
        self.records = [ZoneRecords() for _ in range(zones)]
        self.homes: dict[str, int] = {}
        """The zone of each being, or of its memories when it has gone."""
        self._keys = OrderedDict[str, int]()
        """Where each of the latest idempotency keys was used, by its hash."""
        self.in_transit: dict[str, Handoff] = {}
        """They wait here until every zone has come to the meeting, so that timing can't matter."""
        self.crossings = self.size = 0
        self.purged = 0
        """A shared memoir's time up to which the zones have been through every purge."""

    def zone_of(self, key: str | None) -> int | None:
        """Where an idempotency key was first used."""
        return None if key is None else self._keys.get(hashed(key))

    def drop_key(self, key: str) -> None:
        self._keys.pop(hashed(key), None)

    def enter(self, zone: int, entry: Entry) -> None:
        """Takes a zone's next record."""
        records = self.records[zone]
        assert entry.number == records.number + 1
        records.number = entry.number
        records.entries.append(entry)
        self.size += len(entry.text) + len(entry.blob) + _BYTES_IN_AN_ENTRY
        if not entry.is_tick:
            self._follow(zone, entry, json.loads(entry.text))

    def _follow(self, zone: int, entry: Entry, record: dict[str, Any]) -> None:
        records, given = self.records[zone], record["arguments"]
        if (key := key_in(record)) is not None:
            self._keys[key] = zone
            if len(self._keys) > _MOST_KEYS:
                self._keys.popitem(last=False)
        match record["op"]:
            case "spawn" | "memories":
                self.homes.setdefault(given.get("name") or given.get("npc"), zone)
            case "hook":
                for it in (it for it in given["commands"] if it["op"] in ("spawn", "adopt")):
                    self.homes.setdefault(it["arguments"]["name"], zone)
            case "entries":
                self.homes |= dict.fromkeys(beings_in(given["entries"]), zone)
            case "depart":
                self.in_transit[given["name"]] = Handoff(
                    zone, entry.number, **given, data=entry.blob
                )
                self.homes[given["name"]] = given["to"]
                self.crossings += 1
            case "arrive":
                which = given["source"], given["number"]
                records.handoffs = [it for it in records.handoffs if it[:2] != which]
                # When a folder is read, no handoff has been released.
                for it in [it for it in self.in_transit.values() if it[:2] == which]:
                    del self.in_transit[it.name]

    def release(self, before: float = float("inf")) -> None:
        for handoff in sorted(it for it in self.in_transit.values() if it.tick < before):
            self.records[handoff.to].handoffs.append(self.in_transit.pop(handoff.name))

    def save(self, zone: int, saved: Saved) -> None:
        records = self.records[zone]
        if records.saved is None or records.saved.number <= saved.number:
            records.saved = saved
            records.entries = [it for it in records.entries if it.number > saved.number]

    def purges(self) -> list[tuple[str, str | None]]:
        """Those that are still in a journal, and so unfinished: each player, with the NPC."""
        records = (json.loads(it.text) for p in self.records for it in p.entries if not it.is_tick)
        given = (it["arguments"] for it in records if it["op"] in ("forget", "unlearn"))
        return list(dict.fromkeys((it["player"], it["npc"]) for it in given if it["purge"]))

    def kept(self) -> tuple[dict[str, Any], list[bytes]]:
        """JSON data, in which bytes are to become base64, and the zones' snapshots."""
        snapshots = [it.saved for it in self.records if it.saved]
        zones = [
            {"number": saved.number, "size": len(saved.data), "entries": list(records.entries)}
            for records, saved in zip(self.records, snapshots, strict=True)
        ]
        return {
            "zones": zones,
            "homes": dict(self.homes),
            "keys": list(self._keys.items()),
            "letters": [
                *(it for records in self.records for it in records.handoffs),
                *self.in_transit.values(),
            ],
            "crossings": self.crossings,
            "purged": self.purged,
        }, [it.data for it in snapshots]

    def load(self, kept: dict[str, Any], snapshots: bytes) -> None:
        start = 0
        for records, zone in zip(self.records, kept["zones"], strict=True):
            records.saved = Saved(
                zone["number"], snapshots[start : (start := start + zone["size"])]
            )
            records.entries = [Entry._make(_decoded(it)) for it in zone["entries"]]
            records.number = zone["number"] + len(records.entries)
        keys = kept["keys"] if kept["format"] > 1 else ((hashed(k), it) for k, it in kept["keys"])
        self.homes, self._keys = kept["homes"], OrderedDict(keys)
        self.in_transit = {it.name: it for it in map(Handoff._make, map(_decoded, kept["letters"]))}
        self.crossings, self.purged = kept["crossings"], kept.get("purged", 0)


def combined_digest(zones: Iterable[str]) -> str:
    return hashlib.blake2b(" ".join(zones).encode(), digest_size=16).hexdigest()


def _decoded(fields: list[Any]) -> list[Any]:
    return [*fields[:-1], base64.b64decode(fields[-1])]


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DiskError(*error.args) from error


def _fill(
    state: ClusterState, folder: Path, kept: dict[str, Any], snapshots: bytes, *, repairs: bool
) -> int:
    """Returns the number of the last record."""
    state.load(kept, snapshots)
    number: int = kept["number"]
    for number, data, blob in read(folder, kept["number"], repairs=repairs):  # noqa: B007
        state.enter(data["zone"], Entry(data["number"], data["tick"], data["text"], blob))
    return number


def replay_zones(folder: Path, kept: dict[str, Any], snapshots: bytes, setup: Setup) -> Replayed:
    """Replays each zone of a folder from its last snapshot, and changes nothing there."""
    state, zones = ClusterState(len(kept["zones"])), []
    _fill(state, folder, kept, snapshots, repairs=False)
    for number, records in enumerate(state.records):
        assert records.saved is not None
        scene, own = unpacked(records.saved)
        session = session_to_replay(setup, scene, own, world := world_of(scene), SceneMemory(world))
        session.join([Area(*it) for it in kept["areas"]], number, is_new=False)
        zones.append(replay_served(session, map(record_of, records.entries)))
    return Replayed(
        ticks=min(it.ticks for it in zones),
        digest=combined_digest(it.digest for it in zones),
        sessions=[it.sessions[0] for it in zones],
        difference=min((it.difference for it in zones if it.difference is not None), default=None),
        whole=True,
        is_older=any(it.is_older for it in zones),
    )


class ClusterStore:
    """Keeps a `ClusterState` in a folder, which has the format of a server's."""

    def __init__(self, path: Path) -> None:
        if find_spec("filelock") is None:
            raise ClusterError("data needs the filelock package: pip install 'enliven[cluster]'")
        self._folder = Folder(path)
        self._log: Journal | None = None
        self._synced = 0
        self._failure: OSError | None = None

    def load(self, state: ClusterState, plan: Plan) -> tuple[Plan, dict[str, Any]] | None:
        """Fills the state, and returns the plan as the game began with it, and all that is kept."""
        if (found := self._folder.load()) is None:
            self._log = Journal(self._folder.path, 0)
            return None
        kept = found[0]
        check_kind(
            self._folder, kept, is_shared=plan.setup.memoir is not None, zones=len(state.records)
        )
        number = _fill(state, self._folder.path, *found, repairs=True)
        self._log = Journal(self._folder.path, number)
        areas = [Area(*it) for it in kept["areas"]]
        plan = replace(plan, id=kept["id"], areas=areas, interval=kept["interval"])
        shares_places = kept.get("shares_places") or needs_all_places(plan.setup)
        return replace(plan, shares_places=shares_places), kept

    def append(self, zone: int, entry: Entry) -> None:
        assert self._log is not None
        data = {"zone": zone, "number": entry.number, "tick": entry.is_tick, "text": entry.text}
        try:
            if self._failure is None:
                self._log.append(data, entry.blob)
        except OSError as error:
            self._failure = error

    async def synced(self) -> None:
        assert self._log is not None
        with _writing():
            if (number := self._log.number) > self._synced:
                await self._log.synced()
                self._synced = max(self._synced, number)
            if failure := self._failure or self._log.broken:
                raise failure

    async def save(self, state: ClusterState, plan: Plan, info: dict[str, Any]) -> None:
        """Replaces the snapshot, and trims the journal up to there."""
        await self.synced()
        log = self._log
        assert log is not None
        with _writing():
            log.rotate()
            (kept, snapshots), number = state.kept(), log.number
            kept |= info | {"number": number, "shared": plan.setup.memoir is not None}
            kept |= {"id": plan.id, "areas": plan.areas, "interval": plan.interval}
            kept |= {"shares_places": plan.shares_places}
            await log.synced()
            await asyncio.to_thread(self._folder.save, kept, b"".join(snapshots))
            await asyncio.to_thread(log.trim, number)

    async def close(self) -> None:
        if self._log is not None:
            await self._log.close()
        self._folder.release()
