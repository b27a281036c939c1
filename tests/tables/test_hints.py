"""The hints for slips that a designer makes in a mind."""

import pytest

from enliven import Scene, VesselError


def load(tmp_path, option):
    path = tmp_path / "town.yaml"
    path.write_text(f"minds: {{m: {{options: [{option}]}}}}\nbeings: {{A: {{at: [0, 0]}}}}\n")
    return Scene.load(path)


def test_a_bare_fact_is_offered_for_the_target(tmp_path):
    with pytest.warns(match=r"target\.distance or me\.distance"):
        load(tmp_path, "{for: beings, do: greet, when: distance < 5}")


def test_a_comma_in_a_call_asks_for_quotes(tmp_path):
    with pytest.raises(VesselError, match="put the value in quotes"):
        load(tmp_path, "{for: beings, do: greet, score: min(1, 2)}")


def test_an_unquoted_thing_is_not_said_to_be_a_need(tmp_path):
    with pytest.raises(VesselError, match='"well" is taken for a need'):
        load(tmp_path, "{do: drink, with: {targetId: well}}")
