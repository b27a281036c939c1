"""One `enliven chat`: whom the player meets, the terminal, the turns and the summary."""

import argparse
import io
import json
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from platformdirs import user_data_path

from enliven._builtin import MACHINES
from enliven._cli import display, models
from enliven._cli.driver import Driver, between_ticks
from enliven._cli.loading import load_any, warned
from enliven._cli.models import HostedMind, judge_budget
from enliven._cli.options import keep_from_journal
from enliven._cli.story import Story
from enliven._fsm import stored
from enliven._fsm.config import MachineConfig
from enliven._fsm.machine import Decision
from enliven._fsm.reader import load_machine_config
from enliven._game.scene import Scene, session_of
from enliven._memory.memoir import Memoir, worker_of
from enliven._memory.nodes import Episode, Memory
from enliven._memory.stores.location import is_url, without_password
from enliven._memory.stores.store import MemoirError, Scope
from enliven._minds.access import config_of
from enliven._minds.fsm.mind import MemoirMind
from enliven._scene import scene_file
from enliven._scene.events import SceneEvent
from enliven._scene.layout import BeingEntry, Layout
from enliven._scene.sentences import Sentence
from enliven._skills.arguments import LONGEST_NAME, LONGEST_TEXT, is_name, loosely
from enliven._util.background import submit
from enliven._util.interrupts import Interrupts
from enliven._util.text import printable, quote, suggest
from enliven._vessel import Vessel
from enliven._world import Event

PLAYER = "traveller"
MANNER = "Stay where you are, and stay awake. When there is nothing to answer, wait."


class Character(NamedTuple):
    """The NPC that the player talks to, and the place."""

    name: str
    config: dict[str, Any]
    role: str
    """What a judge calls it. If it is empty, that follows from the name."""
    persona: str
    layout: Layout

    def scene_with(self, player: str, memoir: Memoir, start: datetime) -> Scene:
        own = self.layout.beings.get(self.name) or BeingEntry(Vessel.load("humanoid"))
        beside = BeingEntry(own.vessel, (own.at[0] + 1, own.at[1]), player=True)
        layout = replace(
            self.layout, beings={self.name: BeingEntry(own.vessel, own.at), player: beside}
        )
        size, spots = layout.spots(None)
        scene = Scene(**layout.options(size, {"memoir": memoir, "start": start}))
        session_of(scene).fill(layout, spots)
        return scene


def character_of(who: str) -> Character | Layout:
    """A scene's file gives its layout."""
    village = scene_file.load("village", {})
    nowhere = replace(village, things={}, beings={})
    people = {name.lower(): name for name, it in village.beings.items() if not it.menace}
    people["villager"] = next(iter(people.values()))
    if who.lower() == "guard":
        persona = "You are the night guard at a town's gate: gruff, cold and badly paid."
        return Character("Guard", load_machine_config("guard").data(), "guard", persona, nowhere)
    if name := people.get(who.lower()):
        persona = f"You are {name}, who lives in a small village. A wolf prowls the woods nearby."
        return Character(name, load_machine_config("villager").data(), "villager", persona, village)
    path = Path(who)
    if not (path.suffix or path.exists()):
        fix = suggest(who, list(dict.fromkeys([*MACHINES, *people.values()])))
        raise ValueError(f"there is nobody called {quote(who)}, and no such file. {fix}")
    name = path.stem if is_name(path.stem) else "npc"
    if isinstance(loaded := warned(load_any(who)), Layout):
        return loaded
    if not isinstance(loaded, MachineConfig):
        cause = "is not a MemoirFSM's config or a scene, so it can't be talked to"
        raise ValueError(f"{quote(who)} {cause}")
    return Character(name, loaded.data(), "", f"You are {name}, a character in a game.", nowhere)


_MOST_READ = 8 * LONGEST_TEXT


def _typed(prompt: Callable[[], str]) -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  (It gives `input` editing keys and a history.)
    try:
        while True:
            yield input(prompt())
    except EOFError:
        print()
    except KeyboardInterrupt:
        print()
        raise


def _piped() -> Iterator[str]:
    while line := sys.stdin.readline(_MOST_READ):
        rest = line
        while len(rest) == _MOST_READ and not rest.endswith("\n"):
            rest = sys.stdin.readline(_MOST_READ)
        yield line


def is_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def typed_lines(prompt: Callable[[], str] | None) -> Iterator[str]:
    """Each has some text, and no control characters. With no `prompt`, nothing is written."""
    if sys.stdin is None:
        return
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    for line in _piped() if prompt is None else _typed(prompt):
        if words := "".join(it if it.isprintable() else " " for it in line).split():
            yield " ".join(words)


def _manner(emotion: str | None) -> str:
    return f" ({emotion})" if emotion else ""


class Transcript:
    """Shows lines as they come, or keeps entries for `--json`."""

    def __init__(self, *, is_kept: bool) -> None:
        self._is_kept = is_kept
        self.entries: list[dict[str, Any]] = []
        self._is_mid_line = False
        self._streamed = ""
        """What has been shown of a line that has yet to be said."""

    def add(self, kind: str, lines: list[str], **details: Any) -> None:
        if self._is_kept:
            self.entries.append({"kind": kind, **details})
        else:
            self.end_line()
            for line in lines:
                print(printable(line), flush=True)

    def end_line(self) -> None:
        if self._is_mid_line:
            print(flush=True)
        self._is_mid_line = False

    def stream(self, it: Sentence) -> None:
        if self._is_kept:
            return
        if it.cancelled:
            if self._streamed:
                self.happened(f"{it.npc} takes that back.")
            self._streamed = ""
            return
        start = "" if self._is_mid_line else f"{it.npc}{_manner(it.emotion)}:"
        print(printable(f"{start} {it.text}"), end="", flush=True)
        self._is_mid_line, self._streamed = True, self._streamed + it.text

    def said(self, who: str, text: str, emotion: str | None = None) -> None:
        is_shown = "".join(self._streamed.split()) == "".join(text.split())
        self._streamed, lines = "", [] if is_shown else [f"{who}{_manner(emotion)}: {text}"]
        self.add("said", lines, who=who, text=text, **({"emotion": emotion} if emotion else {}))

    def happened(self, text: str, **details: Any) -> None:
        self.add("happened", [f"  * {text}"], text=text, **details)

    def note(self, *lines: str) -> None:
        self.add("note", list(lines), text="\n".join(lines))

    def changed(self, npc: str, _player: str, it: Decision) -> None:
        text, by = (it.evidence.text, it.evidence.speaker) if it.evidence else (None, None)
        speaker = f"{by}: " if by else ""
        self.add(
            "change",
            [
                f"  [{npc}: {it.previous} -> {it.state}, because {it.condition}]",
                *([] if text is None else [f"  [evidence: {speaker}{text}]"]),
            ],
            previous=it.previous,
            state=it.state,
            condition=it.condition,
            evidence=text,
            speaker=by,
        )


# Game seconds. A turn is short, so that a player who is attacked lives long enough to run.
_FOR_AN_ANSWER, _FOR_AN_ACTION, _AFTERWARDS, _LONGEST = 8, 2, 1.5, 15
_OUT_OF_SIGHT = 100


class Turns:
    """A player's turn, and the game time in which the NPC answers. None passes between turns."""

    def __init__(self, driver: Driver, npc: str, player: str, shown: Transcript) -> None:
        self.driver, self._scene, self._shown = driver, driver.scene, shown
        self.npc, self._player, self._story = (
            npc,
            player,
            Story(session_of(driver.scene).engine, [npc]),
        )
        self._has_fled = False

    @property
    def health(self) -> int:
        return round(self._scene[self._player].needs["health"])

    @property
    def is_over(self) -> bool:
        return any(self._scene[it].state == "dead" for it in (self.npc, self._player))

    def wait(self) -> None:
        self._play(_FOR_AN_ACTION)

    def say(self, text: str) -> None:
        self._approach()
        given = {"targetId": self.npc, "content": text}
        result = self._scene.call(self._player, "communicate", given)
        if not result["accepted"]:
            self._shown.note(result["message"])
        elif not self._play(_FOR_AN_ANSWER):
            self._shown.happened(f"{self.npc} says nothing.")

    def do(self, text: str) -> None:
        self._approach()
        self._tell(f"{self._player} {text}")
        self.wait()

    def flee(self) -> None:
        if self._has_fled:
            return self._shown.note("You are already out of sight. Say something to go back.")
        self._place(_OUT_OF_SIGHT)
        self._has_fled = True
        self._shown.happened("You run until you are out of sight. Say something to go back.")
        self._tell(f"{self._player} fled.")
        self.wait()

    def _tell(self, text: str, strength: float = 0.6) -> None:
        self._scene.notify(self.npc, text, strength, self._player)

    def _place(self, metres: float) -> None:
        x, y = self._scene.position(self.npc)
        self._scene.move(self._player, [x + metres, y])

    def _approach(self) -> None:
        scene, npc = self._scene, self.npc
        apart = math.dist(scene.position(npc), scene.position(self._player))
        if apart > scene.rules.talking_distance:
            self._shown.happened(f"You walk up to {npc}.")
            self._place(1)
        self._has_fled = False
        self._wake()

    def _wake(self) -> None:
        scene, npc = self._scene, self.npc
        if scene[npc].state == "sleep":
            self._shown.happened(f"You wake {npc}.")
            self._tell(f"{self._player} woke {npc} up.", 1)
            # A sleeper hears nothing until the next tick.
            self._play(1 / scene.world.tick_rate)

    def _play(self, patience: float) -> bool:
        """Returns whether the NPC has spoken or struck."""
        world = self._scene.world
        rate, has_answered = world.tick_rate, False
        end, last = world.tick + patience * rate, world.tick + _LONGEST * rate
        with between_ticks() as pressed:
            while world.tick < min(end, last) and not pressed:
                for kind in self._step(pressed)[0]:
                    if kind in ("line", "death") or (kind == "blow" and not has_answered):
                        end, has_answered = world.tick + _AFTERWARDS * rate, True
        self._shown.end_line()
        if pressed:
            raise KeyboardInterrupt
        return has_answered

    def _step(self, pressed: Interrupts) -> tuple[list[str | None], Sequence[SceneEvent]]:
        """Shows one tick. Returns what sorts of answer it had, and the scene's events."""
        self.driver.settle(pressed, self._stream)
        events = self.driver.tick()
        self._stream()
        kinds = [self._show(it) for it in events]
        self.driver.report()
        return kinds, events.of_scene

    def _stream(self) -> None:
        for sentence in self._scene.sentences():
            if sentence.npc == self.npc and not self._is_other_player(sentence.player):
                self._shown.stream(sentence)

    def _is_other_player(self, name: str | None) -> bool:
        return name != self._player and name in session_of(self._scene).engine.players

    def _show(self, event: Event | SceneEvent) -> str | None:
        """Returns what sort of answer it is, if it is one."""
        shown = self._shown
        if event.being not in self._story.cast:
            if event.kind == "entered" and event.state == "dead" and event.layer is None:
                shown.happened("You die.")
                return "death"
            if isinstance(event, SceneEvent) and event.text and event.to == self._player:
                shown.said(event.name, event.text, event.emotion)
        elif isinstance(event, SceneEvent) and event.text is not None:
            if self._is_other_player(event.to):
                shown.happened(f"{self.npc} speaks to {event.to}.")
                return None
            shown.said(self.npc, event.text, event.emotion)
            return "line"
        elif sentence := self._story.sentence(event):
            if isinstance(event, SceneEvent) and event.skill == "attack":
                shown.happened(f"{sentence} Your health is {self.health}.", health=self.health)
                return "blow"
            shown.happened(sentence)
        return None


_MOST_LISTED = 20


def _latest(memoir: Memoir, npc: str, player: str) -> Sequence[Memory]:
    """Oldest first."""

    def job(graph: Any) -> list[int]:
        return sorted(graph.view(Scope(npc, player)).memories)[-_MOST_LISTED:]

    ids = worker_of(memoir).post(job).result()
    return [submit(memoir.npc(npc).memory(player, it)).result() for it in ids]


class Chat(ABC):
    """The models, the player's commands and the summary. A subclass makes the scene."""

    commands: ClassVar[dict[str, str]] = {
        "/me": "do something, such as /me draw a sword",
        "/flee": "run out of sight",
        "/memories": "what they last remember of you",
        "/forget": "have them forget you",
        "/help": "this list",
        "/quit": "leave, as Ctrl-D does",
    }

    _scene: Scene
    _memoir: Memoir
    _turns: Turns

    def __init__(
        self, options: argparse.Namespace, stack: ExitStack, persona: str, *, needs_judge: bool
    ) -> None:
        self._player, self.shown = options.name, Transcript(is_kept=options.json)
        chosen, self._hosted = models.choose(options, needs_judge=needs_judge), None
        if chosen.mind is not None:
            # The usual fallback would wander off. With none, the authored lines stand in.
            self._hosted = HostedMind(chosen.mind, options, persona=persona, fallback=None)
            stack.enter_context(self._hosted.mind)
        self._budget = self._hosted.budget if self._hosted else judge_budget(options, chosen.judge)
        self._judge = chosen.judge if needs_judge else None
        self._memoir_options: dict[str, Any] = {"judge": self._judge, "budget": self._budget}
        self._memoir_options |= chosen.judge_settings

    def _who_speaks(self) -> str:
        speaker = f"{self._hosted.name} speaks" if self._hosted else "The lines are authored"
        judge = "the local model" if self._judge == "local" else self._judge
        return speaker + f", and {judge} judges" * bool(judge) + ". /help lists the commands."

    def _load_judge(self) -> None:
        if self._judge is not None:
            models.load_judge(self._judge)

    def _prompt(self) -> str:
        return f"{self._player}> "

    @abstractmethod
    def _standing(self) -> dict[str, Any]:
        """The figures that say how the story stands."""

    @abstractmethod
    def _farewell(self, figures: dict[str, Any]) -> str: ...

    def run(self, *, is_typed: bool) -> None:
        self._turns.wait()
        lines = typed_lines(self._prompt if is_typed else None)
        while not self._turns.is_over and (line := next(lines, "/quit")).lower() != "/quit":
            if len(line) > LONGEST_TEXT:
                self.shown.note(f"That is too long: the most is {LONGEST_TEXT} characters.")
            elif line.startswith("/"):
                command, _, text = line.partition(" ")
                self._run_command(command.lower(), text, is_typed=is_typed)
            else:
                if not is_typed:
                    self.shown.said(self._player, line)
                self._turns.say(line)

    def _run_command(self, command: str, text: str, *, is_typed: bool) -> None:
        if command not in self.commands:
            fix = suggest(command, self.commands)
            self.shown.note(f"There is no command {quote(command)}. {fix}")
        elif command == "/me" and text:
            if not is_typed:
                self.shown.happened(f"{self._player} {text}")
            self._turns.do(text)
        elif command == "/me":
            self.shown.note("Say what you do: /me draw a sword")
        elif text:
            self.shown.note(f"{command} takes nothing after it.")
        elif command == "/memories":
            self._list()
        else:
            self.shown.note(*(f"  {name:<10} {help}" for name, help in self.commands.items()))

    def _list(self) -> None:
        lines = []
        for it in _latest(self._memoir, self._turns.npc, self._player):
            speaker = f"{it.speaker}: " if isinstance(it, Episode) and it.speaker else ""
            lines.append(f"  {it.at.astimezone():%Y-%m-%d %H:%M}  {speaker}{it.text}")
        self.shown.note(*lines or [f"{self._turns.npc} remembers nothing of you."])

    def figures(self) -> dict[str, Any]:
        return {
            "npc": self._turns.npc,
            "player": self._player,
            **self._standing(),
            "health": self._turns.health,
            **({"mind": self._hosted.figures()} if self._hosted else {}),
            **({"budget": it.calls, "spent": it.spent.calls} if (it := self._budget) else {}),
        }

    def report(self, figures: dict[str, Any], *, as_json: bool) -> None:
        if as_json:
            more = {"digest": self._scene.digest(), "transcript": self.shown.entries}
            print(json.dumps(figures | more))
            return
        self.shown.note(self._farewell(figures))
        if "mind" in figures:
            print(display.table(display.mind_rows(figures["mind"])))
        elif "budget" in figures:
            print(display.table({"judge": f"{figures['spent']:,} of {figures['budget']:,} calls"}))


class _CharacterChat(Chat):
    """A chat with one NPC, who remembers the player next time."""

    def __init__(self, options: argparse.Namespace, character: Character, stack: ExitStack) -> None:
        check_name(options, [character.name, *character.layout.things])
        super().__init__(options, stack, f"{character.persona} {MANNER}", needs_judge=True)
        self._npc = npc = character.name
        player, mind = self._player, self._hosted.mind if self._hosted else None
        self._memoir = memoir = Memoir(options.memory, **self._memoir_options)
        stack.callback(lambda: submit(memoir.close()).result())
        self._load_judge()
        if character.role and submit(memoir.npc(npc).persona()).result() is None:
            submit(memoir.npc(npc).set_persona(character.role)).result()

        known, start = _latest(memoir, npc, player), datetime.now().astimezone()
        if known:
            # A piped chat's game time runs ahead of the clock.
            start = max(start, known[-1].at.astimezone() + timedelta(seconds=1))
        self._scene = scene = character.scene_with(player, memoir, start)
        self._machines = MemoirMind(character.config, mind, on_change=self.shown.changed)
        scene.set_mind(npc, self._machines)
        self._new_driver = partial(Driver, scene, options.record, mind, self._machines)
        self._driving = stack.enter_context(ExitStack())
        driver = self._driving.enter_context(self._new_driver())
        self._turns = Turns(driver, npc, player, self.shown)

        self.shown.note(
            f"You meet {npc}. {self._who_speaks()}", f"Memory: {without_password(options.memory)}"
        )
        if known:
            met = f"{known[-1].at.astimezone():%Y-%m-%d at %H:%M}"
            self.shown.note(f"{npc} remembers you from {met}. State: {self._state()}.")

    def _state(self) -> str:
        """From the memoir, which has it before the first tick."""
        chart, npc = config_of(self._machines), self._npc
        found = worker_of(self._memoir).post(lambda it: stored.standings(it, chart, npc)).result()
        return found[self._player].state if self._player in found else chart.initial

    def _standing(self) -> dict[str, Any]:
        return {"state": self._state()}

    def _farewell(self, figures: dict[str, Any]) -> str:
        return f"You leave {self._npc} in the state {figures['state']}."

    def _run_command(self, command: str, text: str, *, is_typed: bool) -> None:
        if (command, text) == ("/flee", ""):
            self._turns.flee()
        elif (command, text) == ("/forget", ""):
            self._forget()
        else:
            super()._run_command(command, text, is_typed=is_typed)

    def _forget(self) -> None:
        npc, player = self._npc, self._player
        submit(self._memoir.npc(npc).forget(player, purge=True)).result()
        self._turns.driver.tick()
        # A journal has every word so far, so it begins again from here.
        self._driving.close()
        self._turns.driver = self._driving.enter_context(self._new_driver())
        self.shown.note(f"{npc} has forgotten you. State: {self._state()}.")


def check_name(options: argparse.Namespace, taken: Iterable[str]) -> None:
    if not is_name(options.name):
        fix = f"give 1 to {LONGEST_NAME} visible characters, with no space at an end"
        options.usage_error(f"argument --name: {fix}")
    if loosely(options.name) in map(loosely, taken):
        options.usage_error(f"argument --name: {quote(options.name)} is taken")


def with_character(options: argparse.Namespace, character: Character, stack: ExitStack) -> Chat:
    options.name = PLAYER if options.name is None else options.name
    if options.memory is None:
        folder = user_data_path("enliven", appauthor=False, ensure_exists=True)
        options.memory = str(folder / "chat.db")
    keep_files_from_journal(options)
    return _CharacterChat(options, character, stack)


def keep_files_from_journal(options: argparse.Namespace) -> None:
    if not is_url(options.memory):
        keep_from_journal(options, options.memory, "memory")
    if Path(options.who).is_file():
        keep_from_journal(options, options.who, "config")


def chat(options: argparse.Namespace, begin: Callable[[ExitStack], Chat]) -> int:
    is_interrupted = False
    try:
        with ExitStack() as stack:
            session = begin(stack)
            try:
                session.run(is_typed=is_terminal() and not options.json)
            except KeyboardInterrupt:
                is_interrupted = True
            figures = session.figures()
    except (ImportError, MemoirError) as error:
        raise ValueError(str(error)) from None
    session.report(figures, as_json=options.json)
    if is_interrupted:
        raise KeyboardInterrupt
    return 0
