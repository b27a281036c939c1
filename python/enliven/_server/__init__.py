"""The HTTP routes, the WebSocket, MCP and the viewer of a served game."""

import sys
from importlib.util import find_spec

_EXTRA = ["fastapi", "filelock", "httptools", "mcp", "prometheus_client", "uvicorn", "websockets"]
_EXTRA += ["psutil"] + ["uvloop"] * (sys.platform != "win32")


def require_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        raise ImportError("the server isn't installed: run pip install 'enliven[server]'")
