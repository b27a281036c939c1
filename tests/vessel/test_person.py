"""The built-in `person`."""

import pytest

from enliven import Vessel
from enliven._vessel.model import all_states

GESTURES, FEELINGS = ["wave", "nod", "bow"], ["happy", "sad", "angry", "laugh", "cry"]


def test_a_person_is_a_humanoid_with_its_gestures_and_feelings_in_layers():
    person, humanoid = Vessel.load("person"), Vessel.load("humanoid")

    assert (person.name, person.warnings) == ("person", ())
    assert list(person.layers["gesture"].states) == ["still", *GESTURES]
    assert list(person.layers["feeling"].states) == ["calm", *FEELINGS]
    assert all_states(person).keys() - {"still", "calm"} == humanoid.states.keys()
    assert [name for name, it in person.states.items() if "awake" not in it.tags] == [
        "sleep",
        "dead",
    ]
    for name, state in person.states.items():
        assert set(humanoid.states[name].tags) <= set(state.tags)


def test_a_person_waves_while_walking_and_is_angry_while_talking(world):
    being = world.spawn("person")

    for base, layer, state in [("walk", "gesture", "wave"), ("talk", "feeling", "angry")]:
        being.propose(base)
        being.propose(state)
        world.advance(5)
        assert (being.state, being.layers[layer]) == (base, state)


@pytest.mark.parametrize("base", ["sleep", "dead"])
def test_a_person_shows_nothing_while_asleep_or_dead(world, base):
    being = world.spawn("person")
    for state in ["wave", "angry", base]:
        being.propose(state)

    assert (being.layers["gesture"], being.layers["feeling"]) == ("still", "calm")
    assert {being.propose(it).reason for it in GESTURES + FEELINGS} == {"wrong_state"}
