"""Resolves an expression's names, checks its types and compiles it."""

import re
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from enliven._config import values
from enliven._config.faults import COMMA_FIX, Invalid
from enliven._tables import facts
from enliven._tables.facts import FACTS, NONE, Code, Type, Value, in_words, text_value
from enliven._util.text import quote, shortened, suggest
from enliven._vessel.syntax import SPACES_FIX, Node, is_quoted

TRUE, FALSE = {"bool": True}, {"bool": False}
CONSTANTS = {"true": Value(TRUE, Type.BOOLEAN), "false": Value(FALSE, Type.BOOLEAN), "none": NONE}
GROUPS = ("rules", "why", "noticed", "happening", "uses")

_ARITHMETIC = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
_NUMERIC, _NAMING = Type.NUMBER | Type.BOOLEAN, Type.TEXT | Type.ENTITY
_NAMED_BY = {"state": "state", "kind": "kind", "skill": "skill", "last_skill": "skill"}
_FUNCTIONS = {
    "min": (2, 16, "min(a, b)"),
    "max": (2, 16, "max(a, b)"),
    "floor": (1, 1, "floor(a)"),
    "round": (1, 1, "round(a)"),
    "default": (2, 2, "default(a, b)"),
    "share": (1, 1, "share(hunger)"),
    "random": (0, 0, "random()"),
    "pick": (1, 1000, 'pick("a", "b")'),
    "count": (1, 2, "count(things, target.edible)"),
    "any": (1, 2, "any(things, target.edible)"),
}
# A count inside another takes as long as the product of their sizes.
_MOST_NESTED_COUNTS = 2
_AMOUNT = rf"{values.NUMBER}[a-zA-Z]*"
_LEVEL = re.compile(rf"{_AMOUNT}(?:\s*\.\.\.?\s*{_AMOUNT})?")
_UNIT = re.compile(r"[a-zA-Z]\s*(?:\.\.|$)")
_NOT_A_NAME = re.compile(r"[+*/%^,\[\]{}\"]|^[-.0-9']|-[.0-9]+$|-$")


def unknown(kind: str, name: str, known: Collection[str]) -> Invalid:
    return Invalid(f"unknown {kind} {quote(name)}", suggest(name, known))


@dataclass(frozen=True)
class Scope:
    """What the names in an expression can stand for."""

    declared: frozenset[str] = frozenset()
    """The vessels' needs, flags and effects."""
    arguments: Mapping[str, Value] = field(default_factory=dict)
    subjects: Mapping[str, Code] = field(default_factory=lambda: {"me": "me", "partner": "partner"})
    has_happening: bool = False
    skills: tuple[str, ...] | None = None
    """The names of the scene's skills, if they are known."""
    uses: Callable[[str], bool] | None = None
    """Whether a skill's weight isn't 0. Only a mind has it."""
    line: Callable[[], Code] | None = None
    """Gives `me.line`."""

    def over(self, collections: Collection[str]) -> "Scope":
        """The scope in which `target` is each of these in turn."""
        return replace(
            self,
            arguments={key: it for key, it in self.arguments.items() if key != "target"},
            subjects={**self.subjects, "target": "target"},
            has_happening="happenings" in collections,
        )


def all_of(parts: Sequence[Code]) -> Code:
    parts = [it for it in parts if it != TRUE]
    if FALSE in parts or not parts:
        return FALSE if parts else TRUE
    return parts[0] if len(parts) == 1 else {"all": parts}


def check_text(value: Value, allowed: Collection[str] | None) -> None:
    """Raises `Invalid` if it can be a text that isn't `allowed`."""
    for text in value.texts or ():
        if allowed is not None and text not in allowed:
            raise unknown("choice", text, allowed)


class Compiler:
    """Compiles one expression, and notes what it reads. Its methods raise `Invalid`."""

    def __init__(self, scope: Scope, text: str, *, is_time: bool = False) -> None:
        self._scope, self._text, self._counts, self._ranges = scope, text, 0, 0
        # Elsewhere, "2m" is more likely meant as metres than as minutes.
        self._takes_units = is_time or ".elapsed" in text or ".time" in text
        self.varies = False
        """It reads the target or draws at random, so it may differ from target to target."""
        self.stats: list[str] = []
        """The needs, flags and effects that it names."""
        self.odd_names: set[str] = set()
        """Those of them that would be read otherwise if they weren't declared."""
        self.others: list[tuple[str, str]] = []
        """Each "role", "state", "kind" or "skill" that it names, with that name."""

    def condition(self, node: Node) -> Code:
        return self.value(node, Type.BOOLEAN).code

    def number(self, node: Node) -> Code:
        return self.value(node, Type.NUMBER).code

    def value(self, node: Node, wanted: Type) -> Value:
        """Any value will do as a condition, and a name will do for a being or thing."""
        value = self._value(node, wanted)
        fits = wanted | (_NUMERIC if wanted & Type.NUMBER else Type.NONE)
        fits |= _NAMING if wanted & _NAMING else Type.NONE
        if wanted == Type.BOOLEAN or not value.type or value.type & fits:
            return value
        what = quote(node.text) if node.kind == "word" else "this"
        found = "taken for a need, flag or effect" if self._is_stat(value) else None
        cause = f"expected {in_words(wanted)}, but {what} is {found or in_words(value.type)}"
        raise Invalid(cause, self._quoting_fix(node, value) if wanted & _NAMING else None)

    def _is_stat(self, value: Value) -> bool:
        return isinstance(value.code, dict) and "stat" in value.code

    def _quoting_fix(self, node: Node, value: Value) -> str | None:
        if not (node.kind == "word" and self._is_stat(value)):
            return None
        subject, _, name = node.text.partition(".")
        if name:
            return suggest(name, FACTS)
        if subject == "target":
            return self._no_subject(subject).fix
        known = suggest(subject, {*self._scope.subjects, *self._scope.arguments}) or ""
        fix = f"If it is text, put it in quotes within the expression: '{quote(subject)}'."
        return f"{known} {fix}" if known.startswith("Did") else fix

    def _value(self, node: Node, wanted: Type) -> Value:
        kind, parts = node.kind, node.parts
        if kind == "word":
            return self._word(node.text, wanted)
        if kind == "quoted":
            return text_value(node.text) if wanted & _NAMING else self._stat("me", node.text)
        if kind == "call":
            return self._call(node.text, parts, wanted)
        if kind == "if":
            condition, both = self.condition(parts[0]), [self.value(it, wanted) for it in parts[1:]]
            return _one_of({"if": [condition, *(it.code for it in both)]}, both)
        if kind in _ARITHMETIC:
            return Value({_ARITHMETIC[kind]: [self.number(it) for it in parts]}, Type.NUMBER)
        return Value(self._test(kind, parts), Type.BOOLEAN)

    def _test(self, kind: str, parts: Sequence[Node]) -> Code:
        if kind == "not":
            return {"not": self.condition(parts[0])}
        if kind in ("and", "or"):
            return {"all" if kind == "and" else "any": [self.condition(it) for it in parts]}
        if kind == "in":
            return self._among(parts[0], parts[1:])
        left, right = parts
        if left.kind == "word" and left.text in self._scope.declared and _LEVEL.match(left.text):
            self.odd_names.add(left.text)
            left = Node("quoted", left.text)
        if kind in ("==", "!="):
            return self._equal(left, right) if kind == "==" else {"not": self._equal(left, right)}
        pair = [self.number(left), self.number(right)]
        return {"less" if len(kind) == 1 else "at_most": pair if kind[0] == "<" else pair[::-1]}

    def _equal(self, left: Node, right: Node) -> Code:
        if left.kind == "quoted":
            left, right = right, left
        first = self.value(left, Type.NUMBER if left.kind == "quoted" else Type.ANY)
        wanted = first.type | (_NUMERIC if first.type & _NUMERIC else Type.NONE)
        wanted |= Type.TEXT if wanted & Type.ENTITY else Type.NONE
        if right.kind == "quoted" and self._is_stat(first) and not self._is_known(right.text):
            # `target.stat == "run"` is a misspelt fact, and compares no two needs.
            name = left.text.partition(".")[2]
            if name and name not in self._scope.declared:
                raise unknown("fact", name, FACTS)
        second = self.value(right, Type.ANY if not wanted or wanted & Type.DATA else wanted)
        if any(isinstance(it.code, dict) and "range" in it.code for it in (first, second)):
            raise Invalid("== and != can't take a range", "Use one number, or >= and <=.")
        if right.kind == "quoted":
            self._check_texts(second.texts or (), first)
        return {"equal": [first.code, second.code]}

    def _check_texts(self, texts: tuple[str, ...], other: Value) -> None:
        """Those that the `other` value is compared with."""
        check_text(Value(None, Type.TEXT, texts), other.texts)
        fact = other.code.get("fact") if isinstance(other.code, dict) else None
        if fact and fact[1] in _NAMED_BY:
            self.others += [(_NAMED_BY[fact[1]], it) for it in texts]

    def _is_known(self, name: str) -> bool:
        return name in self._scope.declared

    def _among(self, left: Node, items: Sequence[Node]) -> Code:
        value = self.value(left, Type.NUMBER if left.kind == "quoted" else Type.ANY)
        taken = {*self._scope.subjects, *self._scope.arguments, *CONSTANTS}

        def is_text(it: Node) -> bool:
            is_plain = it.kind == "word" and it.text.partition(".")[0] not in taken
            return it.kind == "quoted" or is_plain

        if value.type & _NAMING and all(map(is_text, items)):
            texts = tuple(it.text for it in items)
            for it in items:
                if it.kind == "word":
                    self._check_quotes(it.text)
            self._check_texts(texts, value)
            return {"among": [as_text(value).code, list(texts)]}
        if left.kind not in ("word", "quoted"):
            raise Invalid('only a name or a text can stand before "in"', "Use == and or.")
        items = [
            Node("quoted", it.text) if value.type & _NAMING and is_text(it) else it for it in items
        ]
        return {"any": [self._equal(left, it) for it in items]}

    def _call(self, name: str, parts: Sequence[Node], wanted: Type) -> Value:
        if name not in _FUNCTIONS:
            if re.search(r"[-+*/]", name):
                raise Invalid(f"unknown function {quote(name)}", SPACES_FIX)
            raise unknown("function", name, _FUNCTIONS)
        least, most, example = _FUNCTIONS[name]
        if not least <= len(parts) <= most:
            cause = f"{name} can't take {len(parts)} argument{'s' * (len(parts) != 1)}"
            raise Invalid(cause, f"Write it like {example}.")
        self.varies |= name in ("random", "pick")
        if name in ("default", "pick"):
            options = [self.value(it, wanted) for it in parts]
            return _one_of({name: [it.code for it in options]}, options)
        if name in ("count", "any"):
            count = self._count(*parts)
            if name == "count":
                return Value(count, Type.NUMBER)
            return Value({"less": [{"number": 0.0}, count]}, Type.BOOLEAN)
        if name == "share":
            need = self.value(parts[0], Type.NUMBER)
            if not self._is_stat(need):
                raise Invalid("share takes the name of a need", f"Write it like {example}.")
            return Value({"share": need.code["stat"]}, Type.NUMBER)
        code, *more = [self.number(it) for it in parts] or ["random"]
        for it in more:
            code = {name: [code, it]}
        return Value({name: code} if name in ("floor", "round") else code, Type.NUMBER)

    def _count(self, collection: Node, condition: Node | None = None) -> Code:
        if collection.text not in facts.COLLECTIONS or collection.kind != "word":
            raise unknown("collection", collection.text, facts.COLLECTIONS)
        if self._counts == _MOST_NESTED_COUNTS:
            raise Invalid(f"count and any can be nested only {_MOST_NESTED_COUNTS} deep")
        outer, self._scope = self._scope, self._scope.over([collection.text])
        self._counts += 1
        code = TRUE if condition is None else self.condition(condition)
        self._scope, self._counts = outer, self._counts - 1
        return {"count": [collection.text, code]}

    def _word(self, word: str, wanted: Type) -> Value:
        scope = self._scope
        is_entity = bool(wanted & Type.ENTITY) and not wanted & Type.TEXT
        if word in scope.subjects and is_entity:
            return Value({"subject": self._subject(word)}, self._subject_type(word))
        if word in scope.arguments:
            return scope.arguments[word]
        self._check_quotes(word)
        is_level = bool(_LEVEL.fullmatch(word))
        if word in scope.declared and not (is_level and wanted != Type.BOOLEAN):
            if self._is_odd(word) or "." in word or word in (*CONSTANTS, *scope.subjects, "target"):
                self.odd_names.add(word)
            return self._stat("me", word)
        if is_level:
            return Value(self._level(word), Type.NUMBER)
        if word in CONSTANTS:
            return CONSTANTS[word]
        if word in scope.subjects:
            return Value({"subject": self._subject(word)}, self._subject_type(word))
        if word == "target":
            raise self._no_subject(word)
        head, dot, rest = word.partition(".")
        if dot and head in scope.subjects:
            return self._about(head, rest)
        if dot and head in GROUPS:
            return self._of_group(head, rest)
        self._check_name(word)
        if dot:
            raise self._no_subject(head)
        return self._stat("me", word)

    def _check_quotes(self, word: str) -> None:
        if word[0] in "\u2018\u201c\u201e" and word not in self._scope.declared:
            raise Invalid(f"{quote(word)} has curly quotes", "Use straight ones.")

    def _subject(self, name: str) -> Code:
        subject = self._scope.subjects[name]
        self.varies |= subject == "target" and not self._counts
        return subject

    def _subject_type(self, name: str) -> Type:
        argument = self._scope.arguments.get(name, NONE)
        return Type.ENTITY | (argument.type & Type.POSITION)

    def _no_subject(self, name: str) -> Invalid:
        if name != "target":
            return unknown("subject", name, [*self._scope.subjects, *GROUPS])
        fix = 'Give the option a "for".' if self._scope.uses else "Add the argument targetId."
        return Invalid("there is no target here", fix)

    def _level(self, word: str) -> Code:
        has_unit = bool(_UNIT.search(word))
        if has_unit and not self._takes_units:
            cause = f"{quote(word)} has a unit, but no time is wanted here"
            raise Invalid(cause, "Write a plain number. Distances are in metres.")
        level = values.length(word) if has_unit else values.ranged(word, values.number)
        if not isinstance(level, values.Range):
            return {"number": level}
        self._ranges += 1
        salt = zlib.crc32(self._text.encode(errors="replace"), self._ranges)
        return {"range": [level.low, level.high, salt]}

    def _is_odd(self, name: str) -> bool:
        """Whether it is more likely a mistake than a name."""
        first, *more = name.split("-")
        has_argument = any(it in self._scope.arguments for it in (first, *more))
        return bool(_NOT_A_NAME.search(name)) or (bool(more) and has_argument)

    def _check_name(self, name: str) -> None:
        if not name:
            raise Invalid("a name is missing after the dot")
        if self._is_odd(name):
            fix = SPACES_FIX if re.search(r"[-+*/]", name) else ""
            fix = COMMA_FIX if re.search(r"\d,\d", name) else fix
            cause = f"{quote(name)} is not a number, nor a declared need, flag or effect"
            raise Invalid(cause, f"{fix} If it is a name, put it in quotes.".lstrip())

    def _stat(self, subject: Code, name: str) -> Value:
        self.stats.append(values.name(name))
        return Value({"stat": [subject, name]}, _NUMERIC)

    def _about(self, head: str, name: str) -> Value:
        subject = self._subject(head)
        if name in FACTS:
            texts = self._scope.skills if name in ("skill", "last_skill") else None
            return Value({"fact": [subject, name]}, FACTS[name], texts)
        if is_quoted(name):
            return self._stat(subject, name[1:-1])
        if (head, name) == ("me", "line") and self._scope.line:
            self.varies = True
            return Value(self._scope.line(), Type.TEXT)
        verb, dot, role = name.partition(".")
        if verb in ("plays", "can") and name not in self._scope.declared:
            if not role:
                raise Invalid(f"{verb} needs a role", f"Write it like {head}.{verb}.walk.")
            role = values.name(role[1:-1] if is_quoted(role) else role)
            self.others.append(("role", role))
            return Value({verb: [subject, role]}, Type.BOOLEAN)
        is_sum = name.partition("-")[0] in FACTS
        if name not in self._scope.declared:
            self._check_name(name)
            if is_sum or dot:
                fix = SPACES_FIX if "-" in name else suggest(verb, [*FACTS, "plays", "can"])
                raise Invalid(f"unknown fact {quote(name)}", fix)
        elif is_sum or dot or self._is_odd(name) or verb in ("plays", "can"):
            self.odd_names.add(name)
        return self._stat(subject, name)

    def _of_group(self, group: str, name: str) -> Value:
        scope = self._scope
        if group == "rules":
            return Value({"rule": _member("rule", name, facts.RULES)}, Type.NUMBER)
        if group == "happening":
            if not scope.has_happening:
                fix = "Use it with for: happenings, or in any(happenings, …)."
                raise Invalid("there is no happening here", fix)
            self.varies |= not self._counts
            return facts.HAPPENING_FACTS[_member("fact", name, facts.HAPPENING_FACTS)]
        if scope.uses is None:
            raise Invalid(f"only a mind can read {group}.{shortened(name)}")
        if group == "uses":
            return Value(TRUE if scope.uses(name) else FALSE, Type.BOOLEAN)
        kind, known = ("reason", facts.WHYS) if group == "why" else ("happening", facts.HAPPENINGS)
        return Value({group: _member(kind, name, known)}, Type.BOOLEAN)


def as_text(value: Value) -> Value:
    """With a being or thing replaced by its name."""
    if value.type == Type.ENTITY and "subject" in value.code:
        return Value({"fact": [value.code["subject"], "name"]}, Type.TEXT)
    return value


def _member(kind: str, name: str, known: Collection[str]) -> str:
    if name in known:
        return name
    if re.search(r"[-+*/]", name):
        raise Invalid(f"unknown {kind} {quote(name)}", SPACES_FIX)
    raise unknown(kind, name, known)


def _one_of(code: Code, options: Sequence[Value]) -> Value:
    type = Type.NONE
    for it in options:
        type |= it.type
    is_known = all(it.texts is not None for it in options)
    texts = tuple(text for it in options for text in it.texts or ())
    return Value(code, type, texts if is_known else None)
