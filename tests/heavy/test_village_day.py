"""Hours in a large village, and the size of the bag under a real tokenizer."""

import os
from collections import Counter
from pathlib import Path

from huggingface_hub import hf_hub_download

from enliven import Scene
from enliven._providers.local.tokens import Tokenizer

# A whole day takes about twenty minutes, so it has a target of its own: `make test-day`.
HOURS = int(os.environ.get("ENLIVEN_HOURS", "2"))


def test_nobody_starves_or_is_stuck_and_every_skill_occurs():
    scene = Scene.load("village", seed=1, beings=200)
    people = [it for it in scene.beings if not it.startswith("Wolf")]
    ids, done, last_done = [scene[it].id for it in people], Counter(), dict.fromkeys(people, 0)

    for _ in range(HOURS * 60):
        for event in scene.advance(20 * 60).of_scene:
            # `follow` never ends by itself.
            if event.cause == "done" or event.skill == "follow":
                done[event.skill] += 1
                last_done[event.name] = event.tick
        assert max(scene.world.needs(ids, it).max() for it in ("hunger", "thirst")) < 100
        assert scene.world.tick - min(last_done[it] for it in people) < 20 * 60 * 20

    assert len(people) == 200
    assert [it for it in people if scene[it].state == "dead"] == []
    assert done.keys() == {it["name"] for it in scene.tools(people[0])}
    assert (len(done), scene.errors) == (28, 0)


def test_the_whole_bag_fits_in_507_tokens_of_gpt2():
    scene = Scene()
    scene.spawn("humanoid", "mira")
    tokenizer = Tokenizer(Path(hf_hub_download("openai-community/gpt2", "tokenizer.json")))

    text = scene.tools_text("mira")

    assert len(text.splitlines()) == 1 + 28
    assert len(tokenizer.first(text, 9999)) <= 507
