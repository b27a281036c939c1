"""Recognises what matters in dialogue, which is all stored at one importance.

A sentence matters if it has the words of a lasting matter, such as a promise, a debt or a death. It
matters more if it is about the speaker or the listener, or has a name or a number, and less if it
is a question. The words are English. In other languages only length and importance count.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from enliven._core import Index
from enliven._memory import english
from enliven._memory.pages import sentences
from enliven._memory.stores.store import Record

NOTABLE = 0.75
"""The score from which a memory is more than chatter."""
OTHER = "other"
LATEST_WINS = frozenset({"home", "name", "work"})
"""The topics on which a later statement replaces an earlier one."""
_LONGEST_READ = 1000


class _Topic(NamedTuple):
    """Phrases, between commas. They are compared by stem."""

    strong: str
    weak: str
    """These count for half, and so matter only together."""
    asking: str
    """A question with one of these, or with any of the others, is about the topic."""


_TOPICS = {
    "promise": _Topic(
        "promise, swear, vow, oath, pledge, my word, my honour, my honor, count on me, shake on it,"
        " have a deal, s a deal, without fail",
        "i will, i ll, i shall, agree, bargain, no matter what, rely on",
        "deal, said i would, said i d, supposed to, commit, undertake",
    ),
    "debt": _Topic(
        "owe, debt, borrow, lend, loan, repay, pay you back, pay me back, pay it back, on credit,"
        " bribe, ransom, reward, we re even, we are even",
        "pay, gold, silver, coin, crowns, wager, interest",
        "money, how much, square, settle, tab, due",
    ),
    "home": _Topic(
        "i live, we live, m living, re living, i moved, we moved, ve moved, have moved, m moving,"
        " re moving, am moving, moved to, moved into, moved house, new home, new house, settled in,"
        " my home is, my house is, m staying at, relocate, lodgings, m from, i come from, grew up,"
        " was born, evict",
        "cottage, house, home, cabin, farm, rent, lodge, room above, bought, these days",
        "live, move, stay, address, dwell, reside, find me, my place",
    ),
    "family": _Topic(
        "marry, wedding, engaged, betrothed, pregnant, gave birth, widow, divorce, orphan, adopt,"
        " in love, love you",
        "son, daughter, boy, girl, lad, lass, child, kid, baby, wife, husband, mother, father, mum,"
        " mom, dad, brother, sister, twin, uncle, aunt, niece, nephew, cousin, grandson,"
        " granddaughter, grandmother, grandfather, family, parents",
        "little one, kin, spouse, sibling, youngest, eldest, relative",
    ),
    "rescue": _Topic(
        "rescue, saved my, saved your, saved him, saved her, saved me, saved us, saved you,"
        " saved our, drown, cured, healed, freed, my life, his life, her life, your life,"
        " pulled him, pulled her, pulled your, pulled my, dragged him, dragged her, dragged your,"
        " carried him, carried her, carried your, never forget",
        "save, alive, safe, protect, defend, grateful, escape, in time, breathing",
        "did for you, done for you, help",
    ),
    "name": _Topic(
        "my name, call me, am called, m called, name s, known as, real name, i go by",
        "named, years old, birthday",
        "name, who am i, who i am, know me, remember me, recognise me, recognize me",
    ),
    "work": _Topic(
        "i work as, i work for, by trade, my trade, my job, apprentice, joined the, enlist,"
        " promoted, hired, i quit, knighted, elected",
        "i am a, i m a, guild, captain, serve",
        "job, work, trade, for a living, profession, occupation",
    ),
    "threat": _Topic(
        "kill you, kill your, hurt you, burn your, threaten, or else, revenge, ll regret,"
        " will regret, pay for this, your throat, break your, watch your back, attack, stab,"
        " hate you, never forgive, last warning",
        "kill, burn, warn, enemy, curse, punch, fight, coward, or i ll, or i will",
        "angry, afraid, scared, quarrel, trust me, mad at",
    ),
    "crime": _Topic(
        "steal, rob, murder, betray, i lied, you lied, cheat, poison, smuggle, kidnap, arrest,"
        " confess, i killed, blackmail, forgive, apologise, apologize",
        "thief, liar, prison, jail, guilty, bandit, fault",
        "crime, wrong, trust me",
    ),
    "secret": _Topic(
        "secret, tell no one, tell nobody, t tell anyone, never told, between us, password,"
        " between you and me, nobody knows, no one knows, must not know, the truth is",
        "hide, bury, truth, really am, disguise",
        "confide, confidence",
    ),
    "gift": _Topic(
        "gift, a present, take this, keep this, this is for you, it s yours, it is yours, heirloom,"
        " you to have, gave you, gave me, inherit",
        "give, brought you, for you, keep it, belonged to, ring, locket",
        "present, bring you",
    ),
    "loss": _Topic(
        "died, is dead, was killed, passed away, funeral, burned down, burnt down, gone missing,"
        " is missing, plague, wounded, injured, allergic, blind, terrified of, afraid of",
        "dead, death, lost, sick, ill, fever, grave, mourn, broke, vanish, disappear",
        "health, grieve, recover, feeling better, fear",
    ),
}
_IDIOMS = (
    "i swear it, i swear this, i swear the, i swear that, i swear these, i swear you, could swear,"
    " could have sworn, dying for, dying to, to die for, died down, dead tired, killing me,"
    " kill for, kill time, a steal, daylight robbery, save your breath, saved you a, saved me a,"
    " in my life, of my life, all my life, not on your life, upon my word, oh my word, oh boy,"
    " take this weather, owing to, lend a hand, lend me a hand, looks promising,"
    " no secret, the secret is, the secret to, i ll be off, i ll see you, i ll have, i ll take"
)
_PERSONAL = frozenset({"i", "me", "my", "we", "us", "our", "you", "your"})
_DETAIL = re.compile(
    r"(?<=[\w,] )[A-Z][a-z]|\d|\b(?:ten|twelve|\w+teen|(?:twen|thir|for|fif|six)ty|hundred)\b"
)

_Phrase = tuple[str, ...]
_Lexicon = dict[str, list[tuple[_Phrase, str, float]]]


@cache
def _lexicon(*, is_for_questions: bool) -> _Lexicon:
    """Each phrase with its topic and weight, by its first stem, longest first."""
    lists = [(_IDIOMS, OTHER, 0.0)]
    for name, topic in _TOPICS.items():
        lists += [(topic.strong, name, 1.0), (topic.weak, name, 0.5)]
        lists += [(topic.asking, name, 1.0)] * is_for_questions
    phrases = [
        (tuple(stem for stem, _ in Index.stems(it)), name, weight)
        for text, name, weight in lists
        for it in text.split(",")
    ]
    lexicon: _Lexicon = {}
    for entry in sorted(phrases, key=lambda it: -len(it[0])):
        lexicon.setdefault(entry[0][0], []).append(entry)
    return lexicon


def _cues(stems: _Phrase, lexicon: _Lexicon) -> Iterator[tuple[_Phrase, str, float]]:
    """The longest phrase at each place. None overlap."""
    end = 0
    for at, stem in enumerate(stems):
        for entry in lexicon.get(stem, ()) if at >= end else ():
            if stems[at : at + len(entry[0])] == entry[0]:
                end = at + len(entry[0])
                yield entry
                break


def asked_about(question: str) -> set[str]:
    """The topics that a line asks about."""
    stems = tuple(stem for stem, _ in Index.stems(question[:_LONGEST_READ]))
    lexicon = _lexicon(is_for_questions=True)
    found = {phrase for phrase, _, weight in _cues(stems, lexicon) if weight}
    return {topic for it in found for phrase, topic, _ in lexicon[it[0]] if phrase == it}


class Reading(NamedTuple):
    """How much a text matters, whatever else has been said."""

    score: float
    topics: tuple[str, ...]
    """The main one first."""
    sentence: str
    """The one that matters most."""


@lru_cache(maxsize=4096)
def _read(text: str) -> Reading:
    lexicon, topics = _lexicon(is_for_questions=False), dict[str, float]()
    scored = [(0.0, "")]
    for sentence in sentences(text):
        stems = tuple(stem for stem, _ in Index.stems(sentence))
        cues = sorted({it for it in _cues(stems, lexicon) if it[2]}, key=lambda it: (-it[2], it))
        weights = [weight for _, _, weight in cues]
        score = sum(weights[:1]) + 0.5 * sum(weights[1:4])
        score *= 0.7 if _PERSONAL.isdisjoint(stems) else 1
        score += 0.2 * bool(_DETAIL.search(sentence))
        factor = 0.4 if sentence.endswith("?") else 1
        scored.append((score * factor, sentence))
        for _, topic, weight in cues:
            topics[topic] = topics.get(topic, 0) + weight * factor
    (best, sentence), *others = sorted(scored, key=lambda it: -it[0])
    length = min(len(english.terms(text)), 10) / 50
    score = best + 0.3 * sum(it for it, _ in others[:2]) + length
    return Reading(score, tuple(sorted(topics, key=lambda it: -topics[it])), sentence or text)


def read(text: str | None) -> Reading:
    return _read((text or "")[:_LONGEST_READ])


def score(record: Record) -> float:
    """About 1 for a plain promise, and under 0.5 for chatter."""
    low, high = sorted([read(record.text).score, read(record.reply).score])
    stated = 2 * max(record.importance - 0.5, 0) + 0.5 * (record.kind != "episode")
    return (high + 0.3 * low) * (0.6 if record.origin == "hearsay" else 1) + stated


def topics(record: Record) -> tuple[str, ...]:
    halves = sorted([read(record.text), read(record.reply)], reverse=True)
    return tuple(dict.fromkeys(topic for it in halves for topic in it.topics)) or (OTHER,)
