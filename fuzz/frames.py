"""Any message gets an answer or a refusal from a real server's engine, and never a 500.

An input that begins with a 1 is a packed frame, and any other is text. No socket is opened.
"""

import asyncio
import json
import random
import struct

import numpy as np
from hosts import command, digest_of

from enliven import Vessel
from enliven._protocol import frames
from enliven._protocol.limits import Limits, Refused, parsed
from enliven._scene import scene_file
from enliven._server.websocket import requests
from enliven._server.websocket.connection import Client, RequestHandler
from enliven._server.websocket.encoding import Outbox
from enliven._server.websocket.hub import Hub
from enliven._session.host import hosting
from enliven._session.setup import Setup
from fuzz.edits import Bases
from fuzz.watching import raising_what_is_logged

WORDS = ["null", "true", "1e999", "-1", "9223372036854775807", "\\ud800", "\\u0000", '"ann"', "[]"]
_LIMITS = Limits(batch=200, beings=300, steps=20)
_REQUESTS = [
    {"type": "subscribe", "id": 1, "beings": ["ann", 1, 3], "cursor": 0, "format": "packed"},
    {"type": "subscribe", "region": {"x": 0, "y": 0, "radius": 9}, "cursor": 2, "game": None},
    {"type": "subscribe", "beings": "all", "cursor": 1},
    {"type": "subscribe", "beings": "named"},
    {"type": "propose", "key": "k", "proposals": [{"being": 0, "state": "walk", "duration": 1}]},
    {"type": "spawn", "vessel": "wolf", "name": "w", "position": [1, 2], "menace": True},
    {"type": "spawn_many", "id": "a", "vessel": "crowd", "count": 3},
    {"type": "despawn", "being": "bob"},
    {"type": "despawn_many", "ids": [1, 2]},
    {"type": "positions", "moves": [{"being": "ann", "position": [1, 2, 3]}]},
    {"type": "report", "being": 0, "arrived": True},
    {"type": "call", "being": "ann", "name": "rest", "arguments": {"durationSec": 1}, "key": "k"},
    {"type": "call", "being": "ann", "name": "moveTo", "arguments": '{"target":[3,4]}'},
    {
        "type": "call",
        "being": "ann",
        "name": "communicate",
        "arguments": {"targetId": "bob", "content": "Hi."},
        "call_id": "c",
    },
    {"type": "subscribe", "beings": "all", "needs": ["health", "hunger"], "needs_interval": 0.5},
    {"type": "subscribe", "beings": ["cy", 1], "needs": ["health"], "format": "packed"},
    {"type": "set_needs", "beings": ["ann", 2], "need": "health", "values": [5, 50.5]},
    {"type": "change_needs", "key": "k", "beings": [0, "cy"], "need": "health", "values": -10},
    {"type": "apply_effect", "beings": ["cy", 4], "effect": "poison", "duration": 0.05},
    {"type": "remove_effect", "beings": ["cy"], "effect": "poison"},
    {
        "type": "update",
        "being": "cy",
        "needs": {"hunger": 3},
        "change": {"health": -1},
        "remove_effects": ["poison"],
        "apply": {"poison": 2},
        "position": [1, 1],
    },
    {"type": "step", "ticks": 2},
]
_BRUTE = Vessel.load(
    {
        "extends": "person",
        "name": "brute",
        "needs": {"health": {"start": 250, "max": 250}},
        "effects": {"poison": {"duration": 6, "rates": {"health": -4}, "stacks": 3}},
    }
)
_BASES = Bases(_REQUESTS)
_LAYOUT = scene_file.load({"beings": {}}, {})
_loop = asyncio.Runner()


def seeds() -> list[bytes]:
    ids = np.arange(3)
    return [
        *(json.dumps(it).encode() for it in _REQUESTS),
        frames.proposals(1, frames.NO_KEY, ids, ids, None),
        frames.proposals(2, b"k" * 16, ids, ids, ids / 2),
        frames.positions(3, frames.NO_KEY, ids[:2], np.ones((2, 2))),
        frames.positions(4, b"k" * 16, ids[:2], np.ones((2, 3))),
        frames.writes(5, frames.NO_KEY, "health", ids, ids * 10, adds=False),
        frames.writes(6, b"k" * 16, "hunger", ids, -ids, adds=True),
    ]


def mutate(data: bytes, rng: random.Random) -> bytes | None:
    if rng.random() < 0.6:
        return None
    if data[:1] == b"\1" and len(data) > frames.HEADER_SIZE:
        odd = rng.choice([float("nan"), float("inf"), -1.0, 1e-45, 3e38, 1e9])
        word = struct.pack(rng.choice(["<f", "<d"]), odd)
        at = rng.randrange(frames.HEADER_SIZE, len(data), 4)
        return (data[:at] + word + data[at + len(word) :])[: len(data)]
    edits = _BASES.mutate(_BASES.mutate(b"", rng), rng)
    return json.dumps(_BASES.edited(edits)[1]).encode()


async def _send(message: str | bytes, game_moves: bool) -> bool:
    setup = Setup(layout=_LAYOUT, is_remote=game_moves)
    async with hosting(setup, limits=_LIMITS, lockstep=True) as host:
        for name in ("ann", "bob"):
            host.submit(command("spawn", {"vessel": "humanoid", "name": name}))
        host.submit(command("spawn_many", {"vessel": "humanoid", "count": 2}))
        host.session.uploaded["brute"] = _BRUTE
        host.submit(command("spawn", {"vessel": "brute", "name": "cy"}))
        host.submit(command("apply_effect", {"beings": ["cy"], "effect": "poison"}))
        hub, outbox = Hub.of(host), Outbox(_LIMITS.backlog, frames.MAX_MESSAGE)
        hub.join(outbox, read_only=False)
        try:
            before = digest_of(host)
            handler = RequestHandler(hub, outbox, Client(frames.MAX_MESSAGE))
            (answer,) = (await handler.answer(message, isinstance(message, bytes)))[1].data()
            is_refused = isinstance(answer, str) and json.loads(answer)["type"] == "error"
            if is_refused:
                assert len(answer) < 4000
                assert digest_of(host) == before
            await host.step(2)
            hub.catch_up(outbox)
        finally:
            hub.leave(outbox)
        outbox.close(1000, "")
        while (waiting := await outbox.get()) is not None:
            for text in (it for it in waiting.data() if isinstance(it, str)):
                json.dumps(json.loads(text.encode()), allow_nan=False)
    return not is_refused


def check(data: bytes) -> bool:
    # The connection closes on a frame with no whole header, and the library on bad UTF-8.
    is_packed = data[:1] == b"\1" and len(data) >= frames.HEADER_SIZE
    message = data if is_packed else data.decode(errors="replace")
    try:
        if isinstance(message, str):  # Most are refused, and need no game made for them.
            requests.id_in(request := parsed(message))
            requests.parse(request)
    except Refused as refused:
        assert 0 < len(refused.message.encode()) < 2000
        return False
    with raising_what_is_logged():
        return _loop.run(_send(message, game_moves=len(data) % 2 == 1))
