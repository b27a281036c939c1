"""One client's connection: its requests, its answers, and its way to a zone if there is one."""

import asyncio
import logging
import math
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from enliven._codes import Outcome, Reason
from enliven._errors import ClusterError
from enliven._memory.stores.store import MemoirError
from enliven._protocol import commands, frames, questions
from enliven._protocol.frames import HEADER_SIZE, MOST_IN_FLIGHT, VERSION, Close
from enliven._protocol.limits import Refused, parsed
from enliven._server.websocket import requests
from enliven._server.websocket.encoding import Data, Format, Message, Outbox, message
from enliven._server.websocket.hub import Hub
from enliven._server.websocket.needs import WantedNeeds
from enliven._server.websocket.requests import RequestId
from enliven._server.websocket.subscriptions import Everyone, Interest, Listed, Named, Region
from enliven._session import machines, operations
from enliven._session.backend import Backend, DiskError
from enliven._session.host import Host, refusing

_OUTCOMES, _REASONS = [it.value for it in Outcome], [*(it.value for it in Reason), None]

_CLOSING_SECONDS, _NEEDS_SECONDS = 10, 0.1
_JSON = re.compile(rb"\s*\{")
_MOST_QUEUED = 64
_ZONE_RESTART = 1012, "The zone is being restarted."
_ZONE_ERRORS = ClusterError, DiskError, MemoirError, Refused

_Closing = tuple[int, str]
"""A code and a reason."""

_log = logging.getLogger("enliven")


class Client(NamedTuple):
    """What a connection needs to know of its client."""

    max_message: int
    read_only: bool = False
    is_redacted: bool = False
    """It isn't shown what beings note and recall."""
    spend: Callable[[], bool] | None = None
    """Counts a message against its rate limit, and returns whether that allows it."""


class Transport(Protocol):
    """The way to a client: its WebSocket, or in a zone the queues that lead there."""

    async def receive(self) -> Data | None:
        """`None` once the client has gone."""

    async def send(self, data: Data) -> None:
        """Raises `ConnectionError` once the client has gone."""

    async def close(self, code: int, reason: str) -> None: ...


class RequestHandler:
    """Carries out one client's requests, and makes their answers."""

    def __init__(self, hub: Hub, outbox: Outbox, client: Client) -> None:
        self._hub, self._host, self._session, self._outbox = hub, hub.host, hub.host.session, outbox
        self._client = client

    async def answer(self, data: str | bytes, is_packed: bool) -> tuple[RequestId, Message]:
        """The answer mustn't be sent until what has been submitted is committed."""
        id: RequestId = None
        try:
            is_allowed = self._client.spend is None or self._client.spend()
            if is_packed and isinstance(data, bytes):
                id = (header := frames.Header.of(data)).id
                _check_rate(is_allowed)
                return id, self._packed(header, data)
            id = requests.id_in(request := parsed(data, "message"))
            _check_rate(is_allowed)
            return id, await self._json(requests.parse(request))
        except Refused as refused:
            return id, self.refusal(id, refused)
        except Exception:
            _log.exception("a request on a socket raised")
            return id, self.refusal(id, Refused(500, "internal", "The server's log says why."))

    def refusal(self, id: RequestId, refused: Refused) -> Message:
        self._hub.totals["refusals"] += 1
        return message("error", id=id, status=refused.status, **refused.data())

    def _check_writer(self) -> None:
        if self._client.read_only:
            raise Refused(403, "read_only", "This token may only subscribe, and read the map.")

    def _packed(self, header: frames.Header, frame: bytes) -> Message:
        self._check_writer()
        with refusing():
            frames.check_request(header, len(frame))
            if header.type == frames.Type.WRITES:
                need, blob = frames.read_writes(header, frame)
                write = commands.WriteNeeds.of(need=need, adds=bool(header.flags), blob=blob)
                return message("done", id=header.id, result=self._host.submit(write, header.key))
        if header.type == frames.Type.POSITIONS:
            ids, points = frames.read_positions(header, frame)
            moves = list(zip(ids.tolist(), points.tolist(), strict=True))
            self._host.submit(commands.Positions.of(moves=moves), header.key)
            return message("done", id=header.id, result=None)
        blob = frame[frames.HEADER_SIZE :]
        columns = self._host.submit(
            commands.ProposeMany.of(count=header.rows, blob=blob), header.key
        )
        tick, cursor = self._session.engine.core.tick(), self._session.feed.cursor
        return Message(frames.verdicts(header.id, tick, cursor, columns))

    async def _json(self, request: requests.Request) -> Message:
        id, key, body = request
        if isinstance(body, requests.Subscribe):
            return message("done", id=id, result=await self._subscribe(body))
        if isinstance(body, questions.Area):
            part = await self._host.query(0, operations.map_part, dict(body))
            return message("done", id=id, result=part)
        self._check_writer()
        if isinstance(body, questions.Way):
            path = await self._host.query(0, operations.path, dict(body))
            return message("done", id=id, result=path)
        if isinstance(body, requests.Propose):
            tick = self._session.engine.core.tick()
            return message("verdicts", id=id, tick=tick, verdicts=self._propose(body, key))
        if isinstance(body, requests.Fire):
            fired = self._host.change(
                0, machines.fire, key, body.being, body.player, body.condition
            )
            return message("done", id=id, result=await fired)
        if isinstance(body, commands.Steps):
            # A client that hangs up mustn't leave ticks owed.
            reached = await asyncio.shield(self._host.step(body.ticks, body.settle, key))
            return message("done", id=id, result=reached)
        result = self._host.submit(_command(body), key)
        if isinstance(body, commands.SpawnMany):
            result = {"ids": np.frombuffer(result, "<i8").tolist()}
        return message("done", id=id, result=result)

    def _propose(self, request: requests.Propose, key: str | None) -> list[dict[str, Any]]:
        engine, proposals = self._session.engine, request.proposals
        codes = {name: code for code, name in enumerate(engine.world.state_names)}

        def id_of(being: str | int) -> int:
            if isinstance(being, int):
                return being
            return engine.actors[being].id if being in engine.actors else -1

        columns = [
            np.array([id_of(it.being) for it in proposals], "<i8"),
            np.array([it.duration or 0 for it in proposals], "<f4"),
            np.array([codes.get(it.state, -1) for it in proposals], "<i2"),
        ]
        blob = b"".join(it.tobytes() for it in columns)
        command = commands.ProposeMany.of(count=len(proposals), blob=blob)
        answer = self._host.submit(command, key, request.model_dump() if key else None)
        waits, outcomes, reasons = (it.tolist() for it in frames.read_verdicts(answer, 0))
        return [
            {
                "outcome": _OUTCOMES[outcome],
                "reason": _REASONS[reason],
                "wait": None if math.isnan(wait) else round(wait, 3),
            }
            for wait, outcome, reason in zip(waits, outcomes, reasons, strict=True)
        ]

    async def _subscribe(self, it: requests.Subscribe) -> dict[str, Any]:
        session = self._session
        beings, region = it.beings, it.region
        if beings is not None and region is not None:
            # Unity's serialiser writes the one that isn't set as empty.
            beings, region = beings or None, region if region.radius else None
        if (beings in (None, "")) == (region is None):
            raise Refused(422, "invalid", 'A subscription has either "beings" or "region".')

        def interest() -> Interest:
            if region is not None:
                return Region(session, region.x, region.y, region.radius)
            if isinstance(beings, list):
                return Listed(session, beings)
            return Everyone(session) if beings == "all" else Named(session)

        cursor = it.cursor if it.game in (None, session.id) else None
        format = Format(it.format == "packed", self._client.max_message, self._client.is_redacted)
        needs = WantedNeeds([*dict.fromkeys(it.needs or ())], it.needs_interval or _NEEDS_SECONDS)
        heartbeat = it.heartbeat or requests.HEARTBEAT_SECONDS
        resumed = await self._hub.subscribe(
            self._outbox, interest, format, cursor, needs, heartbeat
        )
        unknown = session.unknown_needs(needs.names)
        return {"resumed": resumed} | ({"unknown_needs": unknown} if unknown else {})


def _command(body: object) -> commands.Command:
    match body:
        case requests.DespawnMany():
            return commands.DespawnMany.of(blob=np.array(body.ids, "<i8").tobytes())
        case requests.Positions():
            return commands.Positions.of(moves=[(it.being, it.position) for it in body.moves])
        case requests.Batch():
            return body.command.of(**vars(body))
        case requests.UpdateThing():
            changes = body.model_dump(exclude_unset=True, exclude={"name"})
            return commands.UpdateThing.of(name=body.name, changes=changes)
        case commands.Call():
            body.player = body.player or None  # Unity's serialiser writes unset text as empty.
    assert isinstance(body, commands.Command)
    return body


def _check_rate(is_allowed: bool) -> None:
    if not is_allowed:
        raise Refused(429, "rate", "Too many messages in a second: send fewer, larger batches.")


class Connection:
    """One socket: a task that reads, one that waits for the disk, and one that writes."""

    def __init__(self, hub: Hub, transport: Transport, client: Client) -> None:
        self._hub, self._transport, self._read_only = hub, transport, client.read_only
        self._outbox = Outbox(hub.host.limits.backlog, client.max_message)
        self._handler = RequestHandler(hub, self._outbox, client)
        self._uncommitted = asyncio.Queue[tuple[RequestId, Message]]()
        self._unsent = self._unsent_bytes = 0
        """Answers that have yet to be sent."""
        self._has_room = asyncio.Event()

    async def serve(self) -> None:
        hub, outbox = self._hub, self._outbox
        hub.join(outbox, self._read_only)
        reader, committer, writer = tasks = [
            asyncio.create_task(it) for it in (self._read(), self._commit(), self._write())
        ]
        try:
            endings: list[asyncio.Future[Any]] = [*tasks, outbox.closing]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            if outbox.closing.done():
                hub.totals["dropped_clients"] += outbox.closing.result()[0] == Close.TOO_SLOW
                reader.cancel()
                committer.cancel()
                # One that has stopped reading can't be told either.
                await asyncio.wait([writer], timeout=_CLOSING_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
            hub.leave(outbox)
        for task in tasks:
            if task.done() and not task.cancelled():
                task.result()

    async def _read(self) -> None:
        hub = self._hub
        while True:
            while (
                self._unsent >= MOST_IN_FLIGHT or self._unsent_bytes > hub.host.limits.backlog // 2
            ):
                self._has_room.clear()
                await self._has_room.wait()
            if (data := await self._transport.receive()) is None:
                return
            await hub.time_slice.turn()
            hub.totals["received_messages"] += 1
            # Godot sends JSON in binary messages, unless it is told otherwise.
            is_packed = isinstance(data, bytes) and not _JSON.match(data)
            if is_packed and (len(data) < HEADER_SIZE or data[0] != VERSION):
                await self._uncommitted.join()
                reason = (
                    f"A packed frame has a header of {HEADER_SIZE} bytes, of version {VERSION}."
                )
                return self._outbox.close(Close.BAD_FRAME, reason)
            id, answer = await self._handler.answer(data, is_packed)
            self._unsent, self._unsent_bytes = self._unsent + 1, self._unsent_bytes + answer.size
            answer.on_sent = partial(self._on_sent, answer.size)
            self._uncommitted.put_nowait((id, answer))

    def _on_sent(self, size: int) -> None:
        self._unsent, self._unsent_bytes = self._unsent - 1, self._unsent_bytes - size
        self._has_room.set()

    async def _commit(self) -> None:
        hub, waiting = self._hub, self._uncommitted
        while True:
            group = [await waiting.get()]
            group += [waiting.get_nowait() for _ in range(waiting.qsize())]
            answers = [it for _, it in group]
            try:
                if not self._read_only:
                    await hub.host.committed()
            except Refused as refused:
                answers = [self._handler.refusal(id, refused) for id, _ in group]
                for refusal, (_, answer) in zip(answers, group, strict=True):
                    refusal.on_sent = answer.on_sent
            if not hub.host.clock.is_running:
                hub.catch_up(self._outbox)
            hub.send_names()
            for answer in answers:
                self._outbox.put([answer])
                waiting.task_done()

    async def _write(self) -> None:
        hub, send = self._hub, self._transport.send
        with suppress(ConnectionError):
            while (message := await self._outbox.get()) is not None:
                await hub.time_slice.turn()
                for data in message.data():
                    await send(data)
                    hub.totals["sent_messages"] += 1
                    hub.totals["sent_bytes"] += len(data)
                if message.on_sent is not None:
                    message.on_sent()
            await self._transport.close(*self._outbox.closing.result())


class _QueueTransport:
    """A socket's end inside a zone. Queries from the server fill and empty it."""

    def __init__(self) -> None:
        self.incoming = asyncio.Queue[Data](_MOST_QUEUED)
        self.outgoing = asyncio.Queue[Data | _Closing](_MOST_QUEUED)
        self.task: asyncio.Task[None]

    async def receive(self) -> Data:
        return await self.incoming.get()

    async def send(self, data: Data) -> None:
        await self.outgoing.put(data)

    async def close(self, code: int, reason: str) -> None:
        await self.outgoing.put((code, reason))

    def end(self) -> None:
        """Releases any query that is waiting on it."""
        while not self.incoming.empty():
            self.incoming.get_nowait()
        while self.outgoing.full():
            self.outgoing.get_nowait()
        self.outgoing.put_nowait(_ZONE_RESTART)


_FORWARDED = WeakKeyDictionary[Host, dict[str, _QueueTransport]]()
"""Each zone's sockets, by id."""


async def _open(host: Host, id: str, client: Client) -> None:
    _FORWARDED.setdefault(host, {})[id] = transport = _QueueTransport()

    async def serve() -> None:
        try:
            await Connection(Hub.of(host), transport, client).serve()
        except Exception:
            _log.exception("a socket failed")
        await transport.close(*_ZONE_RESTART)

    transport.task = host.start_task(serve())
    transport.task.add_done_callback(lambda it: transport.end() if it.cancelled() else None)


async def _put(host: Host, id: str, data: Data) -> None:
    if transport := _FORWARDED.get(host, {}).get(id):
        await transport.incoming.put(data)


async def _take(host: Host, id: str) -> list[Data | _Closing]:
    """Waits for what the socket has to send."""
    if (transport := _FORWARDED.get(host, {}).get(id)) is None:
        return [_ZONE_RESTART]
    first, waiting = await transport.outgoing.get(), transport.outgoing
    return [first, *(waiting.get_nowait() for _ in range(waiting.qsize()))]


async def _hang_up(host: Host, id: str) -> None:
    if transport := _FORWARDED.get(host, {}).pop(id, None):
        transport.task.cancel()
        transport.end()


async def forward_to_zone(
    backend: Backend, zone: int, transport: Transport, client: Client
) -> None:
    """Passes messages between a client and a `Connection` in the zone, until either closes."""
    id = secrets.token_hex(8)

    async def inward() -> None:
        while (data := await transport.receive()) is not None:
            await backend.query(zone, _put, id, data)

    async def outward() -> None:
        while True:
            for it in await backend.query(zone, _take, id):
                if isinstance(it, tuple):
                    return await transport.close(*it)
                await transport.send(it)

    tasks: list[asyncio.Task[None]] = []
    try:
        await backend.query(zone, _open, id, client)
        tasks += map(asyncio.create_task, (inward(), outward()))
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.gather(*ended)
    except _ZONE_ERRORS:
        await transport.close(*_ZONE_RESTART)
    except ConnectionError:
        pass
    finally:
        for task in tasks:
            task.cancel()
        with suppress(*_ZONE_ERRORS):
            await backend.query(zone, _hang_up, id)
