"""Reads the arguments of a scene's batch forms."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enliven._skills.positions import position


def listed(given: Any, what: str, each: str) -> list[Any]:
    """`each` says what the list is to hold."""
    if isinstance(given, str):
        raise TypeError(f"{what} must be a list, not one name")
    if isinstance(given, np.ndarray):
        if given.ndim != 1:
            raise ValueError(f"{what} must have one dimension, not the shape {given.shape}")
        return list(given.tolist())
    # A set's order differs from run to run, and so would the scene.
    if isinstance(given, set | frozenset) or not isinstance(given, Iterable):
        raise TypeError(f"{what} must be a list of {each}, not {type(given).__name__}")
    return list(given)


def rows(positions: Any, count: int) -> NDArray[np.float64]:
    """Raises unless there are `count` positions, each as `Scene.spawn` takes it."""
    if isinstance(positions, Mapping | Set) or not isinstance(positions, Iterable):
        kind = type(positions).__name__
        raise TypeError(f"positions must be an array or a list, as in [[0, 0], [3, 4]], not {kind}")
    given = positions if hasattr(positions, "__array__") else list(positions)
    try:
        array = np.asarray(given)
    except ValueError:
        array = None
    if array is None or array.dtype.kind not in "iuf":
        each = [_row(place, it) for place, it in enumerate(given if array is None else array)]
        width = max(map(len, each), default=2)
        array = np.array([(*it, 0.0)[:width] for it in each])
    if (count or array.size) and array.shape not in ((count, 2), (count, 3)):
        raise ValueError(f"positions must have the shape ({count}, 2), not {array.shape}")
    if not (fits := np.abs(found := array.astype(np.float64)) <= 1e9).all():
        _row(place := int(fits.all(axis=1).argmin()), found[place].tolist())
    return found


def _row(place: int, given: Any) -> tuple[float, ...]:
    try:
        return position(given.tolist() if isinstance(given, np.ndarray) else given)
    except ValueError as error:
        raise ValueError(f"positions[{place}]: {error}") from None


def skills_for(skill: Any, count: int) -> list[Any]:
    if isinstance(skill, str):
        return [skill] * count
    if not isinstance(skill, Iterable):
        raise TypeError(f"skill must be a name or a list of names, not {type(skill).__name__}")
    return _one_each(listed(skill, "skill", "names"), "skills", count)


def arguments_for(arguments: Any, count: int) -> list[Any]:
    if isinstance(arguments, np.ndarray) and arguments.dtype != object:
        fix = '[{"target": it} for it in positions]'
        raise TypeError(f"arguments must be mappings, not an array: write a list such as {fix}")
    is_each = isinstance(arguments, list | tuple | np.ndarray) or hasattr(arguments, "__next__")
    return _one_each(list(arguments), "arguments", count) if is_each else [arguments] * count


def _one_each(given: list[Any], what: str, count: int) -> list[Any]:
    if len(given) != count:
        raise ValueError(f"there are {count:,} beings, but {len(given):,} {what}")
    return given
