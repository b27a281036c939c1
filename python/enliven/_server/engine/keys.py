"""Idempotency keys: what the latest commands that had one were answered with."""

import base64
import hashlib
import json
from collections import OrderedDict
from typing import Any, NamedTuple

from enliven._scenes.forgetting import mentions
from enliven._server.limits import Refused

MOST_KEYS, _MOST_BYTES = 20_000, 32 << 20


class _Entry(NamedTuple):
    fingerprint: str
    names: list[Any]
    """By whom and for whom it was done."""
    answer: str | bytes | None
    """JSON text, a blob, or `None` once it has been purged."""


def fingerprint(op: str, arguments: dict[str, Any], blob: bytes) -> str:
    text = json.dumps([op, arguments], sort_keys=True).encode()
    return hashlib.blake2b(text + blob, digest_size=12).hexdigest()


class Keys:
    def __init__(self) -> None:
        self._entries = OrderedDict[str, _Entry]()
        self._size = 0

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def answer(self, key: str, fingerprint: str) -> Any:
        earlier, _, answer = self._entries[key]
        if earlier != fingerprint:
            raise Refused(409, "key_reused", "That idempotency key was used for another request.")
        if answer is None:
            raise Refused(410, "purged", "This was done, and its answer went with a purged player.")
        return answer if isinstance(answer, bytes) else json.loads(answer)

    def keep(self, key: str, fingerprint: str, answer: Any, names: list[Any]) -> None:
        kept = answer if isinstance(answer, bytes) else json.dumps(answer)
        self._put(key, _Entry(fingerprint, names, kept))

    def _put(self, key: str, entry: _Entry) -> None:
        self._entries[key] = entry
        self._size += len(entry.answer or "")
        while len(self._entries) > MOST_KEYS or self._size > _MOST_BYTES:
            self._size -= len(self._entries.popitem(last=False)[1].answer or "")

    def forget(self, player: str) -> None:
        for key, it in self._entries.items():
            is_text = isinstance(it.answer, str)
            if is_text and mentions([it.names, json.loads(it.answer or "")], player):
                self._entries[key] = _Entry(it.fingerprint, [], None)
                self._size -= len(it.answer or "")

    def copy(self) -> list[tuple[str, _Entry]]:
        """Quick, so that `saved` can be left to another thread."""
        return list(self._entries.items())

    @staticmethod
    def saved(entries: list[tuple[str, _Entry]]) -> list[Any]:
        return [
            [key, mark, names, [it] if isinstance(it, bytes) else it]
            for key, (mark, names, it) in entries
        ]

    def load(self, saved: list[Any]) -> None:
        for key, mark, names, it in saved:
            answer = base64.b64decode(it[0]) if isinstance(it, list) else it
            self._put(key, _Entry(mark, names, answer))
