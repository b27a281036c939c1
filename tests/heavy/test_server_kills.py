"""Twenty kills at random moments under load lose no acknowledged input, and double none."""

import itertools
import json
import random
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx2
from servers import Server
from stand_in import calls
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from enliven import Scene
from enliven.minds import UtilityMind

KILLS, BATCH = 20, 20
FORM = {"initial": "blank", "states": {"blank": {}, "stamped": {}}}


def notice(n):
    return "/v1/beings/post/notices", {"text": f"Notice {n}."}


def memory(n):
    return "/v1/npcs/post/memories", {"player": "ann", "text": f"Memory {n}."}


def speech(n):
    words = {"targetId": "post", "content": f"Speech {n}."}
    return "/v1/beings/ann/calls", {"name": "communicate", "arguments": words}


def crowd(n):
    return "/v1/crowds", {"vessel": "crowd", "count": 1}


def being(n):
    return "/v1/beings", {"vessel": "wolf", "name": f"wolf {n}", "position": [-900, n % 900]}


class Writer:
    """Sends numbered requests. One whose answer was lost is sent again, with its key."""

    def __init__(self, make):
        self.make, self.acknowledged = make, 0

    def write(self, url, most=None):
        with httpx2.Client(base_url=url, timeout=30, trust_env=False, verify=False) as http:
            for _ in itertools.islice(itertools.count(), most):
                path, body = self.make(self.acknowledged)
                key = {"Idempotency-Key": f"{self.make.__name__} {self.acknowledged}"}
                try:
                    answer = http.post(path, json=body, headers=key)
                except httpx2.TransportError:
                    return
                assert answer.is_success, answer.text
                self.acknowledged += 1


class SocketWriter:
    """Spawns a batch and has it stamped, over and over."""

    acknowledged = 0

    def write(self, url, most=None):
        def ask(type, **fields):
            socket.send(json.dumps({"type": type, "key": f"{type} {self.acknowledged}", **fields}))
            while (answer := json.loads(socket.recv()))["type"] not in ("done", "verdicts"):
                assert answer["type"] != "error", answer
            return answer

        address = f"{url.replace('http', 'ws')}/v1/socket"
        with suppress(WebSocketException, OSError), connect(address, proxy=None) as socket:
            for _ in itertools.islice(itertools.count(), most):
                ids = ask("spawn_many", vessel="form", count=BATCH)["result"]["ids"]
                ask("propose", proposals=[{"being": it, "state": "stamped"} for it in ids])
                self.acknowledged += 1


def test_no_acknowledged_input_is_lost_or_doubled(tmp_path, gemini):
    gemini.respond = lambda it: calls(("reflect", {}), ("wander", {"radius": 4, "durationSec": 1}))
    writers = {it.__name__: Writer(it) for it in (notice, memory, speech, crowd, being)}
    writers["socket"] = SocketWriter()
    options = ["village", "--data", tmp_path, "--snapshot-seconds", 0.5]
    options += ["--mind", gemini.spec, "--budget", 10_000]
    draw = random.Random(1)
    with Server(*options, env=gemini.environment) as server:
        for name, x in (("post", 500), ("ann", 501)):
            body = {"vessel": "humanoid", "name": name, "position": [x, 0]}
            assert server.http.post("/v1/beings", json=body).is_success
        assert server.http.put("/v1/vessels/form", json=FORM).is_success

    with ThreadPoolExecutor(len(writers)) as pool:
        for _ in range(KILLS):
            with Server(*options, env=gemini.environment) as server:
                running = [pool.submit(it.write, server.url) for it in writers.values()]
                time.sleep(draw.uniform(0.05, 1.6))
                server.kill()
                assert "error" not in server.log
            for it in running:
                it.result()

    with Server(*options, env=gemini.environment) as server:
        for it in writers.values():
            it.write(server.url, 1)
        count = {name: it.acknowledged for name, it in writers.items()}
        world = Scene.restore(server.http.get("/v1/snapshot").content, minds=UtilityMind()).world
        assert server.stop() == 0
    with closing(sqlite3.connect(tmp_path / "memoir.db")) as file:
        query = "SELECT text FROM records JOIN scopes ON scope = number WHERE npc = 'post'"
        texts = Counter(it for (it,) in file.execute(f"{query} AND kind = 'episode'"))

    assert min(count.values()) > 5 * KILLS
    assert len(world) == 11 + 2 + count["crowd"] + count["being"] + BATCH * count["socket"]
    assert (world.census()["blank"], world.census()["stamped"]) == (0, BATCH * count["socket"])
    kinds = ("notice", "memory", "speech")
    assert texts == {f"{it.title()} {n}.": 1 for it in kinds for n in range(count[it])}
    assert gemini.count > 0
    print(f"acknowledged: {count}")
