"""`scene.record`: whatever a game's own loop does, a replay reaches the same digest."""

import json
import random
from contextlib import nullcontext, suppress

import numpy as np
import pytest
from castle import Counter, Drift, castle
from seeds import seeds
from spaces import Grid

from enliven import Memoir, Scene, World, submit
from enliven.minds import MemoirMind, RandomMind, UtilityMind

DOOR = {"name": "door", "initial": "shut", "states": {"shut": {}, "open": {}}}


class Meddler:
    """Changes the scene itself, in the middle of a tick."""

    def __init__(self, scene):
        self.scene = scene

    def decide(self, observation):
        self.scene.place("apple", position=observation.position)
        self.scene[observation.name].needs["hunger"] = 60
        return "moveTo", {"target": np.array(observation.position) + 3}


def anything(scene, draw, away):
    world, number = scene.world, draw.randrange(6)
    who, other = (draw.choice([*scene.beings, "nobody"]) for _ in "ab")
    some = world.ids()[draw.choices(range(len(world)), k=draw.choice([1, 4]))]
    spot, state = (draw.uniform(-9, 9), draw.uniform(-9, 9)), draw.choice(world.state_names)
    said = {"targetId": other, "content": f"Line {number}."}
    minds = [None, "utility", "counter", RandomMind(), UtilityMind({"rest": 0}), Meddler(scene)]
    calls = [
        lambda: scene.spawn(draw.choice(["wolf", DOOR]), f"b{number}", iter(spot), menace=True),
        lambda: scene.spawn("humanoid", f"p{number}", np.array(spot), player=True),
        lambda: scene.adopt(world.spawn("humanoid"), f"a{number}", spot),
        lambda: scene.place("apple", holder=who),
        lambda: scene.place("well", f"w{number}", spot),
        lambda: scene.move(who, spot),
        lambda: scene.remove(draw.choice([f"b{number}", f"w{number}", f"a{number}"])),
        lambda: scene.call(who.upper(), "communicate", said, player=draw.choice([None, "", "ann"])),
        lambda: scene.call(who, "recall", {"key": "line"}, 7),
        lambda: scene.call(who, draw.choice(["attack", "toast"]), {"targetId": other}),
        lambda: scene.call(who, "moveTo", {"target": np.array(spot)}),
        lambda: scene.notify(who, "A bell.", np.float32(0.9), other),
        lambda: scene.notify(who, "", 2),
        lambda: draw.choice([scene.arrived, scene.unreachable])(who),
        lambda: scene.set_mind(who, draw.choice(minds)),
        lambda: away.append(scene.export_being(f"p{number}", keep=number < 2)),
        lambda: scene.import_being(away.pop(), position=spot, mind=Counter()),
        lambda: scene[who].propose(state, draw.choice([None, 0.3])),
        lambda: scene[who].force(draw.choice(["sleep", "idle", "dead"])),
        lambda: scene[who].stimulate(1),
        lambda: scene[who].needs.__setitem__("hunger", np.float32(80.7)),
        lambda: scene[who].flags.__setitem__(draw.choice([*scene[who].flags, "x"]), True),
        lambda: scene[f"a{number}"].despawn(),
        lambda: world.spawn_many("crowd", 3),
        lambda: world.despawn_many(world.spawn_many(DOOR, 2)[:1]),
        lambda: world.propose_many(some, state, [None, 0.5, 1, None][: len(some)]),
        lambda: world.propose_many(some, ["walk", "nope", "run", "idle"][: len(some)]),
        lambda: world.force_many(some, "idle"),
        lambda: world.stimulate_many(some, 0.9),
        lambda: world.set_needs(some, "hunger", 10 * number),
        lambda: world.set_flags(some, "grounded", False),
        lambda: world.reload(DOOR | {"states": {"shut": {}, f"s{number}": {}}}),
        lambda: world.import_being(world.export_being(world.spawn("crowd"))),
        lambda: submit(scene.memoir.forget(f"p{number}", purge=number < 3)).result(),
        lambda: (scene.observe(who), scene.digest(), scene.snapshot(), scene.settle(0)),
        *[lambda: scene.advance(draw.choice([0, 1, 1, 9]), events=number > 0)] * 8,
    ]
    with suppress(ValueError, LookupError):
        draw.choice(calls)()


def story(seed, path):
    space = Drift() if seed % 2 else None
    scene, draw, away = castle(space=space).start(seed=seed), random.Random(seed), []
    scene.advance(3)
    scene["queen"].propose("jump")
    with scene.record(path) if path else nullcontext():
        for _ in range(250):
            anything(scene, draw, away)
            if space and draw.random() < 0.5:
                space.update(scene)
    return scene.digest()


@pytest.mark.parametrize("seed", seeds(6))
def test_any_calls_replay_to_the_same_digest_and_recording_changes_nothing(cli, tmp_path, seed):
    digest = story(seed, tmp_path / "journal")
    status, output, _ = cli("replay", tmp_path / "journal", "--game", "castle:game", "--json")

    assert (status, json.loads(output)["digest"]) == (0, digest), output
    assert story(seed, None) == digest


def test_a_space_with_walls_that_raises_and_reports_at_once_is_replayed_without_it(cli, tmp_path):
    class Trapdoors(Grid):
        def go(self, name, to, speed, within):
            if to[0] == 9:
                raise KeyError(name)
            self.cells[name] = round(to[0]), round(to[1])
            scene.arrived(name)

    scene = Scene(space=Trapdoors())
    with scene.record(tmp_path / "journal"):
        scene.spawn("humanoid", "mira", (1, 1))
        for x in (3, 9, 7):
            scene.call("mira", "moveTo", {"target": [x, 7]})
            scene.advance(5)

    assert (scene.position("mira"), scene.errors) == ((7, 7), 1)
    assert f"to the same digest: {scene.digest()}" in cli("replay", tmp_path / "journal")[1]


async def test_what_a_machines_callback_does_in_a_tick_is_replayed(cli, tmp_path):
    def judge(question):
        return {it: question.memories[-1] for it in question.conditions if "threat" in it}

    async with Memoir(":memory:", judge=judge) as memoir:
        scene = Scene(World(seed=1), memoir=memoir)
        scene.spawn("humanoid", "guard")
        scene.spawn("humanoid", "ann", (1, 0), player=True)
        mind = MemoirMind("guard", on_change=lambda npc, *_: scene.place("rock", holder=npc))
        with scene.record(tmp_path / "journal"):
            scene.set_mind("guard", mind)
            scene.call("ann", "communicate", {"targetId": "guard", "content": "Move."})
            for _ in range(40):
                scene.settle()
                scene.advance()

        assert (len(scene.inventory("guard")), await memoir.checkpoints()) == (1, [])
        assert f"to the same digest: {scene.digest()}" in cli("replay", tmp_path / "journal")[1]


def test_a_loop_that_raises_leaves_a_whole_journal_and_can_record_again(cli, tmp_path):
    scene = Scene.load("village")

    def crash():
        with scene.record(tmp_path / "first"):
            scene.advance(30)
            with scene.record(tmp_path / "nested"):
                pass

    with pytest.raises(RuntimeError, match="recorded already"):
        crash()
    with scene.record(tmp_path / "second"):
        scene.advance(30)

    assert "Replayed 30 ticks to the same" in cli("replay", tmp_path / "first")[1]
    assert "Replayed 60 ticks to the same" in cli("replay", tmp_path / "second")[1]


def test_a_replay_without_the_games_code_or_with_other_code_says_so(cli, write, tmp_path):
    with (scene := castle().start()).record(path := tmp_path / "journal"):
        scene.call("ann", "attack", {"targetId": "herald"})
        scene.advance(100)
    status, _, errors = cli("replay", path)
    changed = "import castle, enliven.scenes\ngame = castle.castle(rules=enliven.scenes.Rules())"

    assert (status, "own skills (toast)" in errors, "--game" in errors) == (1, True, True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(write(changed, "patched.py").parent)
        assert "first differs" in cli("replay", path, "--game", "patched:game")[1]
