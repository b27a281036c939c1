"""Keeps a game's vessels in step with their files."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TypeAlias

from enliven._config.files import read_source
from enliven._protocol.limits import Refused
from enliven._session import operations
from enliven._session.backend import Backend
from enliven._session.host import refusing
from enliven._util.text import quote
from enliven._vessel.extends import References
from enliven._vessel.vessel import Vessel, vessel_of

_POLL_SECONDS = 0.1

_Stamps: TypeAlias = list[tuple[Path, tuple[int, ...]]]

_log = logging.getLogger("enliven")


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        it = path.stat()
    except OSError:
        return ()
    return it.st_ino, it.st_size, it.st_mtime_ns, it.st_ctime_ns


class VesselFiles:
    """Loads vessel files into a running game, and again whenever they change."""

    def __init__(
        self,
        backend: Backend,
        paths: Iterable[Path],
        say: Callable[[str], None],
    ) -> None:
        self._backend, self._say, paths = backend, say, list(paths)
        uses = Counter(it.name for it in paths)
        self._labels = {it: it.name if uses[it.name] == 1 else str(it) for it in paths}
        self._named: dict[Path, list[Path]] = {it: [] for it in paths}
        """For each vessel file, the bases and clips that its last reading came to."""
        self.faults: dict[str, list[str]] = {}
        """By file name, why it couldn't be loaded."""

    async def load(self, path: Path, vessel: Vessel | None = None) -> bool:
        """Gives the game a file's vessel, if it has changed. Returns false to be tried again."""
        label = self._labels[path]
        try:
            with refusing():
                await self._reload(path, vessel or await asyncio.to_thread(self._read, path))
        except Refused as refused:
            faults = refused.details.get("faults") or [f"{path}: error: {refused.message}"]
            if faults != self.faults.get(label):
                _log.warning("%s wasn't loaded, and the game keeps what it had", label)
                for fault in faults:
                    self._say(fault)
            self.faults[label] = faults
            return refused.status not in (429, 503, 507)
        self.faults.pop(label, None)
        return True

    def _read(self, path: Path) -> Vessel:
        references = References()
        try:
            return vessel_of(*read_source(path), references)
        finally:
            self._named[path] = references.paths

    def _stamps(self) -> dict[Path, _Stamps]:
        """A file that is newly named changes them, so an edit to it during a reading isn't lost."""
        stamp = cache(_stamp)
        return {
            path: [(it, stamp(it)) for it in (path, *named)] for path, named in self._named.items()
        }

    async def _reload(self, path: Path, vessel: Vessel) -> None:
        if any(await self._backend.change_all(operations.load_vessel_file, None, vessel)):
            self._say(f"reloaded the vessel {quote(vessel.name or '')} from {path}")
            for fault in vessel.warnings:
                self._say(str(fault))

    async def watch(self) -> None:
        """It polls each path, and so follows renames, links and mounts that send no events."""
        loaded: dict[Path, _Stamps] = {}
        before: dict[Path, _Stamps] = {}
        while self._labels:
            await asyncio.sleep(_POLL_SECONDS)
            stamps = await asyncio.to_thread(self._stamps)
            for path, stamp in stamps.items():
                # It must be the same twice, or an editor may be halfway through saving it.
                if before.get(path) == stamp != loaded.get(path) and await self.load(path):
                    loaded[path] = stamp
            before = stamps
