"""The arguments of `communicate`, which are checked with no scene too."""

from typing import Literal, TypeAlias, get_args

from enliven._skills.arguments import Arguments, Id, Text

Emotion: TypeAlias = Literal["happy", "sad", "angry", "laugh", "cry"]
EMOTIONS: tuple[Emotion, ...] = get_args(Emotion)


class OneTarget(Arguments):
    targetId: Id


class Communicate(OneTarget):
    content: Text
    volume: Literal["whisper", "shout"] | None = None
    emotion: Emotion | None = None
