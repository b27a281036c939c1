"""Callers' arguments into what the core takes. No mistake turns into a valid value."""

import math
import operator
from collections.abc import Mapping
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

_INT64 = np.dtype(np.int64)


def whole(value: SupportsIndex | float, name: str, low: int, high: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        kind = ValueError if isinstance(value, float) else TypeError
        raise kind(f"{name} must be a whole number, not {value!r}")
    number = operator.index(value)
    if not low <= number <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, not {number:,}")
    return number


def ticks_in(seconds: float, tick_rate: int) -> int:
    return math.ceil(seconds * tick_rate - 1e-6)


def flat(values: Any, name: str) -> NDArray[Any]:
    """An array of one dimension. A lone value becomes an array of one."""
    # Naming `np.ma` imports it, which takes several ticks' time.
    if hasattr(values, "mask") and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values")
    array = np.asarray(values)
    if array.dtype == object and array.ndim == 0 and hasattr(values, "__iter__"):
        array = np.asarray(list(values))
    if array.ndim > 1:
        raise ValueError(f"{name} must have one dimension, not the shape {array.shape}")
    return np.atleast_1d(array)


def _packed(array: NDArray[Any], dtype: type[Any]) -> NDArray[Any]:
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def integers(values: ArrayLike, name: str) -> NDArray[np.int64]:
    if type(values) is np.ndarray and values.dtype == _INT64 and values.ndim == 1:
        flags = values.flags
        if flags.c_contiguous and flags.aligned:
            return values
    array = flat(values, name)
    if array.dtype == object:
        return np.array([whole(it, f"each of {name}", -(2**63), 2**63 - 1) for it in array], _INT64)
    if array.dtype.kind == "f":
        array = array.astype(np.float64)
        odd = ~((np.abs(array) < 2**53) & (array == np.floor(array)))
        if odd.any():
            raise ValueError(f"{name}[{odd.argmax()}] is {array[odd][0]}, not a whole number")
    elif array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be whole numbers, not {array.dtype.name}")
    return _packed(array, np.int64)


def column(values: Any, name: str, count: int) -> NDArray[Any]:
    """One value for all, or a sequence with one for each id. A sequence of one is not spread."""
    array = flat(values, name)
    if len(array) != count and (len(array) != 1 or np.ndim(values) > 0):
        raise ValueError(f"{name} has {len(array):,} values, but there are {count:,} ids")
    return array


def floats(values: ArrayLike, name: str, count: int) -> NDArray[np.float64]:
    array = column(values, name, count)
    if array.dtype == object:
        array = np.array(array.tolist())
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be numbers, not {array.dtype.name}")
    narrow = array.dtype.kind == "f" and array.itemsize < 8
    return _packed(_as_written(array) if narrow else array, np.float64)


def _as_written(narrow: NDArray[np.floating]) -> NDArray[np.float64]:
    """Widens 0.7 as a float32 to 0.7, and not to 0.699999988, which would miss a threshold."""
    wide, digits = narrow.astype(np.float64), np.finfo(narrow.dtype).precision
    with np.errstate(all="ignore"):
        scale = 10 ** (digits - 1 - np.floor(np.log10(np.abs(wide))))
        short = np.rint(wide * scale) / scale
        return np.where(short.astype(narrow.dtype) == narrow, short, wide)


def real(value: float) -> float:
    """One number, read as a batch would read it."""
    if type(value) is float:
        return value
    if isinstance(value, np.floating):
        return float(floats(value, "the value", 1)[0])
    too_large = isinstance(value, int) and abs(value) > 1e300
    return (1e300 if value > 0 else -1e300) if too_large else value


def names_of(amounts: Mapping[str, Any]) -> list[str]:
    """The needs in a `change`."""
    if not isinstance(amounts, Mapping) or not all(isinstance(it, str) for it in amounts):
        raise TypeError('a change maps names of needs to amounts, as in {"health": -10}')
    return list(amounts)


def booleans(values: ArrayLike, name: str, count: int) -> NDArray[np.bool_]:
    array = column(values, name, count)
    if array.dtype.kind != "b" and not np.all((array == 0) | (array == 1)):
        raise TypeError(f"{name} must be True or False")
    return _packed(array != 0, np.bool_)


def durations(values: Any, count: int) -> NDArray[np.float64] | None:
    """Seconds, with NaN where the caller said None."""
    if values is None:
        return None
    array = column(values, "duration", count)
    absent = np.array([it is None for it in array], bool) if array.dtype == object else False
    seconds = floats(np.where(absent, np.zeros(1, array.dtype), array), "duration", len(array))
    if np.isnan(seconds).any():
        raise ValueError("a duration must be a number of seconds or None, not NaN")
    return np.where(absent, np.nan, seconds)
