"""Chooses the installed packages that a frozen server may have, and copies their licences."""

import re
import shutil
import sys
import sysconfig
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import enliven
from enliven._cli.freezing import FEATURES
from enliven._server import REQUIRED

_NOT_FOR_A_SERVER = {"google-genai", "rich"}
"""Of enliven's own requirements. The first is a feature, and the second draws in terminals."""
_LICENCE = re.compile(r"(?i)(licen[cs]e|copying|notice|third.?party.?notices)(?!.*\.pyc?$).*")


def _required(names: Iterable[str]) -> set[str]:
    """Those packages, and all that they require."""
    waiting, seen = [Requirement(it) for it in names], set[tuple[str, str]]()
    while waiting:
        name = canonicalize_name((wanted := waiting.pop()).name)
        for extra in (it for it in ("", *wanted.extras) if (name, it) not in seen):
            seen.add((name, extra))
            try:
                requirements = map(Requirement, metadata.requires(name) or ())
            except metadata.PackageNotFoundError:
                raise ImportError(f"the server needs {name}: run pip install {name}") from None
            waiting += [
                it
                for it in requirements
                if (it.marker is None or it.marker.evaluate({"extra": extra}))
                and not (name == "enliven" and it.name in _NOT_FOR_A_SERVER)
            ]
    return {name for name, _ in seen}


class Packages:
    """What enliven's server, the features and the game's `imports` require, and nothing else.

    PyInstaller alone would follow every optional import to whatever happens to be installed.
    """

    def __init__(self, features: Iterable[str], imports: Iterable[str]) -> None:
        owners = metadata.packages_distributions()
        wanted = ["enliven", *(it for feature in features for it in FEATURES[feature])]
        for module in {it.partition(".")[0] for it in [*REQUIRED, *imports]}:
            wanted += owners.get(module, [])
        self.names = _required(wanted)
        self.excluded = [
            module
            for module, names in owners.items()
            if module.isidentifier()
            and module not in sys.stdlib_module_names
            and self.names.isdisjoint(map(canonicalize_name, names))
        ]
        # The local models' protobuf is in the same namespace as Gemini's SDK.
        self.excluded += ["google.genai"] * ("google-genai" not in self.names)
        # Only a debugger imports it, and it links a library that is under the GPL.
        self.excluded.append("readline")

    def copy_licences(self, folder: Path) -> None:
        """Writes a folder for each package, and `packages.txt` with the version and licence."""
        (folder / "python").mkdir(parents=True)
        for home in (sysconfig.get_path("stdlib"), sys.base_prefix):
            for file in Path(home).glob("LICENSE*"):
                shutil.copyfile(file, folder / "python" / file.name)
        # An editable installation doesn't list these among its files.
        (folder / "enliven").mkdir()
        for file in Path(enliven.__file__).parent.glob("NOTICE-*"):
            shutil.copyfile(file, folder / "enliven" / file.name)
        lines = [f"python {sys.version.split()[0]}: PSF-2.0"]
        for name in sorted(self.names):
            package = metadata.distribution(name)
            about = package.metadata
            terms = about.get_all("License-Expression") or [
                it.rpartition(" :: ")[2]
                for it in about.get_all("Classifier") or ()
                if it.startswith("License ::")
            ]
            terms = terms or [it.partition("\n")[0] for it in about.get_all("License") or ()]
            lines.append(f"{name} {package.version}: {', '.join(terms) or 'not stated'}")
            for it in package.files or ():
                is_licence = _LICENCE.fullmatch(it.name) or it.parts[1:2] == ("licenses",)
                if is_licence and ".." not in it.parts and Path(it.locate()).is_file():
                    copy = folder / name / "-".join(it.parts[1:] or it.parts)
                    copy.parent.mkdir(exist_ok=True)
                    shutil.copyfile(it.locate(), copy)
        (folder / "packages.txt").write_text("\n".join(lines) + "\n", "utf-8")
