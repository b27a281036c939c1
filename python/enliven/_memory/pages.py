"""Splits a page of plain text or Markdown into passages, by heading, paragraph and sentence."""

import re
from collections.abc import Iterator
from typing import NamedTuple

LONGEST_PASSAGE = 280
"""In bytes of UTF-8, which follow tokens more closely across scripts than characters do."""
_LONGEST_HEADING = 80

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(?=[\w-]+:).*?\n---[ \t]*$", re.S | re.M)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)
_HEADING = re.compile(r"(#{1,6})(?: +|(?=[^\W\d]))(.*)|(={2,6}) ?([^=]+?) ?={2,6}")
_BOLD_LINE = re.compile(r"(\*\*|__)([^*_.!?]+?):?\1:?")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_NO_TEXT = re.compile(r"[-=*_|: ]*|(?:```|~~~)\w*|\[[^\]]+\]: \S+")
_ITEM = re.compile(r"(?:[-*+•] |\d{1,3}[.)] |(?=\|))")
_MARKUP = [
    (re.compile(r"!\[[^\[\]]*\]\([^()]*\)|</?(?:b|i|u|em|strong|br|p) ?/?>"), ""),
    (re.compile(r"\[\[(?:[^\[\]|]*\|)?([^\[\]|]*)\]\]"), r"\1"),
    (re.compile(r"\[([^\[\]]*)\]\([^()]*\)"), r"\1"),
    (re.compile(r"\*{1,3}([^\s*][^*]*)\*{1,3}"), r"\1"),
    (re.compile(r"(?<!\w)_{1,3}([^_]+)_{1,3}(?!\w)"), r"\1"),
    (re.compile(r"`([^`]*)`"), r"\1"),
]
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|Mt))(?<!\bMrs)[.!?…][\"'”’)]?\s+(?![a-z])"  # noqa: RUF001
    r"|[。！？]+|\n"  # noqa: RUF001
)


class Section(NamedTuple):
    """Some text, and the headings that it is under, outermost first."""

    headings: tuple[str, ...]
    text: str


def sentences(text: str) -> list[str]:
    ends = [it.end() for it in _SENTENCE_END.finditer(text)]
    pieces = (text[start:end].strip() for start, end in zip([0, *ends], [*ends, None], strict=True))
    return [it for it in pieces if it]


def split(page: str) -> list[Section]:
    """The page's passages in order. None is longer than `LONGEST_PASSAGE`."""
    page = "\n".join(page.removeprefix("\ufeff").splitlines())
    lines = _COMMENT.sub("", _FRONT_MATTER.sub("", page)).split("\n")
    paragraphs = _paragraphs([" ".join(it.split()).lstrip("> ") for it in lines])
    return [Section(it.headings, text) for it in paragraphs for text in _packed(it.text)]


def _plain(text: str) -> str:
    for markup, replacement in _MARKUP:
        text = markup.sub(replacement, text)
    return text.strip(" |")


def _heading(line: str, following: str, *, is_first: bool) -> tuple[int, str] | None:
    """A heading's level and text. `is_first` says that the line doesn't continue a paragraph."""
    if len(line) > _LONGEST_HEADING:
        return None
    if found := _HEADING.fullmatch(line):
        return len(found[1] or found[3]), (found[2] or found[4] or "").rstrip("# ")
    if not is_first or _ITEM.match(line):
        return None
    if _UNDERLINE.fullmatch(following) and line[-1] not in ".!?":
        return 1 + (following[0] == "-"), line
    if found := _BOLD_LINE.fullmatch(line):
        return 7, found[2]
    # Plain text has no mark for a heading, but writers use capitals or a few words alone.
    is_label = line.isupper() or (line[0].isupper() and (not following or line[-1] == ":"))
    if is_label and len(line.split()) <= 4 and (line[-1].isalnum() or line[-1] == ":"):
        return 8, line.rstrip(":")
    return None


def _paragraphs(lines: list[str]) -> Iterator[Section]:
    """Each list item and table row is one. So is a heading with nothing under it."""
    headings: dict[int, str] = {}
    paragraph: list[str] = []
    is_unused = False
    for line, following in zip([*lines, "#"], [*lines[1:], "", ""], strict=True):
        is_blank = bool(_NO_TEXT.fullmatch(line))
        heading = None if is_blank else _heading(line, following, is_first=not paragraph)
        heading, item = (0, "") if line == "#" else heading, _ITEM.match(line)
        if paragraph and (is_blank or heading or item):
            yield Section(tuple(headings.values()), _plain(" ".join(paragraph)))
            paragraph = []
        if heading:
            if is_unused and heading[0] <= max(headings):
                *outer, text = headings.values()
                yield Section(tuple(outer), text)
            headings = {level: it for level, it in headings.items() if level < heading[0]}
            if is_unused := bool(text := _plain(heading[1])):
                headings[heading[0]] = text
        elif not is_blank:
            paragraph.append(line[item.end() :] if item else line)
            is_unused = False


def _packed(paragraph: str) -> Iterator[str]:
    """Runs of whole sentences, or of a long sentence's words, or of a long word's characters."""
    passage = ""
    for piece in _pieces(paragraph):
        if len((passage + piece).rstrip().encode()) > LONGEST_PASSAGE:
            yield passage.strip()
            passage = ""
        passage += piece
    if passage.strip():
        yield passage.strip()


def _pieces(paragraph: str) -> Iterator[str]:
    for sentence in sentences(paragraph):
        if len(sentence.encode()) <= LONGEST_PASSAGE:
            yield sentence + " "
        else:
            yield from re.findall(r"\S{1,40} ?", sentence + " ")
