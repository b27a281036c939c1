"""A scene's notes as text. They may come from a journal, so no part of one is taken on trust."""

import json
from collections.abc import Iterator
from typing import Any

from enliven._util import json_data
from enliven._util.text import printable


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _block(label: str, text: str | None) -> Iterator[str]:
    """Every line is indented, so that a model's words can't pass for an entry."""
    for number, line in enumerate(text.split("\n") if text else ()):
        yield f"    {'' if number else label:<12} | {line}".rstrip()


class Trace:
    def __init__(self, being: str | None) -> None:
        self._being, self.count = being, 0
        self._shown: str | None = None
        """The last instructions, which most beings share."""

    def entry(self, tick: int, note: dict[str, Any]) -> dict[str, Any] | None:
        """The note as JSON data, unless it is of another being."""
        if self._being not in (None, note.get("being")):
            return None
        self.count += 1
        return {"tick": tick, **json_data.cleaned(note, json_data.DEEPEST)} | {"tick": tick}

    def lines(self, entry: dict[str, Any]) -> list[str]:
        try:
            first, *rest = self._told(entry)
        except (AttributeError, LookupError, TypeError, ValueError):
            others = {key: it for key, it in entry.items() if key not in ("tick", "being")}
            first, rest = _json(others), []
        head = f"tick {entry['tick']}  {entry.get('being')}  {first}"
        return [printable(it) for it in (head, *rest)]

    def _told(self, it: dict[str, Any]) -> Iterator[str]:
        match it["kind"]:
            case "reply":
                yield from self._exchange(it)
            case "result":
                verdict = "accepted" if it["result"]["accepted"] else "refused"
                rest = {key: value for key, value in it["result"].items() if key != "accepted"}
                yield f"exchange {it['number']}, call {it['step'] + 1}: {verdict} {_json(rest)}"
            case "fallback":
                yield f"goes to the fallback ({it['cause']})"
            case "model":
                yield "is back with the model"
            case "verdict" if it.get("error"):
                yield f"verdict on {it['player']}: failed ({it['error']})"
            case "verdict":
                yield f"verdict on {it['player']}" + ": no change" * (not it["transitions"])
                for step in it["transitions"]:
                    change = f"{step['from']} -> {step['to']} ({step['condition']})"
                    cause = "" if step["on"] is None else f" on {_json(step['on'])}"
                    yield from _block("change", change + cause)
            case _:
                raise ValueError

    def _exchange(self, it: dict[str, Any]) -> Iterator[str]:
        about = f", about {it['player']}" if it["player"] else ""
        yield f"exchange {it['number']}, asked at tick {it['asked']}{about}: {it['outcome']}"
        if it.get("instructions") not in (None, "", self._shown):
            yield from _block("instructions", it["instructions"])
            self._shown = it["instructions"]
        for key in ("prompt", "text", "error"):
            yield from _block(key, it[key])
        for number, (skill, arguments) in enumerate(it["calls"], 1):
            yield from _block(f"call {number}", f"{skill} {_json(arguments)}")
