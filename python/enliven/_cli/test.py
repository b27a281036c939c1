"""Play players' lines against machines, and check the states and the secrets."""

import argparse

from enliven._cli.options import add_model_arguments, model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a YAML or JSON file with a machine and steps")
    models = "gemini, openai or anthropic[:MODEL], to speak for the NPCs; default: none"
    add("--model", "--mind", type=model("none"), default="none", metavar="NAME", help=models)
    judges = "local, gemini, openai or anthropic[:MODEL]; default: local"
    add("--judge", type=model("local"), default="local", metavar="NAME", help=judges)
    add_model_arguments(parser)
    add("--strict", action="store_true", help="exit with 1 on warnings and unchecked speech too")


def execute(options: argparse.Namespace) -> int:
    from enliven._cli.scripts.command import run_tests  # The other commands needn't wait for it.

    return run_tests(options)
