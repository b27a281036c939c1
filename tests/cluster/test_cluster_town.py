"""Zones on a map, with a day, factions, schedules and property."""

import logging
import shutil

import httpx2
import pytest
from mortal import mortal
from two_wards import (
    EAST,
    NORTH_DOOR,
    PEOPLE,
    ROWS,
    SCENE,
    SOUTH_DOOR,
    WEST,
    goods,
    play,
    town,
)

from enliven import Game, Scene, UnknownNameError
from enliven._cluster import queries
from enliven._cluster.opening import open_backend
from enliven._cluster.zone.zone import Zone
from enliven._game.game import setup_of
from enliven._server.app import make_app
from enliven._session import operations
from enliven.cluster import Cluster
from enliven.scenes import Kind


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.ERROR, "enliven")
    yield
    assert [it.getMessage() for it in caplog.get_records("call")] == []


def in_each_zone(cluster, query, *arguments):
    return cluster._wait(cluster._backend.query_all(query, *arguments))


def tiles(cluster, cell):
    return in_each_zone(cluster, queries.tile, *cell)


async def owner(host, thing):
    return host.engine.things[thing].owner


def ending(events, name):
    return [(it.skill, it.cause) for it in events if it.kind == "skill_ended" and it.name == name]


@pytest.mark.parametrize(("beings", "extent"), [(None, (40, 9)), (16, (40, 36))])
def test_zones_divide_the_maps_own_area(beings, extent):
    with town(zones=4, beings=beings) as cluster:
        west, south, east, north = zip(*cluster.zones, strict=True)

        assert (min(west), min(south), max(east), max(north)) == (0, 0, *extent)
        assert len(cluster.beings) == (beings or 4)
        assert len({cluster.being(it)["zone"] for it in cluster.beings}) == 4


def test_those_who_start_far_from_every_rectangle_belong_to_the_nearest():
    with town(zones=[(0, 0, 1, 9), (1, 0, 2, 9)]) as cluster:
        assert (cluster.beings, cluster.thing("barracks")["zone"]) == (PEOPLE, 1)


@pytest.mark.parametrize(("border", "interval"), [(12.5, 1), (19.6, 0.05), (20.5, 0.05)])
def test_a_walker_crosses_as_if_there_were_no_border_and_the_door_is_shut_after(border, interval):
    alone = Scene.load(SCENE)
    alone.set_mind("Ada", None)
    with town([(0, 0, border, 9), (border, 0, 40, 9)], interval=interval) as cluster:
        cluster.set_mind("Ada", None)
        for it in alone, cluster:
            it.call("Ada", "moveTo", {"target": "barracks", "speed": "run"})
        events = []
        while not ending(events, "Ada"):
            events += cluster.advance(3)
            alone.advance(3)
            x, y = (ada := cluster.being("Ada"))["position"]

            assert (x, y) == alone.position("Ada")
            assert tiles(cluster, (int(x), int(y)))[ada["zone"]] in ("floor", "open")

        assert (ending(events, "Ada"), (x, y)) == ([("moveTo", "done")], pytest.approx(EAST, abs=1))
        assert tiles(cluster, NORTH_DOOR) + tiles(cluster, SOUTH_DOOR) == ["closed"] * 4


def test_a_schedule_leads_to_places_in_other_zones_by_one_clock():
    with town() as cluster:
        crossings = [it.zone for it in cluster.advance(1200) if it.kind == "crossed"]
        cluster.advance(500)
        ada = cluster.being("Ada")

        assert crossings[:2] == [1, 0]
        assert (ada["state"], ada["position"]) == ("sleep", pytest.approx(EAST, abs=1.5))
        assert in_each_zone(cluster, queries.now) == [cluster.now] * 2
        assert (cluster.now.hour, cluster.faction("Ada")) == (23, "watch")


@pytest.mark.parametrize("has_map", [True, False])
def test_a_schedule_that_is_given_later_can_name_a_far_place(has_map):
    scene = {"rules": SCENE["rules"]} | ({"map": SCENE["map"]} if has_map else {})
    with Cluster(scene, zones=[(0, 0, 8, 9), (8, 0, 16, 9), (16, 0, 40, 9)]) as cluster:
        cluster.place("place", "inn", (37.5, 7.5))
        cluster.spawn("humanoid", "Eve", WEST, schedule=[{"at": "06:00", "go": "inn"}])
        cluster.set_mind("Eve", "utility")
        cluster.advance(700)

        assert cluster.being("Eve")["zone"] == 2
        with pytest.raises(ValueError, match='unknown place "imm"'):
            cluster.set_schedule("Eve", [{"at": "06:00", "go": "imm"}])


def test_the_games_changes_reach_every_zone_at_once():
    with town() as cluster:
        cluster.set_door(NORTH_DOOR, "locked")
        assert cluster.path("Ben", "Dee")[0] == (15.5, 6.5)
        cluster.set_tile(*SOUTH_DOOR, "wall")
        cluster.set_hostile("guild", "watch")

        assert tiles(cluster, NORTH_DOOR) + tiles(cluster, SOUTH_DOOR) == [
            *["locked"] * 2,
            *["wall"] * 2,
        ]
        for it in in_each_zone(cluster, operations.factions):
            assert it["factions"]["watch"]["hostile"] == ["guild"]
        assert cluster.path("Ben", "barracks") is None
        assert cluster.tile(*NORTH_DOOR) == "locked"
        with pytest.raises(ValueError, match="outside the map"):
            cluster.set_tile(40, 0, "floor")
        with pytest.raises(UnknownNameError, match="gild"):
            cluster.set_hostile("gild", "watch")


def lever(scene, _):
    """In the west it locks a door, and in the east it then opens that and starts a feud."""
    if scene.world.tick == 3 and "Ben" in scene:
        scene.set_door(SOUTH_DOOR, "locked")
    if scene.world.tick == 5 and "Dee" in scene:
        scene.set_door(SOUTH_DOOR, "open")
        scene.set_hostile("watch", "guild")


def test_a_hooks_changes_in_one_zone_reach_the_others_at_the_meeting_and_the_latest_wins():
    with town(on_events=lever) as cluster:
        cluster.advance(19)
        assert tiles(cluster, SOUTH_DOOR) == ["locked", "open"]
        cluster.advance(1)

        assert tiles(cluster, SOUTH_DOOR) == ["open", "open"]
        assert cluster.factions["guild"]["hostile"] == ["watch"]


def test_a_call_wins_over_a_hooks_change_of_the_same_tick():
    with town(on_events=lever) as cluster:
        cluster.advance(5)
        cluster.set_door(SOUTH_DOOR, "closed")
        cluster.advance(35)

        assert tiles(cluster, SOUTH_DOOR) == ["closed", "closed"]


def test_a_change_that_a_coordinators_death_cut_short_is_finished_at_the_meeting(
    monkeypatch, tmp_path
):
    call = Zone.call

    async def copying(zone, message):
        if message.method == "follow" and not (tmp_path / "copy").exists():
            shutil.copytree(tmp_path / "live", tmp_path / "copy")
        return await call(zone, message)

    with town(data=tmp_path / "live") as live:
        live.advance(25)
        monkeypatch.setattr(Zone, "call", copying)
        live.set_door(NORTH_DOOR, "locked")
    with town(data=tmp_path / "copy") as resumed:
        assert (resumed.tick, tiles(resumed, NORTH_DOOR)) == (25, ["locked", "closed"])
        resumed.advance(15)

        assert tiles(resumed, NORTH_DOOR) == ["locked", "locked"]


def test_deaths_change_nothing_and_no_coin_is_made_or_lost(monkeypatch):
    def run(**options):
        with town(on_events=lever, **options) as cluster:
            cluster.set_mind("Ada", None)
            told = play(cluster, 0, 40)
            assert goods(cluster) == {"coin": 22, "apple": 7}
            assert cluster._zones.state.crossings > 3
            return told, cluster.digest()

    calm = run()
    fate = mortal(monkeypatch, 0, 0.08)

    assert run(snapshot_seconds=0.05) == calm
    assert fate.deaths > 10


def test_property_is_routed_to_its_zone_and_may_be_a_far_beings():
    with town() as cluster:
        pie = cluster.place("apple", holder="Ben", count=2, owner="Dee", price=3, meta={"a": [1]})
        before = cluster.thing(pie)
        cluster.update("Ben", position=(23.5, 6.5))
        assert cluster.thing(pie) == before | {"zone": 1, "position": (23.5, 6.5)}

        cluster.update_thing(pie, owner="Ben")
        cluster.update_thing("barracks", owner="Ada")
        cluster.call("Cal", "buy", {"targetId": "Ben", "itemId": pie})
        cluster.advance(60)

        assert (cluster.coins("Ben"), cluster.coins("Cal")) == (10, 2)
        assert in_each_zone(cluster, owner, "barracks") == ["Ada", "Ada"]
        with pytest.raises(UnknownNameError, match='no being or faction "Zed"'):
            cluster.update_thing(pie, owner="Zed")
        with pytest.raises(UnknownNameError, match='no thing "tart"'):
            cluster.update_thing("tart", count=2)


def test_trade_is_offered_in_every_zone_once_any_has_a_coin():
    with Cluster("village", zones=2) as cluster:
        cluster.place("coin", holder="Odo")
        cluster.advance(20)
        tools = cluster._wait(cluster._backend.query("Wren", operations.skills, "Wren"))

        assert cluster.being("Odo")["zone"] != cluster.being("Wren")["zone"]
        assert "buy" in [it["name"] for it in tools]


def test_a_resumed_game_keeps_its_map_and_takes_new_kinds_in_every_zone(tmp_path):
    with town(data=tmp_path) as cluster:
        cluster.set_tile(5, 7, "wall")
    patched = Game(SCENE, kinds={"ore": Kind(portable=True)})

    with Cluster(patched, zones=2, data=tmp_path) as cluster:
        ores = [cluster.place("ore", holder=it) for it in ("Ben", "Dee")]
        cluster.place("place", "inn", (37.5, 7.5))

        assert [cluster.thing(it)["zone"] for it in ores] == [0, 1]
        assert (ROWS[7][5], tiles(cluster, (5, 7))) == (".", ["wall", "wall"])
        assert cluster.call("Ada", "moveTo", {"target": "inn"})["accepted"]


@pytest.mark.parametrize("had_map", [True, False])
def test_a_resumed_game_takes_new_and_moved_places_and_a_new_schedule(had_map, tmp_path):
    before = {key: SCENE[key] for key in ("rules", "factions", "things", *["map"] * had_map)}
    before["beings"] = {"Ada": {"at": [2.5, 2.5], "mind": "utility"}}
    Cluster(before, zones=[(0, 0, 8, 9), (8, 0, 40, 9)], data=tmp_path).close()
    places = {"gate": [25.5, 7.5], "inn": [37.5, 7.5]}
    things = SCENE["things"] | {name: {"kind": "place", "at": at} for name, at in places.items()}

    with Cluster(SCENE | {"things": things}, zones=2, data=tmp_path) as cluster:
        for name in things:
            assert in_each_zone(cluster, queries.has_thing, name) == [False, True]
            assert cluster.call("Ada", "moveTo", {"target": name})["accepted"]


async def test_the_towns_routes_find_their_zones():
    async with (
        open_backend(setup_of(Game(SCENE)), zones=2, lockstep=True) as backend,
        httpx2.AsyncClient(
            transport=httpx2.ASGITransport(make_app(backend)), base_url="http://127.0.0.1/v1"
        ) as http,
    ):

        async def ask(method, path, body=None):
            (answer := await http.request(method, path, json=body)).raise_for_status()
            return answer.json() if answer.content else None

        await ask("PUT", "/map/doors", {"door": [*NORTH_DOOR], "state": "locked"})
        await ask("PUT", "/map/tiles", {"column": 1, "row": 2, "tile": "wall"})
        await ask("PUT", "/beings/Dee/faction", {"faction": "guild"})
        await ask("PUT", "/beings/Dee/schedule", {"entries": [{"at": "06:00", "go": "gate"}]})
        await ask("PUT", "/beings/Dee/wake", {"at": "07:00"})
        await ask("PATCH", "/things/barracks", {"owner": "Ada"})
        await ask("PUT", "/data/quest?zone=1", 1)
        west, east = [(await ask("GET", f"/map?zone={it}"))["rows"] for it in (0, 1)]
        way = (await ask("POST", "/paths", {"start": "Ada", "end": "Dee"}))["points"]
        assert (await ask("POST", "/paths", {"start": {"x": 2.5, "y": 2.5}, "end": "Dee"})) == {
            "points": way
        }

        assert west == east
        assert west[2].startswith("##")
        assert (way[0], way[-1], [20.5, 6.5] in way) == ([2.5, 2.5], [36.5, 6.5], True)
        assert (await ask("GET", "/things/barracks"))["owner"] == "Ada"
        assert (await ask("GET", "/beings/Dee"))["faction"] == "guild"
        assert [await ask("GET", f"/data?zone={it}") for it in (0, 1)] == [{}, {"quest": 1}]
        octets = {"content-type": "application/octet-stream"}
        refused = await http.put("/snapshot", content=b"save", headers=octets)
        assert (refused.status_code, refused.json()["error"]) == (409, "zones")
