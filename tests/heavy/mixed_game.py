"""A game in which every feature is used at random, and which checks itself after each action.

It has a walled town and an open field. With an odd seed they share a memoir that has a judge. With
an even seed each has its own, and the game fires the machines' conditions.
"""

import hashlib
import json
import random
import re
from collections import Counter
from contextlib import ExitStack, suppress

from memories import on_disk
from stagehand import any_value

from enliven import Map, Memoir, ProviderError, Scene, Vessel, World, submit
from enliven._providers.base import Failure
from enliven._world.envelope import SCENE
from enliven.minds import LlmMind, MemoirMind, RandomMind, ScriptedModel, UtilityMind
from enliven.scenes import Kind, Rules

DAY = 9000
"""The seconds that a game day takes."""
ACTIONS = {
    **{"call": 24, "meddle": 8, "spawn": 8, "despawn": 1, "stock": 4, "crowd": 2, "reload": 1},
    **{"travel": 2, "restore": 1, "build": 3, "afflict": 3, "organise": 2, "trade": 5},
    **{"talk": 8, "write_lore": 1, "purge": 1},
}
NAMES = ["ann", "bob", "cy", "di", "pat", "wolf"]
GUEST, GUESTS_WORD = "wilhelmina", "xqz"
"""The player who is purged, and a word in all that they say, which the models repeat."""
PLAYERS = ["pat", GUEST]
FORBIDDEN, LORE = "heron", "two coppers"
CONSERVED = ("coin", "rock", "locket")
MOST_ITEMS, MOST_MEMORIES = 8, 5

ROWS = ["......#.....", "......D.....", "......#.....", "..##D####D#.", *["." * 12] * 4]
DOORS = [(6.5, 1.5), (4.5, 3.5), (9.5, 3.5)]
FACTIONS = {"watch": {}, "bandits": {"fights": False}}
SCHEDULES = [
    [{"at": "06:00", "patrol": ["well", "bush"]}, {"at": "09:00", "go": "well", "do": "sleep"}],
    [{"at": "05:00", "go": "bush", "do": "sit"}, {"at": "12:00", "go": [9.5, 1.5]}],
    None,
]
EFFECTS = {
    "poison": {"duration": "20s", "rates": {"health": -1}, "stacks": 3},
    "haste": {"duration": "60s", "speed": 1.5},
    "stun": {"duration": "5s", "blocks": "all"},
}
VESSELS = [
    Vessel.load(
        {"extends": "person", "name": "variant", "effects": EFFECTS, "states": it}, warn=False
    )
    for it in ({}, {"dance": {"duration": "3s"}}, {"walk": {"speed": 0.7}, "dance": {}})
]
WORDS = {"player_pays": "gold", "player_offers_help": "help", "player_returns_it": "locket"}
"""What makes each condition true."""


def machines(*, is_judged):
    """A witness who sells a secret, and a quest that starts again."""
    source = {} if is_judged else {"from": []}
    pays = {"to": "paid", "takes": {"coin": 2}, "adds": {"trust": 1}} | source
    witness = {
        "initialState": "wary",
        "variables": {"trust": 0},
        "never_says": [FORBIDDEN],
        "greets": True,
        "states": {
            "wary": {"lines": "Pay first, $player.", "transitions": {"player_pays": pays}},
            "paid": {
                "knows": "Odo was at the mill.",
                "do": {"skill": "gesture", "type": "bow"},
                "transitions": {
                    "regrets": {"to": "wary", "after": "1m"},
                    "refunds": {"to": "wary", "when": "trust > 2", "sets": {"trust": 0}},
                },
            },
        },
    }
    returns = {"to": "found", "takes": {"locket": 1}, "gives": {"coin": 1}} | source
    quest = {
        "quest": "locket",
        "initialState": "lost",
        "states": {
            "lost": {"transitions": {"player_offers_help": {"to": "sought"} | source}},
            "sought": {"lines": "Any luck?", "transitions": {"player_returns_it": returns}},
            "found": {"transitions": {"loses_it": {"to": "lost", "after": "2m"}}},
        },
    }
    return witness, quest


def judge(question):
    return {
        name: it
        for name in question.conditions
        for it in question.memories
        if WORDS[name] in it.text
    }


def wait_for(coroutine):
    return submit(coroutine).result(60)


class MixedGame(ExitStack):
    """One tick is one second. Each NPC has its own `LlmMind`, since two requests that are in
    flight together would reach a shared circuit breaker in either order."""

    def __init__(self, seed, path):
        super().__init__()
        self.seed, self.rng, self.path = seed, random.Random(seed), path
        self.counts, self.open, self.crowds = Counter(), set(), [[], []]
        self.seconds = 0
        self.stocks, self.story = Counter(), hashlib.sha256()
        self.memoir = Memoir(path, judge=judge, cap=MOST_MEMORIES) if seed % 2 else None
        if self.memoir:
            self.callback(lambda: wait_for(self.memoir.close()))
        self.llms = {
            it: self.enter_context(LlmMind(ScriptedModel(self._answer))) for it in ("ann", "bob")
        }
        self.minds = self._new_minds()
        options = {
            "rules": Rules(idle=30),
            "memoir": self.memoir,
            "day": DAY,
            "factions": FACTIONS,
            "kinds": {"locket": Kind(portable=True)},
        }
        self.scenes = [
            Scene(World(1, seed), map=Map.from_rows(ROWS), **options),
            Scene(World(1, seed + 1), **options),
        ]
        for scene in self.scenes:
            scene.world.spawn(VESSELS[0]).despawn()
            scene.place("well", "well", (2.5, 1.5))
            scene.place("berry_bush", "bush", (9.5, 6.5))
            self._place(scene, "coin", position=(0.5, 0.5))
        for _ in [*NAMES, GUEST]:
            self.spawn(self.scenes[0])
        self.write_lore(self.scenes[0])
        self.tools = self.scenes[0].tools("ann")

    def _new_minds(self):
        witness, quest = machines(is_judged=bool(self.memoir))
        return self.llms | {
            "ann": MemoirMind([witness, quest], self.llms["ann"], on_change=self._changed),
            "di": MemoirMind([witness, quest], UtilityMind(), on_change=self._changed),
        }

    def _answer(self, prompt):
        rng = random.Random(f"{self.seed} {prompt}")
        self.counts["prompt with lore"] += LORE in prompt
        match rng.choices(range(4), [12, 3, 1, 1])[0]:
            case 0:
                echo = f"You said {GUESTS_WORD}." * (GUESTS_WORD in prompt)
                line = rng.choice(
                    ["[happy] Well met.", f"It is {FORBIDDEN}.", "<think>No</think>Hm."]
                )
                calls = [self._any_call(rng, ["well", "bush"]) for _ in range(rng.randint(1, 3))]
                return [f"{line} {echo}", *calls]
            case 1:
                return ProviderError("scripted", rng.choice(list(Failure)), retry_after=2)
            case 2:
                return "I would rather not."
        return rng.choice([("fly", {}), ("rest", '{"durationSec":'), ("eat", {"targetId": 7})])

    def _changed(self, npc, player, decision):
        self.counts["quest step" if decision.quest else "transition"] += 1
        self.counts["payment"] += bool(decision.takes)

    def _any_call(self, rng, things):
        tool = rng.choice(self.tools)
        fields, required = tool["parameters"]["properties"], tool["parameters"].get("required", ())
        # A note under each new thing's name would be growth that the game had asked for.
        things = [] if tool["name"] == "remember" else things
        wanted = [it for it in fields if it in required or rng.random() < 0.4]
        return tool["name"], {
            it: any_value(rng, fields[it], [1, 5, 60], [*NAMES, *things]) for it in wanted
        }

    def _mind(self, name):
        if name in self.minds or name in PLAYERS:
            return self.minds.get(name)
        return RandomMind() if name == "cy" else UtilityMind()

    def _spot(self, scene):
        while True:
            x, y = self.rng.uniform(0.1, 11.9), self.rng.uniform(0.1, 7.9)
            if scene is not self.scenes[0] or scene.tile(int(x), int(y)) == "floor":
                return x, y

    def _some(self, scene, count=1, among=None):
        """That many of its beings, or none."""
        names = [it for it in scene.beings if among is None or it in among]
        return self.rng.sample(names, count) if len(names) >= count else []

    def _place(self, scene, kind, count=1, **options):
        """Raises `ValueError` if the holder is dead or has no room."""
        name = scene.place(kind, count=count, **options)
        self.stocks[kind] += count
        return name

    def _begin(self, scene, name, skill, arguments):
        self.counts["call id"] += 1
        if scene.call(name, skill, arguments, id := f"mine-{self.counts['call id']}!")["accepted"]:
            self.open.add(id)

    def call(self, scene):
        for name in self._some(scene):
            self._begin(scene, name, *self._any_call(self.rng, list(scene.things)))

    def meddle(self, scene):
        for name in scene.beings:
            being = scene[name]
            if being.state == "dead":
                self.counts["death"] += 1
                being.despawn()
            elif self.rng.random() < 0.3:
                being.force(self.rng.choice(["hit", "idle"]))
                being.needs[self.rng.choice(list(being.needs))] = self.rng.choice([0, 30, 100])
                scene.notify(name, "A bang.", self.rng.random())
                scene.move(name, self._spot(scene))

    def spawn(self, scene):
        absent = [it for it in [*NAMES, GUEST] if all(it not in other for other in self.scenes)]
        for name in absent[:1]:
            vessel = "wolf" if name == "wolf" else scene.world.vessels[0]
            scene.spawn(
                vessel, name, self._spot(scene), player=name in PLAYERS, menace=name == "wolf"
            )
            scene.set_mind(name, self._mind(name))
            self._place(scene, "coin", 9, holder=name)

    def despawn(self, scene):
        for name in self._some(scene):
            scene.remove(name)

    def stock(self, scene):
        portable = [(name, it) for name, it in scene.things.items() if it.traits.portable]
        for name, it in portable[:-MOST_ITEMS]:
            scene.remove(name)
            self.stocks[it.kind] -= it.count
        kind = self.rng.choice(["apple", "rock", "potion"])
        owner = self.rng.choice([None, "watch", *self._some(scene)])
        self._place(scene, kind, self.rng.randint(1, 3), position=self._spot(scene), owner=owner)

    def crowd(self, scene):
        world, place = scene.world, self.scenes.index(scene)
        old, count = self.crowds[place], self.rng.randrange(20)
        world.despawn_many(list(map(int, old)) or world.ids()[:0])
        self.crowds[place] = world.spawn_many(world.vessels[0], count)
        assert not any(it in world for it in old)

    def reload(self, scene):
        scene.world.reload(self.rng.choice(VESSELS))

    def travel(self, scene):
        other = self.scenes[1 - self.scenes.index(scene)]
        for name in self._some(scene):
            self.advance(scene, 0)
            needs, carried = dict(scene[name].needs), len(scene.inventory(name))
            parcel = scene.export_being(name)
            being = other.import_being(parcel, position=self._spot(other), mind=self._mind(name))
            assert name not in scene
            assert (dict(being.needs), len(other.inventory(name))) == (needs, carried)

    def restore(self, scene):
        """The town lives throughout, or a restore would hide a leak."""
        if self.memoir:  # A restore takes the memoir back, so the old scene can't go on.
            scene = self.scenes[1]
        saved, digest = scene.snapshot(), scene.digest()
        # `fire` goes to the scene that was last given the mind, so the town's copy gets its own.
        minds = self.minds if scene is self.scenes[1] else self._new_minds()
        minds = {name: it for name, it in minds.items() if name in scene}
        restored = Scene.restore(saved, memoir=self.memoir, minds=minds)
        assert restored.digest() == digest
        self._release(saved)
        if scene is self.scenes[1]:
            self.scenes[1] = restored

    def _release(self, snapshot):
        if self.memoir:
            wait_for(self.memoir.release(Scene.checkpoint_of(snapshot)))

    def snapshots(self):
        for it in (saved := [it.snapshot() for it in self.scenes]):
            self._release(it)
        return saved

    def build(self, _):
        town, rng = self.scenes[0], self.rng
        town.set_door(rng.choice(DOORS), rng.choice(["open", "closed", "locked"]))
        town.set_tile(rng.randrange(12), 5, rng.choice(["wall", "floor", "floor"]))

    def afflict(self, scene):
        for name in self._some(scene, among=set(scene.beings) - {"wolf"}):
            scene[name].apply(self.rng.choice(list(EFFECTS)))
            verdict = scene[name].propose(self.rng.choice(["wave", "nod", "angry", "calm"]))
            self.counts["layer state"] += verdict.outcome == "accepted"

    def organise(self, scene):
        for name in self._some(scene):
            scene.set_faction(name, self.rng.choice([None, *FACTIONS]))
        for name in self._some(scene, among=["bob", "di"]):
            scene.set_schedule(name, self.rng.choice(SCHEDULES))
        scene.set_hostile(*FACTIONS, self.rng.random() < 0.3)

    def trade(self, scene):
        if not (pair := self._some(scene, 2)):
            return
        (seller, buyer), skill = pair, self.rng.choice(["buy", "sell", "give"])
        with suppress(ValueError):
            self._place(scene, "rock", 3, holder=seller, price=2)
            self._place(scene, "coin", 4, holder=buyer)
        scene.move(buyer, scene.position(seller))
        name, other = (buyer, seller) if skill == "buy" else (seller, buyer)
        goods = {"targetId": other, "itemId": "rock", "count": self.rng.randint(1, 4)}
        self._begin(scene, name, skill, goods)

    def talk(self, scene):
        players, npcs = self._some(scene, among=PLAYERS), self._some(scene, among=self.minds)
        for player, npc in zip(players, npcs, strict=False):
            condition, word = self.rng.choice(list(WORDS.items()))
            for it in (it for it in PLAYERS if it in scene):
                scene.move(it, scene.position(npc))
                scene.set_party(it, self.rng.choice([None, "scouts", "scouts"]))
            with suppress(ValueError):
                self._place(scene, "locket" if word == "locket" else "coin", holder=player)
            text = f"How much is the ferry? I have {word} {GUESTS_WORD * (player == GUEST)}"
            self._begin(scene, player, "communicate", {"targetId": npc, "content": text})
            if npc != "bob" and not self.memoir:
                self.minds[npc].fire(npc, player, condition)

    def write_lore(self, scene):
        title, text = self.rng.choice(["Ashby", "Rumours"]), f"# The ferry\nIt costs {LORE}."
        known_to = self.rng.choice([{}, {}, {"factions": ["watch"]}, None])
        if known_to is None:
            wait_for(scene.memoir.delete_lore(title))
        else:
            wait_for(scene.memoir.set_lore(title, text, **known_to))

    def purge(self, _):
        for scene in self.scenes:
            if GUEST in scene:
                scene.remove(GUEST)
            self.advance(scene, 0)
        self.counts["purge of something"] += bool(self._traces([GUESTS_WORD]))
        for memoir in [self.memoir] if self.memoir else [it.memoir for it in self.scenes]:
            wait_for(memoir.forget(GUEST, purge=True))
        assert self._traces([GUEST, GUESTS_WORD]) == []

    def _traces(self, words):
        stored = {"trace": repr([it.trace for it in self.llms.values()]).encode()}
        for number, (world, data, own) in enumerate(map(SCENE.unpack, self.snapshots())):
            stored[f"scene {number}"] = world + json.dumps(data, default=repr).encode() + own
        stored["files"] = on_disk(self.path)
        found = (
            (place, re.search(b"(?s).{0,80}%b.{0,80}" % word.encode(), data)[0])
            for place, data in stored.items()
            for word in words
            if word.encode() in data
        )
        return list(found)

    def advance(self, scene, ticks):
        """Replies are waited for at each tick, so they land at the same one in every run."""
        for step in [1] * ticks or [0]:
            for event in scene.advance(step).of_scene:
                self._note(event)
            assert scene.settle(30)
        for it in scene.sentences():
            self.counts["sentence"] += 1
            assert it.npc != "ann" or FORBIDDEN not in it.text

    def _note(self, event):
        if event.kind == "said":
            self.story.update(f"{event.tick} {event.name} {event.text}".encode())
            assert event.name != "ann" or FORBIDDEN not in event.text
        elif event.kind == "skill_ended" and event.call_id.startswith("mine"):
            self.open.remove(event.call_id)  # It raises if one ends twice.
            self.counts[event.cause.value] += 1
            self.counts["sale"] += event.skill in ("buy", "sell") and event.cause == "done"

    def check(self, scene, things):
        crowd, beings = self.crowds[self.scenes.index(scene)], scene.beings
        carried = sorted((it, name) for name in beings for it in scene.inventory(name))
        assert carried == sorted((name, it.holder) for name, it in things.items() if it.holder)
        assert len(scene.world) == len(beings) + len(crowd)
        people = len(scene.world) - ("wolf" in scene)  # Each counts again in both its layers.
        assert sum(scene.world.census().values()) == len(scene.world) + 2 * people
        for name in beings:
            being, (x, y) = scene[name], scene.position(name)
            assert being.state in being.vessel.states
            assert all(0 <= it <= 100 for it in being.needs.values())
            assert max(abs(x), abs(y)) <= 1000
            assert scene is not self.scenes[0] or scene.tile(int(x), int(y)) != "wall"
        assert scene.errors == 0

    def _check_all(self):
        found = Counter()
        for scene in self.scenes:
            self.check(scene, things := scene.things)
            for it in things.values():
                found[it.kind] += it.count
        assert [found[it] for it in CONSERVED] == [self.stocks[it] for it in CONSERVED]
        assert [self.minds[it].error for it in ("ann", "di")] == [None, None]
        assert self.open <= self._under_way()

    def _under_way(self):
        """The game's calls that the engines hold, or whose ends have yet to be delivered."""
        engines = [it._engine for it in self.scenes]
        parts = [part for it in engines for part in it.events.parts]
        held = re.findall(rb"mine-\d+!", b"".join(it.native.save() for it in engines))
        return {*map(bytes.decode, held), *(it.call_id for part in parts for it in part.own)}

    def play(self, until):
        while self.seconds < until:
            (action,) = self.rng.choices(list(ACTIONS), list(ACTIONS.values()))
            self.counts[action] += 1
            try:
                getattr(self, action)(self.rng.choice(self.scenes))
                assert all(it.settle(30) for it in self.scenes)
                ticks = self.rng.choice([0, 1, 1, 2, 5, 20])
                for scene in self.scenes:
                    self.advance(scene, ticks)
                self._check_all()
                self.seconds += ticks
            except Exception as error:
                error.add_note(f"ENLIVEN_SEED={self.seed}, after second {self.seconds}: {action}")
                raise

    def digest(self):
        """Of both scenes, and of all that has been said."""
        parts = [self.story.hexdigest(), *(it.digest() for it in self.scenes)]
        return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]
