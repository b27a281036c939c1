"""What `enliven freeze` chooses and refuses. tests/heavy has the builds."""

from pathlib import Path

import pytest
from frozen import write_files

from enliven._cli.freezing.files import choose
from enliven._cli.freezing.launcher import _with_absolute_paths
from enliven._cli.freezing.probe import Usage


@pytest.fixture
def chosen(tmp_path, monkeypatch):
    """The files of a project, given those that its game has read."""
    (here := tmp_path / "project").mkdir()
    monkeypatch.chdir(here)

    def choose_of(files, read, *, added=(), allow_secrets=False, **usage):
        write_files(here, files)
        usage = Usage(files={(here / it).resolve() for it in read}, **usage)
        game = choose(usage, map(Path, added), here / "dist", allow_secrets=allow_secrets)
        return {game.relative(it) for it in game.files}, game.imports

    return choose_of


def test_imports_are_followed_into_functions_and_packages(chosen):
    files = {
        "game.py": "def later():\n    from town.shop import price",
        "town/__init__.py": "",
        "town/shop.py": "from . import stock\nfrom .tax import *\nimport decimal",
        "town/stock.py": "import game",
        "town/tax.py": "",
    }

    assert chosen(files | {"town/tool.py": "import pandas"}, ["game.py"]) == ({*files}, {"decimal"})


def test_an_added_folder_comes_without_hidden_files_environments_and_the_output(chosen):
    files = ["lore/a.md", ".env", ".git/HEAD", "venv/pyvenv.cfg", "dist/old", "__pycache__/a.pyc"]

    assert chosen(dict.fromkeys(files, ""), [], added=["."])[0] == {"lore/a.md"}
    with pytest.raises(ValueError, match=r"there is no .*missing"):
        chosen({}, [], added=["missing"])


@pytest.mark.parametrize("name", [".env", "prod.env", "../.config/settings.toml"])
def test_the_machines_own_files_are_left_out_and_named(chosen, capsys, name):
    assert chosen({name: "A=b", "a.yaml": ""}, [name, "a.yaml"])[0] == {"a.yaml"}
    assert f"{Path(name).name} is left out" in capsys.readouterr().err


@pytest.mark.parametrize(
    "secret",
    ["sk-" + "a" * 40, "postgresql://game:pw@db/town", "from-the-environment", "given-as-api-key"],
)
def test_a_file_with_a_secret_is_shipped_only_when_asked(chosen, monkeypatch, secret):
    monkeypatch.setenv("STORE_TOKEN", "from-the-environment")
    game = {"game.py": f"KEY = {secret!r}"}, ["game.py"]

    with pytest.raises(ValueError, match=r"game\.py holds a key") as raised:
        chosen(*game, secrets={"given-as-api-key"})

    assert secret not in str(raised.value)
    assert chosen(*game, secrets={"given-as-api-key"}, allow_secrets=True)[0] == {"game.py"}


def test_a_frozen_server_takes_paths_from_its_callers_folder():
    given = ["--data", "save", "--seed", "1", "--vessel=wolf", "--memory", "postgresql://db/town"]

    assert _with_absolute_paths(given) == [
        *["--seed", "1", f"--data={Path.cwd() / 'save'}"],
        *["--memory=postgresql://db/town", "--vessel=wolf"],
    ]


@pytest.mark.parametrize(
    "options", ["--sidecar --host 127.0.0.1", "--sidecar --port 8000", "--parent 1"]
)
def test_options_that_do_not_go_with_a_sidecar_or_without_one_are_refused(cli, options):
    status, _, errors = cli("serve", *options.split())

    assert status == 2
    assert "sidecar" in errors.splitlines()[-1]
