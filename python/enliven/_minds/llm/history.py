"""A being's past turns with its model, kept apart by player."""

import json
from typing import Any

from enliven._minds.llm.plan import NOT_RUN
from enliven._providers.tools import Reply, ToolCall, Turn
from enliven._scenes.forgetting import mentions

_MOST_PLAYERS, _MOST_TURNS, _MOST_STEPS = 8, 6, 6
_MOST_CHARACTERS, _MOST_CHARACTERS_WITH_A_PLAYER = 800, 3000


def _size(turn: Turn) -> int:
    return len(turn.prompt) + len(json.dumps([turn.reply.calls, turn.results], ensure_ascii=False))


def _shortened(turn: Turn) -> Turn:
    """Of a long plan, only the last steps that ran are worth paying for again."""
    if len(turn.results) <= _MOST_STEPS:
        return turn
    steps = zip(turn.reply.calls, turn.results, strict=True)
    ran = [it for it in steps if it[1] != NOT_RUN][-_MOST_STEPS:]
    calls, results = zip(*(ran or [(turn.reply.calls[0], NOT_RUN)]), strict=True)
    return Turn(turn.prompt, Reply(calls), list(results))


class History:
    def __init__(self) -> None:
        self._threads: dict[str, list[Turn]] = {}
        """The least recently used comes first. The empty name is for no player."""

    def add(self, player: str, turn: Turn) -> None:
        self._threads[player] = [*self._threads.pop(player, ()), turn][-_MOST_TURNS:]
        if len(self._threads) > _MOST_PLAYERS:
            del self._threads[next(iter(self._threads))]

    def latest(self, player: str) -> Turn:
        return self._threads[player][-1]

    def drop(self, player: str) -> None:
        self._threads.pop(player, None)

    def forget(self, player: str) -> None:
        """Their thread, and any other that has their name in it."""
        self._threads = {
            key: it
            for key, it in self._threads.items()
            if key != player and not mentions(it, player)
        }

    def has(self, player: str) -> bool:
        return player in self._threads

    def of(self, player: str) -> list[Turn]:
        """The last turn, whose results the model hasn't seen, and as many before it as fit."""
        turns = self._threads.get(player, [])
        turns[:] = map(_shortened, turns)
        room = _MOST_CHARACTERS_WITH_A_PLAYER if player else _MOST_CHARACTERS
        sizes = list(map(_size, turns))
        while len(turns) > 1 and sum(sizes) > room:
            del turns[0], sizes[0]
        return list(turns)

    def save(self) -> dict[str, Any]:
        return {
            player: [[it.prompt, it.reply.calls, it.reply.native, it.results] for it in turns]
            for player, turns in self._threads.items()
        }

    def load(self, saved: dict[str, Any]) -> None:
        for player, turns in saved.items():
            for prompt, calls, native, results in turns:
                reply = Reply([ToolCall(*it) for it in calls], native=native)
                self.add(player, Turn(prompt, reply, results))
