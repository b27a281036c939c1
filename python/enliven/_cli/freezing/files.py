"""Chooses the game's own files and modules for a frozen server, and keeps secrets out of it."""

import ast
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import enliven
from enliven._cli.display import remark
from enliven._cli.freezing.probe import Usage, absolute

_SECRET_FILE = re.compile(r"(?i)\.env(\..*|rc)?|.*\.env|[._]netrc|\.pgpass")
_SECRET_VARIABLE = re.compile(r"(?i).*(key|token|secret|password)")
_SECRET_TEXT = re.compile(
    rb"\bsk-[\w-]{32,}|\bAIza[\w-]{35}|-----BEGIN [A-Z ]*PRIVATE KEY|postgres(ql)?://\w+:[^\s@{$%]+@"
)
_SHORTEST_SECRET = 12
"""Shorter ones are placeholders, such as "unused", which any text may hold."""
_LONGEST_SEARCHED = 16 << 20
_SHIPPED_BY_PYINSTALLER = (".py", ".pyc", *EXTENSION_SUFFIXES)


@dataclass(frozen=True)
class GameFiles:
    """The files that are copied into a frozen server. Paths are absolute."""

    root: Path
    """The folder that holds them all, and the working folder."""
    files: list[Path]
    module_folders: list[Path]
    """Those on `sys.path` that the game's own modules are in."""
    imports: set[str]
    """The other modules that the game imports. Some names may be of attributes."""
    package_data: dict[Path, Path]
    """Files that installed packages have read, each with its folder within `sys.path`."""

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def copy_to(self, folder: Path) -> None:
        for it in self.module_folders:
            (folder / self.relative(it)).mkdir(parents=True, exist_ok=True)
        for it in self.files:
            (copy := folder / self.relative(it)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(it, copy)


def _is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _imported_by(file: Path, folders: list[Path]) -> Iterator[str]:
    """Anywhere in the file, since a function may import a module long after the start."""
    home = max((it for it in folders if file.is_relative_to(it)), key=lambda it: len(it.parts))
    package = file.parent.relative_to(home).parts
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise ValueError(f"{file}:{error.lineno}: {error.msg}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (it.name for it in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) + 1 - node.level] if node.level else ()
            module = [*parents, *filter(None, [node.module])]
            yield from (".".join([*module, it.name]).removesuffix(".*") for it in node.names)


def _files_of(module: str, folders: list[Path]) -> list[Path]:
    """Those in `folders` that importing it would run."""
    parts = module.split(".")
    stems = [it.joinpath(*parts[: end + 1]) for it in folders for end in range(len(parts))]
    endings = [".py", f"{os.sep}__init__.py", *EXTENSION_SUFFIXES]
    return [file for it in stems for end in endings if (file := Path(f"{it}{end}")).is_file()]


def _follow_imports(files: set[Path], folders: list[Path]) -> set[str]:
    """Adds the game's modules that `files` import, and returns the names of the others."""
    waiting, others = [*files], set[str]()
    while waiting:
        if (file := waiting.pop()).suffix != ".py" or not _is_within(file, folders):
            continue
        for name in _imported_by(file, folders):
            if name.partition(".")[0] == "enliven" or not (found := _files_of(name, folders)):
                others.add(name)
            else:
                waiting += set(found) - files
                files.update(found)
    return others


def _contents(path: Path, out: Path) -> Iterator[Path]:
    """A folder's files, without hidden ones, caches, virtual environments and the output."""
    if not path.exists():
        raise ValueError(f"--add: there is no {path}")
    if not path.is_dir():
        yield path
    elif path != out and not (path / "pyvenv.cfg").exists():
        for it in path.iterdir():
            is_loop = it.is_symlink() and path.resolve().is_relative_to(it.resolve())
            if not (it.name.startswith(".") or it.name == "__pycache__" or is_loop):
                yield from _contents(it, out)


def _is_near(file: Path, here: Path) -> bool:
    """Whether it may be the project's, as `../assets/town.tmx` is, and not the machine's."""
    if file.anchor != here.anchor:
        return False
    shared = Path(os.path.commonpath([file, here]))
    is_hidden = any(it.startswith(".") for it in file.relative_to(shared).parts[:-1])
    is_apart = shared == shared.parent or Path.home().is_relative_to(shared)
    return shared == here or not (is_hidden or is_apart)


def _refuse_secrets(files: Iterable[Path], usage: Usage) -> None:
    known = {it for name, it in os.environ.items() if _SECRET_VARIABLE.fullmatch(name)}
    secrets = [os.fsencode(it) for it in known | usage.secrets if len(it) >= _SHORTEST_SECRET]
    for file in files:
        text = file.read_bytes() if file.stat().st_size <= _LONGEST_SEARCHED else b""
        has_secret = _SECRET_TEXT.search(text) or any(it in text for it in secrets)
        if has_secret or _SECRET_FILE.fullmatch(file.name):
            fix = "Take it from the environment instead, or give --allow-secrets"
            raise ValueError(f"{file} holds a key or a password, which players could read. {fix}")


def choose(usage: Usage, added: Iterable[Path], out: Path, *, allow_secrets: bool) -> GameFiles:
    """Raises `ValueError` if a file holds a secret, or one that is `added` is missing."""
    here = Path.cwd()
    installed = [it for it in usage.search_path if it.name in ("site-packages", "dist-packages")]
    python = [Path(sysconfig.get_path("stdlib")), Path(sys.base_prefix, "DLLs")]
    provided = [*python, Path(enliven.__file__).parent]
    folders = [it for it in dict.fromkeys([here, *usage.search_path]) if it.is_dir()]
    folders = [it for it in folders if not _is_within(it, [*provided, *installed])]
    files, package_data, imports = set[Path](), dict[Path, Path](), set[str]()
    for name, file in usage.modules.items():
        if _is_within(file, installed):
            imports.add(name)
    for file in sorted({*usage.files, *usage.modules.values()}):
        if home := next((it for it in installed if file.is_relative_to(it)), None):
            inner = file.parent.relative_to(home)
            if not (file.name.endswith(_SHIPPED_BY_PYINSTALLER) or inner.name.endswith("-info")):
                package_data[file] = inner
        elif _is_within(file, provided) or "__pycache__" in file.parts:
            continue
        elif _SECRET_FILE.fullmatch(file.name):
            remark(f"{file} is left out, since it may hold secrets.")
        elif _is_near(file, here) or _is_within(file, folders):
            files.add(file)
        elif not file.parent.name.endswith("-info"):
            remark(f"{file} is left out, since it is outside the project. --add ships it.")
    for path in [*map(absolute, added), *usage.model_folders]:
        files.update(_contents(path, out))
    imports |= _follow_imports(files, folders)
    if not allow_secrets:
        _refuse_secrets([*sorted(files), *package_data], usage)
    modules = [it for it in files if it.name.endswith(_SHIPPED_BY_PYINSTALLER)]
    folders = [it for it in folders if it == here or any(m.is_relative_to(it) for m in modules)]
    root = Path(os.path.commonpath([*folders, *files]))
    return GameFiles(root, sorted(files), folders, imports, package_data)
