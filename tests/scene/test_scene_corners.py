"""Where skills meet locks, reloads, the game's callbacks and several players."""

from typing import Any

import pytest
from pydantic import BaseModel, Field

from enliven import Scene, Vessel
from enliven._scene.space import RemoteSpace
from enliven.scenes import Kind, Rules
from enliven.skills import Do, skill


def humanoid(**states):
    data = Vessel.load("humanoid").model_dump()
    return data | {"states": data["states"] | states}


def pair(vessel="humanoid", **options):
    scene = Scene(**options)
    scene.spawn(vessel, "a")
    scene.spawn(vessel, "b", (1, 0))
    return scene


def endings(scene, ticks):
    ended = (it for it in scene.advance(ticks).of_scene if it.name == "a" and it.skill)
    return [(it.skill, it.cause) for it in ended]


@pytest.mark.parametrize("start", [3, 5.3, 9])
def test_a_runner_hits_someone_who_is_walking_away(start):
    scene = pair()
    scene.move("b", (start, 0))
    scene.call("b", "moveTo", {"target": [500, 0]})
    scene.call("a", "attack", {"targetId": "b"})

    assert (endings(scene, 200), scene["b"].needs["health"]) == ([("attack", "done")], 85)


def test_a_being_that_may_not_run_walks_to_its_victim():
    scene = pair(humanoid(run={"speed": 4, "requires": "fatigue < 1"}))
    scene.move("b", (4, 0))

    scene.call("a", "attack", {"targetId": "b"})

    assert (scene["a"].state, endings(scene, 200)) == ("walk", [("attack", "done")])


def test_one_swing_is_one_blow():
    swing = {"duration": 1, "interruptible": False, "cooldown": 10, "cues": {"strike": 0.4}}
    scene = pair(humanoid(attack=swing))
    scene.call("a", "attack", {"targetId": "b"})
    scene.advance(10)

    assert scene.call("a", "attack", {"targetId": "b"})["reason"] == "busy"
    assert (endings(scene, 100), scene["b"].needs["health"]) == ([("attack", "done")], 85)


def test_a_call_that_is_queued_lets_the_swing_before_it_land():
    scene = pair()
    for _ in range(5):
        scene.call("a", "attack", {"targetId": "b"})
        scene = Scene.restore(scene.snapshot())
        scene.advance(5)
    scene.advance(100)

    assert scene["b"].needs["health"] == 100 - 3 * 15


def test_a_dash_is_finished_before_what_is_queued_behind_it():
    scene = pair()
    scene.call("a", "evade", {"direction": "north"})
    scene.advance(2)

    assert scene.call("a", "defend")["queued"]
    assert endings(scene, 100) == [("evade", "done"), ("defend", "done")]
    assert scene.position("a") == pytest.approx((0, 3))


def test_a_follower_yields_to_the_game_and_gives_up_on_the_dead():
    scene = pair()
    scene.call("a", "follow", {"target": "b"})
    scene.advance(3)
    scene["a"].propose("sit")
    assert (endings(scene, 60), scene["a"].state) == ([("follow", "interrupted")], "sit")

    scene.call("a", "follow", {"target": "b"})
    scene["b"].needs["health"] = 0
    assert endings(scene, 60) == [("follow", "failed")]


@pytest.mark.parametrize(("state", "name"), [("sleep", "engage"), ("run", "mimic")])
def test_no_body_is_left_talking_to_nobody_or_running_on_the_spot(state, name):
    scene = pair()
    scene["b"].propose(state)

    scene.call("a", name, {"targetId": "b"})

    assert (len(endings(scene, 200)), scene["a"].state) == (1, "idle")


def test_a_result_gives_the_length_that_the_body_will_keep_to():
    scene = pair(humanoid(sit={"duration": 2}))

    assert scene.call("a", "rest", {"durationSec": 600, "preferredMode": "sit"})["durationSec"] == 2


def test_running_skills_follow_a_reload():
    scene = pair()
    scene.place("apple", "apple", holder="a")
    scene.call("a", "eat", {"targetId": "apple"})
    scene.call("b", "moveTo", {"target": [101, 0]})

    scene.world.reload(humanoid(eat={}, walk={"speed": 10}))

    assert endings(scene, 200) == [("eat", "done")]
    assert (scene["a"].state, scene.position("b")) == ("idle", (101, 0))


def test_a_rule_can_move_its_user_and_remove_its_thing():
    class Magic(Rules):
        def use(self, being, thing):
            scene.move(being.name, (50, 50))
            return {}

        def nourish(self, being, thing, effect, portions):
            scene.remove(thing.name)
            return {}

    scene = pair(rules=Magic(), kinds={"portal": Kind(use={})})
    for kind, name in [("apple", "eat"), ("portal", "use")]:
        scene.call("a", name, {"targetId": scene.place(kind)})
        assert endings(scene, 100) == [(name, "done")]
    assert (scene.position("a"), scene.errors) == ((50, 50), 0)


def test_a_space_that_raises_for_one_being_strands_no_other():
    class Blind(RemoteSpace):
        def near(self, name, radius):
            raise ZeroDivisionError

    scene = Scene(space=Blind())
    scene.spawn("humanoid", "a")
    scene.spawn("wolf", "wolf", (99, 99), menace=True)
    scene.call("a", "wander", {"radius": 50, "durationSec": 0.05})

    assert (endings(scene, 5), scene.errors) == ([("wander", "done")], 1)


class Loose(BaseModel):
    durationSec: float = 1
    data: Any = None
    who: str = Field("", validation_alias="targetId")


@skill("loaf")
def loaf(me, it: Loose):
    return [Do("sit", 1)] if me.stage == 0 else None


@pytest.mark.parametrize(
    "given",
    ['{"data": {"\\ud800": 1}}', f'{{"data": {"[" * 400}{"]" * 400}}}', {"durationSec": "inf"}],
)
def test_what_a_games_own_model_lets_in_cannot_break_a_call(given):
    scene = pair(skills=[loaf])

    assert scene.call("a", "loaf", given)["reason"] == "bad_arguments"
    assert scene.call("a", "loaf", {"targetId": "b"})["accepted"]
    assert endings(Scene.restore(scene.snapshot(), skills=[loaf]), 30) == [("loaf", "done")]


def test_a_mind_is_asked_again_after_the_game_gives_it_an_endless_skill():
    class Sitter:
        def decide(self, observation):
            asked.append(observation.why)
            return "rest", {"durationSec": 100, "preferredMode": "sit"}

    scene, asked = pair(), []
    scene.set_mind("a", Sitter())
    scene.advance(400)
    scene.call("a", "follow", {"target": "b"})
    scene.advance(400)

    assert asked == [("set",), ("idle",)]


def test_one_players_secret_stays_out_of_dealings_with_another():
    def say(who, whom, text):
        scene.call(who, "communicate", {"targetId": whom, "content": text})

    def recalled(who, meanwhile=lambda: None):
        scene.call(who, "recall", {"key": "password"})
        meanwhile()
        scene.advance(3)
        return "swordfish" in str(scene.observe(who).last)

    scene = pair()
    for name in ("alice", "bob"):
        scene.spawn("humanoid", name, (0, 1), player=True)
    say("alice", "a", "The password is swordfish.")
    say("a", "alice", "So the password is swordfish.")
    assert recalled("a")

    say("a", "bob", "Halt.")
    assert "swordfish" not in str(scene.observe("a").last)
    say("alice", "bob", "Hi.")
    say("bob", "b", "Hi.")
    assert not recalled("a")
    assert not recalled("b")
    say("alice", "a", "Me again.")
    assert not recalled("a", meanwhile=lambda: say("bob", "a", "And me."))
