"""How a skill is defined: `@skill`, and `Me`, through which it sees and changes the scene."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, get_type_hints

from pydantic import BaseModel

from enliven._memory.nodes import Trade
from enliven._skills.arguments import choices as literals
from enliven._skills.positions import Position
from enliven._skills.rules import Rules
from enliven._skills.steps import Steps
from enliven._skills.things import Thing
from enliven._world import Being

Volume: TypeAlias = Literal["whisper", "normal", "shout"]


class Me(Protocol):
    """What a skill can see and do, on behalf of the being that performs it.

    A method raises `Refusal` if the scene lacks the being or thing that it is given, and has then
    changed nothing. A copy of a thing may be given in place of the thing.
    """

    name: str
    being: Being
    rules: Rules
    stage: int
    """0 at the call, which may yet be refused. Then one more each time the steps run out."""
    scratch: dict[str, Any]
    """JSON data that lasts from one stage to the next."""
    elapsed: float
    """Seconds since the call."""
    endless: bool
    """Set it if only another call will end the skill, so that its mind is asked now and then."""
    position: Position
    heading: Position
    """The way that it last went, as a vector of length 1."""

    @property
    def carried(self) -> Sequence[str]: ...

    @property
    def notes(self) -> Mapping[str, Any]:
        """Its own, and those about the player for whom it acts."""

    def random(self) -> float:
        """A seeded draw from 0 up to 1."""

    def find(self, id: str, *, needed: bool = True) -> Thing | Being:
        """If it is `needed`, the skill fails as soon as it is gone or someone else takes it."""

    def thing(self, id: str, skill: str) -> Thing:
        """A thing that `skill` can be used on, and that nobody else carries."""

    def other(self, id: str) -> Being:
        """Another being that is alive."""

    def locate(self, target: str | Position) -> Position: ...

    def exists(self, id: str) -> bool: ...

    def sees(self, id: str) -> bool: ...

    def blocked(self, id: str) -> bool:
        """Whether the map or the game's own space has something in between, such as a wall."""

    def bound(self, position: Position) -> Position:
        """The nearest position that the space has."""

    def has(self, role: str) -> bool:
        """Whether its vessel has a state for a role."""

    def change(self, being: Being, needs: Mapping[str, float]) -> None:
        """Adds to needs. Those that the being lacks are left out."""

    def take(self, thing: Thing) -> None:
        """Puts a portable thing in its hands, from the ground or from whoever has it."""

    def put_down(self, thing: Thing, position: Position) -> None: ...

    def use_up(self, thing: Thing, portions: float) -> None: ...

    def notify(self, being: Being, text: str, strength: float = 0.5) -> bool:
        """Has a being notice and remember something that this one did."""

    def say(
        self, other: Being, text: str, volume: Volume = "normal", emotion: str | None = None
    ) -> bool:
        """Returns whether `other` heard. `emotion` is a role to play while the line is spoken."""

    def trade(
        self, deal: Trade, other: Being, item: Thing | str, count: int = 1, *, trial: bool = False
    ) -> dict[str, Any] | None:
        """Gives, buys or sells so many of a thing or a kind: all of them, or it raises `Refusal`.

        `other` must be within reach. It returns the `item` that they are now in, the `count`, and
        the coins `paid`. A `trial` makes the other checks, at any distance, and changes nothing.
        """

    def set_note(self, key: str, value: Any) -> None: ...


Perform = Callable[[Me, Any], Steps]


@dataclass(frozen=True, eq=False)
class Skill:
    """A skill's function, with what a mind is told about it. Make one with `@skill`."""

    name: str
    description: str
    arguments: type[BaseModel]
    perform: Perform
    roles: tuple[str, ...]
    choices: Mapping[str, Mapping[str, str]]
    sociable: bool


class _AnyArguments(BaseModel):
    pass


class GoneSkill(Skill):
    """Keeps the place of a skill that the game no longer has, so that saved minds can name it.

    No vessel has its role, so it is offered to nobody.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name, "", _AnyArguments, lambda *_: None, ("\0",), {}, False)


def skill(
    name: str,
    *,
    roles: Sequence[str] = (),
    choices: Mapping[str, Mapping[str, str]] | None = None,
    sociable: bool = False,
) -> Callable[[Perform], Skill]:
    """Makes a skill of `function(me, arguments)`, whose docstring describes it to a mind.

    The function returns steps, and is called again when they have been carried out, with
    `me.stage` one higher. It ends by returning `Done` or nothing, and fails by raising `Refusal`.

    It is offered to vessels that have one of `roles`. `choices` gives, for an argument, the role
    that each of its values needs, without which the value is neither offered nor accepted. A
    `sociable` skill doesn't end a conversation.
    """
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name)):
        raise ValueError('give the skill a name of up to 64 letters and digits: @skill("dance")')
    if isinstance(roles, str):
        raise TypeError(f"roles must be a list: write roles=[{roles!r}]")

    def define(function: Perform) -> Skill:
        names = list(inspect.signature(function).parameters)
        model = get_type_hints(function).get(names[1]) if len(names) == 2 else None
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise TypeError(
                f"{name} must take (me, arguments), the second typed as a pydantic model"
            )
        fields = {it.alias or key: it.annotation for key, it in model.model_fields.items()}
        for key in choices or ():
            if not literals(fields.get(key)):
                raise ValueError(f"{name} has choices for {key!r}, which isn't a Literal argument")
        description = " ".join((function.__doc__ or "").split())
        return Skill(name, description, model, function, tuple(roles), choices or {}, sociable)

    return define


def own_roles(*values: str) -> dict[str, str]:
    """The `choices` for an argument whose values each need the role of the same name."""
    return {it: it for it in values}
