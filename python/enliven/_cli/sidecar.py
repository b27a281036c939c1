"""Ties a server's process to the game that started it, for `enliven serve --sidecar`."""

import atexit
import io
import json
import os
import queue
import secrets
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

_DRAIN_SECONDS = 20
"""After this a server whose game has ended exits anyway, and leaves its journal to be replayed."""
FOLDER_SECONDS = _DRAIN_SECONDS + 5
"""How long a sidecar waits for an earlier one to release the data folder."""
_CHUNK, _MOST_CHUNKS = 4096, 1024


def _thread(work: Callable[[], None]) -> threading.Thread:
    (thread := threading.Thread(target=work, name="enliven sidecar", daemon=True)).start()
    return thread


def _point_at_null(*descriptors: int) -> None:
    with Path(os.devnull).open("r+b") as null:
        for it in descriptors:
            os.dup2(null.fileno(), it)


def _write(descriptor: int, data: bytes) -> None:
    with suppress(OSError):  # The game has closed its end, and there is nobody to tell.
        while data:
            data = data[os.write(descriptor, data) :]


class _Log:
    """Passes all that the process prints to standard error, and drops what isn't read in time.

    It takes the descriptors, and so the output of native code and child processes too.
    """

    def __init__(self) -> None:
        self._target, self._chunks = os.dup(2), queue.Queue[bytes](_MOST_CHUNKS)
        self._source, sink = os.pipe()
        for it in (1, 2):
            os.dup2(sink, it)
        os.close(sink)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)
        _thread(self._collect)
        self._passing = _thread(self._pass_on)

    def _collect(self) -> None:
        dropped = 0
        while chunk := os.read(self._source, _CHUNK):
            gap = b"\nenliven: %d bytes of output were dropped.\n" % dropped if dropped else b""
            try:
                self._chunks.put_nowait(gap + chunk)
                dropped = 0
            except queue.Full:
                dropped += len(chunk)
        self._chunks.put(b"")

    def _pass_on(self) -> None:
        while chunk := self._chunks.get():
            _write(self._target, chunk)

    def close(self) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        _point_at_null(1, 2)
        self._passing.join(1)


def _until_closed(descriptor: int) -> None:
    with suppress(OSError):
        while os.read(descriptor, _CHUNK):
            pass


def _until_ended(pid: int) -> Callable[[], object]:
    import psutil

    try:
        game = psutil.Process(pid)
    except psutil.NoSuchProcess:
        raise ValueError(f"--parent: there is no process {pid}") from None

    def wait() -> None:
        # `wait` alone would also wait for the game's launcher to collect its exit status.
        with suppress(psutil.NoSuchProcess):
            while game.status() != psutil.STATUS_ZOMBIE:
                with suppress(psutil.TimeoutExpired):
                    game.wait(0.25)
                    return

    return wait


class Sidecar:
    """Takes over the process's standard streams for good, and stops it when the game ends.

    Call `protect` before anything is opened that must be closed, and `announce` once SIGTERM drains
    the server. The game has ended when process `parent` has, or else when standard input closes.
    """

    def __init__(self, parent: int | None, address_file: str | None) -> None:
        self.token = secrets.token_urlsafe(32)
        self._file = None if address_file is None else Path(address_file).absolute()
        if self._file is not None:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.unlink(missing_ok=True)
        self._wait = partial(_until_closed, os.dup(0)) if parent is None else _until_ended(parent)
        self._hint = " Keep a pipe to its standard input open, or give --parent." * (parent is None)
        # On Windows, a read that waits on standard input would hold up every DLL that is loaded.
        _point_at_null(0)
        self._stdout, self._log = os.dup(1), _Log()
        atexit.register(self._log.close)
        if sys.platform != "win32":
            # A terminal that closes ends the game, and the server then drains.
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
        self._lock, self._is_protected, self._is_ready = threading.Lock(), False, threading.Event()
        self._has_ended = False
        _thread(self._watch)

    def protect(self) -> None:
        """Until now, the game's end stops the process at once."""
        with self._lock:
            self._is_protected = True

    def announce(self, url: str) -> None:
        line = json.dumps({"url": url, "token": self.token, "pid": os.getpid()}).encode() + b"\n"
        # A game that has ended may have started again, and would read this one's address.
        if not self._has_ended:
            if self._file is None:
                _write(self._stdout, line)
            else:
                _write_privately(self._file, line)
        self._is_ready.set()

    def _watch(self) -> None:
        self._wait()
        self._has_ended, deadline = True, time.monotonic() + _DRAIN_SECONDS
        with self._lock:
            if not self._is_protected:
                self._exit(f"the game ended before the server was ready.{self._hint}")
        if self._is_ready.wait(_DRAIN_SECONDS):
            signal.raise_signal(signal.SIGTERM)
        time.sleep(max(0, deadline - time.monotonic()))
        self._exit(f"the server was still running {_DRAIN_SECONDS} s after the game ended.")

    def _exit(self, cause: str) -> NoReturn:
        try:
            _write(2, f"enliven: error: {cause}\n".encode())
            self._log.close()
        finally:
            os._exit(1)


def _write_privately(path: Path, data: bytes) -> None:
    """The file appears whole, and only its owner can read it."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(data)
    Path(file.name).replace(path)
