"""The files that `enliven serve` is given, and what a game in a folder makes of edits to them.

Such a game reads its vessels, recipes, minds and kinds again, and not the rest of its scene. Its
`sources.json` has a hash of each other part as the game began, and the vessel files last named.
"""

import argparse
import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from enliven._builtin import BUILT_IN
from enliven._cli.display import remark
from enliven._cli.loading import load_any, load_game, names_a_game, warned
from enliven._fsm.config import MachineConfig
from enliven._scene.layout import Layout
from enliven._scene.scene_file import NamedFiles
from enliven._server.watching import own_faults
from enliven._session.setup import Setup
from enliven._storage.folder import replace_file
from enliven._util.text import listed, printable, quote
from enliven._vessel import Vessel, VesselError

_FOR_A_NEW_GAME = ("space", "seed", "tick-rate", "beings")


class _Record(BaseModel):
    parts: dict[str, str] | None = None
    """`None` if an earlier version began the game."""
    had_mind: bool = True
    vessels: list[str] = []
    """From the scene file's folder."""


def _record_path(options: argparse.Namespace) -> Path:
    return Path(options.data) / "sources.json"


def _recorded(options: argparse.Namespace) -> _Record:
    """It only improves what a restart says and reloads, so a game can do without."""
    with suppress(FileNotFoundError, ValidationError):
        return _Record.model_validate_json(_record_path(options).read_bytes())
    return _Record()


def _parts(layout: Layout | None) -> dict[str, str]:
    if layout is None:
        return {}
    texts = {
        name: json.dumps(it, sort_keys=True, default=repr)
        for name, it in layout.only_for_a_new_game().items()
    }
    return {
        name: hashlib.blake2b(it.encode(), digest_size=12).hexdigest() for name, it in texts.items()
    }


@dataclass
class Sources:
    setup: Setup
    files: dict[Path, Vessel | None] = field(default_factory=dict)
    """The vessels that come from files. One that is `None` has yet to be read."""
    faults: list[str] = field(default_factory=list)
    """The scene file's own, with which only a game in a folder can go on."""
    _named: list[Path] | None = None
    """The vessel files that the source names, if it could be read."""
    faulty_scene: Path | None = None
    """The source, if it may be a scene and couldn't be read."""

    @property
    def scene_file(self) -> Path | None:
        return self.setup.layout.file if self.setup.layout else self.faulty_scene

    def note(self, options: argparse.Namespace, *, is_resumed: bool) -> None:
        """Call it while the folder is held."""
        record = _recorded(options)
        if not is_resumed:
            record = _Record(parts=_parts(self.setup.layout), had_mind=bool(options.mind))
        elif record.parts is not None:
            record.parts = _parts(self.setup.layout) | record.parts
        if self._named is not None:
            folder = Path(options.source).parent
            record.vessels = [
                str(it.relative_to(folder) if it.is_relative_to(folder) else it)
                for it in self._named
            ]
        try:
            replace_file(_record_path(options), [record.model_dump_json().encode()])
        except OSError as error:
            remark(f"{_record_path(options)} can't be written: {os.strerror(error.errno or 0)}.")

    def ignored(self, options: argparse.Namespace) -> list[str]:
        """What a game that goes on from its folder doesn't take."""
        record, given = _recorded(options), vars(options)
        found = [f"--{it}" for it in _FOR_A_NEW_GAME if given[it.replace("-", "_")] is not None]
        if options.mind and not record.had_mind:
            found.append("--mind for all its people")
        if (layout := self.setup.layout) is not None:
            source = printable(options.source)
            if record.parts is None:
                found.append(f"any edits to {source}")
            elif edited := [k for k, it in _parts(layout).items() if record.parts.get(k, it) != it]:
                names = [it.split(".", 1)[-1] for it in edited]
                found.append(f"some edits to {listed(names)} in {source}")
        return found


def _excuse(options: argparse.Namespace, error: VesselError) -> None:
    """A game in a folder has its vessels, so a typo mustn't keep it down. Otherwise it raises."""
    is_saved = options.data and (Path(options.data) / "snapshot").exists()
    if not is_saved or all(it.line is None for it in error.faults):
        raise error


def _from_source(options: argparse.Namespace, setup: Setup) -> Sources:
    source = Path(options.source)
    if names_a_game(options.source):
        given = {it: getattr(setup, it) for it in ("beings", "seed", "tick_rate", "is_remote")}
        game = replace(load_game(options.source), **given)
        if game.is_remote and game.space is not None:
            raise ValueError("--space game is for a game that has no space of its own")
        used = game.layout.files if game.layout else {}
        return Sources(game, {**used}, [], [*used])
    found = NamedFiles()
    try:
        loaded = warned(load_any(options.source, found))
    except VesselError as error:
        _excuse(options, error)
        files = [*(source.parent / it for it in _recorded(options).vessels), *found.faulty_vessels]
        if source in files:
            return Sources(setup, dict.fromkeys(files))
        faults = own_faults(error, source, found)
        return Sources(setup, dict.fromkeys(files), faults, faulty_scene=source)
    if isinstance(loaded, MachineConfig):
        raise ValueError("a MemoirFSM's config can't be served: give a scene or a vessel")
    if isinstance(loaded, Layout):
        return Sources(replace(setup, layout=loaded), {**loaded.files}, [], [*loaded.files])
    named = [] if options.source in BUILT_IN else [source]
    return Sources(replace(setup, crowd=loaded), dict.fromkeys(named, loaded), [], named)


def load(options: argparse.Namespace) -> Sources:
    setup = Setup(
        beings=options.beings,
        seed=options.seed or 0,
        tick_rate=options.tick_rate or 20,
        is_remote=options.space == "game",
    )
    sources = Sources(setup) if options.source is None else _from_source(options, setup)
    files = sources.files
    for source in (it for it in options.vessel if it not in BUILT_IN):
        try:
            files[Path(source)] = warned(Vessel.load(source, warn=False))
        except VesselError as error:
            _excuse(options, error)
            files[Path(source)] = None
    first: dict[str | None, Path] = {}
    for path, vessel in files.items():
        if vessel and files[other := first.setdefault(vessel.name, path)] != vessel:
            raise ValueError(f"{other} and {path} are both named {quote(vessel.name or '')}")
    return sources
