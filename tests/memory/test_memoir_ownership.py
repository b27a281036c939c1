"""Whose each memory is: its origin, the players that it concerns, and purges by that record."""

import random
from datetime import timedelta

import pytest
from memories import day, everything, on_disk, sql, texts
from seeds import seeds

from enliven import UnknownNameError
from enliven._memory import consulting, forgetting, purges
from enliven._memory.arguments import moment
from enliven._memory.graph import Graph
from enliven._memory.saving import episode, save
from enliven._memory.stores.store import Scope
from enliven.memory import Origin


async def consult(memoir, player, words, *, reflect=False):
    asker = consulting.Asker("guard", player, lambda it: it in {"ann", "bob"} - {player})
    found = await memoir._worker.write(consulting.consult, asker, reflect, words, moment(day(9)))
    return found.value, found.concerns


async def test_every_write_records_an_origin(open_memoir):
    memoir = open_memoir()
    guard = memoir.npc("guard")
    said = await guard.save_interaction("ann", "Open up.", "No.", scripted=True)
    told = await guard.save_event("ann", "She steals.", speaker="baker")
    seen = await guard.save_event("ann", "Ann kicked the gate.")
    written = [
        (said, "player"),
        (told, "hearsay"),
        (seen, "game"),
        (await guard.save_interaction("ann", "", "Halt!"), "npc"),
        (await guard.save_event("ann", "Please.", speaker="ann"), "player"),
        (await guard.save_event("ann", "Go away.", speaker="guard"), "npc"),
        (await guard.save_event("ann", "The guard shoved Ann.", origin="npc"), "npc"),
        (await guard.save_event("ann", "Hi.", speaker="Ann Lee", origin=Origin.PLAYER), "player"),
        (await guard.save_backstory("Born at sea."), "game"),
        (await guard.save_fact("ann", "Ann", "owns", "a mule"), "game"),
        (await guard.save_fact("ann", "Ann", "wants", "in", sources=[said]), "player"),
        (await guard.save_fact("ann", "Ann", "job", "thief", sources=[said, told]), "hearsay"),
        (await guard.save_insight("ann", "She is rash.", sources=[seen]), "npc"),
        (await guard.save_insight("ann", "She is a crook.", sources=[told]), "hearsay"),
    ]
    await memoir.link("guard", "baker")
    heard = await memoir.gossip()

    again = open_memoir().npc("guard")
    for memory, origin in written:
        assert memory.origin is (await again.memory("ann", memory.id)).origin is Origin(origin)
    assert {(it.origin, it.source) for it in heard} == {(Origin.HEARSAY, "guard")}
    assert [(await again.memory("ann", it.id)).scripted for it in (said, told)] == [True, False]


async def test_an_extracted_fact_has_its_episodes_origin_and_owners(open_memoir):
    memoir = open_memoir(extractor=lambda _: [("Bob", "owes", "Ann")], cap=1)
    await memoir.npc("guard").save_interaction("bob", "I owe Ann.", concerns=["ann"])
    await memoir.flush()

    [fact] = await memoir.npc("guard").facts("bob")

    assert (fact.origin, fact.concerns) == ("player", ("ann",))


@pytest.mark.parametrize(
    ("details", "error", "message"),
    [
        ({"origin": "playr"}, ValueError, 'Did you mean "player"'),
        ({"origin": 1}, TypeError, "origin must be text"),
        ({"scripted": "yes"}, TypeError, "scripted must be True or False"),
        ({"concerns": "ann"}, TypeError, "concerns must be a list"),
        ({"concerns": [""]}, ValueError, "can't be empty"),
    ],
)
async def test_a_bad_origin_or_owner_writes_nothing(guard, details, error, message):
    with pytest.raises(error, match=message):
        await guard.save_event("bob", "A thing.", **details)

    assert await guard.players() == []


async def test_what_concerns_one_player_is_kept_from_another(memoir, guard):
    await guard.save_fact(None, "the vault", "location", "the bank", at=day(1))
    theft = await guard.save_event(None, "Ann robbed the vault.", concerns=["ann"], pinned=True)
    await guard.save_fact(None, "the vault", "location", "Ann's cart", sources=[theft], at=day(2))
    insight = await guard.save_insight(None, "Ann covets the vault.", sources=[theft])
    await memoir.link("guard", "baker")
    await memoir.gossip()

    for npc in (guard, memoir.npc("baker")):
        for player, expected in [("ann", True), ("bob", False), (None, False)]:
            asks = [npc.recall(player), npc.recall(player, "vault"), npc.context(player, "vault")]
            asks += [npc.facts(player, history=True), npc.related(player, "the vault", 5)]
            assert {"Ann" in repr(await it) for it in asks} == {expected}
    assert [it.value for it in await guard.facts("bob")] == ["the bank"]
    with pytest.raises(UnknownNameError):
        await guard.memory("bob", theft.id)
    assert (insight.concerns, await guard.why(insight)) == (("ann",), [theft])
    assert await guard.discard(theft)


async def test_the_recall_and_reflect_skills_go_by_whom_a_memory_concerns(memoir, guard):
    await guard.save_event("thug", "thug attacked ann.", concerns=["ann"])
    await guard.set_note("victim", "ann", concerns=["ann"])

    assert await consult(memoir, "bob", "attacked") == ([], ())
    assert await consult(memoir, "bob", "victim") == ([], ())
    assert await consult(memoir, "bob", None, reflect=True) == (None, ())
    assert await consult(memoir, "ann", "attacked") == (["thug attacked ann."], ("ann",))
    assert (await consult(memoir, None, None, reflect=True))[1] == ("ann",)
    assert [it.concerns for it in await guard.recall("thug")] == [("ann",)] * 2


async def test_forgetting_takes_what_concerns_the_player_until_a_checkpoint_is_back(memoir, guard):
    await guard.save_event("thug", "thug attacked ann.", concerns=["ann"])
    await guard.save_event("thug", "thug is no ann.")
    await guard.set_note("victim", 1, concerns=["ann"])
    before = await memoir.checkpoint()

    await memoir.npc("baker").forget("ann")
    assert len(await everything(guard, "thug")) == 2
    await memoir.forget("ann")
    assert (await everything(guard, "thug"), await guard.notes()) == (["thug is no ann."], {})

    await memoir.restore(before)
    assert (len(await everything(guard, "thug")), await guard.notes()) == (2, {"victim": 1})


async def test_purging_a_villagers_id_takes_only_what_is_filed_under_it(memoir, guard):
    mira = memoir.npc("Mira")
    await mira.set_persona("weaver")
    await mira.save_event("ann", "Fine cloth!", speaker="Mira")
    await guard.save_event("ann", "Fine cloth!", speaker="Mira")
    await memoir.link("Mira", "baker", mutual=True)
    await memoir.gossip()
    await guard.save_interaction("Mira", "I am a player.")

    await memoir.forget("Mira", purge=True)

    assert await guard.players() == ["ann"]
    assert ((await mira.persona()).archetype, len(await memoir.links())) == ("weaver", 2)
    for npc in (mira, guard, memoir.npc("baker")):
        assert await everything(npc, "ann") == ["Fine cloth!"]


async def test_purging_an_avatar_leaves_not_even_its_id(memoir, guard, location):
    name = "Zoë-xyzzy"
    await memoir._worker.write(forgetting.mark_avatar, name)
    await memoir.npc(name).save_event("guard", "A plugh.", speaker=name)
    await memoir.npc(name).save_event(None, "A plugh nearby.")
    await guard.save_event("bob", "Bob came.")
    quoted = await guard.save_event("bob", "Bob has a plugh.", speaker=name)
    await guard.save_insight("bob", "So, a plugh.", sources=[quoted])
    await memoir.link("guard", name, mutual=True)
    await memoir.link("guard", "baker", chance=0)
    await memoir.gossip()
    saves = [await memoir.checkpoint([name]), await memoir.checkpoint([name, "guard"])]
    await memoir.unlink("guard", name)

    await memoir.forget(name, purge=True)

    assert b"xyzzy" not in (stored := on_disk(location))
    assert b"plugh" not in stored
    for it in saves:
        await memoir.restore(it)
    assert await everything(guard, "bob") == ["Bob came."]
    await memoir.link("guard", "baker", chance=1)
    assert await memoir.gossip() == []


async def test_one_npcs_purge_takes_the_avatars_side_of_their_talk_alone(memoir, guard):
    await memoir._worker.write(forgetting.mark_avatar, "ann")
    for other in ("guard", "baker"):
        await memoir.npc("ann").save_event(other, "Hello.", speaker="ann")
        await memoir.npc(other).save_event("thug", "thug attacked ann.", concerns=["ann"])
    await memoir.link("guard", "smith")
    await memoir.gossip()

    await guard.forget("ann", purge=True)

    assert await memoir.npc("ann").players() == ["baker"]
    left = [len(await memoir.npc(it).recall("thug")) for it in ("guard", "smith", "baker")]
    assert left == [0, 0, 1]


async def test_the_record_of_purges_outlasts_going_back_and_names_nobody(
    open_memoir, memoir, location
):
    async def since(after):
        return await open_memoir()._worker.read(purges.since, after)

    await memoir.forget("cyd-xyzzy", purge=True)
    older = await memoir.checkpoint()
    await memoir.forget("ann-xyzzy", purge=True)
    await memoir.npc("guard").forget("bob-xyzzy", purge=True)
    await memoir.forget("dan-xyzzy")
    newer = await memoir.checkpoint()
    await memoir.restore(older)
    times = await memoir._worker.read(lambda graph: graph.store.checkpoints())
    players = [f"{it}-xyzzy" for it in ("ann", "bob", "cyd", "dan")]

    found = await since(times[older])

    assert found.among(players, ["guard"]) == [("ann-xyzzy", None), ("bob-xyzzy", "guard")]
    assert found.among(players[1:], ["baker"]) == []
    assert (await since(times[newer])).entries == (await since(found.last)).entries == []
    assert b"xyzzy" not in on_disk(location)


async def test_the_latest_scene_time_is_kept_and_no_write_moves_it(open_memoir):
    async def kept():
        found = await open_memoir()._worker.read(Graph.scene_time)
        return found and found.datetime()

    memoir = open_memoir()
    await memoir.npc("guard").save_event("ann", "By the wall clock.")
    start = await memoir.checkpoint()
    assert await kept() is None

    memoir._services.scene_clock.note(moment(day(2)))
    await memoir.restore(start)
    assert await kept() == day(2)

    for reached in (day(3), day(3) - timedelta(hours=1)):
        memoir = open_memoir()
        memoir._services.scene_clock.note(moment(reached))
        await memoir.close()
        assert await kept() == day(3)


@pytest.mark.parametrize(("cap", "left", "dropped"), [(None, 13, 7), (5, 5, 15)])
async def test_a_default_cap_spares_what_concerns_a_player(open_memoir, cap, left, dropped):
    memoir = open_memoir(cap=cap)
    for number in range(20):
        record = episode(f"Line {number}", moment(day(1)), 0.5, concerns=["ann"] * (number % 2))
        await memoir._worker.write(save, Scope("guard", "thug"), record, cap=3)

    assert (len(await everything(memoir.npc("guard"), "thug")), memoir.dropped) == (left, dropped)


@pytest.mark.parametrize("teller", ["ann", "smith"])
async def test_passers_by_do_not_bury_a_password(memoir, guard, teller):
    await guard.save_event(teller, "The password is swordfish.", speaker=teller)
    for number in range(70):
        await guard.save_event(f"walker-{number}", "Fine weather.", speaker=f"walker-{number}")

    answer = await consult(memoir, "ann", "password")

    assert answer[0] == [f'{teller} said "The password is swordfish."']


QUESTION, ANSWER = "Where did I hide the key to the old cellar?", "The key lies under the anvil."


async def as_lines(guard, number):
    await guard.save_event("ann", QUESTION.lower() if number % 2 else QUESTION, speaker="ann")
    await guard.save_event("ann", f"Let me think, {number}.", speaker="guard")


@pytest.mark.parametrize(
    "ask",
    [
        as_lines,
        lambda guard, _: guard.save_interaction("ann", QUESTION),
        lambda guard, number: guard.save_interaction("ann", QUESTION, f"Let me think, {number}."),
        lambda guard, _: guard.save_event("ann", QUESTION),
    ],
)
async def test_a_question_that_is_asked_often_does_not_crowd_out_its_answer(memoir, guard, ask):
    await guard.save_event("ann", ANSWER, speaker="ann", at=day(1))
    for number in range(16):
        await ask(guard, number)

    assert ANSWER in texts(await guard.recall("ann", QUESTION))
    assert ANSWER in await guard.context("ann", QUESTION, tokens=300)
    assert ANSWER in str((await consult(memoir, "ann", QUESTION))[0])
    assert len(await guard.recall("ann", QUESTION, 100)) >= 17


async def test_each_reply_to_one_question_can_still_be_found(guard):
    for it in ["wolves", "rain", "the dragon", "taxes", "bread"]:
        await guard.save_interaction("ann", "Tell me more.", f"Beware of {it}.")

    assert (await guard.recall("ann", "dragon"))[0].reply == "Beware of the dragon."


class Game:
    """Random writes, each with a word of its own, and the players that it should belong to."""

    PLAYERS, NPCS = ("500", "the", "gold", "Mira", "qq-xyzzy"), ("guard", "baker", "Mira")
    AVATARS = ("500", "gold", "qq-xyzzy")

    def __init__(self, memoir, seed):
        self.memoir, self.random = memoir, random.Random(seed)
        self.owners, self.saves = {}, []

    def word(self, npc, *owners):
        self.owners[word := f"w{len(self.owners)}plugh"] = {*owners, *{npc} & {*self.AVATARS}}
        return word

    async def step(self):
        pick, memoir = self.random.choice, self.memoir
        npc = memoir.npc(pick(self.NPCS * 2 + self.AVATARS))
        player = pick([*self.PLAYERS, "thug", None])
        concerns = self.random.sample(self.PLAYERS, pick([0, 0, 1, 2]))
        if npc.id in self.AVATARS:
            await memoir._worker.write(forgetting.mark_avatar, npc.id)
        known = [it for it in await npc.recall(player, limit=100) if not it.heard_from]
        sources = self.random.sample(known, min(len(known), pick([0, 1, 2])))
        action = pick(["event"] * 4 + ["fact", "insight", "note", "gossip", "save", "discard"])
        inherited = [p for it in sources for p in it.concerns if action in ("fact", "insight")]
        word = self.word(npc.id, player, *concerns, *inherited)
        text = f"Mira owes the bank 500 gold {word}"
        match action:
            case "event":
                await npc.save_event(player, text, concerns=concerns, key=word)
            case "fact":
                await npc.save_fact(
                    player, "gold", "home", text, sources=sources, concerns=concerns
                )
            case "insight":
                await npc.save_insight(player, text, sources=sources, concerns=concerns)
            case "note":
                await npc.set_note(word, text, player=player, concerns=concerns)
            case "gossip":
                await memoir.link(*self.random.sample(self.NPCS, 2))
                await memoir.gossip()
            case "save":
                self.saves.append(await memoir.checkpoint(pick([None, [npc.id]])))
            case _ if sources:
                await npc.discard(sources[0])


def rows(location):
    """Every record, with the word that it or its owner has."""
    columns = "id, owner, text, key, npc, player, kind, hidden, extra, origin, concerns"
    found = sql(location, f"SELECT {columns} FROM records JOIN scopes ON number = scope")
    found = [tuple(it.decode() if isinstance(it, bytes) else it for it in row) for row in found]
    words = {row[0]: row[2].strip('"').split()[-1] for row in found if "plugh" in row[2]}
    return {row: words.get(row[1] or row[0]) for row in found}


@pytest.mark.parametrize("seed", seeds(10))
async def test_a_purge_takes_all_of_one_player_and_nothing_else(memoir, location, seed):
    game = Game(memoir, seed)
    for _ in range(120):
        await game.step()

    for player in game.random.sample(game.PLAYERS, len(game.PLAYERS)):
        before = rows(location)
        theirs = {word for word, owners in game.owners.items() if player in owners}

        await memoir.forget(player, purge=True)

        stored = on_disk(location)
        assert [it for it in theirs if it.encode() in stored] == []
        assert player != "qq-xyzzy" or b"xyzzy" not in stored
        kept = {row for row, word in before.items() if word not in theirs and row[5] != player}
        assert rows(location).keys() == kept
    for it in game.saves:
        await memoir.restore(it)
