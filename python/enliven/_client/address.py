"""Where a server is, and how long to wait for it."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

_MAX_MESSAGE = 1 << 30


@dataclass(frozen=True)
class Address:
    url: str
    token: str | None = field(repr=False)
    timeout: float
    patience: float

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise ValueError(f"a server's URL begins with http:// or https://, unlike {self.url!r}")

    @property
    def socket_url(self) -> str:
        return f"ws{self.url.removeprefix('http')}/v1/socket?max_message={_MAX_MESSAGE}"

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    @property
    def is_local(self) -> bool:
        """A proxy in the environment would look for such a server on its own machine."""
        return urlsplit(self.url).hostname in ("localhost", "127.0.0.1", "::1")
