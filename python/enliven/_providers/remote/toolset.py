"""A list of tools as one service takes it, worked out once."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from enliven._providers.remote import plain, schemas

Tools = Sequence[Mapping[str, Any]]
Declare = Callable[[str, str, dict[str, Any]], dict[str, Any]]
"""From a name, a description and a schema to the service's form of a tool."""

_MOST_KEPT = 1024


class Toolset:
    def __init__(self, tools: Tools, declare: Declare) -> None:
        self.source = tools
        """Held so that no other object can take its `id`."""
        self._declared: dict[str, dict[str, Any]] = {}
        self._changed: dict[str, schemas.Schema] = {}
        for tool in plain.copied(list(tools)):
            schema = {"type": "object", "properties": {}} | tool.get("parameters", {})
            if (portable := schemas.portable(schema)) != schema:
                self._changed[tool["name"]] = schema
            declared = declare(tool["name"], tool.get("description", ""), portable)
            self._declared[tool["name"]] = declared
        self.digest = hashlib.sha256(plain.as_bytes(self.declared())).digest()

    def narrowed(self, allowed: Collection[str] | None) -> list[str] | None:
        """The allowed names in the tools' order, or `None` if that rules nothing out."""
        names = [it for it in self._declared if it in allowed] if allowed else []
        return names if 0 < len(names) < len(self._declared) else None

    def declared(self, names: Sequence[str] | None = None) -> list[dict[str, Any]]:
        return [self._declared[it] for it in names or self._declared]

    def from_model(self, name: str, arguments: Any) -> Any:
        if name not in self._changed or not isinstance(arguments, dict):
            return arguments
        return plain.bounded(schemas.carried(arguments, self._changed[name], back=True))

    def to_model(self, name: str, arguments: dict[str, Any]) -> Any:
        return schemas.carried(arguments, self._changed.get(name), back=False)


class Toolsets:
    """The toolsets used most lately, by the identity of their lists."""

    def __init__(self, declare: Declare) -> None:
        self._declare = declare
        self._kept: dict[int, Toolset] = {}

    def of(self, tools: Tools) -> Toolset:
        found = self._kept.pop(id(tools), None) or Toolset(tools, self._declare)
        self._kept[id(tools)] = found
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        return found
