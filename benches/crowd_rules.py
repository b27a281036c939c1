"""The crowd vessel at 20 ticks a second, as the constants that the baselines hard-code."""

NAMES = [
    *("idle", "walk", "run", "jump", "land", "sit"),
    *("lie_down", "sleep", "eat", "greet", "attack", "hit"),
]
IDLE, WALK, RUN, JUMP, LAND, SIT, LIE_DOWN, SLEEP, EAT, GREET, ATTACK, HIT = range(12)
NONE = -1

ACCEPTED, REDIRECTED, QUEUED, REJECTED = range(4)
OVERRULED, NOT_ALLOWED, BUSY, COOLDOWN, PRECONDITION = range(2, 7)
ENTERED, CUE, DROPPED = range(3)
PROPOSAL, REFLEX, FINISHED, SUPERSEDED, UNMET = 2, 3, 4, 7, 8

POINT = 200_000
"""Stored units in one point of a need."""
FULL = 100 * POINT
FOREVER = 2**30

LENGTH = (FOREVER, FOREVER, 60, 12, 4, FOREVER, 20, FOREVER, 80, 30, 20, 6)
RUN_SPREAD = 100
LOCK = (0, 0, 0, 12, 4, 0, 20, 0, 0, 0, 12, 6)
QUEUE = (99, 99, 99, 99, 99, 99, 0, 99, 99, 99, 5, 99)
STRIKE, GREET_COOLDOWN = 8, 400
FATIGUE_RATE = (500, 1000, 3000, 500, 500, -500, 500, -10_000, 500, 500, 500, 500)
HUNGER_RATE = tuple(-150_000 if state == EAT else 1000 for state in range(12))
STAMINA_RATE = tuple(-80_000 if state == RUN else 20_000 for state in range(12))


def first_step(source: int, target: int) -> int:
    if source == target:
        return target
    if source == JUMP:
        return HIT if target == HIT else LAND
    if target == LAND:
        return NONE
    return LIE_DOWN if target == SLEEP and source != LIE_DOWN else target


FIRST_STEP = tuple(tuple(first_step(a, b) for b in range(12)) for a in range(12))

# The baselines draw the same random numbers as enliven, so that they can be compared with it on
# the very vessel that is timed, ranges and weights included.
MASK, WORD = 2**64 - 1, 2**32 - 1


def mix(bits: int) -> int:
    bits = (bits + 0x9E3779B97F4A7C15) & MASK
    bits = ((bits ^ bits >> 30) * 0xBF58476D1CE4E5B9) & MASK
    bits = ((bits ^ bits >> 27) * 0x94D049BB133111EB) & MASK
    return bits ^ bits >> 31


SALT = mix(mix(0))
"""For seed 0 and the first generation of beings."""


def key(being):
    """Works on one id, or on an array of uint64."""
    bits = ((being ^ (SALT & WORD)) * 0x85EBCA6B) & WORD
    bits = ((bits ^ bits >> 15) * 0xC2B2AE35) & WORD
    return ((bits ^ bits >> 16) + (SALT >> 32)) & WORD
