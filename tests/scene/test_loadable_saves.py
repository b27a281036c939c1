"""Whatever skills, rules and the game do with documented calls, a save loads and goes on alike."""

import _thread
import asyncio
import logging
import math
import random
import signal
import threading
import time
from contextlib import suppress

import numpy as np
import pytest
from pydantic import BaseModel, Field, computed_field, field_validator
from seeds import seeds
from spaces import Sky
from stagehand import any_value, begin, done, finish, humanoid, pair, refused, why

from enliven import Scene, World
from enliven._util import interrupts
from enliven.minds import RandomMind, UtilityMind
from enliven.scenes import Rules
from enliven.skills import Do, Done, Finish, Go, Me, Steps, Wait, skill

BEINGS = ["ann", "bob", "cy", "山田\u3000太郎", "wolf"]
KINDS = ["apple", "rock", "potion", "well", "berry_bush", "campfire"]
THINGS = [f"thing{it}" for it in range(9)]
DEEP = []
for _ in range(600):
    DEEP = [DEEP]
ODD = [None, True, -1, 0, 0.25, 3, np.float32(2), np.int64(1), 1e308, math.nan, math.inf, "", "x"]
ODD += ["\ud800", b"x", {1, 2}, {1: 2}, {"a": [1, (2,)]}, DEEP, object, (1, 2), (1, math.nan)]
ELSEWHERE = pair()
ELSEWHERE.place("rock", "thing0")


@pytest.fixture(autouse=True)
def ctrl_c():
    """A shell starts background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def press():
    signal.raise_signal(signal.SIGINT)


class Nothing(BaseModel):
    pass


class Seeded(BaseModel):
    """Its dump wouldn't make it again."""

    seed: int = Field(exclude=True)
    turns: int = 1

    @field_validator("turns")
    @classmethod
    def one_more(cls, turns):
        return turns + 1

    @computed_field
    def label(self) -> str:
        return f"#{self.seed}"


class Game:
    """A scene with a skill, rules and a mind that make random calls.

    They draw from the state of the scene, so that a restored one meets the same calls.
    """

    def __init__(self, seed, saved=None, *, presses=False):
        game, self.seed, self.presses = self, seed, presses
        self.space = Moody(self) if seed % 3 == 0 else None

        @skill("meddle")
        def meddle(me: Me, it: Seeded) -> Steps:
            """Do anything."""
            return game.perform(random.Random(f"{it.seed} {me.stage}"), me, it.turns)

        class Meddling(Rules):
            def damage(self, *arguments):
                return game.rule(super().damage(*arguments))

            def nourish(self, *arguments):
                return game.rule(super().nourish(*arguments))

            def use(self, *arguments):
                return game.rule(super().use(*arguments))

            def harvest(self, *arguments):
                return game.rule(super().harvest(*arguments), "well", "nonsense")

            def accepts(self, *arguments):
                return game.rule(True)

        code = {"skills": [meddle], "rules": Meddling(), "space": self.space}
        self.scene = None
        if saved is not None:
            self.scene = Scene.restore(saved, minds=self, **code)
            return
        scene = Scene(World(seed=seed), **code)
        for number, name in enumerate(BEINGS):
            vessel = "wolf" if name == "wolf" else "humanoid"
            scene.spawn(vessel, name, (number, 0), menace=name == "wolf", player=name == "ann")
        for number, name in enumerate(THINGS):
            scene.place(KINDS[number % 6], name, (number / 2, 1))
        for name, mind in zip(BEINGS[1:], [self, RandomMind(), self, UtilityMind()], strict=True):
            scene.set_mind(name, mind)
        self.scene = scene

    def rng(self):
        return random.Random(self.scene.world.digest())

    def decide(self, observation):
        rng = random.Random(observation.random())
        if observation.skill:
            return None
        self.meddle(rng, nested=True)
        return self.any_call(rng)

    def rule(self, usual, *others):
        rng = self.rng()
        self.meddle(rng, nested=True)
        return rng.choice([usual] * 12 + [{"health": math.nan}, {"hunger": "x"}, None, 3, *others])

    def any_call(self, rng):
        if rng.random() < 0.4:
            return "meddle", {"seed": rng.randrange(10**9), "turns": rng.randrange(4)}
        if rng.random() < 0.6:
            uses = [
                (use, name) for name, it in self.scene.things.items() for use in it.traits.skills
            ]
            use, name = rng.choice([*uses, *(("attack", it) for it in BEINGS)])
            return use, {"targetId": name}
        tool, names = rng.choice(TOOLS), BEINGS + THINGS[:3]
        fields = tool["parameters"]["properties"].items()
        return tool["name"], {key: any_value(rng, it, [0.5, 1, 2.5], names) for key, it in fields}

    def perform(self, rng, me, turns):
        def odd(usual):
            return rng.choice(ODD) if rng.random() < 0.1 else usual

        def thing():
            name = rng.choice(THINGS)
            return rng.choice(
                [copies.get(name) or me.find(name)] * 9 + [ELSEWHERE.things["thing0"]]
            )

        def being():
            return rng.choice([*beings * 3, ELSEWHERE["mira"]])

        copies, beings = self.scene.things, [self.scene[it] for it in self.scene.beings]
        calls = [
            lambda: me.take(odd(thing())),
            lambda: me.take(me.find(rng.choice(THINGS))),
            lambda: me.put_down(thing(), odd((rng.random(), 2))),
            lambda: me.use_up(thing(), odd(rng.choice([0.5, 1]))),
            lambda: me.change(being(), {"health": odd(rng.choice([-200, 50]))}),
            lambda: me.say(being(), odd("Hello.")),
            lambda: me.notify(odd(being()), odd("Boo."), odd(0.9)),
            lambda: me.set_note(odd("key"), odd([1])),
            lambda: me.notes.get("key", []).append(odd(2)),
            lambda: me.scratch.update(value=odd(me.random())),
            lambda: me.other(rng.choice(BEINGS)),
            lambda: self.meddle(rng, nested=True),
            lambda: self.meddle(rng, nested=True),
        ]
        for _ in range(rng.randrange(4)):
            with suppress(*[Exception] * (rng.random() < 0.7)):
                rng.choice(calls)()
        if me.stage >= turns:
            return Done(odd({"fine": True}))
        steps = [
            lambda: Go(odd(rng.choice([*BEINGS, *THINGS, (3, 3)])), odd(1), odd("walk"), odd(None)),
            lambda: Do(odd(rng.choice(["attack", "sit", "jump"])), odd(0.5), odd(None)),
            lambda: Do("attack", until="strike"),
            lambda: Wait(odd(0.2)),
            lambda: odd(Finish()),
        ]
        return [rng.choice(steps)() for _ in range(rng.randint(1, 3))]

    def meddle(self, rng, *, nested=False):
        """One thing that a game might do, of its own accord or from a callback."""
        scene, name, item = self.scene, rng.choice(BEINGS), rng.choice(THINGS)
        spot, vessel = (rng.uniform(-3, 3), 0), rng.choice(["humanoid", "wolf"])
        if rng.random() < 0.1 and nested and self.presses:
            press()
        calls = {
            lambda: scene.call(name, *self.any_call(rng)): 3 if nested else 25,
            lambda: scene.move(rng.choice([name, item]), spot): 2,
            lambda: scene.remove(item): 1,
            lambda: scene.remove(name): 0.5,
            lambda: scene[name].despawn(): 0.5,
            lambda: scene.spawn(vessel, name, spot): 5,
            lambda: scene.adopt(scene.world.spawn(vessel), name, spot): 1,
            lambda: scene.place(rng.choice(KINDS), item, spot): 3,
            lambda: scene.place("apple", item, holder=name): 3,
            lambda: scene.set_mind(name, rng.choice([None, self, UtilityMind()])): 1,
            lambda: scene.notify(name, "A bang.", rng.random()): 1,
            lambda: scene[name].force(rng.choice(["hit", "idle", "dead"]), 1): 1,
            lambda: scene[name].propose(rng.choice(["jump", "sleep"])): 1,
            lambda: scene[name].needs.__setitem__("health", rng.choice([0, 100])): 1,
            lambda: rng.choice([scene.arrived, scene.unreachable])(name): 1,
            lambda: scene.world.reload(rng.choice(HUMANOIDS)): 0.2,
            lambda: scene.import_being(scene.export_being(name), mind=self): 0.5,
            lambda: str(scene.observe(name)): 0.5,
        }
        with suppress(*[Exception] * (not nested or rng.random() < 0.9)):
            return repr(rng.choices(list(calls), list(calls.values()))[0]())

    def turn(self, number):
        """Returns all that the game saw."""
        rng, scene, result = random.Random(f"{self.seed} {number}"), self.scene, None
        with suppress(KeyboardInterrupt):
            result = self.meddle(rng)
        if self.space:
            with suppress(KeyError):
                self.space.update(scene)
        end = scene.world.tick + rng.choice([0, 0, 0, 1, 3, 15, 80])
        advances = end > scene.world.tick or rng.random() < 0.5
        while advances:
            with suppress(KeyboardInterrupt):
                return result, list(scene.advance(end - scene.world.tick))
        return result, []


class Moody(Sky):
    """A space that raises at some ticks."""

    def __init__(self, game):
        super().__init__()
        self.game = game

    def balk(self, period):
        if self.game.scene and self.game.scene.world.tick % period == period - 1:
            raise OSError("the space is in a mood")

    def place(self, name, position):
        self.balk(7)
        super().place(name, position)

    def remove(self, name):
        super().remove(name)
        self.balk(5)

    def near(self, name, radius):
        self.balk(11)
        return super().near(name, radius)

    def update(self, scene):
        for name in sorted(self.trips):
            self.cells[name] = self.trips.pop(name)
            scene.arrived(name)


TOOLS = ELSEWHERE.tools("mira")
HUMANOIDS = [humanoid(name="humanoid"), humanoid({"attack": {"duration": 0.3}}, name="humanoid")]
BANDAGE = {
    "description": "Dress another being's wounds.",
    "arguments": {"targetId": "being"},
    "steps": [
        {"go": {"to": "target", "within": 1}},
        {"do": "use"},
        {"change": {"of": "target", "needs": {"health": 20}}},
    ],
}
TENDING = {"for": "beings", "when": "target.health < 90", "do": "bandage", "score": 3}
DECLARED = {
    "skills": {"bandage": BANDAGE},
    "minds": {"medic": {"extends": "utility", "options": [TENDING]}},
}


def check_things(scene):
    things = scene.things
    carried = sorted((it, name) for name in scene.beings for it in scene.inventory(name))
    held = [it for it in things.values() if it.holder in scene.beings]
    assert carried == sorted((it.name, it.holder) for it in held)
    assert all(it.traits.portable for it in held)
    assert all(0 <= it.left <= max(it.traits.portions, it.traits.stock) for it in things.values())


@pytest.mark.parametrize("seed", seeds(10))
def test_a_save_after_any_calls_and_interrupts_loads_and_goes_on_as_an_unbroken_run(seed, caplog):
    logging.getLogger("enliven").addFilter(hush := lambda it: it.msg.startswith("a scene's"))
    try:
        steady, shaken, saves = Game(seed), Game(seed, presses=True), random.Random(seed)
        for number in range(60):
            (result, events), (its_result, its_events) = steady.turn(number), shaken.turn(number)
            assert its_result in (result, None), number
            assert (its_events, shaken.scene.digest()) == (events, steady.scene.digest()), number
            check_things(shaken.scene)
            if saves.random() < 0.25:
                shaken = Game(seed, shaken.scene.snapshot(), presses=True)
    finally:
        logging.getLogger("enliven").removeFilter(hush)
    own_faults = [it for it in caplog.records if not isinstance(it.exc_info[1], OSError)]
    assert own_faults == []


@pytest.mark.parametrize("seed", seeds(2))
def test_a_crowd_that_is_restored_at_every_tick_goes_on_as_an_unbroken_one(seed):
    def crowd():
        rng = random.Random(seed)
        minds = ["utility", "utility", "medic", "medic", "random", "random"]
        beings = {f"b{at}": {"at": [at, at % 2], "mind": it} for at, it in enumerate(minds)}
        scene = Scene.load(DECLARED | {"beings": beings}, seed=seed, tick_rate=rng.choice([1, 4]))
        scene.spawn("person", "ann", (1, 2), player=True)
        scene.spawn("wolf", "wolf", (9, 0), menace=True)
        scene.set_mind("wolf", "utility")
        for name, kind in zip(THINGS, KINDS * 2, strict=False):
            scene.place(kind, name, (rng.uniform(-5, 5), rng.uniform(-5, 5)))
        return scene

    def turn(scene, tick):
        rng, tool = random.Random(f"{seed} {tick}"), TOOLS[tick % len(TOOLS)]
        name, names = rng.choice(scene.beings), [*scene.beings, *scene.things]
        fields = tool["parameters"]["properties"].items()
        arguments = {key: any_value(rng, it, [0.5, 1, 2.5], names) for key, it in fields}
        result = rng.random() < 0.5 and scene.call(name, tool["name"], arguments)
        if rng.random() < 0.05:
            scene[name].needs["health"] = rng.choice([0, 30, 30])
        elif rng.random() < 0.05:
            scene.import_being(scene.export_being(name))
        elif rng.random() < 0.03:
            scene.remove(rng.choice(names))
        return result, list(scene.advance())

    steady, restored = crowd(), crowd()
    for tick in range(80):
        assert turn(restored, tick) == turn(steady, tick), tick
        restored = Scene.restore(restored.snapshot())
        assert restored.digest() == steady.digest(), tick
    assert steady.errors == 0


def with_skill(function, **options):
    """Mira and bob, an apple and a well, and `function(me, scene)` as the skill "own"."""

    @skill("own")
    def own(me: Me, _: Nothing) -> Steps:
        return function(me, scene)

    scene = pair(skills=[own], **options)
    scene.place("apple", "apple", holder="bob")
    scene.place("well", "well")
    return scene, lambda: Scene.restore(scene.snapshot(), skills=[own])


def test_a_copy_of_a_thing_stands_for_the_thing():
    scene, restored = with_skill(lambda me, scene: me.take(scene.things["apple"]))
    done(scene, "own")

    for it in (scene, restored()):
        assert (it.inventory("mira"), it.inventory("bob")) == (["apple"], [])
        assert it.things["apple"].holder == "mira"


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda me, scene: me.take(me.find("well")), "wrong_target"),
        (lambda me, scene: me.take(ELSEWHERE.things["thing0"]), "gone"),
        (lambda me, scene: me.take("apple"), "error"),
        (lambda me, scene: me.change(ELSEWHERE["bob"], {"health": -5}), "gone"),
        (lambda me, scene: me.use_up(me.find("apple"), math.nan), "error"),
        (lambda me, scene: me.use_up(me.find("apple"), -1), "error"),
        (lambda me, scene: me.put_down(me.find("apple"), (5000, 0)), "error"),
        (lambda me, scene: me.set_note("key", {1, 2}), "error"),
        (lambda me, scene: me.say(me.other("bob"), None), "error"),
        (lambda me, scene: [Do("sit", until=3)], "error"),
        (lambda me, scene: Done(DEEP), "error"),
    ],
)
def test_a_call_that_makes_no_sense_changes_nothing(function, reason):
    scene, restored = with_skill(function)
    bodies = scene.world.digest()

    assert refused(scene, "own") == reason
    twin = restored()
    assert (twin.world.digest(), twin.inventory("bob")) == (bodies, ["apple"])
    assert (twin.things["apple"].left, twin.advance(0).of_scene) == (1, [])


def test_scratch_may_be_replaced_and_everything_carried_put_down():
    def unload(me, scene):
        if me.stage:
            return Done(me.scratch)
        me.scratch = {"had": me.carried}
        for name in me.carried:
            me.put_down(me.find(name), me.position)
        return [Wait(np.float32(1))]

    scene, restored = with_skill(unload)
    rocks = [scene.place("rock", holder="mira") for _ in range(3)]
    begin(scene, "own")

    assert (scene.inventory("mira"), finish(restored()).result) == ([], {"had": rocks})


def test_a_skill_that_falls_back_on_a_layer_gives_up_the_body_at_its_end():
    vessel = {
        "initial": "idle",
        "states": {"idle": {}, "bow": {"duration": 1, "cooldown": 60}},
        "layers": {"hands": {"initial": "empty", "states": {"empty": {}, "wave": {"duration": 1}}}},
    }

    @skill("own")
    def own(me: Me, _: Nothing) -> Steps:
        return None if me.stage else [Do("bow"), Do(["bow", "wave"])]

    scene = Scene(skills=[own])
    scene.spawn(vessel, "mira")
    done(scene, "own")

    assert scene.observe("mira").skill is None
    assert Scene.restore(scene.snapshot(), skills=[own]).digest() == scene.digest()


class Countdown(BaseModel):
    left: int = Field(ge=0)


def test_a_skill_that_changes_its_arguments_fails_when_their_model_would_refuse_them():
    @skill("count")
    def count(me: Me, it: Countdown) -> Steps:
        it.left -= 1
        return [Wait(1)]

    scene = pair(skills=[count], rules=Rules(reach=np.int64(2)))
    begin(scene, "count", left=3)
    for _ in range(3):
        scene = Scene.restore(scene.snapshot(), skills=[count])
        events = scene.advance(20).of_scene

    assert list(map(why, events)) == [("failed", "bad_arguments")]


def test_a_being_that_takes_the_slot_of_one_removed_in_the_same_callback_is_not_ignored():
    def swap(me, scene):
        scene.remove("bob")
        scene.spawn("humanoid", "cy")

    scene, _ = with_skill(swap)
    done(scene, "own")

    assert done(scene, "gesture", "cy", type="nod") is None


def test_a_skill_that_calls_itself_without_end_is_refused_in_good_time():
    scene, restored = with_skill(lambda me, scene: Done(scene.call("mira", "own").get("reason")))
    scene.call("mira", "own")

    assert [it.result for it in restored().advance(0).of_scene if it.result] == ["busy"]
    assert scene.errors == 0


def village():
    return Scene.load("village", seed=3)


def test_ctrl_c_at_any_moment_stops_between_ticks_and_loses_no_event():
    scene, events, stops, rng = village(), [], 0, random.Random(0)
    while stops < 25:
        timer = threading.Timer(rng.uniform(0, 0.004), _thread.interrupt_main)
        try:
            timer.start()
            scene.advance(10**9)
        except KeyboardInterrupt:
            stops += 1
        timer.join()
        scene = Scene.restore(scene.snapshot())
        events += scene.advance(0)
    unbroken = village()

    assert events == list(unbroken.advance(scene.world.tick))
    assert scene.digest() == unbroken.digest()


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_an_exit_from_a_skill_fails_it_and_is_raised_once_the_tick_is_whole(error):
    def leave(me, scene):
        if me.stage:
            raise error
        return [Wait(1)]

    scene, restored = with_skill(leave)
    begin(scene, "own")
    with pytest.raises(error):
        scene.advance(100)

    assert (scene.world.tick, why(finish(restored()))) == (20, ("failed", "error"))


def test_ctrl_c_lets_a_call_finish():
    scene, restored = with_skill(lambda me, scene: None if me.stage else press() or [Do("sit", 1)])
    with pytest.raises(KeyboardInterrupt):
        scene.call("mira", "own", call_id="it")

    assert why(finish(restored())) == ("done", None)


def test_a_second_ctrl_c_gets_out_of_a_skill_that_is_stuck(monkeypatch):
    def stuck(me, scene):
        while True:
            press()
            time.sleep(0.01)

    monkeypatch.setattr(interrupts, "_PATIENCE_SECONDS", 0.05)
    scene, restored = with_skill(stuck)
    with pytest.raises(KeyboardInterrupt):
        scene.call("mira", "own")

    assert restored().digest() == scene.digest()


def test_the_games_own_handler_is_called_between_ticks_and_need_not_stop_them():
    scene, _ = with_skill(lambda me, scene: press() if me.stage else [Wait(1)])
    begin(scene, "own")
    seen = []
    before = signal.signal(
        signal.SIGINT, own := lambda *_: seen.append(scene.observe("mira").skill)
    )
    scene.advance(100)

    assert (signal.signal(signal.SIGINT, before), seen, scene.world.tick) == (own, [None], 100)


def test_under_asyncio_ctrl_c_cancels_the_main_task_as_ever():
    scene, _ = with_skill(lambda me, scene: press() if me.stage else [Wait(1)])

    async def main():
        begin(scene, "own")
        scene.advance(100)
        await asyncio.sleep(60)

    with pytest.raises(KeyboardInterrupt):
        asyncio.run(main())
    assert scene.world.tick == 100


def test_a_scene_runs_on_any_thread():
    scene = village()
    (thread := threading.Thread(target=scene.advance, args=[50])).start()
    thread.join()

    assert scene.world.tick == 50
