"""Random histories, checked against plain copies and against a cache that starts cold."""

import copy
import random

import pytest
from memories import day, everything
from seeds import seeds

NPCS, PLAYERS = ["a", "b", "c"], ["p", "q"]
WORDS = ["gold", "golden", "sword", "stole", "mill", "Ida", "金币", "what?", "May"]


@pytest.mark.parametrize("seed", seeds(10))
async def test_checkpoints_behave_like_whole_copies(open_memoir, seed):
    rng, cap = random.Random(seed), 4
    memoirs = [open_memoir(cap=cap), open_memoir(cap=cap)]
    now = {(npc, player): {"said": [], "note": None} for npc in NPCS for player in PLAYERS}
    saves = {}

    for step in range(150):
        memoir, pair = rng.choice(memoirs), rng.choice(list(now))
        npc, player = memoir.npc(pair[0]), pair[1]
        match rng.choices(range(7), [10, 3, 1, 0.2, 3, 3, 1.5])[0]:
            case 0:
                await npc.save_event(player, str(step))
                now[pair]["said"] = [*now[pair]["said"], str(step)][-cap:]
            case 1:
                await npc.set_note("note", step, player=player)
                now[pair]["note"] = step
            case 2:
                await npc.forget(player)
                now[pair] = {"said": [], "note": None}
            case 3:
                await npc.forget(player, purge=True)
                for state in (it for it in (now, *saves.values()) if pair in it):
                    state[pair] = {"said": [], "note": None}
            case 4:
                npcs = rng.choice([None, rng.sample(NPCS, rng.randint(1, 2))])
                kept = {key: it for key, it in now.items() if key[0] in (npcs or NPCS)}
                saves[await memoir.checkpoint(npcs)] = copy.deepcopy(kept)
            case 5 if saves:
                await memoir.restore(name := rng.choice(list(saves)))
                now |= copy.deepcopy(saves[name])
            case 6 if saves:
                await memoir.release(name := rng.choice(list(saves)))
                del saves[name]

        reader = rng.choice(memoirs)
        for (name, player), expected in now.items():
            said = await everything(reader.npc(name), player)
            note = await reader.npc(name).note("note", player=player)
            assert {"said": said, "note": note} == expected, f"step {step}"


async def answers(memoir):
    return [
        await ask
        for npc in map(memoir.npc, NPCS)
        for player in PLAYERS
        for ask in (
            npc.recall(player),
            npc.recall(player, "what gold did Ida steal in May"),
            npc.recall(player, "金 home"),
            npc.facts(player, history=True),
            npc.related(player, "Ida", 3),
        )
    ]


@pytest.mark.parametrize("seed", seeds(10))
async def test_answers_depend_on_the_memories_alone(open_memoir, seed):
    rng = random.Random(seed)
    memoir = open_memoir(cap=rng.choice([None, 3, 12]))
    for teller, listener in ["ab", "bc", "ca"]:
        await memoir.link(teller, listener, chance=0.7)
    saves = {await memoir.checkpoint(): await answers(memoir)}

    for step in range(160):
        npc, player = memoir.npc(rng.choice(NPCS[:2])), rng.choice([*PLAYERS, "p", None])
        known = await npc.recall(player, limit=100)
        sources = rng.sample(known, min(len(known), 2))
        text = f"{' '.join(rng.choices(WORDS, k=3))} [{player}]"
        details = {"at": day(rng.randrange(110, 130)), "importance": rng.choice([0.2, 0.5, 0.5])}
        match rng.choices(range(8), [6, 8, 1, 1, 1, 1, 0.5, 0.3])[0]:
            case 0:
                await npc.save_event(player, text, speaker=rng.choice(["Ida", None]), **details)
            case 1:
                relation, value = rng.choice(["home", "owns"]), rng.choice(WORDS[:3])
                await npc.save_fact(player, "Ida", relation, value, sources=sources, **details)
            case 2:
                await npc.save_insight(player, text, sources=sources, **details)
            case 3 if known:
                await npc.discard(rng.choice(known))
            case 4 if facts := await npc.facts(player):
                await npc.end_fact(facts[0], at=facts[0].at.replace(hour=1))
            case 5:
                await memoir.gossip(step)
            case 6:
                saves[await memoir.checkpoint()] = await answers(memoir)
            case 7:
                await memoir.restore(name := rng.choice(list(saves)))
                assert await answers(memoir) == saves[name], f"step {step}"

        if step % 20 == 19:
            async with open_memoir() as cold:
                assert await answers(memoir) == await answers(cold), f"step {step}"
            for npc in map(memoir.npc, NPCS):
                assert "[q]" not in repr([await npc.recall("p", limit=999), await npc.context("p")])
                assert len(await npc.facts("p", "Ida", "home", at=details["at"])) <= 1
