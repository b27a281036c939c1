"""What a game needs to write a skill of its own."""

from enliven._skills.arguments import Point
from enliven._skills.me import Me
from enliven._skills.skill import Skill, skill
from enliven._skills.steps import Do, Done, Finish, Go, Refusal, Steps, Wait

__all__ = [
    "Do",
    "Done",
    "Finish",
    "Go",
    "Me",
    "Point",
    "Refusal",
    "Skill",
    "Steps",
    "Wait",
    "skill",
]
