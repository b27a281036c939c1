"""A day in the built-in town, and the story that `enliven run` tells of a day."""

import json
import re
from collections import Counter
from math import dist

import pytest

from enliven import Scene

HOUR = 1200
BANDITS, WATCH = {"Grim", "Snag", "Vex"}, {"Bram", "Wren", "Aldo"}


class Day:
    """From 06:00 to 06:00. By the hour, what ended in it, and each being's view at its end."""

    def __init__(self):
        self.scene = scene = Scene.load("town")
        self.coins, self.events, self.seen = sum(map(scene.coins, scene.beings)), {}, {}
        for hour in [*range(6, 24), *range(6)]:
            if hour == 15:
                self.snapshot = scene.snapshot()
            self.events[hour] = scene.advance(HOUR).of_scene
            self.seen[hour] = {it: scene.observe(it) for it in scene.beings}
            if hour == 18:
                self.digest = scene.digest()

    def done(self, skill):
        return [
            (hour, it)
            for hour, events in self.events.items()
            for it in events
            if (it.skill, it.cause) == (skill, "done")
        ]


@pytest.fixture(scope="module")
def day():
    return Day()


def test_the_baker_is_up_first_and_sells_at_dawn(day):
    sales = Counter(hour for hour, it in day.done("buy") if it.arguments["targetId"] == "Hesta")

    assert [k for k, it in day.seen[4].items() if it.state != "sleep"] == ["Hesta"]
    assert sales[6] >= 3
    assert sum(map(day.scene.coins, day.scene.beings)) == day.coins


def test_everyone_is_asleep_in_their_own_bed_at_night(day):
    for hour in (0, 3):
        assert [k for k, it in day.seen[hour].items() if it.state != "sleep"] == []
        assert [k for k, it in day.seen[hour].items() if dist(it.position, it.home) > 2] == []


def test_the_tavern_is_full_in_the_evening(day):
    places = [it.position for it in day.seen[19].values()]

    assert sum(30 < x < 44 and 3 < y < 11 for x, y in places) >= 12


def test_the_thief_steals_and_is_shouted_at(day):
    events = [it for events in day.events.values() for it in events]

    assert "Rook" in {it.name for _, it in day.done("harvest")}
    assert "Rook" in {it.to for it in events if it.text == "Stop, thief!"}


def test_only_the_watch_and_the_bandits_fight_and_all_are_well_by_morning(day):
    blows = [it for events in day.events.values() for it in events if it.kind == "hit"]

    assert {it.name in WATCH for it in blows} == {True, False}
    assert all({it.name, it.to} & WATCH and {it.name, it.to} & BANDITS for it in blows)
    assert {it.name for _, it in day.done("retreat")} & BANDITS
    assert [k for k, it in day.seen[5].items() if it.urgent] == []
    assert not day.scene.errors


def test_a_restore_before_the_raid_changes_nothing(day):
    restored = Scene.restore(day.snapshot)
    restored.advance(4 * HOUR)

    assert restored.digest() == day.digest


def test_a_copy_of_the_town_keeps_to_its_own_bakery():
    scene = Scene.load("town", beings=50)
    sales = [it for it in scene.advance(HOUR).of_scene if (it.skill, it.cause) == ("buy", "done")]

    pairs = {(it.name.endswith(".2"), it.arguments["targetId"]) for it in sales}
    assert {(False, "Hesta"), (True, "Hesta.2")} <= pairs
    assert all(is_copy == seller.endswith(".2") for is_copy, seller in pairs)


ERRANDS = """
day: 48s
factions: {watch: {hostile: [bandits]}, bandits: {}}
rules: {sight: 6}
skills:
  tidyUp: {description: Tidy., steps: [{do: use}]}
things:
  inn: {kind: place, at: [0, 0]}
  gate: {kind: place, at: [103, 0]}
  yard: {kind: place, at: [100, 0]}
  purse: {kind: rock, at: [50, 0], owner: Ann}
beings:
  Ann: &guest
    at: [2, 0]
    mind: utility
    needs: {fatigue: 50}
    schedule: [{at: "06:00", go: inn, do: sit}, {at: "22:00", do: sleep}]
  Bob: {<<: *guest, at: [0, 2]}
  Rook:
    at: [50, 1]
    mind: utility
    schedule:
      - {at: "06:00", do: {pickUp: {targetId: purse}}, once: true}
      - {at: "07:00", do: tidyUp}
  Bram:
    at: [100, 0]
    mind: utility
    faction: watch
    schedule: [{at: "06:00", patrol: [gate, yard]}]
  Wren: {at: [200, 0], mind: utility, faction: watch}
  Grim: {at: [201, 0], faction: bandits, needs: {health: 15}}
"""


@pytest.mark.parametrize("zones", [[], ["--zones", 2]])
def test_a_scene_with_a_day_is_told_for_one_day_with_like_deeds_joined(cli, write, zones):
    figures = json.loads(cli("run", write(ERRANDS), "--json", "--tick-rate", 5, *zones)[1])
    told = [re.fullmatch(r"\d\d:\d\d  (.*)", it)[1] for it in figures["story"]]

    assert figures["seconds"] == 48
    for line in (
        "The bandits: Grim.",
        "Ann and Bob come to the inn.",
        "Rook steals the purse.",
        "Rook tidies up.",
        "Bram goes on patrol.",
        "Wren fights Grim.",
        "Grim dies.",
        "Ann and Bob go to bed.",
        "Day 2 begins.",
    ):
        assert told.count(line) == 1, told


def test_the_town_is_checked_recorded_and_replayed(cli, tmp_path):
    status, told, _ = cli("run", "town", "--seconds", 25, "--record", tmp_path / "day")

    assert status == 0
    assert re.search(r"^06:0\d  Hesta opens the bakery\.$", told, re.M)
    assert re.search(r"^06:\d\d  \w+, .* buy a loaf from Hesta\.$", told, re.M)
    assert "to the same digest" in cli("replay", tmp_path / "day")[1]
    assert cli("check", "town", "--strict")[0] == 0
