"""Classifies what went wrong with a request, and whether another try might go better.

A service's error is read by its status, code, type and parameter, and last by its words.
"""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from enliven._providers.base import Failure, ProviderError
from enliven._providers.tools import Adapted, Billed, Lost, Usage
from enliven._util.text import printable

_MOST_QUOTED = 240


class Overflow(NamedTuple):
    """A request was too long for the model's context. Both counts are tokens."""

    window: int
    prompt: int
    """At least so many."""


class _BilledAdapted(Billed, Adapted):
    """The reply that showed the need to adapt has to be paid for."""


class RequestError(Exception):
    """A failed request, before `public` makes it a `ProviderError`.

    `said` is the service's own text, which may be long or unprintable, or hold the key.
    """

    def __init__(
        self,
        kind: Failure,
        cause: str,
        said: object = None,
        *,
        transient: bool = False,
        wait: float | None = None,
        status: int | None = None,
        raises: type[ProviderError] = ProviderError,
    ) -> None:
        super().__init__(cause)
        self.kind, self.cause, self.said = kind, cause, said
        self.transient, self.wait, self.status, self.raises = transient, wait, status, raises
        self.usage: Usage | None = None
        self.overflow: Overflow | None = None
        self.complaint: str | None = None
        """If a setting may be to blame, the service's words, in lower case and with no links."""
        self.parameter = ""
        """The request parameter that the service named as the cause."""
        self.advice = ""

    def public(self, name: str, key: str) -> ProviderError:
        message = f"{name}: {self.cause}"
        if self.said:
            # The key goes first, since shortening could leave half of it.
            said = str(self.said).replace(key, "<key>") if key else str(self.said)
            said = printable(" ".join(said[:2000].split()))
            message += f': "{said[:_MOST_QUOTED]}{"…" * (len(said) > _MOST_QUOTED)}"'
        if self.advice:
            message += f". {self.advice}"
        if self.wait:
            message += f". Try again in {math.ceil(self.wait):,} s"
        if self.usage is None:
            return self.raises(message, self.kind, self.wait)
        billed = (_BilledAdapted if self.raises is Adapted else Billed)(
            message, self.kind, self.wait
        )
        billed.usage = self.usage
        return billed


def diagnose(error: BaseException) -> RequestError:
    """Classifies whatever a request raised, bare or wrapped by an SDK."""
    import httpx2

    match error:
        case RequestError():
            return error
        case httpx2.TransportError():
            connecting = isinstance(error, httpx2.ConnectError | httpx2.ProxyError)
            cause = "can't reach the service" if connecting else "the connection was lost"
            kind = ProviderError if connecting else Lost
            return RequestError(Failure.UNAVAILABLE, cause, str(error), transient=True, raises=kind)
        case OSError() | RuntimeError() if not isinstance(error, RecursionError):
            return RequestError(Failure.UNAVAILABLE, "the request couldn't be sent", str(error))
        case _ if error.__cause__:
            return diagnose(error.__cause__)
    return unreadable(type(error).__name__)


def unreadable(why: str) -> RequestError:
    return RequestError(Failure.MALFORMED, f"the reply can't be read ({why})")


def dig(data: Any, *path: str | int) -> Any:
    """The value at `path` in a reply of any shape, or `None`."""
    try:
        for step in path:
            data = data[step]
    except (LookupError, TypeError):
        return None
    return data


_LONGEST_RETRY_AFTER = 86_400
_LONGEST_MESSAGE = 4000
_FILTER_CODES = {
    *["invalid_prompt", "content_filter", "content_policy_violation", "data_inspection_failed"],
    *["bio_policy", "cyber_policy", "misalignment_policy_violation"],
    "responsibleaipolicyviolation",
}
_FILTER_WORDS = re.compile(
    "input was flagged|requires moderation|content (filtering|management) policy"
    "|content exists risk|^request blocked"
)
_QUOTA_CODES = {
    *["insufficient_quota", "credit_balance_exhausted", "organization_usage_limit_exceeded"],
    *["billing_hard_limit_reached", "billing_error", "enforced_spend_limit_reached"],
}
# "Billing" tells nothing: Gemini's message for a per-minute limit has that word too.
_QUOTA_WORDS = re.compile(
    r"spend(ing)? (cap|limit)|credits are depleted|credit balance is too low"
    r"|specified (workspace )?api usage limits|^key limit exceeded"
)
_DAILY = re.compile(r"perday|per day \([rt]pd\)|-per-day")
_KEY_CODES = {"api_key_invalid", "invalid_api_key", "authentication_error"}
_KEY_WORDS = re.compile("(incorrect |invalid )?api key")
_UNPARSED_CALL = re.compile("error parsing tool call|failed to parse (tool call|input at pos)")
# llama.cpp answers 500 for whatever it or a chat template refuses.
_REFUSED_AS_A_FAULT = re.compile(
    "roles must alternate|raise_exception|jinja|^unsupported param|^tool call id"
    "|^cannot use tools with stream"
)
_WINDOW = re.compile(
    r"(?:(?:context (?:length|size|window)|model length)(?: is| of)?(?: only)? \(?|n_ctx: "
    r"|max_model_len=\D{0,20}|max_new_tokens` must be <= )(\d{3,9})|(\d{3,9}) maximum context"
)
_PROMPT_TOKENS = re.compile(
    r"(\d{1,9}) (?:in the messages|of text input|input tokens|`inputs`|tokens from the input)"
    r"|(?:prompt contains|prompt \(length|keep the first|n_keep:) (\d{1,9})"
)
# The status that an error in a 200 stands for, if it gives none.
_STATUSES = {
    **dict.fromkeys(["rate_limit_exceeded", "rate_limit_error", "resource_exhausted"], 429),
    **dict.fromkeys(["model_not_found", "not_found_error"], 404),
    **dict.fromkeys(["invalid_request_error", "context_length_exceeded"], 400),
    "overloaded_error": 529,
}


class _ErrorBody(NamedTuple):
    """The parts of a service's error."""

    data: Any
    message: str
    codes: set[str]
    """Its code, its type and whatever else names it for programs, in lower case."""
    details: list[Any]


def refusal(status: int, headers: Mapping[str, str], body: bytes) -> RequestError:
    """Classifies a reply whose status isn't 2xx."""
    return _classify(status, headers, _read(_parsed(body)))


def refusal_in(reply: Any, headers: Mapping[str, str]) -> RequestError | None:
    """The error that came in a 2xx, if one did."""
    if isinstance(reply, bytes):
        # Few replies have the word, and the rest needn't be parsed twice.
        if not re.search(rb'"error"(?!\s*:\s*null)', reply):
            return None
        reply = _parsed(reply)
    reply = dig(reply, 0) if isinstance(reply, list) else reply
    if not (dig(reply, "error") or dig(reply, "object") == "error"):
        return None
    error = _read(reply)
    given = str(dig(_unwrapped(reply), "code"))
    named = max((_STATUSES[it] for it in error.codes if it in _STATUSES), default=500)
    return _classify(int(given) if re.fullmatch("[45][0-9]{2}", given) else named, headers, error)


def _parsed(text: str | bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def _unwrapped(data: Any) -> Any:
    """Gemini may put it in a list. Local servers may leave out the wrapper, or put text in it."""
    data = dig(data, 0) if isinstance(data, list) else data
    return dig(data, "error") or dig(data, "detail") or data


def _read(reply: Any) -> _ErrorBody:
    outer = data = _unwrapped(reply)
    # OpenRouter and Ollama pass on another server's error as text.
    passed = dig(data, "metadata", "raw") or dig(data, "message") or data
    message = passed
    if isinstance(passed, str) and isinstance(inner := _unwrapped(_parsed(passed)), dict):
        data, message = inner, inner.get("message") or passed
    if isinstance(details := dig(data, "details"), dict):
        details = [details]
    details = details if isinstance(details, list) else []
    codes = [dig(it, key) for it in (outer, data) for key in ("code", "type", "status")]
    codes += [dig(it, key) for it in details for key in ("reason", "error_code")]
    codes.append(dig(data, "innererror", "code"))
    if dig(outer, "metadata", "flagged_input") or dig(outer, "metadata", "reasons"):
        codes.append("content_filter")
    names = {it.lower() for it in codes if isinstance(it, str)}
    return _ErrorBody(data, str(message or ""), names, details)


def _classify(status: int, headers: Mapping[str, str], error: _ErrorBody) -> RequestError:
    words = error.message[:_LONGEST_MESSAGE].lower()
    waits = [headers.get("retry-after"), *(dig(it, "retryDelay") for it in error.details)]
    seconds = map(_seconds, waits)
    wait = max((min(it, _LONGEST_RETRY_AFTER) for it in seconds if it is not None), default=None)

    def fault(kind: Failure, cause: str, *, transient: bool = False) -> RequestError:
        cause = f"{cause} (HTTP {status})"
        return RequestError(
            kind, cause, error.message, transient=transient, wait=wait, status=status
        )

    if error.codes & _FILTER_CODES or (status in (400, 403) and _FILTER_WORDS.search(words)):
        return fault(Failure.BLOCKED, "the prompt was blocked")
    is_spent = status in (400, 403, 429) and _QUOTA_WORDS.search(words)
    if status == 402 or error.codes & _QUOTA_CODES or is_spent:
        return fault(Failure.QUOTA, "the budget is spent")
    if status == 401 or error.codes & _KEY_CODES or (status == 400 and _KEY_WORDS.match(words)):
        return fault(Failure.AUTH, "the API key was refused")
    if status == 403:
        return fault(Failure.AUTH, "the API key isn't allowed to do this")
    if status == 429 and _DAILY.search(f"{words} {error.details}".lower()):
        return fault(Failure.QUOTA, "the daily quota is spent")
    if status == 429:
        return fault(Failure.RATE_LIMIT, "too many requests", transient=True)
    if _UNPARSED_CALL.match(words) or "tool_use_failed" in error.codes:
        # The message would repeat the model's words, and the work has been done.
        return RequestError(Failure.MALFORMED, "the server couldn't parse its model's call")
    if overflow := _overflow(error, words):
        found = fault(Failure.REQUEST, "the request is too long for the model's context")
        found.overflow = overflow
        return found
    if status == 408 or (status >= 500 and not _REFUSED_AS_A_FAULT.search(words)):
        return fault(Failure.UNAVAILABLE, "the service failed", transient=True)
    if status < 400:
        return fault(Failure.REQUEST, "the address redirects, so check the base URL")
    if status == 404 and "no endpoints found that" not in words:
        return fault(Failure.REQUEST, "no such model was found")
    found = fault(Failure.REQUEST, "the request was refused")
    found.parameter = str(dig(error.data, "param") or "")[:200].lower()
    found.complaint = re.sub(r"https?://\S+", "", words)
    return found


def _overflow(error: _ErrorBody, words: str) -> Overflow | None:
    size, given = dig(error.data, "n_ctx"), dig(error.data, "n_prompt_tokens")
    if type(size) is type(given) is int and 0 < size < 2**31 and 0 < given < 2**31:
        return Overflow(size, given)
    if not (size := _WINDOW.search(words)):
        return None
    given = _PROMPT_TOKENS.search(words)
    return Overflow(int(size[1] or size[2]), int(given[1] or given[2]) if given else 0)


def _seconds(wait: object) -> float | None:
    """Reads "7", "7.5s" or an HTTP date."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?s?", text := str(wait)):
        return float(text.removesuffix("s"))
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(text).timestamp() - time.time())
    return None
