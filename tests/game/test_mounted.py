"""`enliven.server`: a game as an ASGI app, alone and inside somebody else's."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import castle as castle_module
import httpx2
import pytest
from castle import castle, on_events
from fastapi import FastAPI
from servers import environment
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient, WebSocketDenialResponse
from starlette.websockets import WebSocketDisconnect

import enliven
from enliven._game.game import setup_of
from enliven._session.host import Host
from enliven.client import Client
from enliven.server import _with_server_defaults, create_app

FULL, READ = "open-sesame", "just-looking"
FAR_AWAY = ("203.0.113.7", 40000)
BOB = {"vessel": "humanoid", "name": "bob"}


@pytest.fixture(autouse=True)
def no_tokens(monkeypatch):
    monkeypatch.delenv("ENLIVEN_TOKEN", raising=False)
    monkeypatch.delenv("ENLIVEN_READ_TOKEN", raising=False)


def mounted(game=None, *, has_lifespan=True, prefix="/npcs", **options):
    npcs = create_app(game or castle(), **{"lockstep": True} | options)
    outer = FastAPI(lifespan=npcs.lifespan if has_lifespan else None)
    outer.mount(prefix, npcs)
    return outer, npcs


def in_process(app, **options):
    return httpx2.AsyncClient(
        transport=httpx2.ASGITransport(app, **options), base_url="http://test"
    )


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def refused(response):
    return response.status_code, response.json()["error"]


@pytest.mark.parametrize("has_lifespan", [True, False])
def test_routes_socket_mcp_openapi_and_viewer_work_under_a_prefix(has_lifespan):
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}

    with TestClient(mounted(has_lifespan=has_lifespan)[0]) as client:
        assert client.post("/npcs/v1/beings", json=BOB | {"name": "a/b"}).status_code == 201
        assert client.get("/npcs/v1/beings/a%2Fb").json()["name"] == "a/b"
        with client.websocket_connect("/npcs/v1/socket") as connection:
            assert connection.receive_json()["type"] == "hello"
            connection.send_json({"type": "step", "id": 1, "ticks": 3})
            while connection.receive_json().get("id") != 1:
                pass
        assert client.get("/npcs/v1/status").json()["tick"] == 3
        tools = client.post("/npcs/mcp/ann", json=listing, headers={"accept": "application/json"})
        assert "toast" in [it["name"] for it in tools.json()["result"]["tools"]]
        assert client.get("/npcs/openapi.json").json()["servers"] == [{"url": "/npcs"}]
        page = client.get("/npcs")
        assert (page.url.path, 'src="static/main.js"' in page.text) == ("/npcs/", True)
        assert client.get("/npcs/static/main.js").status_code == 200
        assert refused(client.put("/npcs/v1/status")) == (405, "method")
        assert "content-security-policy" not in client.get("/openapi.json").headers


async def test_mounts_may_nest_and_the_servers_root_path_counts_too():
    npcs = create_app(castle(), lockstep=True)
    outer = Starlette(routes=[Mount("/città", routes=[Mount("/{realm}", npcs)])])

    async with npcs.lifespan(), in_process(outer, root_path="/api") as http:
        assert (await http.get("/api/città/north/v1/beings/ann")).json()["player"]
        described = (await http.get("/api/città/north/openapi.json")).json()
        assert described["servers"] == [{"url": "/api/citt%C3%A0/north"}]
        async with in_process(npcs, root_path="/npcs") as alone:
            page = await alone.get("/npcs?zone=1", follow_redirects=True)
            assert (page.status_code, str(page.url)) == (200, "http://test/npcs/?zone=1")


@pytest.mark.parametrize("prefix", ["/npcs", "/static", "/v1/beings"])
async def test_tokens_guard_the_same_routes_under_any_prefix(prefix):
    outer, npcs = mounted(prefix=prefix, token=FULL, read_token=READ)
    paths = [
        "/",
        "/healthz",
        "/static/main.js",
        "/v1/status",
        "/v1/beings/ann/shown",
        "/v1/snapshot",
    ]

    async def statuses(token, start=prefix):
        return [(await http.get(start + it, headers=bearer(token))).status_code for it in paths]

    async with npcs.lifespan(), in_process(outer) as http:
        assert await statuses("wrong") == [200, 200, 200, 401, 401, 401]
        assert await statuses(READ) == [200, 200, 200, 200, 403, 403]
        assert await statuses(READ, f"/%{ord(prefix[1]):x}{prefix[2:]}") == await statuses(READ)
        assert await statuses(FULL) == [200] * 6
        respelt = await http.get(f"{prefix}%2Fv1/beings/ann%2Fshown", headers=bearer(READ))
        assert refused(respelt) == (403, "read_only")


def test_without_a_token_only_this_machine_is_answered_and_no_other_starts_the_game():
    started = []
    outer, _ = mounted(castle(on_start=started.append), has_lifespan=False)

    with TestClient(outer, base_url="http://localhost", client=FAR_AWAY) as stranger:
        answer = stranger.get("/npcs/v1/status")
        with pytest.raises(WebSocketDenialResponse), stranger.websocket_connect("/npcs/v1/socket"):
            pass

    assert (refused(answer), started) == ((403, "remote"), [])
    assert "ENLIVEN_TOKEN" in answer.json()["message"]
    with TestClient(outer, base_url="http://localhost", client=("::ffff:127.0.0.1", 9)) as local:
        assert local.get("/npcs/v1/status").status_code == 200
        for header in ("forwarded", "x-forwarded-for", "x-real-ip"):
            proxied = local.get("/npcs/v1/status", headers={header: "127.0.0.1"})
            assert refused(proxied) == (403, "remote")


def test_with_a_token_anyone_may_ask_by_the_servers_own_names(monkeypatch):
    monkeypatch.setenv("ENLIVEN_TOKEN", FULL)
    outer, _ = mounted(hosts=["npcs.example"], origins=["https://game.example"])

    with TestClient(outer, "http://192.0.2.1", client=FAR_AWAY, headers=bearer(FULL)) as client:

        def ask(**headers):
            return client.get("/npcs/v1/status", headers=headers)

        assert ask().status_code == ask(host="npcs.example").status_code == 200
        assert refused(ask(authorization="")) == (401, "unauthorized")
        for host in ("evil.example", "testserver", "192.0.2.2"):
            assert refused(ask(host=host)) == (403, "host")
        assert "create_app's origins" in ask(origin="https://evil.example").json()["message"]
        allowed = ask(origin="https://game.example").headers["access-control-allow-origin"]
        assert allowed == "https://game.example"


def test_the_limits_on_bodies_and_messages_hold_in_any_server():
    with TestClient(create_app(castle(), limits={"body": 100, "frame": 100})) as client:
        assert refused(client.post("/v1/beings", json={"name": "x" * 100})) == (413, "limit")
        with client.websocket_connect("/v1/socket") as connection:
            connection.send_text(" " * 101)
            with pytest.raises(WebSocketDisconnect) as closed:
                list(iter(connection.receive_json, None))

    assert closed.value.code == 1009


def test_the_outer_apps_routes_can_use_the_scene_and_what_they_do_is_saved(tmp_path):
    kept = []

    def keep(scene, events):
        kept.append(scene)
        on_events(scene, events)

    outer, npcs = mounted(castle(on_events=keep), data=tmp_path)

    @outer.post("/join/{name}")
    async def join(name: str):
        npcs.scene.spawn("humanoid", name, (1, 1), player=True)
        return kept[0].call(name, "communicate", {"targetId": "queen", "content": "Hail."})

    @outer.post("/from-a-thread")
    def from_a_thread():
        npcs.scene.remove("queen")

    with TestClient(outer) as client:
        client.post("/npcs/v1/step")
        assert client.post("/join/bob").json()["accepted"]
        with pytest.raises(RuntimeError, match="only on the server's event loop"):
            client.post("/from-a-thread")
        client.post("/npcs/v1/step", json={"ticks": 30})
        digest = client.get("/npcs/v1/digest").json()
        assert kept[0] is npcs.scene
    with pytest.raises(RuntimeError, match="isn't running"):
        npcs.scene.remove("queen")

    with TestClient(outer) as client:
        assert client.get("/npcs/v1/digest").json() == digest
        assert "Hail." in client.get("/npcs/v1/beings/queen/graph").text


async def test_first_requests_that_come_together_open_one_game_and_may_be_cancelled(tmp_path):
    started = []
    outer, npcs = mounted(castle(on_start=started.append), has_lifespan=False, data=tmp_path)

    async with in_process(outer) as http:
        first, *others = [asyncio.create_task(http.get("/npcs/v1/status")) for _ in range(5)]
        await asyncio.sleep(0)
        first.cancel()
        assert len({it.json()["game"] for it in await asyncio.gather(*others)}) == len(started) == 1
        async with npcs.lifespan():
            assert npcs.scene is started[0]
        assert refused(await http.get("/npcs/v1/status")) == (503, "draining")
    with pytest.raises(RuntimeError, match="the server has stopped"):
        started[0].remove("queen")


def test_a_test_client_with_no_with_block_keeps_a_folders_game_and_is_warned(tmp_path, caplog):
    client = TestClient(create_app(castle(), lockstep=True, data=tmp_path))

    assert client.post("/v1/beings", json=BOB).status_code == 201
    assert client.get("/v1/beings/bob").status_code == 200
    assert "with TestClient(app)" in caplog.text


async def test_a_taken_folder_is_an_error_until_it_is_free(tmp_path, monkeypatch, caplog):
    first, second = (create_app(castle(), data=tmp_path, token=FULL) for _ in range(2))

    async with in_process(second) as http:
        async with first.lifespan():
            told, public = await http.get("/v1/status", headers=bearer(FULL)), await http.get("/")
            assert refused(told) == refused(public) == (503, "unavailable")
            assert tmp_path.name in told.text
            assert tmp_path.name not in public.text
            assert caplog.text.count("couldn't be opened") == 1
            with pytest.raises(ValueError, match=tmp_path.name):
                await second.lifespan().__aenter__()
        monkeypatch.setattr("enliven.server._RETRY_SECONDS", 0)
        assert (await http.get("/healthz")).status_code == 200
        async with second.lifespan():
            pass


def test_a_damaged_folder_fails_the_startup(tmp_path):
    (tmp_path / "snapshot").write_bytes(b"rubbish")

    with (
        pytest.raises(ValueError, match="damaged"),
        TestClient(create_app(castle(), data=tmp_path)),
    ):
        pass


def test_after_a_fatal_failure_it_refuses_and_the_outer_app_goes_on(monkeypatch, caplog):
    with TestClient(mounted()[0]) as client:
        monkeypatch.setattr(Host, "tick", lambda _: 1 / 0)
        client.post("/npcs/v1/step")

        for path in ("/npcs/healthz", "/npcs/v1/status"):
            assert refused(client.get(path)) == (503, "unavailable")
        assert client.get("/openapi.json").status_code == 200
    assert "ZeroDivisionError" in caplog.text


def test_a_hosted_judge_gets_the_servers_default_budget():
    with TestClient(create_app(castle(judge="gemini", api_key="unused"), lockstep=True)) as client:
        assert "200" in json.dumps(client.get("/v1/status").json()["budget"])


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [({}, 20), ({"base_url": "http://127.0.0.1:8080/v1"}, 300), ({"timeout": 7}, 7)],
)
def test_a_judge_at_a_local_address_gets_the_longer_timeout(settings, seconds):
    game = castle(judge="openai:any", api_key="unused", **settings)

    assert _with_server_defaults(setup_of(game)).memoir_options["timeout"] == seconds


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": {"bodie": 1}}, 'Did you mean "body"'),
        ({"limits": {"connections": 1}}, "up to the ASGI server"),
        ({"limits": {"rate": 0}}, "rate"),
        ({"beings": 1_000_001}, "the limit is 1,000,000"),
        ({"ray": "local"}, "zones"),
        ({"tick_rate": 0}, "tick_rate"),
        ({"data": ""}, "data"),
        ({"token": ""}, "token can't be empty"),
        ({"read_token": READ}, "guards nothing alone"),
        ({"hosts": "npcs.example"}, "hosts"),
        ({"origins": ["*"]}, "not an origin"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        create_app(castle(), **options)


def test_a_missing_extra_is_named():
    program = "import sys; sys.modules['uvicorn'] = None; import enliven.server"

    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert done.stderr.endswith("run pip install 'enliven[server]'\n")


@pytest.mark.skipif(sys.platform == "win32", reason="it hands uvicorn a file descriptor")
@pytest.mark.parametrize(("name", "prefix"), [("app", ""), ("outer", "/npcs")])
@pytest.mark.slow
def test_under_uvicorn_it_saves_at_sigterm(tmp_path, name, prefix):
    (tmp_path / "mygame.py").write_text(
        "from castle import game\nfrom enliven.server import create_app\nimport fastapi\n"
        "app = create_app(game, data='saved', lockstep=True)\n"
        "outer = fastapi.FastAPI(lifespan=app.lifespan)\nouter.mount('/npcs', app)\n"
    )
    folders = [Path(castle_module.__file__).parent, Path(enliven.__file__).parents[1]]
    program = (
        "import socket, sys, uvicorn\n"
        f"config = uvicorn.Config('mygame:{name}', log_level='warning')\n"
        "uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])"
    )
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        subprocess.Popen(
            [sys.executable, "-c", program, str(listener.fileno())],
            cwd=tmp_path,
            env=environment({"PYTHONPATH": ":".join(map(str, folders))}),
            pass_fds=[listener.fileno()],
            stderr=subprocess.PIPE,
        ) as process,
    ):
        try:
            with Client(f"http://127.0.0.1:{listener.getsockname()[1]}{prefix}") as client:
                first = (tmp_path / "saved/snapshot").read_bytes()
                client.step(7).result()
                assert client.http.status()["tick"] == 7
                process.send_signal(signal.SIGTERM)
                assert process.communicate(timeout=30)[1] == b""
        finally:
            process.kill()

    assert (tmp_path / "saved/snapshot").read_bytes() != first
    with TestClient(create_app(castle(), data=tmp_path / "saved", lockstep=True)) as client:
        assert client.get("/v1/status").json()["tick"] == 7


def test_zones_are_served_under_a_prefix_too(tmp_path):
    outer, npcs = mounted(enliven.Game("village"), zones=2, data=tmp_path)

    with TestClient(outer) as client:
        client.post("/npcs/v1/step", json={"ticks": 20})
        assert client.get("/npcs/v1/beings/Mira").status_code == 200
        with client.websocket_connect("/npcs/v1/socket?zone=1") as connection:
            assert connection.receive_json()["type"] == "hello"
        with pytest.raises(RuntimeError, match="zones"):
            npcs.scene.remove("Mira")
    with TestClient(outer) as client:
        status = client.get("/npcs/v1/status").json()

    assert (status["tick"], len(status["zones"])) == (20, 2)
