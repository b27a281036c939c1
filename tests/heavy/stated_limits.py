"""The limits that the docs state. As a program it tries those named, under a cap on memory.

It prints a line of JSON for each: what came of being at the limit, one over, and far over.
"""

import asyncio
import json
import resource
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from servers import Server
from sockets import opened
from websockets.exceptions import ConnectionClosed, InvalidStatus

from enliven import Memoir, MemoirFSM, Scene, Vessel, World, submit
from enliven.minds import LlmMind, MemoirMind, ScriptedModel

MOST_BYTES = 4 * 2**30
"""Of address space, most of which threads reserve and never use."""
LIMITS = {}


class Limit(NamedTuple):
    attempt: Any
    most: int
    far: int
    words: str
    """What a refusal must say."""
    is_slow: bool


class Refusal(Exception):
    """For what is refused in an answer, and not by raising."""


def limit(most, far, words, *, is_slow=False):
    def add(attempt):
        LIMITS[attempt.__name__] = Limit(attempt, most, far, words, is_slow)

    return add


def vessel(state=None, **keys):
    source = {"initial": "a", "states": {"a": {}, "b": state or {}}, "flags": {"safe": True}}
    return Vessel.load(source | keys, warn=False)


def nested(depth):
    data = 0
    for _ in range(depth):
        data = [data]
    return data


@limit(4 * 2**20, 2**36, "4 MB")
def bytes_in_a_file(size):
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "a.yaml")).open("wb") as file:
            file.write(b"initial: a\nstates: {a: {}}\n#".ljust(min(size, 5 * 2**20), b"."))
            file.truncate(size)
        Vessel.load(path)


@limit(32, 10**6, "limit of 32")
def nesting_of_a_condition(depth):
    World().spawn(vessel({"requires": "(" * depth + "safe" + ")" * depth})).propose("b")


@limit(56, 10**4, "nested deeper")
def nesting_of_meta(depth):
    (world := World()).spawn(vessel(meta={"x": nested(depth - 1)}))
    World.restore(world.snapshot())


@limit(30 * 86_400, 10**300, "30 days")
def seconds_in_a_vessel(seconds):
    being = World(1000).spawn(vessel({"duration": f"{seconds}s", "cooldown": seconds}))
    being.propose("b")
    assert being.remaining == seconds


@limit(30 * 86_400, 10**400, "30 days")
def seconds_in_a_proposal(seconds):
    assert World(1000).spawn("humanoid").propose("sleep", duration=seconds)


@limit(10**9, 10**300, "1,000,000,000")
def size_of_a_number(number):
    (world := World(1000)).spawn(vessel(needs={"fear": {"rate": number}}), "it")
    world.advance(10**9)
    assert world["it"].needs["fear"] == 100


@limit(1000, 10**30, "1,000")
def tick_rate(rate):
    World(rate).advance()


@limit(32_767, 10**5, "32,767", is_slow=True)
def state_names_in_a_world(count):
    world = World()
    for first in range(0, count, 512):
        states = {f"s{it}": {} for it in range(first, min(first + 512, count))}
        world.spawn(Vessel.load({"initial": f"s{first}", "states": states}, warn=False))
    assert len(world.state_names) == count


@limit(100, 10**8, "100")
def characters_in_a_name(count):
    Scene().spawn("humanoid", "x" * count)


def called(skill, **arguments):
    scene = Scene()
    scene.spawn("humanoid", "ann")
    scene.spawn("humanoid", "bob")
    if not (result := scene.call("ann", skill, arguments))["accepted"]:
        raise Refusal(result["message"])


@limit(500, 10**8, "500")
def characters_in_a_line(count):
    called("communicate", targetId="bob", content="x" * count)


@limit(2000, 10**8, "2,000")
def characters_in_a_skills_note(count):
    called("remember", key="k", value="x" * (count - 2))


def minded(mind):
    scene = Scene()
    scene.spawn("humanoid", "ann")
    scene.set_mind("ann", mind)
    return scene


@limit(8, 10**6, "errors: 1")
def calls_from_a_mind(count):
    class Eager:
        def decide(self, observation):
            return [("plan", {"goal": "More."})] * count

    scene = minded(Eager())
    assert len(scene.advance().of_scene) in (0, count)
    if scene.errors:
        raise Refusal(f"errors: {scene.errors}")


@limit(12, 10**4, "ran 12")
def steps_in_a_plan(count):
    scene, ended = minded(LlmMind(ScriptedModel([[("plan", {"goal": "More."})] * count]))), 0
    for _ in range(5):
        ended += sum(it.skill == "plan" for it in scene.advance().of_scene)
        scene.settle()
    if ended != count:
        raise Refusal(f"ran {ended}")


@limit(1024, 10**5, "1024|1,024")
def states_in_a_machine(count):
    states = {f"s{it}": {"transitions": {"on": f"s{(it + 1) % count}"}} for it in range(count)}
    MemoirFSM({"initialState": "s0", "states": states})


@limit(64, 10**5, "64")
def transitions_from_a_state(count):
    transitions = {f"c{it}": "a" for it in range(count)}
    MemoirFSM({"initialState": "a", "states": {"a": {"transitions": transitions}}})


@limit(8, 10**5, "8")
def orders_in_a_state(count):
    MemoirMind({"initialState": "a", "states": {"a": {"do": [{"skill": "defend"}] * count}}})


def remembered(work):
    async def run():
        async with Memoir(":memory:") as memoir:
            return await work(memoir.npc("guard"))

    return asyncio.run(run())


@limit(100_000, 10**8, "100,000")
def characters_in_a_memory(count):
    remembered(lambda it: it.save_event("p", "x" * count))


@limit(100_000, 10**8, "100,000")
def characters_in_a_note(count):
    remembered(lambda it: it.set_note("k", "x" * (count - 2)))


@limit(1000, 10**8, "1,000")
def characters_in_an_id(count):
    remembered(lambda it: it.save_event("p" * count, "x"))


@limit(1000, 10**8, "1,000")
def characters_in_a_fact(count):
    remembered(lambda it: it.save_fact("p", "Ida", "owns", "x" * count))


@limit(1000, 10**6, "1,000")
def mentions_in_a_write(count):
    remembered(lambda it: it.save_event("p", "x", mentions=[f"m{n}" for n in range(count)]))


@limit(1000, 10**6, "1,000")
def sources_in_a_write(count):
    async def work(guard):
        await guard.save_insight("p", "y", sources=[await guard.save_event("p", "x")] * count)

    remembered(work)


@limit(256, 10**4, "didn't count")
def words_in_a_query(count):
    async def work(guard):
        await guard.save_event("p", "gold")
        for _ in range(9):
            await guard.save_event("p", "rain")
        query = " ".join([*(f"w{it}" for it in range(count - 1)), "gold"])
        return [it.text for it in await guard.recall("p", query, limit=1)]

    if remembered(work) != ["gold"]:
        raise Refusal("the last word didn't count")


@limit(100_000, 10**6, "unfinished", is_slow=True)
def unfinished_submissions(count):
    futures = []
    try:
        for _ in range(count):
            futures.append(submit(asyncio.sleep(600)))
    finally:
        for it in futures:
            it.cancel()
        time.sleep(5)


_started = ExitStack()
_servers = []


def shared():
    """A server with its default limits. It inherits the cap on memory."""
    if not _servers:
        _servers.append(_started.enter_context(Server("--lockstep")))
    return _servers[0]


def sent(server, method, path, **options):
    if (reply := server.http.request(method, f"/v1/{path}", **options)).is_error:
        raise Refusal(f"{reply.status_code} {reply.text}")
    return reply


def asked(server, type, **fields):
    with opened(server, max_size=None) as socket:
        socket.send(type, **fields)
        while (answer := socket.read(60))["type"] not in ("done", "verdicts", "error"):
            pass
    if answer["type"] == "error":
        raise Refusal(f"{answer['status']} {answer['message']}")
    return answer


@limit(2**20, 2**25, "413")
def bytes_in_a_body(size):
    headers = {"content-type": "application/json"}
    sent(shared(), "POST", "step", content=b"{}".ljust(size), headers=headers)


@limit(2**21, 2**25, "1009|no close frame")
def bytes_in_a_message(size):
    with opened(shared()) as socket:
        socket.raw.send('{"type":"step"}'.ljust(size))
        assert socket.answer()["type"] == "done"


@limit(200, 20_000, "422.*200")
def characters_in_a_key(count):
    sent(shared(), "POST", "step", json={}, headers={"idempotency-key": "k" * count})


@limit(100, 10**9, "422", is_slow=True)
def speed_of_the_clock(speed):
    with Server() as server:
        sent(server, "PATCH", "clock", json={"speed": speed})


@limit(10_000, 50_000, "413.*10,000")
def proposals_as_json(count):
    answer = asked(shared(), "propose", proposals=[{"being": 0, "state": "a"}] * count)
    assert len(answer["verdicts"]) == count


@limit(100_000, 600_000, "413.*100,000")
def beings_in_a_subscription(count):
    asked(shared(), "subscribe", beings=[0] * count)


@limit(100_000, 2**62, "413.*100,000")
def rows_in_a_batch(count):
    assert len(asked(shared(), "spawn_many", vessel="wolf", count=count)["result"]["ids"]) == count


@limit(100_000, 2**62, "409.*100,000", is_slow=True)
def ticks_asked_for(count):
    with Server("--lockstep") as server:
        assert sent(server, "POST", "step", json={"ticks": count}).json()["tick"] == count


@limit(2_000_000, 10**9, "409.*2,000,000", is_slow=True)
def beings_in_a_server(count):
    with Server("--lockstep") as server:
        for first in range(0, count, 100_000):
            crowd = {"vessel": "crowd", "count": min(100_000, count - first)}
            sent(server, "POST", "crowds", json=crowd)


@limit(256, 10**6, "409.*256", is_slow=True)
def vessels_in_a_server(count):
    with Server("--lockstep") as server:
        for it in range(count):
            sent(server, "PUT", f"vessels/v{it}", json={"initial": "a", "states": {"a": {}}})


@limit(256, 10**4, "429", is_slow=True)
def sockets_to_a_server(count):
    with Server("--lockstep") as server, ExitStack() as sockets:
        for _ in range(count):
            sockets.enter_context(opened(server))


@limit(50_000, 2_000_000, "413.*50,000", is_slow=True)
def crowd_as_json(count):
    with Server("crowd", "--beings", count, "--lockstep") as server:
        asked(server, "subscribe", beings="all")


def outcome(attempt, size):
    began = time.monotonic()
    try:
        attempt(size)
        refusal = None
    except (ValueError, RuntimeError, Refusal, ConnectionClosed, InvalidStatus) as error:
        refusal = str(error)[:2000]
    except Exception as error:
        return {"crash": repr(error)[:500]}
    return {"refusal": refusal, "seconds": round(time.monotonic() - began, 3)}


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    with _started:
        for name in sys.argv[1:]:
            it = LIMITS[name]
            results = [outcome(it.attempt, size) for size in (it.most, it.most + 1, it.far)]
            print(json.dumps([name, results]), flush=True)
