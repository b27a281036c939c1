"""Advances a scene for a command: keeps its journal, waits for its models and reports trouble."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

from enliven._cli.display import ConsoleLog
from enliven._game.scene import Scene, session_of
from enliven._minds.fsm.mind import MemoirMind
from enliven._minds.llm.mind import LlmMind
from enliven._providers.base import Failure, ProviderError
from enliven._providers.tools import ToolsRefused
from enliven._scene.events import SceneEvents
from enliven._util.interrupts import Interrupts

MISTAKES = (Failure.SETUP, Failure.AUTH, Failure.REQUEST)
_POLL_SECONDS = 0.1


def between_ticks() -> Interrupts:
    """Holds back Ctrl-C for a loop that asks after each tick, when that is in the journal too."""
    return Interrupts(delivers=False)


class Driver:
    """Use it in a `with` block, at the end of which the journal is finished."""

    def __init__(
        self,
        scene: Scene,
        journal: str | None,
        mind: LlmMind | None = None,
        machines: MemoirMind | None = None,
    ) -> None:
        self.scene, self._journal, self._stack = scene, journal, ExitStack()
        self._session = session_of(scene)
        self._minds = self._session.engine.async_minds
        # A record says that the run carries on, so it waits until that is known to be true.
        self._log = ConsoleLog(held=True)
        self._unproven = {
            kind: it for kind, it in [("reply", mind), ("verdict", machines)] if it is not None
        }
        """By their kind of note, the minds that have yet to get a usable answer."""

    @property
    def notes(self) -> list[dict[str, Any]]:
        """Those of the last tick."""
        return self._session.notes

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._log)
            self._minds.notes = []
            if self._journal is not None:
                stack.enter_context(self.scene.record(self._journal))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def settle(self, pressed: Interrupts, meanwhile: Callable[[], None] = lambda: None) -> None:
        """It also waits out a rate limit, which would otherwise leave the run to the fallback."""
        while not pressed:
            is_settled = self.scene.settle(_POLL_SECONDS)
            meanwhile()
            if is_settled:
                if not self._minds.is_rate_limited():
                    return
                time.sleep(_POLL_SECONDS)

    def tick(self) -> SceneEvents:
        events = self.scene.advance()
        if self._journal is None:
            self._session.notes, self._minds.notes = self._minds.notes or [], []
        return events

    def report(self) -> None:
        """After a tick: shows what was logged, or raises the error of a wrong key or model name."""
        for note in self.notes if self._unproven else ():
            if not note.get("error"):
                self._unproven.pop(note["kind"], None)
        for mind in self._unproven.values():
            can_talk = isinstance(error := mind.error, ToolsRefused)
            if isinstance(error, ProviderError) and error.kind in MISTAKES and not can_talk:
                raise error
        self._log.show()
