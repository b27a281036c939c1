"""Keeps a game's vessels, recipes, minds and kinds in step with their files."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeAlias

from enliven._config.faults import VesselError
from enliven._config.files import read_source
from enliven._protocol.limits import Refused
from enliven._scene import scene_file
from enliven._scene.layout import Layout
from enliven._session import operations
from enliven._session.backend import Backend
from enliven._session.host import refusing
from enliven._session.redefining import redefine
from enliven._session.setup import Setup
from enliven._util.text import quote
from enliven._vessel.extends import References
from enliven._vessel.vessel import Vessel, vessel_of
from enliven._world.renames import Renames, warn_of_lost_names

_POLL_SECONDS = 0.1

_Stamps: TypeAlias = list[tuple[Path, tuple[int, ...]]]

_log = logging.getLogger("enliven")


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        it = path.stat()
    except OSError:
        return ()
    return it.st_ino, it.st_size, it.st_mtime_ns, it.st_ctime_ns


def own_faults(error: VesselError, scene: Path, named: scene_file.NamedFiles) -> list[str]:
    """Those of a scene's file, map, minds and lore, unless they only say that a vessel has some."""
    own = [
        str(it)
        for it in error.faults
        if it.file and Path(it.file) in (scene, *named.minds, *named.maps)
    ]
    return own if len(own) > len(named.faulty_vessels) else []


class GameFiles:
    """Loads vessels, and a scene's recipes and minds, into a running game whenever they change."""

    def __init__(
        self,
        backend: Backend,
        vessels: Iterable[Path],
        scene: Path | None,
        setup: Setup,
        say: Callable[[str], None],
    ) -> None:
        """`setup` has the game's code, which the `scene` may name."""
        self._backend, self._scene, self._setup, self._say = backend, scene, setup, say
        paths = [*vessels, *filter(None, [scene])]
        uses = Counter(it.name for it in paths)
        self._labels = {it: it.name if uses[it.name] == 1 else str(it) for it in paths}
        self._named: dict[Path, list[Path]] = {it: [] for it in paths}
        """For each file, the bases, clips or minds that its last reading came to."""
        self.faults: dict[str, list[str]] = {}
        """By file name, why it couldn't be loaded."""

    async def load_vessel(self, path: Path, vessel: Vessel | None = None) -> bool:
        """Gives the game a file's vessel, if it has changed. Returns false to be tried again."""
        return await self._attempt(path, self._reload_vessel(path, vessel))

    async def load_scene(self) -> bool:
        """The same for the scene's recipes, minds, kinds and setting."""
        if (path := self._scene) is None:
            return True
        return await self._attempt(path, self._reload_scene(path))

    async def resume(self) -> None:
        """Gives a game that goes on from its folder what its setup declares now."""
        path, layout = self._scene, self._setup.layout
        if path is None:
            with refusing():
                await redefine(self._backend, self._setup.patch(), removes=True)
        elif layout is not None:
            await self._attempt(path, self._take(path, layout, removes=True))

    def note_scene_faults(self, faults: list[str]) -> None:
        """For those that have been shown already."""
        if self._scene is not None and faults:
            self.faults[self._labels[self._scene]] = faults

    async def _attempt(self, path: Path, reload: Awaitable[None]) -> bool:
        label = self._labels[path]
        try:
            with refusing():
                await reload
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

    def _read_vessel(self, path: Path) -> Vessel:
        references = References()
        try:
            return vessel_of(*read_source(path), references)
        finally:
            self._named[path] = references.paths

    def _read_scene(self, path: Path) -> Layout | None:
        """Gives `None` while it waits for a vessel, whose faults are shown under its own name."""
        setup, named = self._setup, scene_file.NamedFiles()
        try:
            return scene_file.load(
                path, setup.kinds, setup.minds, setup.skills, named, setup.setting
            )
        except VesselError as error:
            if not self._labels.keys() >= set(named.faulty_vessels):
                raise
            if faults := own_faults(error, path, named):
                raise Refused(422, "invalid", "The scene has faults.", faults=faults) from None
            return None
        finally:
            bases = (it for each in named.faulty_vessels for it in self._named.get(each, ()))
            self._named[path] = [*named.minds, *named.maps, *named.faulty_vessels, *bases]

    def _stamps(self) -> dict[Path, _Stamps]:
        """A file that is newly named changes them, so an edit to it during a reading isn't lost."""
        stamp = cache(_stamp)
        return {
            path: [(it, stamp(it)) for it in (path, *named)] for path, named in self._named.items()
        }

    async def _reload_scene(self, path: Path) -> None:
        if (layout := await asyncio.to_thread(self._read_scene, path)) is not None:
            await self._take(path, layout, removes=False)

    async def _take(self, path: Path, layout: Layout, *, removes: bool) -> None:
        patch = replace(self._setup, layout=layout).patch()
        if names := await redefine(self._backend, patch, removes=removes):
            for kind, name in names:
                self._say(f"reloaded the {f'{kind} {quote(name)}' if name else kind} from {path}")
            for fault in layout.warnings:
                if fault.file and Path(fault.file) in (path, *layout.mind_files):
                    self._say(str(fault))

    async def _reload_vessel(self, path: Path, vessel: Vessel | None) -> None:
        vessel = vessel or await asyncio.to_thread(self._read_vessel, path)
        replaced = await self._backend.change_all(operations.load_vessel_file, None, vessel)
        if old := next(filter(None, replaced), None):
            warn_of_lost_names(old, vessel, Renames(), "load an earlier slot with")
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
                if before.get(path) == stamp != loaded.get(path) and await (
                    self.load_scene() if path == self._scene else self.load_vessel(path)
                ):
                    loaded[path] = stamp
            before = stamps
