"""Prints the growth of a fresh process, in bytes per being, from a workload of a million."""

import sys

import psutil

from enliven._cli.bench import WARM_UP_TICKS, Enliven, measure
from enliven._cli.workloads import WORKLOADS

BEINGS, WORKLOAD = 1_000_000, sys.argv[1]

measure(Enliven(100, WORKLOAD), WORKLOADS[WORKLOAD].proposals(100), 10)
before = psutil.Process().memory_info().rss
engine = Enliven(BEINGS, WORKLOAD)
measure(engine, WORKLOADS[WORKLOAD].proposals(BEINGS), WARM_UP_TICKS)
print((psutil.Process().memory_info().rss - before) / BEINGS)
