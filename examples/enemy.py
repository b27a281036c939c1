"""An action-game enemy with a three-hit combo, a cooldown, a stagger and death.

Run it with `python examples/enemy.py`. Its AI only mashes buttons: the timing comes from
enemy.yaml, and the game reacts to events.
"""

from pathlib import Path

from enliven import Being, World

TICK_RATE = 60
NEXT_SWING = {"idle": "jab", "jab": "hook", "hook": "slam"}
DAMAGE = {"jab": 5, "hook": 8, "slam": 20}
# The hero's blows, by tick: one into a hook, and two into slams.
BLOWS = {270: 30, 540: 30, 780: 40}


def strike(enemy: Being, damage: float) -> str:
    """Hurts the enemy, and says how it took the blow. Dying is left to its reflex."""
    enemy.change({"health": -damage})
    verdict = enemy.propose("stagger")
    return f"hero deals {damage}. {verdict.message}"


def main() -> None:
    world = World(tick_rate=TICK_RATE)
    enemy = world.spawn(Path(__file__).with_suffix(".yaml"), name="brawler")

    def tell(tick: int, text: str) -> None:
        print(f"{tick / TICK_RATE:5.2f} s  {text}")

    while enemy.state != "dead":
        if world.tick in BLOWS:
            tell(world.tick, strike(enemy, BLOWS[world.tick]))
        if enemy.state in NEXT_SWING:
            enemy.propose(NEXT_SWING[enemy.state])
        for event in world.advance():
            if event.kind == "entered":
                tell(event.tick, event.state)
            elif event.kind == "cue":
                tell(event.tick, f"{event.state} hits for {DAMAGE[event.state]}")
    tell(world.tick, enemy.propose("jab").message)


if __name__ == "__main__":
    main()
