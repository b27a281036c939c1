"""The graph: episodes, facts, insights, edges, notes, personas and the cap."""

import asyncio
import random
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
from memories import day, everything, sql, texts

from enliven import Memoir, MemoirError, UnknownNameError
from enliven.memory import Edge, Entity, Episode, Persona


async def test_a_write_returns_the_memory_that_a_recall_gives(guard):
    said = await guard.save_interaction("p", "Here is 50 gold.", "Hm.", at=day(1), importance=0.8)
    seen = await guard.save_event("p", "Run!", speaker="Ida", at=day(2))

    assert said == Episode(
        id=said.id, npc="guard", player="p", text="p: Here is 50 gold.\nguard: Hm.", at=day(1),
        importance=0.8, speaker="p", said="Here is 50 gold.", reply="Hm.",
    )  # fmt: skip
    assert (seen.text, seen.speaker, seen.said, seen.source) == ("Run!", "Ida", None, "guard")
    assert await guard.recall("p") == [said, seen]


@pytest.mark.parametrize(
    "at",
    [
        datetime.min,
        datetime.max,
        datetime.min.replace(tzinfo=timezone(timedelta(hours=14))),
        datetime(1969, 12, 31, 23, 59, 59, 999999, UTC),
        datetime(2024, 5, 1, 3, tzinfo=timezone(timedelta(hours=-9, minutes=-30))),
    ],
)
async def test_a_time_comes_back_as_it_was_given(guard, at):
    await guard.save_event("p", "A bell rang.", at=at)

    assert [it.at.isoformat() for it in await guard.recall("p", "bell in May")] == [at.isoformat()]


async def test_the_clock_stamps_a_write_that_gives_no_time(open_memoir, guard):
    before = datetime.now(UTC)

    assert before <= (await guard.save_event("p", "Now.")).at <= datetime.now(UTC)
    assert (await open_memoir(clock=lambda: day(3)).npc("a").save_event("p", "Then.")).at == day(3)


async def test_an_npc_that_returns_under_the_same_name_remembers(open_memoir, world):
    being, first = world.spawn("humanoid", name="mira"), open_memoir()
    await first.npc(being.name).save_event("p", "The player saved my life.")
    being.despawn()
    await first.close()

    again = open_memoir().npc(world.spawn("humanoid", name="mira").name)

    assert await everything(again, "p") == ["The player saved my life."]
    assert await again.players() == ["p"]


async def test_a_new_home_replaces_only_the_old_home_which_stays_in_history(guard):
    await guard.save_fact("p", "Ida", "is", "a smith", at=day(1))
    await guard.save_fact("p", "Ida", "home", "the mill", at=day(2))
    await guard.save_fact("p", "Ida", "owns", "a mule", at=day(3))
    await guard.save_fact("p", "Ida", "owns", "an anvil", at=day(4))
    await guard.save_fact("p", "Tom", "home", "the inn", at=day(4))
    await guard.save_fact("p", "ida", "Home", "the harbour", at=day(5))

    now = ["a smith", "a mule", "an anvil", "the harbour"]
    assert [it.value for it in await guard.facts("p", "Ida")] == now
    homes = await guard.facts("p", "Ida", "home", history=True)
    assert [(it.at, it.until) for it in homes] == [(day(2), day(5)), (day(5), None)]
    as_of = [await guard.facts("p", "Ida", "home", at=day(it)) for it in (1, 2, 4, 5)]
    assert as_of == [[], homes[:1], homes[:1], homes[1:]]
    assert await guard.recall("p", "mill") == []
    [step] = await guard.related("p", homes[1], edges=["supersedes"])
    assert (step.node, step.edge, step.forward) == (homes[0], Edge.SUPERSEDES, True)


async def test_which_relations_have_one_value_is_the_games_to_say(open_memoir):
    npc = open_memoir(single_valued=["liege_lord"]).npc("guard")
    for relation, single in [("liege lord", None), ("home", None), ("rides", True)]:
        for value in "ab":
            await npc.save_fact("p", "Ida", relation, value, single=single)

    now = ["Ida liege lord b", "Ida home a", "Ida home b", "Ida rides b"]
    assert texts(await npc.facts("p")) == now


@pytest.mark.parametrize("seed", range(8))
async def test_a_facts_history_does_not_depend_on_the_order_of_writing(guard, seed):
    news = [("mill", 2), ("mill", 3), ("mill", 6), ("mill", 8), ("inn", 4), ("farm", 1)]
    for value, when in random.Random(seed).sample(news, len(news)):
        await guard.save_fact("p", "Ida", "home", value, at=day(when))

    assert [(it.value, it.at, it.until) for it in await guard.facts("p", history=True)] == [
        ("farm", day(1), day(2)),
        ("mill", day(2), day(4)),
        ("inn", day(4), day(6)),
        ("mill", day(6), None),
    ]


async def test_a_fact_that_is_stated_again_gains_a_source_and_no_twin(guard):
    one, other = [await guard.save_event("p", it) for it in ("I keep a beast.", "It brays.")]
    fact = await guard.save_fact("p", "Ida", "owns", "a mule", sources=[one])

    assert await guard.save_fact("p", "IDA", "owns", "A mule", sources=[other]) == fact
    assert await guard.facts("p", history=True) == [fact]
    assert await guard.why(fact) == [one, other]
    assert [it.node for it in await guard.related("p", other, edges=["supports"])] == [fact]
    assert await guard.memory("p", fact.id) == fact
    assert await guard.discard(fact)
    assert await guard.facts("p", history=True) == []


async def test_restating_a_fact_keeps_its_pin_and_its_start_and_it_ends_as_one(memoir, guard):
    first = await guard.save_fact("p", "Ida", "owns", "a mule", at=day(1))
    pinned = await guard.save_fact("p", "Ida", "owns", "a mule", pinned=True, at=day(2))
    await guard.save_fact("p", "Ida", "owns", "a mule", importance=0.9, at=day(3))
    await memoir.link("baker", "guard")
    await memoir.npc("baker").save_fact("p", "Ida", "owns", "a mule", importance=1, at=day(4))

    assert await memoir.gossip() == []
    assert await guard.recall("p") == [pinned]
    assert (pinned.pinned, pinned.at) == (True, day(1))
    await guard.end_fact(first, at=day(5))
    assert [(it.at, it.until) for it in await guard.facts("p", history=True)] == [(day(1), day(5))]


async def test_a_fact_can_end_and_hold_again(guard):
    fact = await guard.save_fact("p", "Ida", "owns", "a mule", at=day(1))
    with pytest.raises(ValueError, match="before it began"):
        await guard.end_fact(fact, at=day(0))

    assert (await guard.end_fact(fact, at=day(3))).until == day(3)
    assert (await guard.end_fact(fact, at=day(4))).until == day(3)
    assert await guard.facts("p") == await guard.recall("p", "mule") == []
    again = await guard.save_fact("p", "Ida", "owns", "a mule", at=day(5))
    assert await guard.facts("p") == [again]


async def test_what_one_player_says_supersedes_a_common_fact_for_that_player_alone(guard):
    await guard.save_fact(None, "Ida", "home", "the mill", at=day(1))
    await guard.save_fact("ann", "Ida", "home", "a hideout", at=day(2))

    assert await everything(guard, "ann") == ["Ida home a hideout"]
    assert await everything(guard, "bob") == await everything(guard, None) == ["Ida home the mill"]
    assert [it.until for it in await guard.facts("bob", history=True)] == [None]


async def test_a_walk_goes_out_hop_by_hop_along_typed_edges(guard):
    met = await guard.save_event("p", "We met Ida at the forge.")
    rain = await guard.save_event("p", "It rained in Idaho.")
    fact = await guard.save_fact("p", "Ida", "brother", "Tom", sources=[met])
    debt = await guard.save_fact("p", "Tom", "owes", "ten gold")

    def steps(found):
        return [(it.hops, it.edge, it.node) for it in found]

    assert steps(await guard.related("p", "ida")) == [(1, "mentions", fact), (1, "mentions", met)]
    assert steps(await guard.related("p", Entity("Ida"), 3))[2:] == [
        (2, "mentions", Entity("Tom")),
        (2, "follows", rain),
        (3, "mentions", debt),
        (3, "mentions", Entity("Idaho")),
    ]
    assert steps(await guard.related("p", met, 9, edges=[Edge.SUPPORTS])) == [(1, "supports", fact)]
    assert len(await guard.related("p", "Ida", 9, limit=3)) == 3
    assert await guard.related("p", "Ida", 0) == await guard.related("p", "") == []


async def test_entities_can_be_named_in_a_script_with_no_capitals_or_spaces(guard):
    first = await guard.save_event("p", "昨日、田中さんに会った。", mentions=["田中"])
    second = await guard.save_event("p", "田中は鍛冶屋だ。")

    assert [it.node for it in await guard.related("p", "田中")] == [second, first]
    assert [it.node for it in await guard.related("p", second, edges=["mentions"])] == [
        Entity("田中")
    ]


async def test_why_goes_down_to_the_episodes(guard):
    oath = await guard.save_backstory("I swore to guard the gate.")
    bribe = await guard.save_interaction("p", "Take this purse.")
    fact = await guard.save_fact("p", "p", "offered", "a bribe", sources=[bribe])
    insight = await guard.save_insight("p", "They are not to be trusted.", sources=[fact, oath])

    assert await guard.why(insight) == [fact, oath, bribe]
    assert await guard.discard(bribe)
    assert not await guard.discard(bribe)
    assert await guard.why(insight) == [fact, oath]
    with pytest.raises(UnknownNameError, match="forgotten"):
        await guard.why(bribe)


async def test_notes_and_personas_are_kept_apart_and_outlast_the_run(open_memoir, memoir, guard):
    await guard.set_note("post", {"gate": "north", "hours": [6, 18.5], "relief": None})
    await guard.set_note("debt", 1, player="ann")
    await guard.set_note("debt", 2, player="ann")
    await guard.set_persona("guard", "gruff", "Twenty years on the wall.")
    await memoir.close()
    again = open_memoir()
    guard, baker = again.npc("guard"), again.npc("baker")

    assert await guard.notes() == {"post": {"gate": "north", "hours": [6, 18.5], "relief": None}}
    assert [await guard.note("debt", 0, player=it) for it in ("ann", "bob", None)] == [2, 0, 0]
    assert await guard.persona() == Persona(
        archetype="guard", tone="gruff", description="Twenty years on the wall."
    )
    assert (await baker.persona(), await baker.notes(), await guard.recall("ann")) == (None, {}, [])
    assert [await guard.delete_note("post") for _ in range(2)] == [True, False]
    await guard.set_persona()
    assert await guard.persona() is None


@pytest.mark.parametrize("filed_under", [None, "p"])
@pytest.mark.slow
async def test_a_pinned_backstory_outlasts_ten_thousand_trivia(open_memoir, location, filed_under):
    npc = (memoir := open_memoir(cap=500)).npc("guard")
    story = await npc.save_event(filed_under, "I was born at sea.", pinned=True, importance=0)
    first = await npc.save_event("p", "We met Ida.")
    insight = await npc.save_insight("p", "Ida matters.", sources=[first, story], importance=1)
    await asyncio.gather(*(npc.save_event("p", f"Trivia {it} of Ida.") for it in range(10_000)))

    kept = await npc.recall("p", limit=10**6)
    assert story in kept
    assert sum(it.player == "p" for it in kept) == 500
    assert await npc.why(insight) == [story]
    reached = {it.node for it in await npc.related("p", insight, 1000, limit=10**6)}
    assert reached == {*kept, Entity("Ida")} - {insight}
    await memoir.close()
    if isinstance(location, Path):
        assert location.stat().st_size < 200_000
    assert sql(location, "SELECT count(*) FROM records") == [(len(kept),)]


async def test_the_cap_takes_the_least_important_and_then_the_oldest(open_memoir):
    npc = open_memoir(cap=3).npc("guard")
    await npc.save_event("other", "Apart.", importance=0)
    for text, importance in [("a", 0.9), ("b", 0.5), ("c", 0.1), ("d", 0.5), ("e", 0.5)]:
        await npc.save_event("p", text, importance=importance)

    assert await everything(npc, "p") == ["a", "d", "e"]
    assert await everything(npc, "other") == ["Apart."]


async def test_a_head_full_of_great_events_still_takes_in_the_latest(open_memoir):
    npc = open_memoir(cap=20).npc("guard")
    for number in range(30):
        await npc.save_event("p", str(number), importance=1 if number < 20 else 0.1)

    assert await everything(npc, "p") == [*map(str, range(2, 20)), "28", "29"]


@pytest.mark.parametrize("pinned", [False, True])
async def test_the_cap_never_brings_a_superseded_fact_back(open_memoir, pinned):
    npc = open_memoir(cap=3).npc("guard")
    await npc.save_fact("p", "Ida", "home", "the mill", importance=1, pinned=pinned)
    await npc.save_fact("p", "Ida", "home", "the inn", importance=0)
    for text in "ab":
        await npc.save_event("p", text)

    assert await everything(npc, "p") == ["a", "b"]
    assert texts(await npc.facts("p", history=True)) == ["Ida home the mill"]


async def test_pinning_past_the_cap_is_refused_whole(open_memoir):
    npc = open_memoir(cap=2).npc("guard")
    for text in "ab":
        await npc.save_backstory(text, pinned=True)

    with pytest.raises(ValueError, match="more pinned memories than the cap of 2"):
        await npc.save_backstory("c", pinned=True)
    await npc.save_event("p", "d")
    assert await everything(npc, "p") == ["a", "b", "d"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda it: it.save_event(7, "x"), TypeError, "player must be text, not int"),
        (lambda it: it.save_event("", "x"), ValueError, "player can't be empty"),
        (lambda it: it.save_interaction(None, "x"), TypeError, "player must be text"),
        (lambda it: it.save_interaction("p", "", ""), ValueError, "said can't be empty"),
        (lambda it: it.save_event("p", b"x"), TypeError, "text must be text, not bytes"),
        (lambda it: it.save_event("p", "x" * 100_001), ValueError, "limit of 100,000"),
        (lambda it: it.save_event("p", "ok\ud83d"), ValueError, "surrogate pair, at character 2"),
        (lambda it: it.save_event("p", "x", at=12.5), TypeError, "at must be a datetime"),
        (lambda it: it.save_event("p", "x", importance=5), ValueError, "from 0 to 1, not 5"),
        (lambda it: it.save_event("p", "x", importance=float("nan")), ValueError, "not nan"),
        (lambda it: it.save_event("p", "x", pined=True), TypeError, 'Did you mean "pinned"'),
        (lambda it: it.save_event("p", "x", private="no"), TypeError, "True or False"),
        (lambda it: it.save_event("p", "x", mentions="Ida"), TypeError, "must be a list"),
        (lambda it: it.save_fact("p", "Ida", " ", "x"), ValueError, "relation can't be blank"),
        (lambda it: it.save_insight("p", "x", sources=[1]), TypeError, "must be a Memory"),
        (lambda it: it.set_note("k", {1: 2}), TypeError, "key that is not text"),
        (lambda it: it.set_note("k", {3}), TypeError, "JSON"),
        (lambda it: it.set_note("k", float("inf")), ValueError, "JSON"),
        (lambda it: it.recall("p", 5), TypeError, "query must be text"),
        (lambda it: it.recall("p", limit=-1), ValueError, "limit must be from 0"),
        (lambda it: it.facts("p", at=day(1), history=True), ValueError, "not both"),
        (lambda it: it.related("p", "Ida", edges=["heard_from"]), ValueError, 'mean "heard-from"'),
        (lambda it: it.forget(None), TypeError, "player must be text"),
        (lambda it: it.forget("p", purge="no"), TypeError, "True or False"),
    ],
)
async def test_bad_input_is_named_and_changes_nothing(guard, call, error, message):
    with pytest.raises(error, match=message):
        await call(guard)

    assert (await guard.recall("p"), await guard.notes()) == ([], {})


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"cap": 0}, ValueError, "cap must be from 1"),
        ({"judge": "gemeni:x"}, ValueError, 'Did you mean "gemini"'),
        ({"embedder": len}, TypeError, "embedder must be a model's name"),
        ({"extractor": "local"}, ValueError, "Choose from gemini"),
        ({"single_valued": "home"}, TypeError, "must be a list"),
        ({"clock": day(1)}, TypeError, "clock must be a function"),
    ],
)
def test_a_bad_option_is_refused_before_a_file_is_made(path, options, error, message):
    with pytest.raises(error, match=message):
        Memoir(path, **options)

    assert not path.exists()


async def test_closing_finishes_the_calls_so_far_and_refuses_later_ones(open_memoir, memoir, guard):
    await asyncio.gather(*(guard.save_event("p", str(it)) for it in range(50)), memoir.close())

    with pytest.raises(MemoirError, match="closed"):
        await guard.recall("p")
    assert await everything(open_memoir().npc("guard"), "p") == list(map(str, range(50)))


async def test_a_refused_write_takes_no_other_with_it(guard):
    await guard.save_event("p", "First.", key="taken")
    await guard.recall("p")
    writes = (guard.save_event("p", str(it), key=None if it % 7 else "taken") for it in range(50))

    results = await asyncio.gather(*writes, return_exceptions=True)

    assert [isinstance(it, ValueError) for it in results] == [it % 7 == 0 for it in range(50)]
    assert await everything(guard, "p") == ["First.", *(str(it) for it in range(50) if it % 7)]
