"""What a scene itself holds of a player, beside its memoir."""

import json
from collections.abc import Callable
from typing import Any

from enliven._scenes.stage import Stage
from enliven._scenes.state import Run


def mentions(data: Any, name: str) -> bool:
    """Whether JSON data has the name anywhere in it. It errs towards yes."""
    return json.dumps(name)[1:-1] in json.dumps(data, default=str)


def forget(stage: Stage, player: str, npc: str | None) -> None:
    """Has one being, or all, forget what it has seen, noted and been told of the player."""
    for name, notes in stage.memory.notes.items():
        if npc in (None, name):
            notes.pop(player, None)
    for talk in stage.talks.values():
        if player in talk.pair and npc in (None, *talk.pair):
            talk.last_line = None
    for actor in [it for it in stage.actors.values() if npc in (None, it.name)]:
        actor.happenings = [it for it in actor.happenings if player not in (it.who, it.to)]
        actor.goals.pop(player, None)
        if actor.last and (actor.last_for == player or mentions(actor.last, player)):
            actor.last, actor.last_for = None, ""
        actor.focus = "" if actor.focus == player else actor.focus
        if actor.pilot is not None:
            actor.pilot.forget(player)


def erase(
    stage: Stage, player: str, npc: str | None, interrupt: Callable[[Run, str, str], None]
) -> None:
    """After `forget`, also drops what only mentions them, and what is under way for them."""
    for actor in [it for it in stage.actors.values() if npc in (None, it.name)]:
        actor.happenings = [it for it in actor.happenings if player not in it.text]
        actor.alarmed = [it for it in actor.alarmed if it != player]
    for run in list(stage.runs.values()):
        if npc in (None, run.actor.name) and (run.player == player or mentions(run.given, player)):
            interrupt(run, "forgotten", "You have forgotten what this was for.")
            run.actor.last, run.actor.last_for = None, ""
    for pair in [pair for pair, it in stage.talks.items() if player in it.pair]:
        if player not in stage.actors:
            del stage.talks[pair]
            stage.timers.clear(("talk", pair))
