"""`enliven chat` with no key, on the real local judge."""

import json
import subprocess
import sys

import pytest

from enliven import Memoir, MemoirFSM
from enliven._fsm.reader import load_machine_config


def test_the_guard_is_bribed_attacks_calms_down_and_remembers(cli, path, tmp_path):
    def chat(*lines):
        options = ["--memory", path, "--record", tmp_path / "chat.jsonl", "--json"]
        command = [sys.executable, "-m", "enliven", "chat", *options]
        typed = "\n".join(lines)
        done = subprocess.run(command, input=typed, capture_output=True, text=True, check=True)
        assert "loading the local judge" in done.stderr
        found = json.loads(done.stdout)
        return found, [it["state"] for it in found["transcript"] if it["kind"] == "change"]

    _, first = chat("Good evening.", "Here is 50 gold. Look away.")
    found, second = chat("Fine, 100 gold.", "Let my friend in, or I'll kill you.", "/flee")

    assert first + second == ["negotiate", "bribed", "attack", "idle"]
    assert found["health"] < 100
    assert cli("replay", tmp_path / "chat.jsonl")[0] == 0


@pytest.mark.parametrize("name", ["guard", "villager"])
async def test_no_authored_line_is_taken_for_evidence(name):
    async with Memoir(":memory:", judge="local") as memoir:
        npc = memoir.npc(name)
        for state, conduct in load_machine_config(name).behaviours.items():
            for line in conduct.lines:
                await npc.forget("traveller")
                await npc.save_event("traveller", line, speaker=name)
                (machine := MemoirFSM(name)).set_state(state)

                assert await machine.evaluate_state(name, "traveller", memoir) == state, line
