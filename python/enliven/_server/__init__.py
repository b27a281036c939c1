"""The HTTP routes, the WebSocket, MCP and the viewer of a served game."""

import sys
from importlib.util import find_spec

REQUIRED = ["fastapi", "filelock", "httptools", "prometheus_client", "psutil", "uvicorn"]
"""The modules of the `server` extra that no server can do without."""
REQUIRED += ["websockets"] + ["uvloop"] * (sys.platform != "win32")


def require_extra() -> None:
    if not all(map(find_spec, REQUIRED)):
        raise ImportError("the server isn't installed: run pip install 'enliven[server]'")
