"""The game's own functions, where they stand for a model."""

import asyncio
import hashlib
import inspect
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any

from enliven._providers.base import Failure, ProviderError
from enliven._vessel.faults import printable


def name_of(function: Callable[..., Any]) -> str:
    """Its `name` attribute, or else its place and a hash of its code, so that an edit shows."""
    if isinstance(name := getattr(function, "name", None), str):
        return name
    while isinstance(function, partial):
        function = function.func
    place = function if hasattr(function, "__qualname__") else type(function)
    code = getattr(function, "__code__", None) or getattr(place.__call__, "__code__", None)  # type: ignore[operator]
    digest = hashlib.blake2b(_described(code).encode(errors="replace"), digest_size=4)
    return f"{place.__module__}.{place.__qualname__}#{digest.hexdigest()}"


def _described(part: object) -> str:
    if isinstance(part, CodeType):
        return repr([part.co_code, part.co_names, *map(_described, part.co_consts)])
    # A set's order changes from run to run.
    return repr(sorted(map(repr, part)) if isinstance(part, frozenset) else part)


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
