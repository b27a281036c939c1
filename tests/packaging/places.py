"""Clean environments outside the checkout, and the packages that `make dist` built."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from servers import environment

ROOT = Path(__file__).parents[2]
SMOKE = Path(__file__).with_name("smoke.py")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = sorted(PROJECT["optional-dependencies"])
OLDEST = int(PROJECT["requires-python"].removeprefix(">=3."))


def built(pattern):
    found = list((ROOT / "dist").glob(pattern))
    if len(found) != 1:
        pytest.fail(f"dist/ should have one {pattern}: run `make dist`", pytrace=False)
    return found[0]


def output(*command, status=0, **options):
    """Both streams, of a command that must end with that status."""
    done = subprocess.run(
        command, capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL, **options
    )
    assert done.returncode == status, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout + done.stderr


def tool(name, *arguments, **options):
    return output(sys.executable, "-m", name, *arguments, **options)


def pythons():
    """By minor version: those that pyenv has, and those on the PATH."""
    folders = [Path(it) for it in os.get_exec_path()]
    if shutil.which("pyenv"):
        folders += Path(output("pyenv", "root").strip()).glob("versions/*/bin")
    programs = (
        it for folder in folders if folder.name != "shims" for it in folder.glob("python3*")
    )
    versions = ((re.fullmatch(r"python3\.(\d+)", it.name), it) for it in programs)
    return {int(found[1]): it for found, it in versions if found and int(found[1]) >= OLDEST}


class Place:
    """An empty environment. What runs in it has no other program on its PATH, and so no Rust."""

    def __init__(self, folder, python=sys.executable):
        self.variables = {}
        self.folder, self.python = folder, folder / "env" / "bin" / "python"
        tool("uv", "venv", "--no-project", "--no-python-downloads", "-p", python, folder / "env")

    def uv(self, verb, *arguments):
        return tool("uv", "pip", verb, "--python", self.python, *arguments, cwd=self.folder)

    def install_wheel(self, extra=""):
        self.uv("install", "--only-binary", ":all:", f"{built('*.whl')}[{extra}]")
        return self

    def pip_install(self, *arguments, **options):
        tool("pip", "--python", self.python, "install", "--no-compile", *arguments, **options)

    def environment(self):
        kept = {name: it for name, it in environment().items() if not name.startswith("PYTHON")}
        return kept | self.variables | {"PATH": str(self.python.parent)}

    def run(self, program, *arguments, status=0):
        options = {"status": status, "cwd": self.folder, "env": self.environment()}
        return output(self.python.with_name(program), *map(str, arguments), **options)

    def code(self, text, status=0):
        return self.run(
            "python", "-c", f"if True:\n{text}" if "\n" in text else text, status=status
        )
