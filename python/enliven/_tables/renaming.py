"""Follows a need's new name in the source of a recipe or a mind.

The compiler says which values name the need, so a line of speech that has the word is left alone.
"""

import copy
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from enliven._config.faults import KeyPath, Report
from enliven._tables.bag import AnySkill
from enliven._tables.expressions import Scope
from enliven._tables.minds import MindCompiler, Written
from enliven._tables.reader import Reader, names
from enliven._tables.recipes import read_recipe
from enliven._vessel.syntax import QUOTED

_Source = dict[str, Any]
_BRACES = re.compile(rf"""\{{\{{|\}}\}}|\{{((?:{QUOTED}|[^{{}}"'])*)\}}""")
_NAME = re.compile(
    rf"""(?P<share>\bshare\s*\(\s*)?(?P<subject>\w+\.)?(?P<name>{QUOTED}|[^\s(),\[\]<>=!&|]+)"""
    r"(?(share)\s*\))"
)


class _Uses(Reader):
    """Notes where each need, flag or effect is named."""

    def __init__(self) -> None:
        super().__init__(Report())
        self.found: dict[KeyPath, set[str]] = {}

    def check_stat(self, path: KeyPath, name: str, scope: Scope) -> None:
        self.found.setdefault(path, set()).add(name)


class NeedRenamer:
    """Rewrites sources. Each method gives `None` for one that it can't make mean the same."""

    def __init__(self, renames: Mapping[str, str], remaining: Collection[str]) -> None:
        """`remaining` are old names that another vessel still has, so that both must be read."""
        self._renames, self._remaining = renames, remaining

    def changes(self, by_need: Mapping[str, Any]) -> dict[str, Any]:
        """For amounts by need, of which a being gets those that it has."""
        kept = {
            k: it for k, it in by_need.items() if k in self._remaining or k not in self._renames
        }
        return kept | {self._renames[k]: it for k, it in by_need.items() if k in self._renames}

    def recipe(self, name: str, source: _Source) -> _Source | None:
        return self._renamed(source, lambda data, uses: read_recipe(uses, (), name, data))

    def mind(self, source: _Source, skills: Sequence[AnySkill]) -> _Source | None:
        return self._renamed(
            source, lambda data, uses: MindCompiler({}, skills).table(Written(data, uses))
        )

    def _renamed(self, source: _Source, read: Callable[[_Source, _Uses], object]) -> _Source | None:
        read(source, before := _Uses())
        found = {path: old for path, it in before.found.items() if (old := it & {*self._renames})}
        if not found:
            return source
        new, changes = copy.deepcopy(source), {}
        for path, old in found.items():
            holder: Any = new
            try:
                for key in path[:-1]:
                    holder = holder[key]
                holder[path[-1]] = self._value(holder[path[-1]], old)
            except (LookupError, TypeError):
                return None
            if path[-3:-1] == ("change", "needs"):
                changes[path[:-1]] = holder
        for holder in changes.values():
            amounts = self.changes(holder)
            holder.clear()
            holder.update(amounts)
        used = {self._renames[name] for it in found.values() for name in it}
        new["names"] = sorted({*names(new.get("names")), *used})
        read(new, after := _Uses())
        old_names = {name for it in before.found.values() for name in it}
        wanted = {*self.changes(dict.fromkeys(old_names))}
        is_same = wanted == {name for it in after.found.values() for name in it}
        return new if is_same and after.report.failed <= before.report.failed else None

    def _value(self, value: Any, old: set[str]) -> Any:
        if isinstance(value, list):
            return [self._value(it, old) for it in value]
        if not isinstance(value, str):
            return value
        if any(it[1] for it in _BRACES.finditer(value)):
            return _BRACES.sub(
                lambda it: f"{{{self._expression(it[1], old)}}}" if it[1] else it[0], value
            )
        return self._expression(value, old)

    def _expression(self, text: str, old: set[str]) -> str:
        # A quoted word may be text, so it counts only if nothing else there names the need.
        bare = {it["name"] for it in _NAME.finditer(text)}

        def replace(match: re.Match[str]) -> str:
            word, subject = match["name"], match["subject"] or ""
            is_quoted = word[0] in "\"'"
            name = word[1:-1] if is_quoted else word
            if name not in old or (is_quoted and not subject and name in bare):
                return match[0]
            new = self._renames[name]
            if not re.fullmatch(r"[^\W\d]\w*", new):
                new = f"'{new}'" if '"' in new else f'"{new}"'
            new = f"share({subject}{new})" if match["share"] else subject + new
            return f"default({new}, {match[0]})" if name in self._remaining else new

        return _NAME.sub(replace, text)
