"""A file past the limits is refused within a second."""

from pathlib import Path

import pytest
from conftest import Scoreboard
from pytest_benchmark.fixture import BenchmarkFixture

from enliven import Vessel, VesselError

START = "initial: a\nflags: {f: true}\nstates:\n  a: {}\n"
FILES = {
    "an alias bomb": "a0: &a0 [x]\n"
    + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)),
    "a file of 50 MB": START + "#" * 50_000_000,
    "300,000 states": START + "".join(f"  s{n}:\n" for n in range(300_000)),
    "a condition a million deep": f"{START}  b: {{requires: {'(' * 10**6}f{')' * 10**6}}}",
}


@pytest.mark.parametrize("what", FILES)
def test_refusal(benchmark: BenchmarkFixture, board: Scoreboard, tmp_path: Path, what: str) -> None:
    path = tmp_path / "vessel.yaml"
    path.write_text(FILES[what])

    def load() -> None:
        with pytest.raises(VesselError, match="limit"):
            Vessel.load(path)

    benchmark.pedantic(load, rounds=5)
    board.target(f"milliseconds to refuse {what}", 1000 * benchmark.stats["max"], under=1000)
