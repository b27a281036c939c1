"""Keeps a chat template's special tokens from being read as such in a prompt."""

import json
import re
from typing import Any

from enliven._util import json_data

_OPENING = re.compile(
    # ChatML, Llama 3, Phi and harmony; DeepSeek, with a full-width bar.
    r"<(?=[|\uff5c])"
    # Gemma and Qwen's tools, whose names have a separator or end with a bar.
    r"|<(?=/?[A-Za-z][A-Za-z0-9]{0,30}(?:[_:\u2581][\w:\u2581]{1,40}\|?|\|)>)"
    r"|<(?=/?(?:s|bos|eos|eot|sop|eop|unk|pad|mask|think|tools|SYS|unused\d{1,4})>)"
    # Mistral, Llama 2 and GLM.
    r"|\[(?=/?(?:INST|THINK|ARGS|IMG|PREFIX|MIDDLE|SUFFIX|[gs]?MASK|[A-Z]{1,20}_[A-Z_]{1,20})\])"
    # MiniMax.
    r"|\](?=~!?b[\[\]])|\[(?=e~\[)"
)


def as_plain_text(text: str) -> str:
    """Puts a space in each special token. Doing it twice changes nothing more.

    A local server tokenizes the prompt after filling in its template, so a player who typed one
    could end their turn and write the system's.
    """
    return _OPENING.sub(r"\g<0> ", text)


def as_plain_data(data: Any) -> Any:
    """JSON data in which every string is `as_plain_text`."""
    text = json_data.compact(data)
    return json.loads(as_plain_text(text)) if _OPENING.search(text) else data
