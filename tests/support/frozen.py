"""A small game with every kind of file, and a frozen server as a player's machine would run it."""

import json
import subprocess
import sys
from contextlib import contextmanager

import httpx2
from servers import environment

MAP = """<?xml version="1.0"?>
<map orientation="orthogonal" width="4" height="2" tilewidth="10" tileheight="10">
<tileset firstgid="1" source="stone.tsx"/>
<layer name="Collisions" width="4" height="2"><data encoding="csv">0,0,0,1,0,0,0,0</data></layer>
<objectgroup name="Objects"><object id="1" name="apple" gid="1" x="20" y="20"/></objectgroup>
</map>"""
CLIPS = {
    "frames": [{"duration": 250}],
    "meta": {"frameTags": [{"name": "Roar", "from": 0, "to": 0}]},
}
GAME = """
from pathlib import Path

from enliven import Game
from enliven.minds import LlmMind, MemoirMind

print("loading")
HERE = Path(__file__).parent


def on_start(scene):
    scene.data["motto"] = Path("motto.txt").read_text()


def on_events(scene, events):
    from rules.late import count

    count(scene)


minds = {"llm": LlmMind("openai:gpt-6-luna"), "guard": MemoirMind(HERE / "machines/guard.yaml")}
game = Game("town.yaml", minds=minds, judge="openai", on_start=on_start, on_events=on_events)
"""
FILES = {
    "server/mygame.py": GAME,
    "server/rules/late.py": "from . import units\ndef count(scene):\n    units.add(scene)\n",
    "server/rules/units.py": "def add(scene):\n    import wave\n    wave.open\n",
    "server/motto.txt": "Mind the gap.",
    "server/town.yaml": """
map: {file: ../art/town.tmx}
beings:
  mira: {at: [0.5, 0.5], mind: llm}
  orc: {at: [1.5, 0.5], vessel: vessels/orc.yaml}
""",
    "server/vessels/orc.yaml": "extends: base.yaml\nclips: ../../art/orc.json\n",
    "server/vessels/base.yaml": "extends: humanoid\n",
    "server/machines/guard.yaml": "initialState: idle\nstates:\n  idle: {}\n",
    "art/town.tmx": MAP,
    "art/stone.tsx": '<tileset><tile id="0" type="apple"/></tileset>',
    "art/orc.json": json.dumps(CLIPS),
}


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def freeze(folder, *arguments, env=None):
    """What `enliven freeze --json` prints."""
    command = [sys.executable, "-m", "enliven", "freeze", "--json", *map(str, arguments)]
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment(env)))


@contextmanager
def running(program, *arguments, cwd, env=None):
    """Gives the process and an HTTP client. Nothing is on its PATH."""
    command, pipe = [program, "--sidecar", *arguments], subprocess.PIPE
    env = {"PATH": "", "no_proxy": "127.0.0.1", **(env or {})}
    with subprocess.Popen(command, cwd=cwd, env=env, stdin=pipe, stdout=pipe) as process:
        address = json.loads(process.stdout.readline())
        headers = {"authorization": f"Bearer {address['token']}"}
        options = {"timeout": 60, "trust_env": False, "verify": False}
        with httpx2.Client(base_url=address["url"], headers=headers, **options) as http:
            yield process, http
