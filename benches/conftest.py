"""Collects the benchmarks' figures, and prints them beside their targets."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version

import pytest
from tick_report import TickReport

from enliven._core import KERNELS


@dataclass
class Scoreboard:
    lines: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)

    def figure(self, text: str) -> None:
        self.lines.append(text)

    def target(self, name: str, value: float, at_least: float = 0, under: float = 0) -> None:
        """Fails the benchmark if the target is missed."""
        met = value < under if under else value >= at_least
        goal = f"under {under:,}" if under else f"at least {at_least:,}"
        self.results.append(f"{name:<52}{value:>10,.2f}   {goal:<14}{'met' if met else 'MISSED'}")
        assert met, f"{name} is {value:,.2f}, and should be {goal}"


_BOARD, _TICKS = Scoreboard(), TickReport()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--write-docs", action="store_true", help="the body's table and chart")


@pytest.fixture(scope="session")
def report(request: pytest.FixtureRequest) -> Iterator[TickReport]:
    yield _TICKS
    if request.config.getoption("--write-docs", False):
        from cpuinfo import get_cpu_info  # It comes with pytest-benchmark.

        peers = ["numba", "transitions", "python-statemachine"]
        versions = ", ".join(f"{it} {version(it)}" for it in peers)
        cpu = get_cpu_info()["brand_raw"]
        python = platform.python_version()
        _TICKS.write(f"{cpu}, {KERNELS[-1]} kernel. Python {python}, {versions}.")


@pytest.fixture(scope="session")
def board() -> Scoreboard:
    return _BOARD


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    machine = f"figures ({platform.machine()}, {KERNELS[-1]} kernel)"
    body = _TICKS.table().splitlines() if _TICKS.rows else []
    for title, lines in [("the body", body), (machine, _BOARD.lines), ("targets", _BOARD.results)]:
        if lines:
            terminalreporter.section(title)
            terminalreporter.write_line("\n".join(lines))
