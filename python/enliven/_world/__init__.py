"""A thin typed face on the core."""

from enliven._world.being import ActiveEffect, Being, LayerState
from enliven._world.events import Event, Events
from enliven._world.verdicts import Verdicts
from enliven._world.world import World

__all__ = ["ActiveEffect", "Being", "Event", "Events", "LayerState", "Verdicts", "World"]
