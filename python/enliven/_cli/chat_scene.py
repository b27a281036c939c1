"""`enliven chat` in a scene: the player walks between its NPCs, and picks things up."""

import argparse
import math
from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from enliven._cli.chat_session import (
    MANNER,
    PLAYER,
    Chat,
    Transcript,
    Turns,
    check_name,
    keep_files_from_journal,
)
from enliven._cli.driver import Driver, between_ticks
from enliven._cli.options import keep_from_journal
from enliven._cli.story import Story
from enliven._fsm.machine import Decision
from enliven._game.game import resumed, started
from enliven._game.scene import Scene, scene_of, session_of
from enliven._memory.stores.location import is_url
from enliven._minds.access import machines_of, set_on_change
from enliven._minds.builtin import RandomMind
from enliven._minds.fsm.mind import MemoirMind
from enliven._scene.layout import BeingEntry, Layout
from enliven._session.minds import machine_set
from enliven._session.session import Session
from enliven._session.setup import Setup
from enliven._skills.arguments import loosely
from enliven._storage.folder import replace_file
from enliven._util.background import submit
from enliven._util.text import quote, suggest
from enliven._vessel import Vessel

_LONGEST_WALK = 600
"""In game seconds."""
_MOST_NAMED = 20


def _with_player(layout: Layout, options: argparse.Namespace) -> Layout:
    """Sets `options.name` to one of the scene's players, or to a new one beside its first NPC."""
    players = [name for name, it in layout.beings.items() if it.player]
    if len(players) == len(layout.beings):
        raise ValueError("the scene has nobody to talk to: add a being with a persona or a machine")
    if options.name is None:
        options.name = players[0] if players else PLAYER
    if options.name in players:
        return layout
    if players:
        cause = f"the scene has no player {quote(options.name)}"
        options.usage_error(f"argument --name: {cause}. {suggest(options.name, players)}")
    check_name(options, [*layout.beings, *layout.things])
    new = BeingEntry(Vessel.load("humanoid"), next(iter(layout.beings.values())).at, player=True)
    return replace(layout, beings=layout.beings | {options.name: new})


class _Save:
    """The scene, in a file beside its memoir. So coins and things last as long as memories do."""

    def __init__(self, options: argparse.Namespace) -> None:
        if is_url(options.memory):
            options.usage_error("argument --memory: a scene is saved beside it, so give a file")
        self.path = Path(f"{options.memory}.{Path(options.who).stem}.save")
        keep_from_journal(options, self.path, "save")
        has_both = Path(options.memory).exists() and self.path.exists()
        self._last = self.path.read_bytes() if has_both else None

    def open(self, setup: Setup) -> Session:
        """The beings get the minds that a new game would have, as `--mind` may have changed."""
        if self._last is None:
            return started(setup)
        patch, stand_in = setup.patch(), {"llm": RandomMind()}
        session = resumed(replace(setup, minds={**stand_in, **setup.minds}), self._last, patch)
        engine = session.engine
        for name, it in (patch.entries or {}).items():
            if name in engine.actors and engine.actors[name].mind_spec != (spec := it.get("spec")):
                engine.set_mind(name, spec and session.minds.of(spec), spec)
        return session

    def write(self, scene: Scene) -> None:
        last, self._last = self._last, scene.snapshot()
        replace_file(self.path, [self._last])
        if checkpoint := last and Scene.checkpoint_of(last):
            submit(scene.memoir.release(checkpoint)).result()


def _counted(things: Collection[tuple[str, int]]) -> str:
    return ", ".join(f"{kind} x{count}" if count > 1 else kind for kind, count in things)


class _Walk(Turns):
    """The turns of a player who goes from one NPC to another on foot."""

    def __init__(self, driver: Driver, npc: str, player: str, shown: Transcript) -> None:
        super().__init__(driver, npc, player, shown)
        self.turn_to(npc)

    def turn_to(self, npc: str) -> None:
        self.npc, self._story = npc, Story(session_of(self._scene).engine, [npc])

    @property
    def is_over(self) -> bool:
        return self._scene[self._player].state == "dead"

    def use(self, skill: str, arguments: dict[str, Any]) -> bool:
        """Plays until the player's skill ends. Returns whether it was done."""
        scene = self._scene
        call = f"{skill} at {scene.world.tick}"
        result = scene.call(self._player, skill, arguments, call_id=call)
        if not result["accepted"]:
            self._shown.note(result["message"])
            return False
        with between_ticks() as pressed:
            for _ in range(_LONGEST_WALK * scene.world.tick_rate):
                for end in (it for it in self._step(pressed)[1] if it.call_id == call):
                    if end.cause != "done":
                        self._shown.note((end.result or {}).get("message", "You stop."))
                    return end.cause == "done"
                if pressed:
                    break
        if pressed:
            raise KeyboardInterrupt
        self._shown.note("You are still on your way.")
        return False

    def go(self, name: str) -> bool:
        """Even to somebody out of sight, since the player can ask the way."""
        scene, apart = self._scene, self._scene.rules.talking_distance
        if self.distance(name) > scene.rules.sight / 2:
            here, there = scene.position(self._player), scene.position(name)
            # It stops short, unless there may be a wall there.
            share = 1 if scene.map else 1 - 0.6 * apart / self.distance(name)
            place = [a + (b - a) * share for a, b in zip(here, there, strict=True)]
            if not self.use("moveTo", {"target": place}):
                return False
        if self.distance(name) <= apart:
            return True
        if name in scene.things:
            return self.use("moveTo", {"target": name})
        return self.use("approach", {"targetId": name})

    def distance(self, name: str) -> float:
        return math.dist(self._scene.position(name), self._scene.position(self._player))

    def _approach(self) -> None:
        if self.distance(self.npc) > self._scene.rules.talking_distance:
            self._shown.happened(f"You walk up to {self.npc}.")
            self.go(self.npc)
        self._wake()


class SceneChat(Chat):
    """A chat in a scene file's scene, whose beings have the minds that the file gives them."""

    commands: ClassVar[dict[str, str]] = {
        "/go": "walk to somebody or somewhere, such as /go mill",
        "/look": "who and what is here, and what you carry",
        "/take": "pick something up, such as /take apple",
        **{name: it for name, it in Chat.commands.items() if name not in ("/flee", "/forget")},
    }
    _turns: _Walk

    def __init__(self, options: argparse.Namespace, layout: Layout, stack: ExitStack) -> None:
        options.memory = ":memory:" if options.memory is None else options.memory
        keep_files_from_journal(options)
        save = None if options.memory == ":memory:" else _Save(options)
        layout = _with_player(layout, options)
        machines = [it.machine for it in layout.beings.values() if it.machine]
        needs_judge = any(machine_set(it).needs_judge for it in machines)
        super().__init__(options, stack, MANNER, needs_judge=needs_judge)
        llm = self._hosted.mind if self._hosted else None
        setup = Setup(
            layout=layout,
            minds={"llm": llm} if llm else {},
            mind={"kind": "llm"} if llm else None,
            memoir=None if options.memory == ":memory:" else options.memory,
            memoir_options=self._memoir_options,
        )
        self._scene = scene = scene_of(save.open(setup) if save else started(setup))
        self._memoir = memoir = scene.memoir
        stack.callback(lambda: submit(memoir.close()).result())
        if save is not None:
            save.write(scene)
            stack.push(lambda error, *_: self._save(save, error))
        self._load_judge()
        people = (name for name, it in layout.beings.items() if not it.player)
        self._npcs = [it for it in people if it in scene]
        minds = [it for it in map(scene.mind, self._npcs) if isinstance(it, MemoirMind)]
        for mind in minds:
            set_on_change(mind, self._changed)
        judged = next((it for it in minds if machines_of(it).needs_judge), None)
        driver = stack.enter_context(Driver(scene, options.record, llm, judged))
        self._turns = _Walk(driver, self._npcs[0], self._player, self.shown)
        self._turns.turn_to(min(self._npcs, key=self._turns.distance))
        self.shown.note(self._who_speaks())
        if save is not None:
            self.shown.note(f"The game is saved in {options.memory} and {save.path}.")
        self._look()

    def _save(self, save: _Save, error: object) -> None:
        """After a death or an error, the next chat goes back to the start of this one."""
        if error is None and not self._turns.is_over:
            save.write(self._scene)

    def _changed(self, npc: str, player: str, it: Decision) -> None:
        if player != self._player:
            return
        mind = self._scene.mind(npc)
        if it.quest is None and it.previous == it.state:
            values = ", ".join(f"{k} {n:g}" for k, n in mind.variables(npc, player).items())
            text = f"{npc}: {it.condition}" + f", so {values}" * bool(values)
            self.shown.add("stay", [f"  [{text}]"], who=npc, condition=it.condition)
        else:
            self.shown.changed(f"quest {it.quest}" if it.quest else npc, player, it)
        if it.takes:
            self.shown.happened(f"You give {npc}: {_counted(it.takes.items())}.")
        if it.gives:
            self.shown.happened(f"{npc} gives you: {_counted(it.gives.items())}.")

    def _carried(self) -> Counter[str]:
        counts = Counter[str]()
        for it in self._scene.observe(self._player).inventory:
            counts[it.kind] += it.stack
        return counts

    def _known(self) -> list[str]:
        """Where the player can go, nearest first: to any NPC or landmark, or a thing in sight."""
        scene = self._scene
        marks = [name for name, it in scene.things.items() if it.traits.landmark and not it.holder]
        seen = [it.id for it in scene.observe(self._player).things]
        present = filter(set(scene.beings).__contains__, self._npcs)
        return sorted(dict.fromkeys([*present, *marks, *seen]), key=self._turns.distance)

    def _look(self) -> None:
        scene, known = self._scene, self._known()[:_MOST_NAMED]
        near = [it for it in known if self._turns.distance(it) <= scene.rules.earshot]
        lines = []
        for name in near:
            if name not in scene.things:
                lines.append(f"{name} is here.")
                continue
            kind = scene.things[name].traits
            words = [f"{name}:", kind.description or "It is here."]
            lines.append(" ".join(words + [f"(/take {name})"] * kind.portable))
        if far := [it for it in known if it not in near]:
            lines.append(f"You can /go to: {', '.join(far)}.")
        lines.append(f"You carry: {_counted(self._carried().items()) or 'nothing'}.")
        self.shown.note(*(f"  {it}" for it in lines))

    def _named(self, text: str, names: list[str]) -> str | None:
        """Takes "to the Mill" for `mill`, and a kind for the nearest thing of it."""
        things, words = self._scene.things, text.rstrip(".!").split()
        while words:
            wanted = loosely(" ".join(words))
            for name in names:
                if wanted in (loosely(name), name in things and loosely(things[name].kind)):
                    return name
            words = words[1:] if words[0].lower() in ("to", "the", "a", "an") else []
        self.shown.note(f"You know of no {quote(text)} here. {suggest(text, names) or ''}".strip())
        return None

    def _go(self, name: str) -> None:
        turns = self._turns
        self.shown.happened(f"You walk to {name if name in self._npcs else f'the {name}'}.")
        nearest = min(
            filter(self._npcs.__contains__, self._known()),
            key=lambda it: math.dist(self._scene.position(it), self._scene.position(name)),
            default=turns.npc,
        )
        turns.turn_to(name if name in self._npcs else nearest)
        if turns.go(name):
            self._look()
            turns.wait()

    def _take(self, name: str) -> None:
        if self._turns.use("pickUp", {"targetId": name}):
            self.shown.happened(f"You take the {name}.")

    def _run_command(self, command: str, text: str, *, is_typed: bool) -> None:
        if command == "/look":
            self._look()
        elif command in ("/give", "/pay", "/show"):
            self.shown.note(f"There is no {command}. Say it instead, as in: Here is your key.")
        elif command not in ("/go", "/take"):
            super()._run_command(command, text, is_typed=is_typed)
        elif not text:
            self.shown.note(f"{command} needs a name. /look lists them.")
        elif command == "/go":
            if name := self._named(text, self._known()):
                self._go(name)
        elif name := self._named(text, [it.id for it in self._scene.observe(self._player).things]):
            self._take(name)

    def _prompt(self) -> str:
        return f"{self._player}, to {self._turns.npc}> "

    def _standing(self) -> dict[str, Any]:
        states, quests = dict[str, str](), dict[str, str]()
        for npc in filter(set(self._scene.beings).__contains__, self._npcs):
            if isinstance(mind := self._scene.mind(npc), MemoirMind):
                if (machines := machines_of(mind)).own:
                    states[npc] = mind.state(npc, self._player)
                quests |= {it: mind.quest(it, self._player) for it in machines.quests}
        return {"states": states, "quests": quests, "carries": self._carried()}

    def _farewell(self, figures: dict[str, Any]) -> str:
        quests = (f" The quest {k} is in the state {it}." for k, it in figures["quests"].items())
        return f"You leave.{''.join(quests)}"
