"""What a frozen server runs: `enliven serve`, in the folder of the game's files."""

import argparse
import os
import sys
from pathlib import Path

from enliven import _cli
from enliven._builtin import BUILT_IN
from enliven._memory.stores.location import is_url

GAME_FOLDER = "game"
_PATH_OPTIONS = ("--data", "--address-file", "--memory", "--vessel")


def _with_absolute_paths(arguments: list[str]) -> list[str]:
    """The caller's paths are from the caller's working folder."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in _PATH_OPTIONS:
        parser.add_argument(flag, dest=flag, action="append", default=[], metavar="PATH")
    given, rest = parser.parse_known_args(arguments)
    for flag, values in vars(given).items():
        for it in values:
            is_name = it in (BUILT_IN if flag == "--vessel" else ("", ":memory:")) or is_url(it)
            rest.append(f"{flag}={it if is_name else Path(it).absolute()}")
    return rest


def main(source: str, folder: str, module_folders: list[str]) -> int:
    """The folders are the game's working folder and those on its `sys.path`, within its files."""
    arguments = _with_absolute_paths(sys.argv[1:])
    root = Path(sys.executable).with_name(GAME_FOLDER)
    sys.path[:0] = [str(root / it) for it in module_folders]
    os.chdir(root / folder)
    return _cli.main(["serve", source, *arguments])
