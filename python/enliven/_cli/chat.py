"""Talk to the guard or a villager, who will remember you, or to the NPCs of a scene."""

import argparse
from functools import partial

from enliven._cli.options import add_model_arguments, model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    who = "guard (the default), villager, a villager's name, a MemoirFSM's config, or a scene"
    add("who", nargs="?", default="guard", metavar="WHO", help=who)
    add("--name", help="whom they remember you as; default: a scene's player, or traveller")
    places = "a file or a postgresql:// URL; default: chat.db in your data directory, for one NPC"
    add("--memory", metavar="PLACE", help=places)
    minds = "gemini, openai or anthropic[:MODEL], or none; default: the first with a key"
    add("--mind", type=model("none"), metavar="NAME", help=minds)
    judges = "local, gemini, openai or anthropic[:MODEL]; default: the mind's model, or local"
    add("--judge", type=model("local"), metavar="NAME", help=judges)
    add_model_arguments(parser)
    add("--record", metavar="FILE", help="write a journal, for enliven replay")


def execute(options: argparse.Namespace) -> int:
    # The other commands needn't wait for these.
    from enliven._cli.chat_scene import SceneChat
    from enliven._cli.chat_session import Character, character_of, chat, with_character

    if isinstance(who := character_of(options.who), Character):
        return chat(options, partial(with_character, options, who))
    return chat(options, partial(SceneChat, options, who))
