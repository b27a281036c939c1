"""A frozen server, moved to another folder, with no Python on the PATH and its source gone."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from dotnet import Program
from frozen import FILES, freeze, running, write_files
from stand_in import StandIn

UNUSED = {"server/notes.txt": "unused", "server/tool.py": "import pandas", "server/.env": "A=b"}


@pytest.fixture(scope="module")
def model():
    with StandIn("openai") as server:
        yield server


@pytest.fixture(scope="module")
def program(tmp_path_factory, model):
    project, installed = (tmp_path_factory.mktemp(it) for it in ("project", "installed"))
    write_files(project, FILES | UNUSED | {"server/later/page.md": "Read later."})
    frozen = freeze(project / "server", "mygame:game", "--add", "later", env=model.environment)
    assert frozen["features"] == ["openai"]
    moved = (project / "server/dist/server").rename(installed / "Mý Game")
    shutil.rmtree(project)
    return moved / "enliven-server"


def listing(folder):
    return {it.relative_to(folder).as_posix() for it in folder.rglob("*") if it.is_file()}


def test_it_has_the_files_that_the_game_reads_and_no_others(program):
    assert listing(program.with_name("game")) == {*FILES, "server/later/page.md"}


def test_it_has_only_the_packages_that_the_game_uses_and_their_licences(program):
    from PyInstaller.archive.readers import pkg_archive_contents

    modules = {it.partition(".")[0] for it in pkg_archive_contents(str(program))}
    unused = {"anthropic", "google", "mcp", "onnx", "onnxruntime", "pandas", "psycopg", "pytest"}
    unused |= {"PyInstaller", "numba", "ray", "rich", "scipy", "setuptools", "tkinter"}

    assert {"enliven", "fastapi", "openai"} <= modules
    assert not modules & unused
    licences = {it.partition("/")[0] for it in listing(program.with_name("licenses"))}
    assert {"enliven", "numpy", "openai", "python", "packages.txt"} <= licences
    crates = (program.with_name("licenses") / "enliven/NOTICE-crates.txt").read_text("utf-8")
    assert "\npyo3 v" in crates


def test_it_asks_its_model_and_keeps_its_game_outside_its_folder(program, model, tmp_path):
    shipped = listing(program.parent)
    start = {"cwd": tmp_path, "env": model.environment}

    with running(program, "--data", "save", **start) as (process, http):
        deadline = time.monotonic() + 60
        while http.get("/v1/beings/mira").json()["state"] != "sleep":
            assert time.monotonic() < deadline
            time.sleep(0.1)
        tick = http.get("/v1/status").json()["tick"]
        assert http.get("/static/main.js").status_code == 200
        assert "--with mcp" in http.post("/mcp/mira", json={}).json()["message"]
    assert (process.returncode, model.refused) == (0, [])
    assert "mira" in model.requests[0].prompt

    with running(program, "--data", "save", "--lockstep", **start) as (_, http):
        assert http.get("/v1/status").json()["tick"] >= tick > 0
    assert (tmp_path / "save/snapshot").exists()
    assert listing(program.parent) == shipped


def test_a_csharp_game_that_is_killed_finds_its_save_when_it_restarts(program, model, tmp_path):
    game = Program(tmp_path, [Path(__file__).with_name("FrozenGame.cs")])
    start = {"cwd": tmp_path, "env": model.environment | {"PATH": "", "PYTHONPATH": ""}}

    with game.start(program, "new", **start) as first:
        line = first.stdout.readline()
        assert line, first.stderr.read()
        pid, hero = line.split()
        sidecar, before = psutil.Process(int(pid)), (tmp_path / "save/snapshot").stat()
        first.kill()
        with game.start(program, "load", **start) as second:
            deadline = time.monotonic() + 30
            while (tmp_path / "save/snapshot").stat().st_ino == before.st_ino:
                assert time.monotonic() < deadline
                time.sleep(0.01)
            # The second sidecar can't have written it, since its game is still waiting.
            line = second.stdout.readline()
            assert line, second.stderr.read()
            second.communicate("\n", timeout=30)

    assert (second.returncode, line.split()[1]) == (0, hero)
    with suppress(psutil.NoSuchProcess):
        assert sidecar.status() == psutil.STATUS_ZOMBIE
