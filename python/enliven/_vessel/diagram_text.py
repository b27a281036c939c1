"""Writes a diagram as Mermaid or DOT."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from enliven._vessel.diagram import Diagram, Node

_BOX_TITLE = "any of these may follow any other"
_NOTES_WIDTH = 44


@dataclass(slots=True)
class _Frame:
    """A titled outline around nodes and other frames."""

    id: str
    title: str
    kind: Literal["layer", "box", "parent"]
    nodes: list[Node] = field(default_factory=list)
    inner: dict[tuple[str, str], "_Frame"] = field(default_factory=dict)


def _frames(drawing: Diagram) -> _Frame:
    """Nests parents in boxes, and boxes in layers. A parent that spans boxes is drawn in each."""
    whole, numbers = _Frame("", "", "layer"), count()
    has_layers = any(node.layer is not None for node in drawing.nodes)

    def inside(
        outer: _Frame, kind: Literal["layer", "box", "parent"], title: str, id: str = ""
    ) -> _Frame:
        if (key := (kind, id or title)) not in outer.inner:
            outer.inner[key] = _Frame(id or f"{kind}{next(numbers)}", title, kind)
        return outer.inner[key]

    for node in drawing.nodes:
        frame = whole
        if has_layers:
            frame = inside(frame, "layer", "base" if node.layer is None else f"layer {node.layer}")
        if node.box is not None:
            frame = inside(frame, "box", _BOX_TITLE, node.box)
        for parent in node.parents:
            frame = inside(frame, "parent", parent)
        frame.nodes.append(node)
    for name, notes in drawing.effects.items():
        effect = Node(f"effect{next(numbers)}", name, notes, "state", None)
        inside(whole, "layer", "effects").nodes.append(effect)
    return whole


def _lines(
    frame: _Frame, node: Callable[[Node], str], outline: Callable[[_Frame], list[str]], end: str
) -> Iterator[str]:
    """The contents of a frame. `outline` gives the lines that begin an inner one."""
    yield from map(node, frame.nodes)
    for inner in frame.inner.values():
        opening, *settings = outline(inner)
        yield opening
        yield from (f"  {line}" for line in [*settings, *_lines(inner, node, outline, end)])
        yield end


def _label(node: Node) -> list[str]:
    notes = textwrap.wrap(node.notes, _NOTES_WIDTH, break_long_words=False, break_on_hyphens=False)
    return [node.name, *notes]


def mermaid(drawing: Diagram) -> str:
    def text(*lines: str) -> str:
        escaped = (
            "".join(c if c.isalnum() or c in " _.,-=>()" else f"#{ord(c)};" for c in line)
            for line in lines
        )
        return f'"{"<br/>".join(escaped)}"'

    def node(it: Node) -> str:
        shapes = {"initial": "([{}])", "bridge": "[/{}/]", "state": "({})", "any": "{{{{{}}}}}"}
        return it.id + shapes[it.kind].format(text(*_label(it)))

    def outline(frame: _Frame) -> list[str]:
        return [f"subgraph {frame.id}[{text(frame.title)}]"]

    out = list(_lines(_frames(drawing), node, outline, "end"))
    for it in drawing.arrows:
        link = {"edge": "-->", "next": "==>", "reflex": "-.->", "cancel": "--o"}[it.kind]
        out.append(f"{it.source} {link}{f'|{text(it.label)}|' if it.label else ''} {it.target}")
    return "\n  ".join(["flowchart LR", *out])


def dot(drawing: Diagram) -> str:
    def text(*lines: str) -> str:
        escaped = (it.replace("&", "&amp;").replace("\\", "\\\\") for it in lines)
        return '"' + "\\n".join(escaped).replace('"', '\\"') + '"'

    def node(it: Node) -> str:
        shapes = {
            "initial": ", peripheries=2",
            "bridge": ', style="rounded,dashed"',
            "state": "",
            "any": ", shape=plaintext",
        }
        return f"{it.id} [label={text(*_label(it))}{shapes[it.kind]}]"

    def outline(frame: _Frame) -> list[str]:
        style = {"layer": "bold", "box": "solid", "parent": "rounded"}[frame.kind]
        return [f"subgraph cluster_{frame.id} {{", f"label={text(frame.title)}", f"style={style}"]

    out = ["rankdir=LR", "compound=true", "node [shape=box, style=rounded]"]
    out += _lines(_frames(drawing), node, outline, "}")
    styles = {
        "edge": [],
        "next": ["penwidth=2"],
        "reflex": ["style=dashed", "color=firebrick"],
        "cancel": ["arrowhead=odot", "color=royalblue", "fontcolor=royalblue"],
    }
    boxes = drawing.boxes()
    for it in drawing.arrows:
        source, target, traits = it.source, it.target, [*styles[it.kind]]
        # DOT joins a cluster by way of one of its nodes.
        if source in boxes:
            source, traits = boxes[source][0].id, [f"ltail=cluster_{source}"]
        if target in boxes:
            target, traits = boxes[target][-1].id, [*traits, f"lhead=cluster_{target}"]
        traits += [f"label={text(it.label)}"] if it.label else []
        out.append(f"{source} -> {target}" + (f" [{', '.join(traits)}]" if traits else ""))
    return "\n  ".join(["digraph vessel {", *out]) + "\n}"
