"""A durable server with 100,000 villagers and a hundred subscribers to regions, in real time."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from servers import Server

HERE = Path(__file__).parent
SUBSCRIBERS, RADIUS, RATE = 100, 300, 20
SECONDS = min(40, float(os.environ.get("ENLIVEN_BENCH_SECONDS", 40)))
PERIOD_MS = 1000 / RATE


def got(server, method, path, **options):
    return server.http.request(method, f"/v1/{path}", timeout=120, **options).raise_for_status()


def tick_of(server):
    return got(server, "GET", "status").json()["tick"]


def regions(server):
    """Each is around a being, as a player's would be."""
    chosen = got(server, "GET", "beings", params={"limit": SUBSCRIBERS}).json()["beings"]
    return [dict(zip("xy", it["position"], strict=True), radius=RADIUS) for it in chosen], chosen[0]


def purge(server, npc):
    player = {"vessel": "humanoid", "name": "annabel", "position": npc["position"], "player": True}
    got(server, "POST", "beings", json=player)
    words = {"name": "communicate", "arguments": {"targetId": npc["name"], "content": "Hello."}}
    got(server, "POST", "beings/annabel/calls", json=words)
    time.sleep(1)
    got(server, "DELETE", "beings/annabel")
    got(server, "DELETE", "players/annabel", params={"purge": True})


@pytest.mark.parametrize("beings", [10_000, 100_000])
def test_a_village_with_a_hundred_subscribers_keeps_time(board, tmp_path, beings):
    what, data = f"server, {beings:,} villagers", ("--data", tmp_path / "game")
    seconds, spans, lengths = SECONDS if beings > 10_000 else SECONDS / 4, {}, {}

    def during(name, work, *arguments):
        first, began = tick_of(server), time.perf_counter()
        answer = work(*arguments)
        lengths[name] = time.perf_counter() - began
        time.sleep(0.2)
        spans[name] = first, tick_of(server)
        return answer

    options = "--beings", beings, *data, "--snapshot-seconds", 3600
    with Server("village", *options, command=[str(HERE / "timed_server.py")]) as server:
        # All decide in the first ticks, and it takes a while for their days to drift apart.
        got(server, "PATCH", "clock", json={"paused": True})
        got(server, "POST", "step", json={"ticks": 30 * RATE})
        got(server, "PATCH", "clock", json={"paused": False})
        areas, npc = regions(server)
        url = f"ws://127.0.0.1:{server.port}/v1/socket"
        load = [HERE / "socket_subscribers.py", url, SUBSCRIBERS, json.dumps(areas), "json"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, *map(str, load)], **pipes) as subscribers:
            assert subscribers.stdout.readline() == "ready\n"
            process, began = psutil.Process(server.process.pid), time.perf_counter()
            used, first = sum(process.cpu_times()[:2]), tick_of(server)
            during("play", time.sleep, seconds)
            cores = (sum(process.cpu_times()[:2]) - used) / (time.perf_counter() - began)
            resident = process.memory_info().rss / 1e6
            during("a snapshot", got, server, "POST", "snapshot")
            during("a purge", purge, server, npc)
            size = len(during("a download", got, server, "GET", "snapshot").content)
            during("a digest", got, server, "GET", "digest")
            last, elapsed = tick_of(server), time.perf_counter() - began
            counts = json.loads(subscribers.communicate()[0])
        server.process.send_signal(signal.SIGTERM)
        timings = np.reshape(json.loads(server.process.stdout.read().splitlines()[-1]), (-1, 3))

    def between(first, last):
        return 1000 * timings[(timings[:, 0] > first) & (timings[:, 0] <= last), 1:].T

    began = time.perf_counter()
    with Server(*data) as server:
        restart = time.perf_counter() - began
        time.sleep(seconds / 4)
        replayed = tick_of(server) - timings[-1, 0]
    began = time.perf_counter()
    with Server(*data):
        recovery = time.perf_counter() - began

    (late, _), (_, length) = between(first, last), between(*spans["play"])
    board.figure(
        f"{what}: {counts['events'] / elapsed:,.0f} events a second to {SUBSCRIBERS} subscribers, "
        f"{cores:.0%} of a core, {resident:.0f} MB; lateness median {np.median(late):.2f}, "
        f"p99 {np.percentile(late, 99):.2f}, max {late.max():.1f} ms; "
        f"tick median {np.median(length):.2f}, p99 {np.percentile(length, 99):.2f} ms"
    )
    for name, span in spans.items():
        its_late, its_length = between(*span)
        board.figure(
            f"{what}: {name} for {lengths[name]:.1f} s: at most {its_late.max():.1f} ms late, "
            f"and {its_length.max():.1f} ms long"
        )
    board.figure(
        f"{what}: a snapshot has {size / 1e6:.1f} MB; a restart takes {restart:.1f} s, "
        f"and {recovery:.1f} s after a kill with {replayed:.0f} ticks to replay"
    )
    assert (counts["closed"], counts["backwards"]) == (0, 0)
    assert counts["events"] > elapsed * SUBSCRIBERS
    stall = max(between(*it)[0].max() for name, it in spans.items() if name != "play")
    board.target(f"{what}: share of real time", (last - first) / RATE / elapsed, at_least=0.99)
    board.target(f"{what}: p99 lateness in ms", np.percentile(late, 99), under=10)
    board.target(f"{what}: longest stall in ms", stall, under=PERIOD_MS)
