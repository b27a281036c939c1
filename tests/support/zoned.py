"""A game to play on a cluster, wherever its zones are."""

import random
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
from pydantic import BaseModel

from enliven import Game
from enliven.cluster import Cluster
from enliven.minds import UtilityMind
from enliven.scenes import Kind, Rules
from enliven.skills import Done, Go, Me, Point, skill

PEOPLE = ["Mira", "Tomas", "Ida", "Bram", "Wren", "Odo", "Sela", "Finn", "Hesta", "Jory"]


class Errand(BaseModel):
    to: Point


@skill("errand")
def errand(me: Me, arguments: Errand):
    """Run there."""
    return Done(me.random()) if me.stage else [Go(arguments.to.position, role="run")]


class Aloof(Rules):
    def accepts(self, being, asker, doing):
        return doing is None


class Courier:
    """Its arguments are none that JSON gives back as they were."""

    def decide(self, observation):
        if observation.skill:
            return None
        far = np.array([-15 if observation.position[0] > 0 else 15, 3])
        return [
            ("remember", {"key": "odd", "value": {1: (2, 3)}}),
            ("pose", {"type": object()}),
            ("errand", {"to": far}),
        ]


def village(compact_memories=None, **options):
    """Its borders run through the middle, and its people lean on their memories."""
    musing = UtilityMind({"recall": 5, "reflect": 4, "remember": 4, "rest": 0.3})
    own = {"minds": {"musing": musing, "courier": Courier()}, "skills": [errand], "rules": Aloof()}
    own["kinds"], scene = {"coin": Kind(portable=True)}, "village"
    if compact_memories is not None:
        scene, own = Game(scene, compact_memories=compact_memories, **own), {}
    cluster = Cluster(scene, **{"zones": 3} | own | options)
    if cluster.tick == 0:
        for name in PEOPLE[::2]:
            cluster.set_mind(name, "musing")
        cluster.set_mind("Jory", "courier")
        cluster.place("coin", holder="Jory")
        cluster.call("Ida", "remember", {"key": "odd", "value": {1: np.float32(2)}})
        cluster.spawn("humanoid", "ann", (1, 1), player=True)
    return cluster


def play(cluster, seed, turns):
    """Returns all that it was told."""
    chance, told = random.Random(seed), []
    for _ in range(turns):
        name, spot = chance.choice(PEOPLE), [chance.uniform(-25, 25) for _ in "xy"]
        match chance.randrange(6):
            case 0 | 1:
                told.append(cluster.call(name, "moveTo", {"target": spot, "speed": "run"}))
            case 2:
                told.append(cluster.notify(name, f"A bell rang {len(told)} times."))
            case 3:
                cluster.update("ann", position=cluster.being(name)["position"])
                told.append(
                    cluster.call("ann", "communicate", {"targetId": name, "content": "Hi."})
                )
            case 4:
                told.append(cluster.place("apple", holder=name))
            case 5:
                cluster.forget("ann", name)
        told += cluster.advance(chance.randrange(1, 70))
    return told


def memories(path):
    query = "SELECT npc, player, kind, at, text FROM records JOIN scopes ON scope = number"
    with closing(sqlite3.connect(path)) as database:
        return Counter(database.execute(query))
