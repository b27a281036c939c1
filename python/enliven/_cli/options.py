"""The options that commands share."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

from enliven._config import values
from enliven._config.faults import Invalid
from enliven._protocol.limits import DEFAULT_BUDGET
from enliven._util.text import suggest

PROVIDERS = ("gemini", "openai", "anthropic")


def whole(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            number = int(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number") from None
        if not low <= number <= high:
            raise argparse.ArgumentTypeError(f"it must be from {low:,} to {high:,}")
        return number

    return parse


def seconds(text: str) -> float:
    try:
        return values.seconds(text)
    except Invalid as fault:
        raise argparse.ArgumentTypeError(str(fault)) from None


def model(*others: str) -> Callable[[str], str]:
    """Parses PROVIDER[:MODEL], or one of `others`."""

    def parse(text: str) -> str:
        name = text.partition(":")[0]
        if text in others or name in PROVIDERS or (name == "local" and name in others):
            return text
        names = [*others, *PROVIDERS]
        fix = "It takes no model." if name in others else suggest(name, names)
        raise argparse.ArgumentTypeError(f"{text!r} is unknown. {fix}")

    return parse


def is_hosted(spec: str | None) -> bool:
    return (spec or "").partition(":")[0] in PROVIDERS


def _timeout(text: str) -> float:
    if not 0 < (value := seconds(text)) <= 3600:
        raise argparse.ArgumentTypeError("it must be above 0, and at most an hour")
    return value


def _prices(text: str) -> dict[str, float]:
    names, parts = ("input", "output", "cached", "cache_write"), text.split(",")
    if not (2 <= len(parts) <= 4 and all(re.fullmatch(r"\d{0,8}\.?\d{1,9}", it) for it in parts)):
        raise argparse.ArgumentTypeError("write INPUT,OUTPUT[,CACHED[,CACHE_WRITE]], as in 0.3,2.5")
    return dict(zip(names, map(float, parts), strict=False))


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add, calls = parser.add_argument, f"the most calls to models, in all; default: {DEFAULT_BUDGET}"
    add("--budget", type=whole(0, 10**9), metavar="N", help=calls)
    add("--prices", type=_prices, metavar="IN,OUT[,CACHED[,WRITE]]", help="of a million tokens")
    add("--base-url", metavar="URL", help="the model's server, if it isn't the provider's own")
    add(
        "--timeout",
        type=_timeout,
        metavar="S",
        help="for one request; default: 20, or 300 at a local address",
    )


def _filled(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it can't be empty")
    return text


def _place(text: str) -> str:
    from enliven._memory.stores.location import absolute_location  # Most commands need no database.

    try:
        return absolute_location(_filled(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_zone_arguments(parser: argparse.ArgumentParser, memory: str) -> None:
    add, ray = parser.add_argument, "run the zones on Ray: local, auto or HOST:PORT"
    add("--zones", type=whole(1, 4096), metavar="N", help="divide the scene's map into so many")
    add("--ray", type=_filled, metavar="ADDRESS", help=f"{ray}; default: in this process")
    add("--memory", type=_place, metavar="PLACE", help=memory)


def refuse(options: argparse.Namespace, cause: str, *flags: str) -> None:
    """A usage error, if any of those flags was given."""
    for flag in flags:
        value = getattr(options, flag.replace("-", "_"))
        if value is not None and value is not False:
            options.usage_error(f"--{flag} {cause}")


def keep_from_journal(options: argparse.Namespace, path: str | Path, what: str) -> None:
    if options.record and Path(options.record).resolve() == Path(path).resolve():
        options.usage_error(f"argument --record: the journal would overwrite the {what}")


def judge_url(options: argparse.Namespace, mind: str | None, judge: str) -> str | None:
    """`--base-url` is the mind's if there is one, and mustn't be sent another provider's key."""
    url: str | None = options.base_url
    return url if (mind or judge).partition(":")[0] == judge.partition(":")[0] else None
