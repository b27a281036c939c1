"""A scene's events as sentences."""

from typing import Any

from enliven._memory.context import quoted
from enliven._scenes.events import SceneEvent
from enliven._vessel.faults import printable

_DONE = {
    "eat": "eats {}",
    "drink": "drinks from {}",
    "harvest": "gathers {item} from {}",
    "pickUp": "picks up {}",
    "drop": "puts down {}",
    "use": "uses {}",
    "inspect": "looks at {}",
    "moveTo": "arrives at {}",
    "approach": "comes up to {}",
    "engage": "stops to talk with {}",
    "greet": "greets {}",
    "mimic": "copies {}",
    "flee": "has run from {}",
    "runAway": "gets out of sight of {}",
    "evade": "leaps aside",
    "defend": "holds their guard up",
    "plan": "resolves: {goal}",
}
_GESTURES = {"wave": "waves", "nod": "nods", "bow": "bows", "laugh": "laughs", "cry": "cries"}
_TRIED = {"eat": "eat", "drink": "drink from", "harvest": "gather from", "pickUp": "pick up"}
_TRIED |= {"engage": "talk with", "attack": "catch", "use": "use"}


def _target(arguments: dict[str, Any]) -> str:
    target = next((arguments[it] for it in ("targetId", "target", "from") if it in arguments), "")
    return f"({target['x']:.0f}, {target['y']:.0f})" if isinstance(target, dict) else str(target)


def sentence(event: SceneEvent) -> str | None:
    """`None` for what isn't worth telling."""
    if event.text is not None:
        return printable(f"{event.name}, to {event.to}: {quoted(event.text, 500)}")
    skill, arguments, result = event.skill or "", event.arguments or {}, event.result
    target, text = _target(arguments), None
    if event.cause == "failed" and skill in _TRIED:
        text = f"can't {_TRIED[skill]} {target}: {result['message'].rstrip('.')}"
    elif event.cause != "done":
        return None
    elif skill == "attack":
        text = f"{'strikes' if result['hit'] else 'lunges at, and misses,'} {target}"
    elif skill in ("express", "gesture"):
        text = _GESTURES.get(arguments["type"], f"looks {arguments['type']}")
    elif skill == "reflect" and result:
        text = f"reflects: {result}"
    elif skill in _DONE:
        details = {"item": "nothing"} | arguments | (result if isinstance(result, dict) else {})
        text = _DONE[skill].format(target, **details)
    return text and printable(f"{event.name} {text}" + "." * (text[-1] not in '."'))
