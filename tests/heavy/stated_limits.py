"""The limits that the docs state. As a program it tries those named, under caps on memory and time.

It prints a line of JSON for each: what came of being at the limit, just over, and far over.
"""

import asyncio
import json
import resource
import select
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from functools import cache, partial
from http.client import HTTPResponse
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from servers import Server
from sockets import opened, proposals
from stand_in import KEY, Reply, StandIn, calls
from tool_chats import chat
from websockets.exceptions import ConnectionClosed, InvalidStatus

from enliven import (
    Dialogue,
    Memoir,
    MemoirFSM,
    ProviderError,
    Scene,
    Vessel,
    VesselError,
    World,
    submit,
)
from enliven._cli.scripts.reader import load_script
from enliven._providers import hosted
from enliven.minds import LlmMind, MemoirMind, ScriptedModel

MOST_BYTES = 4 * 2**30
"""Of address space, most of which threads reserve and never use. Servers inherit it."""
QUICK_SECONDS, SLOW_SECONDS = 20, 180
"""For one attempt."""
LIMITS = {}


class Limit(NamedTuple):
    attempt: Any
    sizes: tuple[int, int, int]
    words: str
    """What a refusal must say."""
    is_slow: bool


class Refusal(Exception):
    """For what is refused in an answer, and not by raising."""


class Overtime(BaseException):
    """Not an `Exception`, which a scene would log and survive."""


def limit(most, far, words, *, is_slow=False, margin=0, name=None):
    """`margin` is for a limit on the wall clock, which can't be met exactly."""

    def add(attempt):
        sizes = most - margin, most + (margin or 1), far
        LIMITS[name or attempt.__name__] = Limit(attempt, sizes, words, is_slow)

    return add


def expect(count, kept):
    """For a limit beyond which the rest is left out."""
    if kept != count:
        raise Refusal(f"kept {kept}.")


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


def entries(section, count):
    names = (f"x{it}" for it in range(count))
    given = {
        "states": lambda: {"a": {}} | {it: {} for it in list(names)[1:]},
        "needs": lambda: {it: {"rate": 1} for it in names},
        "flags": lambda: dict.fromkeys(names, True),
        "reflexes": lambda: [{"when": "safe", "to": "b"}] * count,
    }
    (world := World()).spawn(vessel(**{section: given[section]()}), "it")
    world.advance(100)
    assert len(getattr(World.restore(world.snapshot())["it"].vessel, section)) == count


for section, most in {"states": 1024, "needs": 16, "flags": 32, "reflexes": 64}.items():
    limit(most, 10**5, f"limit of {most}", name=f"{section}_in_a_vessel")(partial(entries, section))


def from_text(text):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "a.yaml")).write_text(f"initial: a\nstates: {{a: {{}}}}\n{text}")
        return Vessel.load(path)


@limit(5, 40, "4 MB")
def doublings_by_alias(count):
    """Of 100,000 bytes, of which 2⁵ copies fit in a file and 2⁶ don't."""
    text = f"&a0 {'x' * 100_000}"
    for it in range(count):
        text = f"&a{it + 1} [{text}, *a{it}]"
    from_text(f"meta: {text}")


@limit(1000, 10**5, "kept 1000.")
def faults_in_a_vessel(count):
    try:
        from_text("".join(f"k{it}: 1\n" for it in range(count)))
    except VesselError as error:
        expect(count, sum("stopped after" not in str(it) for it in error.faults))
    else:
        raise AssertionError("it has no faults")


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


@limit(32_767, 10**5, "32,?767", is_slow=True)
def state_names_in_a_world(count):
    world = World()
    for first in range(0, count, 512):
        states = {f"s{it}": {} for it in range(first, min(first + 512, count))}
        world.spawn(Vessel.load({"initial": f"s{first}", "states": states}, warn=False))
    assert len(world.state_names) == count


@limit(32_767, 10**5, "32,?767")
def cue_names_in_a_world(count):
    world = World()
    for first in range(0, count, 4096):
        cues = {f"c{it}": 0.5 for it in range(first, min(first + 4096, count))}
        world.spawn(vessel({"duration": 1, "cues": cues}))
    assert len(world.cue_names) == count


@limit(104, 10**12, r"advance\(0\)")
def ticks_of_100_000_undelivered_events(ticks):
    """The cap is 10 million, and 4 more for each being."""
    world = World()
    ids = world.spawn_many(vessel({"duration": 0, "next": "b"}), 100_000)
    world.force_many(ids, "b")
    world.advance(0)
    assert len(world.advance(ticks)) == ticks * len(ids)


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


@limit(200, 10**6, "200 notes")
def notes_of_a_being(count):
    scene = Scene()
    scene.spawn("humanoid", "ann")
    for it in range(count):
        if not (result := scene.call("ann", "remember", {"key": f"k{it}", "value": 1}))["accepted"]:
            raise Refusal(result["message"])
        scene.advance()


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


@limit(12, 10**4, "kept 12.")
def steps_in_a_plan(count):
    scene, ended = minded(LlmMind(ScriptedModel([[("plan", {"goal": "More."})] * count]))), 0
    for _ in range(5):
        ended += sum(it.skill == "plan" for it in scene.advance().of_scene)
        scene.settle()
    expect(count, ended)


def replied(reply):
    async def ask(service):
        model = hosted.model("openai", None, api_key=KEY, base_url=service.url, timeout=20)
        try:
            return await model.act(chat())
        finally:
            await model.close()

    with StandIn("openai") as service:
        service.script(reply)
        return asyncio.run(ask(service))


@limit(2**20, 2**28, "too long")
def bytes_in_a_reply(size):
    choice = {"message": {"role": "assistant", "content": "Hm."}, "finish_reason": "stop"}
    assert replied(Reply(json.dumps({"choices": [choice]}).encode().ljust(size))).text == "Hm."


@limit(32, 5000, "kept 32.")
def calls_in_a_reply(count):
    expect(count, len(replied(calls(*[("rest", {})] * count)).calls))


@limit(16_000, 10**6, "it is text")
def characters_of_arguments(count):
    (call,) = replied(calls(("rest", '{"a":"%s"}' % ("x" * (count - 8))))).calls
    if isinstance(call.arguments, str):
        raise Refusal("it is text")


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


def machine(transition=None, **keys):
    way = {"to": "b", "from": []} | (transition or {})
    states = {"a": {"transitions": {"on": way}}, "b": {}}
    return MemoirFSM({"initialState": "a", "states": states} | keys)


@limit(64, 10**5, "limit of 64")
def variables_in_a_machine(count):
    assert len(machine(variables={f"v{it}": 0 for it in range(count)}).variables) == count


@limit(10**9, 10**300, "kept 1000000000.|1,000,000,000")
def size_of_a_variable(number):
    (it := machine({"adds": {"v": number - 1}}, variables={"v": 1})).fire("on")
    expect(number, round(it.variables["v"]))


@limit(1000, 10**6, "1,000")
def characters_in_a_machines_expression(count):
    assert machine({"requires": "1 <".ljust(count - 1) + "2"}).fire("on")


@limit(64, 10**5, "64 machines")
def machines_of_an_npc(count):
    MemoirMind(
        [{"quest": f"q{it}", "initialState": "a", "states": {"a": {}}} for it in range(count)]
    )


@limit(256, 10**9, "kept 256.")
def overdue_timers(count):
    """One more is taken at the present time."""

    async def run():
        now = datetime(2000, 1, 1)
        async with Memoir(":memory:", clock=lambda: now) as memoir:
            await it.evaluate_state("guard", "ann", memoir)
            now += timedelta(seconds=count + 1)
            await it.evaluate_state("guard", "ann", memoir)

    states = {"a": {"transitions": {"on": {"to": "a", "after": "1s", "adds": {"v": 1}}}}}
    it = MemoirFSM({"initialState": "a", "variables": {"v": 0}, "states": states})
    asyncio.run(run())
    expect(count, len(it.decisions) - 1)


@limit(1024, 2000, "kept 1024.", is_slow=True)
def unread_sentences(count):
    lines = ["Go. " * min(100, count - first) for first in range(0, count, 100)]
    scene = Scene()
    scene.spawn("humanoid", "pat", player=True)
    for number, line in enumerate(lines):
        scene.spawn("humanoid", name := f"guard {number}", (1, 0))
        scene.set_mind(name, LlmMind(ScriptedModel([line, ("rest", {})]), fallback=None))
        scene.call("pat", "communicate", {"targetId": name, "content": "Well?"})
        scene.advance()
        scene.settle()
        scene.advance(200)
    expect(count, len(scene.sentences()))


def with_lore(*pages, query="", **audience):
    async def run():
        async with Memoir(":memory:") as memoir:
            for title, text in pages:
                await memoir.set_lore(title, text, **audience)
            return await memoir.npc("n0").recall_lore(query)

    return asyncio.run(run())


@limit(200, 10**8, "200")
def characters_in_a_title(count):
    with_lore(("x" * count, "Text."))


@limit(100_000, 10**8, "100,000")
def characters_in_a_page(count):
    """Marks that open and never close are the worst case for a Markdown reader."""
    with_lore(("Page", ("*a _b [c ![d](e `" * (count // 17 + 1))[:count]))


@limit(1000, 10**6, "1,000")
def npcs_who_know_a_page(count):
    assert with_lore(("Mill", "Odo owns it."), query="Odo", npcs=[f"n{it}" for it in range(count)])


@limit(20_000, 50_000, "20,000", is_slow=True)
def passages_in_a_memoir(count):
    sizes = [min(10_000, count - first) for first in range(0, count, 10_000)]
    with_lore(*((f"Page {number}", "- a\n" * size) for number, size in enumerate(sizes)))


@limit(1000, 10**5, "didn't count")
def characters_in_a_lore_query(count):
    if not with_lore(("Mill", "Odo owns it."), query="Odo".rjust(count, ".")):
        raise Refusal("the last word didn't count")


def talked(*lines, answer="Hm."):
    """Says them all at once, and returns the last reply."""

    async def run():
        model = ScriptedModel(lambda _: answer)
        async with Memoir(":memory:") as memoir, Dialogue(memoir, model=model) as dialogue:
            turns = (dialogue.say("guard", "ann", it) for it in lines)
            return await asyncio.gather(*turns, return_exceptions=True)

    if isinstance(reply := asyncio.run(run())[-1], Exception):
        raise reply
    return reply


@limit(2000, 10**8, "2,000")
def characters_in_a_players_line(count):
    talked("x" * count)


@limit(500, 8000, "kept 500.")
def characters_in_a_models_line(count):
    expect(count, len(talked("Well?", answer="x" * count).text))


@limit(64, 1000, "64")
def turns_of_a_pair_at_once(count):
    talked(*(f"Line {it}." for it in range(count)))


@limit(10_000, 10**5, "limit of 10,000", is_slow=True)
def steps_in_a_script(count):
    with tempfile.TemporaryDirectory() as folder:
        script = {"machine": "guard", "never_says": "gold", "steps": ["Hello."] * count}
        (path := Path(folder, "test.json")).write_text(json.dumps(script))
        assert len(load_script(str(path)).pairs) == count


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


@limit(32, 10**6, "limit of 32")
def facts_from_an_extractor(count):
    def facts(_):
        return ((f"s{it}", "owns", "gold") for it in range(count))

    async def run():
        async with Memoir(":memory:", extractor=facts) as memoir:
            await memoir.npc("guard").save_event("p", "x")
            await memoir.flush()
            expect(count, len(await memoir.npc("guard").facts("p")))

    asyncio.run(run())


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


@cache
def shared(purpose=None):
    """A server with its default limits, which must outlive all that is tried on it."""
    server = _started.enter_context(Server("--lockstep"))

    @_started.callback
    def check():
        assert (server.stop(), server.log) == (0, "")

    return server


def sent(server, method, path, **options):
    if (reply := server.http.request(method, f"/v1/{path}", **options)).is_error:
        raise Refusal(f"{reply.status_code} {reply.text}")
    return reply


def asked(server, type, picture=None, **fields):
    with opened(server, picture, max_size=None) as client:
        client.send(type, **fields)
        return answer_to(client) | {"picture": client.picture}


def answer_to(client):
    while (answer := client.read(60))["type"] not in ("done", "verdicts", "error"):
        pass
    if answer["type"] == "error":
        raise Refusal(f"{answer['status']} {answer['message']}")
    return answer


def in_turn(server, requests):
    """Sends them 32 at a time, and returns the last answer."""
    answer, requests = None, iter(requests)
    with opened(server) as client:
        while batch := list(islice(requests, 32)):
            for it in batch:
                client.send(**it)
            for _ in batch:
                answer = answer_to(client)
            client.heard.clear()
    return answer


HEAD = b"GET /v1/status HTTP/1.1\r\nhost: localhost\r\n"


def dialled(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=10)


def finish(connection, rest):
    """The server may have answered already, and hung up."""
    with suppress(ConnectionError):
        connection.sendall(rest)
    with HTTPResponse(connection) as reply:
        try:
            reply.begin()
        except ConnectionError:
            raise Refusal("it hung up") from None
        body = reply.read().decode()
    if reply.status != 200:
        raise Refusal(f"{reply.status} {body}")


@limit(32 * 2**10, 2**25, "431.*32,768")
def bytes_in_a_head(size):
    with dialled(shared()) as connection:
        finish(connection, (HEAD + b"x: ").ljust(size - 4, b"x") + b"\r\n\r\n")


@limit(100, 50_000, "422.*100 keys")
def keys_in_an_object(count):
    flags = dict.fromkeys((f"k{it}" for it in range(count)), True)
    reply = shared().http.patch("/v1/beings/nobody", json={"flags": flags})
    if reply.status_code != 404:
        raise Refusal(f"{reply.status_code} {reply.text}")


@limit(10, 10**6, "408.*10 s", is_slow=True, margin=2)
def seconds_for_a_request(seconds):
    with dialled(shared()) as connection:
        connection.sendall(HEAD)
        select.select([connection], [], [], seconds)
        finish(connection, b"\r\n")


@limit(75, 10**6, "hung up", is_slow=True, margin=2)
def seconds_idle(seconds):
    with dialled(shared()) as connection:
        finish(connection, HEAD + b"\r\n")
        select.select([connection], [], [], seconds)
        finish(connection, HEAD + b"\r\n")


@limit(1024, 3000, "429.*1,?024|hung up", is_slow=True)
def connections_to_a_server(count):
    with Server("--lockstep") as server, ExitStack() as others:
        for _ in range(count - 1):
            others.enter_context(dialled(server))
        finish(others.enter_context(dialled(server)), HEAD + b"\r\n")


@limit(2**20, 2**25, "413")
def bytes_in_a_body(size):
    headers = {"content-type": "application/json"}
    sent(shared(), "POST", "step", content=b"{}".ljust(size), headers=headers)


# A client that is still sending may be reset before it reads the code.
@limit(2**21, 2**25, "1009|no close frame")
def bytes_in_a_message(size):
    with opened(shared()) as client:
        client.raw.send('{"type":"step"}'.ljust(size))
        answer_to(client)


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


@limit(100_000, 200_000, "413.*100,000")
def packed_proposals(count):
    with opened(shared(), max_size=None) as client:
        client.raw.send(proposals(1, [0] * count, [0] * count))
        assert len(answer_to(client)["verdicts"]) == count


@limit(100_000, 600_000, "413.*100,000")
def beings_in_a_subscription(count):
    asked(shared(), "subscribe", beings=[0] * count)


@limit(100_000, 2**62, "413.*100,000")
def rows_in_a_batch(count):
    assert len(asked(shared(), "spawn_many", vessel="wolf", count=count)["result"]["ids"]) == count


def rows_in_a_message(format, count):
    ids = asked(shared(), "spawn_many", vessel="wolf", count=count)["result"]["ids"]
    with opened(shared(), query="?max_message=2000000", max_size=None) as client:
        client.do("subscribe", beings=ids, format=format)
    assert len(client.picture.beings) == count
    expect(count, max(len(it["beings"]) for it in client.heard if it["type"] == "state"))


for format, most, far in [("json", 500, 20_000), ("packed", 40_000, 100_000)]:
    add = limit(most, far, f"kept {most}.", name=f"rows_in_a_{format}_message")
    add(partial(rows_in_a_message, format))


@limit(100_000, 10**9, "409.*100,000", is_slow=True)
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


@limit(250_000, 1_500_000, "not resumed", is_slow=True)
def events_to_resume_over(count):
    with Server("--lockstep") as server:
        picture = asked(server, "subscribe", beings=[0])["picture"]
        cursor = picture.cursor
        for first in range(0, count, 50_000):
            asked(server, "spawn_many", vessel="crowd", count=min(50_000, count - first))
        answer = asked(server, "subscribe", picture, beings=[0], cursor=cursor)
        assert answer["picture"].cursor == cursor + count
        if not answer["result"]["resumed"]:
            raise Refusal("not resumed")


@limit(20_000, 40_000, "forgotten", is_slow=True)
def keys_that_are_kept(count):
    with Server("--lockstep") as server:
        steps = ({"type": "step", "key": f"k{it % count}"} for it in range(count + 1))
        if in_turn(server, steps)["result"]["tick"] != 1:
            raise Refusal("the first was forgotten")


def populated(count):
    """The limits that use it come in rising order, since it only grows."""
    have = sent(server := shared("named"), "GET", "status").json()["beings"]
    assert have <= count
    spawn = {"type": "spawn", "vessel": "wolf"}
    places = ((it, [it % 400, it // 400]) for it in range(have, count))
    in_turn(server, (spawn | {"name": f"w{it}", "position": at} for it, at in places))
    return server


@limit(2000, 19_000, "kept 2000.", is_slow=True)
def beings_in_a_region(count):
    answer = asked(populated(count), "subscribe", region={"x": 0, "y": 0, "radius": 900})
    expect(count, len(answer["picture"].beings))


@limit(20_000, 90_000, "413.*20,000", is_slow=True)
def named_in_a_subscription(count):
    assert len(asked(populated(count), "subscribe", beings="named")["picture"].beings) == count


@limit(1_000_000, 10**9, "409.*1,000,000", is_slow=True)
def named_in_a_server(count):
    """All but the last are laid out at the start, which is many times as quick."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "pack.yaml")).write_text("beings: {w: {vessel: wolf}}")
        with Server(path, "--beings", first := min(count, 1_000_000) - 1, "--lockstep") as server:
            for it in range(count - first):
                sent(server, "POST", "beings", json={"vessel": "wolf", "name": f"new {it}"})


def _overtime(*_):
    raise Overtime


def outcome(it, size):
    began = time.monotonic()
    signal.alarm(SLOW_SECONDS if it.is_slow else QUICK_SECONDS)
    try:
        it.attempt(size)
        refusal = None
    except (
        *(ValueError, RuntimeError, ProviderError),
        *(Refusal, ConnectionClosed, InvalidStatus),
    ) as error:
        refusal = str(error)[:2000]
    except (Exception, Overtime) as error:
        return {"crash": repr(error)[:500]}
    finally:
        signal.alarm(0)
    return {"refusal": refusal, "seconds": round(time.monotonic() - began, 3)}


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    threading.stack_size(2**20)  # Each socket's client has threads.
    signal.signal(signal.SIGALRM, _overtime)
    with _started:
        for name in sys.argv[1:]:
            it = LIMITS[name]
            results = [outcome(it, size) for size in it.sizes]
            print(json.dumps([name, results]), flush=True)
