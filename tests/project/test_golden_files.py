"""Each stored format has a file that its version wrote, and a test that still reads it."""

import hashlib
import json

import pytest
from folders import DATA, GOLDEN, TESTS

from enliven import MemoirFSM, Vessel, World
from enliven._config.values import VESSEL_FORMAT
from enliven._fsm import memoir_fsm as fsm
from enliven._memory.stores import sqlite
from enliven._protocol import frames
from enliven._session import recording
from enliven._storage import folder, journal
from enliven._vessel.vessel import source_of, stored_vessel
from enliven._world.envelope import BEING, SCENE, ZONE


def config_of(machine):
    return json.loads(json.loads(machine.snapshot())["config"])


def postgres_version():
    from enliven._memory.stores.postgres.schema import MIGRATIONS

    return len(MIGRATIONS)


# A name has the version that is written today, so raising one asks for a new golden file.
FORMATS = {
    "vessel with nothing new": lambda: {1: "villager.yaml"}[Vessel.load("humanoid").format],
    "vessel": lambda: f"vessel-{VESSEL_FORMAT}",
    "scene file": lambda: "camp.yaml",
    "MemoirFSM config": lambda: f"machine-{config_of(MemoirFSM('guard'))['format']}.yaml",
    "MemoirFSM snapshot": lambda: f"machine-{fsm._VERSION}.json",
    "world": lambda: f"world-{int.from_bytes(World().snapshot()[8:12], 'little')}.snapshot",
    "scene": lambda: f"scene-{SCENE.version}.snapshot",
    "scene with an LLM mind": lambda: f"llm-{SCENE.version}.snapshot",
    "being": lambda: f"being-{BEING.version}.bin",
    "journal": lambda: f"village-{recording.VERSION}.journal",
    "journal with an LLM mind": lambda: f"llm-{recording.VERSION}.journal",
    "memoir in SQLite": lambda: f"memoir-{sqlite.VERSION}.db",
    "memoir in PostgreSQL": lambda: f"memoir-{postgres_version()}.sql",
    "server folder": lambda: f"server-{max(folder.VERSION, journal.VERSION)}",
    "cluster folder": lambda: f"cluster-{max(folder.VERSION, journal.VERSION, ZONE.version)}",
    "socket frames": lambda: f"frames-{frames.VERSION}.json",
}


@pytest.mark.parametrize(
    "stored",
    [pytest.param(it, marks=[pytest.mark.postgres] * ("PostgreSQL" in it)) for it in FORMATS],
)
def test_a_stored_format_has_a_golden_file_that_a_test_reads(stored):
    name = FORMATS[stored]()

    assert (GOLDEN / name).exists()
    assert any(f'/ "{name}"' in it.read_text("utf-8") for it in TESTS.rglob("test_*.py"))


def test_no_file_that_a_release_wrote_has_changed():
    def checksum(name):  # Git may have changed a text file's line endings.
        return hashlib.sha256((GOLDEN / name).read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]

    released = json.loads((DATA / "released.json").read_bytes())

    assert {name: checksum(name) for name in released} == released


def test_the_golden_vessel_still_means_the_same_with_its_base_and_its_clips():
    brute = Vessel.load(GOLDEN / "vessel-2" / "brute.yaml")
    stored = json.loads((GOLDEN / "vessel-2" / "stored.json").read_bytes())

    assert source_of(brute) == json.dumps(stored, separators=(",", ":"))
    assert stored_vessel(stored) == brute
    assert (brute.format, brute.states["slash"].cues) == (2, {"strike": 0.35})


def test_the_golden_machine_config_still_means_the_same():
    def to(state, description=None):
        return {"to": state, "description": description}

    config = config_of(MemoirFSM(GOLDEN / "machine-1.yaml"))

    assert config["initialState"] == "idle"
    assert config["states"] == {
        "idle": {
            "transitions": {
                "player_is_bribing": to("negotiate"),
                "player_is_threat": to("attack", "The player threatens the guard."),
            },
            "skills": ["communicate", "gesture"],
            "lines": ["Move along, $player."],
        },
        "negotiate": {
            "transitions": {"bribe_accepted": to("idle")},
            "do": [{"skill": "approach", "targetId": "$player"}],
            "repeat": False,
            "hint": "Take no less than 80 gold.",
        },
        "attack": {
            "transitions": {},
            "do": [
                {"skill": "express", "type": "angry"},
                {"skill": "attack", "targetId": "$player"},
            ],
        },
    }
