"""A scene's skills, and how they are shown to a model."""

import copy
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeAlias

from pydantic import BaseModel

from enliven._skills.arguments import LONGEST_NAME, loosely
from enliven._skills.communicate import Communicate
from enliven._skills.roles import VesselRoles
from enliven._skills.skill import GoneSkill, Skill
from enliven._skills.steps import Refusal
from enliven._tables.builtin import BUILT_IN
from enliven._tables.recipes import Recipe
from enliven._util.text import closest, quote

AnySkill: TypeAlias = Recipe | Skill
_LEGEND = "? is optional. An id names a being or thing. A position is {x,y}. Metres and seconds."


def listed_skills(given: Iterable[AnySkill]) -> list[AnySkill]:
    """Checks a `skills=` argument."""
    if isinstance(given, Recipe | Skill):
        raise TypeError(f"skills must be a list, as in skills=[{given.name}]")
    if isinstance(given, Mapping):
        raise TypeError("skills must be a list, not a mapping: each skill has its own name")
    for it in (skills := list(given)):
        if not isinstance(it, Recipe | Skill):
            cause = "skills must be recipes, or functions that have the @skill decorator"
            fix = ": make a recipe with recipe(name, **data)" * isinstance(it, Mapping)
            raise TypeError(f"{cause}, not {type(it).__name__}{fix}")
    return skills


class Bag:
    """The skills of one scene: the built-in ones and the game's own."""

    def __init__(self, own: Iterable[AnySkill] = ()) -> None:
        """One of the game's `own` skills replaces the built-in one of that name."""
        own = listed_skills(own)
        self._loose: dict[str, AnySkill] = {loosely(it.name): it for it in [*BUILT_IN, *own]}
        if len({loosely(it.name) for it in own}) < len(own):
            raise ValueError("two of the skills have the same name")
        self.skills = {it.name: it for it in self._loose.values()}
        self.own = [it.name for it in own]
        self.gone = [it.name for it in own if isinstance(it, GoneSkill)]

    def find(self, name: object) -> AnySkill:
        """Looks a skill up, whatever its case and separators. Raises `Refusal` if there is none."""
        name = name[:LONGEST_NAME] if isinstance(name, str) else ""
        found = self.skills.get(name) or self._loose.get(loosely(name))
        if found and not isinstance(found, GoneSkill):
            return found
        match = closest(name, [it for it in self.skills if it not in self.gone])
        fix = f"did you mean {quote(match)}?" if match else "use one of those offered."
        raise Refusal("unknown_skill", f"There is no skill {quote(name)}; {fix}")

    def offered(self, roles: VesselRoles) -> list[AnySkill]:
        """The skills that a vessel with those roles can use."""
        return [it for it in self.skills.values() if not it.roles or any(map(roles.has, it.roles))]

    def tools(self, roles: VesselRoles, *, has_volume: bool = False) -> list[dict[str, Any]]:
        """The offered skills as tool declarations, with JSON Schema parameters.

        Speech can always have a volume, but a model is only told of it if `has_volume`.
        """
        tools: list[dict[str, Any]] = []
        for it in self.offered(roles):
            parameters = _parameters(it, roles)
            if it.arguments is Communicate and not has_volume:
                del parameters["properties"]["volume"]
            tools.append({"name": it.name, "description": it.description, "parameters": parameters})
        return tools

    def text(self, roles: VesselRoles, *, has_volume: bool = False) -> str:
        """The offered skills as compact signatures, for a model that has no tool calling."""
        return "\n".join([_LEGEND, *map(_signature, self.tools(roles, has_volume=has_volume))])


@cache
def _schema(model: type[BaseModel]) -> dict[str, Any]:
    whole = model.model_json_schema()
    definitions = whole.pop("$defs", {})

    def plain(node: Any, depth: int) -> Any:
        """With no references, titles or nulls, which some providers refuse and all charge for."""
        if depth > 16:
            raise TypeError(f"{model.__name__} is nested too deeply, or holds itself")
        if "$ref" in node:
            node = definitions[node["$ref"].rpartition("/")[2]] | node
        node = {key: it for key, it in node.items() if key not in ("$ref", "title")}
        if node.get("default", 0) is None:
            del node["default"]
        if "properties" in node:
            node["properties"] = {
                key: plain(it, depth + 1) for key, it in node["properties"].items()
            }
        if isinstance(node.get("items"), dict):
            node["items"] = plain(node["items"], depth + 1)
        options = [plain(it, depth + 1) for it in node.pop("anyOf", ()) if it != {"type": "null"}]
        return node | (options[0] if len(options) == 1 else {"anyOf": options} if options else {})

    schema: dict[str, Any] = plain(whole, 0)
    return schema


def _parameters(skill: AnySkill, roles: VesselRoles) -> dict[str, Any]:
    schema = copy.deepcopy(_schema(skill.arguments))
    for argument, wanted in skill.choices.items():
        field = schema["properties"][argument]
        for option in field.get("anyOf", [field]):
            if values := option.pop("enum", None) or ("const" in option and [option.pop("const")]):
                option["enum"] = [it for it in values if it not in wanted or roles.has(wanted[it])]
    return schema


def _hints(field: dict[str, Any]) -> list[str]:
    if "anyOf" in field:
        return [it for option in field["anyOf"] for it in _hints(option) or ["id"]]
    if "x" in field.get("properties", ()):
        return ["position"]
    return list(map(str, field.get("enum", ())))


def _signature(tool: dict[str, Any]) -> str:
    parameters, parts = tool["parameters"], []
    for name, field in parameters.get("properties", {}).items():
        hints = "|".join(it for it in _hints(field) if it != name)
        parts.append(
            name + "?" * (name not in parameters.get("required", ())) + f":{hints}" * bool(hints)
        )
    return f"{tool['name']}({','.join(parts)}) {tool['description'].rstrip('.')}"
