"""Minds for a scene's beings, and what they are shown."""

from enliven._minds.random_mind import RandomMind
from enliven._minds.utility_mind import UtilityMind
from enliven._scenes.observing import Mind, Observation, Seen
from enliven._scenes.state import Happening

__all__ = ["Happening", "Mind", "Observation", "RandomMind", "Seen", "UtilityMind"]
