"""The expression language: what it compiles to, and what it says of a mistake."""

import operator
import random

import pytest

from enliven._config.faults import Invalid, Report
from enliven._tables.expressions import Compiler, Scope
from enliven._tables.facts import Type, Value
from enliven._tables.reader import Reader
from enliven._vessel import conditions, syntax

ARGUMENTS = {
    "targetId": Value({"argument": 0}, Type.TEXT),
    "amount": Value({"argument": 1}, Type.NUMBER),
    "style": Value({"argument": 2}, Type.TEXT, ("calm", "wild")),
}
SUBJECTS = {"me": "me", "partner": "partner", "target": {"argument": 0}}


def code(text, wanted=Type.BOOLEAN, declared=(), **options):
    scope = Scope(frozenset(declared), ARGUMENTS, SUBJECTS)
    return Compiler(scope, text, **options).value(syntax.parse(text), wanted).code


def stat(name, of="me"):
    return {"stat": [of, name]}


def number(value):
    return {"number": value}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hit-points", stat("hit-points")),
        ("a - b", {"subtract": [stat("a"), stat("b")]}),
        ("amount>=2", {"at_most": [number(2), {"argument": 1}]}),
        ("target.health", stat("health", {"argument": 0})),
        ("target.asleep", {"fact": [{"argument": 0}, "asleep"]}),
        ('partner."on fire"', stat("on fire", "partner")),
        ("asleep", stat("asleep")),
        ("'on fire' == 1", {"equal": [number(1), stat("on fire")]}),
        ('"eat" == me.skill', {"equal": [{"fact": ["me", "skill"]}, {"text": "eat"}]}),
        ('style not in [calm, "wild"]', {"not": {"among": [{"argument": 2}, ["calm", "wild"]]}}),
        ("amount in [1]", {"any": [{"equal": [{"argument": 1}, number(1)]}]}),
        ("share(target.fear)", {"share": [{"argument": 0}, "fear"]}),
        ("me.plays.walk", {"plays": ["me", "walk"]}),
        ("count(things, target.left)", {"count": ["things", {"fact": ["target", "left"]}]}),
        ("me.elapsed < 1m", {"less": [{"fact": ["me", "elapsed"]}, number(60)]}),
        ("if if in else else", {"if": [stat("in"), stat("if"), stat("else")]}),
    ],
)
def test_an_expression_compiles_to_what_it_says(text, expected):
    assert code(text) == expected


@pytest.mark.parametrize("name", ["me.skill", "a/b", "a,b", "true", "target", "2nd", "x[0]"])
def test_a_declared_name_wins_over_any_other_reading(name):
    assert code(f"{name} > 1", declared=[name]) == {"less": [number(1), stat(name)]}


def test_two_ranges_in_an_expression_are_drawn_apart():
    first, second = (it["less"][1]["range"] for it in code("a < 1..2 or b < 1 .. 2")["any"])

    assert first[:2] == second[:2] == [1, 2]
    assert first[2] != second[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3*x", "Put spaces around"),
        ("a -3", "Put spaces around"),
        ("amount-a", "Put spaces around"),
        ("target.distance-3", "Put spaces around"),
        ("rules.reach*2", "Put spaces around"),
        ("2*min(1, 2)", "Put spaces around"),
        ("a > 0,5", "decimals with a point"),
        ("a && b", 'Write "and"'),
        ("1 < a < 2", 'Join two comparisons with "and"'),
        ("a if b", 'expected "else", not the end'),
        ("taget.health", 'Did you mean "target"'),
        ("rules.raech", 'Did you mean "reach"'),
        ('target.stat == "run"', 'Did you mean "state"'),
        ("me.skill == flee", "put it in quotes"),
        ("me.skill > 3", 'expected a number, but "me.skill" is text'),
        ('style == "clam"', 'Did you mean "calm"'),
        ("style in [calm, mild]", 'Did you mean "wild"'),
        ("target.distance < 2m", "Distances are in metres"),
        ("a == 1..2", "can't take a range"),
        ("share(amount)", "the name of a need"),
        ("flor(1)", 'Did you mean "floor"'),
        ("min(1)", r"min\(a, b\)"),
        ("any(thing)", 'Did you mean "things"'),
        ("any(things, any(things, any(things)))", "only 2 deep"),
        ("happening.text", "no happening here"),
        ("why.idle", "only a mind"),
        ("(" * 5000, "limit of 32"),
        ("- " * 5000 + "a", "limit of 32"),
        ("a + " * 5000 + "a", "more than 48 operators"),
    ],
    ids=lambda it: it[:30],
)
def test_a_mistake_is_refused_with_its_fix(text, message):
    with pytest.raises(Invalid, match=message):
        code(text)


def test_a_template_is_literal_but_for_its_braces():
    reader, scope = Reader(Report()), Scope(frozenset(), ARGUMENTS, SUBJECTS)
    name = {"fact": [{"argument": 0}, "name"]}

    assert reader.template((), "a + {{b}}", scope).code == {"text": "a + {b}"}
    assert reader.template((), "{target}", scope).code == name
    assert reader.template((), "{target}: {amount}", scope, quoting=True).code == {
        "join": [{"quoted": name}, {"text": ": "}, {"argument": 1}]
    }
    assert reader.template((), "{targetId}", scope, quoting=True).code == {
        "join": [{"quoted": {"argument": 0}}]
    }
    assert not reader.report.faults


_OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "less": operator.lt,
    "at_most": operator.le,
    "equal": operator.eq,
    "min": min,
    "max": max,
    "if": lambda condition, first, second: first if condition else second,
    "all": lambda *parts: all(parts),
    "any": lambda *parts: any(parts),
}


def evaluated(expression, stats):
    ((kind, inner),) = expression.items()
    if kind in ("number", "stat"):
        return inner if kind == "number" else stats[inner[1]]
    if kind == "not":
        return not evaluated(inner, stats)
    return _OPERATORS[kind](*(evaluated(it, stats) for it in inner))


def random_number(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "2", "-3", "0.5"])
    x, y, test = (it(rng, rng.randrange(depth)) for it in [random_number] * 2 + [random_test])
    sums = [f"{x} {it} {y}" for it in "+-*"]
    return rng.choice([*sums, f"({x})", f"- {x}", f"min({x},{y})", f"({x} if {test} else {y})"])


def random_test(rng, depth, term=None):
    if not depth:
        sign = rng.choice(["<", "<=", ">", ">=", "==", "!="])
        return term(sign) if term else f"{random_number(rng, 0)}{sign}{random_number(rng, 0)}"
    x, y = (random_test(rng, rng.randrange(depth), term) for _ in range(2))
    return rng.choice([f"{x} and {y}", f"{x} or {y}", f"not {x}", f"({x})"])


@pytest.mark.parametrize("seed", range(5))
def test_operators_bind_as_they_do_in_python(seed):
    rng = random.Random(seed)
    for _ in range(100):
        text, stats = random_number(rng, 5), {"a": rng.randint(-4, 4), "b": rng.randint(-4, 4)}

        assert evaluated(code(text, Type.NUMBER), stats) == eval(text, stats.copy()), text


def holds(condition, stats):
    if isinstance(condition, conditions.Group):
        return (all if condition.every else any)(holds(it, stats) for it in condition.parts)
    if isinstance(condition, conditions.Flag):
        return bool(stats[condition.name]) == condition.value
    is_pair = isinstance(condition, conditions.NeedComparison)
    gap = stats[condition.name] - (stats[condition.other] if is_pair else condition.low)
    return not condition.strict if gap == 0 else (gap > 0) == condition.above


@pytest.mark.parametrize("seed", range(5))
def test_a_vessels_condition_means_the_same_as_an_expression(seed):
    rng, names = random.Random(seed), ["hit-points", "if", "in", "a.b", "x,y", "min", "on fire"]

    def name():
        return f'"{it}"' if " " in (it := rng.choice(names)) or rng.random() < 0.2 else it

    def term(sign):
        return rng.choice([name(), f"{name()}{sign}{name()}", f"{name()} {sign} +1e0"])

    for _ in range(100):
        text, stats = random_test(rng, 4, term), {it: rng.randint(0, 2) for it in names}

        found = evaluated(code(text, declared=names), stats)
        assert bool(found) == holds(conditions.parse(text), stats), text
