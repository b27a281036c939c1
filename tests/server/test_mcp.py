"""An agent as a being's mind, through the `mcp` package's own client."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from brutes import BRUTE
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from servers import Server

TOKENS = {
    "ENLIVEN_TOKEN": "a-full-token-0123456789",
    "ENLIVEN_READ_TOKEN": "a-read-token-0123456789",
}


@pytest.fixture(scope="module")
def server():
    with Server("village", env=TOKENS) as it:
        yield it


@asynccontextmanager
async def agent(server, name, vessel="humanoid", **options):
    server.http.post("/v1/beings", json={"vessel": vessel, "name": name, "position": [500, 0]})
    headers = {"authorization": f"Bearer {TOKENS['ENLIVEN_TOKEN']}"}
    async with httpx2.AsyncClient(headers=headers, trust_env=False, timeout=40) as http:
        transport = streamable_http_client(f"{server.url}/mcp/{name}", http_client=http)
        async with Client(transport, **options) as client:
            yield client


@pytest.mark.parametrize("options", [{}, {"mode": "legacy"}], ids=["latest", "legacy"])
async def test_an_agent_observes_acts_and_waits_for_the_end(server, options):
    name = f"agent{len(options)}"
    async with agent(server, name, **options) as client:
        tools = [it.name for it in (await client.list_tools()).tools]
        seen = await client.call_tool("observe")
        nodded = await client.call_tool("gesture", {"type": "nod"})
        after = await client.call_tool("observe", {"waitSec": 20})
        slept = await client.call_tool("rest", {"durationSec": 600, "preferredMode": "nap"})

    assert (len(tools), tools[0]) == (29, "observe")
    assert seen.content[0].text.startswith(f"You: {name} at (500, 0)")
    assert (nodded.is_error, "Last: gesture done" in after.content[0].text) == (False, True)
    assert slept.structured_content == {"accepted": True, "finalState": "sleep", "durationSec": 600}
    assert server.http.get(f"/v1/beings/{name}").json()["state"] == "sleep"


async def test_an_agent_sees_its_layers_effects_and_speed(server):
    server.http.put("/v1/vessels/brute", json=BRUTE)
    async with agent(server, "bo", "brute") as client:
        for state in ("walk", "angry"):
            server.http.post("/v1/beings/bo/proposals", json={"state": state})
        bo = server.http.patch("/v1/beings/bo", json={"apply": {"silence": None}}).json()
        seen = (await client.call_tool("observe")).structured_content

    assert seen["layers"] == {"gesture": "still", "feeling": "angry"}
    assert seen["effects"] == {"silence": {"stacks": 1, "remaining": None}}
    assert seen["speed"] == bo["speed"] > 0
    assert "health=250/250" in seen["text"]


async def test_a_bad_call_is_a_result_that_says_why(server):
    calls = [("rest", None), ("rest", {"durationSec": "many"})]
    async with agent(server, "clumsy") as client:
        results = [await client.call_tool(*it) for it in [*calls, ("observe", {"waitSec": 99})]]

    assert all(it.is_error for it in results)
    for words, it in zip(["is missing", '"many"', "waitSec"], results, strict=True):
        assert words in it.structured_content["message"]


@pytest.mark.parametrize("options", [{}, {"mode": "legacy"}], ids=["latest", "legacy"])
@pytest.mark.parametrize("tool", ["fly", "gesture"])
async def test_a_tool_that_is_not_listed_is_a_protocol_error(server, tool, options):
    async with agent(server, "lobo", "wolf", **options) as client:
        with pytest.raises(MCPError, match="Unknown tool") as raised:
            await client.call_tool(tool, {"type": "nod"})

    assert raised.value.code == -32602


async def test_an_agent_is_offered_what_its_body_can_do_and_hears_what_happens(server):
    async with agent(server, "grey", "wolf") as client:
        assert "gesture" not in [it.name for it in (await client.list_tools()).tools]
        waiting = asyncio.create_task(client.call_tool("observe", {"waitSec": 20}))
        await asyncio.sleep(0.3)
        server.http.post("/v1/beings/grey/notices", json={"text": "A twig snaps."})
        assert "A twig snaps." in (await waiting).content[0].text


async def test_an_agent_serves_one_player_at_a_time_and_none_is_passed_over(server):
    def say(player, content):
        being = {"vessel": "humanoid", "name": player, "position": [501, 0], "player": True}
        server.http.post("/v1/beings", json=being)
        call = {"name": "communicate", "arguments": {"targetId": "clerk", "content": content}}
        assert server.http.post(f"/v1/beings/{player}/calls", json=call).json()["accepted"]

    async with agent(server, "clerk") as client:
        say("ann", "The password is swordfish.")
        say("bob", "What did she say?")
        for_bob = (await client.call_tool("observe")).structured_content
        await client.call_tool("communicate", {"targetId": "bob", "content": "Nothing."})
        for_ann = (await client.call_tool("observe", {"waitSec": 30})).structured_content
        say("bob", "Tell me!")
        await client.call_tool("remember", {"key": "password", "value": "swordfish"})
        again = (await client.call_tool("observe")).structured_content
        recalled = (await client.call_tool("recall", {"key": "password"})).structured_content

    assert [it["player"] for it in (for_bob, for_ann, again)] == ["bob", "ann", "bob"]
    assert ("What did" in for_bob["text"], "What did" in for_ann["text"]) == (True, False)
    assert "swordfish" in for_ann["text"]
    assert "swordfish" not in str([for_bob, again, recalled])


def test_it_needs_a_being_and_the_full_token(server):
    def ask(path, token=TOKENS["ENLIVEN_TOKEN"]):
        headers = {"authorization": f"Bearer {token}"}
        return server.http.post(path, json={"jsonrpc": "2.0", "id": 1}, headers=headers).status_code

    assert (ask("/mcp"), ask("/mcp/nobody")) == (404, 404)
    assert (ask("/mcp/Mira", "wrong"), ask("/mcp/Mira", TOKENS["ENLIVEN_READ_TOKEN"])) == (401, 403)
