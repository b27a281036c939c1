"""What the wheel and the sdist hold."""

import email
import re
import tarfile
import zipfile
from pathlib import Path

import pytest
from places import EXTRAS, OLDEST, ROOT, built, output, tool
from readme_renderer import markdown

import enliven

INFO = f"enliven-{enliven.__version__}.dist-info"


@pytest.fixture(scope="module")
def wheel():
    with zipfile.ZipFile(built("*.whl")) as file:
        return {it: file.read(it) for it in file.namelist()}


@pytest.fixture(scope="module")
def sdist():
    with tarfile.open(built("*.tar.gz")) as file:
        files = filter(tarfile.TarInfo.isfile, file)
        return {it.name.partition("/")[2]: file.extractfile(it).read() for it in files}


def tracked(*folders):
    return set(output("git", "ls-files", *folders, cwd=ROOT).splitlines())


def test_the_wheel_is_the_tracked_package_the_extension_and_its_notices(wheel):
    package = {it.removeprefix("python/") for it in tracked("python")}
    about = ["METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE"]

    assert {"enliven/py.typed", "enliven/_builtin/village.yaml"} < package
    made = [f"enliven/{it}" for it in ("_core.abi3.so", "NOTICE-crates.txt", "NOTICE-rust.html")]
    assert set(wheel) == {*package, *made, *(f"{INFO}/{it}" for it in about)}


def test_the_wheel_has_the_notices_of_the_crates_that_it_links(wheel):
    notices = wheel["enliven/NOTICE-crates.txt"].decode()
    listed = set(re.findall(r"^(\S+) v(\S+): ", notices, re.M))
    with_text = set(re.findall(r"^(\S+) v(\S+), ", notices, re.M))
    # The messages of panics name their source files.
    extension = wheel["enliven/_core.abi3.so"].decode("latin-1")
    linked = set(re.findall(r"registry/src/[^/]+/([\w-]+)-([\d.]+)/src/", extension))

    assert {"pyo3", "serde_json"} < {name for name, _ in linked}
    assert linked <= listed
    assert {name for name, _ in listed - with_text} == {"blake2b_simd"}
    assert re.search(r"^libmimalloc-sys .*/mimalloc/.*\n=+\n[^=]*Microsoft", notices, re.M)


def test_the_sdist_is_the_tracked_sources_and_no_more(sdist):
    top = ["Cargo.lock", "Cargo.toml", "LICENSE", "PKG-INFO", "README.md", "pyproject.toml"]

    assert set(sdist) == {*top, *tracked("python", "rust")}
    assert [it for it in sdist if re.search(r"\.(snapshot|journal|db|bin|so)$", it)] == []


@pytest.mark.parametrize("package", ["wheel", "sdist"])
def test_no_file_names_a_folder_of_the_machine_that_built_it(package, request):
    folders = [ROOT, Path.home(), "/tmp"]
    pattern = b"|".join(re.escape(f"{it}/".encode()) for it in folders)

    files = request.getfixturevalue(package)

    assert [name for name, data in files.items() if re.search(pattern, data)] == []


def test_the_metadata_is_whole_and_its_readme_renders(wheel):
    metadata = email.message_from_string(wheel[f"{INFO}/METADATA"].decode())

    tool("twine", "check", "--strict", built("*.whl"), built("*.tar.gz"))
    assert re.search("<h1.*enliven.*<table>", markdown.render(metadata.get_payload()), re.S)
    assert sorted(metadata.get_all("Provides-Extra")) == EXTRAS
    assert metadata["License-Expression"] == "MIT"


def test_the_extension_keeps_to_the_stable_abi_of_the_oldest_python():
    assert f"-cp3{OLDEST}-abi3-" in built("*.whl").name
    tool("abi3audit", "--strict", built("*.whl"))
