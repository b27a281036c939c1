"""The socket as Godot and Unity use it, with their default buffers and serialisers."""

import json

import pytest
from servers import Server
from sockets import Picture, opened
from websockets.exceptions import ConnectionClosed, InvalidStatus

GODOT = {"max_size": 65_535}
TOKENS = {"ENLIVEN_TOKEN": "a-full-token", "ENLIVEN_READ_TOKEN": "a-read-token"}


@pytest.fixture(scope="module")
def server():
    with Server("--lockstep") as it:
        yield it
        assert it.log == ""


@pytest.fixture(scope="module")
def town():
    """400 beings whose names take three bytes a letter, and a crowd."""
    with Server("--lockstep") as it, opened(it) as game:
        for number in range(400):
            game.do("spawn", vessel="humanoid", name=f"{'山' * 90}{number}", position=[number, 0])
        game.do("spawn_many", vessel="humanoid", count=6000)
        yield it
        assert it.log == ""


@pytest.mark.parametrize("format", ["json", "packed"])
@pytest.mark.slow
def test_no_state_or_event_passes_godots_buffer_and_a_cut_anywhere_resumes(town, format):
    with opened(town, **GODOT) as godot, opened(town, query="?max_message=9000000") as game:
        for it in (godot, game):
            it.do("subscribe", beings="all", format=format)
        assert (len(godot.picture.beings), godot.picture.beings) == (6400, game.picture.beings)
        assert len(godot.heard) > len(game.heard)

        beings, start = list(game.picture.beings.values()), len(godot.heard)
        named, state = [it for it in beings if it["name"]], {"json": "sit", "packed": "cry"}[format]
        moves = [{"being": it["id"], "position": [it["id"], len(format)]} for it in named]
        game.do("propose", proposals=[{"being": it["id"], "state": state} for it in beings])
        game.do("positions", moves=moves)
        godot.do("step", ticks=0)
        assert len(godot.picture.events) >= 6800
        assert godot.picture.events == game.picture.events

    batches = [it for it in godot.heard[start:] if it.get("events")]
    for cut in (1, len(batches) - 2):
        picture = Picture()
        picture.cursor = batches[cut]["cursor"]
        with opened(town, picture, **GODOT) as again:
            assert again.do("subscribe", beings="all", cursor=picture.cursor)["resumed"]
        assert picture.events == [it for batch in batches[cut + 1 :] for it in batch["events"]]


def test_a_region_that_empties_at_once_says_so_in_pieces(town):
    with opened(town, **GODOT) as godot, opened(town) as game:
        names = [f"{'石' * 90}{it}" for it in range(300)]
        for name in names:
            town.http.post("/v1/things", json={"kind": "rock", "name": name, "position": [0, 900]})
        godot.do("subscribe", region={"x": 0, "y": 900, "radius": 5})
        assert len(godot.picture.things) == 300
        game.do("positions", moves=[{"being": it, "position": [0, -900]} for it in names])
        godot.do("step", ticks=0)

    assert godot.picture.things == {}


@pytest.mark.slow
def test_tables_that_cannot_fit_close_the_socket_with_the_fix():
    states = {f"{'s' * 58}{it}": {} for it in range(1000)}
    with Server("--lockstep") as server:
        for name in "ab":
            own = {name + state: it for state, it in states.items()}
            server.http.put(f"/v1/vessels/{name}", json={"initial": next(iter(own)), "states": own})
            assert server.http.post("/v1/crowds", json={"vessel": name, "count": 1}).is_success
        with pytest.raises(ConnectionClosed, match=r"4009.*max_message="), opened(server, **GODOT):
            pass
        with opened(server, query="?max_message=500000") as game:
            assert (len(game.hello["states"]), game.hello["max_message"]) == (2000, 500_000)


@pytest.mark.parametrize("size", ["64", "big", ""])
def test_a_bad_max_message_is_refused(server, size):
    with pytest.raises(InvalidStatus, match="422"), opened(server, query=f"?max_message={size}"):
        pass


def test_a_whole_number_is_one_however_it_is_written(server):
    with opened(server) as game:
        game.do("subscribe", beings="all")
        (id,) = game.do("spawn_many", vessel="humanoid", count=1.0)["ids"]
        game.raw.send(json.dumps({"type": "step", "id": 3.0, "ticks": 2.0}))
        answer = game.answer()
        verdicts = game.do("propose", proposals=[{"being": float(id), "state": "sit"}])
        cursor = float(game.picture.cursor)

        assert (repr(answer["id"]), verdicts[0]["outcome"]) == ("3", "accepted")
        assert game.do("subscribe", beings=[float(id)], cursor=cursor)["resumed"]
        assert game.ask("despawn", being=id + 0.5)["status"] == 422
        assert server.http.get(f"/v1/crowds/{id}.0").json()["state"] == "sit"
        assert game.do("despawn_many", ids=[float(id)]) is None
    assert server.http.post("/v1/step", json={"ticks": 3.0}).status_code == 200
    assert server.http.post("/v1/step", json={"ticks": 2.5}).status_code == 422
    assert server.http.get("/v1/beings?limit=5.0").status_code == 200
    vessel = {"format": 1.0, "initial": "a", "states": {"a": {"priority": 2.0}}}
    assert server.http.put("/v1/vessels/floating", json=vessel).is_success


def test_json_is_taken_in_a_binary_message(server):
    with opened(server) as game:
        game.raw.send(b'{"type":"step","id":1,"ticks":0}')
        game.raw.send(b'\n{"type":"step","id":2,')

        assert (game.answer()["type"], game.answer()["status"]) == ("done", 422)


def test_what_unity_writes_for_an_unset_field_is_taken_as_unset(server):
    nowhere, circle = {"x": 0.0, "y": 0.0, "radius": 0.0}, {"x": 3.0, "y": 4.0, "radius": 1.0}
    unset = {"key": "", "cursor": 0, "game": "", "format": ""}
    with opened(server) as game:
        ada = game.do("spawn", key="", vessel="humanoid", name="ada", position={"x": 1.0, "y": 2.0})
        game.do("subscribe", beings="named", region=nowhere, **unset)
        game.do("positions", key="", moves=[{"being": "ada", "position": {"x": 3.0, "y": 4.0}}])
        game.do("propose", key="", proposals=[{"being": "ada", "state": "sit", "duration": 0.0}])
        game.do("step", key="", ticks=40)
        assert (ada["position"], game.picture.beings[ada["id"]]["state"]) == ([1, 2], "sit")

        assert game.do("call", being="ada", name="reflect", arguments="", call_id="")["accepted"]
        for nobody in ("", []):
            game.do("subscribe", beings=nobody, region=circle, **unset)
            assert list(game.picture.beings) == [ada["id"]]
        assert game.ask("subscribe", beings="named", region=circle)["status"] == 422


@pytest.mark.slow
def test_a_watcher_hears_speech_but_no_note_goal_or_recollection():
    calls = {
        "remember": {"key": "password", "value": "swordfish"},
        "recall": {"key": "password"},
        "plan": {"goal": "sell the swordfish"},
        "communicate": {"targetId": "Odo", "content": "Good morning."},
    }
    full, read = (
        {"additional_headers": {"authorization": f"Bearer {it}"}} for it in TOKENS.values()
    )
    with (
        Server("village", "--lockstep", env=TOKENS) as server,
        opened(server, **full) as game,
        opened(server, **read) as watcher,
    ):
        for it in (game, watcher):
            it.do("subscribe", beings="named")
        for name, arguments in calls.items():
            game.do("call", being="Mira", name=name, arguments=arguments)
        while len(watcher.picture.events) < len(game.picture.events):
            watcher.read()

    assert json.dumps(game.heard).count("swordfish") >= 3
    assert "swordfish" not in json.dumps(watcher.heard)
    assert [it["text"] for it in watcher.picture.events if it["kind"] == "said"] == [
        "Good morning."
    ]
