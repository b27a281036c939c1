"""A vessel with layers, nested states, wide needs and effects, for the layers above the world."""

BRUTE = {
    "extends": "person",
    "name": "brute",
    "needs": {"health": {"start": 250, "max": 250}, "rage": {"start": 0, "min": -50, "max": 50}},
    "states": {
        "combat": {"initial": "guard", "states": {"guard": {}, "taunt": {"duration": 1}}},
        "roar": {"duration": 1, "adds": {"rage": 20}, "applies": ["haste"]},
    },
    "effects": {
        "poison": {"duration": 6, "rates": {"health": -4}, "stacks": 3},
        "slow": {"duration": 3, "speed": 0.5},
        "haste": {"duration": 2, "speed": 2},
        "silence": {"blocks": ["talk"]},
    },
}

LEANER = BRUTE | {
    "needs": {"health": {"start": 200, "max": 200}},
    "states": {},
    "layers": {"feeling": None},
    "effects": {"poison": {"duration": 6, "rates": {"health": -4}}},
}
"""What a reload may make of it: a layer, a need and effects are gone, and the rest are smaller."""
