"""The size, memory and start-up time of a frozen server of the village."""

import statistics
import time

import psutil
from frozen import freeze, running

STARTS = 5


def test_a_frozen_village(board, tmp_path):
    frozen = freeze(tmp_path, "village")
    rounds = []
    for number in range(STARTS):
        began = time.perf_counter()
        program, data = tmp_path / frozen["program"], f"save-{number}"
        with running(program, "--data", data, cwd=tmp_path) as (process, http):
            ready, server = time.perf_counter() - began, psutil.Process(process.pid)
            busy = sum(server.cpu_times()[:2])
            while http.get("/v1/status").json()["tick"] < 40:
                time.sleep(0.1)
            memory, began = server.memory_info().rss, time.perf_counter()
        assert process.returncode == 0
        rounds.append((ready, busy, memory / 1e6, time.perf_counter() - began))
    ready, busy, memory, stop = map(statistics.median, zip(*rounds, strict=True))

    board.figure(
        f"a frozen village: {frozen['size'] / 1e6:.0f} MB on disk, {memory:.0f} MB resident, "
        f"ready in {ready:.2f} s ({busy:.2f} s of processor time), saved and gone in {stop:.2f} s"
    )
    board.target("a frozen village's start, in processor seconds", busy, under=2)
    board.target("a frozen village's folder, in MB", frozen["size"] / 1e6, under=180)
