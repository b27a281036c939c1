"""Copies a served scene as it is at one moment, without holding up its ticks."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from enliven._core import Written
from enliven._session.session import Session
from enliven._world.envelope import SCENE

_RECORDS_AT_ONCE = 100
_SLICE_SECONDS = 0.001
_FEW = 2_000
"""Beings and things. A scene with no more is hashed in place, in a few milliseconds."""


class Copy(NamedTuple):
    """A scene without its memoir."""

    world: bytes
    data: bytes
    records: Written

    def pack(self, memoir: bytes = b"") -> bytes:
        """A snapshot for `Scene.restore`. It is slow, can be made once, and is for any thread."""
        return SCENE.pack(self.world, self.data, memoir, records=self.records.take())


@asynccontextmanager
async def turn(session: Session) -> AsyncIterator[None]:
    """The engine writes one copy at a time, so each must be begun and finished inside this."""
    async with session.copying:
        try:
            yield
        finally:
            session.engine.native.stop_saving()


async def _records(session: Session) -> Written:
    """As they are when it is called. Ticks and commands go on between its slices."""
    native = session.engine.native
    native.begin_saving()
    ends = time.perf_counter() + _SLICE_SECONDS
    while (written := native.save_some(_RECORDS_AT_ONCE)) is None:
        if time.perf_counter() > ends:
            await asyncio.sleep(0)
            ends = time.perf_counter() + _SLICE_SECONDS
    return written


async def copy(session: Session, *, with_specs: bool = False) -> Copy:
    """Of the scene as it is when this is called, inside a `turn`."""
    return Copy(*session.capture_data(with_specs=with_specs), await _records(session))


async def digest(session: Session) -> tuple[int, str]:
    """A tick, and the scene's digest at that tick."""
    async with turn(session):
        engine = session.engine
        tick = engine.core.tick()
        if len(engine.actors) + len(engine.things) <= _FEW:
            return tick, engine.digest()
        finish, records = engine.digest_later(), await _records(session)
    return tick, await asyncio.to_thread(finish, records)
