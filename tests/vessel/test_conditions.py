"""The condition parser and the solver."""

import itertools
import random

import pytest

from enliven._vessel.conditions import Comparison, Group, NeedComparison, Solver, negate, parse


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("a == 5", "a >= 5 and a <= 5"),
        ("a!=5", "a < 5 or a > 5"),
        ("not a == b", "a < b or a > b"),
        ("a == 5..5", "a == 5"),
    ],
)
def test_equality_is_a_pair_of_comparisons(text, same):
    assert parse(text) == parse(same)
    assert isinstance(parse(text), Group)


@pytest.mark.parametrize(
    ("text", "leaf"),
    [
        ("a < b", NeedComparison("a", False, True, "b")),
        ("a >= 5", Comparison("a", True, False, 5, 5)),
        ("a >= '5'", NeedComparison("a", True, False, "5")),
        ('"hit points">"or"', NeedComparison("hit points", True, True, "or")),
        ("a > -.5 .. +3", Comparison("a", True, True, -0.5, 3)),
    ],
)
def test_a_number_wins_over_a_name_unless_it_is_quoted(text, leaf):
    assert parse(text) == leaf


@pytest.mark.parametrize("seed", range(100))
def test_the_solver_agrees_with_trying_every_value(seed):
    rng = random.Random(seed)

    def text(depth):
        if depth and rng.random() < 0.8:
            return f"({text(depth - 1)} {rng.choice(['and', 'and', 'or'])} {text(depth - 1)})"
        operator = rng.choice(["<", "<=", ">", ">=", "==", "!="])
        return f"{rng.choice('abc')} {operator} {rng.choice('abc012')}"

    written = text(3)
    ranges = {"a": (0, 2), "b": (1, 2), "c": (-1, 1)}
    # Quarters leave room for three needs in order between two whole numbers.
    levels = ([it / 4 for it in range(4 * low, 4 * high + 1)] for low, high in ranges.values())
    code = compile(written, "condition", "eval")
    seen = {eval(code, dict(zip(ranges, it, strict=True))) for it in itertools.product(*levels)}

    assert Solver(ranges).search(parse(written)) == (True in seen)
    assert Solver(ranges).search(negate(parse(written))) == (False in seen)
