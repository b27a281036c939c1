"""`scene.data`: the game's own JSON, as dicts and lists that check and report each change.

Every change is one edit of one container. It drops some entries and puts others in: a dict's by
their keys, and a list's as a slice. An edit is made whole, or raises and changes nothing.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from typing import Any, Self, SupportsIndex, TypeAlias

import numpy as np

from enliven._errors import UnknownNameError
from enliven._util.json_data import DEEPEST, valid_unicode
from enliven._util.text import quote, shortened

MOST_BYTES = 4 << 20

Path: TypeAlias = Sequence[str | int]
Listener: TypeAlias = Callable[[Callable[[], None], Path, Any, Any], None]
"""It is given the work that makes an edit, and the edit's `path`, `drop` and `put`."""


def _place(path: Path) -> str:
    parts = (quote(it) if isinstance(it, str) else it for it in path)
    return "scene.data" + shortened("".join(f"[{it}]" for it in parts))


def _size(value: Any) -> int:
    """Bytes of JSON, but for escapes."""
    if isinstance(value, str):
        return 2 + (len(value) if value.isascii() else len(value.encode()))
    if isinstance(value, dict):
        return 2 + sum(_size(key) + _size(it) + 2 for key, it in value.items())
    if isinstance(value, list):
        return 2 + sum(_size(it) + 1 for it in value)
    return len(repr(value))


def _too_large() -> ValueError:
    return ValueError(f"scene.data would be larger than the limit of {MOST_BYTES:,} bytes of JSON")


class _Copier:
    """Copies JSON data into containers of ours. It gives up as soon as there is too much."""

    def __init__(self, path: Callable[[], Path], depth: int) -> None:
        self._path, self._depth, self._left = path, depth, MOST_BYTES
        self._within: list[str | int] = []

    def _where(self) -> str:
        return _place([*self._path(), *self._within])

    def at(self, key: str | int, value: object) -> Any:
        self._within.append(key)
        copy = self._copy(value)
        self._within.pop()
        return copy

    def entries(self, given: Mapping[Any, object]) -> dict[str, Any]:
        for key in given:
            if not isinstance(key, str):
                cause = f"the keys of {self._where()} must be text, not {type(key).__name__}"
                raise TypeError(f"{cause}, which JSON wouldn't give back")
        return {self._copy(key): self.at(key, it) for key, it in given.items()}

    def _copy(self, value: object) -> Any:
        self._left -= 2 + (len(value) if isinstance(value, str) else 0)
        if self._left < 0:
            raise _too_large()
        if isinstance(value, np.bool_ | np.integer | np.floating):
            value = value.item()
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            if valid_unicode(text := str.__str__(value)) != text:
                raise ValueError(f"{self._where()} has a lone surrogate, which UTF-8 can't hold")
            return text
        if isinstance(value, int | float):
            if not abs(value) <= 1.7e308 and not (
                isinstance(value, float) and math.isfinite(value)
            ):
                raise ValueError(f"{self._where()} must be a finite number that JSON can hold")
            return int(value) if isinstance(value, int) else float(value)
        if not isinstance(value, Mapping | list | tuple):
            kinds = "dicts, lists, text, numbers, booleans and None"
            raise TypeError(f"{self._where()} can't be a {type(value).__name__}: JSON has {kinds}")
        if self._depth + len(self._within) >= DEEPEST:
            raise ValueError(f"{self._where()} is over {DEEPEST} levels deep, or holds itself")
        if isinstance(value, Mapping):
            return _Dict.of(self.entries(value))
        return _List.of([self.at(place, it) for place, it in enumerate(value)])


class _Container:
    """What has been taken out of the data has no parent, and reports to nobody."""

    parent: "_Container | GameData | None" = None
    key: str | None = None
    """Its key, if its parent is a dict."""

    def _path(self) -> list[str | int]:
        if not isinstance(parent := self.parent, _Container):
            return []
        key: str | int | None = self.key
        if key is None:
            assert isinstance(parent, list)
            key = next(place for place, it in enumerate(parent) if it is self)
        return [*_Container._path(parent), key]

    def _change(self, drop: Any, put: Any, growth: int, apply: Callable[[], None]) -> None:
        if (owner := self._lineage()[0]) is None:
            return apply()
        if owner.size + growth > MOST_BYTES:
            raise _too_large()

        def work() -> None:
            apply()
            owner.size += growth

        work() if owner.listener is None else owner.listener(work, self._path(), drop, put)

    def _lineage(self) -> tuple["GameData | None", int]:
        """Whose it is, and how many containers it is in."""
        parent, depth = self.parent, 0
        while isinstance(parent, _Container):
            parent, depth = parent.parent, depth + 1
        return parent, depth

    def _copier(self) -> _Copier:
        return _Copier(self._path, self._lineage()[1])


def _link(values: Iterable[tuple[str | None, object]], parent: _Container | None) -> None:
    for key, it in values:
        if isinstance(it, _Container):
            it.parent, it.key = parent, key


class _Dict(_Container, dict[str, Any]):
    @classmethod
    def of(cls, entries: dict[str, Any]) -> Self:
        _link(entries.items(), made := cls(entries))
        return made

    def edit(self, drop: Sequence[str] | None, put: Mapping[str, Any]) -> None:
        """`drop` is `None` for all."""
        new = self._copier().entries(put)
        dropped = list(self) if drop is None else [it for it in drop if it in self]
        old = {key: self[key] for key in (*dropped, *new) if key in self}

        def apply() -> None:
            for key in dropped:
                dict.pop(self, key, None)
            dict.update(self, new)
            _link(old.items(), None)
            _link(new.items(), self)

        self._change(drop, new, _size(new) - _size(old), apply)

    def __setitem__(self, key: str, value: Any) -> None:
        if not (isinstance(value, _Container) and self.get(key) is value):  # As after `+=`.
            self.edit([], {key: value})

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __ior__(self, other: Any) -> Self:  # type: ignore[override, misc]
        self.update(other)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def update(self, other: Any = (), /, **named: Any) -> None:
        self.edit([], dict(other, **named))

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: str, *default: Any) -> Any:
        if key not in self:
            return dict.pop(self, key, *default)
        value = self[key]
        self.edit([key], {})
        return value

    def popitem(self) -> tuple[str, Any]:
        if not self:
            raise KeyError("popitem(): dictionary is empty")
        return (key := next(reversed(self))), self.pop(key)

    def clear(self) -> None:
        self.edit(None, {})


def _on_a_copy(method: Callable[..., Any]) -> Any:
    """A list's method that may change all of it, as one edit."""

    @wraps(method)
    def change(self: "_List", /, *given: Any, **named: Any) -> Any:
        result = method(items := list(self), *given, **named)
        self.edit((0, len(self)), items)
        return self if result is items else result

    return change


class _List(_Container, list[Any]):
    @classmethod
    def of(cls, items: list[Any]) -> Self:
        _link(((None, it) for it in items), made := cls(items))
        return made

    def edit(self, drop: Sequence[int], put: Iterable[Any]) -> None:
        """`drop` is the start and the end of the slice that `put` replaces."""
        (start, stop), copier = drop, self._copier()
        old = self[start:stop]
        # Those that only move stay the same objects, as in any list.
        movable = {id(it): it for it in old if isinstance(it, _Container)}
        new = [
            movable.pop(id(it)) if id(it) in movable else copier.at(place, it)
            for place, it in enumerate(put, start)
        ]

        def apply() -> None:
            list.__setitem__(self, slice(start, stop), new)
            _link(((None, it) for it in old), None)
            _link(((None, it) for it in new), self)

        self._change(drop, new, _size(new) - _size(old), apply)

    def _one(self, index: SupportsIndex) -> tuple[int, int]:
        self[index]  # It raises for one that is out of range.
        return (start := index.__index__() % len(self)), start + 1

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, slice):
            return self._set_slice(index, value)  # type: ignore[no-any-return]
        self.edit(self._one(index), [value])

    def __delitem__(self, index: Any) -> None:
        self._delete_slice(index) if isinstance(index, slice) else self.pop(index)

    def __iadd__(self, items: Iterable[Any]) -> Self:  # type: ignore[misc]
        self.extend(items)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def append(self, item: Any) -> None:
        self.extend([item])

    def extend(self, items: Iterable[Any]) -> None:
        self.edit((len(self), len(self)), items)

    def insert(self, index: SupportsIndex, item: Any) -> None:
        start = slice(index, None).indices(len(self))[0]
        self.edit((start, start), [item])

    def pop(self, index: SupportsIndex = -1) -> Any:
        item = self[index]
        self.edit(self._one(index), [])
        return item

    def remove(self, item: Any) -> None:
        self.pop(self.index(item))

    _set_slice, _delete_slice = _on_a_copy(list.__setitem__), _on_a_copy(list.__delitem__)
    sort, reverse = _on_a_copy(list.sort), _on_a_copy(list.reverse)
    clear, __imul__ = _on_a_copy(list.clear), _on_a_copy(list.__imul__)


class GameData:
    """Holds a scene's data, within its limit."""

    def __init__(self) -> None:
        self._root = _Dict()
        self._root.parent, self.size = self, _size(self._root)
        self.listener: Listener | None = None

    @property
    def root(self) -> dict[str, Any]:
        return self._root

    def replace(self, data: object) -> None:
        if not isinstance(data, Mapping):
            raise TypeError(f"scene.data must be a dict, not {type(data).__name__}")
        if data is not self._root:  # As after `|=`.
            self._root.edit(None, data)

    def edit(self, path: Path, drop: Any, put: Any) -> None:
        """Makes an edit as a listener was given it."""
        container: Any = self._root
        for key in path:
            container = container[key]
        container.edit(drop, put)

    def value(self, key: str) -> Any:
        if key not in self._root:
            raise UnknownNameError(f"The scene's data has no {quote(key)}.")
        return self._root[key]
