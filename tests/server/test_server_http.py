"""The routes, on a real server in lockstep."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families
from servers import Server
from stand_in import StandIn, status, verdict

from enliven import Scene

JSON = {"content-type": "application/json"}
YAML = {"content-type": "application/yaml"}
DOOR = "initial: shut\nstates:\n  shut: {to: [open]}\n  open: {to: [shut]}\n"

_numbers = itertools.count()


@pytest.fixture(scope="module")
def judge():
    with StandIn("gemini") as it:
        yield it


@pytest.fixture(scope="module")
def server(judge, tmp_path_factory):
    data = tmp_path_factory.mktemp("game")
    options = "--lockstep", "--data", data, "--judge", "gemini", "--budget", 100
    with Server(*options, env=judge.environment) as it:
        it.data = data
        yield it
        assert (it.stop(), it.log) == (0, "")


@pytest.fixture(scope="module")
def openapi(server):
    return server.http.get("/openapi.json").json()


@pytest.fixture(scope="module")
def http(server, openapi):
    """Every answer is also checked against OpenAPI."""

    def check(response):
        parts = response.request.url.raw_path.decode().partition("?")[0].split("/")
        for template, methods in openapi["paths"].items():
            pairs = itertools.zip_longest(template.split("/"), parts, fillvalue="")
            is_match = all(a == b or (b and a.startswith("{")) for a, b in pairs)
            if is_match and (operation := methods.get(response.request.method.lower())):
                code = str(response.status_code)
                described = operation["responses"].get(code) or operation["responses"]["4XX"]
                if response.read() and response.headers["content-type"] == "application/json":
                    schema = described["content"]["application/json"]["schema"]
                    whole = schema | {"components": openapi["components"]}
                    jsonschema.Draft202012Validator(whole).validate(response.json())

    server.http.event_hooks = {"response": [check]}
    return server.http


def fresh(stem="name"):
    return f"{stem}{next(_numbers)}"


def ok(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


def refused(response):
    return response.status_code, response.json()["error"]


@pytest.fixture
def spawn(http):
    """Gives the being's path. Each test's beings stand far from the others'."""
    there = [60 * it - 900 for it in divmod(next(_numbers) % 900, 30)]

    def spawn(name=None, vessel="humanoid", **more):
        being = {"vessel": vessel, "name": name or fresh(), "position": there} | more
        return f"/v1/beings/{quote(ok(http.post('/v1/beings', json=being))['name'], safe='')}"

    return spawn


def test_a_being_is_spawned_with_no_mind_inspected_and_despawned(http):
    spawned = http.post("/v1/beings", json={"vessel": "humanoid", "name": "ada"})

    being = ok(http.get("/v1/beings/ada"))
    assert (spawned.status_code, spawned.json()) == (201, being)
    assert (being["state"], being["mind"], being["position"]) == ("idle", None, [0, 0])
    again = http.post("/v1/beings", json={"vessel": "wolf", "name": "ada"})
    assert refused(again) == (409, "name_taken")
    assert http.delete("/v1/beings/ada").status_code == 204
    assert refused(http.get("/v1/beings/ada")) == (404, "not_found")


@pytest.mark.parametrize(
    "position", [[1, 2], {"x": 1, "y": 2}, [1, 2, 0], {"x": 1, "y": 2, "z": 0}]
)
def test_a_position_is_a_list_or_an_object(http, spawn, position):
    assert ok(http.get(spawn(position=position)))["position"] == [1, 2]


@pytest.mark.parametrize(
    "name", ["a/b", "x/calls", "a%2Fb", "/", "Zoë ?#", "<b>雪</b>", "../x", "7"]
)
def test_any_printable_name_can_be_reached(http, spawn, name):
    being = spawn(name)

    assert ok(http.get(being))["name"] == name
    assert ok(http.post(f"{being}/calls", json={"name": "defend"}))["accepted"]
    ok(http.delete(being))


@pytest.mark.parametrize("name", [".", "..", "", " a", "a\n", "a" * 101])
def test_a_name_that_could_not_be_used_is_refused(http, name):
    spawned = http.post("/v1/beings", json={"vessel": "humanoid", "name": name})

    assert refused(spawned) == (422, "invalid")


@pytest.mark.parametrize(
    ("skill", "arguments"),
    [
        ("rest", {"durationSec": 5, "preferredMode": "sit"}),
        ("rest", '{"durationSec": 5, "preferredMode": "sit"}'),
        ("rest", {"durationSec": "long"}),
        ("rest", [1]),
        ("fly", None),
    ],
)
def test_a_call_is_answered_with_exactly_the_tool_result(http, spawn, skill, arguments):
    scene = Scene()
    scene.spawn("humanoid", "twin")

    answer = http.post(f"{spawn()}/calls", json={"name": skill, "arguments": arguments})

    assert (answer.status_code, answer.json()) == (200, scene.call("twin", skill, arguments))


def test_a_call_to_nobody_is_not_found(http):
    answer = http.post("/v1/beings/nobody/calls", json={"name": "defend"})

    assert refused(answer) == (404, "not_found")


def test_steps_carry_a_being_to_where_it_was_sent(http, spawn):
    being, before = spawn(position=[0, 0]), ok(http.get("/v1/digest"))
    ok(http.post(f"{being}/calls", json={"name": "moveTo", "arguments": {"target": [3, 0]}}))
    assert ok(http.get(being))["journey"]["to"] == [3, 0]

    assert ok(http.post("/v1/step")) == {"tick": before["tick"] + 1}
    assert ok(http.post("/v1/step", json={"ticks": 99})) == {"tick": before["tick"] + 100}

    assert ok(http.get(being))["position"] == [3, 0]
    assert ok(http.get("/v1/digest"))["digest"] != before["digest"]
    assert refused(http.patch("/v1/clock", json={"paused": False})) == (409, "lockstep")


def test_an_update_is_made_whole_or_not_at_all(http, spawn):
    being = spawn()
    change = {"needs": {"hunger": 40}, "flags": {"safe": False}, "position": {"x": 5, "y": 6}}

    after = ok(http.patch(being, json=change))
    faulty = http.patch(being, json={"needs": {"hunger": 1}, "flags": {"sfae": True}})

    assert (after["needs"]["hunger"], after["flags"]["safe"]) == (40, False)
    assert after["position"] == [5, 6]
    assert "safe" in faulty.json()["message"]
    assert ok(http.get(being)) == after


def test_a_refused_proposal_has_a_verdict_and_can_be_forced(http, spawn):
    being = spawn(vessel="crowd")
    ok(http.patch(being, json={"needs": {"hunger": 0}}))

    first = ok(http.post(f"{being}/proposals", json={"state": "eat"}))
    ok(http.post(f"{being}/proposals", json={"state": "eat", "force": True}))

    assert "hunger" in first["message"]
    assert ok(http.get(being))["state"] == "eat"


def test_a_crowd_is_reached_by_id(http):
    ids = ok(http.post("/v1/crowds", json={"vessel": "crowd", "count": 3}))["ids"]
    member = f"/v1/crowds/{ids[2]}"

    ok(http.patch(member, json={"needs": {"hunger": 0, "fatigue": 0}}))
    assert ok(http.post(f"{member}/proposals", json={"state": "walk"}))["outcome"] == "accepted"
    assert ok(http.get(member))["state"] == "walk"
    ok(http.delete(member))
    assert refused(http.get(member)) == (404, "not_found")
    too_many = http.post("/v1/crowds", json={"vessel": "crowd", "count": 100_001})
    assert refused(too_many) == (413, "limit")


def test_pages_miss_nobody_when_somebody_leaves_between_them(http, spawn):
    paths = [spawn(f"~{it}") for it in "caedb"]

    first = ok(http.get("/v1/beings", params={"after": "~", "limit": 3}))
    ok(http.delete(paths[1]))
    second = ok(http.get("/v1/beings", params={"after": first["next"], "limit": 2}))

    assert "".join(it["name"] for it in first["beings"] + second["beings"]) == "~a~b~c~d~e"
    assert second["next"] is None


def test_a_being_observes_things_and_notices(http, spawn):
    being = spawn()
    there = ok(http.get(being))["position"]
    apple = ok(http.post("/v1/things", json={"kind": "apple", "position": there}))
    assert ok(http.post(f"{being}/notices", json={"text": "A bell rang."})) == {"noticed": True}

    seen = ok(http.get(f"{being}/observation"))

    assert [it["id"] for it in seen["things"]] == [apple["name"]]
    assert "A bell rang." in seen["text"]
    assert {it["name"] for it in ok(http.get(f"{being}/skills"))["skills"]} == {*seen["skills"]}
    assert apple in ok(http.get("/v1/things"))["things"]
    ok(http.delete(f"/v1/things/{apple['name']}"))
    assert ok(http.get(f"{being}/observation"))["things"] == []
    assert refused(http.post(f"{being}/reports", json={"arrived": True})) == (409, "own_space")


def test_a_mind_acts_until_it_is_removed(http, spawn):
    being, mind = spawn(), {"kind": "utility", "weights": {"attack": 0}}

    ok(http.put(f"{being}/mind", json=mind))
    ok(http.post("/v1/step", json={"ticks": 2}))

    assert ok(http.get(being))["mind"] == mind
    assert ok(http.get(being))["skill"] is not None
    assert refused(http.put(f"{being}/mind", json={"kind": "llm"})) == (409, "no_model")
    ok(http.put(f"{being}/mind", json={"kind": "none", "machine": "guard"}))
    assert ok(http.get(being))["mind"]["machine"] == "guard"
    ok(http.delete(f"{being}/mind"))
    assert ok(http.get(being))["mind"] is None


def test_a_vessel_is_uploaded_and_then_reloaded_under_its_beings(http, spawn):
    assert not ok(http.put("/v1/vessels/door", content=DOOR, headers=YAML))["reloaded"]
    door, data = spawn(vessel="door"), ok(http.get("/v1/vessels/door"))
    data["states"] |= {"shut": {"to": ["open", "locked"]}, "locked": {}}

    assert ok(http.put("/v1/vessels/door", json=data))["reloaded"]

    assert ok(http.post(f"{door}/proposals", json={"state": "locked"}))["outcome"] == "accepted"
    entry = {"name": "door", "in_use": True, "states": ["shut", "open", "locked"]}
    assert entry in ok(http.get("/v1/vessels"))["vessels"]


def test_a_faulty_vessel_is_refused_with_its_line(http):
    answer = http.put("/v1/vessels/gate", content=DOOR.replace("[open]", "[opne]"), headers=YAML)

    [fault] = answer.json()["faults"]
    assert fault.startswith("gate:3: error:")
    assert 'Did you mean "open"?' in fault
    assert refused(http.get("/v1/vessels/gate")) == (404, "not_found")


def test_an_upload_extends_a_built_in_or_another_vessel_by_name(http):
    ok(http.put("/v1/vessels/hound", json={"extends": "wolf", "states": {"fetch": {}}}))
    ok(http.put("/v1/vessels/pup", content="extends: hound\nstates: {yap: }", headers=YAML))

    wolf, pup = (ok(http.get(f"/v1/vessels/{it}")) for it in ("wolf", "pup"))
    [fault] = http.put("/v1/vessels/cub", json={"extends": "huond"}).json()["faults"]

    assert (pup["name"], list(pup["states"])) == ("pup", [*wolf["states"], "fetch", "yap"])
    assert 'Did you mean "hound"?' in fault


@pytest.mark.parametrize("key", ["extends", "clips"])
def test_an_upload_cannot_tell_whether_a_file_exists(http, write, key):
    path = write(DOOR, "door.yaml")
    there = http.put("/v1/vessels/spy", json={key: str(path)})
    path.unlink()

    missing = http.put("/v1/vessels/spy", json={key: str(path)})

    assert (there.status_code, there.json()) == (422, missing.json())
    assert "file" in there.json()["faults"][0]


def test_no_request_can_name_a_file(http, spawn, write):
    vessel = str(write(DOOR, "door.yaml"))
    machine = str(write("initialState: a\nstates: {a: {}}\n", "machine.yaml"))
    question = {"player": "p", "machine": machine}

    answers = [
        http.post("/v1/beings", json={"vessel": vessel, "name": fresh()}),
        http.post("/v1/crowds", json={"vessel": vessel, "count": 1}),
        http.get(f"/v1/vessels/{quote(vessel, safe='')}"),
        http.put(f"{spawn()}/mind", json={"kind": "none", "machine": machine}),
        http.post("/v1/npcs/guard/evaluations", json=question),
        http.put("/v1/vessels/copy", json=vessel),
        http.put("/v1/vessels/copy", content=vessel, headers=YAML),
        http.put(f"{spawn()}/mind", json={"kind": "llm", "base_url": str(http.base_url)}),
    ]

    assert [it.status_code for it in answers] == [404] * 5 + [422] * 3


def texts(http, npc, player, **more):
    found = ok(http.get(f"/v1/npcs/{npc}/memories", params={"player": player, **more}))
    return [it["text"] for it in found["memories"]]


def test_memories_are_recalled_for_their_own_player_until_forgotten(http):
    npc, path = "smith", "/v1/npcs/smith/memories"
    talk = ok(http.post(path, json={"player": "p/1", "said": "Any swords?", "reply": "One."}))
    event = {"player": "p2", "text": "A sword was stolen.", "at": "2031-05-06T07:08:09+02:00"}

    assert ok(http.post(path, json=event))["at"] == event["at"]
    assert (talk["kind"], talk["said"], talk["reply"]) == ("episode", "Any swords?", "One.")
    assert texts(http, npc, "p/1", query="sword") == [talk["text"]]
    ok(http.delete("/v1/npcs/smith/players/p%2F1"))
    assert (texts(http, npc, "p/1"), texts(http, npc, "p2")) == ([], [event["text"]])
    assert refused(http.post(path, json=event | {"at": "soon"})) == (422, "invalid")


def test_a_persona_is_kept(http):
    persona = {"archetype": "baker", "tone": "warm", "description": ""}

    ok(http.put("/v1/npcs/baker/persona", json=persona))

    assert ok(http.get("/v1/npcs/baker/persona")) == persona


def test_a_machine_moves_on_evidence_that_a_purge_then_erases(http, judge, server):
    for npc in ("guard", "cook"):
        ok(http.post(f"/v1/npcs/{npc}/memories", json={"player": "eve", "said": "Die, xyzzy!"}))
    judge.script(verdict(player_is_threat=1))

    def evaluate(key):
        question, headers = {"player": "eve", "machine": "guard"}, {"idempotency-key": key}
        return ok(http.post("/v1/npcs/guard/evaluations", json=question, headers=headers))

    first = evaluate("first")

    [taken] = first["transitions"]
    assert (first["state"], taken["condition"]) == ("attack", "player_is_threat")
    assert taken["evidence"]["said"] == "Die, xyzzy!"
    assert evaluate("first") == first
    unmoved = {"judged": False, "transitions": [], "variables": {}, "quests": {}}
    assert evaluate("second") == {"state": "attack", **unmoved}
    ok(http.delete("/v1/players/eve", params={"purge": True}))
    assert texts(http, "cook", "eve") == []
    again = {"json": {"player": "eve", "machine": "guard"}, "headers": {"idempotency-key": "first"}}
    assert refused(http.post("/v1/npcs/guard/evaluations", **again)) == (410, "purged")
    assert not any(b"xyzzy" in it.read_bytes() for it in server.data.iterdir())


def test_a_judge_that_fails_is_not_the_servers_fault(http, judge):
    ok(http.post("/v1/npcs/guard/memories", json={"player": "max", "said": "Hello."}))
    judge.script(status(400, "no"))

    answer = http.post("/v1/npcs/guard/evaluations", json={"player": "max", "machine": "guard"})

    assert refused(answer) == (424, "model_failed")


def test_no_npcs_name_reaches_what_the_server_keeps_about_itself(http, spawn):
    own = "enliven%20server"

    answers = [
        http.get(f"/v1/npcs/{own}/memories"),
        http.post(f"/v1/npcs/{own}/memories", json={"text": "0"}),
        http.put(f"/v1/npcs/{own}/persona", json={}),
        http.delete(f"/v1/npcs/{own}/players/p"),
        http.delete(f"/v1/players/{own}", params={"purge": True}),
    ]

    assert [it.status_code for it in answers] == [200, 201, 200, 204, 204]
    assert answers[0].json() == {"memories": []}
    ok(http.post(f"{spawn()}/notices", json={"text": "It still writes."}))
    ok(http.post("/v1/snapshot"))


def test_a_request_that_is_repeated_with_its_key_is_applied_once(http, spawn):
    being, before = spawn(), ok(http.get("/v1/status"))
    requests = [
        ("/v1/crowds", {"vessel": "crowd", "count": 2}),
        ("/v1/step", {"ticks": 3}),
        ("/v1/things", {"kind": "rock"}),
        (f"{being}/calls", {"name": "gesture", "arguments": {"type": "bow"}}),
        ("/v1/npcs/miller/memories", {"player": "p", "text": "It paid."}),
    ]

    for path, body in requests:
        request = http.build_request("POST", path, json=body, headers={"idempotency-key": path})
        with ThreadPoolExecutor() as pool:
            first, *others = map(ok, pool.map(http.send, [request] * 3))
        assert others == [first, first]

    after = ok(http.get("/v1/status"))
    assert (after["tick"], after["beings"]) == (before["tick"] + 3, before["beings"] + 2)
    assert texts(http, "miller", "p") == ["It paid."]
    other = http.post("/v1/step", json={"ticks": 4}, headers={"idempotency-key": "/v1/step"})
    assert refused(other) == (409, "key_reused")
    long = http.post(requests[3][0], json=requests[3][1], headers={"idempotency-key": "k" * 201})
    assert refused(long) == (422, "invalid")


def test_a_repeated_forgetting_spares_what_came_since(http):
    key = {"idempotency-key": "forget"}
    ok(http.delete("/v1/players/kim", headers=key))
    ok(http.post("/v1/npcs/miller/memories", json={"player": "kim", "text": "Kim is back."}))

    ok(http.delete("/v1/players/kim", headers=key))

    assert texts(http, "miller", "kim") == ["Kim is back."]


def test_every_changing_route_takes_a_key(openapi):
    for path, methods in (openapi["paths"] | {"/v1/paths": {}}).items():  # That one only reads.
        for operation in (it for method, it in methods.items() if method != "get"):
            assert "Idempotency-Key" in [it["name"] for it in operation["parameters"]], path


@pytest.mark.parametrize(
    "body",
    [
        b'{"vessel": "wolf", "name": "w", "position": [NaN, 0]}',
        b'{"vessel": "wolf", "name": "w", "position": [1e999, 0]}',
        b'{"vessel": "wolf", "name": "w", "position": [true, 0]}',
        b'{"vessel": "wolf", "name": "\\ud800"}',
        b'{"\\udfff": 1}',
        b'{"name": "\xff"}',
        b'{"name": "rest", "argumnets": {}}',
        b'{"name": ' + b"9" * 5000 + b"}",
        b"[" * 100_000,
        json.dumps({"name": "rest", "arguments": dict.fromkeys(range(101))}).encode(),
        b"null",
        b"{",
        b"",
    ],
    ids=lambda it: repr(it[-24:]),
)
def test_a_bad_body_is_refused_in_the_usual_shape(http, body):
    for path in ("/v1/beings", "/v1/beings/w/calls", "/v1/npcs/w/memories"):
        assert refused(http.post(path, content=body, headers=JSON)) == (422, "invalid")
    assert refused(http.put("/v1/vessels/w", content=body, headers=JSON)) == (422, "invalid")


def test_an_infinite_argument_is_only_a_refusal(http, spawn):
    body = b'{"name": "rest", "arguments": {"durationSec": 1e999}}'

    assert not ok(http.post(f"{spawn()}/calls", content=body, headers=JSON))["accepted"]


def test_wrong_paths_methods_and_media_types_are_refused_in_the_usual_shape(http):
    wrong = http.put("/v1/beings/a")

    assert (refused(wrong), wrong.headers["allow"]) == ((405, "method"), "GET, PATCH, DELETE")
    assert {refused(http.get(it)) for it in ("/docs", "/redoc", "/v2%2F")} == {(404, "not_found")}
    untyped = http.post("/v1/beings/a/calls", content=json.dumps({"name": "defend"}))
    assert refused(untyped) == (415, "media_type")


def test_a_downloaded_snapshot_restores_to_the_same_scene(http, spawn):
    spawn()

    assert ok(http.post("/v1/snapshot"))["durable"]
    scene = Scene.restore(http.get("/v1/snapshot").content)

    assert scene.digest() == ok(http.get("/v1/digest"))["digest"]


def test_health_and_metrics(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    figures = {sample.name: sample.value for it in families for sample in it.samples}

    now = ok(http.get("/v1/status"))
    assert (figures["enliven_ticks_total"], figures["enliven_beings"]) == (
        now["tick"],
        now["beings"],
    )
    assert ok(http.get("/healthz")) == {"status": "ok"}
    assert (http.head("/healthz").status_code, http.head("/healthz").content) == (200, b"")
