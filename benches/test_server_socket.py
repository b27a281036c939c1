"""The socket on loopback, with the server in a process of its own.

`ENLIVEN_BENCH_SECONDS` shortens the ten minutes with a hundred subscribers.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections import deque
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
import pytest

from enliven._cli.bench import TICK_RATE
from enliven._cli.timing import Pacer
from enliven._cli.workloads import WORKLOADS
from enliven.client import Client

HERE = Path(__file__).parent

from servers import Server  # noqa: E402

BEINGS, SUBSCRIBERS = 200_000, 100
SECONDS = float(os.environ.get("ENLIVEN_BENCH_SECONDS", 600))
CROWD = ("crowd", "--beings", BEINGS)


def batches(size, count):
    """Made ahead, so that drawing them isn't timed."""
    stream = WORKLOADS["crowd"].proposals(BEINGS)
    parts = size // len(next(stream)[0])
    drawn = (zip(*islice(stream, parts), strict=True) for _ in range(count))
    return [(np.concatenate(ids), np.concatenate(states)) for ids, states in drawn]


def flood(client, work, seconds):
    """Proposals a second, counting those whose verdicts have been read."""
    waiting, answered, began = deque(), 0, time.perf_counter()
    for ids, states in cycle(work):
        waiting.append(client.propose_many(ids, states))
        while waiting and waiting[0].done:
            answered += len(waiting.popleft().result())
        if time.perf_counter() - began > seconds:
            break
    answered += sum(len(it.result()) for it in waiting)
    return answered / (time.perf_counter() - began)


@pytest.mark.parametrize("durable", [False, True], ids=["in memory", "with the journal"])
def test_batched_proposals(board, tmp_path, durable):
    work, data = batches(10_000, 200), ("--data", tmp_path / "game") * durable
    with Server(*CROWD, *data) as server, Client(server.url) as client:
        flood(client, work, 1)
        rate = flood(client, work, 5) / 1e6
    if durable:
        board.figure(f"socket: {rate:.1f}M proposals a second with the journal")
    else:
        board.target("socket: millions of proposals a second", rate, at_least=2)


def soak(board, seconds, format, *arguments):
    """Gives the p99 lateness in milliseconds, and the growth in MiB after the first quarter."""
    with (
        Server(*CROWD, *arguments, command=[str(HERE / "timed_server.py")]) as server,
        Client(server.url) as client,
    ):
        # The feed and the idempotency keys grow until they reach their bounds.
        for ids, states in batches(20_000, 300):
            client.propose_many(ids, states).result()
        url = f"ws://127.0.0.1:{server.port}/v1/socket"
        load = [HERE / "socket_subscribers.py", url, SUBSCRIBERS, BEINGS // SUBSCRIBERS, format]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, *map(str, load)], **pipes) as subscribers:
            assert subscribers.stdout.readline() == "ready\n"
            process, pacer, resident = psutil.Process(server.process.pid), Pacer(TICK_RATE), []
            first, used = client.http.status()["tick"], sum(process.cpu_times()[:2])
            stream = islice(WORKLOADS["crowd"].proposals(BEINGS), int(seconds * TICK_RATE))
            for number, (ids, states) in enumerate(stream):
                pacer.wait()
                client.propose_many(ids, states)
                client.poll()
                if number % TICK_RATE == 0:
                    resident.append(process.memory_info().rss / 2**20)
            last, used = client.http.status()["tick"], sum(process.cpu_times()[:2]) - used
            counts = json.loads(subscribers.communicate()[0])
        server.process.send_signal(signal.SIGTERM)
        timings = np.reshape(json.loads(server.process.stdout.read().splitlines()[-1]), (-1, 3))

    late, length = 1000 * timings[(timings[:, 0] > first) & (timings[:, 0] <= last), 1:].T
    journal = ", with the journal" * bool(arguments)
    quarters = [np.median(it) for it in np.array_split(resident, 4)]
    board.figure(
        f"socket: {SUBSCRIBERS} {format} subscribers for {seconds:g} s{journal}: "
        f"{counts['events'] / seconds:,.0f} events a second, {used / seconds:.0%} of a core; "
        f"lateness median {np.median(late):.2f}, p99 {np.percentile(late, 99):.2f}, "
        f"max {late.max():.1f} ms; tick median {np.median(length):.2f}, "
        f"p99 {np.percentile(length, 99):.2f} ms; MiB by quarter {np.round(quarters, 1).tolist()}"
    )
    assert (counts["closed"], counts["backwards"]) == (0, 0)
    assert counts["events"] > seconds * BEINGS / 10
    assert last - first >= 0.99 * seconds * TICK_RATE
    return np.percentile(late, 99), quarters[3] - quarters[1]


def test_a_hundred_subscribers_leave_the_tick_on_time(board):
    lateness, growth = soak(board, SECONDS, "packed")
    board.target("socket: p99 tick lateness in ms", lateness, under=1000 / TICK_RATE / 5)
    board.target("socket: MiB of growth, second quarter to last", growth, under=8)


def test_a_hundred_subscribers_to_json(board):
    soak(board, min(SECONDS, 30), "json")


def test_a_hundred_subscribers_with_the_journal(board, tmp_path):
    soak(board, min(SECONDS, 30), "packed", "--data", tmp_path / "game", "--snapshot-seconds", 20)
