"""Layers, parents, cancel windows and effects in diagrams."""

import re

import pytest
import yaml

from enliven import Vessel
from enliven._vessel.diagram import diagram
from enliven._vessel.diagram_text import dot, mermaid

FIGHTER = """
initial: idle
flags: {seen: false}
needs: {health: {}}
states:
  idle: {tags: any}
  slash:
    duration: 1s
    interruptible: false
    cancels: {guard: 0.1s, slash2: 0.3s..0.5s, any: 0.9s}
    grace: 0.2s
  slash2: {from: slash, duration: 1s, applies: poison, tags: any}
  guard: {tags: [combat, any]}
  taunt: {tags: [mock, combat, any]}
aliases: {combat: guard, mock: taunt}
layers:
  arms:
    initial: free
    states: {free: {}, wave: {duration: 1s, during: [idle, combat]}}
    reflexes: [{when: seen, to: wave}]
effects:
  poison: {duration: 6s, rates: {health: -4}, stacks: 3, speed: 0.5, blocks: slash}
"""


@pytest.fixture
def drawing():
    return diagram(Vessel.load(yaml.safe_load(FIGHTER)))


def test_each_layer_has_its_own_nodes_and_no_arrow_leaves_it(drawing):
    layer_of = {id: it.layer for it in drawing.nodes for id in (it.id, it.box)}

    assert len({it.id for it in drawing.nodes}) == len(drawing.nodes)
    assert [(it.name, it.kind) for it in drawing.nodes if it.layer == "arms"] == [
        ("free", "initial"),
        ("wave", "state"),
        ("any state", "any"),
    ]
    assert all(layer_of[it.source] == layer_of[it.target] for it in drawing.arrows)


def test_a_window_is_an_arrow_unless_its_tag_has_many_states(drawing):
    names = {it.id: it.name for it in drawing.nodes}
    notes = {it.name: it.notes for it in drawing.nodes}

    assert [(names[it.target], it.label) for it in drawing.arrows if it.kind == "cancel"] == [
        ("guard", "cancel from 0.1 s"),
        ("slash2", "cancel 0.3..0.5 s"),
    ]
    assert notes["slash"] == "1 s, locked, grace 0.2 s, cancel from 0.9 s for any"
    assert notes["slash2"] == "1 s, applies poison"
    assert notes["wave"] == "1 s, during idle or combat"
    assert drawing.effects == {
        "poison": "6 s, up to 3 stacks, health -4 per s, speed times 0.5, blocks slash"
    }


def test_parents_are_framed_inside_boxes_and_boxes_inside_layers(drawing):
    frames = re.findall(r'^( *)subgraph \w+\["(.*)"\]', mermaid(drawing), re.M)

    assert [(len(indent) // 2, title) for indent, title in frames] == [
        (1, "base"),
        (2, "any of these may follow any other"),
        (3, "combat"),
        (4, "mock"),
        (1, "layer arms"),
        (1, "effects"),
    ]
    assert dot(drawing).count("subgraph cluster_") == len(frames) == dot(drawing).count("}") - 1


def test_the_names_of_layers_parents_and_effects_stay_text():
    name = 'x"]<b>'
    layers = {name: {"initial": "b", "states": {"b": {"tags": name}}}}
    data = {"layers": layers, "effects": {name: {}}, "aliases": {name: "b"}}
    drawing = diagram(Vessel.load({"initial": "a", "states": {"a": {}}} | data))

    assert mermaid(drawing).count("x#34;#93;#60;b>") == dot(drawing).count(r"x\"]<b>") == 4
    assert name not in mermaid(drawing) + dot(drawing)
