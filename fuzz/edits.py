"""Inputs that are edits to JSON data, since flipped bytes would seldom get past its syntax.

An input is `[base, edit, …]`: which sound file to start from, and what to do to it. An edit is
`[path, value]` to set, or `[path]` to delete. Setting the place after a list's last item appends.
"""

import json
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

_MOST_EDITS = 4
ODD: list[Any] = [
    *[None, True, False, 0, 1, -1, 2, 255, 2**16, 2**31, 2**32, 2**62, 2**63, 2**64, 10**400],
    *[0.5, -0.5, 1e-320, 1e9, 1e308, float("nan"), float("inf")],
    *["", "x", "\ud800", "a\nb", [], {}, [0], [0, 0], [[]], ["x", "y"], {"x": 1}, [None, None]],
]


def nodes(data: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    yield path, data
    if isinstance(data, dict | list):
        for key, it in data.items() if isinstance(data, dict) else enumerate(data):
            yield from nodes(it, (*path, key))


class Bases:
    def __init__(self, sound: Sequence[Any], odd: Sequence[Any] = ()) -> None:
        """`odd` has values that mean something in this format, to try beside `ODD`."""
        self._odd = [*ODD, *odd]
        self._texts = [json.dumps(it) for it in sound]
        self._places: list[list[list[tuple[tuple[Any, ...], Any]]]] = []
        for text in self._texts:
            # By shape, or the longest lists would get nearly all the edits.
            shapes: dict[Any, list[tuple[tuple[Any, ...], Any]]] = {}
            for path, it in nodes(json.loads(text)):
                shape = [key for key in path[:-1] if isinstance(key, str)], len(path), type(it)
                last = [key for key in path[-1:] if isinstance(key, str)]
                shapes.setdefault(repr((shape, last)), []).append((path, it))
            self._places.append(list(shapes.values()))

    def seeds(self) -> list[bytes]:
        return [b"[%d]" % it for it in range(len(self._texts))]

    def edited(self, given: bytes) -> tuple[int, Any]:
        base, *edits = json.loads(given or b"[0]")
        root = [json.loads(self._texts[base])]
        for path, *value in edits:
            *way, last = [0, *path]
            with suppress(LookupError, TypeError):  # An earlier edit may have removed the place.
                node: Any = root
                for key in way:
                    node = node[key]
                if not value:
                    del node[last]
                elif isinstance(node, list) and last == len(node):
                    node.append(value[0])
                elif isinstance(node, list) or isinstance(last, str):
                    node[last] = value[0]
        return base, root[0] if root else None

    def mutate(self, given: bytes, rng: random.Random) -> bytes:
        try:
            base, *edits = json.loads(given)
        except ValueError:
            base, edits = 0, []
        if rng.random() < 0.4:
            base, edits = rng.randrange(len(self._texts)), []
        edits = rng.sample(edits, min(len(edits), rng.randrange(_MOST_EDITS)))
        alike = rng.choice(self._places[base])
        path, old = rng.choice(alike)
        strangers = [rng.choice(rng.choice(self._places[base]))[1] for _ in range(12)]
        kin = [it for it in [*strangers, *self._odd] if type(it) is type(old)]
        choices: list[list[Any]] = [
            [path],
            [path, rng.choice(self._odd)],
            [path, rng.choice(strangers)],
            [path, rng.choice(kin or self._odd)],
            [path, rng.choice(alike)[1]],
        ]
        if isinstance(old, bool):
            choices += [[path, not old]] * 2
        elif isinstance(old, int | float):
            choices += [[path, old + rng.choice([-100, -1, 1, 100])]] * 2
        elif old and isinstance(old, list):
            choices += [[(*path, len(old)), rng.choice(old)]] * 2
        result = json.dumps([base, *edits, rng.choice(choices)]).encode()
        return result if len(result) < 4096 else b"[%d]" % base
