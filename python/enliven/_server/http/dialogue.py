"""The dialogue route, as JSON and as server-sent events."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from typing import Annotated, cast

from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from pydantic import AfterValidator, Field, StringConstraints

from enliven._minds.llm.conversation import LONGEST_PLAYER_TEXT
from enliven._protocol import replies
from enliven._protocol.commands import Body, Machines, Name, Player
from enliven._protocol.limits import Refused
from enliven._server.http.memories import Id
from enliven._server.http.parsing import Key
from enliven._session import dialogue
from enliven._session.backend import Backend
from enliven._session.host import refusal
from enliven._util.json_data import for_client

_Talking = asyncio.Task[tuple[replies.DialogueReply, list[replies.Sentence]]]

_EVENT_STREAM = "text/event-stream"
_HEADERS = {"cache-control": "no-store", "x-accel-buffering": "no"}
_EVENTS = "With `Accept: text/event-stream`: `sentence` events, and then `reply` or `error`."

_log = logging.getLogger("enliven")


class Line(Body):
    player: Player
    text: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_PLAYER_TEXT)
    ] = Field(examples=["Good evening."])
    machine: Annotated[Machines | None, AfterValidator(lambda it: None if it == "" else it)] = None
    """As for an evaluation. The default is the being's own machines, if it has any."""
    facts: dict[str, float] | None = None
    """What the expressions of `machine` read, such as `player.coin`."""
    id: Name | None = None
    """Whose state `machine` goes on from. By default each distinct machine has its own."""


def _event(name: str, data: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), for_client(data))


def _sentence_events(sent: list[replies.Sentence], now: list[replies.Sentence]) -> bytes:
    """What takes a client from the one line to the other."""
    if now[: len(sent)] == sent:
        return b"".join(_event("sentence", it) for it in now[len(sent) :])
    cancelled = _event("sentence", {"text": "", "emotion": None, "cancelled": True})
    return cancelled + _sentence_events([], now)


async def _events(backend: Backend, npc: str, id: str, talking: _Talking) -> AsyncIterator[bytes]:
    """It raises only before its first item, while the response can still have another status."""
    sent: list[replies.Sentence] = []
    has_begun = False
    try:
        while not talking.done():
            polling = asyncio.create_task(backend.query(npc, dialogue.sentences, id, sent))
            try:
                await asyncio.wait([polling, talking], return_when=asyncio.FIRST_COMPLETED)
            finally:
                polling.cancel()
            if polling.done() and (now := polling.result()) != sent:
                events, sent, has_begun = _sentence_events(sent, now), now, True
                yield events
        reply, whole = talking.result()
    except Exception as error:
        if not has_begun:
            raise
        if (refused := refusal(error)) is None:
            _log.exception("a request failed")
            refused = Refused(500, "internal", "The server failed.")
        yield _event("error", {"status": refused.status, **refused.data()})
        return
    whole = whole or [{"text": reply["text"], "emotion": reply["emotion"]}]
    yield _sentence_events(sent, whole) + _event("reply", reply)


async def _streamed(events: AsyncIterator[bytes]) -> StreamingResponse:
    async def body(first: bytes) -> AsyncIterator[bytes]:
        yield first
        async for it in events:
            yield it

    return StreamingResponse(body(await anext(events)), media_type=_EVENT_STREAM, headers=_HEADERS)


def install(app: FastAPI, backend: Backend) -> None:
    running: set[_Talking] = set()

    def ended(talking: _Talking) -> None:
        running.remove(talking)
        if not talking.cancelled():
            talking.exception()  # Its client may have gone.

    stream = {"description": _EVENTS, "content": {_EVENT_STREAM: {"schema": {"type": "string"}}}}

    @app.post("/v1/npcs/{npc}/dialogue", tags=["dialogue"], responses={200: stream})
    async def say(request: Request, npc: Id, line: Line, key: Key = None) -> replies.DialogueReply:
        """The NPC's answer to a player's line. Neither needs a body, and no tick is needed."""
        id, streams = secrets.token_hex(8), _EVENT_STREAM in request.headers.get("accept", "")
        # The turn goes on if its client hangs up, so that a repeat finds its answer.
        turn = backend.change(npc, dialogue.talk, key, npc, dict(line), id, streams)
        running.add(talking := asyncio.create_task(turn))
        talking.add_done_callback(ended)
        if streams:
            return cast(replies.DialogueReply, await _streamed(_events(backend, npc, id, talking)))
        return (await asyncio.shield(talking))[0]
