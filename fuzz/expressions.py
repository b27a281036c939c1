"""An expression or a template compiles or is refused in a sentence. A vessel's condition parses."""

import json
import warnings

from enliven import MemoirFSM, VesselError
from enliven._config.faults import Invalid
from enliven._fsm.expressions import expression_of
from enliven._tables import BUILT_IN, compiled_mind, compiled_skill, recipe_of
from enliven._tables.reader import depth_of
from enliven._vessel import conditions, syntax

WORDS = [
    *("and ", "or ", "not ", " if ", " else ", " in [", " + ", " - ", " * ", " / "),
    *("(", ")", "]", ",", "{", "}", "<", ">=", "==", "!=", "..", "2s", "1e9", '"on fire"'),
    *("min(", "floor(", "default(", "share(", "random()", "pick(", "count(things,", "any("),
    *("me.", "target.", "partner", "plays.", "rules.reach", "why.idle", "happening.kind"),
    *("uses.eat", "line", "distance", "skill", "none", "true", "fear", "amount", "style"),
    *("trust", "player.coin", 'npc."old key"', "quest.locket.lost", "round(", "max(", "1e-320"),
]


def seeds() -> list[bytes]:
    return [
        b"3 - target.distance / 30",
        b"not safe and (fear >= 10..20 or 'on fire')",
        b'me.skill not in ["eat", drink] and target."on fire" and style == "calm"',
        b"default(amount, 1) * share(target.fear) if me.can.talk else - min(1, 2, random())",
        b'any(happenings, happening.kind == "hit" and count(things, target.edible) > 1)',
        b'{{ {pick("a", "b")} is {target.distance} from {partner}',
        b'player.coin - 2 * trust >= round(npc."old key" / 3) and not quest.locket.lost',
        b"floor(max(trust, 1e9) / 1e-9) in [1, true] if npc.health else min(trust, -1)",
        b"(" * 31 + b"safe" + b")" * 31,
    ]


def _as_recipe(text: str) -> object:
    source = {
        "description": "Try it.",
        "arguments": {"targetId": "place", "amount": "optional number", "style": ["calm", "wild"]},
        "steps": [{"result": text}, {"wait": 1, "if": text}],
    }
    return compiled_skill(recipe_of("trial", source), is_own=True)


def _as_mind(text: str) -> object:
    option = {"for": "happenings", "when": text, "do": "greet", "score": text}
    return compiled_mind({"options": [option]}, library={}, skills=BUILT_IN)


def _as_template(text: str) -> object:
    option = {"for": "beings", "do": "communicate", "with": {"content": f"{{me}}: {text}"}}
    return compiled_mind({"options": [option]}, library={}, skills=BUILT_IN)


def _is_a_machines_guard(text: str) -> bool:
    transitions = {"on": {"to": "b", "requires": text, "from": []}}
    states = {"a": {"transitions": transitions}, "b": {}}
    try:
        with warnings.catch_warnings(action="ignore"):
            machine = MemoirFSM({"initialState": "a", "variables": {"trust": 1}, "states": states})
    except VesselError as error:
        assert all(0 < len(str(it).encode()) < 2000 for it in error.faults)
        return False
    names = [it for it in expression_of(text).names if "." in it]
    for value in (0, 1e299):
        again = MemoirFSM.restore(machine.snapshot())
        is_taken = again.fire("on", facts=dict.fromkeys(names, value))
        assert again.get_current_state() == "ab"[is_taken]
    return True


def check(data: bytes) -> bool:
    text = data.decode(errors="surrogateescape")
    accepted = [_is_a_machines_guard(text)]
    for compiled in (_as_recipe, _as_mind, _as_template):
        try:
            table = compiled(text)
        except VesselError as error:
            assert all(0 < len(str(it).encode()) < 2000 for it in error.faults)
            accepted.append(False)
        else:
            json.dumps(table, allow_nan=False, ensure_ascii=False).encode()
            assert depth_of(table) < 128
            accepted.append(True)
    try:
        conditions.parse(text)
    except Invalid:
        return any(accepted[:3])
    try:
        syntax.parse(text)
    except Invalid as fault:
        # A quotation mark after a dot begins a path's name here, but not in a vessel.
        assert "inside one another" in fault.cause or '."' in text or ".'" in text
    return any(accepted[:3])
