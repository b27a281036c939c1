"""Draws a vessel as Mermaid or DOT.

Most vessels allow most edges, and drawing each would give a ball of wool. So the largest group
found in which any state may follow any other becomes one box, and edges to it are merged.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from enliven._vessel.edges import Edges, members
from enliven._vessel.model import State, longest_seconds
from enliven._vessel.values import Range
from enliven._vessel.vessel import Vessel

_BOX, _ANY = "free", "anywhere"
_BOX_TITLE = "any of these may follow any other"


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    name: str
    notes: str
    kind: Literal["initial", "bridge", "state", "any"]
    boxed: bool


@dataclass(frozen=True, slots=True)
class Arrow:
    source: str
    target: str
    kind: Literal["edge", "next", "reflex"]
    label: str = ""


@dataclass(frozen=True, slots=True)
class Diagram:
    nodes: list[Node]
    arrows: list[Arrow]


def diagram(vessel: Vessel) -> Diagram:
    edges = Edges(vessel)
    box = _free_group(edges)
    nodes = [
        Node(
            f"s{index}",
            name,
            _notes(vessel, state),
            "initial" if name == vessel.initial else "bridge" if state.bridge else "state",
            bool(box >> index & 1),
        )
        for index, (name, state) in enumerate(vessel.states.items())
    ]
    arrows = [*_edge_arrows(edges, box), *_own_moves(vessel, edges)]
    if any(arrow.source == _ANY for arrow in arrows):
        nodes.append(Node(_ANY, "any state", "", "any", False))
    return Diagram(nodes, arrows)


def _free_group(edges: Edges) -> int:
    """Greedily gathers states with edges both ways between all of them."""
    states = range(len(edges.names))
    mutual = [sum((edges.out[b] >> a & 1) << b for b in members(edges.out[a])) for a in states]
    group = 0
    for state in sorted(states, key=lambda it: -mutual[it].bit_count()):
        if mutual[state] & group == group:
            group |= 1 << state
    return group if group.bit_count() >= 3 else 0


def _edge_arrows(edges: Edges, box: int) -> Iterator[Arrow]:
    def ends(neighbours: int) -> list[tuple[str, str]]:
        """The nodes to join, with labels: the box itself, if that is the shorter story."""
        missing = [edges.names[it] for it in members(box & ~neighbours)]
        if 2 * len(missing) >= box.bit_count():
            return [(f"s{it}", "") for it in members(neighbours & box)]
        return [(_BOX, f"except {', '.join(missing)}" if missing else "")]

    for state in members(edges.everything & ~box):
        node = f"s{state}"
        sources = sum((edges.out[it] >> state & 1) << it for it in members(box))
        yield from (Arrow(end, node, "edge", label) for end, label in ends(sources))
        yield from (Arrow(node, end, "edge", label) for end, label in ends(edges.out[state]))
        for other in members(edges.out[state] & ~box & ~(1 << state)):
            yield Arrow(node, f"s{other}", "edge")


def _own_moves(vessel: Vessel, edges: Edges) -> Iterator[Arrow]:
    for index, state in enumerate(vessel.states.values()):
        weights = state.next or {}
        for target, weight in weights.items():
            share = f" {weight / sum(weights.values()):.0%}" if len(weights) > 1 else ""
            yield Arrow(f"s{index}", f"s{edges.index[target]}", "next", "next" + share)
    for reflex in vessel.reflexes:
        sources = [f"s{it}" for it in members(edges.admitted(reflex.in_))]
        target = f"s{edges.index[reflex.to]}"
        if reflex.in_ is None:
            yield Arrow(_ANY, target, "reflex", reflex.when)
        elif len(sources) > 2:
            yield Arrow(_ANY, target, "reflex", f"{reflex.when} (in {', '.join(reflex.in_)})")
        else:
            yield from (Arrow(source, target, "reflex", reflex.when) for source in sources)


def _notes(vessel: Vessel, state: State) -> str:
    length, lock = longest_seconds(vessel, state), state.interruptible
    shortest = f"{state.duration.low:g}.." if isinstance(state.duration, Range) else ""
    notes = [
        length is not None and f"{shortest}{length:g} s",
        lock is False and "locked",
        lock == "loop" and "locked per loop",
        isinstance(lock, float) and lock > 0 and f"locked {lock:g} s",
        state.priority != 0 and f"priority {state.priority}",
        state.cooldown and f"cooldown {state.cooldown:g} s",
        state.wakes_at is not None and "quiet",
        state.requires and f"if {state.requires}",
    ]
    return ", ".join(note for note in notes if isinstance(note, str) and note)


def mermaid(drawing: Diagram) -> str:
    def text(*lines: str) -> str:
        escaped = (
            "".join(c if c.isalnum() or c in " _.,-=>()" else f"#{ord(c)};" for c in line)
            for line in lines
            if line
        )
        return f'"{"<br/>".join(escaped)}"'

    shapes = {"initial": "([{}])", "bridge": "[/{}/]", "state": "({})", "any": "{{{{{}}}}}"}
    lines = {it: it.id + shapes[it.kind].format(text(it.name, it.notes)) for it in drawing.nodes}
    out = [line for node, line in lines.items() if not node.boxed]
    if boxed := [f"  {line}" for node, line in lines.items() if node.boxed]:
        out += [f"subgraph {_BOX}[{text(_BOX_TITLE)}]", *boxed, "end"]
    for it in drawing.arrows:
        link = {"edge": "-->", "next": "==>", "reflex": "-.->"}[it.kind]
        out.append(f"{it.source} {link}{f'|{text(it.label)}|' if it.label else ''} {it.target}")
    return "\n  ".join(["flowchart LR", *out])


def dot(drawing: Diagram) -> str:
    def text(*lines: str) -> str:
        escaped = (it.replace("&", "&amp;").replace("\\", "\\\\") for it in lines if it)
        return '"' + "\\n".join(escaped).replace('"', '\\"') + '"'

    shapes = {
        "initial": ", peripheries=2",
        "bridge": ', style="rounded,dashed"',
        "state": "",
        "any": ", shape=plaintext",
    }
    lines = {
        it: f"{it.id} [label={text(it.name, it.notes)}{shapes[it.kind]}]" for it in drawing.nodes
    }
    out = ["rankdir=LR", "compound=true", "node [shape=box, style=rounded]"]
    out += [line for node, line in lines.items() if not node.boxed]
    boxed = [node for node in drawing.nodes if node.boxed]
    if boxed:
        inner = [f"label={text(_BOX_TITLE)}", *(lines[node] for node in boxed)]
        out += [f"subgraph cluster_{_BOX} {{", *(f"  {line}" for line in inner), "}"]
    styles = {"edge": [], "next": ["penwidth=2"], "reflex": ["style=dashed", "color=firebrick"]}
    for it in drawing.arrows:
        source, target, traits = it.source, it.target, [*styles[it.kind]]
        # DOT joins a cluster by way of one of its nodes.
        if source == _BOX:
            source, traits = boxed[0].id, [f"ltail=cluster_{_BOX}"]
        if target == _BOX:
            target, traits = boxed[-1].id, [f"lhead=cluster_{_BOX}"]
        traits += [f"label={text(it.label)}"] if it.label else []
        out.append(f"{source} -> {target}" + (f" [{', '.join(traits)}]" if traits else ""))
    return "\n  ".join(["digraph vessel {", *out]) + "\n}"
