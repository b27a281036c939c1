"""Works out the oldest version of the vessel format that can hold a vessel."""

from collections.abc import Iterator
from typing import Any

from enliven._vessel.conditions import has_equality_or_two_needs

_TOP_KEYS_IN_1 = {"format", "name", "initial", "reflexes", "roles", "meta"}
_TOP_KEYS_IN_1 |= {"needs", "flags", "animations", "states"}
_KEYS_IN_1 = {
    "needs": {"start", "rate", "urgent"},
    "animations": {"frames", "fps", "duration", "meta"},
    "states": {
        *("animation", "duration", "loops", "next", "to", "from", "bridge", "interruptible"),
        *("queue", "priority", "armor", "restart", "requires", "cooldown", "holds", "rates"),
        *("adds", "cues", "speed", "wakes_at", "tags", "meta"),
    },
}


def version_of(data: dict[str, Any]) -> int:
    """`data` is a vessel's dump without its defaults."""
    return 2 if any(_uses_of_2(data)) else 1


def _uses_of_2(data: dict[str, Any]) -> Iterator[bool]:
    yield not data.keys() <= _TOP_KEYS_IN_1
    for section, keys in _KEYS_IN_1.items():
        yield any(not it.keys() <= keys for it in _entries(data.get(section)))
    conditions = [it.get("requires") for it in _entries(data.get("states"))]
    conditions += [it.get("when") for it in _entries(data.get("reflexes"))]
    yield any(has_equality_or_two_needs(it) for it in conditions if isinstance(it, str))


def _entries(section: Any) -> list[dict[str, Any]]:
    """`model_copy` can have put anything in a vessel. That is reported when its text is loaded."""
    entries = section.values() if isinstance(section, dict) else section
    is_sound = isinstance(section, dict | list | tuple)
    return [it for it in entries if isinstance(it, dict)] if is_sound else []
