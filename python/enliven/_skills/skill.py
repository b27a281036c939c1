"""A skill is one function and a pydantic model of its arguments."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_type_hints

from pydantic import BaseModel

from enliven._skills.arguments import choices as literals
from enliven._skills.me import Insider
from enliven._skills.steps import Steps

Perform = Callable[[Insider, Any], Steps]


@dataclass(frozen=True, eq=False)
class Skill:
    name: str
    description: str
    arguments: type[BaseModel]
    perform: Perform
    roles: tuple[str, ...]
    choices: Mapping[str, Mapping[str, str]]
    sociable: bool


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
    return {it: it for it in values}
