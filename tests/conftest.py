import gc
from contextlib import ExitStack
from inspect import signature

import pytest
from postgres import postgres, postgres_url  # noqa: F401
from stand_in import PROVIDERS, StandIn

from enliven import Memoir, World
from enliven._cli import main
from enliven._providers import hosted
from enliven._providers.remote import connection
from enliven._util import backoff

_VARIABLES = [
    *["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"],
    *["OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_BASE_URL", "OPENAI_CUSTOM_HEADERS"],
    *["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"],
    "ANTHROPIC_CUSTOM_HEADERS",
]

# Workers take whole files in order, and one of these at the end would leave the others idle.
_LONGEST = ["test_server_kills.py", "test_village_day.py", "test_viewer.py"]


def pytest_collection_modifyitems(items):
    items.sort(key=lambda it: it.path.name not in _LONGEST)


def pytest_collection_finish():
    """Each full collection would otherwise walk every test and module."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _no_real_service(request, monkeypatch):
    """Only the live tests may find a developer's key."""
    if request.path.parent.name != "live":
        for name in _VARIABLES:
            monkeypatch.delenv(name, raising=False)


@pytest.fixture
def serve(_no_real_service, monkeypatch):
    """Starts a provider's stand-in, and points the environment at it. Retries pause less."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # Plain HTTP needs no certificates, and a bundle is slow to load for every client.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    pauses = [it / 100 for it in connection._PAUSES_SECONDS]
    monkeypatch.setattr(connection, "_PAUSES_SECONDS", pauses)
    # An earlier test's server may have had the same port, and asked for a long wait.
    backoff._by_service.clear()

    def start(provider):
        server = servers.enter_context(StandIn(provider))
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        return server

    with ExitStack() as servers:
        yield start


@pytest.fixture
def gemini(serve):
    return serve("gemini")


@pytest.fixture(params=list(PROVIDERS))
def service(request, serve):
    return serve(request.param)


@pytest.fixture
async def connect(serve):
    """Makes a model that talks to a stand-in, and closes it afterwards."""
    made = []

    def make(server, model=None, **options):
        options = {"api_key": None, "base_url": server.url, "timeout": 20} | options
        made.append(hosted.model(server.provider, model, **options))
        return made[-1]

    yield make
    for it in made:
        await it.close()


def pytest_generate_tests(metafunc):
    """A test with a memoir runs on both stores, unless it is about a file or about providers."""
    if "open_memoir" in metafunc.fixturenames:
        stores = ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)]
        needs_file = "path" in signature(metafunc.function).parameters
        is_once = needs_file or "service" in metafunc.fixturenames
        metafunc.parametrize("location", stores[:1] if is_once else stores, indirect=True)


@pytest.fixture
def location(request, path):
    """Where the memoir is."""
    return path if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def path(tmp_path):
    """Where the memoir is if it is a file. Nothing else is in its folder."""
    (tmp_path / "save").mkdir()
    return tmp_path / "save" / "npcs.db"


@pytest.fixture
async def open_memoir(location):
    """Opens the test's memoir with some options, any number of times."""
    opened = []

    def open_it(**options):
        opened.append(Memoir(location, **options))
        return opened[-1]

    yield open_it
    for memoir in opened:
        await memoir.close()


@pytest.fixture
def memoir(open_memoir):
    return open_memoir()


@pytest.fixture
def guard(memoir):
    return memoir.npc("guard")


@pytest.fixture
def world():
    return World(seed=7)


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes under a name, and returns the path."""

    def save(content, name="guard.yaml"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def cli(capsys):
    """Runs the command, and returns its exit code, output and errors."""

    def run(*arguments):
        try:
            status = main([str(it) for it in arguments])
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run
