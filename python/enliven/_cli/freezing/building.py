"""Builds a frozen server beside its destination, checks that it starts, and moves it there."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from enliven._cli.display import remark
from enliven._cli.freezing import launcher
from enliven._cli.freezing.files import GameFiles, choose
from enliven._cli.freezing.packages import Packages
from enliven._cli.freezing.probe import Usage, absolute, probe
from enliven._pyinstaller import hook_dirs

_NAME = "enliven-server"
_PROGRAM = _NAME + ".exe" * (sys.platform == "win32")
_MANIFEST = "enliven-freeze.txt"
_START_SECONDS = 300
_LOG_LINES = 20


class Frozen(NamedTuple):
    program: str
    size: int
    """Of its folder, in bytes."""
    features: list[str]
    files: list[str]


def _listing(folder: Path) -> set[str]:
    found = (it for it in folder.rglob("*") if it.is_symlink() or not it.is_dir())
    return {it.relative_to(folder).as_posix() for it in found}


def _check_replaceable(out: Path) -> None:
    """Only a folder in which every file is one that a freeze has written may be replaced."""
    if out.is_symlink() or (out.exists() and not out.is_dir()):
        raise ValueError(f"{out} is a file or a link: give --out a folder")
    if Path.cwd().is_relative_to(out):
        raise ValueError(f"{out} holds the working folder: give --out another")
    manifest = out / _MANIFEST
    made = [_MANIFEST, *manifest.read_text("utf-8").splitlines()] if manifest.is_file() else []
    if others := _listing(out).difference(made):
        cause = f"{out} holds {min(others)}, which enliven freeze didn't put there"
        raise ValueError(f"{cause}. Move it, or give another --out")


def _check_copy(source: str, game: GameFiles, copy: Path) -> None:
    """Finds what would work only on this machine, before the minute that a build takes."""
    folders = [copy / game.relative(it) for it in game.module_folders]
    try:
        usage = probe(source, copy / game.relative(Path.cwd()), folders)
    except ValueError as error:
        cause = "the game doesn't start from a copy of its files, so it may need --add"
        raise ValueError(f"{cause}: {error}") from None
    used = {*usage.files, *usage.modules.values()}
    if fixed := used.intersection(game.files) | {
        it for it in usage.model_folders if not it.is_relative_to(copy)
    }:
        fix = "Give its path from the working folder, or from a module's __file__"
        raise ValueError(f"{min(fixed)} is read by a path that only this machine has. {fix}")


def _script(source: str, game: GameFiles) -> str:
    """PyInstaller follows the imports of a function, though it is never called."""
    names = (it for it in sorted(game.imports) if all(map(str.isidentifier, it.split("."))))
    imports = "".join(f"    import {it}\n" for it in names)
    arguments = source, game.relative(Path.cwd()), [*map(game.relative, game.module_folders)]
    return (
        f"from {launcher.__name__} import main\n"
        f"def imported_by_the_game():\n{imports}    pass\n"
        f"raise SystemExit(main{arguments!r})\n"
    )


def _run_pyinstaller(work: Path, script: str, game: GameFiles, excluded: Iterable[str]) -> Path:
    (work / "server.py").write_text(script, "utf-8")
    command = [sys.executable, "-m", "PyInstaller", "server.py", "--name", _NAME, "--noupx"]
    # The package may be run from a checkout, which has no entry points.
    command += [f"--additional-hooks-dir={it}" for it in hook_dirs()]
    command += [f"--exclude-module={it}" for it in excluded]
    command += [f"--add-data={file}:{folder}" for file, folder in game.package_data.items()]
    done = subprocess.run(
        command, cwd=work, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if done.returncode:
        print(*done.stderr.splitlines()[-_LOG_LINES:], sep="\n", file=sys.stderr)
        raise ValueError("PyInstaller failed")
    return work / "dist" / _NAME


def _check_start(program: Path, work: Path) -> None:
    command = [str(program), "--sidecar", "--lockstep", "--memory", "check.db"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=work, stdin=pipe, stdout=pipe, stderr=pipe) as server:
        assert server.stdout is not None
        (timer := threading.Timer(_START_SECONDS, server.kill)).start()
        try:
            line = server.stdout.readline()
            log = server.communicate()[1]
        finally:
            timer.cancel()
    if server.returncode or not line:
        print(log.decode(errors="replace"), end="", file=sys.stderr)
        raise ValueError(f"the frozen server failed to start, with status {server.returncode}")


def _warn(usage: Usage) -> None:
    for it in sorted(usage.downloads):
        remark(f"each player will download the model {it}. To ship it, name a folder that has it.")
    if usage.memoir_file is not None:
        remark(
            f"the game names {usage.memoir_file.name} as its memoir, which isn't shipped and isn't"
            " in --data. Leave out memoir=, or start the server with --memory."
        )


def freeze(
    source: str,
    out: Path,
    *,
    added: Sequence[Path],
    features: Iterable[str],
    excluded: Sequence[str],
    allow_secrets: bool,
) -> Frozen:
    """Raises `ValueError`, and leaves `out` as it was, unless the result starts."""
    _check_replaceable(folder := absolute(out))
    usage = probe(source, Path.cwd())
    game = choose(usage, added, folder, allow_secrets=allow_secrets)
    if absolute(source) in game.files:
        source = os.path.relpath(source)
    features = sorted({*features, *usage.features})
    packages = Packages(features, (it for it in game.imports if it.split(".")[0] not in excluded))
    _warn(usage)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".enliven-freeze-", dir=folder.parent) as name:
        work = Path(name).resolve()
        game.copy_to(copy := work / launcher.GAME_FOLDER)
        _check_copy(source, game, copy)
        remark("running PyInstaller, which takes a minute or so…")
        built = _run_pyinstaller(work, _script(source, game), game, [*packages.excluded, *excluded])
        # Each check has a copy of its own, since the game may write beside its files.
        game.copy_to(built / launcher.GAME_FOLDER)
        _check_start(built / _PROGRAM, work)
        (built / launcher.GAME_FOLDER).rename(work / "checked")
        game.copy_to(built / launcher.GAME_FOLDER)
        packages.copy_licences(built / "licenses")
        listing = sorted(_listing(built))
        (built / _MANIFEST).write_text("\n".join(listing) + "\n", "utf-8")
        _check_replaceable(folder)
        if folder.exists():
            folder.rename(work / "replaced")
        built.rename(folder)
    size = sum((folder / it).lstat().st_size for it in listing)
    return Frozen(str(out / _PROGRAM), size, features, [*map(game.relative, game.files)])
