"""The packed frames are what docs/protocol.md says, and never change."""

import json
import re

import numpy as np
import pytest
from folders import GOLDEN
from sockets import CODES, PAGE, decoded

from enliven import Cause, EventKind, Outcome, Reason, World
from enliven._protocol import frames

SAVED = json.loads((GOLDEN / "frames-1.json").read_text())


def written():
    world, key = World(seed=1), bytes(range(16))
    ids = world.spawn_many("crowd", 3)
    world.propose_many(ids, ["attack", "sleep", "walk"])
    events = world.advance(9).array[3:]
    rows = world._core.statuses(ids).view(frames.STATUS_DTYPE)
    columns = np.array([np.nan, 0.25], "<f4").tobytes() + bytes([0, 3, 255, 4])
    far, states = np.array([2**32 + 1, 2]), np.array([3, -1])
    return {
        "proposals": frames.proposals(1, frames.NO_KEY, far, states, None),
        "proposals with durations": frames.proposals(2, key, far, states, np.array([1.5, 0])),
        "positions": frames.positions(3, key, far, np.array([[1, 2], [-3, 4.5]])),
        "positions with height": frames.positions(4, key, far[:1], np.array([[1, 2, 3]])),
        "verdicts": frames.verdicts(2**32 - 1, 9, 2**40, columns),
        "events": frames.events(9, 7, events),
        "state": frames.state(9, 7, frames.RESET | frames.MORE, rows),
    }


def test_frames_are_written_as_they_were_when_the_protocol_was_fixed():
    assert {name: it.hex() for name, it in written().items()} == {
        name: it["hex"] for name, it in SAVED.items()
    }


@pytest.mark.parametrize("name", SAVED)
def test_the_tables_in_the_docs_are_enough_to_read_a_frame(name):
    read = decoded(bytes.fromhex(SAVED[name]["hex"]))

    assert json.loads(json.dumps(read).replace("NaN", "null")) == SAVED[name]["means"]


def test_the_docs_give_every_code():
    of_scenes = EventKind.SAID, EventKind.SKILL_ENDED, EventKind.CROSSED, EventKind.REFUSED
    of_bodies = [it for it in EventKind if it not in of_scenes]
    codes = {"outcome": Outcome, "reason": Reason, "kind": of_bodies, "cause": Cause}

    assert {name: {it.code: it for it in all} for name, all in codes.items()} == CODES
    assert all(f"\n| {it.value} |" in PAGE for it in frames.Close)


def test_the_example_in_the_docs_is_what_it_says():
    asked, answered = re.search(r"→ (01 01[^←]*)← ([^`]*)", PAGE).groups()
    columns = np.full(2, np.nan, "<f4").tobytes() + bytes([0, 0, 255, 255])

    ids, states = np.array([0, 1]), np.array([3, 1])
    assert bytes.fromhex(asked) == frames.proposals(7, frames.NO_KEY, ids, states, None)
    assert bytes.fromhex(answered) == frames.verdicts(7, 40, 9, columns)
