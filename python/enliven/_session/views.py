"""The scene as JSON data, the same on every route and on the socket."""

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


def motion(engine: Engine, name: str) -> replies.Motion:
    journey = cast("replies.Journey | None", engine.ground.journey(name))
    return {"position": engine.ground.position(name), "journey": journey}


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


def thing(engine: Engine, name: str) -> replies.Thing:
    it, position = engine.things[name], engine.position(name)
    return {
        "name": name,
        "kind": it.kind,
        "position": position,
        "holder": it.holder,
        "left": it.left,
    }


def event(it: SceneEvent) -> dict[str, Any]:
    view: dict[str, Any] = {"tick": it.tick, "kind": it.kind.value, "being": it.being}
    view["name"] = it.name
    if it.kind is EventKind.SAID:
        return view | {"text": it.text, "to": it.to}
    ending = {"cause": it.cause and it.cause.value, "result": it.result}
    return view | {"call_id": it.call_id, "skill": it.skill, "arguments": it.arguments} | ending


def move(tick: int, row: Sequence[Any]) -> dict[str, Any]:
    """From one of the engine's `Moves`."""
    if len(row) == 2:
        return {"tick": tick, "kind": "removed", "being": row[1], "name": row[0]}
    if len(row) == 5:
        name, kind, position, holder, left = row
        left = int(left) if left.is_integer() else left
        it = {"name": name, "kind": kind, "position": position, "holder": holder, "left": left}
        return {"tick": tick, "kind": "thing", "thing": it}
    name, id, position, going = row
    where = {"position": position, "journey": going and {"to": going[0], "speed": going[1]}}
    return {"tick": tick, "kind": "moved", "being": id, "name": name, **where}


def _seen(it: Seen) -> replies.Seen:
    return {
        "id": it.id,
        "kind": it.kind,
        "distance": it.distance,
        "skills": it.skills,
        "state": it.state,
        "marks": it.marks,
    }


def observation(it: Observation) -> replies.Observation:
    return {
        "name": it.name,
        "time": it.time,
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
