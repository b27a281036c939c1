"""The sentences of lines that models are still writing. They are no input to the scene."""

import threading
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import NamedTuple, TypeAlias
from weakref import WeakSet

from enliven._scene.records import Concerns

MOST_SENTENCES = 1024


class Sentence(NamedTuple):
    """Part of a line that an NPC is about to say to a player, for a subtitle or a voice."""

    npc: str
    player: str
    line: int
    """The same number for all the sentences of one line."""
    text: str
    emotion: str | None = None
    cancelled: bool = False
    """The line won't be said after all. This is its last `Sentence`, and has no text."""


_Reader: TypeAlias = Callable[[], None]

_numbers = count(1)


class SentenceBuffer:
    """One scene's unread sentences, of which it keeps the newest. It is thread-safe."""

    def __init__(self, forgotten: deque[tuple[str, str | None, bool]]) -> None:
        """`forgotten` are the players whom the memoir has forgotten and the scene has yet to."""
        self._forgotten, self._lock = forgotten, threading.Lock()
        self._unread: dict[_Reader | None, deque[tuple[Sentence, Concerns]]] = {
            None: deque(maxlen=MOST_SENTENCES)
        }
        """By reader. `None` is the game's own code."""
        self._lines = WeakSet["StreamedLine"]()

    def add_reader(self, reader: _Reader) -> None:
        """It gets its own copy of each sentence, and is called on any thread when some wait."""
        with self._lock:
            self._unread.setdefault(reader, deque(maxlen=MOST_SENTENCES))

    def remove_reader(self, reader: _Reader) -> None:
        with self._lock:
            del self._unread[reader]

    def take(self, reader: _Reader | None = None) -> list[Sentence]:
        for player, npc, _ in self._forgotten.copy():
            self.forget(player, npc)
        with self._lock:
            taken = [it for it, _ in self._unread[reader]]
            self._unread[reader].clear()
        return taken

    def open(self, npc: str, player: str, concerns: Concerns) -> "StreamedLine":
        line = StreamedLine(self, npc, player, concerns)
        with self._lock:
            self._lines.add(line)
        return line

    def add(self, sentence: Sentence, concerns: Concerns) -> None:
        with self._lock:
            if sentence.cancelled:
                self._keep(lambda it, _: it.line != sentence.line)
            for reader, unread in self._unread.items():
                unread.append((sentence, concerns))
                if reader is not None and len(unread) == 1:
                    reader()

    def forget(self, player: str, npc: str | None) -> None:
        """Drops what concerns the player, including whatever has yet to be written."""
        with self._lock:
            lines = [it for it in self._lines if npc in (None, it.npc)]
        for line in lines:
            line.forget(player)
        with self._lock:
            self._keep(lambda it, concerns: player not in concerns or npc not in (None, it.npc))

    def _keep(self, is_kept: Callable[[Sentence, Concerns], bool]) -> None:
        for reader, unread in self._unread.items():
            self._unread[reader] = deque((it for it in unread if is_kept(*it)), MOST_SENTENCES)


class StreamedLine:
    """One reply's line. A background thread adds its sentences, and a tick ends it."""

    def __init__(self, buffer: SentenceBuffer, npc: str, player: str, concerns: Concerns) -> None:
        self._buffer, self.npc, self.player, self._concerns = buffer, npc, player, concerns
        self._lock, self._is_open = threading.RLock(), True
        self._forgotten: set[str] = set()
        self._number: int | None = None
        self.has_begun = False
        """Whether the model has written anything, even if that isn't a sentence yet."""

    def begin(self, concerns: Concerns) -> None:
        with self._lock:
            self.has_begun, self._concerns = True, (*self._concerns, *concerns)
            self._is_open &= self._forgotten.isdisjoint(self._concerns)

    def add(self, text: str, emotion: str | None) -> None:
        with self._lock:
            if self._is_open:
                self._number = self._number or next(_numbers)
                sentence = Sentence(self.npc, self.player, self._number, text, emotion)
                self._buffer.add(sentence, self._concerns)

    def retract(self) -> None:
        with self._lock:
            if self._number is not None:
                last = Sentence(self.npc, self.player, self._number, "", cancelled=True)
                self._buffer.add(last, (self.player,))
            self._number = None

    def end(self, *, is_said: bool) -> None:
        """Only the first call counts."""
        with self._lock:
            if self._is_open and not is_said:
                self.retract()
            self._is_open = False

    def forget(self, player: str) -> None:
        with self._lock:
            self._forgotten.add(player)
            if player in self._concerns:
                self.end(is_said=False)
