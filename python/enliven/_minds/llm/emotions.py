"""The emotion that a model's tag or stage direction stands for."""

import re

from enliven._skills.communicate import EMOTIONS

_WORDS = {
    "happy": r"happ(y|ily|iness)|smil(e|es|ing)|grin(s|ning)?|beam(s|ing)|joy(ful(ly)?)?|glad(ly)?"
    r"|cheer(s|y|ful(ly)?)|pleased|delighted|excited(ly)?|warm(ly)?|friendly|grateful(ly)?|relieved",
    "sad": r"sad(ly|ness)?|sigh(s|ing)?|sorrow(ful(ly)?)?|unhappy|mournful(ly)?|gloom(y|ily)"
    r"|grie(f|ving)|melancholy|somb(er|re)(ly)?|disappointed|downcast|wistful(ly)?",
    "angry": r"ang(er|ry|rily)|furious(ly)?|mad|(en)?raged?|annoyed|irritated|hostile|stern(ly)?"
    r"|(scowl|growl|snarl|frown|shout|yell)(s|ing)?|glar(e|es|ing)",
    "laugh": r"laugh(s|ing|ter)?|(chuckl|giggl|cackl)(e|es|ing)|(snicker|guffaw)(s|ing)?|amused",
    "cry": r"cr(y|ies|ying)|sob(s|bing)?|(weep|wail|whimper)(s|ing)?|tear(s|ful(ly)?)|sniffles",
}
_ANY = re.compile(
    r"\b(?:" + "|".join(f"(?P<{it}>{_WORDS[it]})" for it in EMOTIONS) + r")\b", re.IGNORECASE
)
_NEGATION = re.compile(r"\b(not|no|never|without)\b", re.IGNORECASE)


def emotion_in(direction: str) -> str | None:
    """The last that it names, since "smiles sadly" is sad."""
    found = [it.lastgroup for it in _ANY.finditer(_NEGATION.split(direction)[0])]
    return found[-1] if found else None
