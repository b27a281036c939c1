"""Maps, paths, factions, schedules and property, over HTTP, the socket and the Python client."""

import asyncio
import datetime
import time
from contextlib import asynccontextmanager

import httpx2
import jsonschema
import numpy as np
import pytest
from hosts import hosted
from servers import Server
from sockets import opened
from yards import ROWS, yard_in

from enliven._protocol.limits import Limits
from enliven._scene import scene_file
from enliven._server.app import make_app
from enliven._session.pacing import Pacer
from enliven.client import Client, ServerError

TOKEN, WATCHING = "a-token-for-the-tests-0123", "a-token-for-watching-0123"


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    tokens = {"ENLIVEN_TOKEN": TOKEN, "ENLIVEN_READ_TOKEN": WATCHING}
    with Server(yard_in(tmp_path_factory.mktemp("yard")), "--lockstep", env=tokens) as it:
        it.document = it.http.get("/openapi.json").json()
        yield it
        assert it.log == ""


@pytest.fixture
def client(server):
    with Client(server.url, token=TOKEN) as it:
        it.subscribe()
        yield it
        it.despawn_many(list(it.beings)).result()
        it.set_tile(9, 3, "closed").result()


def socket(server, token=TOKEN, picture=None):
    return opened(server, picture, additional_headers=bearer(token))


def checked(server, shape, response):
    answer = response.raise_for_status().json()
    jsonschema.validate(answer, {"$ref": f"#/components/schemas/{shape}"} | server.document)
    return answer


def tiles(events):
    return [(it["column"], it["row"], it["tile"]) for it in events if it["kind"] == "tile"]


@asynccontextmanager
async def serving(tmp_path, rows, **options):
    (path := tmp_path / "scene.yaml").write_text(f"map: {{rows: {rows}}}")
    async with hosted(scene_file.load(path, {}), lockstep=True, **options) as host:
        transport = httpx2.ASGITransport(make_app(host))
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1/v1") as http:
            yield http


def test_a_walkers_corners_say_where_it_will_be_and_its_door_opens_and_closes(server, client):
    id = client.spawn("humanoid", "ada", (2.5, 1.5)).result()
    assert client.call("ada", "moveTo", {"target": "gate"}).result()["accepted"]
    client.step().result()
    body = client.beings[id]
    assert (9.5, 3.5) in body.corners
    checked(server, "Being", server.http.get("/v1/beings/ada"))
    ticks = range(client.tick + 9, client.tick + 300, 9)
    foreseen = [body.position_at(it, client.tick_rate) for it in ticks]

    for position in foreseen:
        client.step(9).result()
        assert client.http.being("ada")["position"] == pytest.approx(position, abs=1e-6)
    assert foreseen[-1][0] > 15
    assert body.journey is None
    assert tiles(it.data for it in client.poll() if it.kind == "tile") == [
        (9, 3, "open"),
        (9, 3, "closed"),
    ]


def test_a_client_that_resumes_gets_the_tiles_that_it_missed(server, client):
    with socket(server) as first:
        first.do("subscribe", beings=["nobody"])
    client.set_door((9.5, 3.5), "locked").result()
    with socket(server, picture=first.picture) as second:
        again = {"cursor": first.picture.cursor, "game": first.hello["game"]}
        assert second.do("subscribe", beings=["nobody"], **again)["resumed"]
        assert tiles(second.picture.events) == [(9, 3, "locked")]
        assert second.do("map", row=3, rows=1)["rows"] == [ROWS[3].replace("D", "L")]


def test_a_region_gets_only_the_tiles_in_its_circle(server, client):
    with socket(server) as it:
        it.do("subscribe", region={"x": 7, "y": 3.5, "radius": 2.2}, format="packed")
        for column, row, tile in (17, 5, "wall"), (9, 3, "open"), (17, 5, "floor"):
            it.do("set_tile", column=column, row=row, tile=tile)
        assert tiles(it.picture.events) == [(9, 3, "open")]


def test_the_map_comes_by_rectangle_and_from_afar(server, client):
    whole = checked(server, "MapPart", server.http.get("/v1/map"))
    assert whole.items() >= {"width": 20, "height": 7, "tile": 1, "rows": ROWS}.items()
    assert client.map(8, 2, 3, 2).result()["rows"] == [".#.", ".D."]
    assert client.map(18, 5).result()["rows"] == [".#", "##"]
    shades = checked(server, "Shades", server.http.get("/v1/map/shades?step=2&row=2"))
    assert shades["rows"] == ["4000400004", "4000400004", "8888888888"]
    assert "outside the map of 20 by 7" in server.http.get("/v1/map?row=7").json()["message"]
    assert server.http.get("/v1/map?columns=513").status_code == 422


def test_a_path_goes_through_a_closed_door_and_not_a_locked_one(server, client):
    way = {"start": [2.5, 1.5], "end": "gate"}
    points = checked(server, "Path", server.http.post("/v1/paths", json=way))["points"]
    assert (points[0], points[-1]) == ([2.5, 1.5], [16.5, 1.5])
    assert [9.5, 3.5] in points
    assert client.path(**way).result() == list(map(tuple, points))

    server.http.put("/v1/map/doors", json={"door": [9, 3], "state": "locked"}).raise_for_status()
    assert client.path(**way).result() is None
    with pytest.raises(ServerError, match='Did you mean "gate"'):
        client.path("gat", (1, 1)).result()


@pytest.mark.slow
async def test_a_search_that_passes_the_limit_is_refused_and_a_short_one_is_not(tmp_path):
    walls = np.random.default_rng(1).random((100, 100)) < 0.2
    walls[[0, -1]] = False
    rows = ["".join(it) for it in np.where(walls, "#", ".")]
    far, near = ({"start": [0.5, 0.5], "end": it} for it in ([99.5, 99.5], [9.5, 0.5]))
    async with serving(tmp_path, rows, limits=Limits(path=500)) as http:
        refused = await http.post("/paths", json=far)
        assert (refused.status_code, refused.json()["error"]) == (413, "limit")
        assert len((await http.post("/paths", json=near)).json()["points"]) == 2
    async with serving(tmp_path, rows) as http:
        assert len((await http.post("/paths", json=far)).json()["points"]) > 2


async def test_paced_work_rests_for_longer_than_it_took():
    pacer, times = Pacer(), []

    async def work():
        async with pacer.turn():
            times.append(time.monotonic())
            time.sleep(0.01)

    await asyncio.gather(work(), work())
    assert times[1] - times[0] > 0.035


def test_a_wall_refuses_a_being_and_puts_one_who_stood_there_aside(server, client):
    id = client.spawn("humanoid", "ada", (3.5, 2.5)).result()
    refused = server.http.patch("/v1/beings/ada", json={"position": [9.5, 1.5]})
    assert "column 9, row 1 is a wall" in refused.json()["message"]

    client.set_tile(3, 2, "wall").result()
    assert tuple(map(int, client.beings[id].position)) != (3, 2)
    client.set_tile(3, 2, "floor").result()


def test_factions_reach_subscribers_and_a_blow_is_an_event(server, client):
    ada = client.spawn("humanoid", "ada", (2.5, 1.5), faction="watch").result()
    bo = client.spawn("humanoid", "bo", (3.5, 1.5)).result()
    client.set_faction(bo, "monks").result()
    assert [client.beings[it].faction for it in (ada, bo)] == ["watch", "monks"]
    server.http.put("/v1/beings/bo/faction", json={"faction": None}).raise_for_status()

    client.call("ada", "attack", {"targetId": "bo"}).result()
    client.step(60).result()
    assert client.beings[bo].faction is None
    hit = next(it.data for it in client.poll() if it.kind == "hit")
    assert (hit["name"], hit["to"], hit["need"]) == ("ada", "bo", "health")
    assert hit["left"] == pytest.approx(100 - hit["amount"])
    assert hit["amount"] > 0


def test_hostility_is_mutual_and_can_end(server, client):
    client.set_hostile("monks", "bandits").result()
    assert client.http.factions()["bandits"] == {"hostile": ["watch", "monks"], "fights": True}
    peace = {"a": "bandits", "b": "monks", "hostile": False}
    server.http.put("/v1/factions/hostility", json=peace).raise_for_status()
    factions = checked(server, "Factions", server.http.get("/v1/factions"))["factions"]
    assert factions["monks"] == {"hostile": [], "fights": False}


def test_a_schedule_shows_in_the_observation_and_a_faulty_one_changes_nothing(server, client):
    entries = [{"at": datetime.time(6), "go": "gate"}]
    client.spawn("humanoid", "ada", (2.5, 1.5), schedule=entries).result()
    faulty = server.http.put("/v1/beings/ada/schedule", json={"entries": [{"at": "25:00"}]})
    assert faulty.status_code == 422
    seen = checked(server, "Observation", server.http.get("/v1/beings/ada/observation"))
    assert server.http.post("/v1/beings/ada/calls", json=seen["schedule"]).json()["accepted"]

    client.set_schedule("ada", None).result()
    assert client.http.observe("ada")["schedule"] is None


def test_the_time_of_day_follows_the_ticks_and_wakes_a_mind(server, client):
    client.spawn("humanoid", "ada", (2.5, 1.5)).result()
    client.http.set_mind("ada", "sleeper")
    before = client.http.now()
    client.wake("ada", (before + datetime.timedelta(minutes=3)).time().replace(second=0)).result()
    client.step(5).result()
    assert client.http.being("ada")["skill"] is None
    client.step(45).result()
    assert client.http.being("ada")["skill"] == "wander"
    assert client.http.now() - before == datetime.timedelta(minutes=3)
    assert client.time_of_day == client.http.now().time().replace(microsecond=0)
    assert checked(server, "Time", server.http.get("/v1/time"))["day"]["ticks"] == 24_000
    assert server.http.put("/v1/beings/ada/wake", json={"at": "noonish"}).status_code == 422


def test_property_reaches_subscribers_and_only_the_full_token_sees_meta(server, client):
    own = {"count": 3, "owner": "monks", "price": 2}
    with socket(server, WATCHING) as early:
        early.do("subscribe", beings="named")
        placed = client.http.place("apple", "stock", (4.5, 4.5), meta={"poison": True}, **own)
        assert placed.items() >= (own | {"meta": {"poison": True}}).items()
        client.update_thing("stock", count=5, owner=None).result()
        server.http.put("/v1/things/stock/position", json={"position": [5, 5]}).raise_for_status()
        now = checked(server, "Thing", server.http.patch("/v1/things/stock", json={"price": 0}))
        client.step().result()
        early.do("map")
    del placed["owner"]
    assert client.things["stock"] == now == placed | {"count": 5, "price": 0, "position": [5, 5]}

    del now["meta"]
    with socket(server, WATCHING) as late:
        late.do("subscribe", beings="named")
    assert early.picture.things["stock"] == late.picture.things["stock"] == now
    assert server.http.get("/v1/things/stock", headers=bearer(WATCHING)).json() == now
    assert now in server.http.get("/v1/things", headers=bearer(WATCHING)).json()["things"]
    client.http.remove("stock")


def test_a_spectator_reads_the_map_but_neither_searches_nor_changes_it(server):
    with socket(server, WATCHING) as it:
        assert it.hello["map"] == {"width": 20, "height": 7, "tile": 1}
        assert it.do("map")["rows"] == ROWS
        assert it.ask("path", start=[1, 1], end=[2, 2])["status"] == 403
        assert it.ask("set_tile", column=1, row=1, tile="wall")["status"] == 403


async def test_a_scene_with_no_map_says_so():
    async with hosted(lockstep=True) as host:
        transport = httpx2.ASGITransport(make_app(host))
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1/v1") as http:
            tile = {"column": 0, "row": 0, "tile": "wall"}
            for answer in await http.get("/map"), await http.put("/map/tiles", json=tile):
                assert "has no map" in answer.json()["message"]
            assert (await http.get("/time")).json()["day"] is None
