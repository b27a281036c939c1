"""`python -m fuzz TARGET` runs one target under atheris, and exits with 1 if it found a fault."""

import argparse
import importlib
import os
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

from fuzz import TARGETS

_IN_RUST = ("world", "records")
_HANG_SECONDS, _MOST_MEGABYTES, _LONGEST_INPUT = 60, 2048, 8192


class Campaign:
    """Goes on after a fault, and keeps the first input of each kind."""

    def __init__(self, target: Any, folder: Path, seconds: float) -> None:
        self._target, self._folder, self._seconds = target, folder, seconds
        self._began, self._processor = time.monotonic(), time.process_time()
        self._runs = self._accepted = 0
        self._kinds: set[str] = set()

    def try_one(self, data: bytes) -> None:
        self._runs += 1
        try:
            self._accepted += self._target.check(data)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in Rust isn't an `Exception`.
            self._keep(data, error)
        if time.process_time() - self._processor > self._seconds:
            self._finish()

    def _keep(self, data: bytes, error: BaseException) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [it for it in frames if {"enliven", "fuzz"} & set(Path(it.filename).parts)][-1]
        kind = f"{type(error).__name__}-{Path(ours.filename).stem}-{ours.lineno}"
        if kind not in self._kinds:
            self._kinds.add(kind)
            (path := self._folder / f"fault-{kind}").write_bytes(data)
            print(f"{path}: {error!r:.300}", flush=True)

    def _finish(self) -> None:
        print(
            f"{self._runs:,} runs, {self._accepted:,} accepted, {len(self._kinds)} kinds of fault,"
            f" {time.monotonic() - self._began:.0f} s,"
            f" {time.process_time() - self._processor:.0f} s of processor time",
            flush=True,
        )
        os._exit(bool(self._kinds))  # libFuzzer takes any other way out for a crash.


def main() -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests/support"))  # `frames` imports from it.
    parser = argparse.ArgumentParser(prog="python -m fuzz")
    parser.add_argument("target", choices=[*TARGETS, *_IN_RUST])
    parser.add_argument("--seconds", type=float, default=600, help="of processor time")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "enliven-fuzz"))
    parser.add_argument("--input", type=Path, help="run this one input, and show its traceback")
    given = parser.parse_args()
    if given.target in _IN_RUST:
        if given.input:
            parser.error(f"cargo fuzz prints the command that runs one input to {given.target}")
        cargo = importlib.import_module("fuzz.cargo")
        sys.exit(cargo.run(given.target, given.folder.absolute() / given.target, given.seconds))
    if given.input:
        accepted = importlib.import_module(f"fuzz.{given.target}").check(given.input.read_bytes())
        return print("accepted" if accepted else "refused")

    atheris = importlib.import_module("atheris")
    with atheris.instrument_imports(include=["enliven"]):
        target = importlib.import_module(f"fuzz.{given.target}")
    folder = given.folder / given.target
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    words = [
        "".join(f"\\x{it:02x}" for it in word.encode()) for word in getattr(target, "WORDS", "0")
    ]
    (folder / "words").write_text("".join(f'"{it}"\n' for it in words))

    def mutate(data: bytes, most: int, seed: int) -> Any:
        own = target.mutate(data, random.Random(seed)) if hasattr(target, "mutate") else None
        return atheris.Mutate(data, most) if own is None else own[:most]

    flags = {
        "dict": folder / "words",
        "artifact_prefix": f"{folder}{os.sep}",
        "timeout": _HANG_SECONDS,
        "rss_limit_mb": _MOST_MEGABYTES,
        "max_len": _LONGEST_INPUT,
    }
    arguments = [sys.argv[0], str(corpus), *(f"-{key}={it}" for key, it in flags.items())]
    atheris.Setup(arguments, Campaign(target, folder, given.seconds).try_one, custom_mutator=mutate)
    atheris.Fuzz()


main()
