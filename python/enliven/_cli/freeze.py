"""Build a folder that serves a game on machines with no Python."""

import argparse
import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from enliven._cli.freezing import FEATURES
from enliven._cli.loading import SCENE_HELP
from enliven._server import require_extra
from enliven._util.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument

    def add_many(flag: str, metavar: str, help: str, **more: Any) -> None:
        help += "; may be repeated"
        add(flag, action="append", default=[], metavar=metavar, help=help, **more)

    add("source", metavar="SCENE", help=SCENE_HELP)
    add("--out", default="dist/server", metavar="DIR", help="default: dist/server")
    add_many("--add", "PATH", "a file or a folder that the game reads later than its start")
    features = f"one of {', '.join(FEATURES)}, if the game's start doesn't use it"
    add_many("--with", "FEATURE", features, dest="features", choices=list(FEATURES))
    add_many("--exclude", "MODULE", "a package that the game imports and a server can do without")
    secrets = "ship files that hold API keys or passwords, which any player can then read"
    add("--allow-secrets", action="store_true", help=secrets)


def execute(options: argparse.Namespace) -> int:
    if not options.out:
        options.usage_error("argument --out: it needs a folder's name")
    if find_spec("PyInstaller") is None:
        raise ImportError("freezing needs PyInstaller: run pip install 'enliven[freeze]'")
    require_extra()
    from enliven._cli.freezing.building import freeze  # It needs that extra.

    frozen = freeze(
        options.source,
        Path(options.out),
        added=[Path(it) for it in options.add],
        features=options.features,
        excluded=options.exclude,
        allow_secrets=options.allow_secrets,
    )
    if options.json:
        print(json.dumps(frozen._asdict()))
        return 0
    print(f"Built {printable(frozen.program)}. Its folder takes {frozen.size / 1e6:.0f} MB.")
    print(f"Features: {', '.join(frozen.features) or 'none'}")
    print("Files:", *map(printable, frozen.files or ["none"]), sep="\n  ")
    return 0
