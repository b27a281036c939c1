"""What went wrong with a request, and whether another try might go better."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from enliven._providers.base import Failure, ProviderError
from enliven._providers.tools import Billed, Lost, Usage
from enliven._vessel.faults import printable

_MOST_QUOTED = 240
_LONGEST_WAIT_SECONDS = 86_400
# "Billing" tells nothing: Gemini's message for a per-minute limit has that word too.
_BUDGET_SPENT = re.compile(
    r"spend(ing)?[ _](cap|limit)|credits are depleted|insufficient_quota"
    r"|credit balance is too low|specified API usage limits",
    re.IGNORECASE,
)


class Fault(Exception):
    """`said` is someone else's text, which may be long, unprintable or hold the key."""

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

    def public(self, name: str, key: str) -> ProviderError:
        message = f"{name}: {self.cause}"
        if self.said:
            # The key goes first, since shortening could leave half of it.
            said = str(self.said).replace(key, "<key>") if key else str(self.said)
            said = printable(" ".join(said[:2000].split()))
            message += f': "{said[:_MOST_QUOTED]}{"…" * (len(said) > _MOST_QUOTED)}"'
        if self.wait:
            message += f". Try again in {math.ceil(self.wait):,} s"
        if self.usage is None:
            return self.raises(message, self.kind, self.wait)
        billed = Billed(message, self.kind, self.wait)
        billed.usage = self.usage
        return billed


def diagnose(error: BaseException) -> Fault:
    """Sorts out whatever a request raised, bare or wrapped by an SDK."""
    import httpx2

    match error:
        case Fault():
            return error
        case httpx2.TransportError():
            connecting = isinstance(error, httpx2.ConnectError | httpx2.ProxyError)
            cause = "can't reach the service" if connecting else "the connection was lost"
            kind = ProviderError if connecting else Lost
            return Fault(Failure.UNAVAILABLE, cause, str(error), transient=True, raises=kind)
        case OSError() | RuntimeError() if not isinstance(error, RecursionError):
            return Fault(Failure.UNAVAILABLE, "the request couldn't be sent", str(error))
        case _ if error.__cause__:
            return diagnose(error.__cause__)
    return unreadable(type(error).__name__)


def unreadable(why: str) -> Fault:
    return Fault(Failure.MALFORMED, f"the reply can't be read ({why})")


def dig(data: Any, *path: str | int) -> Any:
    """The value at `path` in a reply of any shape, or `None`."""
    try:
        for step in path:
            data = data[step]
    except (LookupError, TypeError):
        return None
    return data


def refusal(status: int, headers: Mapping[str, str], body: bytes) -> Fault:
    """Sorts out a reply whose status isn't 2xx."""
    error = None
    with suppress(ValueError, RecursionError):
        error = json.loads(body)
    # Local servers may leave out the wrapper, or put bare text in it.
    error = dig(error, "error") or error
    said = error if isinstance(error, str) else str(dig(error, "message") or "")
    details = dig(error, "details")
    signs = f"{said} {dig(error, 'code')} {details}"
    waits = [dig(it, "retryDelay") for it in details] if isinstance(details, list) else []
    seconds = map(_seconds, [headers.get("retry-after"), *waits])
    wait = max((min(it, _LONGEST_WAIT_SECONDS) for it in seconds if it is not None), default=None)

    def fault(kind: Failure, cause: str, transient: bool = False) -> Fault:
        cause = f"{cause} (HTTP {status})"
        return Fault(kind, cause, said, transient=transient, wait=wait, status=status)

    if status == 401 or (status == 400 and re.search("API_KEY|API key", signs)):
        return fault(Failure.AUTH, "the API key was refused")
    if status == 403:
        return fault(Failure.AUTH, "the API key isn't allowed to do this")
    if status == 404:
        return fault(Failure.REQUEST, "no such model was found")
    if status == 402 or (status in (400, 429) and _BUDGET_SPENT.search(signs)):
        return fault(Failure.QUOTA, "the budget is spent")
    if status == 429 and re.search(r"PerDay|per day \([RT]PD\)", signs):
        return fault(Failure.QUOTA, "the daily quota is spent")
    if status == 429:
        return fault(Failure.RATE_LIMIT, "too many requests", transient=True)
    if status == 408 or status >= 500:
        return fault(Failure.UNAVAILABLE, "the service failed", transient=True)
    if status < 400:
        return fault(Failure.REQUEST, "the address redirects, so check the base URL")
    return fault(Failure.REQUEST, "the request was refused")


def _seconds(wait: object) -> float | None:
    """Reads "7", "7.5s" or an HTTP date."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?s?", text := str(wait)):
        return float(text.removesuffix("s"))
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(text).timestamp() - time.time())
    return None
