"""Starts a game in a process of its own, and reports the files, modules and models that it used."""

import argparse
import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from enliven._cli import serve, sources
from enliven._game.game import started
from enliven._memory.stores.location import is_url
from enliven._memory.stores.store import MemoirError
from enliven._providers.base import ProviderError
from enliven._providers.local.loading import Folder, Repository
from enliven._providers.remote.account import Account
from enliven._util.text import printable


@dataclass
class Usage:
    """What a game used as it was loaded and started. Paths are absolute."""

    files: set[Path] = field(default_factory=set)
    modules: dict[str, Path] = field(default_factory=dict)
    search_path: list[Path] = field(default_factory=list)
    features: set[str] = field(default_factory=set)
    model_folders: set[Path] = field(default_factory=set)
    downloads: set[str] = field(default_factory=set)
    secrets: set[str] = field(default_factory=set, repr=False)
    memoir_file: Path | None = None


def absolute(path: str | Path) -> Path:
    """Links stay as they are, since the game will look for its files by those names."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _note_models(usage: Usage) -> None:
    """By their objects, so that it doesn't matter which mind, file or hook has made them."""
    for it in gc.get_objects():
        if type(it) is Account:
            usage.features.add(it.vendor.name)
            usage.secrets.add(it.key)
        elif type(it) is Folder:
            usage.model_folders.add(it.path)
        elif type(it) is Repository:
            usage.downloads.add(it.id)
    if usage.model_folders or usage.downloads:
        usage.features.add("local")


def _usage(source: str) -> Usage:
    usage, opened, before = Usage(), set[Path](), set(sys.modules)

    def note_reads(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not (isinstance(arguments[0], int) or arguments[2] & os.O_WRONLY):
            opened.add(absolute(os.fsdecode(arguments[0])))

    serve.add_arguments(parser := argparse.ArgumentParser())
    options = parser.parse_args(["--", source])
    sys.addaudithook(note_reads)
    setup = sources.load(options).setup
    # The game's real memoir is left alone.
    session = started(replace(setup, memoir=None))
    _note_models(usage)
    del session  # It had to keep its models alive until now.
    usage.files = {it for it in opened.copy() if it.is_file()}
    usage.search_path = [absolute(it) for it in sys.path]
    for name in sys.modules.keys() - before:
        if isinstance(file := getattr(sys.modules[name], "__file__", None), str):
            usage.modules[name] = absolute(file)
    usage.secrets.add(setup.memoir_options.get("api_key") or "")
    if setup.memoir and is_url(setup.memoir):
        usage.features.add("postgres")
        usage.secrets.add(urlsplit(setup.memoir).password or "")
    elif setup.memoir:
        usage.memoir_file = Path(setup.memoir)
    return usage


def report() -> None:
    """The child's side of `probe`. The pipe keeps keys off the disk."""
    source, *folders = sys.argv[1:]
    sys.path[:0] = folders
    with os.fdopen(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)
        try:
            pickle.dump(_usage(source), pipe)
        except (ImportError, MemoirError, OSError, ProviderError, ValueError) as error:
            pickle.dump(str(error), pipe)
    sys.stdout.flush()
    os._exit(0)  # The game's own threads might never end.


def probe(source: str, folder: Path, module_folders: Sequence[Path] = ()) -> Usage:
    """Raises `ValueError` if the game doesn't start in that working folder."""
    command = [sys.executable, "-B", "-P", "-c", f"from {__name__} import report; report()"]
    command += [source, *map(str, module_folders)]
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if done.returncode or not done.stdout:
        raise ValueError(f"{printable(source)} exited with status {done.returncode} as it loaded")
    found = pickle.loads(done.stdout)
    if not isinstance(found, Usage):
        raise ValueError(found)
    return found
