"""Play a journal again, and check that it goes the same way."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from enliven._cli.loading import load_game
from enliven._cli.options import refuse
from enliven._util.text import printable, quote, suggest

if TYPE_CHECKING:
    from enliven._session.recording import Replayed
    from enliven._session.setup import Setup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    journal = "from --record or scene.record, or the data folder of a server"
    parser.add_argument("journal", metavar="FILE", help=journal)
    game = "the Game whose skills and rules it was played with"
    parser.add_argument("--game", metavar="MODULE:NAME", help=game)
    parser.add_argument("--trace", action="store_true", help="show exchanges and verdicts")
    parser.add_argument("--being", metavar="NAME", help="trace only that being")


def _replay_folder(path: Path, setup: "Setup") -> "Replayed":
    from enliven._cluster.state import replay_zones
    from enliven._session.recording import replay_folder
    from enliven._storage import folder
    from enliven._world.envelope import SCENE

    if (found := folder.load(path)) is None:
        raise ValueError(f"{path}: this is not a server's data folder: it has no snapshot")
    kept, snapshot = found
    if "zones" in kept:
        return replay_zones(path, kept, snapshot, setup)
    return replay_folder(path, kept, SCENE.unpack(snapshot), setup)


def execute(options: argparse.Namespace) -> int:
    # The other commands needn't wait for these to load.
    from enliven._cli.display import ConsoleLog
    from enliven._cli.trace import Trace
    from enliven._session.recording import replay
    from enliven._session.setup import Setup

    is_traced = options.trace or options.being is not None
    trace, notes = Trace(options.being), list[dict[str, Any]]()

    def tell(tick: int, note: dict[str, Any]) -> None:
        if entry := trace.entry(tick, note):
            notes.append(entry) if options.json else print(*trace.lines(entry), sep="\n")

    path, setup = Path(options.journal), load_game(options.game) if options.game else Setup()
    with ConsoleLog():
        if path.is_dir():
            refuse(
                options, "is for a journal in a file: a server's has no prompts", "trace", "being"
            )
            replayed = _replay_folder(path, setup)
        else:
            with path.open("rb") as file:
                name = printable(options.journal)
                replayed = replay(file, name, setup, tell if is_traced else None)
    ticks, digest, sessions, difference, whole, is_older = replayed
    beings = [name for it in sessions for name in it.engine.beings()]
    if options.being is not None and options.being not in beings:
        fix = suggest(options.being, beings[:2000]) or ""
        options.usage_error(f"argument --being: there is no {quote(options.being)}. {fix}")
    if is_traced and not (trace.count or options.json):
        print("There is nothing to trace: no model or judge was asked.")
    if options.json:
        same = whole and difference is None
        found: dict[str, Any] = {"same": same, "whole": whole, "difference": difference}
        found |= {"ticks": ticks, "digest": digest}
        found["digest_compared"] = whole and not is_older and not path.is_dir()
        print(json.dumps(found | ({"trace": notes} if is_traced else {})))
    elif difference is not None:
        print(f"The replay first differs from the journal at tick {difference}.")
        if is_older:
            print(
                "An earlier release wrote it, and CHANGELOG.md lists the rules that have changed."
            )
            print(f"All of its inputs were applied, over {ticks:,} ticks: {digest}")
    elif path.is_dir():
        print(f"Replayed the folder from its last snapshot to tick {ticks:,}, all alike: {digest}")
    elif is_older and whole:
        print(f"Replayed {ticks:,} ticks to the same events: {digest}")
        print("An earlier release wrote it, so its digest can't be compared with this one.")
    else:
        ending = "to the same digest" if whole else "alike, but the journal is cut short there"
        print(f"Replayed {ticks:,} ticks {ending}: {digest}")
    return int(difference is not None or not whole)
