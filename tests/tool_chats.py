"""Requests for the tests of tool calling."""

from functools import cache

from enliven import Scene
from enliven._providers.tools import Chat, Turn

REST = ("rest", {"durationSec": 60})


@cache
def village_tools():
    return Scene.load("village").tools("Mira")


def chat(**changes):
    return Chat("You are Mira.", village_tools(), [], "It is dusk.", None, 512)._replace(**changes)


def turn(reply, prompt="It is noon."):
    return Turn(prompt, reply, [{"ok": True, "step": n} for n in range(len(reply.calls))])
