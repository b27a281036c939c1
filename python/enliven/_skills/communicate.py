"""The arguments of `communicate`, which are checked with no scene too."""

from typing import Literal, TypeAlias

from enliven._skills.arguments import Arguments, Id, Text

Emotion: TypeAlias = Literal["happy", "sad", "angry", "laugh", "cry"]


class OneTarget(Arguments):
    targetId: Id


class Communicate(OneTarget):
    content: Text
    volume: Literal["whisper", "shout"] | None = None
    emotion: Emotion | None = None
