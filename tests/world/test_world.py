"""The Python face: beings, verdicts, events and the clock."""

import math

import psutil
import pytest

from enliven import (
    Cause,
    EventKind,
    EventOverflowError,
    UnknownNameError,
    Vessel,
    VesselWarning,
    World,
)


def vessel(name=None, **states):
    return Vessel.load({"name": name, "initial": "idle", "states": {"idle": {}, **states}})


def entries(events):
    return [(it.tick, it.state) for it in events if it.kind == "entered"]


def test_an_old_timer_does_not_end_a_state_that_was_entered_again(world):
    being = world.spawn(vessel(stun={"duration": 2}))
    being.propose("stun")
    world.advance(10)
    being.propose("idle")
    world.advance(20)
    being.propose("stun")

    assert entries(world.advance(100)) == [(30, "stun"), (70, "idle")]


@pytest.mark.parametrize("steps", [[40], [1] * 40, [5, 1, 34]])
def test_a_cue_fires_once_whatever_the_step(world, steps):
    world.spawn(vessel(swing={"duration": 1, "cues": {"strike": 0.3}})).propose("swing")

    events = [(it.tick, it.cue or it.state) for step in steps for it in world.advance(step)]

    assert events == [(0, "idle"), (0, "swing"), (6, "strike"), (20, "idle")]


def test_three_lethal_hits_at_once_are_one_death(world):
    being = world.spawn("humanoid")

    assert world.propose_many([being] * 3, "dead").counts()["accepted"] == 3
    assert entries(world.advance(5)) == [(0, "idle"), (0, "dead")]


def test_two_reflexes_that_fight_get_a_warning_and_one_move_a_tick(world):
    reflexes = [{"when": "on", "in": a, "to": b} for a, b in ("ab", "ba")]
    data = {"initial": "a", "flags": {"on": True}, "states": {"a": {}, "b": {}}}
    with pytest.warns(VesselWarning, match="undo each other"):
        world.spawn(data | {"reflexes": reflexes})

    assert entries(world.advance(3)) == [(0, "a"), (1, "b"), (2, "a"), (3, "b")]


def test_beings_of_one_vessel_share_nothing(world):
    one, other = world.spawn("humanoid"), world.spawn("humanoid")
    before = other.state, dict(other.needs), dict(other.flags)

    one.propose("run")
    one.needs["health"], one.flags["safe"] = 5, False

    assert (other.state, other.needs, other.flags) == before
    assert (one.state, one.needs["health"], one.flags["safe"]) == ("run", 5, False)


@pytest.mark.slow
def test_spawning_and_despawning_over_and_over_leaves_memory_flat(world):
    def resident_after(cycles):
        for _ in range(cycles):
            ids = world.spawn_many("crowd", 100_000)
            world.propose_many(ids, "run")
            world.advance(2)
            world.despawn_many(ids)
            world.advance(1)
        return psutil.Process().memory_info().rss

    baseline = resident_after(5)

    # Keeping as little as four bytes of each being would take 32 MB.
    assert resident_after(80) - baseline < 16_000_000
    assert len(world) == 0


def test_a_despawned_id_never_names_another_being_even_when_its_slot_wears_out(world):
    seen = set()
    for _ in range(70_000):
        being = world.spawn("crowd")
        seen.add(being.id)
        being.despawn()
    heir = world.spawn("crowd")

    assert len(seen | {heir.id}) == 70_001
    assert world.propose_many(seen, "walk").counts()["rejected"] == 70_000
    assert World.restore(world.snapshot()).spawn("crowd").id == world.spawn("crowd").id


def test_a_being_is_found_by_name_or_id_until_it_is_despawned(world):
    mira = world.spawn("humanoid", name="mira")
    assert world["mira"] == world[mira.id] == mira
    assert (world[mira.id].name, list(world), "mira" in world) == ("mira", [mira], True)
    before = world.digest()
    with pytest.raises(ValueError, match='already named "mira"'):
        world.spawn("crowd", name="mira")
    assert world.digest() == before

    mira.despawn()
    heir = world.spawn("humanoid", name="mira")

    assert world["mira"] == heir != mira
    assert mira not in world
    assert mira.propose("walk").reason == "unknown_being"
    assert repr(mira) == "<Being 0 'mira' despawned>"
    for use in (lambda: mira.state, mira.despawn, lambda: world[mira.id], lambda: world[-1]):
        with pytest.raises(KeyError, match="despawned"):
            use()


def test_state_ids_are_shared_by_vessels_and_a_foreign_state_is_unknown(world):
    bird, fish = world.spawn(vessel(fly={}, rest={})), world.spawn(vessel(rest={}, swim={}))

    assert world.state_names == ("idle", "fly", "rest", "swim")
    assert [it.reason for it in world.propose_many([bird, fish], "fly")] == [None, "unknown_state"]
    assert world.census() == {"idle": 1, "fly": 1, "rest": 0, "swim": 0}


def test_two_different_vessels_cannot_share_a_name(world):
    world.spawn(vessel("guard"))
    world.spawn(vessel("guard"))

    with pytest.raises(ValueError, match="reload"):
        world.spawn(vessel("guard", walk={}))
    assert len(world.vessels) == 1


def test_a_wider_vessel_leaves_those_already_there_untouched(world):
    twin = World(seed=7)
    for it in (world, twin):
        it.propose_many(it.spawn_many("crowd", 100), "greet")
    wide = world.spawn(vessel(**{f"s{n}": {"cooldown": n + 1} for n in range(30)}))
    wide.propose("s29")
    wide.propose("idle")
    for it in (world, twin):
        it.advance(100)

    assert wide.propose("s29").wait == 25
    assert list(world.needs(range(100), "hunger")) == list(twin.needs(range(100), "hunger"))
    assert world[5].options() == twin[5].options()


def test_options_say_what_could_be_entered_and_why_not_the_rest(world):
    being = world.spawn("crowd")
    being.needs["fatigue"], being.needs["hunger"] = 50, 0
    being.propose("greet")
    being.propose("idle")
    before = world.snapshot()

    messages = {state: verdict.message for state, verdict in being.options().items()}

    assert world.snapshot() == before
    assert [it for it, verdict in being.options().items() if not verdict] == [
        "land",
        "eat",
        "greet",
    ]
    assert messages["walk"] == '"walk" is allowed now.'
    assert messages["sleep"] == 'Heading for "sleep" by way of "lie_down".'
    assert messages["land"] == 'Can\'t enter "land": there is no way to it from "idle".'
    assert messages["eat"] == 'Can\'t enter "eat": it requires "hunger >= 20".'
    assert messages["greet"] == 'Can\'t enter "greet": it is cooling down for another 20 s.'


@pytest.mark.parametrize("name", ["", "\x1b[2J", "\ud800", "walk\0", "x" * 100_000])
def test_any_text_as_a_state_is_a_short_printable_rejection(world, name):
    being = world.spawn("crowd")

    for verdict in (being.propose(name), world.propose_many([being], [name])[0]):
        assert verdict.reason == "unknown_state"
        assert verdict.message.isprintable()
        assert len(verdict.message) < 300


MISTAKES = [
    (lambda it: it.propose("walk", -1), ValueError, "from 0 to"),
    (lambda it: it.propose("walk", math.nan), ValueError, "NaN"),
    (lambda it: it.propose("nope", math.inf), ValueError, "30 days"),
    (lambda it: it.propose("walk", 10**400), ValueError, "30 days"),
    (lambda it: it.propose("walk", "long"), TypeError, "str"),
    (lambda it: it.stimulate(1.1), ValueError, "from 0 to 1"),
    (lambda it: it.stimulate(math.nan), ValueError, "from 0 to 1"),
    (lambda it: it.force("wlak"), UnknownNameError, 'Did you mean "walk"'),
    (lambda it: it.needs["fatige"], UnknownNameError, 'Did you mean "fatigue"'),
    (lambda it: it.needs.__setitem__("luck", 1), UnknownNameError, "Choose from fatigue"),
    (lambda it: it.needs.__setitem__("hunger", math.nan), ValueError, "finite"),
    (lambda it: it.flags.__setitem__("save", True), UnknownNameError, 'Did you mean "safe"'),
    (lambda it: it.flags.__setitem__("safe", "false"), TypeError, "True or False"),
    (lambda it: setattr(it, "state", "walk"), AttributeError, "state"),
]


@pytest.mark.parametrize(("mistake", "error", "words"), MISTAKES)
def test_a_callers_mistake_raises_and_changes_nothing(world, mistake, error, words):
    being = world.spawn("crowd")
    before = world.snapshot()

    with pytest.raises(error, match=words):
        mistake(being)
    assert world.snapshot() == before


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: World(tick_rate=0), "tick_rate"),
        (lambda: World(tick_rate=1001), "tick_rate"),
        (lambda: World(tick_rate=59.94), "tick_rate"),
        (lambda: World(seed=-1), "seed"),
        (lambda: World(threads=0), "threads"),
        (lambda: World().advance(-1), "ticks"),
        (lambda: World().advance(0.5), "ticks"),
        (lambda: World().advance(2**64), "ticks"),
        (lambda: World().spawn_many("crowd", -1), "count"),
        (lambda: World().spawn_many("crowd", 10**12), "count"),
    ],
)
def test_a_number_out_of_range_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_empty_time_is_skipped_even_when_reflexes_are_true_but_blocked(world):
    ids = world.spawn_many("humanoid", 50_000)
    world.set_flags(ids, "safe", False)
    world.propose_many(ids[::2], "dead")
    world.advance(0)

    assert {it.kind for it in world.advance(2**61)} == {"need"}
    assert world[1].needs["fatigue"] == 100
    assert world[1].elapsed == 2**61 / 20
    world[1].flags["safe"] = True
    assert entries(world.advance(1)) == [(2**61 + 1, "sleep")]
    with pytest.raises(ValueError, match="clock"):
        world.advance(2**61)


def test_thirty_days_at_the_highest_tick_rate_are_exact():
    world, month = World(tick_rate=1000), 30 * 86_400
    being = world.spawn(vessel(wait={"duration": month, "cooldown": month, "cues": {"end": month}}))
    world.advance(2**32 - 5)
    being.propose("wait")
    world.advance(month * 1000 - 1)

    assert being.remaining == 0.001
    assert [it.cue or it.state for it in world.advance(1)] == ["end", "idle"]
    assert being.propose("wait").outcome == "accepted"


def test_the_event_cap_holds_even_if_nobody_is_due(world):
    ids = world.spawn_many(vessel(walk={}), 100_000)

    def flood():
        for _ in range(200):
            world.force_many(ids, "walk")

    with pytest.raises(EventOverflowError):
        flood()
    with pytest.raises(EventOverflowError):
        world.advance(5)
    assert world.tick == 0


def test_at_the_event_cap_advance_stops_on_a_whole_tick_and_loses_nothing(world):
    ids = world.spawn_many(vessel(spin={"duration": 0, "next": "spin"}), 100_000)
    world.force_many(ids, "spin")
    world.advance(0)

    with pytest.raises(EventOverflowError, match="events=False"):
        world.advance(1000)
    with pytest.raises(EventOverflowError):
        world.spawn("humanoid")

    assert len(world.vessels) == 1
    assert 0 < world.tick < 1000
    assert len(world.advance(0)) == world.tick * len(ids)
    assert len(world.advance(150, events=False)) == len(world.advance(0)) == 0


def test_events_are_a_sequence_and_an_array(world):
    being = world.spawn("crowd")
    being.propose("attack")

    events = world.advance(20)

    cues = events[events.array["kind"] == EventKind.CUE.code]
    assert [(it.tick, it.being, it.state, it.cue) for it in cues] == [(8, 0, "attack", "strike")]
    assert events[-1].cause is Cause.FINISHED
    assert world.cue_names[cues.array["cue"][0]] == "strike"
    assert events.array["previous"].tolist() == [-1, 0, -1, world.state_id("attack")]


def test_reprs_say_what_matters(world):
    mira = world.spawn("humanoid", name="mira")
    mira.propose("jump")
    verdict, events = mira.propose("sleep"), world.advance(4)

    assert repr(world) == "<World tick=4 tick_rate=20 beings=1>"
    assert repr(mira) == "<Being 0 'mira' in 'jump' for 0.2 s, goal 'sleep'>"
    assert repr(mira.flags) == "{'safe': True, 'grounded': False}"
    assert repr(mira.vessel) == "<Vessel 'humanoid' states=28 needs=4 flags=2 reflexes=3>"
    assert repr(verdict).startswith('<Verdict queued: Waiting 0.6 s for "jump"')
    assert repr(events[1:]) == (
        "<Events [<Event tick=0 being=0 entered 'jump' previous='idle' cause='proposal'>]>"
    )
    assert repr(world.propose_many([0, 9], "hit")) == (
        "<Verdicts accepted=1 redirected=0 queued=0 rejected=1>"
    )


def test_draws_are_uniform_and_depend_on_the_seed_and_the_being_alone():
    worlds = [World(seed=seed) for seed in (1, 1, 2)]
    worlds[1].advance(999)
    starts = [it.needs(it.spawn_many("crowd", 40_000), "fatigue") for it in worlds]
    ids = worlds[0].ids()
    worlds[0].set_needs(ids, "fatigue", 0)
    worlds[0].set_needs(ids, "hunger", 0)
    worlds[0].force_many(ids, "greet")
    worlds[0].advance(30)

    assert (starts[0] == starts[1]).all()
    assert (starts[0] == starts[2]).mean() < 0.001
    for tenth in range(10):
        assert (starts[0] // 10 == tenth).mean() == pytest.approx(0.1, abs=0.006)
    assert worlds[0].census()["walk"] / len(ids) == pytest.approx(0.25, abs=0.008)
