"""A vessel that uses layers, cancel windows, wide needs and effects, for worked examples."""

import copy

from enliven import Vessel

_FIGHTER = {
    "name": "fighter",
    "initial": "idle",
    "needs": {
        "health": {"start": 250, "max": 250, "urgent": {"below": 50}},
        "stamina": {"start": 100},
        "mood": {"min": -50, "max": 50},
    },
    "flags": {"armed": False},
    "states": {
        "idle": {},
        "walk": {"speed": 2, "tags": "moving", "rates": {"stamina": -1}},
        "sit": {},
        "slash": {
            "duration": 0.8,
            "interruptible": False,
            "cancels": {"evasion": 0.1, "slash2": "0.3..0.5"},
            "grace": 0.2,
        },
        "slash2": {"duration": 0.5, "interruptible": False, "from": "slash"},
        "dodge": {"duration": 0.4, "tags": "evasion"},
        "cast": {"duration": 1, "applies": "slow"},
        "dead": {"priority": 9, "to": []},
    },
    "reflexes": [{"when": "health <= 0", "to": "dead"}],
    "layers": {
        "arms": {
            "initial": "free",
            "states": {
                "free": {},
                "wave": {"duration": 1.5, "during": ["idle", "moving"], "cues": {"peak": 0.5}},
                "draw": {"duration": 0.5, "interruptible": False, "next": "aim"},
                "aim": {"holds": {"armed": True}, "rates": {"stamina": -2}},
            },
        },
        "face": {
            "initial": "calm",
            "states": {"calm": {}, "wince": {"duration": 1}},
            "reflexes": [{"when": "poison", "to": "wince"}],
        },
    },
    "effects": {
        "poison": {"duration": 6, "rates": {"health": -4}, "stacks": 3},
        "slow": {"duration": 3, "speed": 0.5, "stacks": 2},
        "silence": {"duration": 2, "blocks": ["cast", "wave"]},
        "rooted": {"blocks": ["moving"]},
    },
    "aliases": {"attack": "slash"},
}


def fighter(**changes):
    """The vessel, with some keys of some states or effects replaced."""
    data = copy.deepcopy(_FIGHTER)
    for name, keys in changes.items():
        groups = [
            data["states"],
            data["effects"],
            *(it["states"] for it in data["layers"].values()),
        ]
        next(it for it in groups if name in it)[name].update(keys)
    return Vessel.load(data, warn=False)


def spawned(world, **changes):
    """A new fighter, with no events waiting."""
    being = world.spawn(fighter(**changes))
    world.advance(0)
    return being


def story(events):
    """Each event as words: its tick, kind, name and cause."""
    words = (
        (it.tick, it.kind, it.cue or it.need or it.effect or it.state, it.cause) for it in events
    )
    return [" ".join(str(it) for it in row if it is not None) for row in words]


def answer(verdict):
    return verdict.outcome, verdict.reason, verdict.wait
