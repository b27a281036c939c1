"""Whatever happens, and whenever a client is cut off, its picture comes to equal the game."""

import math
import random
from contextlib import ExitStack

import pytest
from brutes import BRUTE, LEANER
from seeds import seeds
from servers import Server
from sockets import Picture, opened

NAMES = [f"n{it}" for it in range(8)]
STATES = ["idle", "walk", "jump", "sit", "attack", "hit", "eat", "wave", "angry", "combat"]
NEEDS = ["health", "rage"]
REGION = {"x": 0, "y": 0, "radius": 8}


class Watcher:
    def __init__(self, server, **subscription):
        self.server, self.subscription = server, subscription
        self.picture, self.stack, self.socket = Picture(), ExitStack(), None

    def connect(self):
        if self.socket is None:
            self.socket = self.stack.enter_context(opened(self.server, self.picture))
            self.socket.send("subscribe", **self.subscription, cursor=self.picture.cursor)

    def catch_up(self):
        self.connect()
        id = self.socket.send("step", ticks=0)
        while self.socket.answer()["id"] != id:
            pass

    def cut(self, messages=0):
        """It may be in the middle of a delivery."""
        for _ in range(messages if self.socket else 0):
            try:
                self.socket.read(0.002)
            except TimeoutError:
                break
        self.stack.close()
        self.socket = None

    def wants(self, being):
        if (beings := self.subscription.get("beings")) is None:
            return being["name"] and math.hypot(*being["position"]) <= REGION["radius"]
        if isinstance(beings, list):
            return being["id"] in beings or being["name"] in beings
        return beings == "all" or being["name"]


def act(server, game, chance):
    name, other = chance.sample(NAMES, 2)
    place = [chance.uniform(-12, 12), chance.uniform(-12, 12)]
    some = chance.sample(list(game.picture.beings), min(3, len(game.picture.beings)))
    thing = chance.choice([*game.picture.things, "none"])
    skill, arguments = chance.choice(
        [
            ("moveTo", {"target": dict(zip("xy", place, strict=True)), "speed": "run"}),
            ("communicate", {"targetId": other, "content": "Hello"}),
            (chance.choice(["pickUp", "drop", "eat"]), {"targetId": thing}),
        ]
    )
    brutes = [it["id"] for it in game.picture.beings.values() if it["vessel"] == "brute"]
    brutes, effect = chance.sample(brutes, min(4, len(brutes))), chance.choice([*BRUTE["effects"]])
    match chance.randrange(17):
        case 12 | 13:
            game.ask("apply_effect", beings=brutes, effect=effect, duration=chance.choice([0, 9]))
        case 14:
            game.ask("remove_effect", beings=brutes[:1], effect=effect)
        case 15:
            game.ask("change_needs", beings=brutes, need=chance.choice(NEEDS), values=-7)
        case 16:
            vessel = chance.choice([BRUTE, BRUTE, LEANER])
            assert server.http.put("/v1/vessels/brute", json=vessel).is_success
        case 0 | 1 | 2:
            game.ask(
                "spawn", vessel=chance.choice(["humanoid", "brute"]), name=name, position=place
            )
        case 3:
            game.do(
                "spawn_many", vessel=chance.choice(["crowd", "brute"]), count=chance.randrange(4)
            )
        case 4:
            game.do("despawn_many", ids=some[:2])
        case 5:
            game.do(
                "propose", proposals=[{"being": it, "state": chance.choice(STATES)} for it in some]
            )
        case 6:
            game.ask("positions", moves=[{"being": name, "position": place}])
        case 7:
            holder = chance.choice([None, name])
            server.http.post(
                "/v1/things", json={"kind": "apple", "position": place, "holder": holder}
            )
        case 8 | 9:
            game.ask("call", being=name, name=skill, arguments=arguments)
        case _:
            game.do("step", ticks=chance.randrange(60))


def essence(beings):
    keys = "name", "vessel", "state", "layers", "effects", "needs"
    return {it["id"]: [it.get(key) or None for key in keys] for it in beings}


def holders(things):
    return {name: it["holder"] for name, it in things.items()}


def check(server, watchers):
    with opened(server) as fresh:
        fresh.do("subscribe", beings="all", needs=NEEDS)
        truth = fresh.picture
    assert len(truth.beings) == server.http.get("/v1/status").json()["beings"]
    for it in watchers:
        it.catch_up()
        assert essence(it.picture.beings.values()) == essence(
            filter(it.wants, truth.beings.values())
        )
        things = {} if isinstance(it.subscription.get("beings"), list) else truth.things
        if "region" in it.subscription:
            things = {name: thing for name, thing in things.items() if it.wants(thing)}
        assert holders(it.picture.things) == holders(things)


@pytest.mark.parametrize("seed", seeds(1))
def test_a_picture_made_of_states_and_events_equals_the_game(seed):
    chance = random.Random(seed)
    listed = [*NAMES[:3], *range(0, 30, 2), *(2**32 + it for it in range(10))]
    wishes = [{"beings": "all"}, {"beings": "named"}, {"beings": listed}, {"region": REGION}]
    with (
        Server("--lockstep", "--seed", seed) as server,
        opened(server) as game,
        ExitStack() as stack,
    ):
        server.http.put("/v1/vessels/brute", json=BRUTE)
        game.do("subscribe", beings="all")
        watchers = [
            Watcher(server, **it, format=way, needs=NEEDS)
            for it in wishes
            for way in ("json", "packed")
        ]
        for it in watchers:
            stack.callback(it.cut)
            it.catch_up()

        for turn in range(1, 561):
            act(server, game, chance)
            if chance.random() < 0.3:
                it = chance.choice(watchers)
                it.cut(chance.randrange(30)) if it.socket else it.connect()
            if turn % 40 == 0:
                check(server, watchers)

        game.do("step", ticks=0)  # The last change may have come over HTTP.
        assert server.log == ""

    everything = game.picture.events
    names = {it["being"]: it["name"] for it in everything if it["kind"] == "moved"}
    kinds = {"said", "skill_ended", "thing", "removed", "cue", "effect_renewed", "effect_ended"}
    assert kinds <= {it["kind"] for it in everything}
    for it in watchers[:6]:
        of_things = not isinstance(it.subscription["beings"], list)
        expected = [
            event
            for event in everything
            if (
                of_things or event["kind"] == "vessel"
                if (id := event.get("being")) is None
                else it.wants({"id": id, "name": names.get(id)})
            )
        ]
        assert (it.picture.resets, it.picture.events) == (1, expected)
