"""The socket of a real server, as a client in any language sees it."""

import json
import random
import socket as tcp
import struct
import time
from itertools import islice

import pytest
from servers import Server
from sockets import Picture, frame, opened, proposals
from websockets.exceptions import ConnectionClosed

TOKEN, WATCHING = "a-token-for-the-tests-0123", "a-token-for-watching-0123"


@pytest.fixture(scope="module")
def server():
    with Server("--lockstep") as it:
        yield it
        assert it.log == ""


@pytest.fixture
def game(server):
    """It is left empty for the next test."""
    with opened(server) as it:
        yield it
    with opened(server) as it:
        it.do("subscribe", beings="all", format="packed")
        it.do("despawn_many", ids=list(it.picture.beings))
        for name in it.picture.things:
            server.http.delete(f"/v1/things/{name}")


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.until()
    return closed.value.rcvd.code


def metric(server, name):
    lines = server.http.get("/metrics").text.splitlines()
    return float(next(it for it in lines if it.startswith(f"enliven_{name} ")).split()[-1])


def narrow(server):
    """A connection on which the system holds little for a client that doesn't read."""
    it = tcp.socket()
    it.setsockopt(tcp.SOL_SOCKET, tcp.SO_RCVBUF, 1 << 16)
    it.connect(("127.0.0.1", server.port))
    return it


def story(events):
    return [(it["kind"], it.get("state")) for it in events]


def test_the_server_speaks_first_with_or_without_the_subprotocol(server, game):
    with opened(server, subprotocols=["other", "enliven.v1"]) as other:
        assert (game.raw.subprotocol, other.raw.subprotocol) == (None, "enliven.v1")

    assert game.hello.items() >= {"protocol": 1, "tick_rate": 20, "read_only": False}.items()
    assert game.clock.items() >= {"type": "clock", "lockstep": True, "behind": 0}.items()


@pytest.mark.parametrize("format", ["json", "packed"])
def test_one_who_joins_2_s_into_a_5_s_action_gets_the_3_s_and_then_its_end(server, game, format):
    mira = game.do("spawn", vessel="humanoid", name="mira")["id"]
    ids = [mira, *game.do("spawn_many", vessel="humanoid", count=1)["ids"]]
    game.do("propose", proposals=[{"being": it, "state": "harvest"} for it in ids])
    now = game.do("step", ticks=40)["tick"]

    with opened(server) as late:
        late.do("subscribe", beings=ids, format=format)
        seen = [
            (it["state"], it["elapsed"], it["remaining"]) for it in late.picture.beings.values()
        ]
        late.do("step", ticks=100)

    assert seen == [("harvest", 2, 3)] * 2
    assert sorted((it["being"], it["tick"], it["state"]) for it in late.picture.events) == [
        (it, now + 60, "idle") for it in sorted(ids)
    ]


def test_a_request_that_is_repeated_after_a_lost_reply_is_applied_once(server, game):
    game.do("subscribe", beings="all")
    with opened(server) as unlucky:
        unlucky.send("spawn_many", vessel="crowd", count=3, key="the first three")
        while len(game.picture.events) < 3:
            game.read()
    ids = game.do("spawn_many", vessel="crowd", count=3, key="the first three")["ids"]
    attack = proposals(1, ids[:1], [game.names["states"].index("attack")], key=b"once")
    answers = [game.raw.send(attack) or game.answer()["verdicts"] for _ in range(2)]

    assert sorted(game.picture.beings) == sorted(ids)
    assert answers == [[{"outcome": "accepted", "reason": None, "wait": None}]] * 2
    assert story(game.picture.events[3:]) == [("entered", "attack")]
    assert game.ask("spawn_many", vessel="crowd", count=4, key="the first three")["status"] == 409


def test_packed_and_json_proposals_get_the_same_verdicts(game):
    first, second = game.do("spawn_many", vessel="crowd", count=2)["ids"]
    states = ["jump", "walk", "greet", "nonsense"]
    codes = [game.names["states"].index(it) for it in states[:3]] + [30_000]

    asked = [{"being": first, "state": it} for it in states] + [{"being": "x", "state": "idle"}]
    as_json = game.do("propose", proposals=asked)
    game.raw.send(proposals(9, [second] * 4 + [-5], [*codes, 0]))

    assert game.answer().items() >= {"id": 9, "verdicts": as_json}.items()
    assert [it["reason"] for it in as_json[3:]] == ["unknown_state", "unknown_being"]
    assert (as_json[1]["outcome"], as_json[1]["wait"]) == ("queued", 0.6)


def test_answers_come_in_order_however_many_are_asked_for_at_once(game):
    ids = [game.send("step" if it % 7 else "nonsense") for it in range(300)]

    assert [game.answer()["id"] for _ in ids] == ids


def test_a_known_cursor_gets_only_what_was_missed_and_any_other_a_fresh_state(server, game):
    game.do("spawn", vessel="humanoid", name="mira")
    with opened(server, picture := Picture()) as first:
        first.do("subscribe", beings=["mira"])
    game.do("propose", proposals=[{"being": "mira", "state": "sit"}])
    game.do("despawn", being="mira")

    with opened(server, picture) as again:
        mine = {"beings": ["mira"], "game": first.hello["game"]}
        assert again.do("subscribe", **mine, cursor=picture.cursor) == {"resumed": True}
        assert [it["kind"] for it in picture.events] == ["entered", "despawned", "removed"]
        assert (picture.resets, picture.beings) == (1, {})

        for odd in [{"cursor": 10**30}, {"cursor": -1}, {"cursor": picture.cursor, "game": "x"}]:
            assert again.do("subscribe", **mine | odd) == {"resumed": False}
        assert picture.resets == 4


def test_a_name_stands_for_whoever_comes_to_have_it(game):
    game.do("subscribe", beings=["mira"])
    game.do("spawn", vessel="humanoid", name="tomas")
    mira = game.do("spawn", vessel="wolf", name="mira", position=[3, 4])

    assert [it["type"] for it in game.heard[-3:]] == ["state", "events", "done"]
    assert game.picture.beings[mira["id"]].items() <= mira.items()
    assert {it["being"] for it in game.picture.events} == {mira["id"]}


def test_newer_names_come_before_the_frame_that_needs_them(server, game):
    game.do("subscribe", beings="all", format="packed")
    server.http.put("/v1/vessels/newt", json={"initial": 'bask"', "states": {'bask"': {}}})
    game.do("spawn_many", vessel="newt", count=1)

    assert [(it["vessel"], it["state"]) for it in game.picture.beings.values()] == [
        ("newt", 'bask"')
    ]


def test_a_walker_enters_and_leaves_a_region_with_what_she_carries(server, game):
    mira = game.do("spawn", vessel="humanoid", name="mira")["id"]
    server.http.post("/v1/things", json={"kind": "rock", "name": "rock", "holder": "mira"})
    game.do("subscribe", region={"x": 14, "y": 0, "radius": 3})
    game.do("call", being="mira", name="moveTo", arguments={"target": {"x": 28, "y": 0}})

    seen = []
    for _ in range(3):
        game.do("step", ticks=100)
        seen.append((list(game.picture.beings), list(game.picture.things)))

    assert seen == [([], []), ([mira], ["rock"]), ([], [])]


def test_a_carried_thing_is_heard_of_when_it_is_made_and_when_it_is_eaten(server, game):
    game.do("spawn", vessel="humanoid", name="mira")
    game.do("subscribe", beings="named")
    server.http.post("/v1/things", json={"kind": "apple", "name": "apple", "holder": "mira"})
    game.do("call", being="mira", name="eat", arguments={"targetId": "apple"})
    assert game.picture.things["apple"]["holder"] == "mira"

    game.do("step", ticks=100)

    assert game.picture.things == {}


def test_a_big_crowd_comes_packed_in_pieces_and_is_refused_as_json(game):
    game.do("spawn_many", vessel="crowd", count=50_001)

    assert game.ask("subscribe", beings="all")["status"] == 413
    game.do("subscribe", beings="all", format="packed")

    states = [(it["reset"], it["more"]) for it in game.heard if it["type"] == "state"]
    assert states == [(True, True), *[(False, True)] * 17, (False, False)]
    assert len(game.picture.beings) == 50_001


def test_a_subscriber_with_no_events_still_hears_the_tick(server, game):
    with opened(server) as idle:
        idle.do("subscribe", beings=[])
        now = game.do("step", ticks=3)["tick"]
        while idle.read(1)["tick"] < now:
            pass

    assert idle.heard[-1]["events"] == []


def test_a_subscriber_with_a_short_heartbeat_hears_of_every_tick(server, game):
    game.do("subscribe", beings=[], heartbeat=1e-9)
    now = game.do("step", ticks=5)["tick"]

    assert {it["tick"] for it in game.heard if it["type"] == "events"} >= {*range(now - 4, now + 1)}
    assert game.ask("subscribe", beings=[], heartbeat=1)["status"] == 422


MALFORMED = [
    ("", 422),
    ("{", 422),
    ("[" * 100_000, 422),
    ('{"type":"step","ticks":NaN}', 422),
    ('{"type":"spawn","vessel":"humanoid","name":"\\ud800"}', 422),
    ("[]", 422),
    ('{"type":[],"id":{}}', 422),
    ('{"type":"step","ticks":-1}', 422),
    ('{"type":"step","ticks":true}', 422),
    ('{"type":"step","tics":1}', 422),
    ('{"type":"step","ticks":1000000000}', 409),
    ('{"type":"subscribe"}', 422),
    ('{"type":"subscribe","beings":"mira"}', 422),
    ('{"type":"subscribe","beings":[1e30]}', 422),
    ('{"type":"subscribe","region":{"x":1e999,"y":0,"radius":1}}', 422),
    (json.dumps({"type": "subscribe", "beings": [0] * 100_001}), 413),
    ('{"type":"spawn_many","vessel":"crowd","count":100001}', 413),
    ('{"type":"spawn_many","vessel":"/etc/passwd","count":1}', 404),
    ('{"type":"despawn_many","ids":[123456789]}', 404),
    ('{"type":"report","being":0,"arrived":true}', 409),
    (frame(99, 1, 0), 422),
    (frame(129, 1, 0), 422),
    (frame(1, 1, 0, flags=2), 422),
    (frame(1, 1, 2**32 - 1, bytes(10)), 422),
    (frame(1, 1, 1, bytes(14)), 422),
    (frame(1, 1, 100_001, bytes(1_000_010)), 413),
    (frame(1, 1, 1, struct.pack("<qfh", 0, float("nan"), 0), flags=1), 422),
    (frame(1, 1, 1, struct.pack("<qfh", 0, -1, 0), flags=1), 422),
    (frame(2, 1, 1, struct.pack("<qdd", -1, 0, 0)), 404),
]


def test_a_malformed_message_gets_an_error_and_the_socket_stays_open(game):
    statuses = [game.raw.send(it) or game.answer().get("status") for it, _ in MALFORMED]

    assert statuses == [status for _, status in MALFORMED]
    assert game.do("step")


def test_damaged_requests_never_fail_the_server(game):
    mira, chance = game.do("spawn", vessel="humanoid", name="mira")["id"], random.Random(0)
    odd = [
        None,
        True,
        -1,
        0,
        3,
        0.5,
        2**63 - 1,
        2**70,
        1e308,
        "",
        "mira",
        "\0",
        [],
        {},
        [[]],
        [mira],
    ]
    sound = [
        {"type": "propose", "proposals": [{"being": "mira", "state": "sit", "duration": 1}]},
        {"type": "positions", "moves": [{"being": mira, "position": [1, 2]}]},
        {"type": "call", "being": "mira", "name": "wander", "arguments": {"radius": 3}},
        {"type": "spawn", "vessel": "wolf", "name": "wolf", "position": [0, 0]},
        {"type": "subscribe", "beings": ["mira", mira], "cursor": 0},
        {"type": "subscribe", "region": {"x": 0, "y": 0, "radius": 5}},
        {"type": "step", "ticks": 1, "key": "k"},
    ]
    frames = [frame(1, 1, 1, struct.pack("<qfh", mira, 1, 3), flags=1)]
    frames += [frame(2, 1, 1, struct.pack("<qddd", mira, 1, 2, 3), flags=1)]

    def damaged(it):
        if chance.random() < 0.12:
            return chance.choice(odd)
        if isinstance(it, dict):
            return {key: damaged(value) for key, value in it.items()}
        return list(map(damaged, it)) if isinstance(it, list) else it

    game.picture.take = lambda _: None
    for _ in range(600):
        data = bytearray(chance.choice(frames))
        for _ in range(3):
            data[chance.randrange(1, len(data))] = chance.choice([0, 1, 127, 128, 255])
        for message in (json.dumps(damaged(chance.choice(sound))), bytes(data)):
            game.raw.send(message)
            assert game.answer().get("status", 200) < 500, message


@pytest.mark.parametrize(
    ("data", "code"),
    [(b"", 1002), (bytes(31), 1002), (frame(1, 1, 0, version=2), 1002)],
    ids=["empty", "short", "newer"],
)
def test_hopeless_framing_closes_the_socket_with_a_stated_code(game, data, code):
    game.raw.send(data)

    assert close_code(game) == code


def test_a_message_that_is_too_large_is_refused_by_its_first_bytes(game):
    game.raw.socket.sendall(struct.pack(">BBQ4x", 0x82, 0xFF, game.hello["limits"]["frame"] + 1))

    assert close_code(game) == 1009


@pytest.mark.slow
def test_a_game_that_owns_movement_is_sent_journeys_and_reports_how_they_end():
    with Server("--lockstep", "--space", "game") as server, opened(server) as game:
        mira = game.do("spawn", vessel="humanoid", name="mira")["id"]
        game.do("subscribe", region={"x": 0, "y": 0, "radius": 50})
        for x, arrived in [(10, True), (20, False)]:
            game.do("call", being="mira", name="moveTo", arguments={"target": {"x": x, "y": 0}})
            assert game.picture.beings[mira]["journey"] == {"to": [x, 0], "speed": 1.4, "within": 0}
            game.do("step", ticks=400)
            game.raw.send(frame(2, 5, 1, struct.pack("<qddd", mira, 10, 0, 2), flags=1))
            assert game.answer() == {"type": "done", "id": 5, "result": None}
            game.do("report", being=mira, arrived=arrived)
            game.do("step")

        endings = [it["cause"] for it in game.picture.events if it["kind"] == "skill_ended"]
        assert endings == ["done", "failed"]
        assert (
            game.picture.beings[mira].items() >= {"position": [10, 0, 2], "journey": None}.items()
        )
        game.do("positions", moves=[{"being": "mira", "position": [60, 0]}])
        assert game.picture.beings == {}


@pytest.mark.alone
def test_a_client_that_stops_reading_is_dropped_and_delays_nobody():
    with (
        Server("crowd", "--beings", 20_000, "--limit", "backlog=1000000") as server,
        opened(server, sock=narrow(server), max_queue=1) as slow,
        opened(server) as quick,
    ):
        quick.do("subscribe", beings=[0])
        slow.send("subscribe", beings="all", format="packed")
        everyone = [proposals(0, range(20_000), [it] * 20_000) for it in (1, 0)]
        waits, backlogs = [], []
        while not metric(server, "socket_dropped_clients_total"):
            began = time.monotonic()
            quick.raw.send(everyone[len(waits) % 2])
            while isinstance(data := quick.raw.recv(10), bytes) or '"entered"' not in data:
                pass
            waits.append(time.monotonic() - began)
            backlogs.append(metric(server, "socket_backlog_bytes"))
            assert len(waits) < 200

        assert max(waits) < 1
        assert 0 < max(backlogs) < 2_000_000
        assert metric(server, "lost_seconds_total") == 0
        with pytest.raises(ConnectionClosed) as closed:
            list(iter(lambda: slow.raw.recv(10), None))
        assert closed.value.rcvd.code == 4008


def test_a_client_that_reads_no_answers_is_read_no_further(server, game):
    before = metric(server, "socket_received_messages_total")
    with opened(server, sock=narrow(server), max_queue=1) as greedy:
        for _ in range(100):
            greedy.send("spawn_many", vessel="crowd", count=40_000, key="one large answer")
        time.sleep(0.4)

        assert metric(server, "socket_received_messages_total") - before < 70
        answers = (it for it in greedy.raw if it.startswith('{"type":"done"'))
        assert len(list(islice(answers, 100))) == 100


@pytest.mark.slow
def test_a_watcher_may_only_subscribe_and_hears_of_the_clock_and_the_shutdown():
    tokens = {"ENLIVEN_TOKEN": TOKEN, "ENLIVEN_READ_TOKEN": WATCHING}
    headers = {"authorization": f"Bearer {WATCHING}"}
    with Server("village", env=tokens) as server, opened(server, additional_headers=headers) as it:
        assert it.hello["read_only"]
        assert it.ask("spawn_many", vessel="crowd", count=1)["status"] == 403
        it.raw.send(proposals(1, [0], [0]))
        assert it.answer()["status"] == 403
        it.do("subscribe", beings="named")
        assert it.picture.beings

        server.http.patch("/v1/clock", json={"paused": True})
        while not it.until("clock")["paused"]:
            pass
        server.http.patch("/v1/clock", json={"paused": False})
        assert (server.stop(), close_code(it), server.log) == (0, 1012, "")


@pytest.mark.alone
def test_the_server_says_when_it_falls_behind_and_refuses_a_flood_of_messages():
    arguments = "crowd", "--beings", 100_000, "--tick-rate", 1000, "--limit", "rate=50"
    with Server(*arguments) as server, opened(server) as game:
        server.http.patch("/v1/clock", json={"speed": 100})
        while not game.until("clock")["behind"]:
            pass
        server.http.patch("/v1/clock", json={"paused": True})
        while not (clock := game.until("clock"))["paused"]:
            pass
        assert clock["behind"] == 0

        ids = [game.send("propose", proposals=[]) for _ in range(300)]
        assert {game.answer().get("status") for _ in ids} == {None, 429}
