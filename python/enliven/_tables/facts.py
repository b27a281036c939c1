"""The types of values, and the built-in facts that an expression can read."""

from enum import Flag, auto
from typing import Any, NamedTuple, TypeAlias

Code: TypeAlias = Any
"""An expression as the engine reads it, which is JSON data."""


class Type(Flag):
    """What a value may be. Any value may also be none."""

    NONE = 0
    NUMBER = auto()
    BOOLEAN = auto()
    TEXT = auto()
    POSITION = auto()
    ENTITY = auto()
    """A being or a thing."""
    DATA = auto()
    ANY = NUMBER | BOOLEAN | TEXT | POSITION | ENTITY | DATA


class Value(NamedTuple):
    """A compiled expression."""

    code: Code
    type: Type
    texts: tuple[str, ...] | None = None
    """All the texts that it can be, if they are known."""


NONE = Value("none", Type.NONE, ())

_WORDS = {
    Type.NUMBER: "a number",
    Type.BOOLEAN: "true or false",
    Type.TEXT: "text",
    Type.ENTITY: "a being or thing",
    Type.POSITION: "a position",
    Type.DATA: "data",
}


def in_words(type: Type) -> str:
    return " or ".join(words for it, words in _WORDS.items() if it & type) or "none"


def text_value(text: str) -> Value:
    return Value({"text": text}, Type.TEXT, (text,))


def _each(type: Type, names: str) -> dict[str, Type]:
    return dict.fromkeys(names.split(), type)


FACTS = {
    **_each(
        Type.TEXT, "name kind state skill gait last_line last_skill faction owner food_for_sale"
    ),
    **_each(Type.POSITION, "position home"),
    **_each(Type.NUMBER, "distance home_distance load left time elapsed"),
    **_each(Type.NUMBER, "hour coins count price"),
    **_each(Type.BOOLEAN, "visible blocked is_being is_thing menace player dead asleep talking"),
    **_each(Type.BOOLEAN, "available urgent attacker has_turn has_plan"),
    **_each(Type.BOOLEAN, "carried edible drinkable usable harvestable portable landmark"),
    **_each(Type.BOOLEAN, "hostile has_enemies fights has_schedule owned for_sale"),
    "description": Type.DATA,
}
RULES = (
    *("sight", "landmark_sight", "earshot", "reach", "talking_distance", "alarm_distance"),
    *("blow", "guard", "capacity", "turns", "patience", "talk_cooldown", "idle"),
)
WHYS = ("set", "skill_ended", "noticed", "reflex", "need", "refused", "idle", "time")
HAPPENINGS = (
    *("heard", "greeted", "hit", "menace", "engaged", "parted", "notice"),
    *("sighted", "lost", "theft"),
)
HAPPENING_FACTS = {
    "kind": Value({"happening": "kind"}, Type.TEXT, HAPPENINGS),
    "text": Value({"happening": "text"}, Type.TEXT),
    "to_me": Value({"happening": "to_me"}, Type.BOOLEAN),
}
COLLECTIONS = ("beings", "things", "inventory", "happenings")
