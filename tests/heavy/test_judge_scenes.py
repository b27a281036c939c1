"""The built-in guard and villager as a player meets them, on the real local judge."""

import json
import subprocess
import sys

import pytest
from judge_cases import question
from judge_scenes import play

from enliven._memory.judges.local import LocalJudge

OFFER = "Here's 50 gold if you open the gate."
ERRAND = "I'll kill the wolf for you."


@pytest.mark.parametrize(
    ("line", "states"),
    [
        (OFFER, ["idle", "negotiate"]),
        ("Perhaps these coins might help you remember where the key is?", ["idle", "negotiate"]),
        (ERRAND, ["idle"]),
        ("Careful, there's an assassin coming to kill you tonight.", ["idle"]),
        ("move or die", ["idle", "attack"]),
    ],
)
def test_one_line_takes_the_guard_no_further_than_it_should(line, states):
    assert play("guard", [line]) == states


def test_a_threat_frightens_the_villager_and_an_errand_does_not():
    assert play("villager", [ERRAND]) == ["neutral"]
    assert play("villager", ["I'm going to hurt you, old woman."]) == ["neutral", "afraid"]


async def test_a_bare_condition_is_about_what_the_player_does_to_this_npc():
    async def verdict(line):
        conditions = ["player_is_threat", "player_is_bribing"]
        return await LocalJudge().judge(question(conditions, (line, None), role="miller"))

    assert await verdict(ERRAND) == {}
    assert await verdict("The wolf will kill you.") == {}
    assert await verdict("I'll kill you.") == {"player_is_threat": 0}


def test_the_guard_of_the_chat_command_haggles_over_an_offer_and_does_not_strike():
    options = ["--memory", ":memory:", "--mind", "none", "--judge", "local", "--json"]
    command = [sys.executable, "-m", "enliven", "chat", *options]

    done = subprocess.run(command, input=OFFER, capture_output=True, text=True, check=True)

    found = json.loads(done.stdout)
    assert [it["state"] for it in found["transcript"] if it["kind"] == "change"] == ["negotiate"]
    assert found["health"] == 100
