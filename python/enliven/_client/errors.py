"""What the client raises, beside `ConnectionError`."""

import json
from typing import Any


class ServerError(Exception):
    """The server refused a request. `status` is HTTP's, on the socket too."""

    def __init__(self, status: int, data: dict[str, Any]) -> None:
        self.status, self.data = status, data
        self.code: str = data.get("error", "unknown")
        super().__init__(
            f"{data.get('message', 'The request was refused.')} ({status} {self.code})"
        )


def error_in(status: int, body: bytes) -> ServerError:
    try:
        data = json.loads(body)
    except ValueError:
        data = None
    return ServerError(status, data if isinstance(data, dict) else {})
