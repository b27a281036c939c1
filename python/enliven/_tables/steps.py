"""The verbs of a recipe, and how its steps are compiled."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from enliven._config import values
from enliven._config.faults import KeyPath
from enliven._memory.nodes import TRADES
from enliven._tables.expressions import Scope, check_text, unknown
from enliven._tables.facts import NONE, Code, Type, Value
from enliven._tables.parameters import SOUGHT, Parameter
from enliven._tables.reader import Reader, listed
from enliven._util.text import quote

Step = dict[str, Any]
"""As the engine reads it."""

_MOST_STEPS = 200
_TIMED = ("go", "do", "dash", "finish", "wait")
_OWN_STAGES = ("wander", "follow", "flee", "hold", "recall", "reflect")
_DIRECTIONS = ("left", "right", "back", "forward", "north", "south", "east", "west")
_VOLUMES = ("whisper", "normal", "shout")
_REQUIRED = object()
_IN_PYTHON = 'Write it like {"do": "wave"}. Do, Go, Wait and other code are for a @skill function.'


class _Key(NamedTuple):
    """One of a verb's keys."""

    kind: str
    default: object = None
    field: str | None = None
    """The engine's name for it, if that differs."""


def _needed(kind: str, field: str | None = None) -> _Key:
    return _Key(kind, _REQUIRED, field)


_SECONDS = _Key("time")
_TERMS = {
    "item": _Key("item"),
    "with": _Key("entity", "target"),
    "count": _Key("amount", 1),
    "trial": _Key("flag", False),
}

# A verb's first key is the one that its short form gives.
VERBS: dict[str, dict[str, _Key]] = {
    "find": {
        "what": _needed("given"),
        "as": _Key("sought", "anything", "sought"),
        "needed": _Key("flag", True),
    },
    "require": {
        "when": _needed("condition", "condition"),
        "reason": _Key("name", "precondition"),
        "message": _Key("message", "That can't be done now."),
    },
    "go": {
        "to": _needed("place"),
        "within": _Key("amount"),
        "role": _Key("roles", "{me.gait}", "roles"),
        "seconds": _SECONDS,
    },
    "chase": {
        "to": _needed("entity"),
        "within": _Key("amount", "rules.reach"),
        "role": _Key("roles", ["run", "walk"], "roles"),
        "seconds": _SECONDS,
    },
    "do": {
        "role": _Key("roles", None, "roles"),
        "state": _Key("text"),
        "seconds": _SECONDS,
        "until": _Key("name"),
        "wait": _Key("flag", True),
        "optional": _Key("flag", False),
        "strict": _Key("flag", False),
    },
    "dash": {
        "direction": _Key("direction"),
        "role": _Key("roles", "evade", "roles"),
        "seconds": _Key("time", 0.5),
    },
    "finish": {},
    "wait": {"seconds": _needed("time")},
    "wander": {"radius": _needed("amount"), "seconds": _SECONDS},
    "follow": {"target": _needed("given"), "within": _Key("amount", 2)},
    "flee": {"from": _needed("given"), "seconds": _SECONDS},
    "hold": {"role": _needed("text"), "seconds": _SECONDS},
    "recall": {"key": _needed("text")},
    "reflect": {"topic": _Key("text")},
    "change": {"needs": _Key("needs"), "of": _Key("entity", "me"), "effects": _Key("effects")},
    "consume": {
        "thing": _needed("entity"),
        "how": _Key("how", "eat"),
        "portions": _Key("amount", 1),
    },
    "take": {"thing": _needed("entity")},
    "put_down": {"thing": _needed("entity"), "at": _Key("position")},
    "harvest": {"node": _needed("entity")},
    "strike": {"target": _needed("entity"), "style": _Key("text")},
    "say": {
        "text": _needed("text"),
        "to": _Key("entity", "target"),
        "volume": _Key("volume"),
        "emotion": _Key("text"),
    },
    "greet": {"target": _needed("entity"), "style": _Key("text", "neutral")},
    "engage": {"target": _needed("entity")},
    "notify": {
        "text": _needed("text"),
        "being": _Key("entity", "me"),
        "strength": _Key("strength", 0.5),
    },
    "remember": {"key": _needed("text"), "value": _needed("data")},
    "plan": {"goal": _needed("text")},
    "give": _TERMS | {"item": _needed("item")},
    "buy": _TERMS,
    "sell": _TERMS | {"item": _needed("item")},
    "wake": {"at": _needed("text")},
    "result": {"value": _needed("data")},
}
_TYPES = {
    "condition": Type.BOOLEAN,
    "entity": Type.ENTITY,
    "place": Type.ENTITY | Type.POSITION,
    "given": Type.ENTITY | Type.POSITION,
    "position": Type.POSITION,
    "data": Type.ANY,
}
_LIMITS = {"time": values.MAX_SECONDS, "amount": 1e6, "strength": 1}


def _one_of(kind: str, known: Sequence[str]) -> Callable[[object], str]:
    def parse(given: object) -> str:
        if (name := values.name(given)) not in known:
            raise unknown(kind, name, known)
        return name

    return parse


_LITERALS: dict[str, Callable[[object], object]] = {
    "flag": values.boolean,
    "name": values.name,
    "sought": _one_of("type", SOUGHT),
    "how": _one_of("way to consume", ("eat", "drink", "use")),
}


def compiled_steps(
    reader: Reader,
    path: KeyPath,
    steps: object,
    parameters: Sequence[Parameter],
    sought: Mapping[str, str],
    declared: frozenset[str],
) -> list[Step]:
    """`sought` has, for the arguments that are found at each stage, what they must name."""
    subjects: dict[str, Code] = {"me": "me", "partner": "partner"}
    arguments = {}
    for index, it in enumerate(parameters):
        arguments[it.name] = Value({"argument": index}, it.type, it.texts)
        if it.subject:
            subjects[it.subject] = {"argument": index}
    compiler = _StepCompiler(reader, Scope(declared, arguments, subjects))
    items = reader.items(path, steps)
    if not items and not reader.report.has_error(*path):
        reader.report.error(path, "a recipe needs at least one step")
    if len(items) > _MOST_STEPS:
        reader.report.error(path, f"there are more steps than the limit of {_MOST_STEPS}")
    compiled = [step for it in items[:_MOST_STEPS] if (step := compiler.step(*it))]
    finds = {
        index: {
            "when": None if it.required else {"argument": index},
            "verb": {
                "find": {"what": {"argument": index}, "sought": sought[it.name], "needed": True}
            },
        }
        for index, it in enumerate(parameters)
        if it.name in sought
    }
    return _with_finds(compiled, finds)


def _verb(step: Step) -> tuple[str, Any]:
    verb = step["verb"]
    return (verb, {}) if isinstance(verb, str) else next(iter(verb.items()))


def _with_finds(steps: list[Step], finds: dict[int, Step]) -> list[Step]:
    """Starts each stage with the `finds`, but for what has been consumed or put down."""
    found: list[Step] = []
    before = None
    for step in steps:
        verb, fields = _verb(step)
        if before is None or before in _OWN_STAGES or (before in _TIMED and verb not in _TIMED):
            found += finds.values()
        if verb in ("consume", "put_down"):
            thing = _as_given(fields["thing"])
            finds = {key: it for key, it in finds.items() if thing != {"argument": key}}
        found.append(step)
        before = verb
    return found


def roles_for(steps: Sequence[Step]) -> list[str]:
    """Roles of which a vessel must have one: those for the first action, or else for moving."""
    moving: list[str] = []
    for verb, fields in (_verb(it) for it in steps if it["when"] is None):
        if verb in ("go", "do", "dash") and not fields.get("optional"):
            roles = _role_names(fields)
            if verb == "go":
                moving = moving or (roles if all(roles) else ["walk", "run"])
            elif roles and all(roles) and "idle" not in roles:
                return roles
        elif verb == "hold" and isinstance(role := fields["role"], dict) and "text" in role:
            return [role["text"]]
        elif verb in ("wander", "follow", "flee"):
            moving = moving or {"wander": ["walk"], "flee": ["run"]}.get(verb, ["walk", "run"])
    return moving


def _role_names(fields: Mapping[str, Any]) -> list[str]:
    """A step's roles, with the empty text for one that is worked out when it runs."""
    return [it.get("text", "") if isinstance(it, dict) else "" for it in fields.get("roles", ())]


def _as_given(code: Code) -> Code:
    """An argument, in place of what it names."""
    subject = code.get("subject") if isinstance(code, dict) else None
    return subject if isinstance(subject, dict) else code


class _StepCompiler:
    def __init__(self, reader: Reader, scope: Scope) -> None:
        self.reader, self.report, self.scope = reader, reader.report, scope

    def step(self, path: KeyPath, written: object) -> Step | None:
        if isinstance(written, str):
            written = {written: None}
        if not isinstance(written, dict):
            cause = f"expected a step, not {values.describe(written)}"
            fix = "Write it like do: wave." if self.report.file else _IN_PYTHON
            self.report.error(path, cause, fix)
            return None
        verbs = [it for it in written if it != "if"]
        if len(verbs) != 1:
            fix = 'Start each step with "- ", and indent its keys under the verb.'
            fix = fix if self.report.file else "Give each verb a mapping of its own."
            fix = 'A step\'s condition is called "if".' if "when" in verbs else fix
            self.report.error(path, f"a step has one verb, but this has {len(verbs)}", fix)
            return None
        if (verb := verbs[0]) not in VERBS:
            self.report.unknown((*path, verb), "verb", verb, VERBS)
            return None
        guard = None
        self.reader.check_not_empty(path, written, "if")
        if written.get("if") is not None:
            guard = self.value((*path, "if"), "condition", written["if"]).code
        return {"when": guard, "verb": self.verb((*path, verb), verb, written[verb])}

    def verb(self, path: KeyPath, verb: str, written: object) -> Code:
        keys = VERBS[verb]
        if not keys:
            if written not in (None, {}):
                self.report.error(path, f"{verb} takes no value", f'Write just "- {verb}".')
            return verb
        is_braced = isinstance(written, dict) and list(written.values()) == [None]
        is_short = verb == "result" or not isinstance(written, dict)
        is_short |= is_braced and keys.keys().isdisjoint(listed(written)[0])
        given = (
            {next(iter(keys)): written} if is_short else self.reader.mapping(path, written, keys)
        )
        found: dict[str, Value] = {}
        for name, key in keys.items():
            value = key.default if given.get(name) is None else given[name]
            if value is _REQUIRED:
                self.reader.missing(path, name)
                value = None
            where = path if is_short else (*path, name)
            found[key.field or name] = self.value(where, key.kind, value)
        fields = {name: it.code for name, it in found.items()}
        if not fields.get("optional") and all(roles := _role_names(fields)):
            self.reader.check_roles(path, roles, self.scope)
        if verb == "hold":
            self.reader.check_roles(path, list(found["role"].texts or ()), self.scope)
        if verb == "result":
            return {verb: fields["value"]}
        if verb in ("go", "chase"):
            if "within" not in given or is_short:
                is_spot = found["to"].type == Type.POSITION
                fields["within"] = {"number": 0.0} if is_spot else {"rule": "reach"}
            return {"go": fields | {"chase": verb == "chase"}}
        if verb in TRADES:
            return {"trade": fields | {"deal": verb}}
        if verb == "do":
            self.finish_do(path, fields)
        if verb == "change" and not (fields["needs"] or fields["effects"]):
            self.report_once(path, "change needs one of needs and effects")
        return {verb: fields}

    def finish_do(self, path: KeyPath, fields: dict[str, Any]) -> None:
        if fields["state"] == NONE.code:
            fields["state"] = None
        elif isinstance(state := fields["state"], dict) and "text" in state:
            self.reader.check_roles(path, [state["text"]], self.scope)
        if bool(fields["roles"]) == (fields["state"] is not None):
            self.report_once(path, "do takes either a role or a state")
        if not fields.pop("wait"):
            if fields["until"] is not None:
                self.report_once(path, "a step that doesn't wait can't have until", "Remove one.")
            fields["until"] = ""

    def report_once(self, path: KeyPath, cause: str, fix: str | None = None) -> None:
        if not self.report.has_error(*path):
            self.report.error(path, cause, fix)

    def value(self, path: KeyPath, kind: str, given: object) -> Value:
        reader, scope = self.reader, self.scope
        if kind in _LITERALS:
            return Value(reader.parsed(path, given, _LITERALS[kind], None), Type.NONE)
        if kind in _TYPES:
            value = reader.expression(path, given, scope, _TYPES[kind])
            return value._replace(code=_as_given(value.code)) if kind == "given" else value
        if kind in _LIMITS:
            value = reader.expression(path, given, scope, Type.NUMBER, is_time=kind == "time")
            reader.check_range(path, value, 0, _LIMITS[kind])
            return value
        if kind == "direction":
            value = reader.template(path, given, scope, Type.TEXT | Type.POSITION)
            with reader.report.at(path):
                check_text(value, _DIRECTIONS)
            return value
        if kind == "volume":
            value = reader.template(path, given, scope)
            with reader.report.at(path):
                check_text(value, _VOLUMES)
            return value
        if kind == "item" and isinstance(given, str) and given in scope.arguments:
            return scope.arguments[given]
        if kind == "roles":
            return Value([self.value(path, "text", it).code for it in listed(given)], Type.NONE)
        if kind == "effects":
            effects = reader.names(path, given)
            for name in effects:
                reader.check_stat(path, name, scope)
            return Value(effects, Type.NONE)
        if kind == "needs":
            changes = []
            for name, it in reader.mapping(path, given).items():
                with reader.report.at(where := (*path, name)):
                    reader.check_stat(where, values.name(name), scope)
                if it is None:
                    self.report.error(where, f"the change to {quote(name)} is missing")
                changes.append([name, reader.expression(where, it, scope, Type.NUMBER).code])
            return Value(changes, Type.NONE)
        if isinstance(given, str) and given in scope.arguments:
            fix = f'For the argument, write "{{{given}}}", with the quotes.'
            self.report.warn(path, f"{quote(given)} is taken as text here", fix)
        return reader.template(path, given, scope, quoting=kind == "message")
