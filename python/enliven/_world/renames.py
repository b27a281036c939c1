"""The `renames` of a restore: what a game's states, needs and kinds are called now."""

import json
import logging
from collections.abc import Collection, Mapping
from typing import NamedTuple, Self, TypeAlias

from enliven._util.text import closest, quote, suggest
from enliven._vessel import Vessel

RenamesSource: TypeAlias = Mapping[str, Mapping[str, str]]

_EXAMPLE = 'as in renames={"needs": {"hunger": "appetite"}}'

_log = logging.getLogger("enliven")


class Renames(NamedTuple):
    """New names, by the old."""

    states: Mapping[str, str] = {}
    needs: Mapping[str, str] = {}
    kinds: Mapping[str, str] = {}

    @classmethod
    def of(cls, given: object, sections: Collection[str] = ("states", "needs", "kinds")) -> Self:
        """Checks a `renames=` argument."""
        if given is None:
            return cls()
        if not isinstance(given, Mapping) or not all(
            isinstance(it, Mapping) for it in given.values()
        ):
            raise TypeError(f"renames must say what each name is the name of, {_EXAMPLE}")
        for section, names in given.items():
            if section not in sections:
                fix = suggest(str(section), sections) or ""
                raise ValueError(f"renames has no section {quote(str(section))}. {fix}".strip())
            if not all(isinstance(it, str) for pair in names.items() for it in pair):
                raise TypeError(f"renames must map old names to new ones, {_EXAMPLE}")
        needs = list(given.get("needs", {}).values())
        if len(set(needs)) < len(needs):
            twice = next(it for place, it in enumerate(needs) if it in needs[:place])
            raise ValueError(f"renames gives two needs the name {quote(twice)}: keep one of them")
        return cls(
            **{key: {a: b for a, b in it.items() if a != b} for key, it in given.items()},
        )


def warn_of_lost_names(old: Vessel, new: Vessel, renames: Renames, how: str = "give") -> None:
    """A need or a state that goes as another comes has probably been renamed."""
    for noun, had, has, renamed, result in (
        ("need", old.needs, new.needs, renames.needs, "starts afresh"),
        ("state", old.states, new.states, renames.states, "doesn't take its beings"),
    ):
        lost = [it for it in had if it not in has and it not in renamed]
        gained = [it for it in has if it not in had and it not in renamed.values()]
        if lost and gained:
            _log.warning(
                "the vessel %s has lost the %s %s, and %s %s. To rename it, %s %s",
                *(quote(new.name or ""), noun, quote(lost[0]), quote(gained[0]), result, how),
                f"renames={json.dumps({f'{noun}s': {lost[0]: gained[0]}}, ensure_ascii=False)}",
            )


def warn_if_misspelt(noun: str, old: str, lost: Collection[str]) -> None:
    """For an `old` name that a save lacks. That is no error, since later saves all lack it."""
    if (meant := closest(old, lost)) is not None:
        _log.warning(
            "renames has the %s %s, which the save lacks. Did you mean %s?",
            *(noun, quote(old), quote(meant)),
        )
