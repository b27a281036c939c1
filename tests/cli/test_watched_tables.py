"""A scene file's recipes and minds under `enliven check` and `enliven serve --watch`."""

import json
import time

import pytest
from servers import Server

CLINIC = """\
skills:
  bandage:
    description: Dress another being's wounds.
    arguments: {targetId: being}
    steps:
      - go: {to: target, within: 1}
      - do: use
      - change: {of: target, needs: {health: 20}}
minds:
  medic: medic.yaml
beings:
  Ida: {at: [-50, 0], mind: medic}
  Tom: {at: [-45, 0], needs: {health: 10}}
  Eve: {at: [50, 0], mind: medic}
  Kit: {at: [55, 0], needs: {health: 10}}
"""
MEDIC = "options:\n  - {for: beings, when: target.health < 20, do: bandage}\n"
MEDICS = ["Ida", "Eve"]
GAME = """
from enliven import Game
from enliven.skills import recipe

nap = recipe("nap", description="The game's own.", steps=[{"wait": 1}])
game = Game("clinic.yaml", skills=[nap])
"""


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came to that"
        time.sleep(0.05)
    return found


def faults(server):
    return server.http.get("/v1/status").json()["faults"]


def healths(server, ticks):
    server.http.post("/v1/step", json={"ticks": ticks}).raise_for_status()
    return [server.http.get(f"/v1/beings/{it}").json()["needs"]["health"] for it in ("Tom", "Kit")]


@pytest.fixture
def files(write):
    return write(CLINIC, "clinic.yaml"), write(MEDIC, "medic.yaml")


@pytest.mark.parametrize("zones", [[], ["--zones", 2]])
@pytest.mark.slow
def test_recipes_and_minds_reload_while_watched_and_at_the_next_start(files, tmp_path, zones):
    clinic, medic = files
    arguments = [clinic, "--lockstep", "--data", tmp_path / "game", "--watch", *zones]
    with Server(*arguments) as server:
        assert healths(server, 20) == [10, 10]
        assert server.http.get("/v1/beings/Ida").json()["skill"] == "bandage"
        clinic.write_text(CLINIC.replace("health: 20", "health: 30"))
        until(lambda: 'reloaded the skill "bandage"' in server.log)
        assert [server.http.get(f"/v1/beings/{it}").json()["skill"] for it in MEDICS] == [None] * 2
        assert healths(server, 200) == [40, 40]

        medic.write_text(MEDIC.replace("bandage", "bandgae"))
        assert "medic.yaml:2: error" in "".join(until(lambda: faults(server))["clinic.yaml"])
        assert 'Did you mean "bandage"?' in server.log
        server.http.patch("/v1/beings/Tom", json={"needs": {"health": 11}})
        assert healths(server, 500) == [41, 40]

        medic.write_text(MEDIC.replace("20", "50"))
        until(lambda: 'reloaded the mind "medic"' in server.log and not faults(server))
        assert healths(server, 500) == [71, 70]
        digest = server.http.get("/v1/digest").json()

    with Server(*arguments) as server:
        assert (server.http.get("/v1/digest").json(), "reloaded" in server.log) == (digest, False)
    medic.write_text(MEDIC.replace("20", "75"))

    with Server(*(it for it in arguments if it != "--watch")) as server:
        assert healths(server, 500) == [100, 100]
    medic.write_text("options: [{do: 3}]")

    with Server(*arguments) as server:
        assert list(faults(server)) == ["clinic.yaml"]
        assert "medic.yaml:1: error" in server.log
        medic.write_text(MEDIC)
        until(lambda: not faults(server))


@pytest.mark.slow
def test_a_games_file_is_watched_and_its_own_skills_still_win(files, write, tmp_path):
    write(GAME, "watched_game.py")
    with Server("watched_game:game", "--lockstep", "--watch", cwd=tmp_path) as server:
        nap = "skills:\n  Nap: {description: The file's., steps: [wait: 9]}\n"
        files[0].write_text(CLINIC.replace("health: 20", "health: 5").replace("skills:\n", nap))
        until(lambda: "reloaded" in server.log)

        assert healths(server, 600) == [20, 20]
        assert "The game's own." in server.http.get("/v1/beings/Ida/skills").text


@pytest.mark.slow
def test_an_edit_waits_for_a_vessel_that_has_faults(files, write):
    base, scene = write("extends: humanoid", "base.yaml"), CLINIC + "  Bo: {vessel: bo.yaml}\n"
    write("extends: base.yaml", "bo.yaml")
    files[0].write_text(scene)
    with Server(files[0], "--lockstep", "--watch") as server:
        base.write_text("extends: humanoid\nflags: {oiled: maybe}")
        files[0].write_text(scene.replace("health: 20", "health: 30"))
        assert list(until(lambda: faults(server))) == ["bo.yaml"]

        base.write_text("extends: humanoid")
        until(lambda: 'reloaded the skill "bandage"' in server.log and not faults(server))


@pytest.mark.parametrize("source", ["clinic.yaml", "checked_game:game"])
def test_check_gives_every_fault_of_recipes_and_minds_with_its_line(
    cli, files, write, tmp_path, monkeypatch, source
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    write(GAME.replace("game = Game", "game = lambda: Game"), "checked_game.py")
    assert cli("check", source, "--strict") == (0, "Checked 1 file: ok\n", "")

    files[0].write_text(CLINIC.replace("within", "witin").replace("health: 20", "helth: 20"))
    files[1].write_text(MEDIC.replace("target.health < 20", "target.health <"))
    status, output, _ = cli("check", source, "--json")

    found = {(it["file"], it["line"], it["severity"]) for it in json.loads(output)["faults"]}
    assert status == 1
    assert found == {
        ("clinic.yaml", 6, "error"),
        ("clinic.yaml", 8, "warning"),
        ("clinic.yaml", 10, "error"),
        ("medic.yaml", 2, "error"),
    }
