"""Positions, which are two or three coordinates in metres."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, TypeAlias

Position: TypeAlias = tuple[float, ...]


def position(value: Any) -> Position:
    parts = () if isinstance(value, str) or not hasattr(value, "__iter__") else tuple(value)
    real = all(type(it) is float or isinstance(it, numbers.Real) for it in parts)
    if not (len(parts) in (2, 3) and real and all(abs(it) <= 1e9 for it in parts)):
        cause = f"a position must be two or three finite numbers, not {value!r:.80}"
        raise ValueError(cause + ": write (x, y)" * isinstance(value, Mapping))
    return tuple(map(float, parts))


def distance(one: Position, other: Position) -> float:
    # `math.dist` rounds differently from one Python to the next.
    x, y = one[0] - other[0], one[1] - other[1]
    z = one[2] - other[2] if len(one) > 2 < len(other) else 0.0
    return math.sqrt(x * x + y * y + z * z)
