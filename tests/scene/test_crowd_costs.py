"""Python's work doesn't grow with a scene's vessels, things or past players."""

import cProfile

import pytest
from stagehand import done, staged

from enliven import Vessel


def python_calls(work, *arguments, **options):
    """A measure of cost that no load on the machine changes."""
    profile = cProfile.Profile()
    profile.runcall(work, *arguments, **options)
    return sum(it.callcount for it in profile.getstats())


def test_the_two_hundredth_vessel_costs_what_the_tenth_did():
    scene, model = staged(), {"initial": "idle", "states": {"idle": {}}}
    vessels = [Vessel.load(model | {"name": f"v{it}"}, warn=False) for it in range(200)]

    costs = [python_calls(scene.spawn, it, it.name) for it in vessels]

    assert len(scene.world.vessels) == 201
    assert min(costs[-5:]) < 1.2 * min(costs[5:10])


def test_of_a_hundred_thousand_things_in_sight_only_the_nearest_reach_python():
    def observed(count):
        rocks = [(0, f"r{it}", (29 - 28 * it / count, 0)) for it in range(count)]
        (scene := staged())._engine.populate([{"thing": {"kind": "rock"}}], rocks)
        nearest = [f"r{count - it}" for it in (1, 2, 3)]
        assert [it.id for it in scene.observe("mira").things] == nearest
        return python_calls(scene.observe, "mira")

    assert observed(100_000) == observed(10)


@pytest.mark.slow
def test_players_who_have_left_add_nothing_to_a_recall():
    def recalled(count):
        scene = staged()
        scene.notify("mira", "The dam broke.")
        for number in range(count):
            scene.spawn("humanoid", f"p{number}", player=True).despawn()
        scene.advance(events=False)
        assert done(scene, "recall", key="dam") == ["The dam broke."]
        scene.advance()
        return python_calls(done, scene, "recall", key="dam")

    assert recalled(10_000) < 1.5 * recalled(10)
