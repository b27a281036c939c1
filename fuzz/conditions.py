"""A condition parses or is refused in a sentence. One that a vessel takes, the core takes too."""

from enliven import Vessel, VesselError, World
from enliven._config.faults import Invalid
from enliven._vessel import conditions

WORDS = [
    "and ",
    "or ",
    "not ",
    "(",
    ")",
    "<",
    ">=",
    "==",
    "!=",
    "..",
    "fear",
    "nerve",
    "dazed",
    "safe",
    '"on fire"',
    "1e9",
    "nan",
]
_FLAGS = {"safe": True, "on fire": False}


def seeds() -> list[bytes]:
    return [
        b"fear > 70",
        b"not safe and (fear >= 10..20 or 'on fire')",
        b"not (not (fear <= -.5e1 .. +3 and not safe)) or fear<1",
        b"fear == 5 or (fear != nerve and not dazed) or 'nerve' > fear",
        b"(safe or dazed and " * 32 + b"safe or safe and fear != nerve" + b")" * 32,
        b"(" * 31 + b"safe" + b")" * 31,
    ]


def check(data: bytes) -> bool:
    text = data.decode(errors="surrogateescape")
    try:
        tree = conditions.parse(text)
    except Invalid as fault:
        assert 0 < len(str(fault).encode()) < 2000
        return False
    assert conditions.negate(conditions.negate(tree)) == tree
    names = {it.name for it in conditions.walk(tree) if not isinstance(it, conditions.Group)}
    if not names <= {"fear", "nerve", "dazed", *_FLAGS}:
        return True
    source = {
        "initial": "idle",
        "needs": {"fear": {"rate": 5}, "nerve": {"min": -1e9, "max": 1e9, "rate": -7}},
        "effects": {"dazed": {"duration": 2}},
        "flags": _FLAGS,
        "states": {"idle": {}, "hide": {"requires": text, "duration": 1, "applies": "dazed"}},
        "reflexes": [{"when": text, "to": "hide"}],
    }
    try:
        vessel = Vessel.load(source, warn=False)
    except VesselError:
        return False
    world = World()
    world.spawn(vessel).propose("hide")
    world.advance(500)
    return True
