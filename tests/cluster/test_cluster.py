"""Zones in one process. `tests/on_ray` has them on Ray."""

import json
from collections import Counter
from datetime import datetime

import pytest
from zoned import PEOPLE, play, village

from enliven import UnknownNameError
from enliven.cluster import Cluster, ClusterError, ClusterEvent
from enliven.minds import Budget, LlmMind, MemoirMind, ScriptedModel, UtilityMind

HALVES = [(-1000, -1000, 0, 1000), (0, -1000, 1000, 1000)]
FIELD = {
    "things": {
        "well": {"kind": "well", "at": [20, 0]},
        "bush": {"kind": "berry_bush", "at": [1, 9]},
    },
    "beings": {"Mira": {"at": [-5, 0], "carries": "apple"}, "Ida": {"at": [-5, 2]}},
}


@pytest.fixture
def field():
    with Cluster(FIELD, zones=HALVES) as cluster:
        yield cluster


def endings(events):
    return [(it.name, it.skill, it.cause, it.zone) for it in events if it.kind == "skill_ended"]


def test_a_being_walks_over_the_border_to_a_well_that_it_knew_of(field):
    field.update("Mira", needs={"thirst": 70})
    assert "well" in [it.id for it in field.observe("Mira").things]

    assert field.call("Mira", "drink", {"targetId": "well"})["accepted"]
    events = field.advance(500)

    mira = field.being("Mira")
    assert [(it.name, it.zone, it.tick) for it in events if it.kind == "crossed"] == [
        ("Mira", 1, 80)
    ]
    assert endings(events) == [("Mira", "drink", "done", 1)]
    assert [it for it in events if it.kind == "despawned" or it.cause == "spawned"] == []
    assert (mira["zone"], mira["inventory"], mira["needs"]["thirst"] < 20) == (1, ["apple-1"], True)


def test_nobody_is_seen_over_a_border_and_a_talk_holds_a_being_back(field):
    field.update("Ida", position=(-0.5, 0))
    field.update("Mira", position=(0.5, 0))
    assert field.observe("Ida").beings == []
    assert field.call("Ida", "greet", {"targetId": "Mira"})["reason"] == "unknown_target"

    field.update("Mira", position=(-0.5, 1))
    field.call("Ida", "engage", {"targetId": "Mira"})
    field.advance(20)
    field.update("Mira", position=(0.5, 0))
    field.advance(40)
    assert (field.being("Mira")["zone"], field.being("Mira")["partner"]) == (0, "Ida")

    field.advance(300)
    assert (field.being("Mira")["zone"], field.being("Mira")["partner"]) == (1, None)


def test_a_bush_has_one_stock_however_many_zones_see_it(field):
    field.update("Ida", position=(-0.2, 9))
    field.call("Ida", "harvest", {"targetId": "bush"})
    (ended,) = (it for it in field.advance(200) if it.kind == "skill_ended")
    assert ended.result["reason"] == "unreachable"

    field.call("Mira", "harvest", {"targetId": "bush"})
    field.update("Mira", position=(3, 9))
    field.advance(200)
    assert field.being("Mira")["inventory"] == ["apple-1", "berries-2"]


def test_a_fixed_thing_is_known_on_both_sides_until_it_is_removed(field):
    def known():
        return {it.id for it in field.observe("Mira").things}

    field.place("campfire", "fire", (5, 0))
    field.place("rock", "pebble", (1, 0))
    assert known() == {"well", "bush", "fire"}

    field.remove("fire")
    field.remove("pebble")
    assert known() == {"well", "bush"}
    with pytest.raises(UnknownNameError, match="pebble"):
        field.remove("pebble")


def test_a_name_is_taken_in_every_zone(field):
    field.place("rock", "pebble", (500, 0))
    for name, x in [("Mira", 500), ("pebble", -500)]:
        with pytest.raises(ValueError, match="already has something named"):
            field.spawn("humanoid", name, (x, 0))
        with pytest.raises(ValueError, match="already has something named"):
            field.place("rock", name, (x, 0))
    assert field.beings == ["Ida", "Mira"]


def recalled(cluster, name, words):
    cluster.call(name, "recall", {"key": words})
    return next(it.result for it in cluster.advance(2) if it.skill == "recall")


@pytest.mark.parametrize("is_shared", [False, True])
def test_one_that_is_spawned_again_in_another_zone_remembers_until_it_forgets(is_shared, tmp_path):
    with Cluster(FIELD, zones=HALVES, memoir=tmp_path / "m.db" if is_shared else None) as cluster:
        cluster.set_mind("Ida", "utility")
        cluster.notify("Mira", "Ida hid a key.", about="Ida")
        cluster.update("Mira", position=(50, 0))
        assert recalled(cluster, "Mira", "key") == ["Ida hid a key."]

        cluster.remove("Mira")
        cluster.spawn("humanoid", "Mira", (-50, 0))
        assert (cluster.being("Mira")["zone"], recalled(cluster, "Mira", "key")) == (
            0,
            ["Ida hid a key."],
        )

        cluster.forget("Ida")
        assert recalled(cluster, "Mira", "key") == []


def test_the_digest_is_the_same_however_time_is_cut_and_whatever_is_read():
    with village() as whole, village() as cut, village(seed=1) as other:
        whole.advance(1200, events=False)
        other.advance(1200)
        for ticks in [1, 19, 7, 373, 0, 800]:
            cut.advance(ticks)
            assert len(cut.beings) == sum(cut.census().values()) == 12
            cut.observe("Mira")
            cut.digest()

        assert whole.digest() == cut.digest() != other.digest()


@pytest.mark.slow
def test_a_shared_memoir_gives_the_same_game_as_memories_that_travel(tmp_path):
    # A memoir that the game names gets every memory, and so must the zones' own.
    with village(compact_memories=False) as own, village(memoir=tmp_path / "m.db") as shared:
        told = play(own, 1, 120)
        assert told == play(shared, 1, 120)
        assert own.digest() == shared.digest()
    events = [it for it in told if isinstance(it, ClusterEvent)]
    assert Counter(it.kind for it in events)["crossed"] > 30
    assert sum(it.skill == "reflect" and bool(it.result) for it in events) > 3


@pytest.mark.parametrize(("zones", "beings"), [(2, 90), (3, 100), (7, 700)])
def test_zones_get_about_as_many_beings_each(zones, beings):
    with Cluster("village", zones=zones, beings=beings) as cluster:
        sizes = Counter(cluster.being(it)["zone"] for it in cluster.beings)

    assert (sum(sizes.values()), len(sizes)) == (beings + beings // 10, zones)
    assert max(sizes.values()) < 1.2 * min(sizes.values())


def test_a_crowd_is_shared_out_and_a_vessel_reaches_every_zone():
    lamp = {
        "name": "lamp",
        "initial": "off",
        "states": {"off": {"to": ["on"]}, "on": {"to": ["off"]}},
    }
    with Cluster(zones=3) as cluster:
        cluster.reload(lamp)
        cluster.spawn_many("lamp", 1000)
        cluster.spawn("lamp", "east", (900, 900))

        assert cluster.propose("east", "on")["outcome"] == "accepted"
        assert cluster.census() == {"off": 1000, "on": 1}
        cluster.remove("east")
        assert [(it.name, it.kind) for it in cluster.advance()][1:] == [
            ("east", "entered"),
            ("east", "despawned"),
        ]


def test_one_budget_serves_all_zones_and_a_plan_crosses_with_its_being():
    plan = [("moveTo", {"target": [8, 0]}), ("gesture", {"type": "wave"})]
    mind = LlmMind(ScriptedModel(lambda _: plan), budget=Budget(calls=2), fallback=None)
    with Cluster(FIELD, zones=HALVES, minds={"sage": mind}) as cluster:
        cluster.update("Ida", position=(5, 0))
        for name in ("Mira", "Ida"):
            cluster.set_mind(name, "sage")
        cluster.advance()
        cluster.settle()

        done = [it for it in endings(cluster.advance(400)) if it[0] == "Mira"]

    assert done == [("Mira", "moveTo", "done", 1), ("Mira", "gesture", "done", 1)]
    assert mind.stats.calls == 2


def test_a_guard_that_has_crossed_still_knows_a_threat():
    states = {"idle": {"transitions": {"threat": "wary"}}, "wary": {"lines": ["You again."]}}
    minds = {"guard": MemoirMind({"initialState": "idle", "states": states})}
    asked = []

    def judge(question):
        asked.append(question)
        return {"threat": question.memories[0]}

    def answer(cluster):
        cluster.call("ann", "communicate", {"targetId": "Mira", "content": "Die."})
        events = [it for _ in range(6) for it in cluster.settle() and cluster.advance()]
        return [it.text for it in events if it.kind == "said" and it.name == "Mira"]

    with Cluster(FIELD, zones=HALVES, minds=minds, judge=judge) as cluster:
        cluster.set_mind("Mira", "guard")
        cluster.spawn("humanoid", "ann", (-4, 0), player=True)
        assert answer(cluster) == ["You again."]
        for name in ("Mira", "ann"):
            cluster.update(name, position=(30, 0))

        assert (answer(cluster), len(asked)) == (["You again."], 1)


def test_a_mind_that_calls_its_own_cluster_gets_an_error_and_not_a_deadlock(caplog):
    class Nosy:
        def decide(self, observation):
            cluster.census()

    with Cluster(
        FIELD, zones=HALVES, minds={"nosy": Nosy()}, start=datetime(1400, 5, 1)
    ) as cluster:
        cluster.set_mind("Mira", "nosy")
        cluster.advance()

        assert "can't call the cluster that runs it" in caplog.text
        assert cluster._zones.connections.links[0]._session.engine.now.year == 1400


def test_bad_input_is_refused_and_changes_nothing(field):
    before = field.digest()
    for call, error, message in [
        (lambda: field.being("Mirra"), UnknownNameError, 'Did you mean "Mira"'),
        (lambda: field.call("Nobody", "pose"), UnknownNameError, "Nobody"),
        (lambda: field.call("Mira", "pose", object()), TypeError, "not JSON"),
        (lambda: field.set_mind("Mira", "utilty"), UnknownNameError, 'Did you mean "utility"'),
        (lambda: field.set_mind("Mira", UtilityMind()), TypeError, "minds="),
        (lambda: field.spawn("dragon", "Smaug"), UnknownNameError, "no vessel"),
        (lambda: field.spawn("wolf", "Grey", (5000, 0)), ValueError, "outside the space"),
        (lambda: field.update("Mira", needs={"hunger": 1, "joy": 1}), UnknownNameError, "joy"),
        (lambda: field.place("well", holder="Mira"), ValueError, "can't be carried"),
        (lambda: field.place("apple", holder=["Mira"]), TypeError, "holder must be text"),
        (lambda: field.advance(-1), ValueError, "ticks"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert field.digest() == before

    field.close()
    with pytest.raises(ClusterError, match="closed"):
        field.advance()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"zones": 0}, ValueError, "zones"),
        ({"zones": []}, ValueError, "number of zones"),
        ({"zones": [(0, 0, 1)]}, TypeError, "west, south, east, north"),
        ({"zones": [(0, 0, 1, 1), (5, 0, 1, 1)]}, ValueError, "zone 1"),
        ({"zones": 2, "memoir": ":memory:"}, ValueError, "can't share"),
        ({"zones": 2, "minds": {"x": 5}}, TypeError, "decide"),
        ({"zones": 2, "skills": [5]}, TypeError, "skill"),
        ({"zones": 2, "beings": 0}, ValueError, "beings"),
    ],
)
def test_a_cluster_that_cannot_be_made_says_why(options, error, message):
    with pytest.raises(error, match=message):
        Cluster("village", **options)


def test_the_command_tells_the_story_and_has_the_librarys_digest(cli):
    code, output, _ = cli("run", "village", "--zones", 2, "--seconds", 120, "--seed", 4, "--json")
    figures = json.loads(output)
    with Cluster("village", zones=2, seed=4) as cluster:
        crossings = [it for it in cluster.advance(2400) if it.kind == "crossed"]

        assert (code, figures["digest"]) == (0, cluster.digest())
    assert figures["crossings"] == len(crossings) > 0
    assert sum("crosses into zone" in it for it in figures["story"]) == len(crossings)
    assert sum(figures["zones"]) == figures["beings"] == len(PEOPLE) + 1


@pytest.mark.parametrize(
    "arguments",
    [("village", "--ray", "local"), ("crowd", "--zones", 2), ("village", "--zones", 2, "--trace")],
)
def test_flags_that_do_not_go_together_are_a_usage_error(cli, arguments):
    assert cli("run", *arguments)[0] == 2
