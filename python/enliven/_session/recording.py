"""A journal in one file, for `scene.record`, `--record` and `enliven replay`.

It is JSON Lines. The first line has the scene's snapshot, and the last has its digest. Each line
between is a session's record, with a running `check` of the lines and the events so far. A command
has the tick that it was given `at`. A tick at which nothing happened is left out, though a quiet
scene still gets a line now and then, so that a damaged tick can't keep a replay busy for ever.

In format 1, a tick's line has the commands before it, as `inputs`.
"""

import base64
import binascii
import json
import logging
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from enliven._errors import SnapshotError
from enliven._protocol import commands
from enliven._scene.events import SceneEvents, checksum, checksum_1
from enliven._scene.inputs import SILENT, Record, Replaying, encoded
from enliven._scene.interface import Engine, open_scene, world_of
from enliven._scene.memory import SceneMemory
from enliven._scene.space import InGame
from enliven._session import opening
from enliven._session.minds import Minds
from enliven._session.session import Session
from enliven._session.setup import Setup
from enliven._storage import journal
from enliven._world.envelope import Contents

_MARK, VERSION = "enliven journal", 2
_LONGEST_GAP = 1000
"""Ticks from one line to the next."""
_PARTS_1 = ("inputs", "answers", "calls", "deeds", "notes")
_INPUTS_1: dict[str, tuple[type[commands.Command], tuple[str, ...]]] = {
    "call": (commands.Call, ("being", "skill", "arguments", "call_id")),
    "notify": (commands.Notify, ("being", "text", "strength", "about")),
    "move": (commands.Move, ("name", "position")),
    "forget": (commands.Forgotten, ("player", "npc", "purge")),
}

_log = logging.getLogger("enliven")


class JournalError(ValueError):
    """The file is damaged, from a newer enliven, or not a journal."""


def _check(parts: Record, events: SceneEvents, so_far: int, is_older: bool = False) -> int:
    if parts:
        # A changed call may show in no event until much later. Tools respell 30.0 as 30.
        alike = json.loads(encoded(parts), parse_int=float)
        so_far = zlib.crc32(json.dumps(alike, sort_keys=True).encode(), so_far)
    return (checksum_1 if is_older else checksum)(events, so_far)


def _parts(line: Record) -> Record:
    return {key: it for key, it in line.items() if key not in ("tick", "check")}


class _FileSink:
    """If the file can't be written, the scene goes on, and `finish` raises the error."""

    def __init__(self, engine: Engine, file: TextIO) -> None:
        self._engine, self._file, self._check = engine, file, 0
        self._written = engine.world.tick
        self.failure: OSError | None = None

    def write(self, line: Record) -> None:
        if self.failure is None:
            try:
                self._file.write(encoded(line) + "\n")
            except OSError as error:
                self.failure = error
                _log.error("the journal can't be written, and ends here: %s", error)

    def append(self, record: Record, events: SceneEvents) -> None:
        tick = self._engine.world.tick
        line = record if "tick" in record else {"at": tick, **record}
        if (parts := _parts(line)) or len(events) or tick - self._written >= _LONGEST_GAP:
            self._check, self._written = _check(parts, events, self._check), tick
            self.write(line | {"check": self._check})


@contextmanager
def recording(session: Session, path: str | os.PathLike[str]) -> Iterator[None]:
    """The file is written by the line, so that a game which is killed leaves all that it did."""
    engine = session.engine
    if session.sink is not None:
        raise RuntimeError("this scene is being recorded already")
    # A replay reads no memory, so it needs no checkpoint.
    snapshot = base64.b64encode(session.snapshot(checkpoints=False)).decode()
    with Path(path).open("w", 1, "utf-8", newline="\n") as file:
        sink, notes = _FileSink(engine, file), engine.async_minds.notes
        file.write(encoded({"kind": _MARK, "format": VERSION, "snapshot": snapshot}) + "\n")
        with session.lock:
            session.attach(sink)
        engine.async_minds.notes = notes or []
        try:
            yield
        finally:
            with session.lock:
                session.catch_up()
                session.attach(None)
            engine.async_minds.notes = notes
            end: Record = {"end": engine.world.tick, "digest": engine.digest()}
            if isinstance(engine.ground, InGame):
                end["positions"] = {it[0]: it[2] for it in engine.ground.save()}
            sink.write(end)
        if sink.failure is not None:
            raise sink.failure


class Replayed(NamedTuple):
    """How a replay went."""

    ticks: int
    digest: str
    sessions: list[Session]
    """The scene as it was left, or each zone's."""
    difference: int | None
    """The first tick at which it went another way."""
    whole: bool
    """Whether the journal had its last line, without which the digest can't be checked."""
    is_older: bool
    """An earlier release wrote it. Its rules may have been corrected since, so a difference
    doesn't end the replay, and its digest can't be compared."""


def _replayed(session: Session, difference: int | None, whole: bool, is_older: bool) -> Replayed:
    engine = session.engine
    ending = engine.world.tick, engine.digest(), [session]
    return Replayed(*ending, difference, whole, is_older)


def _session(
    saved: Contents, setup: Setup, kept: dict[str, Any] | None, *, has_own_space: bool
) -> Session:
    """It asks no mind, and remembers in a scratch memoir."""
    setup.check_skills(saved)
    saved.data["checkpoint"], world = None, world_of(saved)
    engine = setup.engine_to_replay(saved, world, SceneMemory(world), has_own_space=has_own_space)
    return Session(engine, Minds(), kept)


def _lines(file: Iterable[bytes], name: str) -> Iterator[tuple[str, Record]]:
    for number, text in enumerate(file, 1):
        place = f"{name}:{number}"
        try:
            line = json.loads(text) if text.strip() else None
        except (ValueError, RecursionError):
            if number > 1 and not text.endswith(b"\n"):
                return  # The recorder was stopped in mid-line.
            raise JournalError(f"{place}: this is damaged, or not a journal") from None
        if isinstance(line, dict):
            yield place, line
        elif text.strip():
            raise JournalError(f"{place}: this is damaged, or not a journal")


def _opened(header: Record, name: str, setup: Setup) -> Session:
    if header.get("kind") != _MARK:
        raise JournalError(f"{name}: this is not a journal")
    if type(version := header.get("format")) is not int or version < 1:
        raise JournalError(f"{name}:1: this line is damaged: its format must be a whole number")
    if version > VERSION:
        raise JournalError(f"{name}: format {version} is newer than this enliven reads")
    try:
        saved = open_scene(base64.b64decode(header["snapshot"], validate=True))
    except (KeyError, TypeError, ValueError, binascii.Error) as error:
        raise JournalError(f"{name}:1: its snapshot can't be restored: {error}") from None
    try:
        session = _session(saved, setup, None, has_own_space=True)
    except SnapshotError as error:
        raise JournalError(f"{name}:1: its snapshot can't be restored: {error}") from None
    session.minds.replays, session.minds.reruns_tables = True, version == VERSION
    for being in saved.data["minds"]:
        session.engine.attach_mind(being, SILENT, None)
    session.attach(None)
    return session


def _commands_1(line: Record) -> Iterator[Record]:
    for method, *values in line.get("inputs", ()):
        kind, names = _INPUTS_1[method]
        yield {"op": kind.op, "arguments": dict(zip(names, values, strict=False))}


def _replay_line(session: Session, line: Record, so_far: int, is_older: bool) -> tuple[int, bool]:
    """Returns the running check, and whether all else was as recorded."""
    engine = session.engine
    if not all(isinstance(it["kind"], str) for it in line.get("notes", ())):
        raise TypeError
    for command in list(_commands_1(line)) if is_older else ():
        session.replay(command)
    events, fits = session.replay(line)
    since_last_tick = engine.events.take()
    engine.memory.keep_up()
    if is_older:
        parts = {key: line[key] for key in _PARTS_1 if line.get(key)}
        return _check(parts, since_last_tick, so_far, True), fits
    return _check(_parts(line), events, so_far), fits


def replay(
    file: Iterable[bytes],
    name: str,
    setup: Setup | None = None,
    tell: Callable[[int, dict[str, Any]], None] | None = None,
) -> Replayed:
    """`setup` has the game's skills and rules. `tell` gets each note with its tick."""
    lines = _lines(file, name)
    _, header = next(lines, ("", {}))
    session = _opened(header, name, setup or Setup())
    engine, is_older = session.engine, header["format"] < VERSION
    so_far, differences = 0, list[int]()
    for place, line in lines:
        when = next((it for it in ("end", "at") if it in line), "tick")
        damaged, now = f"{place}: this line is damaged", engine.world.tick
        try:
            tick, expected = line[when], line["digest" if when == "end" else "check"]
            if type(tick) is not int or not now + (when == "tick") <= tick <= now + _LONGEST_GAP:
                raise JournalError(f"{damaged}: its tick can't follow tick {now}")
            while engine.world.tick < tick - (when == "tick"):
                if len(session.replay({"tick": engine.world.tick + 1}).events):
                    differences = differences or [engine.world.tick]
                engine.events.take()
            if when == "end":
                if isinstance(engine.ground, InGame):
                    Replaying(line, session.replay).poll(engine.ground)
                for place, _ in lines:
                    raise JournalError(f"{place}: there is more after the journal's last line")
                differences += [tick] * (not is_older and engine.digest() != expected)
                return _replayed(session, min(differences, default=None), True, is_older)
            so_far, fits = _replay_line(session, line, so_far, is_older)
        except JournalError:
            raise
        except KeyError as error:
            raise JournalError(f"{damaged}: it has no {error}") from None
        except (AttributeError, TypeError, ValueError, IndexError, RecursionError):
            raise JournalError(f"{damaged}: one of its parts has the wrong shape") from None
        if not (fits and so_far == expected):
            differences = differences or [tick]
        if differences and not is_older:
            return _replayed(session, differences[0], True, is_older)
        for note in line.get("notes", ()) if tell else ():
            assert tell is not None
            tell(tick, note)
    return _replayed(session, min(differences, default=None), False, is_older)


def replay_served(session: Session, records: Iterable[journal.Record]) -> Replayed:
    """The journal of a server or a zone, which has no last line: each tick has its own check."""
    session.on_events, difference = None, None
    session.watch(False)
    for record in records:
        if not opening.replay(session, record):
            difference = session.engine.world.tick
            break
        session.engine.memory.keep_up()
    if session.divergence is not None:
        difference = session.divergence.first_tick
    return _replayed(session, difference, True, session.is_outdated)


def replay_folder(folder: Path, kept: dict[str, Any], saved: Contents, setup: Setup) -> Replayed:
    """A server's, from its last snapshot. It changes nothing there, and needs no lock."""
    session = _session(saved, setup, kept, has_own_space=kept.get("own_space", False))
    opening.begin_replay(session, setup, {it: kept["minds"][it] for it in saved.data["minds"]})
    return replay_served(session, journal.read(folder, kept["number"], repairs=False))
