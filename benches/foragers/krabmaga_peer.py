"""Builds and runs the foragers on krABMaga, whose crate is in `krabmaga/`."""

import json
import subprocess
from pathlib import Path

from foragers import rules
from foragers.rules import Result

MANIFEST = Path(__file__).with_name("krabmaga") / "Cargo.toml"


def run_krabmaga(
    count: int,
    seconds: int,
    event_driven: bool = False,
    *,
    one_agent: bool = False,
    warm_up: int = rules.WARM_UP_SECONDS,
    seed: int = 0,
) -> Result:
    """Runs `count` foragers for `warm_up` game seconds, and measures the next `seconds`.

    By default each being is an agent that is stepped at every tick. With `event_driven` it is
    stepped only when a leg ends. With `one_agent` it is stepped at every tick, but by a plain loop
    in a single agent, and not through the schedule's queue.

    The crate is built first if it has changed. Cargo's errors and the peer's go to stderr.
    On Linux, krABMaga needs pkg-config and Fontconfig's headers to build: `libfontconfig1-dev`.
    """
    rules.check_times(seconds, warm_up)
    if event_driven and one_agent:
        raise ValueError("choose event_driven or one_agent, not both")
    job = {
        "rules": {name.lower(): it for name, it in vars(rules).items() if name.isupper()},
        "layout": vars(rules.layout(count, seed)),
        "seed": seed,
        "warm_up": warm_up,
        "seconds": seconds,
        "event_driven": event_driven,
        "one_agent": one_agent,
    }
    command = ["cargo", "run", "--quiet", "--release", "--manifest-path", str(MANIFEST)]
    totals = subprocess.check_output(command, input=json.dumps(job), text=True)
    return Result.from_totals(count, seconds, **json.loads(totals))
