"""Layers, status effects and needs, on the socket and over HTTP."""

import time

import pytest
from brutes import BRUTE, LEANER
from servers import Server
from sockets import Picture, frame, opened, writes
from websockets.exceptions import ConnectionClosed

FORMATS = pytest.mark.parametrize("format", ["json", "packed"])
TOKEN, WATCHING = "a-token-for-the-tests-0123", "a-token-for-watching-0123"


@pytest.fixture(scope="module")
def server():
    with Server("--lockstep") as it:
        yield it
        assert it.log == ""


@pytest.fixture
def game(server):
    """It is left empty for the next test."""
    assert server.http.put("/v1/vessels/brute", json=BRUTE).is_success
    with opened(server) as it:
        yield it
    with opened(server) as it:
        it.do("subscribe", beings="all", format="packed")
        it.do("despawn_many", ids=list(it.picture.beings))


def pair(game):
    """A named brute, and one of the crowd."""
    named = game.do("spawn", vessel="brute", name="bo")["id"]
    return [named, *game.do("spawn_many", vessel="brute", count=1)["ids"]]


def propose(game, ids, *states):
    return game.do("propose", proposals=[{"being": it, "state": s} for it in ids for s in states])


def heard(socket, type):
    """Those since the last call."""
    found, socket.heard = [it for it in socket.heard if it["type"] == type], []
    return found


def levels(socket):
    sent = heard(socket, "needs")
    return [
        (it["need"], *row) for it in sent for row in zip(it["beings"], it["values"], strict=True)
    ]


def digest(server):
    return server.http.get("/v1/digest").json()


@FORMATS
def test_one_who_joins_late_learns_of_the_wave_and_the_poison(server, game, format):
    ids = pair(game)
    propose(game, ids, "walk", "wave")
    game.do("apply_effect", beings=["bo", ids[1], *ids], effect="poison")
    game.do("apply_effect", beings=ids[1:], effect="silence")
    now = game.do("step", ticks=10)["tick"]

    with opened(server) as late:
        late.do("subscribe", beings="all", format=format)
        waves = [row for it in heard(late, "layers") for row in it["layers"] if row["remaining"]]

    assert [(it["state"], it["elapsed"], it["remaining"]) for it in waves] == [("wave", 0.5, 1)] * 2
    bo, other = map(late.picture.beings.get, ids)
    assert (bo["state"], bo["layers"]) == ("walk", {"gesture": "wave", "feeling": "calm"})
    assert bo["effects"] == {"poison": (2, now + 110)}
    assert other["effects"] == {"poison": (2, now + 110), "silence": (1, None)}


@FORMATS
def test_events_name_their_layer_or_effect_and_a_spawn_is_one_being(game, format):
    game.do("subscribe", beings="all", format=format)
    game.heard.clear()
    (id,) = game.do("spawn_many", vessel="brute", count=1)["ids"]
    assert [it["id"] for state in heard(game, "state") for it in state["beings"]] == [id]

    propose(game, [id], "wave", "sleep")
    game.do("apply_effect", beings=[id, id], effect="slow", duration=9)
    assert game.picture.beings[id]["effects"] == {"slow": (1, game.hello["tick"] + 180)}
    assert game.do("remove_effect", beings=[id, id], effect="slow") == {"had": [True, False]}

    keys = "kind", "state", "cause", "cue", "layer", "effect"
    assert [tuple(map(it.get, keys)) for it in game.picture.events] == [
        ("entered", "idle", "spawned", None, None, None),
        ("entered", "still", "spawned", None, "gesture", None),
        ("entered", "calm", "spawned", None, "feeling", None),
        ("entered", "wave", "proposal", None, "gesture", None),
        ("entered", "sleep", "proposal", None, None, None),
        ("entered", "still", "interrupted", None, "gesture", None),
        ("effect_started", "sleep", None, None, None, "slow"),
        ("effect_renewed", "sleep", None, None, None, "slow"),
        ("effect_ended", "sleep", "removed", None, None, "slow"),
    ]
    assert game.picture.beings[id]["effects"] == {}


def test_a_client_of_plain_vessels_gets_nothing_new(game):
    game.do("spawn_many", vessel="brute", count=1)
    (id,) = game.do("spawn_many", vessel="humanoid", count=1)["ids"]
    game.heard.clear()

    assert game.do("subscribe", beings=[id]) == {"resumed": False}
    propose(game, [id], "attack")
    game.do("step", ticks=40)

    assert {it["type"] for it in game.heard} == {"state", "done", "verdicts", "events"}
    assert len(heard(game, "state")) == 1
    assert {tuple(it) for it in game.picture.events} == {
        ("tick", "being", "kind", "state", "previous", "cause", "cue")
    }


def test_proposals_take_layers_states_and_parents_and_give_the_new_reasons(server, game):
    bo, other = pair(game)
    game.do("apply_effect", beings=[bo], effect="silence", duration=2)

    verdicts = propose(game, ["bo"], "talk", "combat", "wave")
    parent = server.http.post(f"/v1/crowds/{other}/proposals", json={"state": "combat"}).json()

    assert [(it["reason"], it["wait"]) for it in verdicts] == [
        ("blocked", 2),
        (None, None),
        ("wrong_state", None),
    ]
    assert parent["outcome"] == "accepted"
    assert server.http.get(f"/v1/crowds/{other}").json()["state"] == "guard"


@FORMATS
def test_needs_come_with_the_state_and_then_only_when_they_change(game, format):
    bo, other = pair(game)
    human = game.do("spawn", vessel="humanoid", name="hu")["id"]
    game.do("subscribe", beings="all", needs=["health", "rage"], format=format)
    assert {id: it["needs"] for id, it in game.picture.beings.items()} == {
        bo: {"health": (250, 0, 250), "rage": (0, -50, 50)},
        other: {"health": (250, 0, 250), "rage": (0, -50, 50)},
        human: {"health": (100, 0, 100)},
    }
    assert len(levels(game)) == 5

    game.do("step", ticks=5)
    assert levels(game) == []
    game.do("change_needs", beings=["bo", bo], need="health", values=-10.25)
    assert levels(game) == [("health", bo, 229.5)]
    game.do("set_needs", beings=[bo, other], need="health", values=[999, 250])
    assert levels(game) == [("health", bo, 250)]
    propose(game, [other], "roar")
    assert levels(game) == [("rage", other, 20)]
    game.do("apply_effect", beings=[bo], effect="poison")
    game.do("step", ticks=20)
    assert levels(game)[-1] == ("health", bo, 246)
    (new,) = game.do("spawn_many", vessel="brute", count=1)["ids"]
    assert levels(game) == [("health", new, 250), ("rage", new, 0)]


@FORMATS
@pytest.mark.parametrize("is_away", [False, True])
def test_a_reload_corrects_ranges_stacks_layers_and_needs(server, game, format, is_away):
    bo, _ = pair(game)
    game.do("apply_effect", beings=[bo] * 3, effect="poison")
    game.do("update", being=bo, needs={"health": 100}, apply={"slow": None})
    wanted, picture = {"beings": ["bo"], "needs": ["health", "rage"], "format": format}, Picture()

    with opened(server, picture) as watcher:
        watcher.do("subscribe", **wanted)
        if not is_away:
            server.http.put("/v1/vessels/brute", json=LEANER)
            watcher.do("step", ticks=0)
    if is_away:
        server.http.put("/v1/vessels/brute", json=LEANER)
        with opened(server, picture) as watcher:
            assert watcher.do("subscribe", **wanted, cursor=picture.cursor)["resumed"]

    assert picture.beings[bo]["layers"] == {"gesture": "still"}
    assert picture.beings[bo]["effects"] == {"poison": (1, game.hello["tick"] + 120)}
    assert picture.beings[bo]["needs"] == {"health": (100, 0, 200)}


@FORMATS
def test_a_large_crowds_layers_effects_and_needs_fit_the_clients_buffer(server, game, format):
    ids = game.do("spawn_many", vessel="brute", count=10_500)["ids"]
    game.do("apply_effect", beings=ids, effect="poison")
    propose(game, ids[-1:], "angry")
    game.do("step", ticks=3)

    with opened(server, max_size=65_000) as late:
        late.do("subscribe", beings="all", needs=["health"], format=format)

    rows = [row for it in heard(late, "layers") for row in it["layers"]]
    assert len(rows) == 21_000
    assert all(it["elapsed"] is not None for it in rows)
    assert [it["elapsed"] for it in rows if it["state"] == "angry"] == [0.15]
    assert {it["needs"]["health"] for it in late.picture.beings.values()} == {(249.4, 0, 250)}
    assert {it["effects"]["poison"][0] for it in late.picture.beings.values()} == {1}


def test_a_misspelt_need_is_reported_and_too_many_levels_are_refused(game):
    result = game.do("subscribe", beings="all", needs=["helth", "rage", "thirst"])
    ids, needs = list(range(20_000)), [f"n{it}" for it in range(21)]

    assert result == {"resumed": False, "unknown_needs": ["helth"]}
    assert game.ask("subscribe", beings=ids, needs=needs)["status"] == 413
    assert game.ask("subscribe", beings="all", needs=needs * 2)["status"] == 422


def test_writes_are_made_once_for_a_key(server, game):
    ids = pair(game)
    for _ in range(2):
        game.do("change_needs", beings=ids, need="health", values=-10, key="blow")
        game.do("apply_effect", beings=ids, effect="poison", key="bite")
        game.raw.send(writes(9, "health", ids, [-1, -2.5], adds=True, key=b"packed"))
        assert game.answer() == {"type": "done", "id": 9, "result": None}
    game.raw.send(writes(9, "rage", ids, [-70, 7]))
    game.answer()

    seen = [server.http.get(f"/v1/crowds/{it}").json() for it in ids]
    assert [(it["needs"]["health"], it["needs"]["rage"]) for it in seen] == [(239, -50), (237.5, 7)]
    assert [it["effects"] for it in seen] == [{"poison": {"stacks": 1, "remaining": 6}}] * 2
    assert game.ask("set_needs", beings=ids, need="health", values=-10, key="blow")["status"] == 409


def test_a_faulty_write_says_why_and_changes_nothing(server, game):
    bo, _ = pair(game)
    human = game.do("spawn", vessel="humanoid", name="hu")["id"]
    hurt = {"being": "bo", "change": {"health": -1}, "position": [3, 3]}
    faults = [
        ("set_needs", {"beings": [bo, human], "need": "rage", "values": 1}, 404, '"rage"'),
        ("set_needs", {"beings": [bo, "nobody"], "need": "rage", "values": 1}, 404, '"nobody"'),
        ("change_needs", {"beings": [bo, 10**6], "need": "rage", "values": 1}, 404, "1000000"),
        ("change_needs", {"beings": [bo, bo], "need": "rage", "values": [1]}, 422, "2 ids"),
        ("apply_effect", {"beings": [bo, human], "effect": "slow"}, 404, '"slow"'),
        ("apply_effect", {"beings": [bo], "effect": "slow", "duration": 1e8}, 422, "30 days"),
        ("remove_effect", {"beings": [bo], "effect": "poisn"}, 404, 'mean "poison"'),
        ("update", hurt | {"apply": {"slow": 1, "poison": 1e8}}, 422, "30 days"),
        ("update", hurt | {"remove_effects": ["fire"]}, 404, '"fire"'),
        ("update", hurt | {"change": {"health": -1, "mana": 1}}, 404, '"mana"'),
        (writes(1, "health", [bo, human], [1, float("nan")]), None, 422, "finite"),
        (writes(1, "", [bo], [1]), None, 422, "name"),
        (writes(1, "health", [bo, bo], [1]), None, 422, "2 rows"),
        (frame(3, 1, 0, b"\xff"), None, 422, "UTF-8"),
    ]
    before = digest(server)

    for request, fields, status, words in faults:
        answer = game.ask(request, **fields) if fields else game.raw.send(request) or game.answer()
        assert (answer["status"], words in answer["message"]) == (status, True), answer

    assert digest(server) == before


def test_http_changes_needs_and_effects_and_shows_layers_and_speed(server, game):
    pair(game)
    propose(game, ["bo"], "walk", "wave")
    walking = server.http.patch("/v1/beings/bo", json={"apply": {"silence": None}}).json()["speed"]
    blow = {"needs": {"health": 200}, "change": {"health": -10}, "remove_effects": ["silence"]}

    bo = server.http.patch("/v1/beings/bo", json=blow | {"apply": {"slow": 1.5}}).json()
    seen = server.http.get("/v1/beings/bo/observation").json()

    assert (bo["needs"]["health"], bo["speed"]) == (190, walking / 2)
    assert bo["effects"] == seen["effects"] == {"slow": {"stacks": 1, "remaining": 1.5}}
    assert bo["layers"]["gesture"].items() >= {"state": "wave", "remaining": 1.5}.items()
    assert (seen["layers"]["gesture"], seen["ranges"]["rage"]) == ("wave", [-50, 50])


@pytest.mark.slow
def test_a_watcher_gets_drifting_needs_at_a_bounded_rate_and_may_not_write():
    tokens = {"ENLIVEN_TOKEN": TOKEN, "ENLIVEN_READ_TOKEN": WATCHING}
    headers = {"Authorization": f"Bearer {WATCHING}"}
    with (
        Server("humanoid", "--beings", 3, env=tokens) as server,
        opened(server, additional_headers=headers) as watcher,
    ):
        began = time.monotonic()
        watcher.do("subscribe", beings="all", needs=["hunger"], needs_interval=0.3)
        updates = [watcher.until("needs") for _ in range(4)]
        seconds = time.monotonic() - began
        watcher.raw.send(writes(1, "hunger", [0], [1]))
        refusals = [
            watcher.answer(),
            watcher.ask("set_needs", beings=[0], need="hunger", values=1),
            watcher.ask("apply_effect", beings=[0], effect="slow"),
            watcher.ask("update", being=0, change={"hunger": 1}),
        ]

    assert seconds >= 0.9
    assert len({it["values"][0] for it in updates}) == 4
    assert [it["status"] for it in refusals] == [403] * 4


@pytest.mark.slow
def test_writes_survive_a_kill_and_a_watcher_resumes(tmp_path):
    arguments, picture = ("--lockstep", "--data", tmp_path), Picture()
    wanted = {"beings": "all", "needs": ["health"], "format": "packed"}
    with Server(*arguments) as server, opened(server) as game:
        server.http.put("/v1/vessels/brute", json=BRUTE)
        ids = pair(game)
        with opened(server, picture) as watcher:
            watcher.do("subscribe", **wanted)
        game.do("set_needs", beings=["bo"], need="health", values=[200])
        game.do("change_needs", beings=ids, need="health", values=-10, key="blow")
        game.raw.send(writes(1, "health", ids, [-1, -2], adds=True))
        game.answer()
        game.do("apply_effect", beings=ids * 2, effect="poison")
        game.do("remove_effect", beings=ids[1:], effect="poison", key="cure")
        game.do("update", being=ids[1], change={"health": -3}, apply={"slow": 9})
        propose(game, ids, "wave")
        game.do("step", ticks=20)
        before = digest(server)

    with Server(*arguments) as server, opened(server, picture) as game:
        assert game.do("subscribe", **wanted, cursor=picture.cursor) == {"resumed": True}
        game.do("change_needs", beings=ids, need="health", values=-10, key="blow")
        cured = game.do("remove_effect", beings=ids[1:], effect="poison", key="cure")
        assert (digest(server), cured) == (before, {"had": [True]})

    bo, other = map(picture.beings.get, ids)
    assert (bo["needs"]["health"][0], bo["effects"]) == (181, {"poison": (2, 120)})
    assert (other["needs"]["health"][0], other["effects"]) == (235, {"slow": (1, 180)})
    assert bo["layers"]["gesture"] == "wave"


def test_a_subscription_that_outgrows_the_limit_on_needs_is_closed_with_the_cause(server, game):
    needs = ["health", *(f"n{it}" for it in range(31))]
    with opened(server) as watcher:
        watcher.do("subscribe", beings="all", needs=needs, format="packed")
        game.do("spawn_many", vessel="brute", count=13_000)

        with pytest.raises(ConnectionClosed, match=r"4009.*400,000 levels"):
            watcher.do("step", ticks=1)
