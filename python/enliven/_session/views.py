"""The scene as JSON data, the same on every route and on the socket."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any, Literal, cast

from enliven._codes import EventKind
from enliven._core import Verdict
from enliven._memory import nodes
from enliven._protocol import replies
from enliven._providers.budget import Budget
from enliven._scene.events import SceneEvent
from enliven._scene.interface import Engine
from enliven._scene.observations import Observation, Seen
from enliven._scene.records import Actor
from enliven._world.being import ActiveEffect, LayerState


def verdict(it: Verdict) -> replies.Verdict:
    return {
        "outcome": it.outcome.value,
        "reason": None if it.reason is None else it.reason.value,
        "target": it.target,
        "via": list(it.via),
        "wait": it.wait,
        "message": it.message,
    }


def _motion(position: Sequence[float], journey: Any, extras: Any) -> replies.Motion:
    view: replies.Motion = {"position": position, "journey": journey}
    if extras:
        if journey and "corners" in extras:
            journey["corners"] = extras["corners"]
        if "faction" in extras:
            view["faction"] = extras["faction"]
    return view


def motion(engine: Engine, name: str) -> replies.Motion:
    ground = engine.ground
    return _motion(ground.position(name), ground.journey(name), engine.native.extras(name))


def _body(engine: Engine, id: int, name: str | None) -> replies.Body:
    number, state, goal, elapsed, remaining = engine.core.status(id)
    return {
        "id": id,
        "name": name,
        "vessel": engine.vessels.by_number(number).name,
        "state": state,
        "goal": goal,
        "elapsed": elapsed,
        "remaining": remaining,
    }


def named_body(engine: Engine, actor: Actor) -> replies.NamedBody:
    body, where = _body(engine, actor.id, actor.name), motion(engine, actor.name)
    return {**body, "player": actor.player, "menace": actor.menace, **where}


def _layer(it: LayerState) -> replies.Layer:
    return {
        "state": it.state,
        "goal": it.goal,
        "animation": it.animation,
        "elapsed": it.elapsed,
        "remaining": it.remaining,
    }


def _effect(it: ActiveEffect) -> replies.Effect:
    return {"stacks": it.stacks, "remaining": it.remaining}


def _member(engine: Engine, id: int) -> replies.Member:
    it = engine.world[id]
    return {
        **_body(engine, id, None),
        "animation": it.animation,
        "needs": dict(it.needs),
        "flags": dict(it.flags),
        "layers": {name: _layer(state) for name, state in it.layers.items()},
        "effects": {name: _effect(active) for name, active in it.effects.items()},
        "speed": it.speed,
    }


def being(engine: Engine, actor: Actor) -> replies.Being:
    return {
        **_member(engine, actor.id),
        "name": actor.name,
        "player": actor.player,
        "menace": actor.menace,
        **motion(engine, actor.name),
        "skill": engine.skill_of(actor),
        "inventory": list(actor.carried),
        "partner": actor.partner,
        "mind": actor.mind_spec if actor.mind is not None else None,
    }


def any_being(engine: Engine, id: int) -> replies.Being | replies.Member:
    if (actor := engine.by_id.get(id)) is not None:
        return being(engine, actor)
    return _member(engine, id)


def census(engine: Engine) -> dict[str, int]:
    return {state: count for state, count in engine.world.census().items() if count}


def _with_property(view: replies.Thing, extras: dict[str, Any] | None) -> replies.Thing:
    if not extras:
        return view
    meta = {"meta": json.loads(extras["meta"])} if "meta" in extras else {}
    return cast(replies.Thing, view | extras | meta)


def thing(engine: Engine, name: str) -> replies.Thing:
    it, position = engine.things[name], engine.position(name)
    view: replies.Thing = {
        "name": name,
        "kind": it.kind,
        "position": position,
        "holder": it.holder,
        "left": it.left,
    }
    return _with_property(view, engine.native.extras(name))


def without_meta(it: replies.Thing) -> replies.Thing:
    """For the read-only token. Like the scene's data, `meta` is the game's own."""
    if "meta" not in it:
        return it
    del (view := it.copy())["meta"]
    return view


def map_size(engine: Engine) -> replies.MapSize | None:
    size = engine.native.map_size()
    return size and {"width": size[0], "height": size[1], "tile": size[2]}


def day(engine: Engine) -> replies.Day | None:
    found = engine.native.day_in_ticks()
    return found and {"ticks": found[0], "start": found[1]}


def setting(engine: Engine) -> dict[str, Any]:
    """The `map` and the `day`, if the scene has them."""
    return {key: it for key, it in [("map", map_size(engine)), ("day", day(engine))] if it}


def event(it: SceneEvent) -> dict[str, Any]:
    view: dict[str, Any] = {"tick": it.tick, "kind": it.kind.value, "being": it.being}
    view["name"] = it.name
    if it.kind is EventKind.SAID:
        return (
            view | {"text": it.text, "to": it.to} | ({"emotion": it.emotion} if it.emotion else {})
        )
    if it.kind is EventKind.HIT:
        return view | {"to": it.to, "need": it.need, "amount": it.amount, "left": it.left}
    ending = {"cause": it.cause and it.cause.value, "result": it.result}
    return view | {"call_id": it.call_id, "skill": it.skill, "arguments": it.arguments} | ending


def move(tick: int, row: Sequence[Any]) -> dict[str, Any]:
    """From one of the engine's `Moves`."""
    if len(row) == 2:
        return {"tick": tick, "kind": "removed", "being": row[1], "name": row[0]}
    if len(row) == 3:
        return {"tick": tick, "kind": "tile", "column": row[0], "row": row[1], "tile": row[2]}
    if len(row) == 6:
        name, kind, position, holder, left, extras = row
        it: replies.Thing = {
            "name": name,
            "kind": kind,
            "position": position,
            "holder": holder,
            "left": int(left) if left.is_integer() else left,
        }
        return {"tick": tick, "kind": "thing", "thing": _with_property(it, extras)}
    name, id, position, going, extras = row
    where = _motion(position, going and {"to": going[0], "speed": going[1]}, extras)
    return {"tick": tick, "kind": "moved", "being": id, "name": name, **where}


def _seen(it: Seen) -> replies.Seen:
    return {
        "id": it.id,
        "kind": it.kind,
        "distance": it.distance,
        "skills": it.skills,
        "state": it.state,
        "marks": it.marks,
        "position": it.position,
        "faction": it.faction,
        "stack": it.stack,
        "owner": it.owner,
        "price": it.price,
    }


def observation(it: Observation) -> replies.Observation:
    return {
        "name": it.name,
        "time": it.time,
        "now": it.now.isoformat(),
        "faction": it.faction,
        "coins": it.coins,
        "schedule": it.schedule and {"name": it.schedule[0], "arguments": it.schedule[1]},
        "state": it.state,
        "layers": it.layers,
        "effects": {name: _effect(active) for name, active in it.effects.items()},
        "needs": it.needs,
        "ranges": it.ranges,
        "urgent": it.urgent,
        "flags": it.flags,
        "position": it.position,
        "home": it.home,
        "menace": it.menace,
        "inventory": list(map(_seen, it.inventory)),
        "things": list(map(_seen, it.things)),
        "beings": list(map(_seen, it.beings)),
        "happenings": [
            {"kind": h.kind, "who": h.who, "text": h.text, "to": h.to, "concerns": h.concerns}
            for h in it.happenings
        ],
        "last": it.last,
        "skill": it.skill,
        "plan": it.plan,
        "partner": it.partner,
        "my_turn": it.my_turn,
        "last_line": it.last_line,
        "why": it.why,
        "skills": list(it.skills),
        "concerns": it.concerns,
        "text": str(it),
    }


def memory_kind(it: nodes.Memory) -> Literal["episode", "fact", "insight"]:
    if isinstance(it, nodes.Episode):
        return "episode"
    return "fact" if isinstance(it, nodes.Fact) else "insight"


def memory(it: nodes.Memory) -> replies.Memory:
    fields = {k: v.isoformat() if isinstance(v, datetime) else v for k, v in asdict(it).items()}
    return cast(replies.Memory, {"kind": memory_kind(it), **fields})


def budget(it: Budget | None) -> replies.Budget | None:
    if it is None:
        return None
    calls, tokens = it.spent
    return {"calls": it.calls, "spent_calls": calls, "spent_tokens": tokens}
