"""Tries the enliven that is installed, on any system: `python smoke.py [--server]`.

It needs nothing but enliven, so that the release workflow can run it on each package.
"""

import asyncio
import json
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
import urllib.request
from contextlib import chdir, contextmanager
from pathlib import Path

import enliven

COMMAND = Path(sysconfig.get_path("scripts"), "enliven")
NAME = "Zoë 雪"
if sys.platform == "win32":
    STOP, FLAGS = signal.CTRL_BREAK_EVENT, subprocess.CREATE_NEW_PROCESS_GROUP
else:
    STOP, FLAGS = signal.SIGTERM, 0


def run(*arguments):
    return subprocess.check_output([COMMAND, *arguments], encoding="utf-8", timeout=300)


def village():
    digest = re.search(r"^digest +(\w+)$", run("run", "village"), re.M)[1]
    recorded = json.loads(run("run", "village", "--seconds", "30", "--record", NAME, "--json"))
    assert recorded["digest"] in run("replay", NAME)
    return digest


def text():
    lines = f"initial: {NAME}\r\nstates:\r\n  {NAME}: {{}}\r\n"
    Path("vessel.yaml").write_bytes(lines.encode())
    assert NAME in run("graph", "vessel.yaml")


async def memory():
    path = Path(f"{NAME} #1%.db")
    async with enliven.Memoir(path) as memoir:
        await memoir.npc("guard").save_event("ann", f"{NAME} gave gold.")
    async with enliven.Memoir(path) as memoir:
        found = await memoir.npc("guard").recall("ann", "gold")
        assert [it.text for it in found] == [f"{NAME} gave gold."]
        await memoir.npc("guard").forget("ann", purge=True)
    assert NAME.encode() not in path.read_bytes()
    path.unlink()


@contextmanager
def serving():
    command = [COMMAND, "serve", "village", "--port", "0", "--lockstep", "--data", "game"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, body=None):
        data, kind = body and json.dumps(body).encode(), {"content-type": "application/json"}
        with opener.open(urllib.request.Request(url + path, data, kind), timeout=60) as answer:
            return answer.read()

    with subprocess.Popen(command, stdout=subprocess.PIPE, creationflags=FLAGS) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline().decode())[0]
            yield ask
            process.send_signal(STOP)
            assert process.wait(60) == 0
        finally:
            process.kill()


def server():
    with serving() as ask:
        assert b"<html" in ask("/")
        assert b"import" in ask("/static/main.js")
        ask("/v1/step", {"ticks": 40})
    with serving() as ask:
        assert json.loads(ask("/v1/status"))["tick"] == 40


if __name__ == "__main__":
    assert Path(enliven.__file__).is_relative_to(sys.prefix), "this enliven isn't installed"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        digest = village()
        text()
        asyncio.run(memory())
        if "--server" in sys.argv:
            server()
    print(digest)
