"""What a game needs to write a skill of its own."""

from enliven._skills.arguments import Point
from enliven._skills.skill import Me, Skill, skill
from enliven._skills.steps import Do, Done, Finish, Go, Refusal, Steps, Wait
from enliven._tables import Recipe, recipe

__all__ = [
    "Do",
    "Done",
    "Finish",
    "Go",
    "Me",
    "Point",
    "Recipe",
    "Refusal",
    "Skill",
    "Steps",
    "Wait",
    "recipe",
    "skill",
]
