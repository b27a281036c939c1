"""The Python client, against a real server."""

import socket
import subprocess
import sys

import numpy as np
import pytest
from brutes import BRUTE, LEANER
from folders import EXAMPLES
from servers import Server, environment

from enliven import Event, Outcome, Scene, Vessel
from enliven.client import Client, Effect, Layer, Need, Notice, Region, ServerError, Verdict

EXAMPLE = EXAMPLES / "server_game.py"
TOKEN = "a-token-for-the-tests-0123"


@pytest.fixture(scope="module")
def server():
    with Server("--lockstep", "--space", "game", env={"ENLIVEN_TOKEN": TOKEN}) as it:
        yield it
        assert it.log == ""


@pytest.fixture
def client(server):
    with Client(server.url, token=TOKEN) as it:
        yield it
    with Client(server.url, token=TOKEN) as it:
        it.subscribe("all")
        it.despawn_many(list(it.beings)).result()


def cut(client):
    client._connection._socket.socket.shutdown(socket.SHUT_RDWR)


def test_batches_are_arrays_and_the_beings_follow_their_events(client):
    client.subscribe("all")
    ids = client.spawn_many("crowd", 3).result()

    verdicts = client.propose_many(ids, ["walk", "jump", "fly"], [2, None, None]).result()
    assert verdicts.outcomes.tolist() == [0, 0, Outcome.REJECTED.code]
    assert verdicts[2] == Verdict("rejected", "unknown_state", None)
    assert client.propose(ids[1], "sit").result() == Verdict("queued", None, 0.6)
    assert [bool(it) for it in (verdicts[0], verdicts[2])] == [True, False]
    assert [client.beings[it].state for it in ids] == ["walk", "jump", "idle"]

    client.poll()
    now = client.step(40).result()
    assert [client.beings[it].state for it in ids] == ["idle", "sit", "idle"]
    assert (client.tick, client.beings[ids[0]].since) == (now, now)
    assert [(type(it), it.state) for it in client.poll()][-1] == (Event, "idle")


def test_a_body_says_when_its_state_began_and_will_end(client):
    ids = [client.spawn("humanoid", "mira").result(), *client.spawn_many("humanoid", 1).result()]
    client.propose_many(ids, "harvest")
    now = client.step(40).result()

    client.subscribe(ids)

    assert [(it.since, it.until) for it in client.beings.values()] == [(now - 40, now + 60)] * 2


def test_a_calls_id_comes_back_when_its_skill_ends(client):
    client.subscribe("named")
    client.spawn("humanoid", "mira")
    client.call("mira", "gesture", {"type": "nod"}, call_id="call_1")
    client.step(100).result()

    assert [it.data["call_id"] for it in client.poll() if it.kind == "skill_ended"] == ["call_1"]


def test_a_call_says_for_which_player_it_is(client):
    client.spawn("humanoid", "mira")
    client.call("mira", "remember", {"key": "debt", "value": 5}, player="ann")
    client.step(20).result()

    answers = [client.call("mira", "recall", {"key": "debt"}, player=it) for it in ("ann", "bob")]

    assert [it.result().get("result") for it in answers] == [5, None]


def test_many_requests_can_be_sent_before_any_answer_is_read(client):
    ids = client.spawn_many("crowd", 20_000).result()
    states = np.array([client.state_ids["walk"], client.state_ids["idle"]])

    replies = [client.propose_many(ids, states[it % 2]) for it in range(100)]

    assert all(len(it.result()) == 20_000 and not it.result().outcomes.any() for it in replies)


def test_a_refusal_is_raised_once_by_its_reply_or_else_by_the_next_poll(client):
    with pytest.raises(ServerError, match='Did you mean "crowd"') as refused:
        client.spawn_many("crowed", 1).result()
    assert (refused.value.status, refused.value.code, client.poll()) == (404, "not_found", [])

    client.despawn("nobody")
    client.step().result()
    with pytest.raises(ServerError, match="nobody"):
        client.poll()
    assert client.poll() == []


def test_a_refused_subscription_leaves_the_earlier_one(client):
    client.subscribe(Region(0, 0, 5))
    with pytest.raises(ServerError, match="radius"):
        client.subscribe(Region(0, 0, -1))

    mira = client.spawn("humanoid", "mira", (1, 1)).result()
    assert client.beings[mira].position == (1, 1)
    client.move_many([mira], [[9, 9]]).result()
    assert client.beings == {}


def test_mistaken_arguments_are_caught_before_they_are_sent(client):
    with pytest.raises(ValueError, match="2 values, but there are 1 ids"):
        client.propose_many([0], [1, 2])
    with pytest.raises(ValueError, match="more than 0"):
        client.propose_many([0], 1, 0)
    with pytest.raises(ValueError, match="shape"):
        client.move_many([0], [1, 2])
    with pytest.raises(ValueError, match="http://"):
        Client("127.0.0.1:8000")


def test_a_message_that_is_too_large_is_not_sent(client):
    with pytest.raises(ValueError, match="the server takes 2,097,152"):
        client.propose_many(np.zeros(300_000, int), 0).result()

    assert client.step().result()


def test_lost_connections_lose_no_event_and_double_no_request(client):
    client.subscribe("all")
    replies = []
    for _ in range(10):
        replies += [client.spawn_many("crowd", 2), client.step()]
        cut(client)

    ids = np.concatenate([it.result() for it in replies[::2]]).tolist()
    ticks = [it.result() for it in replies[1::2]]

    assert [it.being for it in client.poll() if it.cause == "spawned"] == ids
    assert sorted(client.beings) == sorted(ids)
    assert client.http.status()["beings"] == 20
    assert np.diff(ticks).tolist() == [1] * 9


@pytest.mark.slow
def test_it_goes_on_where_it_was_when_a_killed_server_comes_back(tmp_path):
    arguments = "--lockstep", "--data", tmp_path
    with Server(*arguments) as first, Client(first.url, patience=0.1) as client:
        client.subscribe("named")
        client.spawn("humanoid", "mira").result()
        client.poll()
        sitting = client.propose("mira", "sit")
        first.kill()
        with pytest.raises(ConnectionError, match="can't be reached"):
            client.step().result()
        with pytest.raises(ConnectionError, match="can't be reached"):
            client.http.status()

        with Server(*arguments, "--port", first.port):
            client.step().result()
            assert sitting.result().outcome == "accepted"
            assert [it.state for it in client.poll(10)] == ["sit"]
            assert Scene.restore(client.http.snapshot())["mira"].state == "sit"


def test_a_wrong_token_is_refused_at_once(server):
    with pytest.raises(ServerError) as refused:
        Client(server.url, token="another-token-0123456789")

    assert refused.value.status == 401


def test_the_main_routes_are_there_too(client):
    http, name = client.http, "a/b ü?"
    client.subscribe()
    http.put_vessel("newt", {"initial": "bask", "states": {"bask": {}}})
    client.spawn("humanoid", name).result()
    http.set_mind(name, "utility")
    http.update(name, needs={"hunger": 50}, flags={"safe": False})
    rock = http.place("rock", position=(1, 0))["name"]
    http.remember(name, "Ann", "Ann lost a ring.")

    assert http.being(name).items() >= {"mind": {"kind": "utility"}}.items()
    assert http.notify(name, "A bell rang.")
    assert rock in http.observe(name)["text"]
    assert http.recall(name, "Ann", "ring")[0]["text"] == "Ann lost a ring."
    http.forget("Ann", purge=True)
    assert all("Ann" not in it["text"] for it in http.recall(name, "Ann", "ring"))
    http.remove(rock)
    client.step(0).result()
    notices = [it.kind for it in client.poll() if isinstance(it, Notice)]
    assert notices == ["vessel", "moved", "thing", "removed"]
    with pytest.raises(ServerError, match="lockstep"):
        http.set_clock(paused=True)


def test_the_example_walks_to_its_apple(server, client):
    command, env = [sys.executable, EXAMPLE, server.url], environment({"ENLIVEN_TOKEN": TOKEN})
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    said = [it.split(maxsplit=1)[1] for it in done.stdout.splitlines()[1:]]
    assert (done.stderr, said[0], said[-1]) == ("", "mira: walk", "eat: done")


def test_the_missing_extra_is_named():
    code = "import sys; sys.modules['websockets'] = None; import enliven.client"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert "pip install 'enliven[client]'" in done.stderr


def test_a_file_or_a_vessel_is_uploaded_flat(client, tmp_path):
    (tmp_path / "base.yaml").write_text("initial: bask\nstates: {bask: }")
    (path := tmp_path / "eft.yaml").write_text("extends: base.yaml\nstates: {swim: }")

    for index, source in enumerate([path, str(path), Vessel.load(path)]):
        assert client.http.put_vessel(f"eft{index}", source)["name"] == f"eft{index}"
        assert client.propose(client.spawn(f"eft{index}", f"e{index}").result(), "swim").result()


def test_update_applies_effects_by_name_and_explains_a_wrong_type(client):
    client.http.put_vessel("ogre", Vessel.load(BRUTE))
    client.spawn("ogre", "og")

    assert list(client.update("og", apply="poison").result()["effects"]) == ["poison"]
    assert len(client.http.update("og", apply=["slow", "haste"])["effects"]) == 3
    with pytest.raises(TypeError, match="apply takes an effect's name"):
        client.update("og", apply=3)
    with pytest.raises(TypeError, match="flags takes a dict of names and values, not str"):
        client.update("og", flags="safe")


def test_bodies_have_their_layers_effects_and_watched_needs(client):
    client.http.put_vessel("brute", BRUTE)
    bo, ids = client.spawn("brute", "bo").result(), client.spawn_many("brute", 2).result()
    client.propose_many([bo, ids[0]], "wave")
    client.apply_effect("bo", "poison")
    now = client.step(10).result()

    client.subscribe("all", needs=["health"])
    body = client.beings[bo]
    assert (body.state, body.layers["gesture"]) == ("idle", Layer("wave", now - 10, now + 20))
    assert (body.effects, body.needs) == ({"poison": (1, now + 110)}, {"health": (248, 0, 250)})

    client.set_needs(ids, "health", [100, 50])
    client.change_needs(["bo", ids[1]], "health", -25)
    client.change_needs(ids[0], "health", 25)
    client.update("bo", apply={"poison": 1}, change={"health": 2})
    client.apply_effect(ids, "slow", 2)
    assert client.remove_effect([bo, ids[0]], "slow").result() == [False, True]
    assert [it.needs["health"].fraction for it in map(client.beings.get, ids)] == [0.5, 0.1]
    assert [client.beings[it].effects for it in ids] == [{}, {"slow": Effect(1, now + 40)}]
    assert body.effects == {"poison": Effect(2, now + 20)}

    cut(client)
    client.propose("bo", "walk")
    client.step(20).result()
    assert (body.state, body.layers["gesture"]) == ("walk", Layer("still", now + 20))
    assert (body.effects, body.needs["health"].value) == ({}, 217)
    assert ("effect_ended", "poison") in [
        (it.kind, getattr(it, "effect", 0)) for it in client.poll()
    ]

    client.http.put_vessel("brute", LEANER)
    assert client.http.update("bo", change={"health": -1})["needs"]["health"] == 199
    client.step(0).result()
    assert (list(body.layers), body.needs) == (["gesture"], {"health": Need(199, 0, 200)})


def test_a_misspelt_need_is_warned_of(client):
    with pytest.warns(UserWarning, match="helth"):
        client.subscribe("all", needs="helth")
