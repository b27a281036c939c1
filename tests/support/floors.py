"""Random maps, slow and simple references for them, and a mind that only takes notes."""

import math

from enliven import Map

WALKER = {
    "name": "walker",
    "extends": "humanoid",
    "effects": {"slow": {"duration": 2, "speed": 0.4}, "held": {"duration": 1, "speed": 0}},
}
TILES = ["floor", "wall", "open", "closed", "locked"]
FLOOR, WALL, OPEN, CLOSED, LOCKED = range(5)


def random_map(rng, width=14, height=11):
    """Scattered walls and doors, and a few long walls with a door or two."""
    walls = rng.choice([0, 8, 20])
    rows = [rng.choices("#D.", [walls, 3, 80], k=width) for _ in range(height)]
    for _ in range(rng.randrange(1, 4)):
        column, row = rng.randrange(width), rng.randrange(height)
        across = [(it, row) for it in range(width)]
        for x, y in rng.choice([across, [(column, it) for it in range(height)]]):
            rows[y][x] = rng.choices("#D.", [85, 12, 3])[0]
    return Map.from_rows(["".join(it) for it in rows], tile=rng.choice([0.3, 1, 1, 2.5]))


def cell_of(town, point):
    return math.floor(point[0] / town.tile), math.floor(point[1] / town.tile)


def cells(town, *tiles):
    rows = town.tiles.tolist()
    return [(x, y) for y, row in enumerate(rows) for x, it in enumerate(row) if it in tiles]


def point_in(rng, town, cell):
    return tuple((it + rng.choice([0.5, 0.01, 0.99, rng.random()])) * town.tile for it in cell)


def random_point(rng, town):
    return point_in(rng, town, rng.choice(cells(town, FLOOR)))


def reached(town, start, *, opens=True):
    """The cells that can be walked to from a point."""
    free = set(cells(town, FLOOR, OPEN, *[CLOSED] * opens))
    found, edge = set(), {cell_of(town, start)}
    while edge:
        found |= edge
        sides = [[(x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)] for x, y in edge]
        edge = {it for side in sides for it in side} & free - found
    return found


def crossed(town, start, end):
    """The cells that a line passes through, less any that it only grazes."""
    steps = int(math.dist(start, end) / town.tile * 8) + 1
    shares = [(it + 0.37) / steps for it in range(steps)]
    points = ([a + (b - a) * it for a, b in zip(start, end, strict=True)] for it in shares)
    return {cell_of(town, it) for it in points} | {cell_of(town, end)}


def is_hidden(town, start, end):
    between = crossed(town, start, end) - {cell_of(town, start), cell_of(town, end)}
    return any(town.tiles[y, x] in (WALL, CLOSED, LOCKED) for x, y in between)


class Watcher:
    """Notes the time of each decision, and each sighting as its time, kind and who it was."""

    def __init__(self):
        self.asked, self.told = [], []

    def decide(self, observation):
        sightings = [it for it in observation.happenings if it.kind in ("sighted", "lost")]
        self.asked += [observation.time] * bool(sightings)
        self.told += [(observation.time, it.kind, it.who) for it in sightings]

    @property
    def story(self):
        return [f"{kind} {who}" for _, kind, who in self.told]
