"""Whom a player's words are aimed at, going by their grammar.

An entailment model is good at what a line is about, and poor at who does what to whom: to it,
"I'll kill the wolf for you" and "The wolf will kill you" both threaten the listener. Pronouns and
word order tell them apart. Only the function words of English are known here, and no topic.
"""

import re
from dataclasses import dataclass
from enum import IntEnum
from itertools import dropwhile, takewhile


class Aim(IntEnum):
    """From the least direct to the most."""

    ANOTHER = 0
    """The speaker does it to somebody or something else: "I'll hunt the wolf for you"."""
    NOBODY = 1
    """It is another's doing, or only talk: "The wolf will eat you", "Where is the wolf?"."""
    UNCLEAR = 2
    """It may be meant for the listener: "Run!", "You'll be sorry"."""
    LISTENER = 3
    """The speaker does it to the listener: "I'll find you"."""
    ULTIMATUM = 4
    """A command, and what will come of disobeying it: "Go, or else"."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Without their apostrophes, which players leave out.
_I = _words("i im ill id ive imma ima we weve gonna")
_SPEAKER = _I | _words("me us my our lemme gimme")
_YOU = _words("you u ya ye thou thee youre youll youd youve ull yall ur")
_LISTENER = _YOU | _words("your yer thy yours yourself")
_AT_HAND = _words("this these everyone everybody")
_THEY = _words("he she they hes shes theyre theyll theyve theres someone somebody")
_RELATIVES = _words("that thats who whos which")
_ARTICLES = _words("the a an that those some his her their")
_OTHERS = _ARTICLES | _words("him them em")
_AUXILIARIES = _words("am is are r was were do does did have has had will would can could shall")
_QUESTION_WORDS = _words("who what whats where wheres when why how which")
_JOINS = _words("and but or so then if unless before until when because")
_FILLERS = _words("oh ok okay well hey yes no now just please maybe perhaps")
_REPORTING = _words("said says told tells shouted yelled screamed wrote")

_SENTENCE_END = re.compile(r"[.!?\u2026]+")
_TOKEN = re.compile(r"\w+|[,;:]")


def aim_of(words: str, role: str) -> Aim:
    """The most direct aim that any sentence has. The listener may be called by their `role`."""
    text = words.lower().replace("\u2019", "'").replace("we'll", "we will").replace("'", "")
    # The article of "What a fool!" points at nobody else.
    text = re.sub(r"\b(what|such) an?\b", "", text)
    listener = _LISTENER | set(role.lower().split()[-1:])
    sentences = [it for part in _SENTENCE_END.split(text) if (it := _TOKEN.findall(part))]
    return max((_aim(_clauses(it), listener) for it in sentences), default=Aim.UNCLEAR)


@dataclass(frozen=True, slots=True)
class _Clause:
    join: str
    """The word or mark that joins it to the one before."""
    words: list[str]


def _clauses(sentence: list[str]) -> list[_Clause]:
    """There are none in a report of what somebody else said."""
    clauses = [_Clause("", [])]
    for word in sentence:
        last = clauses[-1].words
        if word in _JOINS or (word in ",;:" and last):
            clauses.append(_Clause(word, []))
        elif word in _REPORTING and last and last[0] not in _YOU and last[-1] not in _I | _YOU:
            return [] if _I.isdisjoint(last) else clauses
        elif word.isalnum() and (last or word not in _FILLERS):
            last.append(word)
    return [it for it in clauses if it.words]


def _aim(clauses: list[_Clause], listener: frozenset[str]) -> Aim:
    if not clauses:
        return Aim.NOBODY
    if _is_ultimatum(clauses, listener):
        return Aim.ULTIMATUM
    rest = [it.words for it in clauses if not _acts_on(listener, it.words)]
    is_of_others = clauses[0].words[0] in _ARTICLES or any(
        _has_another_subject(it, listener) for it in rest
    )
    if len(rest) < len(clauses):
        # "I came to warn you, the wolves are near" has a part of each kind.
        return Aim.UNCLEAR if is_of_others else Aim.LISTENER
    words = [word for it in rest for word in it]
    is_at_hand = _AT_HAND.intersection(words) and listener.isdisjoint(words)
    is_alternative = clauses[-1].join == "or" and words[0] not in _I | _AUXILIARIES
    if not is_of_others and (_mentions(listener, words) or is_at_hand or is_alternative):
        return Aim.UNCLEAR
    if any(_OTHERS.intersection(_from_the_speaker(it)) for it in rest):
        return Aim.ANOTHER
    is_question = words[0] in _AUXILIARIES | _QUESTION_WORDS
    if is_of_others or is_question or (_I | _OTHERS).intersection(words):
        return Aim.NOBODY
    return Aim.UNCLEAR


def _from_the_speaker(words: list[str]) -> list[str]:
    return list(dropwhile(lambda it: it not in _SPEAKER, words))


def _mentions(listener: frozenset[str], words: list[str]) -> list[int]:
    """Where the listener is named, but for "for you": a favour isn't done to them."""
    return [
        index
        for index, word in enumerate(words)
        if word in listener and words[index - 1 : index] != ["for"]
    ]


def _is_ultimatum(clauses: list[_Clause], listener: frozenset[str]) -> bool:
    for index, outcome in enumerate(clauses[1:], 1):
        demands = [it.words for it in clauses[:index]]
        if any(it[0] in _I | _THEY | _ARTICLES | _AUXILIARIES | _QUESTION_WORDS for it in demands):
            return False
        subject = outcome.words[0]
        if outcome.join in ("and", "unless") and subject in _YOU:
            return True
        if outcome.join == "or" and not _has_another_subject(outcome.words, listener):
            # "Go in or you'll freeze" may be advice, unless the speaker has a stake in it.
            if subject == "youll":
                return any(_SPEAKER.intersection(it) for it in demands)
            # "Let me in or I'll freeze" is a plea.
            return subject not in _SPEAKER or bool(_mentions(listener, outcome.words))
    return False


def _acts_on(listener: frozenset[str], words: list[str]) -> bool:
    """Whether the speaker comes before the listener in a clause, with nobody else between."""
    words = _from_the_speaker(words)
    for index in _mentions(listener, words):
        # In "I'll bring you the head", they only receive something.
        is_recipient = words[index] in _YOU and _ARTICLES.intersection(words[index + 1 : index + 2])
        if not is_recipient and not _brings_in_a_subject(words[:index]):
            return True
    return False


def _has_another_subject(words: list[str], listener: frozenset[str]) -> bool:
    first = words[0]
    if first in _ARTICLES - {"a", "an"} or _brings_in_a_subject(words):
        return True
    # "Are you going to hurt me?"
    if first in _AUXILIARIES and _YOU.intersection(words[1:2]) and words[-1] == "me":
        return True
    is_noun = first not in _SPEAKER | listener | _QUESTION_WORDS | _AT_HAND
    return is_noun and bool(_AUXILIARIES.intersection(words[1:2]))


def _brings_in_a_subject(words: list[str]) -> bool:
    """As "somebody", "the wolf will", "the wolf that" and "the wolf wants to" do."""
    for index, word in enumerate(words):
        if word in _THEY:
            return True
        if word in _ARTICLES:
            after = list(takewhile(lambda it: it not in _SPEAKER | _LISTENER, words[index + 2 :]))
            if (_AUXILIARIES | _RELATIVES).intersection(after[:2]) or "to" in after[:-1][1:2]:
                return True
    return False
