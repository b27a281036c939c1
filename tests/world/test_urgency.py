"""Needs that become urgent."""

import json

import jsonschema
import pytest

from enliven import EventKind, EventOverflowError, Vessel, VesselError, World
from enliven._vessel.model import urgent_levels
from enliven._vessel.schema import schema_text

STATES = {
    "idle": {},
    "eat": {"rates": {"hunger": -10}},
    "snack": {"adds": {"hunger": -50}, "duration": 1},
    "toil": {"adds": {"hunger": 80}, "restart": True},
}


def eater(**hunger):
    return {"name": "eater", "initial": "idle", "needs": {"hunger": hunger}, "states": STATES}


def alerts(events):
    return [(it.tick, it.state) for it in events if it.kind == "need"]


@pytest.mark.parametrize(
    ("need", "levels"),
    [
        ({}, (None, None)),
        ({"urgent": None}, (None, None)),
        ({"urgent": {"above": 70}, "rate": -1}, (None, 70)),
        ({"urgent": {"below": 0}}, (0, None)),
        ({"urgent": {"below": 30, "above": 70}}, (30, 70)),
        ({"urgent": 70}, (None, 70)),
        ({"urgent": 70, "start": 90, "rate": 1}, (None, 70)),
        ({"urgent": 70, "start": "70..90"}, (None, 70)),
        ({"urgent": 70, "start": "71..90"}, (70, None)),
        ({"urgent": 70, "rate": -1}, (70, None)),
        ({"urgent": ">= 70", "rate": -1}, (None, 70)),
        ({"urgent": "<=30"}, (30, None)),
        ({"urgent": "> 70"}, (None, 70.0001)),
        ({"urgent": "< 30"}, (29.9999, None)),
    ],
    ids=str,
)
def test_each_way_to_write_urgent_gives_its_levels_and_survives_a_dump(need, levels):
    vessel = Vessel.load(eater(**need))

    assert urgent_levels(vessel.needs["hunger"]) == levels
    assert Vessel.load(vessel.model_dump()) == vessel
    jsonschema.Draft202012Validator(json.loads(schema_text())).validate(eater(**need))


@pytest.mark.parametrize(
    ("text", "path", "words"),
    [
        ("urgnt: 70", "urgnt", 'Did you mean "urgent"?'),
        ("urgent: {abov: 70}", "urgent.abov", 'Did you mean "above"?'),
        ("urgent: {under: 30}", "urgent.under", "Choose from below, above"),
        ("urgent: {above: 101}", "urgent", "from 0 to 100"),
        ("urgent: {below: 1..2}", "urgent.below", "expected a number"),
        ("urgent: {below: 50, above: 50}", "urgent", "must be less than above"),
        ("urgent: {}", "urgent", "has no level"),
        ("urgent: -1", "urgent", "from 0 to 100"),
        ("urgent: true", "urgent", "expected a level"),
        ("urgent: [30, 70]", "urgent", "not a list"),
        ("urgent: '== 70'", "urgent", "expected a level"),
        ("urgent: '>= lots'", "urgent", 'expected a number, not "lots"'),
        ("urgent: '> 100'", "urgent", 'never "> 100"'),
        ("rate: fast\n    urgent: 70", "rate", "expected a number"),
    ],
)
def test_one_mistake_in_urgent_gives_one_error_at_its_line(write, text, path, words):
    with pytest.raises(VesselError) as caught:
        Vessel.load(write(f"initial: idle\nstates: {{idle: }}\nneeds:\n  hunger:\n    {text}\n"))

    (fault,) = caught.value.faults
    assert (fault.line, fault.path) == (5, f"needs.hunger.{path}")
    assert words in str(fault)


def test_a_need_event_names_the_need_and_the_array_has_that_in_its_cue_column(world):
    being = world.spawn(eater(rate=1, urgent=70))

    spawned, event = events = world.advance(2000)

    assert (event.kind, event.being, event.state) == (EventKind.NEED, being.id, "idle")
    assert (event.need, event.cue, event.cause, spawned.need) == ("hunger", None, None, None)
    assert repr(event) == "<Event tick=1400 being=0 need 'idle' need='hunger'>"
    assert world.cue_names[events.array["cue"][1]] == "hunger"


def test_a_cue_that_shares_a_name_with_a_need_stays_a_cue_and_comes_after_it(world):
    world.spawn(eater(rate=10, urgent=10) | {"states": {"idle": {"cues": {"hunger": 1}}}})

    assert [(it.need, it.cue) for it in world.advance(20)[1:]] == [
        ("hunger", None),
        (None, "hunger"),
    ]


@pytest.mark.parametrize(
    ("need", "tick"),
    [
        ({"rate": 0.1, "urgent": 80}, 16_000),
        ({"rate": 0.0001, "urgent": 100}, 20_000_000),
        ({"rate": 7, "urgent": 100}, 286),
        ({"rate": 10**9, "urgent": 1}, 1),
        ({"rate": 1, "urgent": "> 70"}, 1401),
        ({"start": 100, "rate": -7, "urgent": 0}, 286),
    ],
    ids=str,
)
def test_drift_is_reported_once_at_the_exact_tick(world, need, tick):
    world.spawn(eater(**need))

    assert alerts(world.advance(30_000_000)) == [(tick, "idle")]


def test_a_need_is_reported_again_only_after_it_has_stopped_being_urgent(world):
    being = world.spawn(eater(start=60, rate=10, urgent=70))
    assert alerts(world.advance(60)) == [(20, "idle")]

    for ticks, expected in [(40, []), (41, [(182, "idle")])]:
        being.propose("eat", duration=ticks / 20)
        assert alerts(world.advance(2 * ticks)) == expected


def test_adds_are_reported_straight_after_the_entry(world):
    being = world.spawn(eater(urgent=70))
    world.advance(3)

    being.propose("toil")
    being.propose("toil")

    assert [it.kind for it in world.advance(0)] == ["entered", "need", "entered"]


def test_a_write_is_reported_at_once_and_a_leap_between_urgent_ends_is_not(world):
    being = world.spawn(eater(start=50, urgent={"below": 30, "above": 70}))
    world.advance(3)

    for value, count in [(69.9999, 0), (70, 1), (100, 0), (0, 0), (31, 0), (30, 1)]:
        being.needs["hunger"] = value
        assert alerts(world.advance(0)) == [(3, "idle")] * count
    assert world.advance(100) == []


def test_a_need_is_reported_even_if_a_reflex_meets_it_in_the_same_tick(world):
    reflexes = [{"when": "hunger >= 70", "to": "snack"}]
    world.spawn(eater(start=60, rate=10, urgent=70) | {"reflexes": reflexes})

    assert [(it.tick, it.kind, it.state) for it in world.advance(20)[1:]] == [
        (20, "need", "idle"),
        (20, "entered", "snack"),
    ]


@pytest.mark.parametrize(
    ("initial", "start", "kinds"),
    [("idle", 70, ["need"]), ("idle", 69, []), ("toil", 0, ["need"]), ("snack", 90, [])],
)
def test_a_need_that_is_urgent_once_a_being_has_spawned_is_reported(world, initial, start, kinds):
    world.spawn(eater(start=start, urgent={"above": 70}) | {"initial": initial})

    assert [it.kind for it in world.advance(10)] == ["entered", *kinds]


def test_a_reload_reports_only_the_needs_that_it_makes_urgent(world):
    world.spawn(eater(start=50))

    for level, count in [(60, 0), (50, 1), (50, 0), (40, 0), (None, 0), (40, 1)]:
        world.reload(eater(urgent=level))
        assert len(alerts(world.advance(5))) == count

    needs = {"thirst": {"urgent": {"below": 10}}, "hunger": {"urgent": 40}}
    world.reload(eater() | {"needs": needs})
    assert [it.need for it in world.advance(5)] == ["thirst"]


@pytest.mark.parametrize("tick", [19, 20, 21])
@pytest.mark.parametrize("delivered", [False, True])
def test_a_restore_neither_loses_nor_repeats_a_report(world, tick, delivered):
    world.spawn(eater(start=60, rate=10, urgent=70))
    before = alerts(world.advance(tick))
    world.spawn(eater(start=90, urgent={"above": 70}) | {"name": "starveling"})
    before += alerts(world.advance(0)) if delivered else []

    after = alerts(World.restore(world.snapshot()).advance(100))

    assert sorted(before + after) == sorted([(20, "idle"), (tick, "idle")])


def test_at_the_event_cap_only_a_write_that_could_be_reported_is_refused(world):
    needs = {"hunger": {"urgent": 70}, "mood": {}}
    ids = world.spawn_many(eater() | {"needs": needs}, 1)
    with pytest.raises(EventOverflowError):  # noqa: PT012
        for _ in range(200):
            world.force_many(ids.repeat(100_000), "idle")

    world.set_needs(ids, "mood", 80)
    with pytest.raises(EventOverflowError):
        world.set_needs(ids, "hunger", 80)
    assert world[0].needs == {"hunger": 0, "mood": 80}


def test_a_trace_tells_of_an_urgent_need(cli, write):
    path = write(json.dumps(eater(start=90, urgent={"above": 70})), "eater.json")

    _, output, _ = cli("run", path, "--beings", 1, "--seconds", 1, "--trace")

    assert "need hunger is urgent in idle" in output
