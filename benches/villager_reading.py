"""Reads a prompt back into the observation that it tells of, as far as it tells."""

import json
import re

from enliven._tables.builtin import BUILT_IN
from enliven.minds import Happening, Observation, Seen

_SKILLS = frozenset(it.name for it in BUILT_IN)
_MARKS = ("dead", "asleep", "menace", "player", "talking", "empty")


def _seen(text, is_being):
    id, metres, notes = re.fullmatch(r"(\S+)(?: (\d+) m)?(?: \((.*)\))?", text).groups()
    notes = notes.split(", ") if notes else []
    marks = tuple(it for it in notes if it in _MARKS)
    rest = [it for it in notes if it not in _MARKS]
    if is_being:
        return Seen(id, "being", float(metres), (), rest[-1], marks)
    # The kind is left out where the id begins with it.
    kind = rest.pop(0) if rest and rest[0] not in _SKILLS else re.match(r"[^-.]+", id)[0]
    return Seen(id, kind, float(metres or 0), tuple(rest), None, marks)


def _happening(line, name):
    def whom(it):
        return name if it == "you" else it

    if it := re.fullmatch(r'(\S+) said to (\S+): (".*")', line):
        return Happening("heard", it[1], json.loads(it[3]), whom(it[2]))
    if it := re.fullmatch(r"(\S+) greeted (\S+) \((\w+)\)\.", line):
        return Happening("greeted", it[1], it[3], whom(it[2]))
    if it := re.fullmatch(r"(\S+) (?:hit|attacked) (\S+)\.", line):
        return Happening("hit", it[1], line, it[2])
    for kind, words in [("menace", "came near."), ("engaged", "wants to talk.")]:
        if line.endswith(words):
            return Happening(kind, line.split()[0], line)
    return Happening("notice", None, line)


def read(prompt, random):
    """A prompt has no clock, no home and no bearings."""
    situation = prompt[re.search(r"^You: ", prompt, re.MULTILINE).start() :]
    said = dict(re.findall(r"^([A-Z][\w ]*): (.*)", situation, re.MULTILINE))
    name, x, y = re.fullmatch(r"(\S+) at \((\S+), (\S+)\)", said["You"]).groups()
    state, _, skill = said["State"].partition(", doing ")
    partner, _, turn = said.get("Talking with", "").partition(", ")
    happenings = [_happening(it, name) for it in re.findall(r"^- (.*)", situation, re.MULTILINE)]
    lines = [it.text for it in happenings if (it.kind, it.who, it.to) == ("heard", partner, name)]
    last = re.match(
        r"(?P<skill>\w+) (?P<outcome>\w+)(?: \((?P<reason>\w+)\))?", said.get("Last", "")
    )

    def listed(key):
        return [_seen(it, key == "Beings") for it in said.get(key, "").split("; ") if it]

    return Observation(
        name=name,
        time=0,
        state=state,
        needs={need: float(it) for need, it in re.findall(r"(\w+)=(\d+)", said["Body"])},
        urgent=tuple(re.findall(r"\w+", said.get("Urgent", ""))),
        flags={},
        position=(float(x), float(y)),
        home=(float(x), float(y)),
        menace=False,
        inventory=listed("Carrying"),
        things=listed("Things"),
        beings=listed("Beings"),
        happenings=happenings,
        last=last and last.groupdict(),
        skill=skill or None,
        plan=said.get("Plan"),
        partner=partner or None,
        my_turn=turn == "your turn",
        last_line=lines[-1] if lines else None,
        why=("noticed",),
        skills=_SKILLS,
        random=random,
    )
