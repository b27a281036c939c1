"""A server's routes over zones that fail, in this process and with no network."""

import shutil

import httpx2
import pytest

from enliven import Game
from enliven._cluster import queries
from enliven._cluster.messages import ZoneDied
from enliven._cluster.opening import open_backend
from enliven._cluster.zone.zone import Zone
from enliven._game.game import setup_of
from enliven._protocol import commands
from enliven._protocol.limits import Refused
from enliven._server.app import make_app
from enliven._session import machines, operations
from enliven._session.host import Host
from enliven._session.redefining import redefine
from enliven._session.setup import Setup

CALLS, NOD = "/v1/beings/Pip/calls", {"name": "gesture", "arguments": {"type": "nod"}}


@pytest.fixture
async def http():
    async with open_backend(Setup(), zones=2, lockstep=True) as backend:
        transport = httpx2.ASGITransport(make_app(backend))
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            pip = {"vessel": "humanoid", "name": "Pip", "position": [400, 0]}
            assert (await client.post("/v1/beings", json=pip)).status_code == 201
            yield client


def lose_the_next_change(monkeypatch):
    """Its zone dies after making it, and before answering."""
    call, deaths = Zone.call, [ZoneDied("killed")]

    async def dying(zone, message):
        reply = await call(zone, message)
        if message.method == "change" and deaths:
            raise deaths.pop()
        return reply

    monkeypatch.setattr(Zone, "call", dying)


async def calls_made(http):
    return len((await http.get("/v1/beings/Pip/timeline")).json()["entries"])


async def test_a_call_whose_zone_dies_is_made_once(http, monkeypatch):
    lose_the_next_change(monkeypatch)

    answer = await http.post(CALLS, json=NOD)

    assert (answer.json()["accepted"], answer.headers["enliven-zone"]) == (True, "1")
    assert await calls_made(http) == 1
    assert "enliven_zone_deaths_total 1" in (await http.get("/metrics")).text


async def test_an_agents_call_whose_zone_dies_is_refused_and_not_made_again(http, monkeypatch):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": NOD}
    lose_the_next_change(monkeypatch)

    answer = await http.post("/mcp/Pip", json=request, headers={"accept": "application/json"})

    assert (answer.status_code, answer.json()["error"]) == (503, "zone_lost")
    assert await calls_made(http) == 0


async def test_a_bug_in_a_request_is_a_500_and_its_zone_goes_on(http, monkeypatch, caplog):
    monkeypatch.setattr(Host, "export", lambda *_: 1 / 0)

    assert (await http.get("/v1/snapshot?zone=1")).json()["error"] == "internal"
    assert "ZeroDivisionError" in caplog.text
    assert "enliven_zone_deaths_total 0" in (await http.get("/metrics")).text


@pytest.mark.parametrize("body", [NOD | {"being": "Odo"}, [], {"name": 5}])
async def test_a_faulty_call_is_refused_with_its_beings_zone(body, http):
    answer = await http.post(CALLS, json=body)

    assert (answer.status_code, answer.headers["enliven-zone"]) == (422, "1")
    assert (await http.get(CALLS)).status_code == 405


async def test_a_refused_requests_key_can_be_used_again_in_another_zone(http):
    keyed = {"headers": {"idempotency-key": "a"}}
    refused = await http.patch("/v1/beings/Pip", json={"needs": {"mana": 1}}, **keyed)
    await http.patch("/v1/beings/Pip", json={"position": [-400, 0]})

    answers = [await http.post(CALLS, json=NOD, **keyed) for _ in "12"]

    assert (refused.status_code, refused.headers["enliven-zone"]) == (404, "1")
    assert [(it.status_code, it.headers["enliven-zone"]) for it in answers] == [(200, "0")] * 2
    assert await calls_made(http) == 1


def quest(coins):
    states = {"initialState": "owed", "states": {"owed": {}}}
    return {"quest": "toll", "variables": {"coins": coins}, **states}


async def test_a_quest_that_differs_from_one_in_another_zone_is_refused(http):
    async def give(name, coins):
        mind = {"kind": "none", "machine": quest(coins)}
        return await http.put(f"/v1/beings/{name}/mind", json=mind)

    await http.post("/v1/beings", json={"vessel": "humanoid", "name": "Odo", "position": [-400, 0]})
    assert [(await give("Pip", it)).status_code for it in (3, 1)] == [204, 204]

    refused, taken = await give("Odo", 2), await give("Odo", 1)

    assert (refused.status_code, taken.status_code) == (422, 204)
    assert '"Pip" has another quest named "toll"' in refused.json()["message"]
    assert (await http.patch("/v1/beings/Odo", json={"position": [400, 1]})).status_code == 200


def town(coins, **more):
    beings = {"west": {"at": [-400, 0]}, "east": {"at": [400, 0]}}
    for it in beings.values():
        it["machine"] = quest(coins)
    return setup_of(Game({"beings": beings, **more}))


async def coins_owed(backend, *names):
    found = [await backend.query(it, machines.standing, it, "ann") for it in names]
    return [it["variables"] for it in found]


@pytest.mark.parametrize("zones", [None, 2])
@pytest.mark.parametrize("keeper", ["west", "east"])
async def test_an_edited_quest_is_taken_by_all_zones_or_by_none(keeper, zones):
    async with open_backend(town(1), zones=zones, lockstep=True) as backend:
        at = (await backend.query(keeper, operations.being, keeper))["position"]
        await backend.do(commands.Spawn(vessel="humanoid", name="late", position=list(at)))
        spec = {"kind": "none", "machine": quest(1)}
        await backend.do(commands.SetMind.of(being="late", spec=spec))
        before = await backend.digest(), await coins_owed(backend, "west", "east", "late")
        edited = town(2, kinds={"gem": {"portable": True}}).patch()

        with pytest.raises(Refused, match='"late" has another quest'):
            await redefine(backend, edited, removes=False)

        assert (await backend.digest(), await coins_owed(backend, "west", "east", "late")) == before
        await backend.do(commands.Despawn.of(being="late"))
        await redefine(backend, edited, removes=False)
        west, east = await coins_owed(backend, "west", "east")
        assert west == east != before[1][0]


def halves(things=(), beings=(), schedule=()):
    """Two zones that meet at x = 0."""
    pair = {"west": {"at": [-400, 0], "mind": "utility", "schedule": list(schedule)}}
    pair["east"] = {"at": [400, 0]}
    return setup_of(Game({"things": dict(things), "beings": pair | dict(beings)}))


async def has(host, name):
    return name in host.engine


@pytest.mark.parametrize("schedule", [(), [{"at": "06:00", "go": [-400, 0]}]])
async def test_a_new_entry_is_skipped_if_another_zone_has_used_its_name(schedule):
    async with open_backend(halves(schedule=schedule), zones=2, lockstep=True) as backend:
        for kind, name in [("rock", "key"), ("rock", "forge"), ("well", "shrine"), ("rock", "tom")]:
            await backend.do(commands.Place(kind=kind, name=name, position=[400, 0]))
        await backend.do(commands.Spawn(vessel="humanoid", name="pip", position=[400, 0]))
        kinds = {"key": "rock", "forge": "well", "shrine": "well", "pip": "well"}
        things = {name: {"kind": it, "at": [-400, 0]} for name, it in kinds.items()}
        edited = halves(things, {"tom": {"at": [-400, 0]}}, schedule).patch()

        for _ in range(2):
            await redefine(backend, edited, removes=False)

        for name in [*things, "tom"]:
            assert await backend.query_all(queries.has_name, name) == [False, True], name


async def test_a_new_place_is_known_over_the_border_and_to_a_new_schedule():
    async with open_backend(halves(), zones=2, lockstep=True) as backend:
        things = {"spring": {"kind": "well", "at": [2, 0]}}
        await redefine(backend, halves(things).patch(), removes=False)
        assert await backend.query_all(has, "spring") == [True, True]

        things["forge"] = {"kind": "place", "at": [400, 9]}
        edited = halves(things, schedule=[{"at": "06:00", "go": "forge"}])
        await redefine(backend, edited.patch(), removes=False)

        assert await backend.query_all(has, "forge") == [True, True]
        assert await backend.query_all(queries.has_name, "forge") == [False, True]


async def own_things(host):
    engine = host.engine
    own = {k: it for k, it in engine.things.items() if not engine.native.is_signpost(k)}
    return {k: (it.kind, it.price, engine.position(k)[1]) for k, it in own.items()}


@pytest.mark.parametrize("schedule", [(), [{"at": "06:00", "go": [-400, 0]}]])
async def test_new_entries_leave_alone_the_things_that_another_zone_gave_their_names(
    schedule, caplog
):
    async with open_backend(halves(schedule=schedule), zones=2, lockstep=True) as backend:
        for kind, name in [("apple", None), ("potion", None), ("well", None), ("apple", "gem")]:
            await backend.do(commands.Place(kind=kind, name=name, position=[400, 0]))
        before = (await backend.query_all(own_things))[1]
        apple, potion, well, gem = before

        for price in (4, 9):
            rock = {"kind": "rock", "at": [-400, 0], "price": price}
            things = {apple: rock, gem: rock, well: {"kind": "place", "at": [-400, price]}}
            edited = halves(things, {potion: {"at": [-400, 0]}}, schedule)
            assert ("being", potion) not in await redefine(backend, edited.patch(), removes=False)

        west, east = await backend.query_all(own_things)
        assert (east, west.keys() & east.keys()) == (before, set())
        assert sorted(west.values()) == [("place", None, 9 if schedule else 4), ("rock", 9, 0)]
        assert await backend.query_all(queries.has_being, potion) == [False, False]
        assert f'Rename them: "{potion}"' in caplog.text


async def remembered(host):
    await host.memory.writer.flush()
    return sorted(it.text for it in await host.memoir.npc("pip").recall("ann", None))


async def fill_directly(host):
    for text in "abc":
        await host.memoir.npc("pip").save_event("ann", text)


async def make_room_and_note(host):
    pip = host.memoir.npc("pip")
    await pip.discard(next(it for it in await pip.recall("ann", None) if it.text == "c"))
    await host.do(commands.SaveEvent(npc="pip", player="ann", text="d"))


async def test_a_crash_loses_no_memory_that_a_direct_discard_had_made_room_for(tmp_path):
    setup, options = setup_of(Game(cap=3)), {"zones": 2, "lockstep": True}
    async with open_backend(setup, data=tmp_path / "live", **options) as backend:
        await backend.query(0, fill_directly)
        await backend.query(0, make_room_and_note)
        await backend.do(commands.Place(kind="rock", position=[-400, 0]))  # It waits for the disk.
        assert await backend.query(0, remembered) == ["a", "b", "d"]
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")

    async with open_backend(setup, data=tmp_path / "crashed", **options) as backend:
        assert await backend.query(0, remembered) == ["a", "b", "d"]
