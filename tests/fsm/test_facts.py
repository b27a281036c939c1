"""Machines with facts, variables and timers, and with no scene."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from plots import SECRET, WARY, Judge, locket, machine, wary

from enliven import JudgeError, Memoir, MemoirFSM, UnknownNameError, VesselError
from enliven._fsm import stored
from enliven._fsm.expressions import expression_of
from enliven._fsm.sets import load_machines

RICH, POOR = {"player.coin": 60}, {"player.coin": 10}


class Gate:
    """A memoir with a clock that the test moves."""

    def __init__(self):
        self.now, self.judge = datetime(2030, 1, 1, tzinfo=UTC), Judge()
        self.memoir = Memoir(":memory:", judge=self.judge, clock=lambda: self.now)

    def wait(self, **time):
        self.now += timedelta(**time)

    async def say(self, *lines, npc="guard", player="ann"):
        for line in lines:
            await self.memoir.npc(npc).save_interaction(player, line, "Hm.")

    async def fire(self, machines, condition):
        pair = stored.Pair("guard", "ann", stored.KEY)
        return await stored.update(self.memoir, machines, pair, None, condition)

    async def state(self, fsm, facts=POOR):
        return await fsm.evaluate_state("guard", "ann", self.memoir, facts=facts)


@pytest.fixture
async def gate():
    yield (it := Gate())
    await it.memoir.close()


async def test_an_empty_offer_stays_empty_after_a_judges_failure_and_a_restore():
    verdicts, fsm = [lambda _: 1 / 0, Judge()], MemoirFSM(wary())
    async with Memoir(":memory:", judge=lambda it: verdicts[0](it)) as memoir:
        await memoir.npc("guard").save_interaction("ann", "Here is gold.", "")
        with pytest.raises(JudgeError):
            await fsm.evaluate_state("guard", "ann", memoir, facts=POOR)
        del verdicts[0]
        fsm = MemoirFSM.restore(fsm.snapshot())

        assert await fsm.evaluate_state("guard", "ann", memoir, facts=RICH) == "wary"
        await memoir.npc("guard").save_interaction("ann", "Here is gold.", "")
        assert await fsm.evaluate_state("guard", "ann", memoir, facts=RICH) == "confides"


async def test_an_offer_counts_only_if_the_coins_are_there_when_it_is_made(gate, write):
    fsm = MemoirFSM(write(WARY))
    await gate.say("Here is 50 gold.")
    assert await gate.state(fsm) == "wary"
    await gate.say("Nice weather.")
    assert await gate.state(fsm, RICH) == "wary"
    assert "player_offers_gold" not in gate.judge.questions[0].conditions

    await gate.say("Now here is gold.")

    assert await gate.state(fsm, RICH) == "confides"
    assert fsm.last_decision.takes == {"coin": 50}


async def test_takes_needs_no_requires_and_a_missing_fact_opens_nothing(gate, caplog):
    fsm = MemoirFSM(machine("{a: {transitions: {paid: {to: b, takes: {coin: 50}}}}, b: {}}"))

    assert [fsm.fire("paid", facts=it) for it in (None, POOR, RICH)] == [False, False, True]
    assert 'facts lacks "player.coin"' in caplog.text


@pytest.mark.parametrize("at_once", [True, False])
async def test_each_kind_line_counts_once_however_often_it_is_evaluated(gate, at_once):
    fsm = MemoirFSM(wary())
    for line in ["A kind word.", "Move.", "A kind word."]:
        await gate.say(line)
        for _ in range(0 if at_once else 3):
            await gate.state(fsm := MemoirFSM.restore(fsm.snapshot()))
    assert (await gate.state(fsm), fsm.variables) == ("wary", {"trust": 2})

    await gate.say("A kind word.")

    assert await gate.state(fsm) == "confides"
    assert [(it.condition, it.judge is None) for it in fsm.decisions] == [
        ("player_is_kind", False),
        ("trusted", True),
    ]


async def test_after_goes_by_the_memoirs_clock_and_revives_no_old_offer(gate):
    fsm = MemoirFSM(wary())
    await gate.state(fsm)
    assert fsm.fire("toll_paid", facts=RICH)
    await gate.say("More gold for you.")
    gate.wait(seconds=599)
    fsm = MemoirFSM.restore(fsm.snapshot())
    assert await gate.state(fsm, RICH) == "confides"

    gate.wait(seconds=1)

    assert (await gate.state(fsm, RICH), fsm.variables) == ("wary", {"trust": -3})
    assert gate.judge.questions == []


COOLING = """
angry:
  transitions:
    cools: {to: angry, after: 1m, adds: {anger: -0.1}}
    player_is_kind: {to: angry, adds: {anger: -0.1}}
    calm: {to: sulking, when: anger <= 0}
    tired: {to: asleep, after: 30m}
sulking: {transitions: {over_it: {to: asleep, after: 5m}}}
asleep: {}
"""


@pytest.mark.parametrize(
    ("anger", "minutes", "expected"),
    [
        (1, 8, ("angry", 0.1)),
        (1, 13, ("sulking", 0)),
        (1, 14, ("asleep", 0)),
        (9, 29, ("angry", 6)),
        (9, 30, ("asleep", 5.9)),
        (9, 10**5, ("asleep", 5.9)),
    ],
)
async def test_overdue_timers_catch_up_and_staying_restarts_no_other(
    gate, anger, minutes, expected
):
    fsm = MemoirFSM(machine(COOLING, variables={"anger": anger}))
    await gate.state(fsm, None)
    gate.wait(seconds=30)
    await gate.say("A kind word.")
    await gate.state(fsm, None)

    gate.wait(seconds=60 * minutes - 30)

    assert (await gate.state(fsm, None), fsm.variables["anger"]) == expected


async def test_a_timer_that_repeats_for_years_ends_and_its_variable_stays_finite(gate):
    states = "a: {transitions: {grows: {to: a, after: 1ms, adds: {n: 1000000000}}}}"
    fsm = MemoirFSM(machine(states, variables={"n": 0}))
    await gate.state(fsm, None)
    gate.wait(days=3000)

    await gate.state(fsm, None)

    assert (fsm.variables, len(fsm.decisions)) == ({"n": 10**9}, 257)


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("a + 1 >= 3 and not b", True),
        ("max(a, 7) / 2 == 3.5", True),
        ("a in [1, 2]", True),
        ("a > 1 or unknown > 1", True),
        ('player."old key" == 1', True),
        ("(a if b else -1) < 0", True),
        ("not unknown", False),
        ("not (a / b > 0)", False),
        ("unknown == unknown", False),
    ],
)
def test_a_condition_that_depends_on_an_unknown_value_never_holds(text, holds):
    assert expression_of(text).holds({"a": 2, "b": 0, "player.old key": 1}.get) is holds


@pytest.mark.parametrize(
    ("transition", "message"),
    [
        ("{to: b, when: trsut > 1}", 'unknown variable "trsut". Did you mean "trust"'),
        ("{to: b, adds: {luck: 1}}", "Declare it under variables"),
        ("{to: b, requires: plyer.coin > 1}", 'Did you mean "player"'),
        ("{to: b, requires: player > 1}", "like player.coin"),
        ("{to: b, requires: trust+1 > 1}", "Put spaces around"),
        ("{to: b, requires: trust = 1}", 'Write "=="'),
        ("{to: b, requires: }", "expected a condition, not nothing"),
        ("{to: b, takes: }", "expected a mapping"),
        ("{to: b, takes: {coin: -5}}", "must be positive"),
        ("{to: b, after: 0}", "more than 0"),
        ("{to: b, after: 1m, from: player}", "write requires"),
        ("{to: b, with: widow}", "only a quest"),
        ("{to: a, when: trust > 1}", "leads to itself"),
        ("{to: c, when: trust > 1}", "cycle of when alone"),
    ],
)
def test_a_faulty_transition_is_an_error_that_says_what_to_do(transition, message):
    states = f"a: {{transitions: {{x: {transition}}}}}\nb: {{}}\n"
    states += "c: {transitions: {y: {to: a, when: trust < 0}}}"

    with pytest.raises(VesselError, match=message) as caught:
        MemoirFSM(machine(states, variables={"trust": 0}))

    assert len(caught.value.faults) == 1


@pytest.mark.parametrize(
    ("transition", "message"),
    [
        ("{to: b, when: quest.locket.sougth}", 'Did you mean "sought"'),
        ("{to: b, when: quest.lockit.lost}", 'Did you mean "locket"'),
        ("{to: b, fires: player_ask}", 'Did you mean "player_asks"'),
    ],
)
def test_what_a_machine_says_of_a_quest_is_checked_against_it(transition, message):
    with pytest.raises(VesselError, match=message):
        load_machines([machine(f"{{a: {{transitions: {{x: {transition}}}}}, b: }}"), locket()])


async def test_wrong_facts_and_conditions_are_refused(gate):
    fsm = MemoirFSM(wary())
    for facts, error, message in [
        ({"player.coins": 60}, UnknownNameError, 'Did you mean "player.coin"'),
        ({"coin": 60}, UnknownNameError, "player.coin"),
        ({"player.coin": "60"}, TypeError, "must be a number"),
        ({"player.coin": float("nan")}, ValueError, "finite"),
    ]:
        with pytest.raises(error, match=message):
            await gate.state(fsm, facts)
    with pytest.raises(UnknownNameError, match='Did you mean "toll_paid"'):
        fsm.fire("toll_payed")

    assert await gate.state(fsm, POOR | {"player.health": 3}) == "wary"
    assert not fsm.fire("regrets_it")


def test_a_config_is_the_same_when_it_is_read_from_its_own_data():
    machines = load_machines([locket(), wary() | {"hint": "Stay.", "skills": [], "greets": True}])

    assert load_machines(machines.data()) == machines


def test_the_graph_shows_guards_and_effects(cli, write):
    status, output, _ = cli("graph", write(WARY))

    assert status == 0
    assert "takes 50 coin" in output
    assert "regrets_it (after 600s, trust -3)" in output


async def test_a_secret_is_briefed_only_in_its_state_and_for_its_player(gate):
    machines = load_machines(wary())
    await gate.say("Here is gold.")
    assert (await stored.read(gate.memoir, machines, "guard", "ann")).briefing.knows == ()

    ann = await stored.evaluate(gate.memoir, machines, "guard", "ann", facts=RICH)
    ben = await stored.evaluate(gate.memoir, machines, "guard", "ben", facts=RICH)
    gate.wait(minutes=10)
    later = await stored.evaluate(gate.memoir, machines, "guard", "ann", facts=RICH)

    assert [it.briefing.knows for it in (ann, ben, later)] == [(SECRET,), (), ()]
    assert [it.briefing.never_says for it in (ann, ben)] == [(), ("the miller",)]
    assert SECRET not in repr(gate.judge.questions)


async def test_two_npcs_that_advance_a_quest_at_once_advance_it_once(gate):
    machines, npcs = load_machines(locket()), ["guard", "widow"]
    for npc in npcs:
        await gate.say("Can I help?", npc=npc)

    found = await asyncio.gather(
        *(stored.evaluate(gate.memoir, machines, it, "ann") for it in npcs)
    )

    assert sum(len(it.decisions) for it in found) == 1
    assert [it.variables for it in found] == [{"locket.clues": 1}] * 2
    assert [len(it.briefing.knows) for it in found] == [1, 2]


async def test_a_line_from_before_another_npc_moved_the_quest_is_no_evidence(gate):
    machines, facts = load_machines(locket()), {"player.rock": 1, "npc.coin": 5}
    await gate.say("Here is the locket.", npc="widow")
    await stored.evaluate(gate.memoir, machines, "widow", "ann", facts=facts)

    fired = await gate.fire(machines, "player_asks")
    found = await stored.evaluate(gate.memoir, machines, "widow", "ann", facts=facts)

    assert (fired.is_fired, found.quests) == (True, {"locket": "sought"})


async def test_a_quest_outlives_one_npcs_memory_and_goes_back_with_a_checkpoint(gate):
    async def quest():
        return (await stored.read(gate.memoir, machines, "widow", "ann")).quests["locket"]

    machines, before = load_machines(locket()), await gate.memoir.checkpoint()
    await gate.fire(machines, "player_asks")
    await gate.memoir.npc("guard").forget("ann")
    assert await quest() == "sought"
    after = await gate.memoir.checkpoint()
    await gate.memoir.restore(before)
    assert await quest() == "lost"

    await gate.memoir.forget("ann", purge=True)
    await gate.memoir.restore(after)

    assert await quest() == "lost"
