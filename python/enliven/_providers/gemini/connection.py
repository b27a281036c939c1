"""Gets requests to one model: the key, the pool, the deadline and the retries."""

import asyncio
import math
import os
import random
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, TypeVar
from urllib.parse import urlsplit

from enliven import _background
from enliven._providers.base import Failure, ProviderError
from enliven._providers.gemini.faults import Fault, diagnose
from enliven._vessel.faults import quote

if TYPE_CHECKING:
    import httpx2
    from google.genai import Client
    from google.genai.types import ContentDict

_T = TypeVar("_T")
Request = Callable[["Client"], Awaitable[_T]]

MOST_IN_FLIGHT = 32
_PAUSES_SECONDS = (0.5, 1.5)
_LONGEST_WAIT_SECONDS = 5
# The game may have seeded the shared generator, and count on what it gives next.
_jitter = random.SystemRandom()


def _key_in_environment() -> str:
    """In the SDK's order."""
    keys = (os.environ.get(it, "").strip() for it in ("GOOGLE_API_KEY", "GEMINI_API_KEY"))
    return next(filter(None, keys), "")


def has_key() -> bool:
    """Whether `GOOGLE_API_KEY` or `GEMINI_API_KEY` is set."""
    return bool(_key_in_environment())


def content(text: str) -> "ContentDict":
    # A lone surrogate can't be sent.
    return {"role": "user", "parts": [{"text": text.encode(errors="replace").decode()}]}


def _is_address(url: object) -> bool:
    try:
        parts = urlsplit(url if isinstance(url, str) and url.isprintable() else "")
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


async def _raise_for_status(response: "httpx2.Response") -> None:
    """The SDK's own check loses the status if an error page isn't UTF-8."""
    if not response.is_success:
        await response.aread()
        response.raise_for_status()


@dataclass(slots=True)
class _Pool:
    opening: "asyncio.Task[tuple[Client, httpx2.AsyncClient] | Fault]"
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MOST_IN_FLIGHT))
    deadlines: set[asyncio.Timeout] = field(default_factory=set)
    closed: bool = False


class Connection:
    """Reads the environment once, and opens at the first request. Any loop may use it."""

    def __init__(
        self, model: str, api_key: str | None, base_url: str | None, timeout: float
    ) -> None:
        # The name becomes part of a URL.
        if not isinstance(model, str) or not re.fullmatch(r"(models/)?\w+([.-]\w+)*", model, re.A):
            raise ValueError(f"{quote(str(model))} can't be the name of a Gemini model")
        if type(timeout) is bool or not (
            isinstance(timeout, int | float) and 0 < timeout < math.inf
        ):
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
        if base_url is None:
            base_url = os.environ.get("GOOGLE_GEMINI_BASE_URL") or None
        if base_url is not None and not _is_address(base_url):
            raise ValueError("base_url or GOOGLE_GEMINI_BASE_URL must be an http(s):// address")
        key = _key_in_environment() if api_key is None else api_key
        if not isinstance(key, str) or not re.fullmatch(r"[!-~]+", key.strip()):
            cause = "The Gemini API key isn't one word of ASCII" if key else "Gemini needs a key"
            fix = "Get one at https://aistudio.google.com/apikey, and set GEMINI_API_KEY to it"
            raise ProviderError(f"{cause}. {fix}", Failure.SETUP)
        self.model = model.removeprefix("models/")
        self.name = f"gemini:{self.model}"
        self._key, self._base_url, self._timeout = key.strip(), base_url, timeout
        self._pool: _Pool | None = None

    async def send(self, requests: Sequence[Request[_T]]) -> list[_T]:
        """Makes the requests in turn, all within one deadline. A request may raise `Fault`."""
        outcome = await _background.in_background(self._send(requests))
        # Raised here, with nothing chained: the errors behind it may hold the key.
        if isinstance(outcome, Fault):
            raise outcome.public(self.name, self._key)
        return outcome

    async def close(self) -> None:
        """Fails the calls under way and drops the connections. A later call opens new ones."""
        await _background.in_background(self._close())

    def _own_pool(self) -> _Pool | None:
        """A forked child has a new loop, and must leave its parent's sockets alone."""
        ours = self._pool and self._pool.opening.get_loop() is asyncio.get_running_loop()
        return self._pool if ours else None

    async def _send(self, requests: Sequence[Request[_T]]) -> list[_T] | Fault:
        pool = self._pool = self._own_pool() or _Pool(asyncio.create_task(self._open()))
        # The clock starts afterwards, or a short timeout would always fail the first call.
        opened = await asyncio.shield(pool.opening)
        if isinstance(opened, Fault):
            if self._pool is pool:
                self._pool = None
            return opened
        if not pool.closed:
            end = asyncio.get_running_loop().time() + self._timeout
            pool.deadlines.add(deadline := asyncio.timeout_at(end))
            try:
                async with deadline, pool.slots:
                    return [await _persist(it, opened[0], end) for it in requests]
            except Fault as fault:
                return fault
            except TimeoutError:
                if not pool.closed:
                    return Fault(Failure.TIMEOUT, f"no answer within {self._timeout:g} s")
            finally:
                pool.deadlines.remove(deadline)
        return Fault(Failure.UNAVAILABLE, "closed before the answer came")

    async def _close(self) -> None:
        pool, self._pool = self._own_pool(), None
        if pool is not None:
            pool.closed = True
            await asyncio.shield(_drain(pool))

    async def _open(self) -> "tuple[Client, httpx2.AsyncClient] | Fault":
        try:
            # The import takes a second, and the certificates a while longer.
            return await asyncio.to_thread(self._clients)
        except ImportError as error:
            cause = "a package is missing (try `pip install --upgrade google-genai`)"
            return Fault(Failure.SETUP, cause, str(error))
        except Exception as error:
            return Fault(Failure.SETUP, "the client can't be set up", str(error))

    def _clients(self) -> "tuple[Client, httpx2.AsyncClient]":
        import httpx2
        from google.genai.client import Client, DebugConfig
        from google.genai.types import HttpOptions, HttpRetryOptions

        tls = httpx2.create_ssl_context()
        # Left to choose, the SDK takes aiohttp if it is there, and follows redirects with the key.
        http = httpx2.AsyncClient(
            limits=httpx2.Limits(max_connections=MOST_IN_FLIGHT),
            event_hooks={"response": [_raise_for_status]},
            follow_redirects=False,
            timeout=None,
            verify=tls,
        )
        # Whatever is left unsaid here, the SDK takes from the environment.
        client = Client(
            vertexai=False,
            api_key=self._key,
            debug_config=DebugConfig(client_mode=None),
            http_options=HttpOptions(
                base_url=self._base_url or "https://generativelanguage.googleapis.com/",
                api_version="v1beta" if re.search("-(latest|preview|exp)", self.model) else "v1",
                retry_options=HttpRetryOptions(attempts=1),
                httpx_async_client=http,
                # Or it loads the certificates twice more, for transports that go unused.
                client_args={"verify": tls},
                async_client_args={"ssl": tls},
            ),
        )
        return client, http


async def _persist(request: Request[_T], client: "Client", end: float) -> _T:
    pauses = iter(_PAUSES_SECONDS)
    while True:
        try:
            return await request(client)
        except Exception as error:
            fault = diagnose(error)
        pause = max(next(pauses, math.inf) * _jitter.uniform(0.5, 1), fault.wait or 0)
        left = end - asyncio.get_running_loop().time()
        if not fault.transient or pause > min(left, _LONGEST_WAIT_SECONDS):
            raise fault
        await asyncio.sleep(pause)


async def _drain(pool: _Pool) -> None:
    for deadline in pool.deadlines:
        if not deadline.expired():
            deadline.reschedule(0)
    # A request that was still connecting would otherwise leave its socket open.
    for _ in range(MOST_IN_FLIGHT):
        await pool.slots.acquire()
    if not isinstance(opened := await pool.opening, Fault):
        opened[0].close()
        await opened[1].aclose()


class Connected:
    """A provider of one Gemini model. Raises `ProviderError` if there is no key."""

    default_model: ClassVar[str]

    def __init__(
        self,
        model: str | None = None,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        timeout: float = 30,
    ) -> None:
        model = self.default_model if model is None else model
        self._connection = Connection(model, api_key, base_url, timeout)
        self.name = self._connection.name

    async def close(self) -> None:
        await self._connection.close()
