"""Giving, buying, selling and theft, and who hears what."""

import json
import random
from collections import Counter

import pytest
from pydantic import BaseModel
from stagehand import begin, done, endings, noticed, refused, said, wait

from enliven import Map, Memoir, Scene, World
from enliven._world.envelope import SCENE
from enliven.minds import TableMind, UtilityMind
from enliven.scenes import Kind, Rules
from enliven.skills import Done, Me, skill

ROWS = ["." * 40] * 10 + ["#" * 40] + ["." * 40] * 4
KINDS = {"bread": Kind(portable=True, eat={"hunger": -30}, price=2)}
PEOPLE = ("mira", "baker", "tom")


def market(seed=7, **options):
    scene = Scene(World(seed=seed), map=Map.from_rows(ROWS), kinds=KINDS, **options)
    for at, name in enumerate(PEOPLE):
        scene.spawn("humanoid", name, (3 + 3 * at, 8))
    scene.place("coin", "purse", holder="mira", count=9)
    scene.place("bread", "loaves", (6, 9), count=5, owner="baker")
    return scene


def holdings(scene):
    """How many of each kind each being carries, and the ground has."""
    counts = Counter()
    for it in scene.things.values():
        counts[it.holder, it.kind] += it.count
    return counts


def totals(scene):
    return Counter(kind for _, kind in holdings(scene).elements())


def any_call(rng, scene):
    skill = rng.choice(["give", "buy", "buy", "sell", "sell", "pickUp", "drop"])
    things = sorted(scene.things)
    if skill in ("pickUp", "drop"):
        return skill, {"targetId": rng.choice(things)}
    target = rng.choice([*PEOPLE, *PEOPLE, rng.choice(things)])
    item = rng.choice(["bread", "bread", "coin", "rock", rng.choice(things)])
    return skill, {"targetId": target, "itemId": item, "count": rng.choice([1, 1, 1, 2, 3, 50])}


def expected_change(ending, before):
    """What a skill that is done has moved into its being's hands, or out of them."""
    arguments, result = ending.arguments, ending.result
    sign = 1 if ending.skill in ("buy", "pickUp") else -1
    if ending.skill in ("pickUp", "drop"):
        thing = before[arguments["targetId"]]
        return {thing.kind: sign * thing.count}
    named = before.get(arguments["targetId"]) or before.get(arguments["itemId"])
    kind = named.kind if named else arguments["itemId"]
    assert result["count"] == arguments["count"]
    return {kind: sign * result["count"]} | (
        {"coin": -sign * result["paid"]} if result["paid"] else {}
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_trade_is_whole_or_not_at_all(seed):
    rng, scene, outcomes = random.Random(seed), market(rules=Rules(capacity=3)), Counter()
    scene.place("rock", "rock", holder="tom", price=4)
    for _ in range(150):
        who, (skill, arguments) = rng.choice(PEOPLE), any_call(rng, scene)
        before, things, whole = holdings(scene), dict(scene.things), totals(scene)

        scene.call(who, skill, arguments, call_id="it")
        events = wait(scene, rng.choice([0.2, 9, 9, 9]))
        scene.call(who, "pose", {"type": "stand"})
        events += wait(scene, 0.1)

        ending = next((it for it in endings(events) if it.call_id == "it"), None)
        after = holdings(scene)
        assert totals(scene) == whole
        if ending and ending.cause == "done":
            change = {it: after[who, it] - before[who, it] for it in whole}
            assert {k: it for k, it in change.items() if it} == expected_change(ending, things)
        else:
            assert after == before
        outcomes[ending.cause if ending else "refused"] += 1
    assert min(outcomes[it] for it in ("done", "interrupted", "refused")) > 0


@pytest.mark.parametrize("seed", range(4))
def test_nothing_is_made_or_lost_by_calls_that_overlap_deaths_or_restores(seed):
    rng, scene, trades = random.Random(seed), market(seed, rules=Rules(capacity=4)), 0
    scene.place("rock", "rock", holder="tom", price=1)
    scene.place("coin", "savings", holder="baker", count=20, owner="baker")
    scene.place("bread", "rolls", holder="tom", count=4)
    whole = totals(scene)
    for turn in range(300):
        scene.call(rng.choice(PEOPLE), *any_call(rng, scene))
        events = wait(scene, rng.choice([0, 0.2, 0.4, 2]))
        trades += sum(it.cause == "done" and it.result is not None for it in endings(events))
        if turn == 250:
            scene[rng.choice(PEOPLE)].needs["health"] = 0
        if rng.random() < 0.02:
            scene = Scene.restore(scene.snapshot())
        assert totals(scene) == whole
    assert (trades > 5, scene.errors) == (True, 0)


def test_a_purchase_splits_the_stack_pays_the_owner_and_changes_the_owner():
    scene = market()

    result = done(scene, "buy", targetId="loaves", count=2)

    bought = scene.things[result["item"]]
    assert (result["paid"], bought.count, bought.owner, bought.holder) == (4, 2, "mira", "mira")
    assert (scene.coins("mira"), scene.coins("baker"), scene.things["loaves"].count) == (5, 4, 3)
    assert noticed(scene, "baker") == [
        ("notice", "mira", "mira bought 2 bread from baker for 4 coin.")
    ]


def test_a_trade_that_cant_be_made_is_refused_before_the_being_sets_off():
    scene = market()
    scene.spawn("humanoid", "ann", (20, 8), player=True)

    assert refused(scene, "buy", targetId="loaves", count=5) == "precondition"
    assert refused(scene, "buy", targetId="loaves", count=1.5) == "bad_arguments"
    assert refused(scene, "buy", targetId="baker") == "bad_arguments"
    assert refused(scene, "give", targetId="tom", itemId="bread") == "wrong_target"
    assert refused(scene, "sell", targetId="tom", itemId="coin") == "wrong_target"
    assert refused(scene, "sell", targetId="ann", itemId="purse") == "declined"


def test_a_table_names_a_kind_to_buy_with_a_bare_word():
    scene = market()
    option = {"for": "beings", "pick": "first", "when": "not (me.load > 1 or me.skill)"}
    scene.set_mind(
        "mira", TableMind({"options": [option | {"do": "buy", "with": {"itemId": "bread"}}]})
    )

    wait(scene, 10)

    assert holdings(scene)["mira", "bread"] == 1


def test_a_harvest_adds_to_a_stack_only_if_its_kind_has_a_price():
    scene = Scene(kinds=KINDS | {"oven": Kind(yields="bread", stock=9)})
    scene.spawn("humanoid", "mira")
    scene.place("oven", "oven"), scene.place("berry_bush", "bush")

    for node in ["oven", "bush"] * 2:
        done(scene, "harvest", targetId=node)

    assert [it.stack for it in scene.observe("mira").inventory] == [2, 1, 1]


def test_an_observation_shows_stacks_owners_prices_and_coins():
    lines = str(market().observe("mira")).splitlines()

    assert "Coins: 9" in lines
    assert "Things: loaves x5 3 m (bread, owner baker, price 2, eat, pickUp)" in lines


class Order(BaseModel):
    count: int


def test_a_function_skill_trades_and_whispers():
    @skill("order")
    def order(me: Me, arguments: Order):
        baker, loaves = me.other("baker"), me.find("loaves")
        assert me.trade("buy", baker, "bread", arguments.count, trial=True) is None
        paid = me.trade("buy", baker, loaves, arguments.count)["paid"]
        return Done([paid, loaves.count, me.say(baker, "Psst.", "whisper")])

    scene = market(skills=[order])
    scene.move("mira", (1, 8))
    assert refused(scene, "order", count=1) == "gone"
    scene.move("mira", (5, 8))

    assert refused(scene, "order", count=5) == "precondition"
    assert done(scene, "order", count=2) == [4, 3, True]
    assert noticed(scene, "tom") == []


def remembers(scene, who, words):
    return any(words in str(it) for it in done(scene, "recall", who, key="stole"))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("skill", ["pickUp", "eat"])
def test_a_theft_is_noticed_and_remembered_by_just_those_who_see_it(seed, skill):
    rng, scene, sees = random.Random(seed), market(), {"baker": True}
    for name in (f"w{it}" for it in range(10)):
        y, is_asleep = rng.choice([1, 5, 9, 11.5, 14]), rng.random() < 0.3
        scene.spawn("humanoid", name, (rng.uniform(1, 25), y))
        if is_asleep:
            begin(scene, "rest", name, id=name, durationSec=15, preferredMode="sleep")
        sees[name] = y < 10 and not is_asleep

    done(scene, skill, targetId="loaves")
    wait(scene, 15)

    theft = ("theft", "mira", "mira stole loaves, which is baker's.")
    assert {it: theft in noticed(scene, it) for it in sees} == sees
    assert {it: remembers(scene, it, "mira stole") for it in sees} == sees


def test_the_owner_takes_its_own_unremarked():
    scene = market()
    done(scene, "pickUp", "baker", targetId="loaves")

    assert noticed(scene, "mira") == []


def test_the_first_witness_and_the_owner_cry_out():
    scene = market()
    for at in range(5):
        scene.spawn("humanoid", f"w{at}", (6 + at / 4, 8.5))
    for it in scene.beings[1:]:
        scene.set_mind(it, UtilityMind({"buy": 0}))
    begin(scene, "pickUp", targetId="loaves")

    events = wait(scene, 4)

    criers = [it for it in scene.beings if "Stop, thief!" in said(events, it)]
    assert ("baker" in criers, len(criers) <= 2) == (True, True)


@pytest.mark.parametrize("holder", [None, "baker"])
def test_a_hungry_being_buys_food_while_it_can_pay_and_then_doesnt_steal(holder):
    scene = market()
    scene.update_thing("loaves", price=4)
    scene.place("berry_bush", "bush", (2, 2), owner="baker")
    if holder:
        done(scene, "pickUp", "baker", targetId="loaves")
    scene.set_mind("mira", UtilityMind())

    for _ in range(6):
        scene["mira"].needs["hunger"] = 90
        wait(scene, 120)

    assert (scene.coins("mira"), scene.coins("baker"), totals(scene)["bread"]) == (1, 8, 3)
    assert "theft" not in [it[0] for it in noticed(scene, "tom")]
    assert not remembers(scene, "tom", "mira stole")


def test_a_being_keeps_its_coins_and_wares_and_leaves_its_stall_laid_out():
    scene = market()
    scene.place("coin", "till", holder="baker", count=3)
    scene.place("rock", "gem", holder="baker", price=5)
    scene.set_mind("baker", UtilityMind({"eat": 0, "drop": 100, "pickUp": 100}))
    before = holdings(scene)

    wait(scene, 600)

    assert holdings(scene) == before


@pytest.mark.parametrize(
    ("volume", "heard_by"),
    [
        ("whisper", {"beside"}),
        (None, {"beside", "near", "just_behind"}),
        ("shout", {"beside", "near", "just_behind", "behind", "far"}),
    ],
)
def test_volume_and_walls_decide_who_hears(volume, heard_by):
    scene = Scene(map=Map.from_rows(ROWS))
    scene.spawn("humanoid", "mira", (3, 9.5))
    places = {"beside": (5, 9.5), "near": (11, 9.5), "far": (28, 9.5), "too_far": (38, 9.5)}
    places |= {"just_behind": (3, 11.5), "behind": (10, 12), "far_behind": (28, 12)}
    for name, at in places.items():
        scene.spawn("humanoid", name, at)

    done(scene, "communicate", targetId="beside", content="Hello.", volume=volume)

    assert {it for it in places if noticed(scene, it)} == heard_by


def saved(scene):
    world, data, memoir = SCENE.unpack(scene.snapshot())
    return world + json.dumps(data, default=repr).encode() + memoir


class Watcher:
    def __init__(self):
        self.noticed = []

    def decide(self, observation):
        self.noticed += [(it.kind, it.concerns) for it in observation.happenings]


@pytest.mark.parametrize("has_memoir", [False, True])
async def test_a_purge_takes_a_players_sightings_thefts_trades_and_blows(has_memoir):
    scene = market(**{"memoir": Memoir(":memory:")} if has_memoir else {})
    scene.spawn("humanoid", "ann-41", (5, 8), player=True)
    scene.place("coin", "change", holder="ann-41", count=2)
    scene.set_mind("tom", watcher := Watcher())
    done(scene, "buy", "ann-41", targetId="loaves")
    done(scene, "pickUp", "ann-41", targetId="loaves")
    done(scene, "give", targetId="ann-41", itemId="coin")
    done(scene, "attack", "ann-41", targetId="baker")
    happenings = scene.observe("baker").happenings
    assert {(it.kind, it.concerns) for it in happenings} >= {
        (it, ("ann-41",)) for it in ("notice", "theft", "hit")
    }
    assert ("sighted", ("ann-41",)) in watcher.noticed
    assert remembers(scene, "baker", "ann-41")
    for it in scene.observe("ann-41").inventory:
        scene.remove(it.id)
    scene.remove("ann-41")

    assert b"ann-41" in saved(scene)

    await scene.memoir.forget("ann-41", purge=True)
    wait(scene, 2)

    assert b"ann-41" not in saved(scene)
    assert not any("ann-41" in str(scene.observe(it)) for it in PEOPLE)
    assert not any(remembers(scene, it, "ann-41") for it in PEOPLE)


async def test_what_a_purged_player_owned_is_nobodys():
    scene = market(factions={"bob": {}})
    for name in "ann-41", "bob":
        scene.spawn("humanoid", name, (5, 8), player=True)
        scene.place("bread", f"loaf-of-{name[0]}", (4, 8), owner=name)
    done(scene, "inspect", targetId="loaf-of-a")
    assert scene.observe("mira").last["result"]["owner"] == "ann-41"

    for name in "ann-41", "bob":
        scene.remove(name)
        await scene.memoir.forget(name, purge=True)
    wait(scene, 1)

    assert b"ann-41" not in saved(scene)
    owners = [scene.things[it].owner for it in ("loaf-of-a", "loaf-of-b", "loaves")]
    assert owners == [None, "bob", "baker"]


class Ware(BaseModel):
    ware: str


def test_a_games_own_buy_doesnt_put_coins_in_a_prompt():
    @skill("buy")
    def buy(me: Me, arguments: Ware):
        """Buy something."""
        return Done()

    scene = Scene(skills=[buy])
    scene.spawn("humanoid", "mira")
    assert "Coins" not in str(scene.observe("mira"))

    scene.place("coin", holder="mira", count=3)
    assert "Coins: 3" in str(scene.observe("mira"))


async def test_a_purge_finds_a_players_name_on_what_was_carried_into_another_scene():
    home, abroad = Scene(), Scene()
    home.spawn("humanoid", "zelda", player=True)
    home.spawn("humanoid", "porter")
    home.place("apple", "parcel", holder="porter", owner="zelda")
    abroad.import_being(home.export_being("porter"))
    assert abroad.things["parcel"].owner == "zelda"

    await abroad.memoir.forget("zelda", purge=True)
    abroad.advance()

    assert abroad.things["parcel"].owner is None
