"""A server's routes over zones that fail, in this process and with no network."""

import httpx2
import pytest

from enliven._cluster.messages import ZoneDied
from enliven._cluster.opening import open_backend
from enliven._cluster.zone.zone import Zone
from enliven._server.app import make_app
from enliven._session.host import Host
from enliven._session.setup import Setup

CALLS, NOD = "/v1/beings/Pip/calls", {"name": "gesture", "arguments": {"type": "nod"}}


@pytest.fixture
async def http():
    async with open_backend(Setup(), zones=2, lockstep=True) as backend:
        transport = httpx2.ASGITransport(make_app(backend))
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            pip = {"vessel": "humanoid", "name": "Pip", "position": [400, 0]}
            assert (await client.post("/v1/beings", json=pip)).status_code == 201
            yield client


def lose_the_next_change(monkeypatch):
    """Its zone dies after making it, and before answering."""
    call, deaths = Zone.call, [ZoneDied("killed")]

    async def dying(zone, message):
        reply = await call(zone, message)
        if message.method == "change" and deaths:
            raise deaths.pop()
        return reply

    monkeypatch.setattr(Zone, "call", dying)


async def calls_made(http):
    return len((await http.get("/v1/beings/Pip/timeline")).json()["entries"])


async def test_a_call_whose_zone_dies_is_made_once(http, monkeypatch):
    lose_the_next_change(monkeypatch)

    answer = await http.post(CALLS, json=NOD)

    assert (answer.json()["accepted"], answer.headers["enliven-zone"]) == (True, "1")
    assert await calls_made(http) == 1
    assert "enliven_zone_deaths_total 1" in (await http.get("/metrics")).text


async def test_an_agents_call_whose_zone_dies_is_refused_and_not_made_again(http, monkeypatch):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": NOD}
    lose_the_next_change(monkeypatch)

    answer = await http.post("/mcp/Pip", json=request, headers={"accept": "application/json"})

    assert (answer.status_code, answer.json()["error"]) == (503, "zone_lost")
    assert await calls_made(http) == 0


async def test_a_bug_in_a_request_is_a_500_and_its_zone_goes_on(http, monkeypatch, caplog):
    monkeypatch.setattr(Host, "export", lambda *_: 1 / 0)

    assert (await http.get("/v1/snapshot?zone=1")).json()["error"] == "internal"
    assert "ZeroDivisionError" in caplog.text
    assert "enliven_zone_deaths_total 0" in (await http.get("/metrics")).text


@pytest.mark.parametrize("body", [NOD | {"being": "Odo"}, [], {"name": 5}])
async def test_a_faulty_call_is_refused_with_its_beings_zone(body, http):
    answer = await http.post(CALLS, json=body)

    assert (answer.status_code, answer.headers["enliven-zone"]) == (422, "1")
    assert (await http.get(CALLS)).status_code == 405
