"""A day in a large village, and the size of the bag under a real tokenizer."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from enliven import EventKind, Scene
from enliven._providers.local.tokens import Tokenizer

DONE = 0


def test_in_a_day_nobody_starves_or_is_stuck_and_every_skill_occurs():
    scene = Scene.load("village", seed=1, beings=2000)
    world, follow = scene.world, scene.skill_names.index("follow")
    people = np.sort([scene[it].id for it in scene.beings if not it.startswith("Wolf")])
    skills, places = set(), scene.positions(people)
    last_done, last_moved = np.zeros((2, len(people)), int)
    worst = dict.fromkeys(["hunger", "thirst", "minutes idle", "minutes in one place"], 0)

    for minute in range(1, 24 * 60 + 1):
        events = scene.advance(60 * world.tick_rate).scene_array
        ended = events[events["kind"] == EventKind.SKILL_ENDED.code]
        # `follow` never ends by itself.
        done = ended[(ended["cause"] == DONE) | (ended["skill"] == follow)]
        skills.update(np.unique(done["skill"]).tolist())
        last_done[np.isin(people, done["being"])] = minute
        before, places = places, scene.positions(people)
        last_moved[(places != before).any(axis=1)] = minute
        now = {it: world.needs(people, it) for it in ("hunger", "thirst")}
        now |= {"minutes idle": minute - last_done, "minutes in one place": minute - last_moved}
        worst = {key: max(it, now[key].max()) for key, it in worst.items()}

    assert len(people) == 2000
    assert max(worst["hunger"], worst["thirst"]) < 100
    assert worst["minutes idle"] < 20
    assert worst["minutes in one place"] < 60
    assert people[scene.states(people) == world.state_id("dead")].tolist() == []
    assert {scene.skill_names[it] for it in skills} == {it["name"] for it in scene.tools("Mira")}
    assert (len(skills), scene.errors) == (28, 0)


def test_the_whole_bag_fits_in_507_tokens_of_gpt2():
    scene = Scene()
    scene.spawn("humanoid", "mira")
    tokenizer = Tokenizer(Path(hf_hub_download("openai-community/gpt2", "tokenizer.json")))

    text = scene.tools_text("mira")

    assert len(text.splitlines()) == 1 + 28
    assert len(tokenizer.first(text, 9999)) <= 507
