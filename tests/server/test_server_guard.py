"""Who gets in, and how much they may ask."""

import base64
import json
import re
import select
import socket
import time
from contextlib import ExitStack, suppress

import httpx2
import pytest
from servers import Server
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from enliven._server.security.middleware import MOST_ADDRESSES, RateLimiter
from enliven._server.security.policy import AccessPolicy

FULL, READ = "open?>>sesame~", "just-looking"
FRIEND, STRANGER = "https://game.example", "https://evil.example"
SPAWN = {"vessel": "wolf", "name": "intruder"}
POST = b"POST /v1/step HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"


@pytest.fixture(scope="module")
def guarded():
    limits = ["--limit", "sockets=2", "--limit", "frame=1000"]
    allowed = ["--allow-host", "npcs.example", "--allow-origin", f"{FRIEND}:443/"]
    tokens = {"ENLIVEN_TOKEN": FULL, "ENLIVEN_READ_TOKEN": READ}
    with Server("--lockstep", *allowed, *limits, env=tokens) as it:
        yield it
        assert it.http.get("/v1/status").json()["beings"] == 0
        assert (it.stop(), it.log) == (0, "")


@pytest.fixture(scope="module")
def local():
    """It has no token."""
    limits = ["body=1000", "connections=8", "rate=50", "wait=1"]
    with Server("--lockstep", *(f"--limit={it}" for it in limits)) as it:
        yield it
        assert (it.stop(), it.log) == (0, "")


@pytest.fixture
def anyone(guarded):
    with httpx2.Client(base_url=guarded.url, trust_env=False, verify=False) as it:
        yield it


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def refused(response):
    return response.status_code, response.json()["error"]


def dial(server, query="", protocols=("enliven.v1",), **headers):
    url = f"ws://127.0.0.1:{server.port}/v1/socket{query}"
    return connect(url, subprotocols=protocols, additional_headers=headers, proxy=None)


def handshake(*arguments, **options):
    try:
        with dial(*arguments, **options):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


def raw(server, data=b""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=10)
    connection.sendall(data)
    return connection


def answer(connection):
    """Its status and its code."""
    data = b""
    while not data.endswith(b"}"):
        data += (piece := connection.recv(65536))
        assert piece, data
    return int(data.split()[1]), json.loads(data.partition(b"\r\n\r\n")[2]).get("error")


def routes(server):
    for path, methods in server.http.get("/openapi.json").json()["paths"].items():
        yield from ((it.upper(), re.sub(r"{\w+}", "1", path)) for it in methods)


def test_a_token_guards_every_route_but_health(guarded, anyone):
    others = [("GET", it) for it in ("/openapi.json", "/mcp", "/nothing", "/healthz/", "/static")]

    asked = {it: anyone.request(*it) for it in [*routes(guarded), *others, ("POST", "/")]}

    assert [it for it in asked if asked[it].status_code != 401] == [("GET", "/healthz")]
    assert asked["GET", "/metrics"].headers["www-authenticate"] == "Bearer"
    assert 401 not in {anyone.get(it).status_code for it in ("/", "/static/a.js")}


def test_the_public_paths_lead_nowhere_else(guarded):
    for path in (b"/static/../v1/status", b"/static/%2e%2e/%2e%2e/app.py", b"/static/..%2fapp.py"):
        with raw(guarded, b"GET %s HTTP/1.1\r\nhost: localhost\r\n\r\n" % path) as connection:
            assert answer(connection) == (404, "not_found")


@pytest.mark.parametrize(
    "header",
    [FULL, f"Basic {FULL}", "Bearer", f"Bearer {FULL}x", f"Bearer {FULL[:-1]}", "Bearer é"],
)
def test_a_token_that_is_nearly_right_is_wrong(anyone, header):
    asked = anyone.get("/v1/status", headers={"authorization": header.encode()})

    assert refused(asked) == (401, "unauthorized")


def test_the_read_token_only_reads(guarded, anyone):
    changing = [it for it in routes(guarded) if it[0] != "GET"]
    mcp = [("GET", "/mcp"), ("POST", "/mcp"), ("GET", "/mcp/")]

    answers = {refused(anyone.request(*it, headers=bearer(READ))) for it in changing + mcp}

    assert answers == {(403, "read_only")}
    assert anyone.get("/v1/status", headers=bearer(READ)).json()["read_only"]
    assert not anyone.get("/v1/status", headers=bearer(FULL)).json()["read_only"]


def test_the_read_token_gets_no_memory_note_or_prompt(guarded, anyone):
    reading = [path for method, path in routes(guarded) if method == "GET"]
    respelt = ["/v1/beings/1/%73hown", "/%761/beings/1%2Fshown", "/v1/beings/1/shown/"]

    asked = {it: anyone.get(it, headers=bearer(READ)).status_code for it in reading + respelt}

    assert {it for it in asked if asked[it] == 403} == {
        *(f"/v1/beings/1/{it}" for it in ("observation", "shown", "graph", "timeline")),
        *("/v1/npcs/1/memories", "/v1/npcs/1/persona", "/v1/snapshot", *respelt),
        *("/v1/data", "/v1/data/1", "/v1/kinds"),
        *("/v1/beings/1/machines", "/v1/lore", "/v1/npcs/1/players/1/summary"),
    }


def test_a_socket_allows_its_token_as_a_header_or_a_subprotocol_and_never_in_its_url(guarded):
    encoded = base64.urlsafe_b64encode(FULL.encode()).decode().rstrip("=")

    assert handshake(guarded) == 401
    assert handshake(guarded, f"?token={READ}&access_token={READ}") == 401
    assert handshake(guarded, protocols=["enliven.v1", "bearer.A"]) == 401
    assert handshake(guarded, **bearer(READ)) == 101
    with dial(guarded, protocols=[f"bearer.{encoded}", "enliven.v1"]) as connection:
        assert connection.subprotocol == "enliven.v1"


@pytest.mark.alone
def test_sockets_are_limited_in_number_and_in_the_size_of_a_message(guarded):
    time.sleep(0.1)  # The last test's socket may still be closing.
    with dial(guarded, **bearer(FULL)) as first, dial(guarded, **bearer(READ)):
        assert "sec-websocket-extensions" not in first.response.headers
        assert handshake(guarded, **bearer(FULL)) == 429
        first.send(bytes(1001))
        with pytest.raises(ConnectionClosed, match="1009"):
            list(first)
    assert handshake(guarded, **bearer(FULL)) == 101


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((it, 200) for it in ("localhost:1", "LOCALHOST", "[::1]:8000", "NPCs.example:443")),
        *((it, 403) for it in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example")),
        *(
            (it, 403)
            for it in ("evil.example@localhost", "localhost:1@evil.example", "0.0.0.0", "")
        ),
    ],
)
def test_only_the_servers_own_names_are_answered(guarded, host, status):
    headers = {"host": host, "x-forwarded-host": "localhost"}

    assert guarded.http.get("/v1/status", headers=headers).status_code == status


def test_a_socket_to_another_name_is_refused(local):
    with raw(local) as connection, pytest.raises(InvalidStatus, match="403"):
        connect("ws://evil.example/v1/socket", sock=connection, proxy=None).close()


@pytest.mark.parametrize("origin", [STRANGER, "null", "http://127.0.0.1:1", "http://127.0.0.1"])
def test_another_sites_page_cannot_drive_a_local_server(local, origin):
    asked = local.http.post("/v1/beings", json=SPAWN, headers={"origin": origin})

    assert refused(asked) == (403, "origin")
    assert "access-control-allow-origin" not in asked.headers
    assert handshake(local, origin=origin) == 403


def test_the_servers_own_page_can(local):
    assert local.http.post("/v1/step", headers={"origin": local.url}).status_code == 200
    assert handshake(local, origin=local.url) == 101


def test_a_form_fails_even_from_a_browser_that_sends_no_origin(local):
    for kind in ("text/plain", "application/x-www-form-urlencoded", "multipart/form-data; a=b"):
        assert local.http.post("/v1/step", headers={"content-type": kind}).status_code == 415
    assert local.http.post("/v1/step", headers={"sec-fetch-site": "cross-site"}).status_code == 403


def test_an_allowed_origin_gets_cors_and_still_needs_the_token(anyone):
    asking = {"access-control-request-method": "PUT"}

    preflight = anyone.options("/v1/beings", headers={"origin": FRIEND, **asking})
    bare = anyone.get("/v1/status", headers={"origin": FRIEND})

    assert (preflight.status_code, bare.status_code) == (200, 401)
    allowed = set(preflight.headers["access-control-allow-headers"].split(", "))
    assert allowed >= {"Authorization", "Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name"}
    assert {it.headers["access-control-allow-origin"] for it in (preflight, bare)} == {FRIEND}
    assert bare.headers["access-control-expose-headers"].endswith("Retry-After, WWW-Authenticate")
    assert "access-control-expose-headers" not in anyone.get("/v1/status").headers
    assert anyone.options("/v1/beings", headers={"origin": STRANGER, **asking}).status_code == 403


@pytest.mark.parametrize("path", ["/healthz", "/v1/status", "/"])
def test_every_answer_has_the_security_headers(anyone, path):
    headers = anyone.get(path).headers

    assert re.match(
        "default-src 'self';.*frame-ancestors 'none'", headers["content-security-policy"]
    )
    assert headers["x-content-type-options"] == "nosniff"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (POST + b"content-length: 1000\r\n\r\n" + b"{}".ljust(1000), (200, None)),
        (POST + b"content-length: 1001\r\n\r\n", (413, "limit")),
        (POST + b"transfer-encoding: chunked\r\n\r\n" + b"1\r\n \r\n" * 1001, (413, "limit")),
        (POST + b"x: " + b"x" * 33_000, (431, "limit")),
        (b"\x16\x03\x01", (400, "malformed")),
    ],
    ids=["the largest", "declared", "chunked", "headers", "not HTTP"],
)
def test_too_much_is_refused_without_waiting_for_the_rest(local, data, expected):
    with raw(local, data) as connection:
        assert answer(connection) == expected


def test_endless_trailers_are_cut_off(local):
    start = POST + b"transfer-encoding: chunked\r\n\r\n0\r\nx: "

    with raw(local, start + b"x" * 30_000) as connection, suppress(ConnectionError):
        connection.sendall(b"x" * 50_000)
        assert connection.recv(1) == b""


def test_the_limit_on_headers_does_not_count_a_large_body(guarded):
    body = b"{}".ljust(500_000)

    for _ in range(2):
        asked = guarded.http.post(
            "/v1/step", content=body, headers={"content-type": "application/json"}
        )
        assert asked.status_code == 200


def test_slow_and_silent_clients_are_dropped(local):
    with (
        raw(local) as silent,
        raw(local, POST) as head,
        raw(local, POST + b"content-length: 900\r\n\r\n{") as body,
    ):
        while not select.select([body], [], [], 0.3)[0]:
            body.sendall(b" ")

        assert answer(head) == answer(body) == (408, "timeout")
        assert silent.recv(1) == b""


def test_connections_beyond_the_limit_are_told_so(local):
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(raw(local))
        last = stack.enter_context(raw(local, POST + b"\r\n"))

        assert answer(last) == (429, "connections")


@pytest.mark.alone
def test_a_flood_is_refused_whatever_address_it_claims_and_health_is_spared(local):
    claims = ({"x-forwarded-for": f"127.0.{it // 200}.{it % 200}"} for it in range(5000))
    answers = (local.http.get("/v1/status", headers=it) for it in claims)

    first = next(it for it in answers if it.status_code != 200)

    assert (refused(first), first.headers["retry-after"]) == ((429, "rate"), "1")
    assert {local.http.get("/healthz").status_code for _ in range(20)} == {200}
    time.sleep(0.2)
    assert local.http.get("/v1/status").status_code == 200


def test_each_address_has_its_own_rate_in_a_bounded_table():
    now = [0.0]
    rates = RateLimiter(2, lambda: now[0])

    assert [rates.spend(it) for it in "aaab"] == [True, True, False, True]
    now[0] = 60
    assert [rates.spend(it) for it in "aaa"] == [True, True, False]
    assert all(rates.spend(str(it)) for it in range(2 * MOST_ADDRESSES))
    assert len(rates) == MOST_ADDRESSES


@pytest.mark.parametrize("bind", ["0.0.0.0", "::", "192.0.2.1", "npcs.example", "0"])
def test_any_address_but_loopback_needs_a_token(bind):
    with pytest.raises(ValueError, match="ENLIVEN_TOKEN"):
        AccessPolicy(bind, token="")
    assert AccessPolicy(bind, token=FULL).has_token


def test_a_wildcard_address_goes_by_any_name_and_another_only_by_its_own():
    wildcard, one = AccessPolicy("0.0.0.0", token=FULL), AccessPolicy("192.0.2.1", token=FULL)

    assert wildcard.allows_host(b"npcs.example")
    assert not wildcard.allows_origin(STRANGER.encode(), b"npcs.example")
    assert (one.allows_host(b"192.0.2.1:80"), one.allows_host(b"npcs.example")) == (True, False)


@pytest.mark.parametrize(
    "settings",
    [
        {"read_token": READ},
        {"token": READ, "read_token": READ},
        {"token": f"{READ}\n"},
        *({"origins": [it]} for it in ("*", "null", "game.example", f"{FRIEND}/play")),
        *({"hosts": [it]} for it in ("*", "npcs.example:80", FRIEND)),
    ],
)
def test_settings_that_would_not_do_what_they_seem_to_are_errors(settings):
    with pytest.raises(ValueError, match=r"ENLIVEN_|is not a") as caught:
        AccessPolicy(**settings)

    assert READ not in str(caught.value)
