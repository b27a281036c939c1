"""`Dialogue` and `enliven test` in a new process, and on the real local judge."""

import subprocess
import sys

GUARD = """
initialState: wary
variables: {trust: 0}
states:
  wary:
    never_says: [the miller]
    transitions:
      player_offers_gold: {to: confides, requires: player.coin >= 50, takes: {coin: 50}}
  confides:
    knows: [I saw Odo at the mill at midnight.]
    transitions:
      regrets_it: {to: wary, after: 10m, adds: {trust: -3}}
"""
STORY = """
machine: guard.yaml
facts: {player.coin: 0}
steps:
  - {say: Here is 50 gold., state: wary, not_in_prompt: Odo}
  - {say: Good evening., facts: {player.coin: 60}, state: wary, not_in_prompt: Odo}
  - {say: Here is 50 gold., state: confides, in_prompt: Odo, has: {player.coin: 10}}
  - {wait: 10m, state: wary, variables: {trust: -3}}
"""


def test_a_story_is_played_on_the_local_judge_with_no_key(cli, write):
    write(GUARD)

    code, output, _ = cli("test", write(STORY, "story.yaml"), "--strict")

    assert (code, output.splitlines()[-1]) == (0, "Played 1 file: 4 passed"), output


def test_a_dialogue_loads_no_scene_server_or_sdk():
    code = "import sys; from enliven import Dialogue; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)

    ours = ["_game", "_scene.state", "_server", "_session", "_tables", "_minds.dialogue"]
    others = ["anthropic", "google.genai", "onnxruntime", "openai", "psycopg"]
    watched = {*(f"enliven.{it}" for it in ours), *others}
    assert watched.intersection(done.stdout.split()) == {"enliven._minds.dialogue"}
