"""Things, and the kinds that say what can be done with them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

COIN = "coin"
MOST = 1_000_000_000
"""The most in a stack, and the highest price."""


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


@dataclass(frozen=True, kw_only=True)
class Kind:
    """What things of one kind are good for. An effect is a change to needs, by name."""

    portable: bool = False
    """It can be carried, and eating or drinking uses it up."""
    landmark: bool = False
    """Beings know of it from beyond their normal sight."""
    eat: Mapping[str, float] | None = None
    drink: Mapping[str, float] | None = None
    use: Mapping[str, float] | None = None
    portions: float = 1
    yields: str | None = None
    """The kind of item that harvesting it gives."""
    stock: int = 1
    regrows: float | None = None
    """Seconds for one of its stock to grow back."""
    description: str = ""
    applies: Sequence[str] = ()
    """The status effects that eating, drinking or using one applies, if the vessel has them."""
    price: int | None = None
    """In coins, for each one. A thing may have its own."""

    def __post_init__(self) -> None:
        changes = [
            it for effect in (self.eat, self.drink, self.use) for it in (effect or {}).values()
        ]
        sizes = [self.portions, self.stock, 1 if self.regrows is None else self.regrows]
        if not (isinstance(self.portable, bool) and isinstance(self.landmark, bool)):
            raise TypeError("a kind's portable and landmark must be True or False")
        if not (isinstance(self.description, str) and isinstance(self.yields, str | None)):
            raise TypeError("a kind's description and yields must be text")
        if not all(map(_is_finite, changes + sizes)):
            raise TypeError("a kind's effects, portions, stock and regrows must be finite numbers")
        for name in ("eat", "drink", "use"):
            if (effect := getattr(self, name)) is not None:
                if not all(isinstance(it, str) for it in effect):
                    raise TypeError("a kind's effects must be by the names of needs")
                object.__setattr__(self, name, dict(effect))
        applies = (self.applies,) if isinstance(self.applies, str) else tuple(self.applies)
        if not all(isinstance(it, str) for it in applies):
            raise TypeError("a kind's applies must be the names of status effects")
        object.__setattr__(self, "applies", applies)
        if min(sizes) <= 0:
            raise ValueError("a kind's portions, stock and regrows must be positive")
        if self.price is not None and not (type(self.price) is int and 0 <= self.price <= MOST):
            raise ValueError(f"a kind's price must be a whole number from 0 to {MOST:,}")

    @cached_property
    def skills(self) -> tuple[str, ...]:
        fit = {"eat": self.eat, "drink": self.drink, "use": self.use, "harvest": self.yields}
        return (*(name for name, it in fit.items() if it is not None), *["pickUp"] * self.portable)


KINDS = {
    "apple": Kind(portable=True, eat={"hunger": -30}),
    "berries": Kind(portable=True, eat={"hunger": -25}),
    "berry_bush": Kind(landmark=True, yields="berries", stock=4, regrows=120),
    "campfire": Kind(landmark=True, use={"fatigue": -5, "health": 10}),
    COIN: Kind(portable=True, description="Money."),
    "place": Kind(landmark=True),
    "potion": Kind(portable=True, drink={"health": 50, "thirst": -10}),
    "rock": Kind(portable=True),
    "well": Kind(landmark=True, drink={"thirst": -60}),
}


@dataclass(slots=True, eq=False)
class Thing:
    """A copy of one thing in a scene."""

    name: str
    kind: str
    traits: Kind = field(repr=False)
    left: float
    """Portions, or for a resource node its stock."""
    holder: str | None = None
    count: int = 1
    """How many there are in the stack."""
    owner: str | None = None
    """A being's or a faction's name."""
    price: int | None = None
    """In coins, for each one: its own, or else its kind's."""
    meta: Any = None
    """The game's own JSON."""
