"""Compact memories in a server and in zones: their routes, a kill, and a model that takes over."""

import pytest
from servers import Server
from stand_in import calls

from enliven._memory.recollections import FIRST_ID

GAME = """
from enliven import Game
from enliven.minds import LlmMind

places = {{"mira": -400, "bob": -401, "cy": 400, "di": 401}}
beings = {{name: {{"at": [x, 0], "mind": "still"}} for name, x in places.items()}}
game = Game(
    {{"minds": {{"still": {{"options": []}}}}, "beings": beings}},
    minds={{"wise": LlmMind("gemini", base_url={url!r}, api_key="test", fallback=None)}},
)
"""
PATH = "/v1/npcs/mira/memories"


@pytest.fixture(params=[[], ["--zones", 2]], ids=["server", "zones"])
def start(request, tmp_path, gemini):
    (tmp_path / "hamlet.py").write_text(GAME.format(url=gemini.url))
    options = ["hamlet:game", "--lockstep", "--data", tmp_path / "game", *request.param]
    gemini.respond = lambda _: calls(("rest", {"durationSec": 600, "preferredMode": "sit"}))
    return lambda: Server(*options, cwd=tmp_path)


def call(http, being, name, **arguments):
    made = http.post(f"/v1/beings/{being}/calls", json={"name": name, "arguments": arguments})
    assert made.json()["accepted"]
    http.post("/v1/step", json={"ticks": 200})


def memories(http):
    found = http.get(PATH, params={"player": "bob"}).json()["memories"]
    return sorted(found, key=lambda it: it["at"])


def in_words(found):
    return [(it["kind"], it["at"], it["text"], it["origin"]) for it in found]


@pytest.mark.slow
def test_they_are_served_through_kills_and_reach_a_model_once(start, gemini):
    with start() as server:
        http = server.http
        call(http, "bob", "communicate", targetId="mira", content="The well is dry.")
        http.post("/v1/snapshot")
        call(http, "mira", "reflect")
        call(http, "mira", "remember", key="spot", value="the oak")
        first = memories(http)
        assert [it["kind"] for it in first] == ["episode", "insight"]
        assert min(it["id"] for it in first) >= FIRST_ID
        graph = http.get("/v1/beings/mira/graph").json()
        assert graph["subjects"] == ["bob"]
        assert [it["id"] for it in graph["memories"]] == [str(it["id"]) for it in first[::-1]]
        server.kill()

    with start() as server:
        assert memories(server.http) == first
        assert server.http.put("/v1/beings/mira/mind", json={"kind": "wise"}).is_success
        assert in_words(memories(server.http)) == in_words(first)
        server.kill()

    with start() as server:
        http = server.http
        assert in_words(memories(http)) == in_words(first)
        gemini.requests.clear()
        http.post(
            "/v1/beings/mira/notices", json={"text": "Bob points at the well.", "about": "bob"}
        )
        for _ in range(5):
            http.post("/v1/step", json={"ticks": 20, "settle": 10})
        prompt = gemini.requests[0].raw.decode()
        assert '2000-01-01: \\"bob\\" said \\"The well is dry.\\"' in prompt
        assert (prompt.count("When I think of bob"), prompt.count("the oak") > 0) == (1, True)
        assert http.get("/v1/status").json()["trouble"] is None


@pytest.mark.slow
def test_forgetting_reaches_them_and_a_search_sees_what_was_saved_before_a_kill(start):
    def recalls(http, key):
        call(http, "mira", "recall", key=key)
        return http.get("/v1/beings/mira/observation").text

    with start() as server:
        http = server.http
        call(http, "bob", "communicate", targetId="mira", content="The well is dry.")
        assert "I dug it" not in recalls(http, "well")
        http.post(PATH, json={"text": "I dug it, that well."})
        assert "I dug it" in recalls(http, "dug")
        http.post("/v1/snapshot")
        assert http.delete("/v1/npcs/mira/players/bob").status_code == 204
        assert [it["player"] for it in memories(http)] == [None]
        server.kill()

    with start() as server:
        http = server.http
        assert [it["player"] for it in memories(http)] == [None]
        for _ in range(2):
            assert "I dug it" not in recalls(http, "dragons")
            assert "I dug it" in recalls(http, "dug")
