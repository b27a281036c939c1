"""`DialogueStream`: a reply, sentence by sentence."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Self

from enliven._minds.dialogue.replies import DialogueReply, Piece


class DialogueStream:
    """Iterate over it for the pieces. When they have ended, `reply` is the whole.

    The turn begins with the first iteration, and never waits for its reader. Closing the stream,
    dropping it or cancelling its reader cancels the turn.
    """

    def __init__(
        self,
        answer: Callable[[Callable[[Piece], None]], Awaitable[None]],
        finish: Callable[[], Awaitable[DialogueReply]],
        if_unread: Callable[[], None],
    ) -> None:
        # The generator mustn't refer to this object, or dropping that wouldn't close it at once.
        self._replies: list[DialogueReply] = []
        self._pieces = _pieces(answer, finish, self._replies)
        self._if_unread = weakref.finalize(self, if_unread)
        self._if_unread.atexit = False

    @property
    def reply(self) -> DialogueReply:
        if not self._replies:
            raise RuntimeError("a stream has a reply only once it has been read to its end")
        self._if_unread.detach()
        return self._replies[0]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Piece:
        return await anext(self._pieces)

    async def aclose(self) -> None:
        await self._pieces.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


async def _pieces(
    answer: Callable[[Callable[[Piece], None]], Awaitable[None]],
    finish: Callable[[], Awaitable[DialogueReply]],
    replies: list[DialogueReply],
) -> AsyncGenerator[Piece, None]:
    # The length of a line bounds the queue.
    queue: asyncio.Queue[Piece | None] = asyncio.Queue()
    task = asyncio.ensure_future(answer(queue.put_nowait))
    task.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while (piece := await queue.get()) is not None:
            yield piece
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    task.result()
    replies.append(await finish())
