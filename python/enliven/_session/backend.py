"""`Backend`: all that a server's routes need of a game, whether it is one scene or many zones."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar, TypeVarTuple

from enliven._minds.llm.mind import LlmMind
from enliven._protocol import replies
from enliven._protocol.commands import Command
from enliven._protocol.limits import Limits, Refused
from enliven._session import operations
from enliven._session.host import Host
from enliven._session.keys import Idempotency
from enliven._skills.positions import Position, position
from enliven._util.text import quote

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")

Target: TypeAlias = str | int
"""A name, for the zone that has that being or its memories, or else a zone's number."""


class DiskError(OSError):
    """The folder can't be written, and the zones can't go on from memory."""


class ZoneTotals(NamedTuple):
    """Figures for all of a cluster's zones together."""

    tick: int
    beings: list[int]
    """By zone."""
    named: int
    census: dict[str, int]
    behind: float
    lost: float
    trouble: str | None
    crossings: int
    deaths: int


class Backend(Protocol):
    """A running game. `Host` is the one for a single scene, and there every target is that scene.

    A query or a change is an async function of a `Host`, at the top level of a module, such as
    those in `operations`. It reaches a zone as its name, with arguments that are plain data.

    Each method raises `Refused`. With zones it may also raise `ClusterError` or `DiskError`.
    """

    limits: Limits
    failure: asyncio.Future[BaseException]
    """It is set if the server can't go on, and must exit."""
    is_draining: bool
    is_attached: bool
    is_resumed: bool
    zone_count: int | None
    """`None` for a single scene."""
    once: Idempotency

    @property
    def llm(self) -> LlmMind | None:
        """The server's `--mind`."""

    def check_writable(self) -> None: ...

    def fail(self, error: BaseException) -> None: ...

    def zone_of(self, name: str) -> int: ...

    async def do(
        self, command: Command, key: str | None = None, zone: int = 0, *, retries: bool = True
    ) -> Any:
        """Returns its answer, once that is on the disk.

        `zone` is for a command that names no being or thing. Without `retries`, it raises if its
        zone dies first.
        """

    async def query(
        self,
        target: Target,
        query: Callable[[Host, *_Arguments], Awaitable[_T]],
        *arguments: *_Arguments,
    ) -> _T:
        """It mustn't change the game, since it is run again if its zone dies."""

    async def query_all(
        self, query: Callable[[Host, *_Arguments], Awaitable[_T]], *arguments: *_Arguments
    ) -> list[_T]:
        """Each zone's answer, at a moment when no being is between two."""

    async def change(
        self,
        target: Target,
        change: Callable[[Host, str | None, *_Arguments], Awaitable[_T]],
        key: str | None,
        *arguments: *_Arguments,
    ) -> _T:
        """`change` must take effect only once for each key, since it too may be run again."""

    async def change_all(
        self,
        change: Callable[[Host, str | None, *_Arguments], Awaitable[_T]],
        key: str | None,
        *arguments: *_Arguments,
    ) -> list[_T]:
        """In the first zone, and then in the rest unless that one refuses."""

    async def share_places(self, *, everywhere: bool) -> None:
        """Tells the zones in sight of each fixed thing, or else all zones, where it is."""

    async def status(self) -> replies.Status:
        """With no `faults`, and not `read_only`: only the app knows those."""

    async def totals(self) -> ZoneTotals | None:
        """`None` for a single scene."""

    async def digest(self) -> replies.Digest: ...

    async def set_clock(self, paused: bool | None, speed: float | None) -> replies.Clock: ...

    async def step(self, ticks: int, settle: float = 0, key: str | None = None) -> replies.Tick:
        """Makes ticks in lockstep or while paused. Then waits up to `settle` s for models."""

    async def snapshot(self) -> replies.Saved:
        """Makes one on the disk now, if there is one."""

    async def forget(self, player: str, npc: str | None, purge: bool) -> None:
        """With `purge`, nothing of theirs is left in the feed or the folder when it returns."""


async def located(backend: Backend, places: Iterable[Any]) -> list[Position]:
    """The position of each, which may be the name of a being or a thing in any zone."""

    async def locate(name: str) -> Position:
        for it in filter(None, await backend.query_all(operations.position_of, name)):
            return it
        raise Refused(404, "not_found", f"The scene has no being or thing {quote(name)}.")

    return [await locate(it) if isinstance(it, str) else position(it) for it in places]
