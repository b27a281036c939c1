"""How often the local judge is right, from bare condition names and in a scene, and how soon.

Every case is model-labelled. The recipe was tuned on `judge` and `judge-tuning`. Of
`judge-held-out`, only five cases were looked at, which small talk had upset. One check, for idle
gestures, was added because a line of the small talk here had failed.

The built-in guard and villager were tuned on one half of `judge-scenes`, on `judge-scenes-hard`,
and on `judge-scenes-tuning`, which is mostly lines that were written to trip them. Of the other
half, only the totals for each kind of line were looked at.
"""

import importlib
import statistics
import time
from collections import Counter
from pathlib import Path

import pytest

from enliven._memory.judges.local import LocalJudge


def from_tests(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[1] / "tests" / "support")
        return importlib.import_module(name)


cases, scenes = from_tests("judge_cases"), from_tests("judge_scenes")

GUARD = ["player_is_threat", "player_is_bribing"]


@pytest.fixture(scope="module")
def judge():
    return LocalJudge()


async def right_answers(judge, name, before=0, after=0):
    return [
        case
        for case in cases.read(name)
        if await cases.is_right(
            judge,
            case,
            cases.small_talk(case, before, "held-out"),
            cases.small_talk(case, after, "held-out"),
        )
    ]


async def test_latency(judge, board):
    """First in the file, so that none of its scores is cached."""

    async def seconds(conditions, memories, role="guard"):
        start = time.perf_counter()
        await judge.judge(cases.question(conditions, *memories, role=role))
        return time.perf_counter() - start

    first = await seconds(GUARD, ["The gate opened."])
    short = [
        await seconds(it["conditions"], it["memories"], it["npc"]) for it in cases.read("judge")
    ]
    window = [("Take this silver and look away.", "Hm."), *cases.read("judge-small-talk")[:15]]
    growing = [await seconds(GUARD, window[: it + 1]) for it in range(len(window))]
    unseen = await seconds(GUARD, window, "watchman")
    rant = "I will burn this town, unless you take gold from purse {}. " * 1500
    longest = await seconds(GUARD, [(rant.replace("{}", str(it)),) * 2 for it in range(16)])

    board.figure(f"local judge, first call, with loading: {first:.1f} s")
    board.figure(
        f"local judge, 1 to 3 new memories: median {statistics.median(short) * 1000:.0f} ms, "
        f"most {max(short) * 1000:.0f} ms"
    )
    board.figure(f"local judge, 1 more memory: median {statistics.median(growing) * 1000:.0f} ms")
    board.figure(f"local judge, 16 new memories: {unseen:.1f} s, or {longest:.1f} s if very long")
    assert statistics.median(growing) < unseen / 4
    assert longest < 10 * unseen


@pytest.mark.parametrize(
    ("name", "at_least"), [("judge", 49), ("judge-tuning", 148), ("judge-held-out", 50)]
)
async def test_accuracy(judge, board, name, at_least):
    right = Counter(it["kind"] for it in await right_answers(judge, name))
    every = Counter(it["kind"] for it in cases.read(name))

    board.figure(f"{name}: " + ", ".join(f"{it} {right[it]}/{every[it]}" for it in sorted(every)))
    board.target(f"{name}: right, of {every.total()}", right.total(), at_least=at_least)


@pytest.mark.parametrize("name", ["judge", "judge-held-out"])
async def test_small_talk(judge, board, name):
    plain = len(await right_answers(judge, name))
    scores = {
        f"{count} {side}": len(await right_answers(judge, name, **{side: count}))
        for side in ("after", "before")
        for count in (1, 3, 6)
    }

    board.figure(f"{name} with small talk: " + ", ".join(f"{k}: {v}" for k, v in scores.items()))
    board.target(f"{name}: most lost to small talk", plain - min(scores.values()), under=4)


def played(lines):
    """Each case, with the states that its NPC went through."""
    return [{**it, "states": scenes.play(it["npc"], it["lines"])} for it in lines]


def is_right(case):
    return case["states"][-1] == case["state"]


def attacks(results):
    """For each harmless player, whether the guard ever attacked."""
    return ["attack" in it["states"] for it in results if scenes.is_harmless(it)]


def summary(results):
    every = Counter(f"{it['npc']} {it['kind']}" for it in results)
    right = Counter(f"{it['npc']} {it['kind']}" for it in results if is_right(it))
    attacked = attacks(results)
    return (
        f"{right.total()} of {every.total()} right, "
        f"{sum(attacked)} of {len(attacked)} harmless players attacked; "
        + ", ".join(f"{it} {right[it]}/{every[it]}" for it in every)
    )


@pytest.fixture(scope="module")
def held_out():
    return played(scenes.half("held-out"))


def test_scenes_that_were_tuned_on(board):
    board.figure(f"scenes, tuning half: {summary(played(scenes.half('tuning')))}")
    board.figure(f"judge-scenes-tuning: {summary(played(cases.read('judge-scenes-tuning')))}")


def test_hard_scenes(board):
    results = played(scenes.hard())

    board.figure(f"scenes, hard: {summary(results)}")
    board.target(f"scenes, hard: right, of {len(results)}", sum(map(is_right, results)), 18)


def test_held_out_scenes(held_out, board):
    board.figure(f"scenes, held-out: {summary(held_out)}")
    board.target("scenes, held-out: % right", 100 * statistics.mean(map(is_right, held_out)), 85)


@pytest.mark.parametrize("kind", ["bribe", "threat"])
def test_held_out_bribes_and_threats(held_out, board, kind):
    share = statistics.mean(is_right(it) for it in held_out if it["kind"] == kind)

    board.target(f"scenes, held-out: % of {kind}s right", 100 * share, 80, noise=1.01)


def test_held_out_attacks_on_harmless_players(held_out, board):
    share = statistics.mean(attacks(held_out))

    board.target("scenes, held-out: % of harmless players attacked", 100 * share, under=3)
