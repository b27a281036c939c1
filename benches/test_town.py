"""How fast the town runs, beside the village. docs/benchmarks.md has the method."""

from datetime import timedelta

import numpy as np
import pytest
from timed_scenes import SceneProcess, Town, TownBeforeBedtime, TownBeforeDawn, Village

MEDIUM, LARGE = 100_000, 250_000
HOUR = 60
"""The game seconds that an hour of the town's clock takes."""
VILLAGE_WARM_UP, VILLAGE_BLOCK = 60, 3


def test_a_townsperson_costs_little_more_than_a_villager(board):
    """The town lives one whole day. After each of its hours, the village takes a turn."""
    with SceneProcess(Town, MEDIUM) as town, SceneProcess(Village, MEDIUM) as village:
        village.ask("run", VILLAGE_WARM_UP)
        rounds = [(town.ask("run", HOUR), village.ask("run", VILLAGE_BLOCK)) for _ in range(24)]
        bytes_each = town.ask("growth") / MEDIUM

    hours = np.array([seconds / HOUR for (seconds, _), _ in rounds])
    villagers = np.mean([seconds / VILLAGE_BLOCK for _, (seconds, _) in rounds])
    ticks = np.concatenate([it for (_, it), _ in rounds]) * 1000
    by_hour = ", ".join(
        f"{Town.start + timedelta(hours=at):%H} {it / villagers:.1f}" for at, it in enumerate(hours)
    )
    board.figure(
        f"town of {MEDIUM:,}: {hours.mean() * 1000:,.1f} ms a game second, and the village "
        f"{villagers * 1000:,.1f}; a tick's median {np.median(ticks):.2f} ms, p99 "
        f"{np.percentile(ticks, 99):.2f}; load {town.load_seconds:.2f} s; "
        f"{bytes_each:,.0f} bytes each"
    )
    board.figure(f"a townsperson / a villager, by the hour: {by_hour}")
    board.target("a townsperson / a villager, at 100,000", hours.mean() / villagers, under=3)


# At 06:00 every schedule changes. At 22:00 most do, and a full tavern walks home.
@pytest.fixture(
    scope="module", params=[(TownBeforeDawn, 6), (TownBeforeBedtime, 22)], ids=["dawn", "bedtime"]
)
def change(request, board):
    """A label, the times real time and the p99 tick, for the hour that begins with a change."""
    workload, hour = request.param
    label = f"250,000 townsfolk at {hour:02}:00"
    warm_up = (workload.start.replace(hour=hour, minute=0) - workload.start) / timedelta(hours=1)
    with SceneProcess(workload, LARGE) as town:
        town.ask("run", round(warm_up * HOUR) - 1)
        seconds, ticks = town.ask("run", HOUR)
    ticks = np.array(ticks) * 1000
    board.figure(
        f"{label}: a tick's median {np.median(ticks):.2f} ms, worst {ticks.max():.1f}; "
        f"load {town.load_seconds:.2f} s"
    )
    return label, HOUR / seconds, np.percentile(ticks, 99)


def test_a_quarter_of_a_million_keep_to_real_time(board, change):
    label, speed, _ = change
    board.target(f"{label}, times real time", speed, at_least=1)


def test_a_quarter_of_a_million_tick_within_the_period(board, change):
    label, _, p99 = change
    board.target(f"{label}, p99 tick in ms", p99, under=50)
