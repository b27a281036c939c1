"""The viewer's files and its routes, without a browser."""

import re
from contextlib import asynccontextmanager
from importlib.resources import files

import httpx2
import jsonschema
import pytest
from hosts import command, digest_of, hosted

from enliven import World
from enliven._server.app import make_app
from enliven.minds import LlmMind, Prices, ScriptedModel

STATIC = {it.name: it for it in (files("enliven._server.viewer") / "static").iterdir()}


class Viewer:
    document = None
    """Every server here has the same, and it takes a second to make."""

    def __init__(self, host, http):
        self.host, self.http, self.mira = host, http, host.memoir.npc("Mira")

    async def get(self, path, shape):
        """Its answer, which must be as OpenAPI says."""
        answer = (await self.http.get(f"/v1{path}")).raise_for_status().json()
        document = Viewer.document or (await self.http.get("/openapi.json")).json()
        Viewer.document = document
        jsonschema.validate(answer, {"$ref": f"#/components/schemas/{shape}"} | document)
        return answer

    async def call(self, skill, **arguments):
        await self.host.do(
            command("call", {"being": "Mira", "skill": skill, "arguments": arguments})
        )


@asynccontextmanager
async def viewing(**options):
    async with hosted(lockstep=True, **options) as host:
        transport = httpx2.ASGITransport(make_app(host))
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
            await host.do(command("spawn", {"vessel": "humanoid", "name": "Mira"}))
            yield Viewer(host, http)


@pytest.fixture
async def viewer():
    async with viewing() as it:
        yield it


async def test_every_static_file_is_served_and_nothing_else(viewer):
    for name, file in STATIC.items():
        assert (await viewer.http.get(f"/static/{name}")).content == file.read_bytes()

    assert (await viewer.http.get("/")).headers["content-type"].startswith("text/html")
    assert "text/javascript" in (await viewer.http.get("/static/main.js")).headers["content-type"]
    for path in ["nothing.js", "..%2Fpage.py", "%2E%2E"]:
        assert (await viewer.http.get(f"/static/{path}")).status_code == 404


def test_no_file_makes_markup_from_text_or_names_another_site():
    pattern = r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|https?://(?!www\.w3\.org)"

    assert [name for name, it in STATIC.items() if re.search(pattern, it.read_text("utf-8"))] == []


@pytest.mark.parametrize("route", ["timeline", "shown", "graph"])
async def test_a_being_that_is_not_there_is_a_404(viewer, route):
    response = await viewer.http.get(f"/v1/beings/Mirra/{route}")

    assert (response.status_code, response.json()["error"]) == (404, "not_found")


async def test_the_timeline_has_calls_and_proposals_with_their_reasons(viewer):
    for state in ["jump", "sleep"]:
        await viewer.host.do(command("propose", {"being": "Mira", "state": state}))
    await viewer.call("eat", targetId="moon")

    jump, sleep, eat = (await viewer.get("/beings/Mira/timeline", "Timeline"))["entries"]

    assert (sleep["verdict"]["outcome"], sleep["verdict"]["via"]) == ("queued", ["land"])
    assert (eat["skill"], eat["result"]["reason"]) == ("eat", "unknown_target")
    assert jump["cursor"] < sleep["cursor"]


async def test_a_being_with_no_model_shows_its_observation_and_nothing_changes(viewer):
    digest = digest_of(viewer.host)

    shown = await viewer.get("/beings/Mira/shown", "Shown")

    assert shown["observation"].startswith("You: Mira at (0, 0)")
    assert (shown["exchanges"], digest_of(viewer.host)) == ([], digest)


async def test_a_models_exchanges_come_with_their_verdicts_and_their_cost():
    model = ScriptedModel([[("eat", {"targetId": "moon"}), ("gesture", {"type": "nod"})]])
    with LlmMind(model, prices=Prices(input=1, output=1)) as llm:
        async with viewing(llm=llm) as viewer:
            await viewer.host.do(command("mind", {"being": "Mira", "spec": {"kind": "llm"}}))
            await viewer.host.step(1, settle=30)
            await viewer.host.step(1)
            shown = await viewer.get("/beings/Mira/shown", "Shown")
            spend = (await viewer.get("/stats", "ServerStats"))["model"]

    eat, nod = shown["exchanges"][0]["calls"]
    assert "You: Mira" in shown["exchanges"][0]["prompt"]
    assert (eat["result"]["reason"], nod["result"]) == ("unknown_target", None)
    assert spend["calls"] >= 1
    assert spend["cost"] is not None


async def test_a_machines_states_and_variables_are_shown_for_each_player(viewer):
    ways = {"met": {"to": "warm", "when": "player.health > 0", "adds": {"trust": 2}}}
    states = {"wary": {"transitions": ways}, "warm": {}}
    machine = {"initialState": "wary", "variables": {"trust": 0}, "states": states}
    await viewer.host.do(command("spawn", {"vessel": "humanoid", "name": "ann", "player": True}))
    spec = {"kind": "none", "machine": machine}
    await viewer.host.do(command("mind", {"being": "Mira", "spec": spec}))
    for _ in range(3):
        await viewer.host.step(1, settle=30)

    shown = (await viewer.http.get("/v1/beings/Mira/shown")).json()

    assert shown["machines"] == [
        {"player": "ann", "quest": None, "state": "warm", "variables": {"trust": 2}}
    ]


async def test_the_memory_graph_has_every_kind_of_edge(viewer):
    mira, tom = viewer.mira, viewer.host.memoir.npc("Tom")
    bribe = await mira.save_interaction("ann", "Take this to Odo.")
    await mira.save_fact("ann", "Ann", "home", "the mill", sources=[bribe])
    await mira.save_fact("ann", "Ann", "home", "the woods")
    await viewer.host.memoir.link("Tom", "Mira")
    await tom.tell("Mira", await tom.save_event("ann", "She ran."))

    graph = await viewer.get("/beings/Mira/graph", "MemoryGraph")

    texts = {it["id"]: it.get("text") or it["name"] for it in graph["memories"] + graph["entities"]}
    edges = {(texts[it["source"]], it["kind"], texts[it["target"]]) for it in graph["edges"]}
    assert edges >= {
        (bribe.text, "mentions", "Odo"),
        (bribe.text, "supports", "Ann home the mill"),
        ("Ann home the woods", "supersedes", "Ann home the mill"),
        ("She ran.", "follows", bribe.text),
        ("She ran.", "heard-from", "Tom"),
    }
    assert [it["text"] for it in graph["memories"] if it["ended"]] == ["Ann home the mill"]


async def test_the_memory_graph_is_the_newest_few_and_can_be_about_one_player(viewer):
    for number in range(50):
        await viewer.mira.save_event(f"player-{number % 2}", f"{number} " + "long " * 1000)

    latest = await viewer.get("/beings/Mira/graph?limit=3", "MemoryGraph")
    own = await viewer.get("/beings/Mira/graph?about=player-0", "MemoryGraph")

    assert [it["text"][:2] for it in latest["memories"]] == ["49", "48", "47"]
    assert max(len(it["text"]) for it in latest["memories"]) <= 601
    assert [it["about"] for it in own["memories"]] == ["player-0"] * 25
    assert own["subjects"] == ["player-1", "player-0"]
    assert (await viewer.http.get("/v1/beings/Mira/graph?limit=101")).status_code == 422


async def test_a_diagram_follows_its_vessels_reload(viewer):
    async def states(*names):
        data = {"initial": names[0], "states": {it: {} for it in names}}
        await viewer.host.do(command("vessel", {"name": "door", "data": data}))
        return [
            it["name"] for it in (await viewer.get("/vessels/door/diagram", "Diagram"))["nodes"]
        ]

    assert await states("shut", "open") == ["shut", "open"]
    assert await states("shut", "ajar") == ["shut", "ajar"]
    humanoid = await viewer.get("/vessels/humanoid/diagram", "Diagram")
    assert humanoid["needs"]["health"] == {"below": 30, "above": None}
    assert (await viewer.http.get("/v1/vessels/door.yaml/diagram")).status_code == 404


async def test_the_stats_count_the_crowd_and_time_the_latest_ticks(viewer):
    await viewer.host.do(command("spawn_many", {"vessel": "humanoid", "count": 5}))
    await viewer.host.step(400)

    stats = await viewer.get("/stats", "ServerStats")

    assert (stats["census"], stats["crowd"], stats["model"]) == ({"idle": 6}, 5, None)
    assert [it["tick"] for it in stats["timings"]] == list(range(101, 401))


async def test_the_census_counts_each_being_once_in_its_base_state(viewer):
    await viewer.host.do(command("spawn_many", {"vessel": "person", "count": 5}))
    await viewer.host.do(command("spawn", {"vessel": "person", "name": "Pia"}))
    # It is a base state of the humanoid, and a layer's state of the person.
    for being in ["Mira", "Pia"]:
        await viewer.host.do(command("propose", {"being": being, "state": "wave"}))

    assert (await viewer.get("/stats", "ServerStats"))["census"] == {"idle": 6, "wave": 1}


async def test_a_diagram_has_ranges_effects_and_the_ticks_that_the_body_keeps_to(viewer):
    cancels = {"dodge": 0.11, "spin": "0.31s..0.49s"}
    data = {
        "initial": "idle",
        "needs": {"mood": {"min": -100}, "gold": {"max": 1_000_000}},
        "animations": {"turn": {"duration": 0.33}},
        "states": {
            "idle": {},
            "slash": {"duration": 0.81, "interruptible": False, "cancels": cancels},
            "dodge": {"duration": "1s..2s", "interruptible": 0.26, "cues": {"go": 0.01}},
        },
        "layers": {"arms": {"initial": "free", "states": {"free": {}}}},
        "effects": {"poison": {"duration": 6, "stacks": 3}},
    }
    data["states"]["spin"] = {"animation": "turn", "loops": 3, "interruptible": "loop"}
    await viewer.host.do(command("vessel", {"name": "brute", "data": data}))

    diagram = await viewer.get("/vessels/brute/diagram", "Diagram")

    assert diagram["ranges"] == {"mood": {"min": -100, "max": 100}, "gold": {"min": 0, "max": 1e6}}
    poison = {"notes": "6 s, up to 3 stacks", "stacks": 3, "duration": 6}
    assert diagram["effects"] == {"poison": poison}
    ticks = diagram["ticks"]
    assert {name: [it["shortest"], it["longest"], it["lock"]] for name, it in ticks.items()} == {
        "idle": [None, None, 0],
        "slash": [17, 17, "end"],
        "dodge": [20, 40, 6],
        "spin": [21, 21, "loop"],
        "free": [None, None, 0],
    }
    assert ticks["dodge"]["cues"] == [{"name": "go", "at": 1}]
    assert [it["closes"] for it in ticks["slash"]["windows"]] == [None, 10]
    being = World().spawn(data)
    being.force("slash")
    for it in ticks["slash"]["windows"]:
        assert being.preview(it["target"]).wait == it["opens"] / 20
    being.force("spin")
    assert (being.preview("idle").wait, being.remaining) == (ticks["spin"]["loop"] / 20, 21 / 20)
