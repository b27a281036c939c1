"""Takes out the reasoning that a model writes in its answer, between tags."""

import re

_NAMES = (
    "think|thinking|thoughts?|reasoning|reflection|analysis|scratchpad|(?:inner_)?monologue"
    "|seed:think"
)
_HARMONY_END = r"final\s?<\|message\|>"
# Each way to open reasoning, and what closes it.
_PAIRS = {
    rf"<(?:{_NAMES})>": rf"</(?:{_NAMES})>",
    r"\[think\]": r"\[/think\]",
    "◁think▷": "◁/think▷",
    r"<\|begin_of_thought\|>": r"<\|end_of_thought\|>",
    r"<\|start_thinking\|>": r"<\|end_thinking\|>",
    r"<\|channel>": r"<channel\|>",
    r"<\|(?:channel|start|end)\|>": _HARMONY_END,
}
_CLOSINGS = [re.compile(it, re.IGNORECASE) for it in _PAIRS.values()]
_UNOPENED = "|".join(it for it in _PAIRS.values() if it != _HARMONY_END)
_TAG = re.compile("|".join([*(f"({it})" for it in _PAIRS), _UNOPENED]), re.IGNORECASE)
_LONGEST_TAG = 24
_PARTIAL_TAG = re.compile(rf"[<\[◁][\w/|:]{{0,{_LONGEST_TAG}}}\Z")


class ReasoningFilter:
    """Takes a text in pieces, and gives what lies outside reasoning. Unclosed, that never ends."""

    def __init__(self) -> None:
        self.restarts = 0
        """Closing tags that had no opening, since that was in the prompt. Each makes reasoning of
        all that was given before it."""
        self._held = ""
        self._closing: re.Pattern[str] | None = None

    def feed(self, piece: str) -> str:
        text, at, kept = self._held + piece, 0, list[str]()
        while found := (self._closing or _TAG).search(text, at):
            if self._closing:
                self._closing = None
            elif found.lastindex:
                kept.append(text[at : found.start()])
                self._closing = _closing(found[0], found.lastindex - 1)
            else:
                kept.clear()
                self.restarts += 1
            at = found.end()
        tail = max(at, len(text) - _LONGEST_TAG - 1)
        if not self._closing:
            tail = partial.start() if (partial := _PARTIAL_TAG.search(text, tail)) else len(text)
            kept.append(text[at:tail])
        self._held = text[tail:]
        return "".join(kept)

    def finish(self) -> str:
        held, self._held = self._held, ""
        return "" if self._closing else held


def _closing(opening: str, pair: int) -> re.Pattern[str]:
    """One tag may hold another, as <think> holds <reflection>."""
    if pair:
        return _CLOSINGS[pair]
    return re.compile(f"</{opening[1:-1].lower().removesuffix('ing')}(?:ing)?>", re.IGNORECASE)


def has_unopened_reasoning(text: str) -> bool:
    (reasoning := ReasoningFilter()).feed(text)
    return reasoning.restarts > 0


def without_reasoning(text: str) -> str:
    reasoning = ReasoningFilter()
    return reasoning.feed(text) + reasoning.finish()
