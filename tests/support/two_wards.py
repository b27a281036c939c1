"""A town of two wards, with a wall between them that has two doors."""

import random
from collections import Counter
from itertools import chain

from enliven import Game
from enliven.cluster import Cluster

ROWS = [
    "########################################",
    "#...................#..................#",
    "#.....######........D........#####.....#",
    "#..........#........#........#.........#",
    "#..........#........#........#.........#",
    "#..........#........#........#####.....#",
    "#...................D..................#",
    "#...................#..................#",
    "########################################",
]
NORTH_DOOR, SOUTH_DOOR = (20, 2), (20, 6)
WEST, EAST = (3.5, 4.5), (31.5, 3.5)
HALVES = [(0, 0, 20.5, 9), (20.5, 0, 40, 9)]
"""The border runs through the middle of both doors."""
PEOPLE = ["Ada", "Ben", "Cal", "Dee"]

SCENE = {
    "map": {"rows": ROWS},
    "day": "2m",
    "rules": {"sight": 3, "landmark_sight": 3},
    "factions": {"watch": {}, "guild": {}},
    "things": {
        "gate": {"kind": "place", "at": [*WEST]},
        "barracks": {"kind": "place", "at": [*EAST], "owner": "watch"},
    },
    "beings": {
        "Ada": {
            "at": [2.5, 2.5],
            "mind": "utility",
            "faction": "watch",
            "carries": {"coin": 10},
            "schedule": [
                {"at": "06:00", "patrol": ["gate", "barracks"]},
                {"at": "18:00", "go": "barracks", "do": "sleep"},
            ],
        },
        "Ben": {"at": [15.5, 6.5], "carries": {"coin": 7, "apple": 3}},
        "Cal": {"at": [25.5, 6.5], "faction": "guild", "carries": {"coin": 5}},
        "Dee": {"at": [36.5, 6.5], "carries": {"apple": 4}},
    },
}


def town(zones=HALVES, on_events=None, **options):
    return Cluster(Game(SCENE, on_events=on_events), zones=zones, **options)


async def _items(host):
    return [(it.kind, it.count) for it in host.engine.things.values() if it.traits.portable]


def goods(cluster):
    """How many of each kind there are in all the zones."""
    total = Counter()
    for kind, count in chain(*cluster._wait(cluster._backend.query_all(_items))):
        total[kind] += count
    return total


def play(cluster, seed, turns):
    """Returns all that it was told."""
    chance, told = random.Random(seed), []
    for _ in range(turns):
        name, other = chance.sample(PEOPLE[1:], 2)
        door = chance.choice([NORTH_DOOR, SOUTH_DOOR])
        match chance.randrange(8):
            case 0 | 1 | 2:
                spot = [chance.uniform(14, 19), chance.uniform(22, 27)][chance.randrange(2)], 4.5
                told.append(cluster.call(name, "moveTo", {"target": spot, "speed": "run"}))
            case 3 | 4:
                gift = {"targetId": other, "itemId": chance.choice(["coin", "apple"]), "count": 2}
                told.append(cluster.call(name, "give", gift))
            case 5:
                cluster.set_door(door, chance.choice(["open", "closed", "closed", "locked"]))
            case 6:
                cluster.set_tile(chance.randrange(14, 19), 3, chance.choice(["wall", "floor"]))
            case 7:
                cluster.update_thing("gate", price=len(told))
        told += cluster.advance(chance.randrange(1, 70))
    return told
