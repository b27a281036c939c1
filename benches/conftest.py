"""Collects the benchmarks' figures, and prints them beside their targets."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version

import pytest
from recorded import NOISE, Records
from tick_report import TickReport

from enliven._core import KERNELS


@dataclass
class Scoreboard:
    records: Records
    lines: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)

    def figure(self, text: str) -> None:
        self.lines.append(text)

    def target(
        self, name: str, value: float, at_least: float = 0, under: float = 0, noise: float = NOISE
    ) -> None:
        """Fails the benchmark on a regression. For a figure with no record, that is a miss."""
        met = value < under if under else value >= at_least
        goal = f"under {under:,}" if under else f"at least {at_least:,}"
        self.results.append(f"{name:<52}{value:>10,.2f}   {goal:<14}{'met' if met else 'MISSED'}")
        if name in self.records.recorded:
            regression = self.records.regression(name, value, under > 0, noise)
            assert not regression, regression
        else:
            assert met, f"{name} is {value:,.2f}, and should be {goal}"


_BOARD, _TICKS = Scoreboard(Records("any kernel")), TickReport(Records(KERNELS[-1]))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--write-docs", action="store_true", help="the body's table and chart")
    parser.addoption("--record", action="store_true", help="this run's figures, in recorded.json")


def pytest_sessionfinish(session: pytest.Session) -> None:
    if session.config.getoption("--record", False):
        _BOARD.records.write()
        _TICKS.records.write()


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
    if body and not (_TICKS.records.recorded or terminalreporter.config.getoption("--record")):
        body.append(f"No figures are recorded for {KERNELS[-1]}: make chart records these.")
    for title, lines in [("the body", body), (machine, _BOARD.lines), ("targets", _BOARD.results)]:
        if lines:
            terminalreporter.section(title)
            terminalreporter.write_line("\n".join(lines))
