"""What an `LlmMind` costs in calls, tokens and tick time, with real SDKs and a stand-in."""

from collections import Counter
from functools import cache
from pathlib import Path

import llm_lockstep
import llm_real_time
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from villager import serving

from enliven._providers.local.tokens import Tokenizer
from enliven.minds import LlmMind, UtilityMind

VILLAGERS, CROWD = 30, 1_000
MINUTES_WITHOUT_PLANS = 10
WARM_UP, SECONDS = 5, 60
PROVIDERS = ["gemini", "openai", "responses", "anthropic"]
"""With "responses", the stand-in is taken for OpenAI's own address."""
FIFTH_OF_A_TICK_MS = 1000 / llm_lockstep.RATE / 5


def village(manner, minutes):
    with serving("gemini", manner, record=True) as service, LlmMind(**service.options) as mind:
        life = llm_lockstep.live(mind, VILLAGERS, minutes)
    assert (mind.stats.calls, mind.stats.errors) == (len(service.requests), {})
    return life, service


@pytest.fixture(scope="module")
def hour():
    return village("plans", 60)


def rates(counts, life):
    return ", ".join(f"{key} {it / life.being_hours:.1f}" for key, it in counts.most_common())


def summary(life):
    done = life.done.total() - life.done["(listening)"]
    counts = Counter({"skills done": done, "lines": life.lines, "talks begun": life.talks})
    return f"{rates(counts, life)}; worst need {life.worst_need:.0f}, dead {life.dead}"


def test_the_model_gives_a_village_as_full_a_life_as_the_utility_mind(board, hour):
    life, usual = hour[0], llm_lockstep.live(UtilityMind(), VILLAGERS, 60)

    for name, it in [("utility mind", usual), ("model", life)]:
        board.figure(f"{name}, a being-hour: {summary(it)}\n    {rates(it.done, it)}")
    board.figure(f"deeds by the fallback: {life.unprompted} of {life.deeds:,}")

    assert life.worst_need < 100
    assert life.unprompted < life.deeds / 200
    assert life.done.total() - life.done["(listening)"] > 0.9 * usual.done.total()
    assert life.talks > 0.9 * usual.talks


def test_an_hour_takes_few_calls(board, hour):
    life, service = hour
    board.figure(f"calls a being-hour: {rates(Counter(it for it, _ in service.requests), life)}")
    board.target("calls for a being in an hour", len(service.requests) / life.being_hours, under=60)


def test_the_calls_that_plans_save(board):
    life, service = village("steps", MINUTES_WITHOUT_PLANS)
    calls = len(service.requests) / life.being_hours
    board.figure(f"without plans, a being-hour: calls {calls:.0f}, {summary(life)}")


def test_a_prompt_adds_little_to_its_fixed_prefix(board, hour):
    service = hour[1]
    tokenizer = Tokenizer(Path(hf_hub_download("openai-community/gpt2", "tokenizer.json")))
    prefixes = [len(tokenizer.first(it, 10**6)) for it in service.prefixes]
    sizes = [len(tokenizer.first(it, 10**6)) for _, it in service.requests]

    median, p99 = np.percentile(sizes, [50, 99])
    board.figure(f"GPT-2 tokens: prefix {prefixes}, then median {median:,.0f}, p99 {p99:,.0f}")
    assert len(prefixes) == 1
    board.target("median tokens beyond the prefix", median, under=1_000)


def test_a_sleep_costs_no_call(board):
    with serving("gemini", "sleeps") as service, LlmMind(**service.options) as mind:
        seconds, lines, calls = llm_lockstep.sleep(mind)

    board.figure(f"a sleep of {seconds:.0f} s, with {lines} lines in earshot: {calls} calls")
    assert seconds >= 600
    assert lines > 0
    board.target("calls in a ten-minute sleep", calls, under=1)


@pytest.fixture(scope="module")
def ticks(board):
    @cache
    def under(provider):
        if provider is None:
            it = llm_real_time.measure(None, CROWD, WARM_UP, SECONDS)
        else:
            official = provider == "responses"
            with serving(
                "openai" if official else provider, "plans", delay=1, faults=0.1
            ) as service:
                it = llm_real_time.measure(service.options, CROWD, WARM_UP, SECONDS, official)
        board.figure(f"{provider or 'utility mind'}: {llm_real_time.told(it)}")
        return it

    return under


@pytest.mark.parametrize("span", ["tick", "from due"])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_thousand_villagers_never_stall_a_tick(board, ticks, provider, span):
    limit = max(2 * ticks(None)[span]["p99"], FIFTH_OF_A_TICK_MS)
    board.target(f"{provider}, p99 {span}, ms", ticks(provider)[span]["p99"], under=round(limit, 2))
