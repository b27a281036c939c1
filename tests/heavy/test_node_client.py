"""The JavaScript client, which shares no code with the server."""

import shutil
import subprocess

import pytest
from folders import EXAMPLES
from servers import Server, environment

EXAMPLE = EXAMPLES / "client.mjs"


def test_the_node_client_speaks_json_and_packed_frames_and_resumes_from_its_cursor():
    if not (node := shutil.which("node")):
        pytest.fail("node is missing: install Node.js 20.10 or later", pytrace=False)
    token = {"ENLIVEN_TOKEN": "a-token-for-the-node-client"}

    with Server("--lockstep", env=token) as server:
        command = [node, "--experimental-websocket", EXAMPLE, server.url]
        client = subprocess.run(
            command, env=environment(token), capture_output=True, text=True, timeout=30
        )

    assert client.returncode == 0, client.stderr
    assert client.stdout.splitlines() == [
        "subscribed: ada idle, extra 0 idle, extra 1 idle, extra 2 idle",
        "the watcher drops out",
        "as JSON: accepted",
        "packed: accepted, not_allowed, unknown_state",
        "the watcher comes back",
        "  ada entered attack",
        "  extra 0 entered sit",
        "  ada cue strike",
        "  ada entered idle",
        "resumed: true",
        "now: ada idle, extra 0 sit, extra 1 idle, extra 2 idle",
        "  cy's base entered walk",
        "  cy's gesture entered wave",
        "cy: walk, health 70 of 100",
        "spawned across a lost connection: bea",
    ]
