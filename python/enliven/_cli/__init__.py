"""The `enliven` command. Exit codes: 0 fine, 1 faults in the input, 2 wrong usage."""

import argparse
import errno
import io
import json
import os
import sys
from collections.abc import Sequence

from enliven import VesselError, __version__
from enliven._cli import bench, chat, check, copy, freeze, graph, replay, run, serve, test
from enliven._errors import ClusterError
from enliven._memory.stores.store import MemoirError
from enliven._providers.base import ProviderError
from enliven._util.text import printable

_COMMANDS = {
    **{"run": run, "chat": chat, "serve": serve, "replay": replay, "test": test},
    **{"copy": copy, "check": check, "graph": graph, "bench": bench, "freeze": freeze},
}
_INTERRUPTED, _PIPE_CLOSED = 130, 141
_FAULTS = (ClusterError, ImportError, MemoirError, MemoryError, OSError, ProviderError, ValueError)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="enliven", description="Deterministic bodies for LLM-driven characters."
    )
    parser.add_argument("--version", action="version", version=f"enliven {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
        command.set_defaults(execute=module.execute, usage_error=command.error)
    return parser


def _prepare_streams() -> None:
    # Windows gives pipes and files a legacy code page, which has no place for most names.
    if sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING"):
        for stream in (sys.stdin, sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper) and stream.encoding != "utf-8":
                stream.reconfigure(encoding="utf-8")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _is_pipe_closed(error: Exception) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and error.filename is None:
        return error.errno in (errno.EINVAL, errno.EPIPE)
    return isinstance(error, BrokenPipeError)


def main(arguments: Sequence[str] | None = None) -> int:
    _prepare_streams()
    options = _parser().parse_args(arguments)
    try:
        status: int = options.execute(options)
        sys.stdout.flush()
    except VesselError as error:
        print(error, file=sys.stderr)
        if options.json:
            print(json.dumps(check.summary(error.faults)))
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except _FAULTS as error:
        if _is_pipe_closed(error):
            # Python flushes again as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _PIPE_CLOSED
        print(f"enliven: error: {printable(str(error))}", file=sys.stderr)
        if options.json and not isinstance(error, OSError):
            print(json.dumps({"error": str(error)}))
        return 1
    return status
