"""A bare client of the socket, written from docs/protocol.md alone and sharing no code with it."""

import json
import math
import re
import struct
from contextlib import contextmanager
from itertools import count

from folders import ROOT
from websockets.sync.client import connect

PAGE = (ROOT / "docs" / "protocol.md").read_text(encoding="utf-8")
TYPES = {"u8": "B", "u16": "H", "u32": "I", "i8": "b", "i16": "h", "i32": "i", "i64": "q"}
TYPES |= {"f32": "f", "f64": "d"}


def table(heading, number=0):
    text = re.findall(r"(?:^\|.*\n)+", PAGE.split(f"### {heading}\n")[1], re.M)[number]
    head, _, *rows = ([it.strip() for it in line.split("|")[1:-1]] for line in text.splitlines())
    return [dict(zip(head, row, strict=True)) for row in rows]


def layout(heading):
    return [(it["Field"], "<" + TYPES[it["Type"]], int(it["Offset"])) for it in table(heading)]


HEADER, ROWS = layout("Header"), {"events": layout("Event rows"), "state": layout("State rows")}
ROWS |= {"layers": layout("Layer rows"), "effects": layout("Effect rows")}
FRAMES = {int(it["Code"]): it["Frame"] for it in table("Header", 1)}
CODES = {
    name: {int(it["Code"]): it[name] for it in table("Codes") if it[name]}
    for name in ("outcome", "reason", "kind", "cause")
}


def fields(layout, frame, start=0):
    return {name: struct.unpack_from(type, frame, start + at)[0] for name, type, at in layout}


def decoded(frame):
    """Its header, with `rows` of plain numbers."""
    head = fields(HEADER, frame)
    name, count, at = FRAMES[head["type"]], head["count"], 32
    if name in ROWS:
        size = sum(struct.calcsize(type) for _, type, _ in ROWS[name])
        assert len(frame) == at + size * count
        rows = [fields(ROWS[name], frame, at + size * it) for it in range(count)]
        return head | {"type": name, "rows": rows}
    rows = [{} for _ in range(count)]
    for column in table(name.capitalize()):
        field = column["Column"]
        width = {"duration": head["flags"], "point": 2 + head["flags"]}.get(field, 1)
        item = struct.Struct(f"<{width}{TYPES[column['Type']]}")
        for row in rows if width else ():
            values, at = item.unpack_from(frame, at), at + item.size
            row[field] = values[0] if width == 1 else list(values)
    if name == "needs":
        (head["min"], head["max"]), at = struct.unpack_from("<dd", frame, at), at + 16
    if name in ("needs", "writes"):
        head["need"], at = frame[at:].decode(), len(frame)
    assert len(frame) == at
    return head | {"type": name, "rows": rows}


def frame(type, id, count, body=b"", flags=0, key=b"", version=1):
    return struct.pack("<BBHII4x16s", version, type, flags, id, count, key) + body


def proposals(id, beings, states, key=b""):
    body = struct.pack(f"<{len(beings)}q{len(states)}h", *beings, *states)
    return frame(1, id, len(beings), body, key=key)


def writes(id, need, beings, values, adds=False, key=b""):
    body = struct.pack(f"<{len(beings)}q{len(values)}d", *beings, *values)
    return frame(3, id, len(beings), body + need.encode(), flags=adds, key=key)


def _unless_nan(value):
    return None if math.isnan(value) else value


def as_json(it, names):
    """A packed message from the server, as it would have been in JSON."""
    tables = dict.fromkeys(["state", "previous", "goal"], names["states"])
    tables |= dict.fromkeys(["cue", "layer", "effect"], names["cues"])
    tables |= {"vessel": names["vessels"]} | CODES
    if it["type"] == "needs":
        columns = {"beings": [row["being"] for row in it["rows"]]}
        columns["values"] = [_unless_nan(row["value"]) for row in it["rows"]]
        return it | columns | {end: _unless_nan(it[end]) for end in ("min", "max")}

    def word(field, value):
        if isinstance(value, float):
            return None if math.isnan(value) else round(value, 3)
        return value if field not in tables else None if value < 0 else tables[field][value]

    rows = [{field: word(field, value) for field, value in row.items()} for row in it["rows"]]
    for row in rows if it["type"] == "events" else ():
        if row["cue"] is not None and row["kind"] not in ("cue", "need"):
            row["effect" if row["kind"].startswith("effect") else "layer"] = row["cue"]
            row["cue"] = None
    if it["type"] != "state":
        return it | {it["type"]: rows}
    beings = [{"id": row.pop("being"), "name": None, **row} for row in rows]
    flags = {"reset": bool(it["flags"] & 1), "more": bool(it["flags"] & 2)}
    return it | flags | {"beings": beings, "things": []}


class Picture:
    """What a client knows. It outlasts a socket."""

    def __init__(self):
        self.beings, self.things, self.events, self.cursor, self.resets = {}, {}, [], None, 0

    def take(self, it):
        if it["type"] == "state":
            if it["reset"]:
                self.beings, self.things, self.cursor = {}, {}, None
                self.resets += 1
            self.beings |= {being["id"]: dict(being) for being in it["beings"]}
            self.things |= {thing["name"]: thing for thing in it["things"]}
            self.cursor = self.cursor if it["more"] else it["cursor"]
        elif it["type"] == "left":
            for id in it["beings"]:
                del self.beings[id]
            for name in it["things"]:
                del self.things[name]
        elif it["type"] == "layers":
            for row in it["layers"]:
                self.beings[row["being"]].setdefault("layers", {})[row["layer"]] = row["state"]
        elif it["type"] == "effects":
            for row in it["effects"]:
                effects = self.beings.get(row["being"], {}).setdefault("effects", {})
                ends = row["remaining"] and it["tick"] + round(row["remaining"] * 20)
                effects[row["effect"]] = row["stacks"], ends
                if not row["stacks"]:
                    del effects[row["effect"]]
        elif it["type"] == "needs":
            for id, value in zip(it["beings"], it["values"], strict=True):
                needs = self.beings[id].setdefault("needs", {})
                needs[it["need"]] = value, it["min"], it["max"]
                if value is None:
                    del needs[it["need"]]
        elif it["type"] == "events":
            assert self.cursor is not None
            assert it["cursor"] >= self.cursor + len(it["events"])
            self.cursor = it["cursor"]
            self.events += it["events"]
            for event in it["events"]:
                self._apply(event, self.beings.get(event.get("being"), {}))

    def _apply(self, event, being):
        match event["kind"]:
            case "entered" if "layer" in event:
                being.setdefault("layers", {})[event["layer"]] = event["state"]
            case "vessel" if "layers" in event:
                for it in (it for it in self.beings.values() if it["vessel"] == event["name"]):
                    had = it.get("layers", {}).items()
                    it["layers"] = {name: state for name, state in had if name in event["layers"]}
            case "entered":
                being["state"] = event["state"]
            case "moved":
                being |= {"position": event["position"], "journey": event["journey"]}
            case "despawned":
                self.beings.pop(event["being"], None)
            case "thing":
                self.things[event["thing"]["name"]] = event["thing"]
            case "removed":
                self.things.pop(event["name"], None)


class Socket:
    def __init__(self, raw, picture):
        self.raw, self.picture, self.heard, self._ids = raw, picture, [], count(1)
        self.hello, self.clock = self.read(), self.read()

    def read(self, timeout=10):
        data = self.raw.recv(timeout)
        it = json.loads(data) if isinstance(data, str) else as_json(decoded(data), self.names)
        if it["type"] in ("hello", "names"):
            self.names = it
        self.picture.take(it)
        self.heard.append(it)
        return it

    def until(self, *types):
        while (it := self.read())["type"] not in types:
            pass
        return it

    def answer(self):
        return self.until("done", "verdicts", "error")

    def send(self, type, **fields):
        self.raw.send(json.dumps({"type": type, "id": (id := next(self._ids)), **fields}))
        return id

    def ask(self, type, **fields):
        id, answer = self.send(type, **fields), self.answer()
        assert answer["id"] == id
        return answer

    def do(self, type, **fields):
        answer = self.ask(type, **fields)
        assert answer["type"] != "error", answer
        return answer.get("result", answer.get("verdicts"))


@contextmanager
def opened(server, picture=None, query="", **options):
    options = {"close_timeout": 0.1, "max_queue": None, "proxy": None} | options
    with connect(f"ws://127.0.0.1:{server.port}/v1/socket{query}", **options) as raw:
        yield Socket(raw, picture or Picture())
