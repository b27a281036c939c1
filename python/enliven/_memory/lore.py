"""Lore: pages that many NPCs know, stored once, and the passages that bear on a question.

A page and its passages are records in a scope that belongs to no NPC. So checkpoints, purges, dumps
and copies treat them as they do any other record.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from enliven._core import Index
from enliven._memory import arguments, english, pages
from enliven._memory.context import estimate, lore_section
from enliven._memory.graph import Graph
from enliven._memory.nodes import LorePage, Passage
from enliven._memory.stores.metadata import Extra, concerns_of, extra_of, pack_concerns, pack_extra
from enliven._memory.stores.store import SHARED, Record, Scope
from enliven._memory.views import ScopeView
from enliven._util.text import quote

SCOPE = Scope(SHARED, None)
TOKENS = 150
MOST_PASSAGES = 20_000
_LONGEST_TITLE = 200
_LONGEST_QUESTION = 1000
_SHORTEST_CUT = 20

# What a word of a question is worth.
_CHARACTER, _EVERYDAY, _ORDINARY, _RELATED_STEM = 0.15, 0.4, 1.0, 0.6
# In a script with no spaces, most pairs of characters are no word, and so aren't missed.
_FIRST_UNSPACED, _MISSING_PAIR = "\u2e80", 0.2
# A passage gains if it shares a name: a word that is capitalised there, or is in a heading.
_NAME, _OUTER_HEADING = 1.5, 1.1
_LEAST_WORTH = 0.75
_LEAST_SHARE_OF_BEST = 0.6
_MOST_CONSIDERED = 50

_CAPITALISED = re.compile(r"\b[A-ZÀ-ÞА-Я]\w+")
_PLEASANTRY = re.compile(
    r"\b(?:good (?:morning|afternoon|evening|day|night)|(?:how|what) ?(?:is|'s|s) (?:it going|up)"
    r"|how goes it|take care|see you(?: \w+)?|(?:what )?time is it|(?:is|isn't) it(?=\W*$))",
    re.I,
)
_FOLLOW_UP = re.compile(
    r"\b(?:it|its|he|him|his|she|her|they|them|their|that|those|there(?=\W*$))\b(?=[^.!]*\?)"
    r"|^\W*(?:(?:and|but|so|then|oh|ok|okay|really)\W+)*"
    r"(?:(?:why|when|where|who|how|since when|how so|how come)\W*$|go on\b|tell me more\b"
    r"|(?:who|what|where|when|why|how|is|was|does|did|tell)\b.*\b(?:it|he|him|she|her|they|them)\b)",
    re.I,
)


def set_operation(
    title: str,
    text: str,
    npcs: Iterable[str] | None = None,
    factions: Iterable[str] | None = None,
    concerns: Iterable[str] = (),
    suffixes: Iterable[str] = ("",),
) -> Callable[[Graph], bool]:
    """Checks the arguments of `Memoir.set_lore`, and returns the write that it makes.

    `suffixes` give the names of each NPC's copies in a repeated scene.
    """
    title, text = _title(title), arguments.text(text, "the page")
    audience: Extra = {}
    if npcs is not None:
        names = arguments.names(npcs, "npcs")
        audience["npcs"] = sorted(it + suffix for suffix in suffixes for it in names)
    if factions is not None:
        audience["factions"] = sorted(arguments.names(factions, "factions"))
    if (extra := pack_extra(audience)) is None and audience:
        raise ValueError("nobody would know the page. For everyone, give no npcs and no factions")
    if "\0" in text:
        raise ValueError(f"the page {quote(title)} has a NUL. Was a UTF-16 file read as UTF-8?")
    if not (sections := pages.split(text)):
        raise ValueError(f"the page {quote(title)} has no text")
    owners = pack_concerns(arguments.names(concerns, "concerns"))
    page = Record(0, "lore", key=title, text=text, extra=extra, concerns=owners)
    return lambda graph: _set(graph, page, sections)


def delete_operation(title: str) -> Callable[[Graph], bool]:
    """The same for `Memoir.delete_lore`."""
    title = _title(title)
    return lambda graph: _delete(graph, graph.find(SCOPE, "lore", title))


def _title(value: object) -> str:
    if not (title := arguments.text(value, "title", longest=_LONGEST_TITLE)).strip():
        raise ValueError("title can't be blank")
    return title


def _set(graph: Graph, page: Record, sections: list[pages.Section]) -> bool:
    """If it raises `ValueError`, it has written nothing."""
    old = graph.find(SCOPE, "lore", page.key)
    if [(it.text, it.extra, it.concerns) for it in old] == [(page.text, page.extra, page.concerns)]:
        return False
    stored = graph.view(SCOPE).attached
    kept = sum(map(len, stored.values())) - sum(len(stored[it.id]) for it in old)
    if (count := kept + len(sections)) > MOST_PASSAGES:
        cause = f"the lore would have {count:,} passages, past the limit of {MOST_PASSAGES:,}"
        raise ValueError(f"{quote(page.key or '')} wasn't set: {cause}")
    _delete(graph, old)
    owner = graph.add(SCOPE, page).id
    for headings, text in sections:
        extra = pack_extra({"headings": list(headings)})
        graph.add(SCOPE, Record(0, "passage", text=text, owner=owner, extra=extra))
    return True


def _delete(graph: Graph, found: list[Record]) -> bool:
    for page in found:
        graph.drop(SCOPE, [*graph.view(SCOPE).attached[page.id], page])
    return bool(found)


def forget(graph: Graph, player: str) -> None:
    """Drops the pages that concern a player."""
    _delete(graph, [it for it in graph.find(SCOPE, "lore") if player in concerns_of(it)])


def all_pages(graph: Graph) -> list[LorePage]:
    return sorted(map(_page_of, graph.find(SCOPE, "lore")), key=lambda it: it.title)


def _page_of(record: Record) -> LorePage:
    extra = extra_of(record)
    return LorePage(
        title=record.key or "",
        text=record.text,
        npcs=tuple(extra.get("npcs", ())),
        factions=tuple(extra.get("factions", ())),
        concerns=concerns_of(record),
    )


class _Entry(NamedTuple):
    """A passage in the index."""

    passage: Passage
    npcs: frozenset[str]
    factions: frozenset[str]

    def is_known_to(self, npc: str, faction: str | None) -> bool:
        return npc in self.npcs or faction in self.factions or not (self.npcs or self.factions)


class LoreIndex:
    """The word index of all passages, which follows the lore's cached view."""

    def __init__(self) -> None:
        self.words = Index()
        self.entries: dict[int, _Entry] = {}
        self.removed = 0
        self._pages: dict[int, list[int]] = {}
        self._changed = 0

    def update(self, graph: Graph, view: ScopeView) -> None:
        if self._changed == view.changed:
            return
        written = graph.store.records(view.number, after=self._changed)
        for id in [
            it for page in self._pages.keys() - view.attached for it in self._pages.pop(page)
        ]:
            self.words.remove(id)
            del self.entries[id]
            self.removed += 1
        for record in (it for it in written if it.kind == "lore"):
            self._add(record.id, _page_of(record), view.attached[record.id])
        self._changed = view.changed

    def _add(self, id: int, page: LorePage, records: list[Record]) -> None:
        audience = frozenset(page.npcs), frozenset(page.factions)
        self._pages[id] = [it.id for it in records]
        for it in records:
            headings = tuple(extra_of(it).get("headings", ()))
            passage = Passage(
                title=page.title, headings=headings, text=it.text, concerns=page.concerns
            )
            self.entries[it.id] = _Entry(passage, *audience)
        self.words.extend([it._replace(text=self.text(it.id)) for it in records])

    def text(self, id: int) -> str:
        """A passage with its title and headings, as it is searched and embedded."""
        passage = self.entries[id].passage
        return f"{', '.join(dict.fromkeys([passage.title, *passage.headings]))}: {passage.text}"


_indexes = WeakKeyDictionary[ScopeView, LoreIndex]()


def index_of(graph: Graph) -> LoreIndex:
    view = graph.view(SCOPE)
    index = _indexes.get(view)
    # Removing from the index frees no memory, so rebuild it once most of it is gone.
    if index is None or index.removed > len(index.entries):
        index = _indexes[view] = LoreIndex()
    index.update(graph, view)
    return index


@dataclass(slots=True)
class _Match:
    """What one passage shares with one sentence of a question."""

    words: dict[str, float]
    """The share of each stem that it has: less than 1 if it has only a related one."""
    score: float = 0.0


class _Search:
    """Searches the passages that one NPC knows. The others don't even affect the ranking."""

    def __init__(self, index: LoreIndex, npc: str, faction: str | None) -> None:
        self._index, self._npc, self._faction = index, npc, faction

    def knows(self, id: int) -> bool:
        entry = self._index.entries.get(id)
        return entry is not None and entry.is_known_to(self._npc, self._faction)

    def scores(self, line: str) -> tuple[dict[int, float], dict[int, float]]:
        """The scores of the passages that bear on a line, and of all that share a word with it."""
        relevant: dict[int, float] = {}
        total: dict[int, float] = {}
        for terms in dict.fromkeys(tuple(english.terms(it)) for it in pages.sentences(line)):
            matches = self._matches(terms)
            for id, match in matches.items():
                total[id] = total.get(id, 0) + match.score
            for id in sorted(matches, key=lambda it: (-matches[it].score, it))[:_MOST_CONSIDERED]:
                if factor := self._relevance(id, matches[id].words, terms):
                    relevant[id] = relevant.get(id, 0) + factor * matches[id].score
        return relevant, total

    def _matches(self, terms: Sequence[str]) -> dict[int, _Match]:
        matches: dict[int, _Match] = {}
        for stem in terms:
            counts = Counter[int]()
            exact = set[int]()
            for id, is_exact in self._index.words.occurrences(stem):
                if self.knows(id):
                    counts[id] += 1
                    exact.update([id] * is_exact)
            weight = _worth(stem) / math.log2(3 + len(counts))
            for id, count in counts.items():
                match = matches.setdefault(id, _Match({}))
                match.words[stem] = share = 1 if id in exact else _RELATED_STEM
                match.score += weight * share * (1 + 0.25 * min(count - 1, 2))
        return matches

    def _relevance(self, id: int, shared: dict[str, float], terms: Sequence[str]) -> float:
        """A factor for the passage's score, which is 0 if it shares words only by chance."""
        passage = self._index.entries[id].passage
        whole = {stem for stem, share in shared.items() if share == 1}
        headings = [set(english.terms(it)) for it in (passage.title, *passage.headings)]
        names = set(english.terms(" ".join(_CAPITALISED.findall(passage.text)))).union(*headings)
        worth = sum(_worth(stem) * share for stem, share in shared.items())
        missing = sum(
            _worth(it) * (1 - shared.get(it, 0)) * (_MISSING_PAIR if it >= _FIRST_UNSPACED else 1)
            for it in terms
        )
        is_covered = worth >= missing
        is_subject = is_covered and any(it and it <= whole for it in headings)
        if not (is_subject or any(not english.is_everyday(it) for it in whole & names)):
            return is_covered and worth >= _LEAST_WORTH
        is_inherited = whole.isdisjoint([*headings[-1], *english.terms(passage.text)])
        return _OUTER_HEADING if is_inherited else _NAME


def _worth(stem: str) -> float:
    if len(stem) == 1:
        return _CHARACTER
    return _EVERYDAY if english.is_everyday(stem) else _ORDINARY


def question(line: str | None) -> str:
    """A player's line without its pleasantries."""
    return _PLEASANTRY.sub(" ", (line or "")[:_LONGEST_QUESTION].replace("\u2019", "'"))


def passages(
    graph: Graph,
    npc: str,
    faction: str | None,
    query: str | None,
    *,
    previous: str | None = None,
    tokens: int = TOKENS,
    hints: Sequence[tuple[int, float]] = (),
) -> list[Passage]:
    """What the NPC knows that bears on `query`, best first, as far as it fits in a prompt.

    `previous` is the line before, which gives a follow-up question its subject.
    """
    if not (query := question(query)).strip() or not (index := index_of(graph)).entries:
        return []
    search = _Search(index, npc, faction)
    scores, shared = search.scores(query)
    if previous and _FOLLOW_UP.search(query):
        for id, score in search.scores(question(previous))[0].items():
            scores[id] = score + scores.get(id, shared.get(id, 0))
    for id, hint in hints:
        if search.knows(id):
            scores[id] = scores.get(id, shared.get(id, 0)) + hint
    least = _LEAST_SHARE_OF_BEST * max(scores.values(), default=0)
    ranked = sorted((it for it in scores if scores[it] >= least), key=lambda it: (-scores[it], it))
    taken: dict[str, Passage] = {}
    found = [index.entries[id].passage for id in ranked[:_MOST_CONSIDERED]]
    for it in [_shortened(it, query, tokens) for it in found[:1]] + found[1:]:
        if it.text not in taken and estimate(lore_section([*taken.values(), it])) <= tokens:
            taken[it.text] = it
    return list(taken.values())


def _shortened(passage: Passage, query: str, tokens: int) -> Passage:
    """If it doesn't fit, as much as does from its most relevant sentence on."""
    if estimate(lore_section([passage])) <= tokens:
        return passage
    terms = set(english.terms(query))
    best = max(pages.sentences(passage.text), key=lambda it: len(terms & {*english.terms(it)}))
    rest = passage.text[passage.text.index(best) :]
    for end in range(len(rest), _SHORTEST_CUT, -4):
        cut = replace(passage, text=rest[:end] + "…" * (end < len(rest)))
        if estimate(lore_section([cut])) <= tokens:
            return cut
    return passage
