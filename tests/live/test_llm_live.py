"""`LlmMind` on the real services. Each takes up to four requests, and needs its key."""

import os

import pytest

from enliven import Scene
from enliven.minds import Budget, LlmMind

KEYS = {
    "gemini": ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    "openai": ["OPENAI_API_KEY"],
    "anthropic": ["ANTHROPIC_API_KEY"],
}


@pytest.mark.parametrize("provider", KEYS)
def test_a_villager_answers_a_player_twice(provider):
    if not any(map(os.environ.get, KEYS[provider])):
        pytest.skip(f"set {KEYS[provider][0]} to test against the real service")
    scene, events = Scene(), []
    scene.spawn("humanoid", "mira")
    scene.spawn("humanoid", "ann", (1, 0), player=True)
    with LlmMind(provider, budget=Budget(calls=4), fallback=None) as mind:
        scene.set_mind("mira", mind)
        for words in ("Hello! What is your name?", "And how are you today?"):
            scene.call("ann", "communicate", {"targetId": "mira", "content": words})
            for _ in range(60):
                events += scene.advance().of_scene
                scene.settle(30)

    assert mind.stats.errors == {}, mind.error
    assert sum(it.kind == "said" and it.name == "mira" for it in events) >= 2
