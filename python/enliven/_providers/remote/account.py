"""Which model is meant, at which address and with which key."""

import importlib.util
import ipaddress
import os
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, urlsplit

from enliven._providers.base import Failure, ProviderError
from enliven._util.text import quote

if TYPE_CHECKING:
    from ssl import SSLContext

    import httpx2

_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".home.arpa")


@dataclass(frozen=True, slots=True, kw_only=True)
class Vendor:
    """A service's defaults: its address, its environment variables and its SDK."""

    name: str
    title: str
    url: str
    url_variable: str
    key_variables: tuple[str, ...]
    """The first that is set counts. The last is the one to recommend."""
    key_page: str
    key_header: tuple[str, str] = ("Authorization", "Bearer ")
    """Its name, and what comes before the key."""
    keyless_elsewhere: bool = False
    """Whether other servers speak its protocol, and may want no key."""
    model_pattern: str = r"[!-~]{1,300}"
    module: str
    install: str
    connect: "Callable[[Account, httpx2.AsyncClient, SSLContext], Any]"
    """Imports the SDK and makes its client."""
    disconnect: Callable[[Any], None] = lambda client: None

    def key_in_environment(self) -> str:
        keys = (os.environ.get(it, "").strip() for it in self.key_variables)
        return next(filter(None, keys), "")

    def url_in_environment(self) -> str:
        return os.environ.get(self.url_variable) or self.url

    def withheld_key(self) -> str:
        where = f"only to {self.title} or to the address in {self.url_variable}"
        return f"The environment's key goes {where}, so set that or pass api_key"

    def missing_sdk(self) -> str:
        return f"a package is missing (try `{self.install}`)"


@dataclass(frozen=True, slots=True)
class Account:
    """One model at one address, with the key for it."""

    vendor: Vendor
    model: str
    url: str = field(repr=False)
    """With no query."""
    query: str = field(repr=False)
    key: str = field(repr=False)
    """Empty if the server needs none."""
    official: bool
    """Whether the address is the vendor's own."""
    trusted: bool
    """Whether the environment's key and headers are meant for this address."""
    is_key_withheld: bool

    @property
    def name(self) -> str:
        return f"{self.vendor.name}:{self.model}"

    @property
    def key_for_sdk(self) -> str:
        """With none, an SDK would fail or take the environment's."""
        return self.key or "unused"

    @property
    def is_azure(self) -> bool:
        return "api-version" in parse_qs(self.query)

    @property
    def is_loopback(self) -> bool:
        host = _host(self.url)
        if isinstance(host, str):
            return host.rpartition(".")[2] == "localhost"
        return host.is_loopback or host.is_unspecified

    def key_headers(self) -> dict[str, str]:
        name, prefix = self.vendor.key_header
        # Azure's addresses with a version take the key under a name of their own.
        azure = {"api-key": self.key} if self.is_azure else {}
        return {name: prefix + self.key, **azure} if self.key else {}


def _host(url: str) -> str | ipaddress.IPv4Address | ipaddress.IPv6Address:
    host = (urlsplit(url).hostname or "").rstrip(".")
    with suppress(OSError, ValueError):
        # It also reads short forms, such as 127.1.
        host = socket.inet_ntoa(socket.inet_aton(host))
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host
    return getattr(address, "ipv4_mapped", None) or address


def is_local(url: object) -> bool:
    """Whether it is on this machine or a private network, by its text: nothing is looked up."""
    if not _is_address(url):
        return False
    if isinstance(host := _host(str(url)), str):
        return "." not in host or host.endswith(_PRIVATE_DOMAINS)
    return not host.is_global


def find(vendor: Vendor, model: str, api_key: str | None, base_url: str | None) -> Account:
    """Reads what isn't given from the environment, and imports no SDK."""
    if not (isinstance(model, str) and re.fullmatch(vendor.model_pattern, model, re.ASCII)):
        raise ValueError(f"{quote(str(model))} can't be the name of a model for {vendor.title}")
    named = vendor.url_in_environment()
    url = named if base_url is None else base_url
    if not _is_address(url):
        raise ValueError(f"base_url or {vendor.url_variable} must be an http(s):// address")
    official = _is_within(url, vendor.url)
    trusted = official or (_is_address(named) and _endpoint(url) == _endpoint(named))
    if not _installed(vendor.module):
        raise ProviderError(f"{vendor.title}: {vendor.missing_sdk()}", Failure.SETUP)
    key = vendor.key_in_environment() if api_key is None else api_key
    if is_withheld := api_key is None and not trusted and bool(key):
        key = ""
    word = r"[!-~]*" if is_withheld or (vendor.keyless_elsewhere and not official) else r"[!-~]+"
    if not (isinstance(key, str) and re.fullmatch(word, key.strip())):
        raise _no_key(vendor, is_malformed=bool(key))
    url, _, query = url.partition("#")[0].partition("?")
    return Account(vendor, model, url, query, key.strip(), official, trusted, is_withheld)


def _endpoint(url: str) -> tuple[str, int, str, str]:
    """The path counts, since one gateway's host may serve many owners."""
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return parts.scheme, port, parts.hostname or "", parts.path.rstrip("/")


def _is_within(url: str, home: str) -> bool:
    """Whether it is on the host of `home`, or on one of that host's regional subdomains."""
    place, own = _endpoint(url), _endpoint(home)
    return place[:2] == own[:2] and f".{place[2]}".endswith(f".{own[2]}")


def _no_key(vendor: Vendor, *, is_malformed: bool) -> ProviderError:
    title = vendor.title
    cause = (
        f"The {title} API key isn't one word of ASCII" if is_malformed else f"{title} needs a key"
    )
    fix = f"Get one at {vendor.key_page}, and set {vendor.key_variables[-1]} to it"
    if vendor.keyless_elsewhere:
        fix += f". For a local server, set {vendor.url_variable} instead"
    return ProviderError(f"{cause}. {fix}", Failure.SETUP)


def _installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except (ImportError, ValueError):
        return False


def _is_address(url: object) -> bool:
    try:
        parts = urlsplit(url if isinstance(url, str) and url.isprintable() else "")
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
