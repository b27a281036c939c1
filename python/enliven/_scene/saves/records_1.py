"""The beings, things, runs and talks of format 1, as a document of the engine's records.

`rust/scene/src/records.rs` has the fields. The data must have its concerns filled in.
"""

import json
from collections.abc import Container, Iterable, Mapping
from typing import Any, Self

from enliven._tables import BUILT_IN, compiled_skill
from enliven._util.json_data import valid_unicode

_BY_STAGE = 0xFFFF
"""As a run's `next`, it has the engine work out the place in the recipe from the stage."""
_UNSET = {"tick": 0, "order": 0}
_HAPPENINGS = ("heard", "greeted", "hit", "menace", "engaged", "parted")
_BUILT_IN = {it.name: it for it in BUILT_IN}


def _data(value: Any) -> Any:
    return "none" if value is None else {"json": json.dumps(value)}


def _argument(value: Any, is_data: bool) -> Any:
    if isinstance(value, str):
        return {"text": valid_unicode(value)}
    if isinstance(value, dict) and not is_data:
        return {"position": [value[it] for it in "xyz" if it in value]}
    return {"number": value} if type(value) in (int, float) and not is_data else _data(value)


def _roles(role: str | list[str]) -> str:
    return valid_unicode(role if isinstance(role, str) else "\n".join(role))


def _step(kind: str, it: dict[str, Any]) -> Any:
    if kind == "Go":
        to = (
            {"name": valid_unicode(it["to"])}
            if isinstance(it["to"], str)
            else {"position": it["to"]}
        )
        terms = {key: it[key] for key in ("within", "closer", "seconds")}
        return {"go": {"to": to, "roles": _roles(it["role"]), **terms}}
    if kind == "Do":
        roles = _roles(it["role"] if it["state"] is None else it["state"])
        terms = {key: it[key] for key in ("seconds", "until", "toward")}
        return {"do": {"roles": roles, "is_state": it["state"] is not None, **terms}}
    if kind == "Consult":
        return {"consult": {"reflect": bool(it["reflect"]), "words": it["words"]}}
    return {"wait": it["seconds"]} if kind == "Wait" else "finish"


def _number(names: dict[str, int], name: str) -> int:
    return names.setdefault(valid_unicode(name), len(names))


class Records:
    """Builds the `document`, and beside it what the runs of function skills keep in Python."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._beings: dict[str, tuple[int, dict[str, Any]]] = {}
        self._things: dict[str, tuple[int, dict[str, Any]]] = {}
        self._states, self._skills, self._kinds = (dict[str, int]() for _ in range(3))
        self._timers = {
            tuple(key): {"tick": tick, "order": order}
            for order, (tick, key) in enumerate(data["timers"], 1)
        }
        self._runs = {it["number"]: handle for handle, it in enumerate(data["runs"], 1)}
        self.functions = [
            [it["number"], it["skill"], it["arguments"], it["scratch"]] for it in data["runs"]
        ]
        self.document: dict[str, Any] = {}

    @classmethod
    def of_scene(cls, data: Mapping[str, Any]) -> Self:
        records = cls(data)
        ground: dict[str, Any] = {
            name: (key, *it) for key, (name, _, _, *it) in enumerate(data["ground"], 1)
        }
        for key, actor in enumerate(data["actors"], len(ground) + 1):
            key, at, journey = ground.get(actor["name"], (key, None, None))
            records._actor(
                actor, key, *(([at, *journey] if journey else [at]) if data["size"] else ())
            )
        for made, (name, kind, left, since, _) in enumerate(data["things"], 1):
            key, at, _ = ground.get(name, (0, None, None))
            place = {"made": made, "key": key, "at": at[:2] if at and data["size"] else (0, 0)}
            records._thing(name, kind, left, since).update(place)
        for name in data.get("signposts", ()):
            records._thing_named(name)[1]["is_signpost"] = True
        for name, notes in data["notes"].items():
            records._notes(name, notes)
        header = {
            "calls": data["counts"][0],
            "items": data["counts"][1],
            "due": records._all(data["due"]),
            "reports": [(records._who(name), it) for name, it in data["reports"]],
            "reloaded": data["reloaded"],
        }
        records._finish(data, data["talks"].values(), data.get("abroad", ()), header)
        return records

    @classmethod
    def of_being(cls, data: Mapping[str, Any], beings: Container[str]) -> Self:
        """Its runs have only names. Those among `beings` are taken for beings'."""
        records, leg = cls(data), data["leg"]
        for name in (name for run in data["runs"] for name in run["needs"] if name in beings):
            records._being_named(name)
        records._actor(data["actor"], 0, *(leg if leg and leg[3] else ()))
        for thing in data["things"]:
            records._thing(*thing)
        records._notes(data["actor"]["name"], data["notes"] or {})
        header = {"tick": data["tick"], "calls": max(records._runs, default=0)}
        records._finish(data, data["talks"], data["acquaintances"], header)
        return records

    def _finish(
        self, data: Mapping[str, Any], talks: Iterable[Any], abroad: Iterable[str], header: Any
    ) -> None:
        for key, names in (("is_player", data["players"]), ("is_abroad", abroad)):
            for name in filter(None, names):
                self._being_named(name)[1][key] = True
        runs = list(enumerate(map(self._run, data["runs"]), 1))
        numbered = list(enumerate(map(self._talk, talks), 1))
        names = {"states": self._states, "skills": self._skills, "kinds": self._kinds}
        self.document = {
            "header": header | {key: list(it) for key, it in names.items()},
            "beings": list(self._beings.values()),
            "things": list(self._things.values()),
            "runs": runs,
            "talks": numbered,
            "texts": [],
        }

    def _being_named(self, name: str) -> tuple[int, dict[str, Any]]:
        return self._beings.setdefault(name, (len(self._beings) + 1, {"name": name, "notes": []}))

    def _thing_named(self, name: str) -> tuple[int, dict[str, Any]]:
        return self._things.setdefault(name, (len(self._things) + 1, {"name": name}))

    def _who(self, name: str | None) -> int | None:
        return self._being_named(name)[0] if name else None

    def _all(self, names: Iterable[str]) -> list[int | None]:
        return [self._who(it) for it in names if it]

    def _timer(self, *key: object) -> dict[str, int]:
        return self._timers.get(key, _UNSET)

    def _thing(self, name: str, kind: str, left: float, since: int) -> dict[str, Any]:
        thing = self._thing_named(name)[1]
        thing |= {"is_present": True, "kind": _number(self._kinds, kind), "left": left}
        thing["since"] = since
        return thing

    def _note(self, player: str, key: str, value: Any) -> dict[str, Any]:
        return {"player": self._who(player), "key": key, "value": value, "concerns": []}

    def _notes(self, name: str, notes: Mapping[str, Mapping[str, Any]]) -> None:
        self._being_named(name)[1]["notes"] += [
            self._note(player, valid_unicode(key), _data(it))
            for player, some in notes.items()
            for key, it in some.items()
        ]

    def _happening(
        self, kind: str, who: str | None, text: str, to: str | None, concerns: Any
    ) -> Any:
        kind, ends = kind if kind in _HAPPENINGS else "notice", map(self._who, (who, to))
        return dict(zip(("who", "to"), ends, strict=True)) | {
            "kind": kind,
            "text": text,
            "concerns": self._all(concerns),
        }

    def _last(self, actor: Mapping[str, Any]) -> dict[str, Any]:
        if (last := actor["last"]) is None:
            return {}
        if "reason" in last:
            why = {key: valid_unicode(last[key]) for key in ("reason", "message")}
            outcome = {last["outcome"]: why}
        else:
            outcome = {"done": _data(last.get("result"))}
        details = {
            "outcome": outcome,
            "label": valid_unicode(last["skill"]),
            "player": self._who(actor["last_for"]),
            "concerns": self._all(actor["last_concerns"]),
        }
        return {"last_skill": _number(self._skills, last["skill"]), "last": details}

    def _actor(self, it: Mapping[str, Any], key: int, at: Any = (0, 0), *journey: Any) -> None:
        name, (to, start, speed) = it["name"], journey or (at, 0, 0)
        being = self._being_named(name)[1]
        being |= self._last(it) | {
            "id": it["id"],
            "is_present": True,
            "is_marked": it["player"],
            "is_menace": it["menace"],
            "is_dead": it["dead"],
            "why": it["why"],
            "run": self._runs.get(it["run"]),
            "queued": self._runs.get(it["queued"]),
            "focus": self._who(it["focus"]),
            "happenings": [self._happening(*happening) for happening in it["happenings"]],
            "refusals": it["refusals"],
            "leg": {
                "from": at[:2],
                "to": (to if speed else at)[:2],
                "start": start,
                "speed": speed,
            },
            "idle": self._timer("idle", name),
            "heading": it["heading"],
            "carried": [self._thing_named(thing)[0] for thing in it["carried"]],
            "home": it["home"],
            "key": key,
        }
        goals = ((player, {"text": valid_unicode(goal)}) for player, goal in it["goals"].items())
        being["notes"] += [self._note(player, "", goal) for player, goal in goals]
        alarm = {"alarm": self._timer("menace", name), "alarmed": self._all(it["alarmed"])}
        if it["menace"] or "luck" in it:
            being["rarities"] = alarm | {"luck": it.get("luck")}

    def _needed(self, name: str) -> dict[str, int]:
        """What isn't known to be a being is taken for a thing."""
        if name in self._beings and not self._things.get(name, (0, {}))[1].get("is_present"):
            return {"being": self._beings[name][0]}
        return {"thing": self._thing_named(name)[0]}

    def _run(self, it: Mapping[str, Any]) -> dict[str, Any]:
        given, scratch, recipe = it["given"], it["scratch"], _BUILT_IN.get(it["skill"])
        parameters = compiled_skill(recipe, is_own=False)["parameters"] if recipe else ()
        is_built_in = recipe is not None and given.keys() <= {each["name"] for each in parameters}
        # The built-in skills were functions, which kept these in their scratch.
        kept = scratch if is_built_in else {}
        step, *later = (_step(*step) for step in it["steps"])
        states = {key: it[key] and _number(self._states, it[key]) for key in ("state", "parked")}
        same = ("stage", "draws", "number", "began", "asked", "entered", "ends", "deadline", "aim")
        return states | {
            **{key: it[key] for key in same},
            "timer": self._timer("run", it["number"]),
            "actor": self._who(it["actor"]),
            "skill": _number(self._skills, it["skill"]),
            "next": _BY_STAGE,
            "is_endless": it["endless"],
            "step": step,
            "later": later,
            "anchor": kept.get("centre") or kept.get("danger") or kept.get("seen"),
            "arguments": [
                _argument(given.get(each["name"]), each["data"])
                for each in (parameters if is_built_in else ())
            ],
            "watched": [(self._needed(name), True) for name in it["needs"]],
            "rarities": {
                "call_id": _data(it["call_id"]),
                "player": self._who(it["player"]),
                "concerns": self._all(it["concerns"]),
                "given": json.dumps(given),
                "result": _data(kept.get("result")),
                "was": kept.get("was"),
            },
        }

    def _talk(self, it: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "pair": self._all(it["pair"]),
            "is_engaged": it["engaged"],
            "is_speaking": it["speaking"],
            "is_over": it["over"],
            "was_answered": it["pair"][1] in it["spoke"],
            "turn": self._who(it["turn"]),
            "lines": it["lines"],
            "last_line": it["last_line"],
            "line_concerns": self._all(it.get("line_concerns", ())),
            "timer": self._timer("talk", pair_of(*it["pair"])),
        }


def pair_of(one: str, other: str) -> str:
    """A talk's key."""
    return f"{one}\n{other}" if one < other else f"{other}\n{one}"
