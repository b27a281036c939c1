"""The foragers' rules and layout, in metres and seconds.

The ground is flat and has no edge, and nothing collides. There are 20 ticks a second. Beings move
in straight legs, at 1.4 m/s or, when they flee, at 4. A leg takes a whole number of ticks, rounded
up. Each implementation makes its own random draws, so they agree in rates and not event for event.

Hunger and thirst each start anywhere from 10 to 60. Whatever a forager does, they rise by 0.2 and
0.3 a second, up to 100. At the start, and in the tick in which it finishes anything, a forager
does the first of these that it can:

1. If its thirst is 60 or more and there is water within 120 m, it walks until it is 1.5 m from the
   nearest, and drinks for 2 s. Its thirst then falls by 50.
2. The same for hunger and food, except that it eats for 4 s.
3. It wanders for 20 s. With no pause, it walks from one random point to the next, each drawn evenly
   from within 8 m of where this wander began. When the time is up it stops, even in mid-leg.

Food and water never move or run out, and any number can use them at once.

A predator only wanders, again and again, but for 300 s and within 100 m. At each whole second,
after everyone has moved, it alarms each forager that is within 12 m and wasn't a second before.
That forager drops what it is doing, even a meal or another flight, and flees for 5 s: five legs of
a second, each straight away from where that predator is as the leg begins. Nobody is ever caught.

Meals and drinks are counted when they are finished, and foragers' wanders and flights as they
begin. What happens during the warm-up isn't counted.
"""

import math
import random
from dataclasses import dataclass

TICKS_PER_SECOND = 20
WALK_SPEED, RUN_SPEED = 1.4, 4.0
SIGHT, REACH, ALARM_DISTANCE = 120.0, 1.5, 12.0

LOWEST_START, URGENT, HIGHEST, RELIEF = 10.0, 60.0, 100.0, 50.0
HUNGER_RATE, THIRST_RATE = 0.2, 0.3
EAT_SECONDS, DRINK_SECONDS = 4, 2
WANDER_SECONDS, WANDER_RADIUS = 20, 8.0
# One that lingered at a source would cause most flights, and their rate would depend on luck.
PREDATOR_SECONDS, PREDATOR_RADIUS = 300, 100.0
FLEE_SECONDS = 5

FORAGERS_PER_HECTARE, FORAGERS_PER_PREDATOR = 10, 50
# By then nearly everyone has made the first walk to food and the first to water.
WARM_UP_SECONDS = 300

Point = tuple[float, float]


@dataclass(frozen=True)
class Layout:
    """Where everything starts, in a square from (0, 0) to (`side`, `side`)."""

    side: float
    foragers: list[Point]
    predators: list[Point]
    food: list[Point]
    water: list[Point]


def layout(count: int, seed: int = 0) -> Layout:
    """Scatters `count` foragers, their predators, and one food and one water for each hectare.

    Each list goes from west to east in strips of 100 m, so that neighbours are near in memory.
    """
    if count < FORAGERS_PER_PREDATOR:
        raise ValueError(f"count must be at least {FORAGERS_PER_PREDATOR}, not {count}")
    draws, hectares = random.Random(seed), count // FORAGERS_PER_HECTARE
    side = 100 * math.sqrt(count / FORAGERS_PER_HECTARE)

    def scatter(many: int) -> list[Point]:
        points = [(side * draws.random(), side * draws.random()) for _ in range(many)]
        return sorted(points, key=lambda it: (it[0] // 100, it[1]))

    return Layout(side, *map(scatter, (count, count // FORAGERS_PER_PREDATOR, hectares, hectares)))


@dataclass(frozen=True)
class Result:
    """Processor seconds for a game second, and what one forager does in a game hour."""

    cpu_seconds: float
    meals: float
    drinks: float
    wanders: float
    flights: float

    @classmethod
    def from_totals(cls, count: int, seconds: int, cpu_seconds: float, **totals: int) -> "Result":
        """From the totals of `count` foragers over `seconds` of the game."""
        hours = count * seconds / 3600
        return cls(cpu_seconds / seconds, **{name: it / hours for name, it in totals.items()})


def check_times(seconds: int, warm_up: int) -> None:
    if seconds < 1 or warm_up < 1:
        raise ValueError(f"seconds and warm_up must be at least 1, not {seconds} and {warm_up}")
