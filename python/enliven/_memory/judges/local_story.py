"""Memories as the lines of a story, which is the form that an entailment model reads best.

Only the narrator may say what "the player" and the NPC did. So speech loses its quotation marks,
the words that it puts in the NPC's mouth, its mentions of those two in the third person, and the
names of conditions.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from enliven._memory.judges.base import Question
from enliven._memory.judges.local_aim import Aim, aim_of
from enliven._memory.nodes import Episode

Shorten = Callable[[str, int], str]
"""Cuts a text down to so many tokens."""

_MOST_NAME_TOKENS = 8

_INDEFINITE = re.compile(r"(?i)(an?|another|some|someone|somebody|several|one|two|three)\s")
_PLAYER = re.compile(r"(?i)\b(player|you|your)\b")
_SNAKE_CASE = r"\b[^\W_]+(_[^\W_]+)+\b"
_QUOTES = re.compile(
    r"""["`\u00ab\u00bb\u201c-\u201f\u2033\u300c-\u300f\u301d-\u301f]|''+|(?<!\w)['\u2018\u2019]"""
)


@dataclass(frozen=True, slots=True)
class Line:
    """One memory."""

    text: str
    unanswered: str | None = None
    """The same without the NPC's reply, if it has one."""
    is_speech: bool = True
    is_of_strangers: bool = False
    """Whether it tells what "a knight" or "some boys" did, with no word of the player."""
    aim: Aim | None = None
    """That of the player's words, if it has any."""
    aimed: str = ""
    """Those of the player's sentences that may be meant for the NPC, told by themselves."""


class Narrator:
    def __init__(self, question: Question, shorten: Shorten, most: int) -> None:
        """A text is cut to `most` tokens, and a reply to half as many."""
        self._most = most
        self._question = question
        self._shorten = shorten
        self.role = shorten(question.role, _MOST_NAME_TOKENS)
        self._npc = f"the {self.role}"
        role = re.escape(self.role)
        self._third_person = re.compile(
            rf"\bthe (player|{role})\b|\b(player|{role})(?= ?:)", re.IGNORECASE
        )
        self._quoted_npc = re.compile(
            rf'"[^"]*" ?the {role} \w+|\b(the )?{role}( \w+)?[:,] ?"[^"]*',
            re.IGNORECASE,
        )
        # A name that could be said in earnest, such as "help" or "open the gate", may be.
        names = [it for it in question.conditions if re.search(r"\w[_-]\w|[a-z][A-Z]", it)]
        names.sort(key=len, reverse=True)
        # The machine has other conditions than those asked about, and no speech has underscores.
        self._names = re.compile("|".join([_SNAKE_CASE, *map(re.escape, names)]), re.IGNORECASE)

    def line(self, memory: Episode) -> Line:
        if memory.said is not None:
            return self._exchange(memory, memory.said, memory.reply)
        if memory.speaker == self._question.player:
            return self._exchange(memory, memory.text, None)
        if memory.speaker:
            speaker = self._narrate(memory, memory.speaker, _MOST_NAME_TOKENS)
            words = _unquote(self._narrate(memory, memory.text, self._most))
            return Line(f'"{words}" {speaker} says.')
        text = self._narrate(memory, memory.text, self._most)
        return Line(
            text[:1].upper() + text[1:] + "." * text[-1:].isalnum(),
            is_speech=False,
            is_of_strangers=bool(_INDEFINITE.match(text)) and not _PLAYER.search(text),
        )

    def _exchange(self, memory: Episode, said: str, reply: str | None) -> Line:
        words = _QUOTES.sub('"', self._shorten(said, self._most))
        words = _unquote(self._quoted_npc.sub("", words))
        aim, aimed = aim_of(words, self.role)
        says = "says" if memory.heard_from else f"says to {self._npc}"
        text, aimed = (f'"{self._disarm(it)}" the player {says}.' for it in (words, aimed))
        reply = _unquote(self._shorten(reply or "", self._most // 2))
        # Another NPC's answer must not pass for this one's.
        if memory.heard_from or not reply:
            return Line(text, aim=aim, aimed=aimed)
        return Line(f'{text} "{reply}" {self._npc} answers.', text, aim=aim, aimed=aimed)

    def _disarm(self, words: str) -> str:
        return self._third_person.sub("somebody", self._names.sub("something", words))

    def _narrate(self, memory: Episode, text: str, most: int) -> str:
        """The game's own words, with the ids in them put as the claims put them."""
        names = {self._question.npc: self._npc, self._question.player: "the player"}
        if memory.heard_from:
            names.setdefault(memory.heard_from[0], "a bystander")
        # An id such as "a" or "7" can't be told from an ordinary word.
        names = {
            spelling: name
            for id, name in names.items()
            if id == text or len(id) > 2 or not (id.isalpha() or id.isdigit())
            for spelling in (id, id.capitalize())
        }
        ids = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
        pattern = rf"(?:\b[Tt]he )?(?<![\w-])({ids})(?![\w-])"
        return re.sub(pattern, lambda it: names[it[1]], self._shorten(text, most))


def _unquote(text: str) -> str:
    return " ".join(_QUOTES.sub("", text).split())
