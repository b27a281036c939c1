"""What a scene itself holds of a player, beside its memoir."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from enliven._scenes.stage import Stage
from enliven._scenes.state import Run


@lru_cache(maxsize=16)
def _as_a_word(name: str) -> re.Pattern[str]:
    # Only ASCII ends a word here, since many scripts have no spaces.
    return re.compile(rf"(?<![a-z0-9_-]){re.escape(name.casefold())}(?![a-z0-9_-])")


def mentions(data: Any, name: str) -> bool:
    """Whether a text in some plain data has the name as a word, in any letter case."""
    if isinstance(data, str):
        return _as_a_word(name).search(data.casefold()) is not None
    inner = data.values() if isinstance(data, dict) else data
    return isinstance(data, dict | list | tuple) and any(mentions(it, name) for it in inner)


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
        actor.happenings = [it for it in actor.happenings if not mentions(it.text, player)]
        actor.goals = {key: it for key, it in actor.goals.items() if not mentions(it, player)}
        actor.alarmed = [it for it in actor.alarmed if it != player]
    for name, notes in stage.memory.notes.items():
        kept = [(whose, it) for whose, some in notes.items() for it in some.items()]
        for whose, note in kept if npc in (None, name) else ():
            if mentions(note, player):
                stage.memory.drop_note(name, whose, note[0])
    for run in list(stage.runs.values()):
        if npc in (None, run.actor.name) and (run.player == player or mentions(run.given, player)):
            interrupt(run, "forgotten", "You have forgotten what this was for.")
            run.actor.last, run.actor.last_for = None, ""
    for pair in [pair for pair, it in stage.talks.items() if player in it.pair]:
        if player not in stage.actors:
            del stage.talks[pair]
            stage.timers.clear(("talk", pair))
