"""Reads a test's file, and checks it against its machines before anything is played."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from os.path import exists
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from enliven._builtin import MACHINES
from enliven._config import values
from enliven._config.faults import Invalid, KeyPath, Report, VesselError
from enliven._config.files import read_source
from enliven._config.models import BLANK, Boolean, Model, parsed_by, validate
from enliven._fsm.briefing import variables_in
from enliven._fsm.config import MachineConfig
from enliven._fsm.progress import initial
from enliven._fsm.reader import load_machine_config
from enliven._fsm.sets import MachineSet, load_machines
from enliven._memory.arguments import LONGEST_NAME
from enliven._minds.llm.conversation import LONGEST_PLAYER_TEXT
from enliven._minds.llm.never_says import NeverSays
from enliven._skills.arguments import loosely
from enliven._util.text import quote

ACTIONS = ("say", "greet", "event", "fire", "wait")
SPEECH_CHECKS, PROMPT_CHECKS = ("says", "never_says"), ("in_prompt", "not_in_prompt")
_CHECKS = ("state", "variables", "quests", "has", "fired", *SPEECH_CHECKS, *PROMPT_CHECKS)
_MOST_STEPS, _MOST_PHRASES = 10_000, 64


def _text(value: object, longest: int = LONGEST_PLAYER_TEXT) -> str:
    if not isinstance(value, str):
        fix = "Put it in quotes." if value else None
        raise Invalid(f"expected text, not {values.describe(value)}", fix)
    if not (text := " ".join(value.split())):
        raise Invalid("this is empty")
    if len(text) > longest:
        raise Invalid(f"it has {len(text):,} characters, past the limit of {longest:,}")
    return str(values.free_data(text))


def _name(value: object) -> str:
    _text(name := values.name(value), LONGEST_NAME)
    return name


def _amount(value: object) -> float:
    is_word = isinstance(value, str) and value.lower() in ("true", "false")
    return float(values.boolean(value)) if is_word else values.number(value)


def _one_or_more(most: int) -> BeforeValidator:
    def as_list(value: object) -> list[object]:
        if not (items := value if isinstance(value, list) else [value] * (value is not None)):
            raise Invalid("this is empty")
        if len(items) > most:
            raise Invalid(f"there are {len(items):,} entries, past the limit of {most:,}")
        return items

    return BeforeValidator(as_list)


def _line_as_step(value: object) -> object:
    return value if isinstance(value, dict) else {"say": _text(value)}


_Name = Annotated[str, parsed_by(_name)]
_Text = Annotated[str, parsed_by(_text)]
_Phrases = Annotated[tuple[_Text, ...], _one_or_more(_MOST_PHRASES)]
_Files = Annotated[tuple[_Name, ...], _one_or_more(_MOST_PHRASES)]
_Amounts = dict[_Name, Annotated[float, parsed_by(_amount)]]
_OptionalName = Annotated[str | None, parsed_by(_name)]
_OptionalText = Annotated[str | None, parsed_by(_text)]
_OptionalBoolean = Annotated[bool | None, parsed_by(values.boolean)]


class Step(Model):
    """One thing that happens, and what must hold afterwards."""

    # Taken as absent, an unfinished check would pass.
    _KEPT_IF_EMPTY = (*ACTIONS, *_CHECKS, "reply")

    say: _OptionalText = None
    state: _OptionalName = None
    greet: Boolean = False
    event: _OptionalText = None
    fire: _OptionalName = None
    wait: Annotated[float | None, parsed_by(values.seconds)] = None
    npc: _OptionalName = None
    player: _OptionalName = None
    facts: _Amounts = Field(default_factory=dict)
    reply: _OptionalText = None
    variables: _Amounts = Field(default_factory=dict)
    quests: dict[_Name, _Name] = Field(default_factory=dict)
    has: _Amounts = Field(default_factory=dict)
    fired: _OptionalBoolean = None
    says: _Phrases = ()
    never_says: _Phrases = ()
    in_prompt: _Phrases = ()
    not_in_prompt: _Phrases = ()

    @property
    def is_spoken(self) -> bool:
        return self.say is not None or self.greet


class ScriptFile(Model):
    """A test as it is written."""

    _KEPT_IF_EMPTY = ("never_says", "not_in_prompt")

    machine: _Files = ()
    steps: Annotated[
        tuple[Annotated[Step, BeforeValidator(_line_as_step)], ...], _one_or_more(_MOST_STEPS)
    ]
    machines: dict[_Name, _Files] = Field(default_factory=dict)
    npc: _OptionalName = None
    player: _Name = "player"
    persona: Annotated[str, parsed_by(lambda it: _text(it, 10 * LONGEST_PLAYER_TEXT))] = ""
    facts: _Amounts = Field(default_factory=dict)
    never_says: _Phrases = ()
    not_in_prompt: _Phrases = ()
    meta: Any = None


@dataclass(frozen=True)
class Script:
    """A checked test."""

    file: ScriptFile
    report: Report
    """It has the warnings, and knows the lines."""
    machines: Mapping[str, MachineSet]
    """For each NPC that a step has."""
    pairs: list[tuple[str, str]]
    """Each step's NPC and player."""

    def line_of(self, *path: str | int) -> int | None:
        return self.report.locate(path).line


def load_script(path: str) -> Script:
    entries, _, report = read_source(path, "a test is a mapping with machine and steps")
    return script_of(entries, report)


def script_of(data: dict[str, Any], report: Report) -> Script:
    """Checks what `read_source` gave, and raises `VesselError` with every fault at once."""
    if "steps" not in data and data.keys() & {"states", "beings", "options"}:
        fix = "A test is a file with machine and steps. To validate this one, use enliven check."
        report.error((), "this is not a test", fix)
        raise VesselError(report.in_order())
    file = validate(ScriptFile, data, report, _placeholder)
    by_npc, common = _load_machines(file, report)
    first = Path(file.machine[0]).stem if file.machine else next(iter(file.machines), "npc")
    pairs = [(it.npc or file.npc or first, it.player or file.player) for it in file.steps]
    machines: dict[str, MachineSet] = {}
    for index, (step, (npc, player)) in enumerate(zip(file.steps, pairs, strict=True)):
        _check_action(step, path := ("steps", index), report)
        if npc == player:
            report.error(path, f"{quote(npc)} can't be both the NPC and the player")
        if file.machines and not file.machine and npc not in file.machines:
            report.unknown((*path, "npc") if step.npc else ("npc",), "NPC", npc, file.machines)
        elif found := by_npc.get(npc, common):
            _check_names(step, path, machines.setdefault(npc, found), report)
    if not report.failed:
        _check_facts(file, machines, report)
        _check_purpose(file, machines, report)
        _check_parts(machines, report)
    if report.failed:
        raise VesselError(report.in_order())
    return Script(file, report, machines, pairs)


def _placeholder(path: KeyPath) -> object:
    match path:
        case ("steps",):
            return [{"say": BLANK}]
        case ("steps", int()):
            return {"say": BLANK}
    return BLANK if isinstance(path[-1], int) else None


def _load_machines(
    file: ScriptFile, report: Report
) -> tuple[dict[str, MachineSet | None], MachineSet | None]:
    """Those of the NPCs that are named, and those of the rest. `None` where there is a fault."""
    folder, load = Path(report.file or "").parent, cache(load_machine_config)

    def config(name: str, path: KeyPath) -> MachineConfig | None:
        place = str(folder / name.replace("\\", "/"))
        is_there = exists(place)  # noqa: PTH110 - `Path.exists` raises for too long a name.
        if not (is_there or name in MACHINES):
            beside = [it.name for it in folder.iterdir() if it.suffix in (".yaml", ".yml", ".json")]
            report.unknown(path, "machine", name, [*MACHINES, *sorted(beside)])
            return None
        try:
            found = load(place if is_there else name)
        except VesselError as error:
            report.faults += error.faults
            report.error(path, f"the machine {quote(name)} has errors")
            return None
        report.faults += found.warnings
        return found

    def loaded(names: tuple[str, ...], *path: str) -> MachineSet | None:
        configs = [config(it, path) for it in names if it != BLANK]
        if not configs or report.has_error(*path):
            return None
        try:
            return load_machines([it for it in configs if it])
        except VesselError as error:
            for it in error.faults:
                report.error(path, ": ".join(filter(None, [it.path, it.cause])), it.fix)
            return None

    if not (file.machine or file.machines or report.has_error("machines")):
        report.error(("machine",), 'the required key "machine" is missing')
    by_npc = {npc: loaded(it, "machines", npc) for npc, it in file.machines.items()}
    return by_npc, loaded(file.machine, "machine")


def _check_action(step: Step, path: KeyPath, report: Report) -> None:
    if report.has_error(*path):
        return
    actions = [
        it for it in ACTIONS if (value := getattr(step, it)) is not None and value is not False
    ]
    if len(actions) != 1:
        cause = f"a step can't have both {' and '.join(actions[:2])}"
        fix = 'Start the second with "- ".' if actions else f"Give it one of {', '.join(ACTIONS)}."
        report.error(path, cause if actions else "nothing happens in this step", fix)
        return
    for key in ("reply", *SPEECH_CHECKS, *PROMPT_CHECKS):
        if getattr(step, key) and not step.is_spoken:
            report.error((*path, key), f"{key} needs a step with say or greet")
    if step.fired is not None and step.fire is None:
        report.error((*path, "fired"), "fired needs a step with fire")


def _check_names(step: Step, path: KeyPath, machines: MachineSet, report: Report) -> None:
    if step.fire is not None and step.fire not in machines.conditions:
        report.unknown((*path, "fire"), "condition", step.fire, machines.conditions)
    if step.state is not None and machines.own is None:
        fix = f"Write quests: {{{next(iter(machines.quests))}: …}}."
        report.error((*path, "state"), "this NPC has only quests", fix)
    elif step.state is not None and machines.own and step.state not in machines.own.states:
        report.unknown((*path, "state"), "state", step.state, machines.own.states)
    known = variables_in({name: initial(it) for name, it in machines.all.items()})
    for name in (it for it in step.variables if it not in known):
        report.unknown((*path, "variables", name), "variable", name, known)
    for name, state in step.quests.items():
        if name not in machines.quests:
            report.unknown((*path, "quests", name), "quest", name, machines.quests)
        elif state not in (states := machines.quests[name].states):
            report.unknown((*path, "quests", name), "state", state, states)


def _check_facts(file: ScriptFile, machines: Mapping[str, MachineSet], report: Report) -> None:
    """A fact that is misspelt or left out would keep a state from changing, and a test green."""
    moved = (it for each in machines.values() for it in each.transitions())
    kinds = [kind for it in moved for kind in (*it.takes, *it.gives)]
    read = dict.fromkeys(name for it in machines.values() for name in it.facts)
    known = read | {f"{who}.{kind}": None for kind in kinds for who in ("player", "npc")}
    given: list[tuple[KeyPath, Mapping[str, float]]] = [(("facts",), file.facts)]
    given += [(("steps", n, "facts"), it.facts) for n, it in enumerate(file.steps)]
    for path, facts in [
        *given,
        *((("steps", n, "has"), it.has) for n, it in enumerate(file.steps)),
    ]:
        for name in (it for it in facts if it not in known):
            report.unknown((*path, name), "fact", name, known)
    unset = [it for it in read if not any(it in facts for _, facts in given)]
    if unset and not report.failed:
        cause = f"no transition that needs {', '.join(map(quote, unset))} can be taken"
        report.warn(("facts",), cause, f"Give facts: {{{unset[0]}: 0}}, or another number.")


def _check_parts(machines: Mapping[str, MachineSet], report: Report) -> None:
    """A quest may have parts for NPCs that the test leaves out, so only a near miss is a fault."""
    for npc, each in machines.items():
        for quest, config in each.quests.items():
            names = [name for it in config.behaviours.values() for name in it.npcs]
            names += [name for it in config.transitions() for name in it.npcs or ()]
            for name in (it for it in names if it not in machines and loosely(it) == loosely(npc)):
                cause = f"the quest {quote(quest)} has a part for {quote(name)}, not {quote(npc)}"
                report.warn((), cause, "Spell the two names alike.")


def _phrases(file: ScriptFile, key: str) -> Iterator[tuple[KeyPath, str]]:
    places: list[tuple[KeyPath, object]] = [(("steps", n), it) for n, it in enumerate(file.steps)]
    for path, part in [((), file), *places]:
        yield from (((*path, key, n), it) for n, it in enumerate(getattr(part, key)))


def _check_purpose(file: ScriptFile, machines: Mapping[str, MachineSet], report: Report) -> None:
    """Finds the checks that could never fail."""
    has_checks = any(it.fire or any(getattr(it, key) for key in _CHECKS) for it in file.steps)
    for key in ("never_says", "not_in_prompt"):
        if getattr(file, key) and not any(it.is_spoken for it in file.steps):
            report.error((key,), f"{key} needs a step with say or greet")
    if not (has_checks or file.never_says or file.not_in_prompt):
        report.error(("steps",), "no step checks anything", "Add state, or not_in_prompt.")
    texts = [file.persona, *(text or "" for it in file.steps for text in (it.reply, it.event))]
    for it in machines.values():
        texts += [
            name for config in it.all.values() for name in (*config.states, *config.variables)
        ]
        texts += [text for _, b in it.behaviours() for text in (*b.knows, *b.lines, b.hint or "")]
    written = "\n".join(dict.fromkeys(texts))
    is_written = cache(lambda phrase: NeverSays([phrase]).found_in(written) is not None)
    for path, phrase in _phrases(file, "not_in_prompt"):
        if report.wants_suggestions and not is_written(phrase):
            cause = f"no machine, persona, event or reply has {quote(phrase)}"
            report.warn(path, cause, "Copy the words from the secret, or this proves nothing.")
