"""What the page needs in order to draw a vessel: its graph, its ranges and its states' times."""

from typing import Literal

from enliven._config.values import Range, bounds
from enliven._protocol import replies
from enliven._vessel.diagram import diagram
from enliven._vessel.model import State, all_states, loop_seconds
from enliven._vessel.vessel import Vessel
from enliven._world.arguments import ticks_in

_ARROWS = 1000


def drawn(vessel: Vessel, tick_rate: int) -> replies.Diagram:
    drawing = diagram(vessel)
    urgent = {name: it.urgent for name, it in vessel.needs.items() if it.urgent}
    return {
        "nodes": drawing.nodes,
        "arrows": drawing.arrows[:_ARROWS],
        "omitted": max(0, len(drawing.arrows) - _ARROWS),
        "needs": {name: {"above": it.above, "below": it.below} for name, it in urgent.items()},
        "ranges": {name: {"min": it.min, "max": it.max} for name, it in vessel.needs.items()},
        "effects": {
            name: {
                "notes": drawing.effects[name],
                "stacks": it.stacks,
                "duration": it.duration,
            }
            for name, it in vessel.effects.items()
        },
        "ticks": {name: _ticks(vessel, it, tick_rate) for name, it in all_states(vessel).items()},
    }


def _ticks(vessel: Vessel, state: State, tick_rate: int) -> replies.StateTicks:
    """The state's times, rounded as the core rounds them."""

    def ticks(seconds: float, least: int = 0) -> int:
        return max(least, ticks_in(seconds, tick_rate))

    seconds = loop_seconds(vessel, state)
    loop = None if seconds is None else ticks(seconds, 1)
    shortest = longest = loop and state.loops and loop * state.loops
    if state.duration is not None:
        shortest, longest = (ticks(it, 1) for it in bounds(state.duration))
    lock: int | Literal["end", "loop"]
    if isinstance(state.interruptible, bool):
        lock = 0 if state.interruptible else "end"
    else:
        lock = "loop" if isinstance(state.interruptible, str) else ticks(state.interruptible)
    return {
        "shortest": shortest,
        "longest": longest,
        "loop": loop,
        "lock": lock,
        "windows": [
            {
                "target": target,
                "opens": ticks(bounds(it)[0]),
                "closes": ticks(it.high) if isinstance(it, Range) else None,
            }
            for target, it in state.cancels.items()
        ],
        "cues": [{"name": name, "at": ticks(it, 1)} for name, it in state.cues.items()],
    }
