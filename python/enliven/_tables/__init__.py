"""Skills and minds as data: checks them, and compiles them to the tables that the engine runs."""

from enliven._tables.builtin import BUILT_IN
from enliven._tables.minds import BUILT_IN_MINDS, compiled_mind, read_mind
from enliven._tables.recipes import Recipe, compiled_skill, recipe, recipe_of

__all__ = [
    "BUILT_IN",
    "BUILT_IN_MINDS",
    "Recipe",
    "compiled_mind",
    "compiled_skill",
    "read_mind",
    "recipe",
    "recipe_of",
]
