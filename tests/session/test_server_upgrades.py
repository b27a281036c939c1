"""Folders that an earlier version left, with a journal's tail in them, opened by this one."""

import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from folders import GOLDEN
from hosts import digest_of, hosted
from servers import Server

from enliven._protocol.limits import Refused
from enliven._storage.folder import Folder
from enliven._world.envelope import ZONE

FIRST = [
    GOLDEN / "server-1-killed",
    GOLDEN / "cluster-1-killed",
    GOLDEN / "cluster-1-killed-shared",
]
RECORDS = (
    "SELECT npc, player, kind, at, key, text FROM records JOIN scopes ON scope = number"
    " WHERE kind IN ('episode', 'note', 'persona', 'insight') AND npc NOT LIKE 'enliven %'"
)


def copied(golden, to):
    folder = shutil.copytree(golden, to, ignore=shutil.ignore_patterns("expected.json"))
    return folder, json.loads((golden / "expected.json").read_text())


def served(golden, folder):
    zones = ["--zones", 2] * ("cluster" in golden.name)
    shared = ["--memory", folder / "memoir.db"] * ("shared" in golden.name)
    return Server("--data", folder, "--lockstep", *zones, *shared)


def records(folder):
    """Those in its memoir, or else in its zones' snapshots."""
    if (folder / "memoir.db").exists():
        with closing(sqlite3.connect(folder / "memoir.db")) as database:
            return database.execute(RECORDS).fetchall()
    taken, found = Folder(folder), []
    kept, data = taken.load()
    taken.release()
    for zone in kept["zones"]:
        dump, data = ZONE.unpack(data[: zone["size"]]).memoir, data[zone["size"] :]
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(dump)
            found += database.execute(RECORDS)
    return found


def unfiled(records):
    return Counter((npc, *rest) for npc, _, *rest in records.elements())


def repeated(http, it):
    headers = {"idempotency-key": it["key"]}
    answer = http.request(it["method"], f"/v1{it['path']}", json=it["body"], headers=headers)
    return answer.status_code, answer.json() if answer.content else None


@pytest.mark.parametrize("golden", FIRST, ids=lambda it: it.name)
@pytest.mark.slow
def test_a_killed_folder_of_format_1_goes_on_under_the_corrected_rules(golden, tmp_path):
    folder, expected = copied(golden, tmp_path / "game")
    with served(golden, folder) as server:
        http = server.http
        status, digest = http.get("/v1/status").json(), http.get("/v1/digest").json()
        beings = {it["name"]: it for it in http.get("/v1/beings").json()["beings"]}

        assert (status["tick"], status["beings"]) == (expected["tick"], expected["count"])
        assert status["divergence"]["first_tick"] > expected["blow_tick"]
        assert f"diverged at tick {status['divergence']['first_tick']}" in server.log
        assert (expected["beings"]["Grum"]["state"] != "dead", beings["Grum"]["state"]) == (
            True,
            "dead",
        )
        for field in ("vessel", "mind", "player"):
            theirs = {name: it[field] for name, it in expected["beings"].items()}
            assert {name: it[field] for name, it in beings.items()} == theirs
        # These are the journal's last inputs.
        assert beings["Banker"]["needs"] == expected["beings"]["Banker"]["needs"]
        assert "milestone" in [it["name"] for it in http.get("/v1/things").json()["things"]]
        assert "low" in http.get("/v1/vessels/ox").json()["states"]
        for it in expected["requests"]:
            if it["key"] in (
                "spawn annabel",
                "first words",
                "crowd",
                "apple",
                "bribe",
                "last bell",
            ):
                assert repeated(http, it) == (it["status"], it["answer"])
        assert http.get("/v1/digest").json() == digest

    with served(golden, folder) as server:
        assert server.http.get("/v1/digest").json() == digest
        assert server.http.get("/v1/status").json()["divergence"] is None
    now, before = Counter(records(folder)), Counter(map(tuple, expected["records"]))
    if (folder / "memoir.db").exists():
        # A note is written again, under whomever the corrected replay has its being deal with.
        assert (before - now, {it[2] for it in now - before}) == ({}, {"note"})
    else:
        # The replay makes the zones' own memories. In it Grum is dead, so later talk differs.
        death = min(at for _, _, _, at, _, text in now if text == "Grum died.")
        lost = [it for it in unfiled(before) - unfiled(now) if it[0] != "Grum"]
        assert [it for it in lost if it[2] < death or "late line" in it[4]] == []
        assert any("late line" in it[5] for it in now)


async def test_a_crash_before_the_upgrades_snapshot_loses_nothing(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("no room")

    async def opened(folder):
        async with hosted(data=folder, lockstep=True) as host:
            await host.step(200)
            minds = {name: it.mind_spec for name, it in host.engine.actors.items()}
            tables = {name for name, it in minds.items() if it == {"kind": "utility"}}
            assert tables
            assert tables.isdisjoint(host.engine.actors.held)
            found = digest_of(host), minds
        return found, Counter(records(folder))

    whole, cut = (copied(FIRST[0], tmp_path / it)[0] for it in ("whole", "cut"))
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "save", fail)
        with pytest.raises(Refused, match="no room"):
            await opened(cut)

    assert await opened(cut) == await opened(whole)
