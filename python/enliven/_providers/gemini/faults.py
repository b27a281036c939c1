"""What went wrong with a request, and whether another try might go better."""

import math
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

from enliven._providers.base import Failure, ProviderError
from enliven._vessel.faults import printable

if TYPE_CHECKING:
    import httpx2

_MOST_QUOTED = 240
# "Billing" tells nothing: the message for a per-minute limit has that word too.
_BUDGET_SPENT = re.compile(r"spend(ing)? (cap|limit)|credits are depleted", re.IGNORECASE)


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
    ) -> None:
        super().__init__(cause)
        self.kind, self.cause, self.said = kind, cause, said
        self.transient, self.wait = transient, wait

    def public(self, name: str, key: str) -> ProviderError:
        message = f"{name}: {self.cause}"
        if self.said:
            # The key goes first, since shortening could leave half of it.
            said = printable(" ".join(str(self.said).replace(key, "<key>")[:2000].split()))
            message += f': "{said[:_MOST_QUOTED]}{"…" * (len(said) > _MOST_QUOTED)}"'
        if self.wait:
            message += f". Try again in {math.ceil(self.wait):,} s"
        return ProviderError(message, self.kind, self.wait)


def diagnose(error: Exception) -> Fault:
    """Sorts out whatever a request raised. The SDK wraps little of it."""
    import httpx2

    match error:
        case Fault():
            return error
        case httpx2.HTTPStatusError():
            return _refusal(error.response)
        case httpx2.TransportError():
            connecting = isinstance(error, httpx2.ConnectError | httpx2.ProxyError)
            cause = "can't reach the service" if connecting else "the connection was lost"
            return Fault(Failure.UNAVAILABLE, cause, str(error), transient=True)
        case OSError() | RuntimeError() if not isinstance(error, RecursionError):
            return Fault(Failure.UNAVAILABLE, "the request couldn't be sent", str(error))
    return Fault(Failure.MALFORMED, f"the reply can't be read ({type(error).__name__})")


def dig(data: Any, *path: str | int) -> Any:
    """The value at `path` in a reply of any shape, or `None`."""
    try:
        for step in path:
            data = data[step]
    except (LookupError, TypeError):
        return None
    return data


def _refusal(response: "httpx2.Response") -> Fault:
    status, error = response.status_code, None
    with suppress(ValueError, RecursionError):
        error = dig(response.json(), "error")
    said, details = str(dig(error, "message") or ""), dig(error, "details")
    details = details if isinstance(details, list) else []
    waits = [response.headers.get("retry-after"), *(dig(it, "retryDelay") for it in details)]
    wait = max((it for it in map(_seconds, waits) if it is not None), default=None)

    def fault(kind: Failure, cause: str, transient: bool = False) -> Fault:
        return Fault(kind, f"{cause} (HTTP {status})", said, transient=transient, wait=wait)

    if status == 401 or (status == 400 and ("API_KEY" in str(details) or "API key" in said)):
        return fault(Failure.AUTH, "the API key was refused")
    if status == 403:
        return fault(Failure.AUTH, "the API key isn't allowed to do this")
    if status == 404:
        return fault(Failure.REQUEST, "no such model was found")
    if status == 402 or (status == 429 and _BUDGET_SPENT.search(said)):
        return fault(Failure.QUOTA, "the budget is spent")
    if status == 429 and "PerDay" in str(details):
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
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?s?", text := str(wait)):
        return float(text.removesuffix("s"))
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(text).timestamp() - time.time())
    return None
