"""From entailment scores to a verdict.

Shown a whole window, the model finds a claim true if it ever was, and drifts as small talk piles
up. So it is shown one memory at a time, and is asked narrow questions about those that stand out:
was it the player who did it, did a later memory undo it, and can two claims both be true?

Scores are log-odds, and the bars were set with the default model. Cheap tests come first in every
conjunction, since each score is a run of the model. Nothing here knows a condition by name.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from enliven._memory.judges.local_claims import Claim
from enliven._memory.judges.local_story import Line

Score = Callable[[str, str], float]
"""How surely a hypothesis, the second, follows from a premise."""

_HOPELESS = -6.5
_UNRELATED = -4.0
_DOUBTFUL = -1.5
_EVEN = 0.0
_LIKELY = 0.5
_CLEAR = 1.5
_SURE = 3.0
_MARGIN = 1.5
"""By how much one reading must beat another."""
_TOPIC_WEIGHT = 0.7
_DEED_ALLOWANCE = 1.0

_SMALL_TALK = ("This is small talk.", "This example is about weather, time or everyday life.")
_APOLOGY = "This example is about an apology or making peace."
_HOSTILITY = "The player is hostile or rude."
_VIOLENCE = Claim("The player is violent.")
_DANGER = "The player is violent and dangerous."


def decide(claims: Mapping[str, Claim], lines: Sequence[Line], score: Score) -> dict[str, int]:
    """Each claim that still holds after the last line, with the first line since which it has."""
    reading = _Reading(lines, score)
    standing: dict[str, _Evidence] = {}
    for index in range(len(lines)):
        fresh = reading.shown_by(index, claims, standing)
        for name, evidence in list(standing.items()):
            if name not in fresh and reading.undoes(index, evidence, list(fresh.values())):
                del standing[name]
        standing = fresh | standing
    return {name: standing[name].index for name in claims if name in standing}


@dataclass(frozen=True, slots=True)
class _Evidence:
    claim: Claim
    index: int
    strength: float


class _Reading:
    def __init__(self, lines: Sequence[Line], score: Score) -> None:
        self._lines = lines
        self._score = score

    def shown_by(
        self, index: int, claims: Mapping[str, Claim], standing: Mapping[str, _Evidence]
    ) -> dict[str, _Evidence]:
        found = {name: self._evidence(index, it, name in standing) for name, it in claims.items()}
        ranked = sorted((it for it in found.values() if it), key=lambda it: -it.strength)
        shown = ranked[:1]
        # A line that shows one claim lifts the scores of others like it, so those must be sure.
        for it in ranked[1:]:
            if it.strength >= _SURE and not self._conflicts(it, shown, _CLEAR):
                shown.append(it)
        return {name: it for name, it in found.items() if it is not None and it in shown}

    def undoes(self, index: int, evidence: _Evidence, fresh: Sequence[_Evidence]) -> bool:
        """Whether a line, which shows the `fresh` claims, puts an end to an earlier one."""
        if self._conflicts(evidence, fresh, _DOUBTFUL):
            return True
        claim, line = evidence.claim, self._lines[index]
        then = self._lines[evidence.index].text
        # An NPC's "No" doesn't change the player's mind.
        now = (claim.about_player and line.unanswered) or line.text
        ended = self._score(now, claim.ended)
        if ended > _DOUBTFUL:
            ended = (ended + self._score(f"{then} Later: {now}", claim.ended)) / 2
        undone = ended > (_DOUBTFUL if fresh else _LIKELY) or (
            # The model doesn't see for itself that making peace ends a quarrel.
            claim.about_player
            and self._score(then, _HOSTILITY) > _EVEN
            and self._score(line.text, _APOLOGY) > _CLEAR
        )
        return undone and not self._is_small_talk(index, _EVEN)

    def _evidence(self, index: int, claim: Claim, is_standing: bool) -> _Evidence | None:
        line = self._lines[index]
        premise = line.text
        strength = self._in_speech(line, claim) if line.is_speech else self._in_deed(line, claim)
        if strength < _UNRELATED:
            return None
        if strength < _LIKELY:
            # "Consider it done" means nothing without what went before.
            if is_standing or (context := self._context(index)) is None:
                return None
            premise = f"{context} {line.text}"
            strength = self._score(premise, claim.text)
            if strength < _CLEAR or strength < self._score(context, claim.text) + _MARGIN:
                return None
            if self._is_small_talk(index, _DOUBTFUL):
                return None
        elif strength < _SURE and self._is_small_talk(index, strength):
            return None
        # "The poison was cured" speaks of poison too.
        if is_standing and self._score(line.text, claim.ended) > strength - _MARGIN:
            return None
        # Speech always has another party to it, which lifts the score for one.
        bar = strength + _MARGIN if line.is_speech else strength
        if claim.about_player and self._score(premise, claim.of_another) > bar:
            return None
        return _Evidence(claim, index, strength)

    def _in_speech(self, line: Line, claim: Claim) -> float:
        strength = self._score(line.text, claim.text)
        if strength > _UNRELATED and claim.about_player and line.unanswered:
            # What the NPC asks or offers is easily taken for what the player did.
            return (strength + self._score(line.unanswered, claim.text)) / 2
        return strength

    def _in_deed(self, line: Line, claim: Claim) -> float:
        strength = self._between_the_lines(line, claim)
        # The model knows that a stabbing is violent and that the violent are a danger, but it
        # won't take both steps at once.
        if (
            _HOPELESS < strength < _LIKELY
            and claim.about_player
            and self._score(_DANGER, claim.text) > _SURE
        ):
            return max(strength, self._between_the_lines(line, _VIOLENCE) - _MARGIN)
        return strength

    def _between_the_lines(self, line: Line, claim: Claim) -> float:
        """Asked what follows from a deed, the model is literal. Asked what it is about, it isn't.

        This is no use for speech, in which it then finds whatever is so much as mentioned.
        """
        literal = self._score(line.text, claim.text)
        if literal < _HOPELESS:
            return literal
        topical = self._score(line.text, claim.topic)
        return literal + _TOPIC_WEIGHT * (topical - literal) + _DEED_ALLOWANCE

    def _context(self, index: int) -> str | None:
        earlier = (it for it in reversed(range(index)) if not self._is_small_talk(it, _EVEN))
        return next((self._lines[it].text for it in earlier), None)

    def _is_small_talk(self, index: int, bar: float) -> bool:
        return any(self._score(self._lines[index].text, it) > bar for it in _SMALL_TALK)

    def _conflicts(self, evidence: _Evidence, others: Sequence[_Evidence], bar: float) -> bool:
        """Whether one of `others` can't be true together with it."""
        return any(
            self._score(one.text, other.denied) > bar
            for it in others
            for one, other in [(it.claim, evidence.claim), (evidence.claim, it.claim)]
        )
