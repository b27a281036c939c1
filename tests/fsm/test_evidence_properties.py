"""Random machines under hostile judges keep the rules of evidence, and come to rest."""

import math
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from seeds import seeds
from stagehand import play, said, tell

from enliven import Failure, JudgeError, Memoir, MemoirFSM, ProviderError, Scene
from enliven._fsm import stored
from enliven._fsm.sets import load_machines
from enliven.minds import LlmMind, MemoirMind, ScriptedModel

STATES = "abcd"
CONDITIONS = ["player_u", "player_v", "w", "x", "y"]
ORIGINS = ["player", "npc", "game", "hearsay"]


def random_machine(rng):
    def exit(to):
        given = {"from": rng.sample(ORIGINS, rng.randint(0, 4))} if rng.random() < 0.5 else {}
        return {"to": to, **given}

    states = {}
    for state, following in zip(STATES, "bcda", strict=True):
        targets = [following, *rng.choices(STATES, k=2)]
        exits = dict(zip(rng.sample(CONDITIONS, 3), map(exit, targets), strict=True))
        states[state] = {"transitions": exits}
    return {"initialState": "a", "states": states}


def origins(config, state, condition):
    default = ["player", "game"] if condition.startswith("player") else ["player", "npc", "game"]
    return config["states"][state]["transitions"][condition].get("from", default)


class Hostile:
    """Says yes to everything or at random, cites the context too, and is sometimes down."""

    def __init__(self, seed, *, is_flaky=False):
        self.rng, self.is_flaky, self.answered = random.Random(seed), is_flaky, []
        self.pick = [self.rng.choice, lambda it: it[0], lambda it: it[-1]][seed % 3]
        self.chance = [1, 0.6, 0.15, 1][seed % 4]

    async def judge(self, question):
        rng, shown = self.rng, [*question.context, *question.memories]
        if self.is_flaky and rng.random() < 0.1:
            raise ProviderError("Down.", rng.choice([Failure.UNAVAILABLE, Failure.MALFORMED]))
        self.answered.append(question)
        return {it: self.pick(shown) for it in question.conditions if rng.random() < self.chance}


def check(config, decisions, halves):
    """`halves` has, by id, the origins of each memory's unscripted parts."""
    state, entered, about_player = "a", Counter(), Counter()
    for it in decisions:
        assert it.previous == state
        assert config["states"][state]["transitions"][it.condition]["to"] == it.state
        assert halves[it.evidence.id] & set(origins(config, state, it.condition))
        earlier = [halves[id] for id in halves if id <= it.evidence.id]
        entered[sum(bool(it & {"player", "game"}) for it in earlier), it.state] += 1
        about_player[it.evidence.id] += it.condition.startswith("player")
        state = it.state
    assert [it.evidence.id for it in decisions] == sorted(it.evidence.id for it in decisions)
    assert max([*entered.values(), *about_player.values(), 0]) <= 1


async def write(rng, memoir):
    """One memory of any kind, with the origins of its unscripted parts."""
    guard, baker, text = memoir.npc("guard"), memoir.npc("baker"), str(rng.random())
    match rng.randrange(8):
        case 0:
            return await guard.save_interaction("ann", text, text), {"player", "npc"}
        case 1:
            return await guard.save_interaction("ann", text, text, scripted=True), {"player"}
        case 2:
            return await guard.save_event("ann", text), {"game"}
        case 3:
            return await baker.tell("guard", await baker.save_event("ann", text)), {"hearsay"}
        case 4:
            return await guard.save_event("ann", text, speaker="guard", scripted=True), set()
    return await guard.save_interaction("ann", "", text), {"npc"}


@pytest.mark.parametrize("seed", seeds(25))
async def test_a_bare_machine_keeps_the_rules_and_leaves_nothing_unjudged(seed):
    rng, judge = random.Random(seed), Hostile(seed, is_flaky=True)
    config, halves, decisions = random_machine(rng), {}, []
    machine, settled = MemoirFSM(config), 0
    async with Memoir(":memory:", judge=judge.judge) as memoir:
        await memoir.link("baker", "guard")
        for _ in range(8):
            for _ in range(count := rng.choice([1, 1, 1, 2, 30])):
                memory, parts = await write(rng, memoir)
                halves[memory.id] = parts
            before = len(decisions)
            for _ in range(200):
                machine = MemoirFSM.restore(machine.snapshot()) if rng.random() < 0.2 else machine
                last = machine.last_decision
                try:
                    await machine.evaluate_state("guard", "ann", memoir)
                except JudgeError:
                    continue
                if machine.last_decision is last:
                    break
                decisions.append(machine.last_decision)
            else:
                pytest.fail("it never came to rest")
            states = [it.state for it in decisions[before:]]
            assert count > 1 or len(set(states)) == len(states)
            if states:
                settled = memory.id

    check(config, decisions, halves)
    # Whatever came after the last transition was put to the judge for each condition that it suits.
    state, since = machine.get_current_state(), decisions[-1].evidence.id if decisions else 0
    asked = {(c, it.id) for q in judge.answered for c in q.conditions for it in q.memories}
    entered = {it.state for it in decisions[-len(STATES) :]}
    reopened = [id for id in halves if id > settled and halves[id] & {"player", "game"}]
    for condition, exit in config["states"][state]["transitions"].items():
        first = min(reopened, default=math.inf) if exit["to"] in entered else since + 1
        suited = [id for id in halves if halves[id] & set(origins(config, state, condition))]
        assert {(condition, id) for id in suited if id >= first} <= asked


STEPS = [
    {"skill": "communicate", "targetId": "$player", "content": "Scripted."},
    {"skill": "greet", "targetId": "$player"},
    {"skill": "attack", "targetId": "$player"},
    {"skill": "gesture", "type": "nod"},
    {"skill": "drop", "targetId": "nothing"},
]


@pytest.mark.parametrize("seed", seeds(8))
async def test_a_mind_comes_to_rest_however_much_it_says_and_does(seed):
    rng, judge = random.Random(seed), Hostile(seed)
    config, decisions = random_machine(rng), []
    for state in config["states"].values():
        state.update(do=rng.sample(STEPS, 2), repeat=rng.random() < 0.3, lines="Scripted.")

    def chatter(_):
        return "communicate", {"targetId": "ann", "content": f"Mine {rng.random()}"}

    async with Memoir(":memory:", judge=judge.judge) as memoir:
        scene = Scene(memoir=memoir)
        scene.spawn("humanoid", "guard")
        scene.spawn("humanoid", "ann", (1, 0), player=True)
        inner = LlmMind(ScriptedModel(chatter), fallback=None)
        scene.set_mind(
            "guard", MemoirMind(config, inner, on_change=lambda *it: decisions.append(it[2]))
        )
        events = []
        for line in range(2):
            tell(scene, "ann", f"Theirs {line}", to="guard")
            for _ in range(10):
                scene["ann"].needs["health"] = 100
                # The model soon stops talking to a silent player, so the game goes on for it.
                scene.call("guard", "communicate", chatter(None)[1])
                events += play(scene, 1)
        memories = await memoir.npc("guard").recall("ann", limit=10**6)

    kinds = {"Theirs": {"player"}, "Mine": {"npc"}, "Scripted.": set()}
    check(config, decisions, {it.id: kinds[it.text.split()[0]] for it in memories})
    assert len(said(events, "guard")) > 10
    assert len(decisions) <= 3 * len(STATES)
    assert not any("Scripted" in it.text for q in judge.answered for it in q.memories)


def with_facts(rng, **keys):
    """Each price is also added to `paid`. A `when` leads only to a later state."""
    config = random_machine(rng) | {"variables": {"paid": 0, "n": 0}} | keys
    for state, entry in config["states"].items():
        ways, later = entry["transitions"], STATES[STATES.index(state) + 1 :]
        for it in ways.values():
            if rng.random() < 0.6:
                it.update(takes={"coin": (price := rng.choice([3, 10]))}, adds={"paid": price})
            elif rng.random() < 0.5:
                it.update(requires="player.coin >= 12 and n < 4", adds={"n": 1})
        ways["waits"] = {"to": rng.choice(STATES), "after": rng.choice([0.2, 3]), "adds": {"n": -1}}
        if later and rng.random() < 0.4:
            ways["holds"] = {"to": rng.choice(later), "when": rng.choice(["n > 0", "paid > 20"])}
    return config


@pytest.mark.parametrize("seed", seeds(8))
async def test_no_judge_gets_past_a_guard_or_has_an_old_memory_pay(seed):
    rng, judge, now = random.Random(seed), Hostile(seed), datetime(2030, 1, 1, tzinfo=UTC)
    machines = load_machines(config := with_facts(rng))
    state, values, used = "a", Counter(), Counter()
    async with Memoir(":memory:", judge=judge.judge, clock=lambda: now) as memoir:
        await memoir.link("baker", "guard")
        for _ in range(10):
            now += timedelta(seconds=rng.choice([0, 0, 1]))
            new = [(await write(rng, memoir))[0].id for _ in range(rng.choice([0, 1, 1, 4]))]
            coins, judge.answered = (had := rng.choice([0, 0, 5, 30])), []
            found = await stored.evaluate(
                memoir, machines, "guard", "ann", facts={"player.coin": coins}
            )
            for it in found.decisions:
                way = config["states"][state]["transitions"][it.condition]
                assert (it.previous, it.state) == (state, way["to"])
                assert (it.takes, it.evidence is None) == (
                    way.get("takes", {}),
                    it.condition in ("waits", "holds"),
                )
                assert "requires" not in way or (coins >= 12 and values["n"] < 4)
                coins, state = coins - it.takes.get("coin", 0), it.state
                assert coins >= 0
                values.update(way.get("adds", {}))
                if it.evidence and "adds" in way:
                    assert it.evidence.id in new
                    used[it.evidence.id, it.condition] += 1
            assert (found.state, Counter(found.variables)) == (state, values)
            for name in (name for it in judge.answered for name in it.conditions if not had):
                ways = (it["transitions"].get(name) for it in config["states"].values())
                assert any(it and "adds" not in it for it in ways)
    assert set(used.values()) <= {1}


@pytest.mark.parametrize("seed", seeds(4))
async def test_coins_and_states_change_together_whatever_comes_between(seed):
    rng, judge, npcs = random.Random(seed), Hostile(seed, is_flaky=seed % 2), ["guard", "maid"]
    configs = [with_facts(rng), with_facts(rng, quest="q")]
    mind, saves, conditions = MemoirMind(configs), [], [*load_machines(configs).conditions]

    def paid(variables):
        return sum(it["paid"] for it in variables) + variables[0]["q.paid"]

    async with Memoir(":memory:", judge=judge.judge) as memoir:
        scene = Scene(memoir=memoir)
        scene.spawn("humanoid", "ann", (1, 0), player=True)
        for name in npcs:
            scene.spawn("humanoid", name)
            scene.set_mind(name, mind)
        for _ in range(60):
            match rng.randrange(10):
                case 0 | 1 | 2:
                    tell(scene, "ann", str(rng.random()), to=rng.choice(npcs))
                case 3 | 4:
                    scene.place("coin", holder="ann", count=rng.choice([4, 15]))
                case 5:
                    for name in [key for key, it in scene.things.items() if it.holder == "ann"]:
                        scene.remove(name)
                case 6:
                    mind.fire(rng.choice(npcs), "ann", rng.choice(conditions))
                case 7:
                    saves.append(scene.snapshot())
                case 8 if saves and rng.random() < 0.4:
                    minds = dict.fromkeys(npcs, mind)
                    scene = Scene.restore(rng.choice(saves), memoir=memoir, minds=minds)
            if rng.random() < 0.6:
                scene.settle()
            scene.advance(rng.choice([0, 1, 1, 3]))
            assert paid([mind.variables(it, "ann") for it in npcs]) == sum(map(scene.coins, npcs))
        scene.settle()
        found = [await stored.read(memoir, load_machines(configs), it, "ann") for it in npcs]

    assert paid([it.variables for it in found]) == sum(map(scene.coins, npcs))
    assert scene.errors == 0
