"""The file or the built-in that a command is given."""

import importlib
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from os.path import exists
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from enliven._builtin import BUILT_IN, MACHINES, SCENES
from enliven._config.faults import Fault, Report
from enliven._config.files import read_source
from enliven._fsm.config import MachineConfig
from enliven._fsm.reader import machine_config_of
from enliven._util.text import closest, quote, suggest
from enliven._vessel import Vessel, VesselError
from enliven._vessel.extends import References
from enliven._vessel.file_kinds import is_machine_config, is_mind, is_test, refuse_test
from enliven._vessel.vessel import vessel_of

if TYPE_CHECKING:
    from enliven._scene.layout import Layout
    from enliven._scene.scene_file import NamedFiles
    from enliven._session.setup import Setup

_Loaded = TypeVar("_Loaded", bound="Vessel | MachineConfig | Layout")

_SCENE_KEYS = ["beings", "things", "kinds", "skills", "minds", "map", "factions", "lore"]
_FILE = "as a YAML or JSON file, or by the name of a built-in"
SCENE_HELP = (
    f"a Game as MODULE:NAME, or a scene or a vessel, {_FILE}: {', '.join([*SCENES, *BUILT_IN])}"
)
MACHINE_HELP = f"a vessel or a MemoirFSM's config, {_FILE}: {', '.join([*BUILT_IN, *MACHINES])}"
ANY_HELP = f"a vessel, a scene, a mind, a test or a MemoirFSM's config, {_FILE}"


def _is_there(path: str) -> bool:
    """`Path.exists` raises for a name that is too long."""
    return exists(path)  # noqa: PTH110


def names_a_game(source: str) -> bool:
    """A file of that name comes first."""
    return bool(re.fullmatch(r"[\w./\\-]{2,}:[\w.]+", source)) and not _is_there(source)


def _dotted(module: str) -> str:
    return re.sub(r"[/\\]+", ".", module.removesuffix(".py")).strip(".") or "mygame"


def load_game(source: str) -> "Setup":
    """Finds `module:name` as uvicorn finds an app, from the working folder first."""
    from enliven._game.game import Game, setup_of  # A vessel needn't wait for it to load.

    module, _, names = source.partition(":")
    if not (names and all(it.isidentifier() for it in module.split("."))) or module[-3:] == ".py":
        fix = f"Try {_dotted(module)}:{names or 'game'}"
        raise ValueError(f"{quote(source)} isn't MODULE:NAME. {fix}")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    found: object = _running_games_code(source, importlib.import_module, module)
    for name in names.split("."):
        if not hasattr(found, name):
            games = [key for key, it in vars(found).items() if isinstance(it, Game)]
            raise ValueError(f"{source}: there is no {quote(name)}. {suggest(name, games) or ''}")
        found = getattr(found, name)
    if callable(found):
        found = _running_games_code(source, found)
    if not isinstance(found, Game):
        raise ValueError(f"{source} must be a Game, not {type(found).__name__}")
    return setup_of(found)


def _running_games_code(source: str, work: Callable[..., object], *arguments: str) -> object:
    try:
        return work(*arguments)
    except VesselError:
        raise
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{source.partition(':')[0]}.".startswith(f"{missing}."):
            cause = f"there is no module {quote(missing)} in this folder or on Python's path"
            raise ValueError(f"{source}: {cause}") from None
        traceback.print_exc()
        raise ValueError(f"{source} can't be loaded: it raised {type(error).__name__}") from None


def load_any(source: str, named: "NamedFiles | None" = None) -> "Vessel | MachineConfig | Layout":
    """A vessel, a MemoirFSM's config or a scene, whichever the file holds."""
    return _loaded(*_read(source), named)


def warnings_of(source: str) -> Sequence[Fault]:
    """Checks what `load_any` takes, a mind or a test. Raises `VesselError` if it has errors."""
    entries, name, report = _read(source)
    if is_test(entries):
        from enliven._cli.scripts.reader import script_of  # A vessel needn't wait for it to load.

        return script_of(entries, report).report.in_order()
    if not is_mind(entries):
        loaded = _loaded(entries, name, report)
        if isinstance(loaded, Vessel | MachineConfig):
            return loaded.warnings
        return scene_warnings(loaded)
    from enliven._tables.minds import check_mind  # A vessel needn't wait for it to load.

    check_mind(entries, report)
    if report.failed:
        raise VesselError(report.in_order())
    return report.in_order()


def scene_warnings(layout: "Layout") -> list[Fault]:
    from enliven._cli.reachability import walled_off  # A vessel needn't wait for it to load.

    return [*layout.warnings, *walled_off(layout)]


def _read(source: str) -> tuple[dict[str, Any], str | None, Report]:
    module, is_built_in = source.removesuffix(".py"), source in BUILT_IN | SCENES | MACHINES
    is_data = is_built_in or (source == module and _is_there(source))
    if not is_data and _is_there(f"{module}.py"):
        raise ValueError(f"a Game is named as MODULE:NAME. Try {_dotted(module)}:game")
    return read_source((SCENES | MACHINES).get(source, source))


def _loaded(
    entries: dict[str, Any], name: str | None, report: Report, named: "NamedFiles | None" = None
) -> "Vessel | MachineConfig | Layout":
    refuse_test(entries, report)
    if is_mind(entries):
        report.error((), "this is a mind, not a scene", "Name it under a scene's minds.")
        raise VesselError(report.in_order())
    is_vessel = entries.keys() & {"states", "extends"}
    if not is_vessel and any(closest(key, _SCENE_KEYS) for key in entries):
        from enliven._scene.scene_file import layout_of  # A vessel needn't wait for it to load.

        return layout_of(entries, name, report, {}, named=named)
    return (
        machine_config_of(entries, report)
        if is_machine_config(entries)
        else vessel_of(entries, name, report, References())
    )


def warned(loaded: _Loaded) -> _Loaded:
    """Puts its warnings on standard error."""
    for fault in loaded.warnings:
        print(fault, file=sys.stderr)
    return loaded
