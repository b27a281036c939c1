"""Each error and warning, with its place, its cause and its fix."""

import copy
import json
import random

import pytest
import yaml
from folders import GOLDEN
from random_vessels import vessel_data

from enliven import Vessel, VesselError, VesselWarning, World
from enliven._config.models import keys_in_files

BASE = {
    "initial": "idle",
    "needs": {"fatigue": {}},
    "flags": {"safe": True},
    "animations": {"spin": {"duration": 1}, "still": {}},
    "states": {"idle": {}, "flee": {"tags": ["moving"]}},
}


def changed(text):
    """The base vessel with more entries. A key that isn't a section is a state."""
    data = copy.deepcopy(BASE)
    for key, value in yaml.safe_load(f"{{{text}}}").items():
        if key in BASE and isinstance(value, dict):
            data[key] |= value
        elif key in keys_in_files(Vessel):
            data[key] = value
        else:
            data["states"][key] = value
    return data


def faults_of(source):
    with pytest.raises(VesselError) as caught:
        Vessel.load(source)
    return caught.value.faults


ARMS = "layers.arms.states"


def arms(states="", more=""):
    """A layer with these states beside `free` and `wave`, and with more keys."""
    states = yaml.safe_load(f"{{{states}}}")
    layer = {"initial": "free", "states": {"free": {}, "wave": {}} | states}
    return f"layers: {json.dumps({'arms': layer | yaml.safe_load(f'{{{more}}}')})}"


def swing(keys):
    return f"a: {{duration: 1, interruptible: false, {keys}}}"


ERRORS = [
    ("a: {interuptible: false}", "states.a.interuptible", 'Did you mean "interruptible"?'),
    ("a: {bridge: true, duraton: 1}", "states.a.duraton", '"duration"?'),
    ("a: {animaton: spin, loops: 1}", "states.a.animaton", '"animation"?'),
    ("a: {duration: 1, to: b}, b: {brige: true, duration: 1}", "states.b.brige", '"bridge"?'),
    ("a: {duration: 1, to: b}, b: {bridge: ture, duration: 1}", "states.b.bridge", "true or"),
    ("a: {tag: harm}, b: {to: harm}", "states.a.tag", '"tags"?'),
    ("a: {from_: idle}", "states.a.from_", 'Did you mean "from"?'),
    ("a: {to: [idle, flea]}", "states.a.to[1]", 'Did you mean "flee"?'),
    ("a: {from: movng}", "states.a.from[0]", 'Did you mean "moving"?'),
    ("a: {next: flea}", "states.a.next", 'unknown state "flea"'),
    ("a: {next: moving}", "states.a.next", "is a tag"),
    ("a: {next: {idle: 1, flee: 0}}", "states.a.next.flee", "must be positive"),
    ("a: {next: {}}", "states.a.next", "no states to choose"),
    ("a: {next: [idle, flee]}", "states.a.next", "not a list"),
    ("initial: Idle", "initial", 'Did you mean "idle"?'),
    ("initial: [idle]", "initial", "expected a name"),
    ("initial: null", "initial", "is missing"),
    ("a: {rates: {fatige: 1}}", "states.a.rates.fatige", 'Did you mean "fatigue"?'),
    ("a: {adds: {luck: 1}}", "states.a.adds.luck", "Choose from fatigue"),
    ("a: {holds: {save: true}}", "states.a.holds.save", 'Did you mean "safe"?'),
    ("a: {animation: spn, loops: 1}", "states.a.animation", 'Did you mean "spin"?'),
    ("a: {tags: [flee]}", "states.a.tags[0]", "named like a state"),
    ("needs: {safe: {}}", "needs.safe", "both a need and a flag"),
    ("a: {requires: safe and}", "states.a.requires", "expected a flag or a need, not the end"),
    ("a: {requires: (safe}", "states.a.requires", 'expected ")"'),
    ("a: {requires: safe && safe}", "states.a.requires", 'Write "and"'),
    ("a: {requires: fatigue = 3}", "states.a.requires", 'Write "=="'),
    ("a: {requires: fatigue > lots}", "states.a.requires", 'unknown need "lots"'),
    ("a: {requires: fatigue}", "states.a.requires", "is a need, not a flag"),
    ("a: {requires: safe > 1}", "states.a.requires", "is a flag, not a need"),
    ("a: {requires: fatigue > 1..2}", "states.a.requires", "only a reflex"),
    ("a: {requires: __import__('os')}", "states.a.requires", "doesn't parse"),
    (f"a: {{requires: {'(' * 33}safe{')' * 33}}}", "states.a.requires", "limit of 32"),
    (f"a: {{requires: {'not ' * 5000}safe}}", "states.a.requires", "limit of 32"),
    ("a: {duration: -1s, bridge: true}", "states.a.duration", "can't be negative"),
    ("a: {duration: .inf}", "states.a.duration", "must be finite"),
    ("a: {cooldown: .nan}", "states.a.cooldown", "must be finite"),
    ("a: {duration: 1e999s}", "states.a.duration", "must be finite"),
    ("a: {duration: 721h}", "states.a.duration", "30 days"),
    ("a: {duration: 3 ticks}", "states.a.duration", "Use ms, s, m or h"),
    ("a: {duration: '0,6s'}", "states.a.duration", "with a point"),
    ("a: {duration: 3..8m}", "states.a.duration", "Give both ends a unit"),
    ("a: {duration: 8s..3s}", "states.a.duration", "descends"),
    ("a: {duration: true}", "states.a.duration", "expected a time"),
    ("a: {interruptible: maybe}", "states.a.interruptible", "true, false, loop or a time"),
    ("a: {animation: spin, loops: 0}", "states.a.loops", "must be positive"),
    ("a: {animation: spin, loops: 1.5}", "states.a.loops", "whole number"),
    ("a: {animation: spin, loops: 9999999}", "states.a.loops", "30 days"),
    ("a: {animation: spin, loops: 1, duration: 1}", "states.a.loops", "both duration and loops"),
    ("a: {animation: still, loops: 1}", "states.a.loops", "animation of known length"),
    ("a: {interruptible: loop}", "states.a.interruptible", "animation of known length"),
    ("animations: {x: {duration: 1, frames: 2, fps: 3}}", "animations.x", "Keep one"),
    ("needs: {x: {start: 101}}", "needs.x.start", "from 0 to 100"),
    ("needs: {x: {start: 60..40}}", "needs.x.start", "descends"),
    ("needs: {x: 20}", "needs.x", "Write {start"),
    ("a: {bridge: true}", "states.a.bridge", "needs its own length"),
    ("a: {bridge: true, duration: 1, requires: safe}", "states.a.requires", "is a bridge"),
    ("idle: {cooldown: 1}", "states.idle.cooldown", "is the initial state"),
    ("a: {next: b}, b: {requires: safe}", "states.b.requires", 'the next of "a"'),
    ("a: {duration: 1, to: flee}", "states.a", "no route to its next"),
    ("a: {wakes_at: 0.5, to: [], next: flee}", "states.a.next", "no route to its next"),
    ("a: {wakes_at: 0.5, interruptible: 1s}", "states.a.interruptible", "can't be locked"),
    ("a: {wakes_at: 0.5, interruptible: false}", "states.a.interruptible", "can't be locked"),
    ("a: {wakes_at: 2}", "states.a.wakes_at", "from 0 to 1"),
    ("a: {speed: -1}", "states.a.speed", "from 0 to"),
    ("a: {priority: 1e30}", "states.a.priority", "past the limit"),
    ("a: [1]", "states.a", "expected a mapping, not a list"),
    ('"a\\e[2J": {}', "states.a\\x1b[2J", "control character"),
    ("states: [idle]", "states", "expected a mapping"),
    ("reflexes: [{when: safe}]", "reflexes[0].to", "is missing"),
    ("reflexes: [safe]", "reflexes[0]", "expected a mapping"),
    ("reflexes: {when: safe, to: flee}", "reflexes", "expected a list"),
    ("reflexes: [{when: safe, to: flee, in: idl}]", "reflexes[0].in[0]", 'Did you mean "idle"?'),
    ("reflexes: [{when: fatigue > 9..1, to: flee}]", "reflexes[0].when", "descends"),
    ("roles: {run: [flee, dash]}", "roles.run[1]", 'unknown state "dash"'),
    ("a: {requires: fatigue == 1..2}", "states.a.requires", "can't take a range"),
    ("reflexes: [{when: fatigue != 1..2, to: flee}]", "reflexes[0].when", "can't take a range"),
    ("a: {requires: safe == true}", "states.a.requires", "is a flag, not a need"),
    ("a: {requires: fatigue < safe}", "states.a.requires", '"safe" is a flag, not a need'),
    ("a: {requires: fatigue < and}", "states.a.requires", "expected a number or a need"),
    ("a: {requires: fatigue < 5x}", "states.a.requires", 'expected a number, not "5x"'),
    ("a: {requires: fatigue <> 5}", "states.a.requires", 'Write "!="'),
    ("needs: {x: {start: 250}}", "needs.x.start", "add max: 250."),
    ("needs: {x: {start: 1234567, max: 10}}", "needs.x.start", "change it to max: 1234567."),
    ("needs: {x: {start: -5..5}}", "needs.x.start", "add min: -5."),
    ("needs: {x: {start: 0, min: 10}}", "needs.x.start", "from 10 to 100, not 0"),
    ("needs: {x: {min: 200, start: 250}}", "needs.x.min", "Add a max"),
    ("needs: {x: {min: 5, max: 5.00001}}", "needs.x.max", "four decimals"),
    ("needs: {x: {max: 2e9, start: 250}}", "needs.x.max", "past the limit"),
    ("needs: {x: {maxx: 250, start: 250, urgent: 200}}", "needs.x.maxx", 'Did you mean "max"?'),
    ("needs: {x: {max: 50, urgent: 70}}", "needs.x.urgent", "from 0 to 50, not 70"),
    ("needs: {x: {min: -9, urgent: '< -9'}}", "needs.x.urgent", 'never "< -9"'),
    ("effects: {safe: {}}", "effects.safe", "both an effect and a flag"),
    ("effects: {fatigue: {}}", "effects.fatigue", "both an effect and a need"),
    ("effects: {x: {duration: 0}}", "effects.x.duration", "leave the duration out"),
    ("effects: {x: {stacks: 1001}}", "effects.x.stacks", "from 1 to 1,000"),
    ("effects: {x: {stacks: 1.5}}", "effects.x.stacks", "whole number"),
    ("effects: {x: {stacks: 1000, speed: 3}}", "effects.x.speed", "past the limit"),
    ("effects: {x: {rates: {fatige: 1}}}", "effects.x.rates.fatige", '"fatigue"?'),
    ("effects: {x: {blocks: flea}}", "effects.x.blocks[0]", 'Did you mean "flee"?'),
    ("effects: {x: {blocks: idle}}", "effects.x.blocks[0]", "is an initial state"),
    (arms() + ", effects: {x: {blocks: free}}", "effects.x.blocks[0]", "is an initial state"),
    ("b: {bridge: true, duration: 1}, effects: {x: {blocks: b}}", "effects.x.blocks[0]", "bridge"),
    ("effects: {x: 3}, a: {applies: x, requires: x}", "effects.x", "expected a mapping"),
    ("effects: [x], a: {applies: x, requires: x}", "effects", "expected a mapping"),
    ("effects: {x: {}}, a: {holds: {x: true}}", "states.a.holds.x", "use applies"),
    ("effects: {x: {}}, a: {requires: x > 1}", "states.a.requires", "is an effect, not a need"),
    ("effects: {slow: {}}, a: {requires: slo}", "states.a.requires", 'Did you mean "slow"?'),
    ("effects: {slow: {}}, a: {applies: slo}", "states.a.applies[0]", 'Did you mean "slow"?'),
    ("a: {cancels: {flea: 1}}", "states.a.cancels.flea", 'Did you mean "flee"?'),
    ("a: {cancels: {flee: 2..1}}", "states.a.cancels.flee", "descends"),
    ("a: {cancels: [flee]}", "states.a.cancels", "expected a mapping"),
    ("a: {during: idle}", "states.a.during", "only a layer's state"),
    ("aliases: {go: flea}", "aliases.go", 'Did you mean "flee"?'),
    ("aliases: {go: moving}", "aliases.go", "is a tag"),
    ("aliases: {go: [flee]}", "aliases.go", "expected a name"),
    (arms() + ", aliases: {wave: flee}", "aliases.wave", "named like a state"),
    (arms("flee: {}"), f"{ARMS}.flee", "already a state of the base"),
    (arms("a: {to: idle}"), f"{ARMS}.a.to[0]", 'is in the base, not in the layer "arms"'),
    (arms("a: {from: moving}"), f"{ARMS}.a.from[0]", "use during"),
    (arms("a: {duration: 1, next: idle}"), f"{ARMS}.a.next", "is in the base"),
    (arms() + ", a: {cancels: {wave: 1}}", "states.a.cancels.wave", 'is in the layer "arms"'),
    (arms("a: {during: idel}"), f"{ARMS}.a.during[0]", 'Did you mean "idle"?'),
    (arms("a: {during: wave}"), f"{ARMS}.a.during[0]", "not in the base"),
    (arms("free: {during: idle}"), f"{ARMS}.free.during", "the layer's initial state"),
    (arms("a: {bridge: true, duration: 1, during: idle}"), f"{ARMS}.a.during", "is a bridge"),
    (arms("a: {speed: 1}"), f"{ARMS}.a.speed", "apply an effect"),
    (arms("a: {wakes_at: 0}"), f"{ARMS}.a.wakes_at", "can't be quiet"),
    (arms("a: {tags: flee}"), f"{ARMS}.a.tags[0]", "named like a state"),
    (arms("a: {bridge: true}"), f"{ARMS}.a.bridge", "needs its own length"),
    (arms("free: {cooldown: 1}"), f"{ARMS}.free.cooldown", "is the initial state"),
    (arms("a: {duration: 1, to: wave}"), f"{ARMS}.a", 'no route to its next, "free"'),
    (arms("a: {durng: idle}"), f"{ARMS}.a.durng", 'Did you mean "during"?'),
    (arms("a: [1], b: {to: a}"), f"{ARMS}.a", "expected a mapping"),
    (arms("a: {next: {free: 1, wave: 0}}"), f"{ARMS}.a.next.wave", "must be positive"),
    (arms(more="initial: idle"), "layers.arms.initial", "one of its own states"),
    (arms(more="reflexes: [{to: wave}]"), "layers.arms.reflexes[0].when", "is missing"),
    (
        arms(more="reflexes: [{when: safe, in: idle, to: wave}]"),
        "layers.arms.reflexes[0].in[0]",
        "test a flag that the state holds",
    ),
    (
        arms() + ", reflexes: [{when: safe, in: free, to: wave}]",
        "reflexes[0].to",
        'Move this reflex to the reflexes of the layer "arms"',
    ),
    ("layers: {arms: {initial: x, states: {}}}", "layers.arms.states", "at least one state"),
    ("layers: {arms: {states: {x: {}}}}", "layers.arms.initial", "is missing"),
    ("layers: {arms: {initial: x, states: [x]}}, roles: {r: x}", "layers.arms.states", "mapping"),
    ("layers: {arms: 3}, effects: {x: {blocks: wave}}", "layers.arms", "expected a mapping"),
    ("layers: [arms], roles: {greet: wave}", "layers", "expected a mapping"),
    ("format: 3", "format", "Upgrade enliven"),
    ("meta: {born: 2020-01-01}", "meta", "that JSON can hold"),
]


@pytest.mark.parametrize(("change", "path", "words"), ERRORS, ids=[it[0][:60] for it in ERRORS])
def test_one_mistake_gives_one_error(change, path, words):
    (fault,) = faults_of(changed(change))

    assert (fault.severity, fault.path) == ("error", path)
    assert words in str(fault)


WARNINGS = [
    ("a: {from: []}", "states.a", "can't be reached"),
    ("a: {to: [a]}", "states.a", "can't be left"),
    ("a: {interruptible: false}", "states.a.interruptible", "may never open"),
    (
        "a: {duration: 1s, cues: {late: 1.5s, last: 1s}}",
        "states.a.cues.late",
        "after the state's end",
    ),
    ("a: {animation: spin, loops: 2, cues: {late: 3}}", "states.a.cues.late", "end at 2 s"),
    ("a: {requires: safe and not safe}", "states.a.requires", "can never hold"),
    ("a: {requires: fatigue > 100 or fatigue < 0}", "states.a.requires", "can never hold"),
    ("a: {requires: fatigue > 50 and not fatigue > 50}", "states.a.requires", "can never hold"),
    ("a: {rates: {fatigue: 0.00001}}", "states.a.rates.fatigue", "rounds to 0"),
    ("reflexes: [{when: fatigue >= 101..110, to: flee}]", "reflexes[0].when", "can never hold"),
    ("a: {to: []}, reflexes: [{when: safe, in: a, to: idle}]", "reflexes[0]", "never fire"),
    ("a: {requires: safe}, reflexes: [{when: not safe, to: a}]", "reflexes[0]", "never fire"),
    ("reflexes: [{when: safe, in: flee, to: flee}]", "reflexes[0]", "never fire, except"),
    (
        "a: {holds: {safe: true}}, reflexes: [{when: not safe, in: a, to: idle}]",
        "reflexes[0]",
        "never fire",
    ),
    (
        "a: {}, reflexes: [{when: fatigue > 50, to: flee}, {when: fatigue > 60, to: a}]",
        "reflexes[1]",
        "never fire",
    ),
    (
        "reflexes: [{when: fatigue > 50, to: idle}, {when: safe, to: flee}]",
        "reflexes[1]",
        "can undo each other",
    ),
    (
        "a: {from: b}, b: {bridge: true, duration: 1}, "
        "reflexes: [{when: safe, to: a}, {when: safe, in: b, to: flee}]",
        "reflexes[1]",
        "can undo each other",
    ),
    (
        "a: &x {duration: 1, interruptible: false}, b: *x, "
        "reflexes: [{when: safe, in: a, to: b}, {when: safe, in: b, to: a}]",
        "reflexes[1]",
        "can undo each other",
    ),
    (
        "a: {duration: 1, interruptible: false, queue: false, next: a}",
        "states.a.interruptible",
        "may never open",
    ),
    ("a: {to: idle, priority: 9, armor: 0}, dead: {priority: 9}", "states.a.to", "shuts out"),
    ("a: {to: idle}, hit: {priority: 1}", "states.a.to", 'shuts out "hit"'),
    ("a: {requires: fatigue == 5 and fatigue != 5}", "states.a.requires", "can never hold"),
    ("a: {requires: fatigue < fatigue}", "states.a.requires", "can never hold"),
    ("needs: {x: {max: 9}}, a: {requires: x > 9}", "states.a.requires", "can never hold"),
    (
        "needs: {x: {min: 101, max: 200}}, a: {requires: x == fatigue}",
        "states.a.requires",
        "can never hold",
    ),
    (
        "needs: {x: {}, y: {}}, a: {requires: x < y and y <= fatigue and fatigue <= x}",
        "states.a.requires",
        "can never hold",
    ),
    ("a: {duration: 1, cancels: {flee: 0.5}}", "states.a.cancels", "no lock to open"),
    (swing("to: idle, cancels: {moving: 0.5}"), "states.a.cancels.moving", "no route"),
    (swing("cancels: {flee: 1}"), "states.a.cancels.flee", "the state ends at 1 s"),
    (swing("cancels: {a: 0.5}"), "states.a.cancels.a", "add restart"),
    (swing("cancels: {b: 0.5}") + ", b: {priority: 1}", "states.a.cancels.b", "the priority"),
    ("a: {interruptible: 1, cancels: {flee: 1..2}}", "states.a.cancels.flee", "lock ends at 1 s"),
    ("a: {interruptible: false, cancels: {flee: 1..2}}", "states.a.interruptible", "never open"),
    (swing("grace: 1") + ", b: {}", "states.a.grace", "opens nothing"),
    (arms("a: {during: []}"), f"{ARMS}.a.during", "allowed in no base state"),
    (arms("a: {from: []}"), f"{ARMS}.a", "can't be reached"),
    (arms("a: {interruptible: false}"), f"{ARMS}.a.interruptible", "may never open"),
    (
        arms(more="reflexes: [{when: safe, to: free}, {when: safe, to: wave}]"),
        "layers.arms.reflexes[1]",
        "can undo each other",
    ),
    ("effects: {x: {rates: {fatigue: 0.00001}}}", "effects.x.rates.fatigue", "rounds to 0"),
    ("idle: {tags: t}, effects: {x: {blocks: t}}", "effects.x.blocks[0]", "can be blocked"),
    (
        "effects: {x: {blocks: moving}}, reflexes: [{when: x, to: flee}]",
        "reflexes[0]",
        "an effect blocks the target",
    ),
]


@pytest.mark.parametrize(("change", "path", "words"), WARNINGS, ids=[it[0][:60] for it in WARNINGS])
def test_one_doubt_gives_one_warning(change, path, words):
    with pytest.warns(VesselWarning) as issued:
        (fault,) = Vessel.load(changed(change)).warnings

    assert (fault.severity, fault.path) == ("warning", path)
    assert words in str(fault)
    assert [str(it.message) for it in issued] == [str(fault)]


@pytest.mark.parametrize(
    "source",
    [
        "crowd",
        "humanoid",
        GOLDEN / "villager.yaml",
        {"initial": "idle", "states": {"idle": {}}},
        changed("dead: {to: [], interruptible: false}"),
        changed(
            "a: {}, b: {interruptible: 1}, reflexes: [{when: fatigue > 99, in: idle, to: a}, "
            "{when: safe, to: flee}, {when: safe, in: b, to: flee}]"
        ),
        changed("a: {wakes_at: 0, interruptible: 0}"),
        changed(f"a: {{requires: {'(safe or fatigue > 1 and ' * 32}safe{')' * 32}}}"),
        changed("reflexes: [{when: fatigue < 50, to: idle}, {when: fatigue >= 50, to: flee}]"),
        changed("a: {}, reflexes: [{when: fatigue > 60, to: flee}, {when: fatigue > 50, to: a}]"),
    ],
)
def test_a_sound_vessel_has_no_warnings_and_runs(source):
    vessel = Vessel.load(source)

    assert vessel.warnings == ()
    assert World().spawn(vessel).state == "idle"


FIRST_THEN_SECOND = "reflexes: [{when: fatigue > 50, to: %s}, {when: fatigue > 60, %s}]"
SOUND = [
    "format: 2",
    "needs: {x: {min: -50, max: 250}}, a: {requires: x > 200}, b: {requires: x < 0}",
    "needs: {x: {}}, a: {requires: x == fatigue and x != 3}",
    "needs: {x: {}}, reflexes: [{when: x < fatigue, to: idle}, {when: fatigue <= x, to: flee}]",
    "a: {interruptible: false, cancels: {idle: 0.2}}",
    swing("restart: true, cancels: {a: 0.5}"),
    swing("queue: false, next: a, cancels: {moving: 0.2..0.4}"),
    swing("grace: 1") + ", b: {from: a}",
    swing("cancels: {c: 0.5}") + ", b: {grace: 1}, c: {from: b}",
    # The reflex gets through the window, while the state still holds the flag.
    swing("holds: {safe: false}, cancels: {flee: 0.5}")
    + ", flee: {requires: not safe}, reflexes: [{when: fatigue > 5, in: a, to: flee}]",
    # The first reflex doesn't always go first: it is locked out, blocked, or not allowed.
    swing("cancels: {b: 0.5}") + ", b: {}, " + FIRST_THEN_SECOND % ("flee", "in: a, to: b"),
    "effects: {x: {blocks: flee}}, a: {}, " + FIRST_THEN_SECOND % ("flee", "to: a"),
    arms("a: {during: idle}", FIRST_THEN_SECOND % ("a", "to: wave")),
    arms("a: {holds: {safe: false}}")
    + ", b: {holds: {safe: true}}, reflexes: [{when: not safe, in: b, to: idle}]",
    arms("a: {interruptible: false, to: a, during: moving}"),
    arms(
        "a: {during: idle}, b: {during: flee}",
        "reflexes: [{when: safe, in: b, to: a}, {when: safe, in: a, to: b}]",
    ),
    "effects: {x: {}}, a: {applies: x}, "
    "reflexes: [{when: safe, in: a, to: idle}, {when: not x, to: a}]",
    "effects: {x: {blocks: moving}}, reflexes: [{when: x, in: flee, to: idle}]",
    arms() + ", roles: {greet: wave}, aliases: {moving: flee, hi: wave}",
    "idle: {tags: moving}, effects: {x: {blocks: moving}}",
]


@pytest.mark.parametrize("change", SOUND)
def test_ranges_windows_layers_and_effects_raise_no_false_alarm(change):
    vessel = Vessel.load(changed(change))

    assert vessel.warnings == ()
    assert Vessel.load(vessel.model_dump()) == vessel


@pytest.mark.parametrize(
    ("need", "start"),
    [({}, 0), ({"min": -5}, 0), ({"min": 10}, 10), ({"min": -9, "max": "-3", "start": None}, -3)],
    ids=str,
)
def test_an_absent_start_is_the_value_in_range_that_is_nearest_to_zero(need, start):
    vessel = Vessel.load(BASE | {"needs": {"x": need}})

    assert vessel.needs["x"].start == start
    assert Vessel.load(vessel.model_dump(exclude_defaults=True)) == vessel


@pytest.mark.parametrize(
    ("section", "most"), [("states", 1024), ("reflexes", 64), ("layers", 8), ("effects", 32)]
)
def test_a_limit_counts_the_base_and_the_layers_together(section, most):
    def vessel(count):
        sizes = {"states": 2, "reflexes": 1, "layers": 1, "effects": 0} | {section: count}
        layers = {
            f"l{n}": {"initial": f"x{n}", "states": {f"x{n}": {}}} for n in range(sizes["layers"])
        }
        layers["l0"]["states"] |= {f"y{n}": {} for n in range(sizes["states"] - 2)}
        layers["l0"]["reflexes"] = [{"when": "safe", "to": "x0"}] * (sizes["reflexes"] - 1)
        return BASE | {
            "states": {"idle": {}},
            "reflexes": [{"when": "safe", "to": "idle"}],
            "layers": layers,
            "effects": {f"e{n}": {} for n in range(sizes["effects"])},
        }

    assert Vessel.load(vessel(most), warn=False).layers
    for count in (most + 1, 5000):
        assert f"limit of {most}" in str(faults_of(vessel(count))[0])


def test_faults_of_every_stage_come_at_once_in_order_with_their_lines(write):
    path = write(
        "initial: idle\n"
        "states:\n"
        "  idle:\n"
        "    to:\n"
        "      - flee\n"
        "      - flea\n"
        "  flee:\n"
        "    interuptible: false\n"
        "    duration: soon\n"
        "    requires: armed\n"
        "  flee: {}\n"
    )

    faults = faults_of(path)

    assert [(it.line, it.path) for it in faults] == [
        (6, "states.idle.to[1]"),
        (8, "states.flee.interuptible"),
        (9, "states.flee.duration"),
        (10, "states.flee.requires"),
        (11, "states.flee"),
    ]
    assert str(faults[0]) == (
        f'{path}:6: error: states.idle.to[1]: unknown state or tag "flea". Did you mean "flee"?'
    )


@pytest.mark.parametrize(
    ("section", "most", "entry"),
    [("states", 1024, {}), ("needs", 16, {}), ("flags", 32, True), ("reflexes", 64, None)],
)
def test_a_limit_can_be_reached_but_not_passed(section, most, entry):
    def vessel(count):
        entries = {f"x{it}": entry for it in range(count)}
        if section == "reflexes":
            entries = [{"when": f"fatigue >= {99 - it}", "to": "x1"} for it in range(count)]
        return {"initial": "x0", "states": {"x0": {}, "x1": {}}, "needs": {"fatigue": {}}} | {
            section: entries
        }

    being = World().spawn(Vessel.load(vessel(most), warn=False))

    assert len(getattr(being.vessel, section)) == most
    for count in (most + 1, 50_000):
        assert f"limit of {most}" in str(faults_of(vessel(count))[0])


def test_a_misspelt_required_key_is_not_also_missing():
    (fault,) = faults_of({"initail": "idle", "states": {"idle": {}}})

    assert fault.fix == 'Did you mean "initial"?'


def test_the_constructor_checks_too_and_so_does_spawning_an_edited_vessel(world):
    with pytest.raises(ValueError, match='unknown state "nowhere"'):
        Vessel(initial="nowhere", states={"idle": {}})
    edited = Vessel.load(BASE).model_copy(update={"initial": "nowhere"})

    with pytest.raises(VesselError, match='unknown state "nowhere"'):
        world.spawn(edited)


JUNK = [
    None,
    True,
    -1,
    1e300,
    10**400,
    float("nan"),
    "",
    "x",
    "\ud800",
    "1..",
    [],
    [[]],
    {},
    {1: 2},
]
JUNK += [b"x", {"": 1}, {"\ud800": {}}, {"[key]": []}, [None], {None: None}, object()]


@pytest.mark.parametrize("seed", range(300))
def test_a_mangled_vessel_either_runs_or_gets_a_vessel_error(seed):
    rng = random.Random(seed)
    data = vessel_data(rng)
    for _ in range(rng.randint(1, 4)):
        node = data
        while node:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8):
                node[key] = copy.deepcopy(rng.choice(JUNK))
                break
            node = node[key]

    try:
        vessel = Vessel.load(data, warn=False)
    except VesselError as error:
        printed = str(error)
    else:
        world = World()
        world.spawn(vessel)
        printed = repr(World.restore(world.snapshot()).advance(20))
    assert all(line.isprintable() for line in printed.split("\n"))
