"""Works out which players an observation or an answer concerns, and who may be shown what.

Only ids count: who acted, for whom, and whom they looked up or heard. No text is ever searched.
"""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from enliven._scene.records import SIGHTINGS, Actor, Concerns, Happening, Last

_IN_PLAIN_SIGHT = ("hit", "menace", "theft", *SIGHTINGS)


def joined(*names: str | None) -> Concerns:
    """Each once, in order, without the empty name."""
    return tuple(dict.fromkeys(filter(None, names)))


def of_happenings(happenings: Iterable[Happening]) -> Concerns:
    return joined(*(name for it in happenings for name in it.concerns))


def may_show(actor: Actor, player: str, concerns: Iterable[str]) -> bool:
    """Whether a text is that player's alone, or nobody's. A player's own being sees all of its."""
    # One that is moved from outside may itself have been taken for a player.
    return actor.player or all(it in (player, actor.name) for it in concerns)


def is_shown(actor: Actor, player: str, it: Happening) -> bool:
    """Whether the being's observation for that player has it."""
    is_theirs = it.kind == "heard" and it.who == player
    return is_theirs or it.kind in _IN_PLAIN_SIGHT or may_show(actor, player, it.concerns)


def shows_last(actor: Actor, player: str, last: Last) -> bool:
    """Whether it also has the last result. One for that player may name others."""
    is_nobodys = not last.player and may_show(actor, player, last.concerns)
    return last.player == player or is_nobodys


def of_observation(
    actor: Actor, player: str | None, happenings: Iterable[Happening], line: Concerns
) -> Concerns:
    """Those whose words are in it. Without a `player` it is an ordinary mind's, which has all."""
    served, goals, last = actor.focus if player is None else player, actor.goals, actor.last
    whose = served if served in goals else ""
    texts = [line, joined(whose, *(goals[whose].concerns if whose in goals else ()))]
    has_text = last.shown is not None and len(last.shown) > 2 and last.player in ("", served)
    if player is not None:
        texts = [it for it in texts if may_show(actor, player, it)]
        happenings = [it for it in happenings if is_shown(actor, player, it)]
        has_text = has_text and shows_last(actor, player, last)
    return joined(*of_happenings(happenings), *chain(*texts), *(last.concerns if has_text else ()))


def for_nobody(mind: object, calls: list[Any]) -> list[Any]:
    """Marks the calls of a mind whose words are all its own as being made for no player.

    The mark goes into a journal with the call, since a replay doesn't have the mind.
    """
    is_authored = "_repeats_no_words" in type(mind).__dict__
    return [(*it, None, "") for it in calls] if is_authored else calls


def sealed(value: Any, concerns: Iterable[str], about: str | None = None) -> Any:
    """A memory's answer with the players that it concerns, as journals and saves carry it.

    An insight that the engine is to keep says whom it is `about`.
    """
    whole = {"answer": value, "concerns": sorted(concerns)}
    if about is not None:
        return whole | {"about": about}
    return whole if whole["concerns"] or _is_sealed(value) else value


def opened(answer: Any) -> tuple[Any, list[str], str | None]:
    """What `sealed` was given."""
    if not _is_sealed(answer):
        return answer, [], None
    return answer["answer"], answer["concerns"], answer.get("about")


def without(player: str, answer: Any) -> Any:
    _, concerns, about = opened(answer)
    return None if player in concerns or player == about else answer


def _is_sealed(answer: Any) -> bool:
    if not (isinstance(answer, dict) and answer.keys() - {"about"} == {"answer", "concerns"}):
        return False
    players, about = answer["concerns"], answer.get("about", "")
    return isinstance(players, list) and all(isinstance(it, str) for it in [*players, about])
