"""Recognises what matters in dialogue, which is all stored at one importance.

A sentence matters if it has the words of a lasting matter, such as a promise, a debt or a death. It
matters more if it is about the speaker or the listener, or has a name or a number, and less if it
is a question. The words are English. In other languages only importance counts.
"""

import heapq
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from enliven._core import Index
from enliven._memory.pages import sentences
from enliven._memory.stores.store import Record

NOTABLE = 0.69
"""The score from which a memory is more than chatter."""
OTHER = "other"
LATEST_WINS = frozenset({"home", "name", "work"})
"""The topics on which a later statement replaces an earlier one."""
_LONGEST_READ = 1000
_PLAIN_LENGTH = 20
"""The words beyond which a text's cues count for less."""
_SHARES = 1, 0.4, 0.15


class _Topic(NamedTuple):
    """Phrases, between commas. They are compared by stem, with an apostrophe as a space."""

    strong: str
    weak: str
    """These count for half, and so matter only together."""
    asking: str
    """A question with one of these, or with any of the others, is about the topic."""


_TOPICS = {
    "promise": _Topic(
        "promise, swear, vow, oath, pledge, my word, my honour, my honor, count on me,"
        " shake on it, have a deal, s a deal, without fail, i ll bring you, i will bring you,"
        " i will return, i ll return, whatever it takes, hold you to, cross my heart,"
        " i guarantee, you shall have, consider it done, won t let you down, my hand on it",
        "i will, i ll, i shall, agree, bargain, no matter what, rely on, deal, bring back,"
        " come back for, by spring, by winter, before winter, by harvest",
        "said i would, said i d, supposed to, commit, undertake",
    ),
    "debt": _Topic(
        "owe, debt, borrow, lend, loan, repay, pay you back, pay me back, pay it back,"
        " on credit, bribe, ransom, reward, we re even, we are even, my slate, my tab, iou,"
        " pay you next, pay you when, pay you later, settle up, paid in full",
        "pay, gold, silver, coin, crowns, wager, interest, pence, shilling, dollar, credits",
        "money, how much, square, settle, tab, due",
    ),
    "home": _Topic(
        "i live, we live, m living, re living, i moved, we moved, ve moved, have moved,"
        " m moving, re moving, am moving, moved to, moved into, moved house, new home, new house,"
        " settled in, my home is, my house is, m staying at, relocate, lodgings, m from,"
        " i come from, grew up, was born, evict, my new place, our new place, moved out,"
        " moved in, moving to, taken a room, ve settled, find me at, now lives, now living,"
        " my address, our home is",
        "cottage, house, home, cabin, farm, rent, lodge, room above, bought, these days,"
        " keys to, apartment, hut, landlord, neighbour, neighbor",
        "live, move, stay, address, dwell, reside, find me, my place",
    ),
    "family": _Topic(
        "marry, wedding, engaged, betrothed, pregnant, gave birth, widow, divorce, orphan,"
        " adopt, in love, love you, expecting a, had a baby, proposed to",
        "son, daughter, boy, girl, lad, lass, child, kid, baby, wife, husband, mother, father,"
        " mum, mom, dad, brother, sister, twin, uncle, aunt, niece, nephew, cousin, grandson,"
        " granddaughter, grandmother, grandfather, family, parents, fiance, fiancee",
        "little one, kin, spouse, sibling, youngest, eldest, relative",
    ),
    "rescue": _Topic(
        "rescue, saved my, saved your, saved him, saved her, saved me, saved us, saved you,"
        " saved our, drown, cured, healed, freed, owe you my life, pulled him, pulled her,"
        " pulled your, pulled my, dragged him, dragged her, dragged your, carried him,"
        " carried her, carried your, i saved, you saved, got him out, got her out,"
        " brought him back, brought her back, brought him home, brought her home, found your,"
        " hauled him, hauled her, fished him, fished her, thanks to you",
        "save, alive, safe, protect, defend, grateful, escape, in time, breathing, never forget,"
        " unharmed, trapped, burning, bless you",
        "did for you, done for you, help",
    ),
    "name": _Topic(
        "my name, call me, am called, m called, name s, known as, real name, i go by, nickname",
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
        " hate you, never forgive, last warning, breathe a word, up in flames, you re dead,"
        " be sorry, gut you, hunt you down, cross me, come for you",
        "kill, burn, warn, enemy, curse, punch, fight, coward, or i ll, or i will, flames, blade",
        "angry, afraid, scared, quarrel, trust me, mad at, frightened",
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
        "gift, a present, take this, keep this, this is for you, it s yours, it is yours,"
        " heirloom, you to have, gave you, gave me, inherit",
        "give, brought you, for you, keep it, belonged to, ring, locket",
        "present, bring you",
    ),
    "loss": _Topic(
        "died, is dead, was killed, passed away, funeral, burned down, burnt down, gone missing,"
        " is missing, plague, wounded, injured, allergic, blind, terrified of, afraid of,"
        " buried my, buried our, lost my wife, lost my husband, diagnosed",
        "dead, death, lost, sick, ill, fever, grave, mourn, broke, vanish, disappear,"
        " sorry for your",
        "health, grieve, recover, feeling better, fear",
    ),
}
_IDIOMS = (
    "i swear it, i swear this, i swear the, i swear that, i swear these, i swear you,"
    " could swear, could have sworn, dying for, dying to, to die for, died down, dead tired,"
    " killing me, kill for, kill time, a steal, daylight robbery, save your breath, saved you a,"
    " saved me a, upon my word, oh my word, oh boy, take this weather, owing to, lend a hand,"
    " lend me a hand, looks promising, no secret, the secret is, the secret to, i ll be off,"
    " i ll see you, i ll have, i ll take, i saved you a, i saved some, i saved up,"
    " you saved me a, big deal, great deal, good deal"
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


class Cue(NamedTuple):
    """A phrase that a text has."""

    weight: float
    topic: str
    phrase: _Phrase


class Reading(NamedTuple):
    """How much a text matters, whatever else has been said."""

    score: float
    cues: tuple[Cue, ...]
    """The weightiest first."""
    sentence: str
    """The one that matters most."""


def combined(weights: Iterable[float]) -> float:
    """Many weak cues, as a long speech has, mustn't outweigh a strong one."""
    ranked = sorted(weights, reverse=True)
    return sum(it * share for it, share in zip(ranked, _SHARES, strict=False))


@lru_cache(maxsize=4096)
def _read(text: str) -> Reading:
    lexicon, cues = _lexicon(is_for_questions=False), dict[_Phrase, Cue]()
    scored, length = [(0.0, text)], 0
    for sentence in sentences(text):
        stems = tuple(stem for stem, _ in Index.stems(sentence))
        factor = 0.7 if _PERSONAL.isdisjoint(stems) else 1
        factor *= 1.2 if _DETAIL.search(sentence) else 1
        factor *= 0.4 if sentence.endswith("?") else 1
        found = {Cue(weight * factor, topic, it) for it, topic, weight in _cues(stems, lexicon)}
        for cue in (it for it in found if it.weight):
            cues[cue.phrase] = max(cue, cues.get(cue.phrase, cue))
        scored.append((combined(it.weight for it in found), sentence))
        length += len(stems)
    dilution = 1 + max(length - _PLAIN_LENGTH, 0) / 100
    ranked = sorted(
        (it._replace(weight=it.weight / dilution) for it in cues.values()), reverse=True
    )
    sentence = max(scored, key=lambda it: it[0])[1]
    return Reading(combined(it.weight for it in ranked), tuple(ranked), sentence)


def read(text: str | None) -> Reading:
    return _read((text or "")[:_LONGEST_READ])


def cues_of(record: Record) -> list[Cue]:
    """The weightiest first. An importance above the default is one, and so is being a fact."""
    halves = sorted([*read(record.text).cues, *read(record.reply).cues])
    factor = 0.6 if record.origin == "hearsay" else 1
    cues = [*{it.phrase: it._replace(weight=it.weight * factor) for it in halves}.values()]
    if stated := 4 * max(record.importance - 0.5, 0) + NOTABLE * (record.kind != "episode"):
        cues.append(Cue(stated, OTHER, ()))
    return sorted(cues, reverse=True)


def score(record: Record) -> float:
    """About 1 for a plain promise, and 0 for most small talk."""
    return combined(it.weight for it in cues_of(record))


def least_notable(records: list[Record], count: int) -> list[int]:
    """The ids of that many. A cue counts for less if several have it. Of equals, the first go."""
    cues = {it.id: cues_of(it) for it in records}
    uses = Counter(cue.phrase for found in cues.values() for cue in found)
    scores = {
        id: combined(it.weight * freshness(uses[it.phrase]) for it in found)
        for id, found in cues.items()
    }
    return heapq.nsmallest(count, scores, key=scores.__getitem__)


def freshness(uses: int) -> float:
    """A cue that a pair uses all the time is their small talk."""
    return 0.3 + 0.7 * min(math.sqrt(2 / uses), 1)
