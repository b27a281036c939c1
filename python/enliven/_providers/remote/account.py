"""Which model is meant, at which address and with which key."""

import importlib.util
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from enliven._providers.base import Failure, ProviderError
from enliven._vessel.faults import quote

if TYPE_CHECKING:
    from ssl import SSLContext

    import httpx2


@dataclass(frozen=True, slots=True, kw_only=True)
class Vendor:
    name: str
    title: str
    url: str
    url_variable: str
    key_variables: tuple[str, ...]
    """The first that is set counts. The last is the one to recommend."""
    key_page: str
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

    def missing_sdk(self) -> str:
        return f"a package is missing (try `{self.install}`)"


@dataclass(frozen=True, slots=True)
class Account:
    vendor: Vendor
    model: str
    url: str = field(repr=False)
    key: str = field(repr=False)
    """Empty if the server needs none."""
    official: bool
    """Whether the address is the vendor's own."""

    @property
    def name(self) -> str:
        return f"{self.vendor.name}:{self.model}"


def find(vendor: Vendor, model: str, api_key: str | None, base_url: str | None) -> Account:
    """Reads what isn't given from the environment, and imports no SDK."""
    if not (isinstance(model, str) and re.fullmatch(vendor.model_pattern, model, re.ASCII)):
        raise ValueError(f"{quote(str(model))} can't be the name of a model for {vendor.title}")
    url = (os.environ.get(vendor.url_variable) or vendor.url) if base_url is None else base_url
    if not _is_address(url):
        raise ValueError(f"base_url or {vendor.url_variable} must be an http(s):// address")
    official = urlsplit(url).netloc.lower() == urlsplit(vendor.url).netloc
    if not _installed(vendor.module):
        raise ProviderError(f"{vendor.title}: {vendor.missing_sdk()}", Failure.SETUP)
    key = vendor.key_in_environment() if api_key is None else api_key
    word = r"[!-~]*" if vendor.keyless_elsewhere and not official else r"[!-~]+"
    if not (isinstance(key, str) and re.fullmatch(word, key.strip())):
        raise _no_key(vendor, mangled=bool(key))
    return Account(vendor, model, url, key.strip(), official)


def _no_key(vendor: Vendor, *, mangled: bool) -> ProviderError:
    title = vendor.title
    cause = f"The {title} API key isn't one word of ASCII" if mangled else f"{title} needs a key"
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
