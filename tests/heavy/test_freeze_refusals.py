"""What `enliven freeze` refuses before it runs PyInstaller."""

import pytest
from frozen import write_files

TOWN = {"town.yaml": "beings: {ann: {at: [0, 0]}}"}


@pytest.fixture
def refusal(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def refuse(files, *arguments):
        write_files(tmp_path, files)
        status, output, errors = cli("freeze", *arguments)
        assert (status, output) == (1, "")
        left = {it.relative_to(tmp_path).as_posix() for it in tmp_path.rglob("*") if it.is_file()}
        assert left == {*files}
        return errors

    return refuse


def test_a_folder_of_the_users_is_never_replaced(refusal):
    assert "holds notes.txt" in refusal({"out/notes.txt": ""}, "village", "--out", "out")


def test_nor_is_a_frozen_one_with_a_save_in_it(refusal):
    files = {"out/enliven-freeze.txt": "game/a.py\n", "out/game/a.py": "", "out/game/save": ""}

    assert "holds game/save" in refusal(files, "village", "--out", "out")


def test_a_path_that_only_this_machine_has(refusal, tmp_path):
    code = f"from enliven import Game\ngame = Game({str(tmp_path / 'town.yaml')!r})"

    assert "only this machine has" in refusal(TOWN | {"mygame.py": code}, "mygame:game")


def test_a_key_in_the_games_code(refusal):
    code = "from enliven import Game\ngame = Game(judge='gemini', api_key='0123456789abcdef')"

    assert "mygame.py holds a key" in refusal({"mygame.py": code}, "mygame:game")


def test_a_game_that_does_not_load(refusal):
    assert 'there is no module "mygame"' in refusal({}, "mygame:game")
