"""What a command shows: its log, and a run's figures and story, for a terminal or a pipe."""

import logging
import shutil
import sys
import sysconfig
import textwrap
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from enliven._util.text import printable

_MOST_COUNTED = 100


def remark(text: str) -> None:
    print(f"enliven: {printable(' '.join(text.split()))}", file=sys.stderr, flush=True)


def _place_in_game(error: BaseException) -> str:
    """The last line of the game's own code in its traceback."""
    ours = (
        Path(__file__).parents[1],
        Path(sysconfig.get_path("stdlib")),
        Path(sysconfig.get_path("purelib")),
    )
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if file.is_file() and not any(map(file.is_relative_to, ours)):
            return f" ({file.name}:{frame.lineno}, in {frame.name})"
    return ""


class ConsoleLog(logging.Handler):
    """If `held`, records wait for `show`, and those left at the end are dropped."""

    def __init__(self, *, held: bool = False) -> None:
        super().__init__(logging.WARNING)
        self._held, self._lines = held, deque[str]()
        self._errors: dict[str, int] = {}

    def emit(self, record: logging.LogRecord) -> None:
        text, error = record.getMessage(), record.exc_info and record.exc_info[1]
        if error and str(error).rstrip(".") not in text:
            text += f": {type(error).__name__}: {error}"
        if error:
            text += _place_in_game(error)
            # A hook that raises does so at every tick.
            count = self._errors[text] = self._errors.pop(text, 0) + 1
            if len(self._errors) > _MOST_COUNTED:
                del self._errors[next(iter(self._errors))]
            if str(count).rstrip("0") != "1":
                return
            text += f" ({count:,} times so far)" * (count > 1)
        self._lines.append(f"{record.levelname.lower()}: {text}")
        if not self._held:
            self.show()

    def show(self) -> None:
        while self._lines:
            remark(self._lines.popleft())

    def __enter__(self) -> Self:
        logging.getLogger("enliven").addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("enliven").removeHandler(self)


_BAR = 30
_TIE = "\N{NO-BREAK SPACE}"
"""Keeps a count with its name while a line is wrapped."""


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def headline(figures: dict[str, Any]) -> str:
    return (
        f"{printable(figures['vessel'] or 'vessel')}: {plural(figures['beings'], 'being')}, "
        f"{figures['seconds']:,.10g} s of game time ({plural(figures['ticks'], 'tick')})"
    )


def speed(figures: dict[str, Any]) -> str:
    return (
        f"{figures['mean_tick_ms']:.3f} ms per tick (p99 {figures['p99_tick_ms']:.3f}), "
        f"{figures['being_ticks_per_second']:,.0f} being-ticks a second"
    )


def verdict_counts(figures: dict[str, Any]) -> str:
    return ", ".join(f"{count:,} {outcome}" for outcome, count in figures["verdicts"].items())


def _census(figures: dict[str, Any]) -> list[tuple[str, int]]:
    """A crowd's rows: the base's states, then each layer's, and then the effects."""
    rows = list(figures["states"].items())
    for layer, states in figures.get("layers", {}).items():
        rows += [(f"{layer}: {name}", count) for name, count in states.items()]
    return rows + [(f"with {name}", count) for name, count in figures.get("effects", {}).items()]


def summary(figures: dict[str, Any]) -> str:
    width = max(len(printable(name)) for name, _ in _census(figures))
    states = [
        f"  {printable(name):<{width}} {count:>11,} {count / figures['beings']:>6.1%}"
        for name, count in _census(figures)
    ]
    return "\n".join(
        [
            headline(figures),
            *states,
            f"verdicts  {verdict_counts(figures)}",
            f"events    {figures['events']:,}",
            f"speed     {speed(figures)}",
            f"digest    {figures['digest']}",
        ]
    )


def story_line(entry: dict[str, Any], tick_rate: int) -> str:
    if entry["kind"] == "proposed":
        reason = f" ({entry['reason']})" if entry["reason"] else ""
        text = f"proposes {entry['target']}: {entry['outcome']}{reason}. {entry['message']}"
    elif entry["kind"] == "cue":
        text = f"  cue {entry['cue']} in {entry['state']}"
    elif entry["kind"] == "need":
        text = f"  need {entry['need']} is urgent in {entry['state']}"
    elif entry["effect"]:
        cause = f" ({entry['cause']})" if entry["cause"] else ""
        text = f"  effect {entry['effect']} {entry['kind'].removeprefix('effect_')}{cause}"
    else:
        layer = f" in {entry['layer']}" if entry["layer"] else ""
        text = f"  {entry['kind']} {entry['state']}{layer} ({entry['cause']})"
    return f"{entry['tick'] / tick_rate:9.2f} s  {printable(text)}"


@contextmanager
def live_table() -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields a function that redraws the table. It is wiped at the end."""
    # Only a terminal needs rich, and importing it takes a while.
    from rich.bar import Bar
    from rich.console import Group
    from rich.live import Live
    from rich.table import Table
    from rich.text import Text

    with Live(auto_refresh=False, transient=True) as live:

        def draw(figures: dict[str, Any]) -> None:
            states = _census(figures)
            if len(states) > (room := max(live.console.height - 6, 3)):
                states = sorted(states, key=lambda it: -it[1])[:room]
            table = Table("state", "beings", "", box=None)
            table.columns[1].justify, table.columns[1].min_width = "right", 9
            for name, count in states:
                bar = Bar(figures["beings"], 0, count, width=_BAR, color="cyan")
                table.add_row(Text(printable(name)), f"{count:,}", bar)
            footer = Text(f"{verdict_counts(figures)}\n{speed(figures)}")
            live.update(Group(Text(headline(figures), "bold"), table, footer), refresh=True)

        yield draw


def _counted(counts: dict[str, int]) -> str:
    return (
        ", ".join(f"{count:,}{_TIE}{printable(name)}" for name, count in counts.items()) or "none"
    )


def _zones(figures: dict[str, Any]) -> str:
    sizes, deaths = " + ".join(f"{it:,}" for it in figures["zones"]), figures["zone_deaths"]
    revived = f", {plural(deaths, 'zone')} brought back" * bool(deaths)
    return f"{sizes} beings, {plural(figures['crossings'], 'crossing')}{revived}"


def _scene_speed(figures: dict[str, Any]) -> str:
    text = f"{figures['mean_tick_ms']:.3f} ms per tick (p99 {figures['p99_tick_ms']:.3f})"
    if not (figures["ticks"] and figures.get("wall_seconds")):
        return text
    ratio = figures["seconds"] / figures["wall_seconds"]
    ratio_text = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
    return f"{text}, {ratio_text} times real time, after {figures['load_seconds']:.1f} s to load"


def scene_summary(figures: dict[str, Any]) -> str:
    lines = {
        "story": figures["told"] < figures["beings"] and f"follows {figures['told']} of them",
        "states": _counted(dict(sorted(figures["states"].items(), key=lambda it: -it[1]))),
        "skills": _counted(figures["skills"]),
        "events": _counted(figures["endings"]),
        **(mind_rows(figures["mind"]) if figures.get("mind") else {}),
        "zones": _zones(figures) if "zones" in figures else "",
        "speed": _scene_speed(figures),
        "digest": figures.get("digest"),
    }
    return f"{headline(figures | {'vessel': figures['scene']})}\n{table(lines)}"


def mind_rows(mind: dict[str, Any]) -> dict[str, str]:
    counts = {"refused": mind["refusals"], "stale": mind["stale"], "fallbacks": mind["fallbacks"]}
    median, p99 = mind["median_latency"], mind["p99_latency"]
    judged = max(0, mind["spent"] - mind["calls"])
    tokens = {it: mind[f"{it}_tokens"] for it in ("input", "cached", "output")}
    if written := mind["cache_write_tokens"]:
        tokens["written to the cache"] = written
    return {
        "mind": f"{printable(mind['model'])}, {mind['spent']:,} of {mind['budget']:,} calls"
        + f" ({judged:,} by the judge)" * bool(judged),
        "setbacks": _counted({key: it for key, it in (counts | mind["errors"]).items() if it}),
        "tokens": _counted(tokens),
        "cost": "" if mind["cost"] is None else f"{mind['cost']:.4f}",
        "latency": "" if median is None else f"{median:.2f} s (p99 {p99:.2f})",
    }


def table(lines: Mapping[str, Any]) -> str:
    """Leaves out the rows that have no text."""
    width = max(40, min(shutil.get_terminal_size((100, 24)).columns, 100))
    rows = (
        textwrap.fill(text, width, initial_indent=f"{key:<10}", subsequent_indent=" " * 10).replace(
            _TIE, " "
        )
        for key, text in lines.items()
        if text
    )
    return "\n".join(rows)


@contextmanager
def live_lines() -> Iterator[Callable[[str], None]]:
    """Yields a function that redraws some text below whatever is printed."""
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False, transient=True) as live:
        yield lambda text: live.update(Text(f"\n{text}", "cyan"), refresh=True)
