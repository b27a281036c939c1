"""What following 10,000 wandering beings costs a C# game's thread, with a server beside it."""

import json
from pathlib import Path

import numpy as np
import pytest
from dotnet import RUNTIMES, Program
from servers import Server

from enliven.client import Client

BEINGS, FRAMES = 10_000, 1_200


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return Program(tmp_path_factory.mktemp("csharp"), [Path(__file__).with_name("Follow.cs")])


@pytest.fixture(scope="module")
def server():
    with Server() as it:
        with Client(it.url) as client:
            client.http.set_clock(paused=True)
            for number in range(BEINGS):
                client.spawn("humanoid", f"b{number}", (number % 100 * 10, number // 100 * 10))
                called = client.call(f"b{number}", "wander", {"radius": 10})
            assert called.result()["accepted"]
            client.http.set_clock(paused=False)
        yield it


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_following_10_000_moving_beings(program, server, runtime, board):
    (line,) = program.run(server.url, FRAMES, runtime=runtime, timeout=300)

    run = json.loads(line)
    moving = run["moves"] / FRAMES
    for clock in ("wall", "processor"):
        median, p99, worst = np.percentile(run[clock], [50, 99, 100])
        board.figure(
            f"C# on {runtime}, {clock} ms a frame: median {median:.2f}, p99 {p99:.2f}, "
            f"worst {worst:.2f}"
        )
    board.figure(
        f"C# on {runtime}: {moving:,.0f} of {run['beings']:,} beings moved in a frame, with "
        f"{run['events'] / run['ticks']:,.0f} events a tick; reading allocated {run['allocated']} B"
    )
    assert (run["beings"], run["allocated"]) == (BEINGS, 0)
    assert moving > 0.8 * BEINGS
    board.target(f"C# frame on {runtime}, p99 ms", np.percentile(run["processor"], 99), under=2)
