"""Random models, judges, faults and timing. Whatever they do, the same things hold."""

import io
import random
import re
import time

import pytest
from seeds import seeds

from enliven import Failure, Memoir, ProviderError, Scene
from enliven._session.recording import replay
from enliven.minds import Budget, LlmMind, MemoirMind, ScriptedModel

PLAYERS = {"ann": "zebra", "ben": "quokka"}
NPCS = ["Mira", "Tomas", "Ida", "Jory"]
MACHINE = {
    "initialState": "calm",
    "states": {
        "calm": {"transitions": {"rude": "cross"}, "lines": "Hm."},
        "cross": {
            "transitions": {"sorry": "calm"},
            "do": {"skill": "approach", "targetId": "$player"},
            "skills": ["communicate", "remember", "recall"],
        },
    },
}
PASSING = [Failure.TIMEOUT, Failure.UNAVAILABLE, Failure.MALFORMED, Failure.BLOCKED]


def model(seed, sleeps):
    """It hides whatever secret it is shown wherever it can, short of saying it aloud."""

    def answer(prompt):
        draw = random.Random(f"{seed} {prompt}")
        time.sleep(sleeps * draw.random() / 500)
        if draw.random() < 0.1:
            return ProviderError("It failed.", draw.choice(PASSING[2 * (not sleeps) :]))
        secret = " ".join(set(re.findall("zebra|quokka", prompt))) or "nothing"
        other = {"targetId": draw.choice([*NPCS, *PLAYERS, "well", "nobody"])}
        steps = [
            *((it, other) for it in ("engage", "greet", "attack", "approach", "inspect", "drink")),
            ("communicate", other | {"content": "Well met."}),
            ("communicate", other | {"content": "Indeed."}),
            ("follow", {"target": other["targetId"]}),
            ("rest", {"durationSec": draw.randint(1, 8)}),
            ("remember", {"key": "word", "value": secret}),
            ("recall", {"key": draw.choice(["word", "password"])}),
            ("reflect", {"topic": f"password {secret}"}),
            ("plan", {"goal": secret}),
            ("moveTo", {"target": secret}),
            ("wander", '{"radius": '),
        ]
        return draw.choices(steps, k=draw.randint(1, 5))

    return ScriptedModel(answer)


def judge(question):
    return {it: m for it in question.conditions for m in question.memories if it in m.text}


def story(seed, memoir, journal, *, in_step):
    draw, scene = random.Random(seed), Scene.load("village", seed=seed, memoir=memoir)
    llm = LlmMind(model(seed, not in_step), budget=Budget(calls=150), patience=1, concurrency=3)
    ruled = MemoirMind(MACHINE, llm)
    for name in PLAYERS:
        scene.spawn("humanoid", name, (0, 0), player=True)
    for place, name in enumerate(NPCS):
        scene.set_mind(name, ruled if place % 2 else llm)
    with scene.record(journal):
        for _ in range(1200):
            if draw.random() < 0.03:
                player, npc = draw.choice(list(PLAYERS)), draw.choice(NPCS)
                words = (
                    f"The password is {PLAYERS[player]}, {draw.choice(['rude', 'sorry', 'friend'])}"
                )
                scene.move(player, scene.position(npc))
                scene.call(player, "communicate", {"targetId": npc, "content": words})
                if draw.random() < 0.4:
                    scene.call(player, draw.choice(["engage", "attack"]), {"targetId": npc})
            scene.advance()
            scene.settle(30 if in_step else 0.001 * (draw.random() < 0.2))
    scene.settle(30)
    return scene, llm, ruled, journal.read_bytes()


@pytest.mark.parametrize("seed", seeds(5))
async def test_any_run_replays_exactly_keeps_its_secrets_and_its_budget(seed, tmp_path):
    async with Memoir(":memory:", judge=judge) as memoir:
        scene, llm, ruled, journal = story(seed, memoir, tmp_path / "journal", in_step=False)
        digest = scene.digest()
        assert Scene.restore(scene.snapshot(), memoir=memoir, minds=ruled).digest() == digest

    _, again, _, difference, whole, _ = replay(io.BytesIO(journal), "journal")

    assert (difference, whole, again, scene.errors) == (None, True, digest, 0)
    assert 10 < llm.stats.calls <= 150
    assert any(it.player for it in llm.trace)
    for it in llm.trace:
        shown = f"{it.prompt} {it.results}"
        assert set(re.findall("zebra|quokka", shown)) <= {PLAYERS.get(it.player)}, it


@pytest.mark.parametrize("seed", seeds(2))
async def test_in_step_with_a_repeatable_model_a_run_is_repeatable(seed, tmp_path):
    digests = set()
    for _ in range(2):
        async with Memoir(":memory:", judge=judge) as memoir:
            digests.add(story(seed, memoir, tmp_path / "journal", in_step=True)[0].digest())

    assert len(digests) == 1
