"""`Session`: the one place where a scene is changed, ticked, journalled and replayed.

A game's own loop, the command line, the server and each zone all drive a scene through one. A
journal is its records, each of which is JSON data:

    a command  `op` and `arguments`, and perhaps an idempotency key's `hash` and request's `mark`
    a tick     `tick`, and perhaps the async minds' `notes`, and the new number of `things`

Either may have the `states` that minds have changed, and the parts that `_scene.inputs` lists.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from enliven._errors import EventOverflowError
from enliven._minds.access import machines_skills
from enliven._protocol import commands
from enliven._protocol.commands import Command
from enliven._scene.events import HOOK, SceneEvents
from enliven._scene.inputs import LIVE, Inputs, Record, Recording, Replaying, plain
from enliven._scene.interface import Changes, Engine, Spec
from enliven._scene.layout import BeingEntry, Layout, Spot
from enliven._scene.records import NO_STATE, Actor
from enliven._session import handlers, keys
from enliven._session.keys import Owners
from enliven._session.minds import AnyMind, Minds, has_state, load_state, state_of
from enliven._session.state import GameState
from enliven._tables import Recipe
from enliven._vessel import VesselError
from enliven._world.envelope import SCENE
from enliven._world.vessels import UNOBSERVED

_T = TypeVar("_T")

MOST_EVENTS = 10_000_000
_MOST_FOR_A_HOOK = 1_000_000
"""With this many events waiting, a served game's hook is called though no tick has come."""


class Sink(Protocol):
    """Where a session's journal goes."""

    def append(self, record: Record, events: SceneEvents) -> None:
        """Takes what has happened already, and so must not lose it."""


class Replayed(NamedTuple):
    events: SceneEvents
    fits: bool
    """Whether the scene took all of the record's inputs just where they were recorded."""


class Session(GameState):
    """Applies commands and ticks to a scene, and tells its journal, its feed and its hook."""

    handlers = handlers.HANDLERS

    def __init__(self, engine: Engine, minds: Minds, kept: dict[str, Any] | None = None) -> None:
        super().__init__(engine, minds, kept)
        self.sink: Sink | None = None
        self.on_events: Callable[[Session, SceneEvents], None] | None = None
        self.scene: Any = None
        """The `Scene` by which the game's own code knows it."""
        self.on_replaced: Callable[[Session], None] | None = None
        """It is given the session that takes this one's place, when a server loads a snapshot."""
        self.is_in_hook = False
        self.needs_named_minds = False
        """Whether a mind must be one that a restart or another zone can make from its spec."""
        self.notes: list[dict[str, Any]] = []
        """What reached the async minds in the last tick, if their notes are being kept."""
        self.lock: AbstractContextManager[object] = nullcontext()
        """It is held while the scene changes, for a viewer that reads it from another thread."""
        self.after_tick: Callable[[float], None] | None = None
        """For a viewer. It is given the seconds that each tick took."""
        self.copying = asyncio.Lock()
        """It is held while the engine's records are written across ticks."""
        self._thread = threading.get_ident()
        self._hook_commands: list[Record] | None = None
        self._is_hook_due = False
        self.is_observed = False
        """Whether somebody takes a record of each command and tick."""
        self._is_halted = False
        engine.vessels.session, minds.definitions = self, engine.definitions
        transition = partial(self.perform, commands.Transition, engine.transition)
        engine.journal_transitions(transition, self._before_firing)
        engine.vessels.before_reuse = self._forget_past_events
        self._observe()

    def _before_firing(self) -> None:
        self._check_thread()
        with self._games_turn():
            self.settle()

    def _forget_past_events(self) -> None:
        """A client that resumed would read their ids with the new names."""
        self.engine.events.pull()
        self.feed.forget()

    def _observe(self) -> None:
        """Records cost time, so they are made only for somebody."""
        self.is_observed = self.is_served or self.is_watched or self.sink is not None
        self.engine.vessels.listener = self._on_world_change if self.is_observed else None
        self.engine.data.listener = self._on_data_change if self.is_observed else None
        if self.is_observed and not self.is_served:
            self.engine.record_space()

    def attach(self, sink: Sink | None) -> None:
        """It gets the records of all that happens from now on."""
        self.engine.changes()
        self.sink = sink
        self._observe()

    def watch(self, is_watched: bool) -> None:
        super().watch(is_watched)
        self._observe()

    def fill(self, layout: Layout, spots: Iterable[Spot], instead: Spec | None = None) -> None:
        """Lays out a new scene. `instead` replaces its minds, but for menaces' and players'.

        A being with a machine or a persona, and no mind, gets the one named `llm` if there is one.
        """

        def mind_of(entry: BeingEntry) -> tuple[AnyMind, Spec] | None:
            spec = entry.mind_spec("llm" in self.minds.own, instead)
            return None if spec is None else (self.minds.of(spec), spec)

        self.name, engine = layout.name, self.engine
        engine.definitions.warned = layout.warnings
        skills = [it for name, it in layout.skills.items() if name not in engine.own_skills]
        if skills or layout.minds:
            engine.using(Inputs(), engine.define, skills, layout.minds)
        engine.using(Inputs(), layout.fill, engine, spots, mind_of)
        engine.memory.send()

    def define(self, skills: Iterable[Recipe] = (), minds: Mapping[str, Any] | None = None) -> None:
        """Adds or replaces recipes and table minds, and takes the tables that the game has named.

        It also ends the loaded runs of skills that have changed. Nothing is done or journalled for
        what hasn't changed. A fault raises `VesselError`.
        """
        known = self.engine.definitions
        recipes, library = known.recipes(), known.library
        given: dict[str, Any] = {
            "interrupted": sorted(known.stale),
            "skills": {it.name: it.source for it in skills if it.source != recipes.get(it.name)},
            "minds": {name: it for name, it in (minds or {}).items() if it != library.get(name)},
            "named": {
                k: it for k, it in self.minds.named_tables().items() if it != known.named.get(k, 0)
            },
        }
        if any(given.values()):
            command = commands.Define.of(**given)
            self.perform(commands.Define, lambda **_: handlers.define(self, command), **given)

    def offer_for(self, minds: Iterable[object]) -> None:
        """Adds the optional skills that their machines name, in a way that a replay follows."""
        if new := [it.name for it in self.engine.definitions.lacking(machines_skills(minds))]:
            given = {"skills": {}, "minds": {}, "named": {}, "offered": new}
            self.perform(commands.Define, lambda **_: self.engine.offer(*new), **given)

    # Commands from the game's own code

    def perform(self, kind: type[Command], work: Callable[..., _T], /, **arguments: Any) -> _T:
        """Returns `work(**arguments)`, which must do what that command's handler does."""
        settles = kind not in (commands.Report, commands.EditData)
        if not self.is_observed:
            if settles:
                self.catch_up()
            return work(**arguments)
        self._check_thread()
        if self._is_replayed_code:
            return work(**arguments)
        arguments = plain(arguments)
        with self._games_turn():
            if settles:
                self.settle()
            return self._recorded(kind, arguments, partial(work, **arguments))

    def perform_with_key(
        self, work: Callable[[], _T], key: str, request: Record, owners: Owners
    ) -> _T:
        """Journals the commands that `work` gives and the key's answer as one record."""
        key, mark = keys.hashed(key), keys.fingerprint(commands.KeepAnswer.op, request, b"")
        with self._games_turn(more=(more := dict[str, Any]())):
            answer = work()
            more |= {"hash": key, "mark": mark, "answer": answer, "owners": list(owners)}
            self.keys.keep(key, mark, answer, owners)
        return answer

    @property
    def _is_replayed_code(self) -> bool:
        """Whether a skill, a rule or a handler is running, which a replay will run again."""
        inputs = self.engine.inputs
        return inputs is not LIVE and inputs.commands is None

    def _recorded(self, kind: type[Command], arguments: Record, work: Callable[[], _T]) -> _T:
        inputs, is_done = Recording(), False
        try:
            result, is_done = self.engine.using(inputs, work), True
            return result
        finally:
            # A command that fails has changed nothing, unless the game's space failed halfway.
            if is_done or inputs.has_space_raised:
                self._note({"op": kind.op, "arguments": arguments, **inputs.parts})

    def _on_world_change(self, method: str, *values: object) -> AbstractContextManager[object]:
        self._check_thread()
        return UNOBSERVED if self._is_replayed_code else self._world_change(method, values)

    @contextmanager
    def _world_change(self, method: str, values: tuple[object, ...]) -> Iterator[None]:
        with self._games_turn():
            yield
            arguments = {"method": method, "values": plain(values)}
            self._note({"op": commands.ChangeWorld.op, "arguments": arguments})

    def _on_data_change(self, work: Callable[[], None], path: object, drop: Any, put: Any) -> None:
        self.perform(commands.EditData, lambda **_: work(), path=path, drop=drop, put=put)

    def _check_thread(self) -> None:
        if self.is_served and threading.get_ident() != self._thread:
            raise RuntimeError("a served scene can be changed only on the server's event loop")

    def _note(self, record: Record) -> None:
        if (within := self.engine.inputs.commands) is not None:
            within.append(record)
        elif self._hook_commands is not None:
            self._hook_commands.append(record)
        else:
            self._finish(record, self.engine.changes())

    def _finish(self, record: Record, changes: Changes) -> None:
        self.publish(changes)
        if self.sink is not None:
            self.sink.append(record, changes.events)

    @contextmanager
    def _games_turn(
        self, *, took_events: bool = False, more: Mapping[str, Any] = {}
    ) -> Iterator[None]:
        """In a served game, its commands make one record, which goes before their memories.

        The record also gets whatever is in `more` by the end.
        """
        engine = self.engine
        if not self.is_served or self._hook_commands is not None or engine.inputs is not LIVE:
            with self.lock, engine.interrupts:
                yield
            return
        self._check_thread()
        if self._is_halted:
            raise RuntimeError(
                "the server has stopped or loaded a snapshot, so this can't be changed"
            )
        given = self._hook_commands = []
        with engine.memory.writer.holding():
            try:
                yield
            finally:
                self.settle()
                self._hook_commands = None
                inputs = Recording()
                engine.poll(inputs)
                parts = {**inputs.parts, **self._new_states(engine.actors.held), **more}
                if given or took_events or parts:
                    arguments = {"commands": given, "took_events": took_events}
                    record = {"op": commands.Hook.op, "arguments": arguments, **parts}
                    self._finish(record, engine.changes())

    def catch_up(self) -> None:
        """Has the scene forget whomever its memoir has forgotten since the last call."""
        waiting = self.engine.memory.forgotten
        while waiting and not self.engine.is_in_callback:
            given = dict(zip(("player", "npc", "purge"), waiting[0], strict=True))
            command = commands.Forgotten.of(**given, is_npc=self.has_npc(waiting[0][0]))
            with self._games_turn():
                if waiting:
                    work = partial(handlers.forgotten, self, command)
                    self._recorded(commands.Forgotten, command.stored()[0], work)
                    waiting.popleft()

    def settle(self) -> None:
        """Deals with what the game has done to bodies directly."""
        self.catch_up()
        if not self.is_observed:
            self.engine.settle()
        elif self.engine.using(inputs := Recording(), self.engine.settle):
            self._note({"op": commands.Settle.op, "arguments": {}, **inputs.parts})

    def check_outermost(self, what: str) -> None:
        if self.engine.is_in_callback:
            raise RuntimeError(f"a mind, skill, rule or space can't call {what}")
        if self.is_served:
            raise RuntimeError(f"the server runs this scene, so the game can't call {what}")

    # Commands from clients

    def apply(self, command: Command, record: Record, inputs: Inputs) -> Any:
        """Carries it out, publishes what came of it, and keeps its answer under its key."""
        engine, calls = self.engine, None
        try:
            answer = engine.using(inputs, self.handlers[command.op][1], self, command)
        finally:
            if self.is_served:
                engine.using(inputs, engine.settle)
                engine.memory.send()
                self.publish(changes := engine.changes())
                calls = changes.calls
                if self.on_events is None:
                    engine.events.take()
        if (key := keys.key_in(record)) is not None:
            own = (it for it in calls or () if it.result == answer)
            owners = [Owners(it.name, it.concerns) for it in own] or [self._owners(command, answer)]
            self.keys.keep(key, record["mark"], answer, owners[-1])
        return answer

    def _owners(self, command: Command, answer: Any) -> Owners:
        if isinstance(command, commands.KeepAnswer):
            return Owners(*command.owners)
        if isinstance(command, commands.Spawn | commands.Update):
            partner = answer.get("partner")
            return Owners(answer["name"], [partner] if partner in self.engine.players else ())
        given = vars(command)
        being, about = given.get("being", given.get("holder")), given.get("about")
        return Owners(being if isinstance(being, str) else None, [about] if about else ())

    # Ticks

    def advance(self, ticks: int, *, events: bool = True) -> SceneEvents:
        """For a game's own loop. Returns every event since the last call."""
        engine, log = self.engine, self.engine.events
        reader = None if self.on_events is None else HOOK
        with engine.interrupts:
            try:
                if ticks and self.is_observed:
                    self.catch_up()  # Each tick settles the scene itself.
                else:
                    with self.lock:
                        self.settle()
                for _ in range(ticks):
                    if events and ticks > 1 and log.size > MOST_EVENTS + 40 * len(engine.world):
                        fix = "advance(0) returns them, and events=False collects none"
                        raise EventOverflowError(f"too many events are undelivered: {fix}")
                    engine.memory.keep_up()
                    if engine.interrupts.waiting:
                        engine.interrupts.deliver()
                    self.tick() if self.is_observed else engine.step()
                    if self.on_events is not None:
                        self._give_hook(log.unread(HOOK))
                    if not events:
                        log.discard(reader)
            finally:
                engine.memory.send()
        if not events:
            log.discard(reader)
        return log.take(reader)

    def tick(self) -> None:
        """One tick, into the journal and the feed. A server then sends its minds' requests."""
        engine, minds = self.engine, self.engine.async_minds
        with self.lock:
            began, things, inputs = time.perf_counter(), len(engine.things), Recording()
            polls = self.is_watched or self.is_served
            changes = engine.tick(inputs, polls=polls, sends=not self.is_served)
            record = {"tick": engine.core.tick(), **inputs.parts}
            if minds.notes is not None:
                self.notes, minds.notes = minds.notes, []
                record |= {"notes": self.notes} if self.notes else {}
            if self.is_served:
                record |= self._new_states(changes.asked)
                if len(engine.things) != things:  # No event tells of a thing that a rule has made.
                    record["things"] = len(engine.things)
            self._finish(record, changes)
            if self.after_tick is not None:
                self.after_tick(time.perf_counter() - began)

    def _give_hook(self, events: SceneEvents) -> None:
        assert self.on_events is not None
        self.is_in_hook = True
        try:
            self.engine.guarded(self.on_events, self, events)
        finally:
            self.is_in_hook = False
        with self.lock:
            self.settle()

    def run_hook(self, *, after_tick: bool) -> None:
        """For a served game: gives its hook the events so far, after a tick or if they are many."""
        self._is_hook_due, log = False, self.engine.events
        if self.on_events is None:
            log.take()
        elif after_tick or log.size > _MOST_FOR_A_HOOK:
            with self._games_turn(took_events=not after_tick):
                self._give_hook(log.take())

    # Replays

    def replay(self, record: Record, blob: bytes = b"") -> Replayed:
        """Applies a journal's record. No mind, memoir, hook or space of the game's is asked.

        Raises `LookupError`, `TypeError` or `ValueError` if the record has the wrong shape.
        """
        engine = self.engine
        inputs = Replaying(record, self._reapply)
        # A served game's hook took the events after each tick, whether or not it gave commands.
        if self._is_hook_due or record.get("arguments", {}).get("took_events"):
            engine.events.take()
        self._is_hook_due = self.is_served and "tick" in record
        if "tick" in record:
            changes = engine.tick(inputs, polls="positions" in record)
        else:
            command = self._command(record, blob)
            # A server writes a command before it tries it, so it may have failed then too.
            with suppress(Exception):
                if isinstance(command, commands.Hook):
                    for it in command.commands:
                        self._reapply(it)
                    if (key := keys.key_in(record)) is not None:
                        owners = Owners(*record["owners"])
                        self.keys.keep(key, record["mark"], record["answer"], owners)
                    engine.poll(inputs)
                else:
                    self.apply(command, record, inputs)
            changes = engine.changes()
        for name, state in record.get("states", {}).items():
            if name in engine.actors.held:
                engine.actors[name].mind_state = state
        self.publish(changes)
        engine.memory.send()
        things = len(engine.things)
        return Replayed(
            changes.events, inputs.is_used_up and record.get("things", things) == things
        )

    def _command(self, record: Record, blob: bytes = b"") -> Command:
        kind = commands.Hook if record["op"] == commands.Hook.op else self.handlers[record["op"]][0]
        return kind.of(**record["arguments"], **({"blob": blob} if blob else {}))

    def _reapply(self, record: Record) -> None:
        """A command inside another record. If it fails, that record's check will tell."""
        with suppress(Exception):
            command = self._command(record)
            handler = self.handlers[command.op][1]
            self.engine.using(Replaying(record, self._reapply), handler, self, command)

    def end_replay(
        self, controllers: dict[str, Any], skills: Sequence[Recipe], minds: Mapping[str, Any]
    ) -> None:
        """Gives a served game its minds back, and its hook the tick that a crash cut it off from.

        `controllers` are of use only in the very scene that they were saved with. `skills` are
        the recipes of the game's code, which may have changed since. `minds` are those of its
        file, which are taken now only if the saved ones don't fit those recipes.
        """
        self.minds.replays, engine = False, self.engine
        converted = self.converted_minds()
        self.offer_for(self.minds.own.values())
        for name, actor in list(engine.actors.held.items()):
            if actor.mind is not None and (spec := actor.mind_spec) and name not in converted:
                mind = self.minds.after_restart(spec, engine)
                engine.guarded(
                    load_state, engine.attach_mind(name, mind, spec, controllers.get(name))
                )
        # One record has them all, so that a crash can't come between.
        with self._games_turn() if converted else nullcontext():
            try:
                self.define(skills)
            except VesselError:
                self.define(skills, minds)
            for name, spec in converted.items():
                command = commands.SetMind.of(being=name, spec=spec)
                work = partial(handlers.set_mind, self, command)
                self._recorded(commands.SetMind, command.stored()[0], work)
        if self._is_hook_due and not self.is_outdated:
            self.run_hook(after_tick=True)

    def converted_minds(self) -> dict[str, Spec]:
        """By being, the game's minds that were code and are now tables, or the other way round.

        A replay reruns only tables, so the journal must say when each changed.
        """
        before, now = self.engine.definitions.named, self.minds.named_tables()
        kinds = {it for it in before.keys() & now if (before[it] is None) != (now[it] is None)}
        specs = ((name, it.mind_spec) for name, it in self.engine.actors.items()) if kinds else ()
        return {
            name: it for name, it in specs if it and it["kind"] in kinds and not it.get("machine")
        }

    # Saving

    def mind_states(self, beings: Iterable[str]) -> dict[str, Any]:
        """What their minds save. A server goes on if one raises, and a game's own loop is told."""
        states: dict[str, Any] = {}

        def save_state(name: str) -> None:
            if (it := state_of(self.engine.actors[name])) is not NO_STATE:
                states[name] = it

        for name in beings:
            self.engine.guarded(save_state, name) if self.is_served else save_state(name)
        return states

    def _new_states(self, beings: Iterable[str]) -> Record:
        """A record's `states`: what their minds would save, if it is new to the journal."""
        states: Record = {}
        actors, is_wanted = self.engine.actors.held, self.minds.have_state and self.sink is not None

        def compare(actor: Actor) -> None:
            if (state := state_of(actor, known=actor.journalled_state)) != actor.journalled_state:
                states[actor.name] = actor.journalled_state = state

        for name in beings if is_wanted else ():
            if name in actors and has_state(actors[name].mind):
                self.engine.guarded(compare, actors[name])
        return {"states": states} if states else {}

    def capture(
        self, answers: dict[int, Any] | None = None, checkpoint: str | None = None
    ) -> tuple[bytes, bytes]:
        """For an envelope. It waits for nothing, and by default queries under way find nothing."""
        world, data = self.capture_data(answers, checkpoint)
        return world, b"\0".join([data, self.engine.native.save()])

    def capture_data(
        self,
        answers: dict[int, Any] | None = None,
        checkpoint: str | None = None,
        *,
        with_specs: bool = False,
    ) -> tuple[bytes, bytes]:
        """As `capture`, without the engine's records, which can be written across several ticks.

        With the specs of its minds, any server can load it.
        """
        engine, built_ins = self.engine, with_specs or not self.is_served
        describe = partial(self.minds.described, built_ins=built_ins)
        minds = {name: it.mind for name, it in engine.actors.held.items() if it.mind is not None}
        described = {id(it): describe(it) for it in {id(it): it for it in minds.values()}.values()}
        saved: dict[str, Any] = {"minds": {name: described[id(it)] for name, it in minds.items()}}
        if with_specs and minds:
            saved["specs"] = {name: engine.actors[name].mind_spec for name in minds}
        if states := self.mind_states(minds):
            saved["mind_states"] = states
        for name in states:  # A replay may begin at this snapshot, or at an earlier one.
            engine.actors[name].journalled_state = NO_STATE
        answers = dict.fromkeys(engine.memory.queries) if answers is None else answers
        return engine.capture_data(saved, answers, checkpoint)

    def snapshot(self, *, checkpoints: bool = True) -> bytes:
        """For a game's own loop: with its own memoir, or else a checkpoint in the game's."""
        engine, memory = self.engine, self.engine.memory
        with self.lock:
            with engine.interrupts:
                self.catch_up()
                engine.follow_purges(self.catch_up)
            mark = memory.save() if checkpoints or not memory.given else None
            answers = {run: memory.answer(run) for run in memory.queries}
            parts = self.capture(answers, mark if isinstance(mark, str) else None)
        return SCENE.pack(*parts, mark if isinstance(mark, bytes) else b"")

    def pack(self, name: str) -> bytes:
        """A being as bytes. It changes nothing."""
        actor = self.engine.actor(name)
        mind = self.minds.described(actor.mind, actor.mind_spec, built_ins=not self.is_served)
        saved: dict[str, Any] = {"mind": mind}
        for state in self.mind_states([name]).values():
            saved["mind_state"] = state
        return self.engine.pack(name, saved, with_purges=not self.is_served)

    def attach_minds(self, minds: dict[str, AnyMind], controllers: dict[str, Any]) -> None:
        """After a restore, by being."""
        for name, mind in minds.items():
            spec = self.minds.spec_of(mind)
            load_state(self.engine.attach_mind(name, mind, spec, controllers.get(name)))

    def halt(self) -> None:
        """Voids the models' requests that have yet to leave, which nothing would count."""
        self._is_halted = True
        for actor in self.engine.actors.held.values():
            if actor.controller is not None:
                actor.controller.halt()
