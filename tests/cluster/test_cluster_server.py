"""`enliven serve --zones`, as a real process with its zones inside it."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from brutes import BRUTE
from servers import Server, StartError
from sockets import opened
from websockets.exceptions import InvalidStatus

from enliven import Scene
from enliven.cluster import Cluster

WEST, EAST = [-400, 0], [400, 400]
DOOR = {"initial": "shut", "states": {"shut": {"to": ["open"]}, "open": {"to": ["shut"]}}}


@pytest.fixture(scope="module")
def server():
    with Server("village", "--zones", 2, "--lockstep") as it:
        yield it
        assert (it.stop(), it.log) == (0, "")


@pytest.fixture
def http(server):
    return server.http


def ok(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


def spawn(http, name, position, **more):
    body = {"vessel": "humanoid", "name": name, "position": position, **more}
    return ok(http.post("/v1/beings", json=body))


def zone_of(http, name):
    return int(http.get(f"/v1/beings/{name}").headers["enliven-zone"])


@pytest.mark.slow
def test_it_plays_the_librarys_game():
    with Server("village", "--zones", 3, "--lockstep", "--seed", 5) as it:
        ok(it.http.post("/v1/step", json={"ticks": 1234}))
        served = ok(it.http.get("/v1/digest"))
    with Cluster("village", zones=3, seed=5) as cluster:
        cluster.advance(1234)

        assert served == {"tick": 1234, "digest": cluster.digest()}


@pytest.mark.slow
def test_every_route_answers_as_a_single_server_does(http):
    mira, npc = "/v1/beings/a%2Fb", "/v1/npcs/a%2Fb"
    new = {"vessel": "humanoid", "name": "a/b", "position": EAST}
    script = [
        *[("POST", "/v1/beings", it) for it in (new, new | {"position": WEST}, {"name": 5})],
        *[("GET", mira + it, None) for it in ("", "/skills", "/observation", "/shown", "/graph")],
        ("PATCH", mira, {"position": WEST}),
        ("POST", f"{mira}/calls", {"name": "rest", "arguments": {"durationSec": 5}}),
        ("POST", f"{mira}/proposals", {"state": "jump"}),
        ("POST", f"{mira}/notices", {"text": "It rains."}),
        ("POST", f"{mira}/reports", {"arrived": True}),
        ("GET", f"{mira}/timeline", None),
        ("PUT", f"{mira}/mind", {"kind": "llm"}),
        ("PUT", f"{mira}/mind", {"kind": "random"}),
        ("DELETE", f"{mira}/mind", None),
        ("POST", f"{npc}/memories", {"player": "ann", "text": "Ann paid."}),
        ("GET", f"{npc}/memories?player=ann", None),
        ("PUT", f"{npc}/persona", {"tone": "dry"}),
        ("GET", f"{npc}/persona", None),
        ("POST", f"{npc}/evaluations", {"player": "ann", "machine": "nope"}),
        ("DELETE", f"{npc}/players/ann", None),
        ("DELETE", "/v1/players/ann?purge=true", None),
        ("DELETE", "/v1/players/enliven server", None),
        *[("POST", "/v1/things", {"kind": "apple", "name": "pip", "holder": "a/b"})] * 2,
        *[("DELETE", "/v1/things/pip", None)] * 2,
        ("PUT", "/v1/vessels/door", DOOR),
        ("PUT", "/v1/vessels/door", {"initial": "ajar"}),
        ("POST", "/v1/crowds", {"vessel": "door", "count": 2}),
        ("GET", "/v1/crowds/99999", None),
        *[("DELETE", mira, None)] * 2,
        ("PATCH", "/v1/clock", {"paused": True}),
        *[("POST", "/v1/step", it) for it in ({"ticks": 3}, {"ticks": 10**6}, {"ticks": -1})],
        ("POST", "/v1/snapshot", None),
        *[("GET", f"/v1/{it}", None) for it in ("beings", "things", "vessels", "vessels/door")],
        *[("GET", f"/v1/{it}", None) for it in ("status", "digest", "stats", "beings?limit=0")],
        *[("GET", it, None) for it in ("/", "/static/api.js", "/healthz", "/metrics", "/nope")],
        ("GET", "/openapi.json", None),
        *[("PUT", it, None) for it in ("/v1/status", "/v1/beings", mira)],
        ("HEAD", "/v1/beings/Mira", None),
    ]

    def shape(client, method, path, body):
        response = client.request(method, path, json=body)
        is_json = response.content and response.headers["content-type"] == "application/json"
        data = response.json() if is_json else {}
        return (
            method,
            path,
            response.status_code,
            data.get("error"),
            sorted(data.keys() - {"zones"}),
        )

    with Server("village", "--lockstep") as single:
        for request in script:
            assert shape(http, *request) == shape(single.http, *request)


def test_an_upload_that_extends_another_reaches_every_zone(http):
    ok(http.put("/v1/vessels/hatch", json=DOOR))

    ok(http.put("/v1/vessels/trap", json={"extends": "hatch", "initial": "open"}))

    assert {ok(http.get(f"/v1/vessels/trap?zone={it}"))["initial"] for it in (0, 1)} == {"open"}
    assert http.put("/v1/vessels/spy", json={"extends": "./hatch.yaml"}).status_code == 422


def test_lists_are_merged_into_pages_with_no_signposts(http):
    def names(what, limit):
        found, after = [], ""
        while after is not None:
            page = ok(http.get(f"/v1/{what}", params={"limit": limit, "after": after}))
            found, after = found + [it["name"] for it in page[what]], page["next"]
            assert len(page[what]) == limit or after is None
        assert page["total"] == len(found)
        return found

    for what, sample in [("beings", "Wolf"), ("things", "well")]:
        whole = names(what, 500)
        assert whole == sorted(set(whole)) == names(what, 1) == names(what, 7)
        assert sample in whole


def test_a_key_is_honoured_after_its_being_has_crossed_and_memories_follow(http):
    spawn(http, "Nell", WEST)
    notice = {"json": {"text": "Ann owes me.", "about": "ann"}, "headers": {"idempotency-key": "k"}}
    ok(http.post("/v1/beings/Nell/notices", **notice))
    ok(http.post("/v1/npcs/Nell/memories", json={"player": "ann", "text": "Ann paid."}))
    assert zone_of(http, "Nell") == 0

    ok(http.patch("/v1/beings/Nell", json={"position": EAST}))
    ok(http.post("/v1/beings/Nell/notices", **notice))

    found = ok(http.get("/v1/npcs/Nell/memories", params={"player": "ann"}))["memories"]
    assert zone_of(http, "Nell") == 1
    assert sorted(it["text"] for it in found) == ["Ann owes me.", "Ann paid."]


def test_the_viewers_census_leaves_out_the_layers_of_every_zone(http):
    before = ok(http.get("/v1/stats"))["census"]
    for name, position in [("Lea", WEST), ("Leo", EAST)]:
        spawn(http, name, position, vessel="person")

    assert ok(http.get("/v1/stats"))["census"] == before | {"idle": before.get("idle", 0) + 2}


def test_a_zone_can_be_named_for_crowds_snapshots_and_the_socket(server, http):
    (id,) = ok(http.post("/v1/crowds?zone=1", json={"vessel": "wolf", "count": 1}))["ids"]
    spawn(http, "Pip", EAST)
    assert ok(http.get(f"/v1/crowds/{id}?zone=1"))["vessel"] == "wolf"
    assert http.get("/v1/snapshot").status_code == 409
    assert http.get("/v1/stats?zone=2").status_code == 404
    assert "Pip" in Scene.restore(http.get("/v1/snapshot?zone=1").content, minds=_Idle())

    with opened(server, query="?zone=1") as socket:
        socket.ask(type="subscribe", beings="named")
        ok(http.post("/v1/beings/Pip/proposals", json={"state": "jump"}))
        while not socket.picture.events:
            socket.read()
        assert socket.picture.events[0]["state"] == "jump"
        assert socket.ask(type="call", being="Pip", name="pose")["error"] == "read_only"
    with pytest.raises(InvalidStatus, match="404"), opened(server, query="?zone=7"):
        pass


class _Idle:
    def decide(self, observation):
        return None


def test_an_agent_is_a_mind_wherever_its_being_is_even_if_that_crosses_as_it_waits(http):
    def tool(name, **arguments):
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        request["params"] = {"name": name, "arguments": arguments}
        answer = http.post("/mcp/Robo", json=request, headers={"accept": "application/json"})
        return ok(answer)["result"]["content"][0]["text"]

    spawn(http, "Robo", EAST)
    assert tool("observe").startswith("You: Robo at (400, 400)")
    tool("moveTo", target=[0, 0])
    threading.Timer(0.2, http.patch, ["/v1/beings/Robo"], {"json": {"position": WEST}}).start()

    assert tool("observe", waitSec=20).startswith("You: Robo at (-400, 0)")


@pytest.mark.slow
def test_in_real_time_it_keeps_pace_and_no_request_misses_a_being_that_keeps_crossing():
    with Server("--zones", 2) as it:
        http, done = it.http, threading.Event()
        spawn(http, "Hare", WEST)

        def hop():
            while not done.is_set():
                for place in (EAST, WEST):
                    ok(http.patch("/v1/beings/Hare", json={"position": place}))

        def tell(number):
            ok(
                http.post(
                    "/v1/npcs/Hare/memories", json={"player": "ann", "text": f"Line {number}."}
                )
            )
            assert [it["name"] for it in ok(http.get("/v1/beings"))["beings"]] == ["Hare"]

        with ThreadPoolExecutor(4) as pool:
            hopping = pool.submit(hop)
            try:
                list(pool.map(tell, range(60)))
            finally:
                done.set()
            hopping.result()
        found = ok(http.get("/v1/npcs/Hare/memories?player=ann&limit=200"))["memories"]
        assert len({it["text"] for it in found}) == len(found) == 60

        paused = ok(http.patch("/v1/clock", json={"paused": True}))["tick"]
        assert ok(http.post("/v1/step", json={"ticks": 5}))["tick"] == paused + 5
        ok(http.patch("/v1/clock", json={"paused": False, "speed": 20}))
        while ok(http.get("/v1/status"))["tick"] < paused + 100:
            time.sleep(0.05)
        assert (it.stop(), "error" in it.log) == (0, False)


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.slow
def test_what_was_acknowledged_outlasts_a_kill(is_shared, tmp_path):
    arguments = ["village", "--zones", 2, "--data", tmp_path / "game", "--snapshot-seconds", 0.3]
    arguments += ["--memory", tmp_path / "m.db"] * is_shared
    chance, said = random.Random(1), 0

    def speak(http):
        body = {"text": f"Line {said}.", "about": "ann", "strength": 1}
        ok(http.post("/v1/beings/Hare/notices", json=body, headers={"idempotency-key": f"{said}"}))

    for life in range(2):
        with Server(*arguments) as it:
            if not life:
                spawn(it.http, "Hare", WEST)
            ok(it.http.patch("/v1/clock", json={"speed": 30}))
            threading.Timer(0.3 + chance.random() * 0.4, it.process.kill).start()
            try:
                while True:
                    speak(it.http)
                    said += 1
                    ok(it.http.patch("/v1/beings/Hare", json={"position": [WEST, EAST][said % 2]}))
            except httpx2.TransportError:
                pass
    with Server(*arguments, "--lockstep") as it:
        speak(it.http)
        found = ok(it.http.get("/v1/npcs/Hare/memories?player=ann&limit=200"))["memories"]

        assert ok(it.http.get("/v1/status"))["beings"] == 12
    assert sorted(it["text"] for it in found) == sorted(f"Line {it}." for it in range(said + 1))
    assert said > 0


@pytest.mark.slow
def test_a_single_server_can_keep_its_memories_elsewhere(tmp_path):
    arguments = ["village", "--lockstep", "--data", tmp_path / "game"]
    with Server(*arguments, "--memory", tmp_path / "m.db") as it:
        ok(it.http.post("/v1/beings/Mira/notices", json={"text": "A bell.", "about": "ann"}))
    with Server(*arguments, "--memory", tmp_path / "m.db") as it:
        assert len(ok(it.http.get("/v1/npcs/Mira/memories?player=ann"))["memories"]) == 1
    for more, message in [((), "elsewhere"), (("--zones", 2), "has no zones")]:
        with pytest.raises(StartError, match=message), Server(*arguments, *more):
            pass
    assert not (tmp_path / "game" / "memoir.db").exists()


def test_a_being_crosses_in_mid_effect_and_the_next_zones_watcher_learns_of_it(server, http):
    ok(http.put("/v1/vessels/brute", json=BRUTE))
    spawn(http, "bo", WEST, vessel="brute")
    ok(http.post("/v1/beings/bo/proposals", json={"state": "angry"}))
    with opened(server, query="?zone=0") as west, opened(server, query="?zone=1") as east:
        for it in (west, east):
            it.do("subscribe", beings=["bo"], needs=["health"], format="packed")
        for _ in range(2):
            ok(http.patch("/v1/beings/bo", json={"apply": {"poison": None}}))
        now = ok(http.post("/v1/step", json={"ticks": 20}))["tick"]

        ok(http.patch("/v1/beings/bo", json={"position": EAST, "change": {"health": -42}}))
        east.until("needs")
        (bo,) = east.picture.beings.values()
        assert (bo["layers"]["feeling"], bo["effects"]) == ("angry", {"poison": (2, now + 100)})
        assert bo["needs"] == {"health": (200, 0, 250)}

        ok(http.post("/v1/step", json={"ticks": 100}))
        for it in (west, east):  # A zone's socket only reads, but any response follows the news.
            assert it.ask("set_needs", beings=[], need="health", values=[])["status"] == 403
        assert (bo["effects"], bo["needs"]["health"][0]) == ({}, 160)
        assert west.picture.beings == {}
    ok(http.delete("/v1/beings/bo"))


def test_a_clusters_events_name_layers_and_effects_and_a_crossing_is_no_spawn():
    with Cluster("village", zones=2) as cluster:
        cluster.reload(BRUTE)
        cluster.spawn("brute", "bo", WEST)
        cluster.advance(0)
        cluster.propose("bo", "wave")
        cluster.update("bo", change={"health": -10}, apply={"slow": 1, "silence": None})
        cluster.update("bo", position=EAST, remove_effects=["silence"])
        events = [it for it in cluster.advance(30) if it.name == "bo"]

        assert [(it.zone, it.kind, it.layer or it.effect) for it in events] == [
            (0, "entered", "gesture"),
            (0, "effect_started", "slow"),
            (0, "effect_started", "silence"),
            (0, "effect_ended", "silence"),
            (1, "crossed", None),
            (1, "effect_ended", "slow"),
            (1, "entered", "gesture"),
        ]
        assert cluster.observe("bo").needs["health"] == 240
