"""In a random game, a purge takes all of one player's and nothing else.

Each player's words carry a token, which the minds repeat wherever they can. A second town, out of
the first one's sight, has texts that have the purged player's id in them, unless that is
the rare one, of which no byte may be left.
"""

import json
import random
import re

import pytest
from memories import on_disk
from seeds import seeds
from stagehand import play

from enliven import Memoir, Scene, World
from enliven._memory import summaries
from enliven._memory.memoir import services_of
from enliven._memory.stores.store import Scope
from enliven._world.envelope import BEING, SCENE
from enliven.minds import LlmMind, MemoirMind, ScriptedModel, UtilityMind

SEEDS = seeds(6)
TOKEN = re.compile(r"xq\dz")
RARE = "wilhelmina"
IDS = [RARE, "500", "gold", RARE, "you", "a"]
NPCS, FAR = ["guard", "baker", "parrot", "clerk", "farmer"], ["banker", "teller", "carl"]


def repeats(rng, text, listeners):
    """Calls that pass on every token in a text."""
    words = " ".join(["news", *sorted(set(TOKEN.findall(text)))])
    calls = [
        ("communicate", {"targetId": rng.choice(listeners), "content": words}),
        ("remember", {"key": rng.choice(["news", words]), "value": words}),
        ("plan", {"goal": words}),
        ("recall", {"key": rng.choice(["news", "attacked", words])}),
        ("reflect", rng.choice([{}, {"topic": words}])),
        ("inspect", {"targetId": rng.choice(listeners)}),
        ("approach", {"targetId": rng.choice([words, "clerk"])}),
    ]
    return rng.sample(calls, 3)


class Parrot:
    def decide(self, observation):
        if observation.happenings:
            return repeats(random.Random(observation.random()), repr(observation), NPCS)


def judge(question):
    gold = next((it for it in question.memories if "gold" in it.text), None)
    return {it: gold for it in question.conditions if it == "player_is_bribing"}


class Game:
    def __init__(self, seed, memoir):
        self.rng, self.player = random.Random(seed), IDS[seed % len(IDS)]
        self.players, self.prompts, self.told = [self.player, "bob", "cal"], [], []
        self.model = LlmMind(ScriptedModel(self.answer), fallback=None)
        self.minds = {
            "guard": MemoirMind("guard", self.model) if memoir else self.model,
            "baker": self.model,
            "parrot": Parrot(),
            "farmer": UtilityMind({"wander": 0}),
        }
        self.scene = scene = Scene(World(seed=seed), memoir=memoir)
        for name in [*NPCS, *self.players, *FAR]:
            at = (self.rng.uniform(-7, 7) + 500 * (name in FAR), self.rng.uniform(-2, 2))
            scene.spawn("humanoid", name, at, player=name in (*self.players, "carl"))
        for name, mind in self.minds.items():
            scene.set_mind(name, mind)

    def answer(self, prompt):
        self.prompts.append(prompt)
        return repeats(random.Random(prompt), prompt, [*NPCS, "bob"])

    async def move(self):
        scene, rng = self.scene, self.rng
        player, npc = rng.choice(self.players), rng.choice(NPCS)
        anyone = rng.choice([*NPCS, *self.players])
        words = f"xq{self.players.index(player)}z {rng.choice(['gold', 'news'])} {rng.random()}"
        match rng.randrange(10):
            case 0 | 1 | 2:
                said = {"targetId": npc, "content": words}
                if scene.call(player, "communicate", said).get("result", True) is True:
                    self.told.append((npc, player, words))
            case 3:
                scene.call(player, "communicate", {"targetId": anyone, "content": words})
            case 4:
                who, whom = rng.sample([player, "clerk"], 2)
                scene.call(who, "attack", {"targetId": whom, "style": "light"})
            case 5:
                scene.call(player, rng.choice(["engage", "greet", "approach"]), {"targetId": npc})
            case 6:
                scene.notify(npc, f"A letter: {words}", about=player)
            case 7:
                scene.call(player, *rng.choice(repeats(rng, words, NPCS)))
            case 8:
                seen = scene.observe("clerk", player=player)
                scene.call("clerk", *repeats(rng, repr(seen), NPCS)[0], player=player)
            case 9:
                await scene.memoir.gossip(rng.randrange(99))
        who, *others = rng.sample(FAR, 3)
        word = self.player.replace(RARE, "much")
        text = f"bob owes {word} {rng.random()}"
        far = [("remember", {"key": word, "value": text}), ("plan", {"goal": text})]
        far += [("communicate", {"targetId": others[0], "content": text}), ("reflect", {})]
        scene.call(who, *rng.choice(far))

    async def write_lore_and_summaries(self):
        async def write(instructions, prompt):
            return " ".join(["news", *sorted(set(TOKEN.findall(prompt)))])

        memoir = self.scene.memoir
        for number, player in enumerate(self.players):
            await memoir.set_lore(f"Hero {number}", f"News of xq{number}z.", concerns=[player])
        pairs = [Scope(npc, it) for npc in NPCS for it in await memoir.npc(npc).players()]
        assert any([await summaries.refresh(services_of(memoir), it, write) for it in pairs])

    async def memories(self, names):
        found = set()
        for npc in map(self.scene.memoir.npc, names):
            for player in [None, *await npc.players()]:
                found.update(await npc.recall(player, limit=10**6))
        return found

    async def far_town(self):
        def notes(name):
            records = BEING.unpack(self.scene.export_being(name, keep=True)).data["records"]
            return [it["notes"] for _, it in records["beings"]]

        seen = [(repr(self.scene.observe(it)), notes(it)) for it in FAR]
        return seen, await self.memories(FAR)

    def stored(self, path):
        scene = self.scene
        world, data, own = SCENE.unpack(scene.snapshot())
        seen = [scene.observe(name) for name in scene.beings]
        texts = {
            "snapshot": json.dumps(data, default=repr),
            "seen": repr(seen),
            "trace": repr(self.model.trace),
        }
        found = {"world": world, "own": own, "files": on_disk(path)}
        return found | {place: it.encode() for place, it in texts.items()}


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_purge_leaves_no_byte_of_the_player_and_changes_nothing_else(
    seed, path, monkeypatch
):
    monkeypatch.setattr(summaries, "EVERY", 1)
    async with Memoir(path, judge=judge) as memoir:
        game = Game(seed, memoir if seed % 4 != 3 else None)
        scene, player = game.scene, game.player
        with game.model:
            for teller, listener in [("guard", "baker"), ("parrot", "clerk"), ("baker", "parrot")]:
                await scene.memoir.link(teller, listener, mutual=True)
            scene.call(player, "communicate", {"targetId": "clerk", "content": "xq0z"})
            for _ in range(40):
                play(scene, game.rng.choice([0.05, 0.1, 0.5]))
                await game.move()
            await game.write_lore_and_summaries()
            older = scene.snapshot()
            assert b"xq0z" in b"".join(game.stored(path).values())
            marks = ["xq0z", RARE]
            if player == RARE:
                scene.remove(player)
            far, near = await game.far_town(), await game.memories(NPCS)

            await scene.memoir.forget(player, purge=True)

            def traces(of):
                stored = game.stored(path).items()
                return [(place, it) for place, data in stored for it in of if it.encode() in data]

            assert await game.far_town() == far
            left = await game.memories(NPCS)
            assert left == {it for it in near if player not in (it.player, *it.concerns)}
            theirs = {(it.npc, it.player, it.text) for it in near - left}
            assert {it for it in game.told if it[1] != player}.isdisjoint(theirs)
            assert traces(marks) == []

            game.prompts.clear()
            play(scene, 3)
            assert [it for it in marks if it in "".join(game.prompts)] == []
            assert traces(marks) == []
            if scene.memoir is memoir:
                game.scene = Scene.restore(older, memoir=memoir, minds=game.minds)
                play(game.scene, 1)
                assert "xq0z" not in "".join(game.prompts)
                assert traces(["xq0z"]) == []
