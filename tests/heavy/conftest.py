"""A real model behind llama.cpp's server. `make test-heavy` installs both."""

import re
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

import httpx2
import pytest
from folders import DATA, ROOT

pytest.register_assert_rewrite("mixed_game")

SERVER = ROOT / ".venv" / "llama" / "bin" / "llama-server"
MODEL = ROOT / ".venv" / "smollm2.gguf"
# The model's own template has no place for tools.
TEMPLATE = DATA / "smollm2-tools.jinja"
START_SECONDS = 60


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """The base URL of an OpenAI-compatible server that runs SmolLM2-135M-Instruct."""
    program = shutil.which("llama-server") or SERVER
    for needed in (program, MODEL):
        if not Path(needed).exists():
            pytest.fail(f"{needed} is missing: run `make llama`", pytrace=False)

    port = free_port()
    (recipe,) = re.findall("^llama-server .*", (ROOT / "docs/models.md").read_text("utf-8"), re.M)
    ours = {"llama-server": program, "model.gguf": MODEL, "8080": str(port)}
    command = [
        *[ours.pop(it, it) for it in shlex.split(recipe)],
        *["--chat-template-file", TEMPLATE],
        # A shared batch or a cached prefix changes the rounding, and with it the reply.
        *["--temp", "0", "--seed", "1", "--no-cache-prompt"],
        # A model this small can repeat itself until the context is full.
        *["--predict", "256"],
    ]
    assert not ours, "the manual's command has changed"
    log = tmp_path_factory.mktemp("llama") / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
    try:
        wait_for_health(server, f"http://127.0.0.1:{port}/health", log)
        yield f"http://127.0.0.1:{port}/v1"
        check_alive(server, log)
    finally:
        # It has nothing to save, and a gentler signal waits for the reply in progress.
        server.kill()
        server.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_health(server, url, log):
    deadline = time.monotonic() + START_SECONDS
    while not is_healthy(url):
        check_alive(server, log)
        if time.monotonic() > deadline:
            fail(f"was not ready after {START_SECONDS} s", log)
        time.sleep(0.1)


def is_healthy(url):
    try:
        return httpx2.get(url, trust_env=False).is_success
    except httpx2.TransportError:
        return False


def check_alive(server, log):
    if server.poll() is not None:
        fail(f"exited with status {server.returncode}", log)


def fail(reason, log):
    pytest.fail(f"llama-server {reason}:\n{log.read_text(errors='replace')}", pytrace=False)
