"""The files' limits, and parsers for their names, numbers, times and ranges.

Each parser takes text or a Python value, and raises `Invalid` with a message for the file's author.
"""

import math
import numbers
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any, Literal

import numpy as np

from enliven._config.faults import COMMA_FIX, Invalid
from enliven._util.text import quote, shortened

MAX_BYTES = 4 * 1024 * 1024
MAX_NESTING = 64
MAX_CONDITION_DEPTH = 32
MAX_SECONDS = 30 * 24 * 3600
MAX_NUMBER = 10**9
MAX_ENTRIES = {"states": 1024, "needs": 16, "flags": 32, "reflexes": 64, "layers": 8, "effects": 32}
MAX_STACKS = 1000
VESSEL_FORMAT = 2


NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?"

_NUMBER = re.compile(NUMBER)
_TIME = re.compile(rf"({NUMBER})\s*([a-zA-Z]*)")
_COMPARISON = re.compile(r"([<>])(=?)(.+)", re.DOTALL)
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[+-]?\.?(?:inf(?:inity)?|nan)\s*(?:ms|s|m|h)?", re.IGNORECASE)
UNFIT_FOR_NAMES = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_UNITS = {"": "1", "ms": "0.001", "s": "1", "sec": "1", "m": "60", "min": "60", "h": "3600"}
_DECIMALS = Context(prec=28, traps=[])  # Not the thread's, which the game may have changed.
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Unquoted(str):
    """A scalar that was written without quotes."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Range:
    """`low..high`: each being draws its own value."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low!r}..{self.high!r}"


class _Time(float):
    """Seconds in a field that also takes a boolean. Pydantic would take a plain 1.0 for True."""

    __slots__ = ()
    __hash__ = float.__hash__

    def __eq__(self, other: object) -> bool:
        return not isinstance(other, bool) and float(self) == other


def too_big(why: str = "") -> Invalid:
    return Invalid(f"the data is larger than the limit of 4 MB{why}")


def too_deep() -> Invalid:
    return Invalid(f"the data is nested deeper than the limit of {MAX_NESTING} levels")


def too_many(section: str) -> Invalid:
    return Invalid(f"there are more {section} than the limit of {MAX_ENTRIES[section]}")


def bounds(value: float | Range) -> tuple[float, float]:
    return (value.low, value.high) if isinstance(value, Range) else (value, value)


def describe(value: object) -> str:
    """How a message refers to a value that the author wrote."""
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if value is None:
        return "nothing"
    return str(value).lower() if isinstance(value, bool | float) else f"a {type(value).__name__}"


def _expected(what: str, value: object) -> Invalid:
    text, fix = value if isinstance(value, str) else "", None
    if re.search(r"\d,\d", text):
        fix = COMMA_FIX
    elif re.search(r"\d_\d", text):
        fix = f"Write {shortened(text.replace('_', ''))}, with no underscores."
    return Invalid(f"expected {what}, not {describe(value)}", fix)


def name(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise _expected("a name", value)
    text = str.__str__(value) if isinstance(value, str) else str(value)
    if not text.strip():
        raise Invalid("a name can't be empty")
    if UNFIT_FOR_NAMES.search(text):
        raise Invalid(f"the name {quote(text)} has a control character")
    return text


def text(value: object) -> str:
    if not isinstance(value, str):
        raise _expected("a condition", value)
    return " ".join(value.strip().splitlines())


def _as_boolean(value: object) -> bool | None:
    if isinstance(value, str):
        return _BOOLEANS.get(value.strip().lower())
    return bool(value) if isinstance(value, bool | np.bool_) else None


def boolean(value: object) -> bool:
    if (result := _as_boolean(value)) is None:
        raise _expected("true or false", value)
    return result


def _real(value: object, what: str) -> float:
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        result = float(value.strip())
    elif isinstance(value, str) and _NOT_FINITE.fullmatch(value.strip()):
        result = math.nan
    elif isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool):
        result = float(max(-1e300, min(value, 1e300)) if isinstance(value, int) else value)
    else:
        raise _expected(what, value)
    if not math.isfinite(result):
        raise Invalid(f"{what} must be finite, not {describe(value)}")
    return result + 0.0  # -0.0 would be written differently from 0.0.


def number(value: object) -> float:
    result = _real(value, "a number")
    if abs(result) > MAX_NUMBER:
        raise Invalid(f"{result:,.12g} is past the limit of {MAX_NUMBER:,}")
    return result


def integer(value: object) -> int:
    result = number(value)
    if not result.is_integer():
        raise Invalid(f"expected a whole number, not {result}")
    return int(result)


def positive(value: object) -> float:
    result = number(value)
    if result <= 0:
        raise Invalid(f"it must be positive, not {result:g}")
    return result


def count(value: object) -> int:
    return integer(positive(value))


def version(value: object, newest: int = 1) -> int:
    if (found := count(value)) > newest:
        raise Invalid(f"format {found} is newer than this enliven reads", "Upgrade enliven.")
    return found


def between(low: float, high: float) -> Callable[[object], float]:
    def parse(value: object) -> float:
        result = number(value)
        if not low <= result <= high:
            raise Invalid(f"it must be from {low:,} to {high:,}, not {result:.10g}")
        return result

    return parse


def seconds(value: object, what: str = "a time such as 0.6s") -> float:
    if isinstance(value, str) and (match := _TIME.fullmatch(value.strip())):
        if (unit := _UNITS.get(match[2].lower())) is None:
            raise Invalid(f"unknown unit {quote(match[2])}", "Use ms, s, m or h.")
        # In decimal, so that 600ms is the same float as 0.6s.
        value = _DECIMALS.multiply(Decimal(match[1]), Decimal(unit))
    result = _real(value, what)
    if result < 0:
        raise Invalid("a time can't be negative")
    if result > MAX_SECONDS:
        raise Invalid("this time is past the limit of 30 days")
    return result


def ranged(value: object, parse: Callable[[object], float]) -> float | Range:
    """One value, or `low..high`."""
    if isinstance(value, Range):
        value = str(value)
    if not (isinstance(value, str) and ".." in value):
        return parse(value)
    if "..." in value:
        raise Invalid(f"{quote(value)} is not a range", "Write low..high, with two dots.")
    low, high = map(parse, value.split("..", 1))
    if low > high:
        raise Invalid(f"the range {quote(value)} descends", "Put the lower end first.")
    return Range(low, high) if low < high else low


def _range_fix(value: object) -> str | None:
    """How to write a range of times that was written in another language's way."""
    ends: list[object] = []
    if isinstance(value, list | tuple):
        ends = list(value)
    elif isinstance(value, str) and len(value) <= 80 and not _TIME.fullmatch(value.strip()):
        ends = list(re.split(r"\.\.\s*$|^\s*\.\.|(?<=[0-9a-zA-Z])\s*(?:[-~\u2013]|to)", value))
    if len(ends) != 2 or not all(isinstance(it, str | float) or type(it) is int for it in ends):
        return None
    low, high = (str(it).strip() for it in ends)
    if not all(_TIME.fullmatch(it) for it in (low, high) if it):
        return None
    if not (low and high):
        return "Write one time, or both ends, as in 0.3s..0.5s."
    unit = high.lstrip("+-.0123456789 ") or "s"
    low, high = (shortened(it if it[-1].isalpha() else it + unit) for it in (low, high))
    return f"Write {low}..{high}."


def length(value: object) -> float | Range:
    """A time, or a range of times."""
    if fix := _range_fix(value):
        raise Invalid(f"expected a time or a range of times, not {describe(value)}", fix)
    if isinstance(value, str):
        ends = [_TIME.fullmatch(end.strip()) for end in value.split("..", 1)]
        units = [end[2].lower() for end in ends if end]
        if "" in units and any(_UNITS.get(unit, "1") != "1" for unit in units):
            raise Invalid(f"{quote(value)} could be read two ways", "Give both ends a unit.")
    return ranged(value, seconds)


def window(value: object) -> float | Range:
    """A time from which on, or a range of times, whose ends may be equal."""
    parsed = length(value)
    is_range = isinstance(value, Range) or (isinstance(value, str) and ".." in value)
    return Range(*bounds(parsed)) if is_range else parsed


def boolean_or_time(value: object, what: str = "true, false or a time") -> bool | float:
    flag = _as_boolean(value)
    return _Time(seconds(value, what)) if flag is None else flag


def lock(value: object) -> bool | float | Literal["loop"]:
    if isinstance(value, str) and value.strip().lower() == "loop":
        return "loop"
    return boolean_or_time(value, "true, false, loop or a time")


def urgency(value: object, start: float, rate: float) -> dict[str, float]:
    """Turns `70` or `">= 70"` into `{above: 70}`, for a need with this lowest start and rate."""
    if isinstance(value, str) and (match := _COMPARISON.fullmatch(value.strip())):
        above, level = match[1] == ">", number(match[3].strip())
        if not match[2]:
            # Levels are inclusive and have four decimals, so the next one along stands in.
            level = round(level + (0.0001 if above else -0.0001), 4) + 0.0
    else:
        level = number(_real(value, 'a level such as 70, ">= 70" or {above: 70}'))
        above = rate > 0 or (rate == 0 and level >= start)
    return {"above" if above else "below": level}


def free_data(value: object, depth: int = 0) -> Any:
    """JSON data, in which unquoted scalars are numbers or booleans if they look it."""
    if depth > MAX_NESTING - 8:
        raise Invalid(f"it is nested deeper than the limit of {MAX_NESTING - 8} levels")
    if isinstance(value, dict):
        return {free_data(str(key)): free_data(it, depth + 1) for key, it in value.items()}
    if isinstance(value, list):
        return [free_data(it, depth + 1) for it in value]
    if isinstance(value, Unquoted):
        if (match := _JSON_NUMBER.fullmatch(value)) and math.isfinite(float(value)):
            return float(value) if match[1] or match[2] else int(value)
        return _BOOLEANS[value.lower()] if value.lower() in ("true", "false") else str(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise Invalid(f"a number must be finite, not {value}")
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise Invalid(f"{quote(value)} has half of a surrogate pair")
    if isinstance(value, int) and abs(value) >= 10**100:
        raise Invalid("a whole number is past the limit of 100 digits")
    if value is None or isinstance(value, str | int | float):
        return value
    raise _expected("data that JSON can hold", value)
