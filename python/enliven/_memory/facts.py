"""Stating, ending and listing facts."""

from typing import cast

from enliven._memory.arguments import Moment
from enliven._memory.claims import claim_of, fold
from enliven._memory.extras import Extra, extra_of, packed
from enliven._memory.graph import Graph
from enliven._memory.known import Known
from enliven._memory.nodes import Fact
from enliven._memory.store import Record, Scope
from enliven._memory.view import View

# A fact that is restated for ever mustn't grow for ever.
_MOST_LATER_SOURCES = 32


def statement(subject: str, relation: str, value: str, *, single: bool) -> tuple[str, Extra]:
    """A fact's text, and its parts."""
    text = f"{subject} {relation.replace('_', ' ')} {value}"
    return text, {"subject": subject, "relation": relation, "value": value, "single": single}


def save_fact(graph: Graph, scope: Scope, record: Record) -> int:
    """Returns the id of the new fact, or of the same one if it already held."""
    known, new = graph.known(scope), claim_of(record, None)
    own = known.own
    holding = known.claims(new.slot).met_by(new)
    rivals = [it for it in holding if it.value != new.value]
    for old in holding:
        if old.value == new.value and not rivals and _absorbs(own.memories.get(old.id), record):
            later = extra_of(own.amendment(old.id))
            sources = [*later.get("sources", ()), *extra_of(record).get("sources", ())]
            later["sources"] = list(dict.fromkeys(sources))[-_MOST_LATER_SOURCES:]
            if record.at > (old.restated or old.since).at:
                later["restated"] = list(new.since)
            _amend(graph, own, old.id, later)
            return old.id
    id = graph.add(scope, record).id
    for old in rivals:
        # News has come late of a change between two statements of the old value.
        if old.id in own.memories and old.restated and old.restated.at > record.at:
            again = own.memories[old.id]._replace(at=old.restated.at, offset=old.restated.offset)
            later = extra_of(own.amendment(old.id))
            del later["restated"]
            _amend(graph, own, graph.add(scope, again).id, later)
            _amend(graph, own, old.id, {"sources": later.get("sources", [])})
    return id


def _absorbs(old: Record | None, new: Record) -> bool:
    """Whether nothing but a time and sources would be lost by keeping only the old statement."""
    if old is None or new.importance > old.importance or new.pinned > old.pinned:
        return False
    one, other = extra_of(old), extra_of(new)
    traits = ("private", "heard_from", "single")
    mentioned = set(other.get("mentions", ())) <= set(one.get("mentions", ()))
    return mentioned and all(one.get(it) == other.get(it) for it in traits)


def _amend(graph: Graph, view: View, fact: int, extra: Extra) -> None:
    old, text = view.amendment(fact), packed(extra)
    if text != (old and old.extra):
        graph.drop(view.scope, [old] if old else [])
        graph.add(view.scope, Record(0, "amendment", owner=fact, extra=text))


def end_fact(graph: Graph, scope: Scope, id: int, at: Moment) -> Fact:
    known = graph.known(scope)
    view, claim = known.view_of(id), known.claim(id)
    if at.at < claim.since.at:
        raise ValueError(f"the fact can't end before it began, at {claim.since.datetime()}")
    if claim.holds(at.at):
        _amend(graph, view, id, extra_of(view.amendment(id)) | {"until": list(at)})
    return cast(Fact, graph.known(scope).memory(id))


def list_facts(
    known: Known,
    subject: str | None = None,
    relation: str | None = None,
    at: Moment | None = None,
    history: bool = False,
) -> list[Fact]:
    wanted = (subject and fold(subject), relation and fold(relation))
    claims = [
        claim
        for slot in known.slots()
        if wanted[0] in (None, slot[0]) and wanted[1] in (None, slot[1])
        for claim in known.claims(slot).settled().values()
        if history or claim.holds(at and at.at)
    ]
    claims.sort(key=lambda it: (it.since.at, it.id))
    return [cast(Fact, known.memory(it.id)) for it in claims]
