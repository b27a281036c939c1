"""How many seeds a property test takes."""

import os

_USUAL = 50


def seeds(usual):
    """That many, or more or fewer in proportion to ENLIVEN_SEEDS."""
    return range(max(1, usual * int(os.environ.get("ENLIVEN_SEEDS", _USUAL)) // _USUAL))
