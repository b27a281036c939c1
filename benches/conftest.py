"""Collects the benchmarks' figures, and prints them beside their targets."""

import platform
from dataclasses import dataclass, field

import pytest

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


_BOARD = Scoreboard()


@pytest.fixture(scope="session")
def board() -> Scoreboard:
    return _BOARD


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    machine = f"figures ({platform.machine()}, {KERNELS[-1]} kernel)"
    for title, lines in [(machine, _BOARD.lines), ("targets", _BOARD.results)]:
        if lines:
            terminalreporter.section(title)
            terminalreporter.write_line("\n".join(lines))
