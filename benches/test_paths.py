"""Paths on Moving AI's maps beside plain A*, and in towns. docs/benchmarks.md has the method."""

import json
import os
import subprocess
from pathlib import Path

import pytest

MANIFEST = Path(__file__).with_name("paths") / "Cargo.toml"
FOLDER = os.environ.get("MOVING_AI")
MAPS = sorted(Path(FOLDER).glob("*.map")) if FOLDER else []


def run(*arguments):
    command = ["cargo", "run", "--quiet", "--release", "--manifest-path", MANIFEST, "--"]
    return json.loads(subprocess.check_output([*command, *arguments]))


@pytest.fixture(scope="module", params=MAPS or [None], ids=lambda path: path and path.stem)
def result(request, board):
    if not FOLDER:
        pytest.skip("Moving AI's maps aren't ours to ship: run make bench MOVING_AI=FOLDER")
    assert request.param, f"{FOLDER} has no .map file"
    it = run(request.param) | {"name": request.param.stem}
    board.figure(
        f"{it['name']}, {it['scenarios']} scenarios: {it['micros']:,.0f} µs a path, "
        f"A* {it['peer_micros']:,.0f} µs; length ÷ best {it['mean_length']:.3f}, "
        f"at worst {it['worst_length']:.3f}; {it['nanos_for_work']:.1f} ns a unit of work"
    )
    return it


def test_the_peer_finds_the_lengths_that_the_scenarios_give(result):
    assert result["peer_error"] < 1e-4


@pytest.mark.parametrize(("which", "most"), [("mean", 1.02), ("worst", 1.1)])
def test_paths_are_short(board, result, which, most):
    name = f"{result['name']}, {which} length ÷ best"
    board.target(name, result[f"{which}_length"], under=most, noise=1.005)


def test_paths_outrun_a_star(board, result):
    ratio = result["peer_micros"] / result["micros"]
    board.target(f"{result['name']}, times A*", ratio, at_least=10)


def test_a_path_in_a_town_costs_little_more_among_ten_thousand_towns(board):
    towns = run()
    for size, figures in towns.items():
        times = "; ".join(f"{job} {micros:,.3f}" for job, micros in figures.items())
        board.figure(f"{size}, µs: {times}")
    ratio = towns["10,000 towns"]["path"] / towns["one town"]["path"]
    board.target("a path among 10,000 towns ÷ in one", ratio, under=4)


def test_no_search_among_ten_thousand_towns_stalls_a_tick(board):
    searches = run("longest")
    for job, it in searches.items():
        length = f", length ÷ straight lines {it['length']:.2f}" if it["length"] else ""
        board.figure(f"{job}: {it['ms']:.0f} ms, {it['work']:,} units of work{length}")
    del searches["through a maze"]
    board.target("the longest search, ms", max(it["ms"] for it in searches.values()), under=50)
