"""The game's own functions, where they stand for a model."""

import asyncio
import dis
import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

from enliven._providers.base import Failure, ProviderError
from enliven._vessel.faults import printable


def name_of(function: Any) -> str:
    """Its `name` attribute, or else its place and a hash of it, so that an edit shows."""
    if isinstance(name := getattr(function, "name", None), str):
        return name
    bound: list[object] = []
    while isinstance(function, partial):
        bound += [*function.args, *sorted(function.keywords.items())]
        function = function.func
    inner = function if hasattr(function, "__qualname__") else type(function).__call__
    if code := getattr(inner, "__code__", None):
        bound += [code, inner.__defaults__]
        counters = {it.argval for it in dis.get_instructions(code) if it.opname == "STORE_DEREF"}
        for variable, cell in zip(code.co_freevars, inner.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                bound.append(None if variable in counters else cell.cell_contents)
    digest = hashlib.blake2b(_described(tuple(bound)).encode(), digest_size=4).hexdigest()
    return f"{getattr(inner, '__module__', '')}.{inner.__qualname__}#{digest}"


def _described(part: object) -> str:
    """Only what can't change, and what reads the same in every run."""
    if isinstance(part, CodeType):
        return _described((part.co_code, part.co_names, part.co_consts))
    if isinstance(part, tuple):
        return f"({','.join(map(_described, part))})"
    if isinstance(part, frozenset):
        return f"{{{','.join(sorted(map(_described, part)))}}}"
    return repr(part) if isinstance(part, str | bytes | int | float | None) else "?"


async def call(function: Callable[[Any], Any], argument: object) -> Any:
    """A plain function runs on a thread, so that a slow one holds nothing else up."""
    try:
        if inspect.iscoroutinefunction(function):
            return await function(argument)
        result = await asyncio.to_thread(function, argument)
        if inspect.isgenerator(result):
            return await asyncio.to_thread(list, result)
        return await result if inspect.isawaitable(result) else result
    except Exception as error:
        message = f"{name_of(function)} raised {type(error).__name__}: {error}"
        raise ProviderError(printable(message[:500]), Failure.FUNCTION) from error
