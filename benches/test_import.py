"""What `import enliven` costs a game, against the libraries that it can't do without."""

import subprocess
import sys

ROUNDS = 9
# enliven and pydantic both load most names on first use, so the last two show what that costs.
STATEMENTS = [
    "import enliven",
    "import numpy, pydantic",
    "from enliven import World",
    "import numpy; from pydantic import BaseModel, Field",
]


def seconds(statement, cache):
    """Processor time in a new process, less the start of Python, with the bytecode cached."""
    code = f"from time import thread_time as now; began = now(); {statement}; print(now() - began)"
    command = [sys.executable, "-I", "-X", f"pycache_prefix={cache}", "-c", code]
    return float(subprocess.check_output(command))


def test_importing_costs_little_more_than_numpy_and_pydantic(board, tmp_path):
    rounds = [[seconds(it, tmp_path) for it in STATEMENTS] for _ in range(ROUNDS)]
    best = [min(it) for it in zip(*rounds, strict=True)]

    for statement, taken in zip(STATEMENTS, best, strict=True):
        board.figure(f"{statement}: {1000 * taken:.0f} ms")
    board.target("import enliven, over NumPy and pydantic", best[0] / best[1], under=1.5)
