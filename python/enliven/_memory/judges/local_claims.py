"""A condition as the sentences that an entailment model is asked about."""

import re
from dataclasses import dataclass

# A name that starts with one of these has left out its subject, as "has_key" does.
_AUXILIARIES = frozenset({"is", "was", "has", "had", "can", "will", "does", "did", "wants"})
_DETERMINERS = frozenset(
    {"the", "a", "an", "no", "all", "any", "every", "it", "there", "they"}
    | {"someone", "somebody", "anyone", "everyone", "nobody", "something", "nothing"}
)
_PARTICLES = frozenset(
    {"away", "back", "down", "home", "in", "inside", "off", "on", "out", "outside", "over", "up"}
    | {"again", "me", "you", "him", "her", "us", "them", "yes"}
)
# Names drop their articles. With no dictionary at hand, a word after "is" is taken for a noun
# unless it is shaped like an adjective. The model is little bothered when that is wrong.
_ADJECTIVE = re.compile(r"(a|un)\w+|\w+(ed|ing|[^m]y|ful|ous|ish|al|ic|nt|ss|en|e)|\w{1,4}")


@dataclass(frozen=True, slots=True)
class Claim:
    text: str

    @property
    def about_player(self) -> bool:
        return self.text.lower().startswith("the player ")

    @property
    def of_another(self) -> str:
        """The same, said of somebody else. Only for a claim about the player."""
        return "Someone other than t" + self.text[1:]

    @property
    def topic(self) -> str:
        """The same, in the form that zero-shot classifiers are trained on."""
        subject = re.sub(r" is (?=\w+ing\b)", " ", self._clause, count=1)
        return "This example is about " + re.sub(r" (is|was) ", " being ", subject, count=1)

    @property
    def denied(self) -> str:
        return f"It is not true that {self._clause}"

    @property
    def ended(self) -> str:
        return f"It is no longer true that {self._clause}"

    @property
    def _clause(self) -> str:
        return self.text[:1].lower() + self.text[1:]


def claim_of(name: str, description: str | None, role: str) -> Claim:
    """The author's description if there is one, or else the name, made into a sentence."""
    written = (description or "").strip() or name.strip()
    if written[:1].isupper() and len(written.split()) > 1 and written.endswith((".", "?", "!")):
        return Claim(re.sub(r"^Player\b", "The player", written))
    if (description or "").strip():
        return Claim(_sentence(re.sub(r"(?i)^player\b", "the player", written)))
    return Claim(_sentence(" ".join(_with_grammar(_words(name), role.lower()))))


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\s_.-]+", spaced.lower()) or [name]


def _with_grammar(words: list[str], role: str) -> list[str]:
    words = [role if it == "npc" else it for it in words]
    people = ("player", role)
    if words[0] in _AUXILIARIES or (len(words) == 1 and words[0].endswith(("ed", "ing"))):
        words = ["player", *["is"] * words[0].endswith("ing"), *words]
    elif len(words) == 1:
        return ["there is", *words]
    elif len(words) == 2 and words[0] not in people and words[1].endswith("ed"):
        words = [words[0], "was", words[1]]
    elif len(words) == 3 and words[1].endswith("ed") and _is_bare_noun(words[2]):
        words.insert(2, "the")
    if words[-2] == "is" and not _ADJECTIVE.fullmatch(words[-1]) and words[-1] not in people:
        words.insert(-1, "an" if words[-1][0] in "aeiou" else "a")
    result: list[str] = []
    for word in words:
        follows_determiner = bool(result) and result[-1] in _DETERMINERS
        if (word in people or not result) and word not in _DETERMINERS and not follows_determiner:
            result.append("the")
        result.append(word)
    return result


def _is_bare_noun(word: str) -> bool:
    return word not in _PARTICLES and word not in _DETERMINERS and not word.endswith(("ly", "ing"))


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")
