"""Each way to install gives an enliven that plays the same village as the checkout's."""

import json
import sys

import pytest
from places import OLDEST, ROOT, SMOKE, Place, built, output, pythons, tool

CRATES = ["core", "recall", "bindings"]


@pytest.fixture(scope="module")
def digest():
    return json.loads(tool("enliven", "run", "village", "--json"))["digest"]


def smoke(place, *arguments):
    return place.run("python", SMOKE, *arguments).split()[0]


@pytest.mark.parametrize("pick", [min, max], ids=["oldest", "newest"])
def test_the_wheel_needs_no_rust(pick, tmp_path, digest):
    found = pythons()
    assert OLDEST in found, f"put python3.{OLDEST} on the PATH"
    assert max(found) > OLDEST, f"put a Python after 3.{OLDEST} on the PATH"
    place = Place(tmp_path, found[pick(found)])

    place.pip_install("--only-binary", ":all:", built("*.whl"), env=place.environment())

    assert place.run("python", "--version").startswith(f"Python 3.{pick(found)}.")
    assert smoke(place) == digest
    place.install_wheel("server")
    assert smoke(place, "--server") == digest


def test_the_oldest_dependencies_that_are_allowed_work(tmp_path, digest):
    place = Place(tmp_path, pythons()[OLDEST])

    oldest = ["--resolution", "lowest-direct", "--only-binary", ":all:", "--extra", "server"]
    place.uv("install", *oldest, "--requirements", ROOT / "pyproject.toml")
    place.uv("install", "--no-deps", built("*.whl"))

    assert place.code("import numpy; print(numpy.__version__)").startswith("1.")
    assert smoke(place, "--server") == digest


@pytest.mark.parametrize("source", ["sdist", "git"])
def test_pip_builds_it_from(source, tmp_path, digest):
    """From git, that is the last commit."""
    place = Place(tmp_path, sys.executable)
    # The builds share their dependencies, and mustn't share more.
    output("cargo", "clean", "--release", *(f"-penliven-{it}" for it in CRATES), cwd=ROOT)

    wanted = built("*.tar.gz") if source == "sdist" else f"git+{ROOT.as_uri()}"
    place.pip_install("--no-cache-dir", wanted, cwd=tmp_path)

    assert smoke(place) == digest
