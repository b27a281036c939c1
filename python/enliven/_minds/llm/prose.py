"""Finds the spoken sentences in a model's prose, leaving out calls, markup and stage directions.

The parser is a generator that takes one character at a time, so how the text was cut into pieces
can't matter. It looks ahead only where it must, and never far.
"""

import re
from collections.abc import Generator
from enum import Enum, auto
from typing import TypeAlias, TypeVar

from enliven._minds.llm.emotions import emotion_in

_T = TypeVar("_T")
_Reading: TypeAlias = Generator[None, str, _T]
"""It is sent characters, and then "" for ever."""

_MOST_READ = 8000
_LONGEST_SPAN, _LONGEST_LABEL = 300, 48

_CONTROLS = (
    r"\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u206f\ud800-\udfff\ufeff\ufff9-\uffff"
)
_CONTROL = re.compile(rf"\x1b\[[0-?]*[@-~]|[{_CONTROLS}\U000e0000-\U000e007f]")
_LINE_BREAKS = "\n\v\f\u2028\u2029"
_WIDE_STOPS = "。\uff01\uff1f\uff61"
_STOPS = f".!?…؟।\u06d4{_WIDE_STOPS}"
_QUOTES = {
    '"': '"',
    "“": "”",
    "„": "“",
    "«": "»",
    "「": "」",
    "『": "』",
    "'": "'",
    "\u2018": "\u2019",
}
_BRACKETS = {"(": ")", "[": "]", "\uff08": "\uff09", "【": "】"}
_CLOSERS = "".join([*_QUOTES.values(), *_BRACKETS.values()])
_ABBREVIATION = re.compile(
    r"(?<![\w'\u2019])(?:Mrs?|Ms|Mme|Dr|St|Mt|Prof|Capt|Cpt|Sgt|Lt|Col|Gen|Rev|Fr|Sr|Jr|vs|cf"
    r"|[A-HJ-Z]|e\.g|i\.e)\.\Z"
)
# The next word tells whether these end a sentence.
_DOUBTFUL_END = re.compile(
    r"(?:\b(?:etc|approx|[ap]\.m|lbs?|oz|ft|No)\.|\.\.|…|[" + re.escape(_CLOSERS) + r"])\Z"
)

_TAG = re.compile(r"/?[A-Za-z][\w:-]*(?:=\S+|(?:\s+[\w-]+=.*)?)\s?/?|[|\uff5c]\S+|\w+\|")
_CALL_TAG = re.compile(r"(tool\w*|function\w*|invoke|action|code|json|[\w]+:tool_call)\b", re.I)
_CALL_TOKEN = re.compile(r"tool|python_tag|action|call", re.IGNORECASE)
_TURN_TAG = re.compile(r"[|\uff5c].*|.*\||/?s|eos|(start|end)_of_turn|/?INST")
_DATA = re.compile(r"\s*(?:[\"'{}]|[A-Za-z_]\w*\s?:)")
_LISTED_DATA = re.compile(r"\s*(?:\{|[A-Za-z_][\w.]*\((?!s\))|\"\w+\"\s*,)")
_CALLED = re.compile(r"(?<![\w.])(?:[a-z_]\w*\.)*[A-Za-z_]\w*\Z", re.ASCII)
_ARGUMENTS = re.compile(r"\s*(?:[\"'{\[)]|\w+\s*[=:(,.]|(?!ies|ren|ish)\w{3,}\)|\d+\))", re.ASCII)
_BARE_CALL = re.compile(r"/?[A-Za-z_]\w*:?\s+[A-Za-z_]\w*=\S.*")

_GESTURES = (
    "nod|shrug|pause|cough|whisper|wink|smirk|grunt|yawn|gasp|mutter|sniff|snort|spit|bow|lean"
    "|look|glance|point|wave|clear|shake|cross|draw|step|turn|raise|narrow|roll|scratch|sigh|laugh"
    "|smile|grin|chuckle|giggle|frown|scowl|growl|glare|sob|weep|crie|shout"
)
_GESTURE = re.compile(rf"(?:{_GESTURES})s\b|(?:sigh|pause|cough|gasp|sob|chuckle)\Z", re.IGNORECASE)
_NARRATION = re.compile(r"(?:He|She|They|The|\w+(?:[^s\W]s|ing|ly|ed))\b")
_PERSONAL = re.compile(r"\b(?:I|me|my|we|us|you|your)\b", re.IGNORECASE)
_SAYS = (
    "says|said|asks|asked|replies|replied|adds|added|(?:growl|mutter|whisper|shout|bark)(?:s|ed)"
)
_ATTRIBUTION = re.compile(
    rf"(?<=[,.!?…])[\"”] (?:the )?(?!I\b)\w+(?: \w+)? (?:{_SAYS})\b[^\"“]*(?:[\"“]|\Z)"
)
_LINE_MARKUP = re.compile(r"\A(?:#{1,6} |> ?|[-+•] )+")
_LINK = re.compile(r"!?\[([^\[\]]*)\]\(\w+:[^\s()]*\)")

_OWN_LABELS = {"npc", "assistant", "response", "answer", "final answer", "reply", "speech", "say"}
_OTHER_LABELS = {"player", "user", "human", "instruction", "system"}
_NOTE_LABELS = {"note", "ooc", "out of character"}
"""Only in brackets do these mark a remark to the reader."""
_THOUGHT_LABELS = re.compile(
    r"(my |inner |internal )?(thoughts?|thinking|reasoning|analysis|monologue)( process)?"
)
_ASIDE_LABELS = re.compile(
    r"action( input)?|observation|narrator|emotion|(tool|function)( calls?)?|arguments|parameters"
)


class _Thought(Enum):
    """How far the text is past a label such as "Thought:"."""

    NONE = auto()
    LINE = auto()
    """Still on its line, which is never speech."""
    PARAGRAPH = auto()
    """What follows is held: it is speech only if nothing comes after it."""


def one_line(text: str) -> str:
    """With no control characters, and single spaces."""
    return " ".join(_CONTROL.sub("", text).split())


def joined(line: str, sentence: str) -> str:
    is_close = not line or line.rstrip(_CLOSERS).endswith(tuple(_WIDE_STOPS))
    return line + " " * (not is_close) + sentence


def _name(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold())).removeprefix("the ")


class ProseParser:
    """Splits one answer, which has no tagged reasoning, into the sentences that the NPC speaks."""

    def __init__(self, npc: str, player: str | None) -> None:
        self.emotion: str | None = None
        self._npc, self._player = _name(npc), _name(player or "")
        self._ahead: list[str] = []
        """Characters to read again, the next one last."""
        self._sentence = ""
        self._found: list[str] = []
        self._held: list[str] = []
        self._thought = _Thought.NONE
        self._closing_quote = ""
        self._has_spoken = self._is_over = self._is_cut_off = False
        self._is_line_start = True
        self._room = _MOST_READ
        self._parser = self._parse()
        next(self._parser)

    def feed(self, piece: str) -> list[str]:
        for char in piece[: self._room]:
            if char == "\x1b" or (char != "\r" and not _CONTROL.match(char)):
                self._parser.send("\n" if char in _LINE_BREAKS else " " if char.isspace() else char)
        self._is_cut_off |= len(piece) > self._room
        self._room = max(0, self._room - len(piece))
        found, self._found = self._found, []
        return found

    def finish(self, *, is_cut_off: bool) -> list[str]:
        self._is_cut_off |= is_cut_off
        while not self._is_over:
            self._parser.send("")
        return self.feed("")

    def _parse(self) -> _Reading[None]:
        while not self._is_over and (char := (yield from self._next())):
            yield from self._take(char)
        is_whole = self._sentence.rstrip(f" {_CLOSERS}").endswith(tuple(_STOPS))
        if is_whole or not self._is_cut_off:
            self._end_sentence()
        if not self._is_cut_off:
            self._found += self._held
        self._is_over = True
        while True:
            yield

    def _next(self) -> _Reading[str]:
        return self._ahead.pop() if self._ahead else (yield)

    def _unread(self, text: str) -> None:
        self._ahead += reversed(text)

    def _until(self, ends: str, most: int = _LONGEST_SPAN) -> _Reading[str]:
        """Reads up to and including one of `ends`."""
        text = ""
        while len(text) < most and (char := (yield from self._next())):
            text += char
            if char in ends:
                break
        return text

    def _peek(self, ends: str = "", most: int = 1) -> _Reading[str]:
        self._unread(text := (yield from self._until(ends, most)))
        return text

    def _run_of(self, chars: str) -> _Reading[str]:
        run = ""
        while (char := (yield from self._next())) and char in chars:
            run += char
        self._unread(char)
        return run

    def _skip_past(self, end: str) -> _Reading[None]:
        tail = ""
        while tail.lower() != end and (char := (yield from self._next())):
            tail = (tail + char)[-len(end) :]

    def _skip_nested(self) -> _Reading[None]:
        """Skips to the bracket that closes the one just read."""
        depth, quote, last = 1, "", ""
        while depth and (char := (yield from self._next())):
            if quote and char == "\\":
                yield from self._next()
            elif quote:
                # An apostrophe is followed by a letter.
                if char == quote and not (char == "'" and (yield from self._peek()).isalpha()):
                    quote = ""
            elif char == '"' or (char == "'" and not last.isalpha()):
                quote = char
            else:
                depth += (char in "([{") - (char in ")]}")
            last = char

    def _take(self, char: str) -> _Reading[None]:
        if char == "\n":
            yield from self._line_break()
        elif char in _STOPS:
            yield from self._stop(char)
        elif char in _BRACKETS:
            yield from self._bracket(char)
        elif char == "*" or (char == "_" and not self._sentence[-1:].isalnum()):
            yield from self._emphasis(char)
        elif char in "`~":
            yield from self._code(char)
        elif char == "<":
            yield from self._tag()
        elif char == "{" and _DATA.match((yield from self._peek("\"'{}:", _LONGEST_LABEL))):
            yield from self._data()
        elif char in ":\uff1a":
            yield from self._label(char)
        elif char == "\x1b":
            if (yield from self._peek()) == "[":
                yield from self._run_of("[0123456789;?")
                yield from self._next()
        elif self._sentence == "analysis" and char.isupper():
            # A server has stripped the special tokens from around harmony's channels.
            self._sentence = ""
            yield from self._skip_past("assistantfinal")
        elif char != " " or self._sentence[-1:] not in ("", " "):
            self._sentence += char

    def _line_break(self) -> _Reading[None]:
        is_heading = _name(self._sentence[: _LONGEST_LABEL + 1]) in (self._npc, "assistant")
        if is_heading and not self._has_spoken and not self._sentence.endswith(tuple(_STOPS)):
            self._sentence = ""
        self._end_sentence()
        self._is_line_start = True
        if self._thought is not _Thought.NONE:
            self._thought = _Thought.PARAGRAPH
            if "\n" in (yield from self._run_of(" \n")) and (yield from self._peek()):
                self._held.clear()

    def _stop(self, char: str) -> _Reading[None]:
        # With the next character comes the rest of "?!" or of a closing quote.
        self._sentence += char + (yield from self._run_of(_STOPS + _CLOSERS))
        if (after := (yield from self._peek())) == "*":
            yield from self._run_of("*")
            if (after := (yield from self._peek())).isalpha():
                self._unread(after := "*")
        if char in _WIDE_STOPS or (after and after in "<{*`"):
            self._end_sentence()
        elif after == " " and not _ABBREVIATION.search(self._sentence[-8:]):
            if _DOUBTFUL_END.search(self._sentence[-8:]):
                yield from self._run_of(" ")
                following = yield from self._peek(most=2)
                self._unread(" ")
                is_stammer = self._sentence.endswith(("..", "…")) and following in ("I ", "I'")
                is_number = self._sentence.endswith(("No.", "approx.")) and following[:1].isdigit()
                if following[:1].islower() or is_number or is_stammer:
                    return
            if not (self._is_line_start and self._sentence[:-1].isdigit()):
                self._end_sentence()

    @property
    def _is_at_start(self) -> bool:
        return not any(map(str.isalnum, self._sentence[-_LONGEST_LABEL:]))

    def _bracket(self, opening: str) -> _Reading[None]:
        closing = _BRACKETS[opening]
        span = yield from self._peek(f"{opening}{closing}\n", _LONGEST_SPAN)
        inside, is_closed = span.removesuffix(closing).strip(), span.endswith(closing)
        called = _CALLED.search(self._sentence[-100:]) if opening == "(" else None
        if called and (_ARGUMENTS.match(span) or not span.strip()):
            self._sentence = self._sentence.removesuffix(called[0])
            yield from self._data()
        elif opening == "[" and (_LISTED_DATA.match(span) or not span.strip()):
            yield from self._data()
        elif opening == "[" and re.fullmatch(r"TOOL_\w+|/?INST", inside):
            self._is_over = True
        elif self._is_direction(inside, opening) if is_closed else self._is_unclosed_aside(inside):
            yield from self._until("", len(span.removesuffix("\n")))
            address = ""
            if (yield from self._peek()) == "(":
                address = yield from self._peek(")\n", _LONGEST_SPAN)
            if _LINK.fullmatch(opening + span + address):
                self._sentence += opening + span
            else:
                yield from self._direction(inside)
        else:
            self._sentence += opening

    def _is_unclosed_aside(self, inside: str) -> bool:
        return self._is_at_start and bool(_THOUGHT_LABELS.match(inside.casefold()))

    def _is_direction(self, inside: str, opening: str) -> bool:
        label, colon, _ = inside.casefold().partition(":")
        if colon and (_THOUGHT_LABELS.fullmatch(label) or _ASIDE_LABELS.fullmatch(label)):
            return True
        if colon and label in _NOTE_LABELS:
            return True
        is_word = inside.isalpha() and len(inside) > 1
        if _GESTURE.match(inside) or (is_word and emotion_in(inside)):
            return self._is_at_start or not _PERSONAL.search(inside)
        if not self._is_at_start or not any(map(str.isalpha, inside[1:])):
            return False
        if is_word or inside[0].islower() or _name(inside).startswith(f"{self._npc} "):
            return True
        is_narration = _NARRATION.match(inside) or (opening == "[" and emotion_in(inside))
        return bool(is_narration) and not _PERSONAL.search(inside)

    def _direction(self, inside: str) -> _Reading[None]:
        is_leading = self._is_at_start or _name(self._sentence) == self._npc
        if is_leading and not self._has_spoken and self._thought is not _Thought.LINE:
            self.emotion = self.emotion or emotion_in(inside)
        if self._is_at_start:
            yield from self._run_of(" :.,")
        elif (yield from self._peek()) in tuple(f",:{_STOPS}"):
            self._sentence = self._sentence.rstrip()

    def _emphasis(self, mark: str) -> _Reading[None]:
        if (yield from self._run_of(mark)):
            span = yield from self._until(f"{mark}\n:", _LONGEST_LABEL)
            if _GESTURE.match(span) and self._is_at_start and span.endswith(mark):
                yield from self._run_of(mark)
                yield from self._direction(span[:-1])
            else:
                self._unread(span.replace("_", "*") if span.endswith("_") else span)
            return
        if (first := (yield from self._peek())) in ("", " ", "\n") or self._sentence[-1:].isalnum():
            is_product = self._sentence.rstrip()[-1:].isdigit() and first not in ("", "\n")
            self._sentence += mark * is_product
            return
        span = yield from self._until(f"{mark}\n", _MOST_READ)
        inside = span.removesuffix(mark)
        if inside == span:
            self._unread("\n" if self._is_at_start else span)
        elif (yield from self._is_stressed(inside)):
            self._unread(inside)
        else:
            yield from self._direction(inside)

    def _is_stressed(self, inside: str) -> _Reading[bool]:
        """Whether words in italics are spoken, and not a stage direction."""
        first, _, rest = inside.partition(" ")
        if _GESTURE.match(inside):
            return False
        if not self._is_at_start:
            return not (re.fullmatch("[a-z]{3,}[^sui]s", first) and rest and first != "always")
        after = yield from self._peek(most=2)
        goes_on = after[:1] in tuple(",!?") or (after[:1] == " " and after[1:].islower())
        is_exclaimed = inside.endswith(("!", "?")) or (after[:1] == "." and not rest)
        return goes_on or is_exclaimed

    def _code(self, mark: str) -> _Reading[None]:
        if len(run := mark + (yield from self._run_of(mark))) >= 3:
            self._end_before_data()
            yield from self._skip_past(mark * 3)
        elif run == "~":
            self._sentence += run

    def _tag(self) -> _Reading[None]:
        if (first := (yield from self._peek())) in ("", " ") or first.isdigit():
            self._sentence += "<"
            return
        span = yield from self._until("<>\n")
        inside = span[:-1]
        if not (span.endswith(">") and _TAG.fullmatch(inside)):
            self._sentence += "<"
            self._unread(span)
        elif _TURN_TAG.fullmatch(inside):
            is_call = bool(_CALL_TOKEN.search(inside))
            self._is_over = is_call or self._has_spoken or not self._is_at_start
        elif (name := _CALL_TAG.match(inside)) and not inside.endswith("/"):
            self._end_before_data()
            yield from self._skip_past(f"</{name[0].lower()}>")
        elif inside.startswith("br"):
            self._unread("\n")
        elif inside.isalpha():
            yield from self._direction(inside)

    def _data(self) -> _Reading[None]:
        self._end_before_data()
        yield from self._skip_nested()
        yield from self._run_of(" .,;")

    def _end_before_data(self) -> None:
        """A lone name or an introduction before a call is part of it."""
        if re.fullmatch(r"\W*([a-z_][\w.:]*)?\W*|.*: ?", self._sentence):
            self._sentence = ""
        self._end_sentence()

    def _label(self, colon: str) -> _Reading[None]:
        written = _LINE_MARKUP.sub("", self._sentence)
        label = _name(written) if len(written) <= _LONGEST_LABEL else ""
        is_first = self._is_line_start and not self._has_spoken
        is_titled = written.istitle() and label.count(" ") < 3 and "," not in written
        speaker = re.sub(" (says|said)( to you)?$", "", label)
        is_own = speaker in (self._npc, re.sub(r" ?\d+", "", self._npc))
        is_own |= is_first and is_titled and bool(set(label.split()) & set(self._npc.split()))
        if not label:
            self._sentence += colon
        elif _THOUGHT_LABELS.fullmatch(label):
            self._sentence, self._thought = "", _Thought.LINE
            yield from self._run_of(" \n*")
        elif is_own or (label in _OWN_LABELS and (is_first or self._thought is not _Thought.NONE)):
            self._sentence, self._thought = "", _Thought.NONE
            self._held.clear()
        elif speaker in (self._player, *_OTHER_LABELS) or (label == "you" and self._is_line_start):
            # Before any speech it is an echo of the player, and after it their next turn.
            self._sentence, self._is_over = "", self._has_spoken
            if not self._is_over:
                yield from self._skip_past("\n")
        elif _ASIDE_LABELS.fullmatch(label) and self._is_line_start:
            self._sentence = ""
            self._held.clear()
            aside = yield from self._until("\n{")
            if aside.endswith("{"):
                yield from self._skip_nested()
            elif label == "emotion":
                yield from self._direction(aside)
        elif is_first and is_titled and (yield from self._peek(most=2)) in (' "', " “"):
            self._sentence = ""
        else:
            self._sentence += colon

    def _end_sentence(self) -> None:
        sentence, self._sentence = self._sentence.strip(), ""
        if not sentence:
            return
        if self._is_line_start:
            sentence = _LINE_MARKUP.sub("", sentence)
        self._is_line_start = False
        if self._thought is _Thought.LINE or _BARE_CALL.fullmatch(sentence):
            return
        if self._is_narration(sentence):
            return
        sentence = self._unquoted(_LINK.sub(r"\1", sentence)).strip()
        if any(map(str.isalnum, sentence)) or sentence in ("...", "…"):
            self._has_spoken |= self._thought is _Thought.NONE
            (self._found if self._thought is _Thought.NONE else self._held).append(sentence)

    def _is_narration(self, sentence: str) -> bool:
        """Whether it tells of the NPC's own gesture, as in "Nessa leans closer"."""
        words = _name(sentence)
        if not words.startswith(f"{self._npc} ") or re.search('["“”?]', sentence):
            return False
        is_gesture = _GESTURE.match(words.removeprefix(f"{self._npc} "))
        return bool(is_gesture) and not (self._closing_quote or _PERSONAL.search(sentence))

    def _unquoted(self, sentence: str) -> str:
        """Takes off the quotes that wrap a whole answer, and the "he says" between them."""
        closing = _QUOTES.get(sentence[:1])
        if closing and (self._closing_quote or not self._has_spoken):
            rest = _ATTRIBUTION.sub(" ", sentence[1:]).strip()
            inner = re.search(rf"(?<=\S){closing}(?!\w)", rest[:-2])
            # "Mercy" is a word. 'Tis late.
            is_opened_inside = inner and re.search(rf"\s{sentence[0]}\w", rest[: inner.start()])
            if (inner and not is_opened_inside) or re.match(r"(?i)'t(is|was|will)\b", sentence):
                return sentence
            sentence, self._closing_quote = re.sub(",$", ".", one_line(rest)), closing
        elif self._closing_quote:
            sentence = re.sub(",$", ".", one_line(_ATTRIBUTION.sub(" ", sentence)))
        if quote := self._closing_quote:
            last = re.search(rf"{quote}(?=\.?\Z)", sentence)
            opening = next(key for key, it in _QUOTES.items() if it == quote)
            opened = len(re.findall(rf"\s{opening}\w", sentence))
            if last and len(re.findall(rf"{quote}(?!\w)", sentence)) > opened:
                return sentence[: last.start()] + sentence[last.end() :]
        return sentence
