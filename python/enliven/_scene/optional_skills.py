"""Which of the optional built-in skills a scene's declarations call for."""

from collections.abc import Iterable, Iterator, Mapping

from enliven._memory.nodes import TRADES
from enliven._skills.arguments import loosely
from enliven._skills.skill import GoneSkill
from enliven._skills.things import COIN, KINDS, Kind
from enliven._tables import BUILT_IN, BUILT_IN_MINDS, Recipe
from enliven._tables.bag import AnySkill
from enliven._tables.builtin import OPTIONAL


def is_optional(skill: AnySkill) -> bool:
    return OPTIONAL.get(skill.name) is skill


def lacking(names: Iterable[str], own: Iterable[AnySkill]) -> list[Recipe]:
    """Those with these names that the game has none of its own for. Trade's come together."""
    if not (wanted := set(map(loosely, names))):
        return []
    wanted -= (taken := {loosely(it.name) for it in own if not isinstance(it, GoneSkill)})
    if not wanted.isdisjoint(TRADES):
        wanted |= {*TRADES} - taken
    return [it for name, it in OPTIONAL.items() if loosely(name) in wanted]


def possible(own: Iterable[AnySkill]) -> dict[str, AnySkill]:
    """Every skill that can be named, by its loose spelling."""
    every = [*BUILT_IN, *OPTIONAL.values(), *(it for it in own if not isinstance(it, GoneSkill))]
    return {loosely(it.name): it for it in every}


def named_by(mind: object) -> Iterator[str]:
    """The skills that a table of the game's own may call."""
    if mind in BUILT_IN_MINDS.values():
        return
    parts = [mind]
    while parts:
        if isinstance(it := parts.pop(), Mapping):
            if isinstance(it.get("do"), str):
                yield it["do"]
            parts += it.values()
        elif isinstance(it, list):
            parts += it


def is_money(kind: str | None, kinds: Mapping[str, Kind]) -> bool:
    """A game's own kind named `coin` is only an item, until something has a price."""
    return kind == COIN and kinds.get(COIN) == KINDS[COIN]


def for_kinds(kinds: Mapping[str, Kind]) -> tuple[str, ...]:
    trades = any(it.price is not None or is_money(it.yields, kinds) for it in kinds.values())
    return TRADES if trades else ()
