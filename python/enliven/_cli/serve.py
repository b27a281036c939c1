"""Serve a scene to any game engine, over HTTP and a WebSocket, with a live view."""

import argparse
import gc
from dataclasses import fields

from enliven._cli.loading import SCENE_HELP, names_a_game
from enliven._cli.options import (
    add_model_arguments,
    add_zone_arguments,
    is_hosted,
    model,
    refuse,
    seconds,
    whole,
)
from enliven._cli.sidecar import Sidecar
from enliven._protocol.limits import Limits
from enliven._server import require_extra
from enliven._util.text import suggest

_LIMITS = [it.name for it in fields(Limits)]


def _limit(text: str) -> tuple[str, int]:
    name, equals, number = text.partition("=")
    if name not in _LIMITS:
        raise argparse.ArgumentTypeError(f"{name!r} is unknown. {suggest(name, _LIMITS)}")
    if not equals:
        raise argparse.ArgumentTypeError(f"write {name}=N")
    return name, whole(1, 2**31)(number)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument

    def add_many(flag: str, metavar: str, help: str) -> None:
        add(flag, action="append", default=[], metavar=metavar, help=f"{help}; may be repeated")

    add("source", nargs="?", metavar="SCENE", help=f"{SCENE_HELP}; default: an empty scene")
    add("--host", help="default: 127.0.0.1; others need ENLIVEN_TOKEN")
    add("--port", type=whole(0, 65535), help="default: 8000; 0 takes a free one")
    sidecar = "for a game to start: print an address and a token, and exit when stdin closes"
    add("--sidecar", action="store_true", help=sidecar)
    parent = "with --sidecar, exit when that process does, and ignore stdin"
    add("--parent", type=whole(1, 2**31 - 1), metavar="PID", help=parent)
    add("--address-file", metavar="FILE", help="with --sidecar, write its line there instead")
    add("--data", metavar="DIR", help="keep the game there, and go on with one that is there")
    add("--lockstep", action="store_true", help="tick only when a client steps")
    add("--space", choices=["plane", "game"], help="with game, the client moves the beings")
    add("--seed", type=whole(0, 2**64 - 1), metavar="K", help="default: 0")
    add("--tick-rate", type=whole(1, 1000), metavar="R", help="default: 20")
    add("--beings", type=whole(1, 2**31), metavar="N", help="default: the scene's, or none")
    add_many("--vessel", "FILE", "a vessel that clients can spawn")
    add("--watch", action="store_true", help="reload vessels, recipes, minds and kinds when saved")
    add("--mind", type=model(), metavar="NAME", help="gemini, openai or anthropic[:MODEL]")
    add_model_arguments(parser)
    judges = "local, gemini, openai or anthropic[:MODEL]; default: the mind's model, or Memoir's"
    add("--judge", type=model("local"), metavar="NAME", help=judges)
    cap = "the most memories for an NPC and a player; default: 1000, or with --data no limit"
    add("--memory-cap", type=whole(1, 2**31), metavar="N", help=cap)
    add_zone_arguments(parser, "a memoir to use in place of the server's own: a URL or a file")
    add("--snapshot-seconds", type=seconds, metavar="S", help="with --data or --zones; default: 60")
    add_many("--allow-host", "NAME", "another name that the server goes by")
    add_many("--allow-origin", "URL", "another site whose pages may use it")
    limits = f"one of {', '.join(_LIMITS)}; may be repeated"
    add("--limit", type=_limit, action="append", default=[], metavar="NAME=N", help=limits)


def execute(options: argparse.Namespace) -> int:
    if options.mind is None:
        refuse(options, "is for a model, such as --mind gemini", "prices")
        if not is_hosted(options.judge):
            refuse(options, "is for a model, such as --mind gemini", "base-url", "timeout")
        from enliven._providers.hosted import is_hosted_judge  # `--help` needn't load it.

        if not (is_hosted_judge(options.judge) or names_a_game(options.source or "")):
            refuse(options, "is for a model, such as --mind gemini", "budget")
    if options.zones is None:
        refuse(options, "is for zones, such as --zones 2", "ray")
        if options.data is None:
            refuse(options, "is for a server with --data", "snapshot-seconds")
    if options.data == "":
        options.usage_error("argument --data: it needs a folder's name")
    if options.source is None:
        refuse(options, "needs a scene or a vessel", "beings")
    if options.sidecar:
        refuse(options, "isn't for a sidecar, which takes a free port of 127.0.0.1", "host")
        if options.port:
            options.usage_error("--port isn't for a sidecar, which takes a free one")
    else:
        refuse(options, "is for a server with --sidecar", "parent", "address-file")
    if options.host is None:
        options.host = "127.0.0.1"
    if options.port is None:
        options.port = 0 if options.sidecar else 8000
    require_extra()
    sidecar = Sidecar(options.parent, options.address_file) if options.sidecar else None
    gc.disable()  # Collections would take a fifth of the import, and find nothing.
    try:
        from enliven._cli.serving import serve  # The other commands load no web framework.
    finally:
        gc.enable()
    return serve(options, sidecar)
