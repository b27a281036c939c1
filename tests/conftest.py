import pytest
from gemini_stand_in import gemini as gemini

from enliven import Memoir, World
from enliven._cli import main


@pytest.fixture(autouse=True)
def _no_real_service(request, monkeypatch):
    """Only the live tests may find a developer's key."""
    if request.path.parent.name != "live":
        for name in ("GEMINI_API_KEY", "GOOGLE_API_KEY"):
            monkeypatch.delenv(name, raising=False)


@pytest.fixture
def path(tmp_path):
    """Where the memoir is. Nothing else is in its folder."""
    (tmp_path / "save").mkdir()
    return tmp_path / "save" / "npcs.db"


@pytest.fixture
async def open_memoir(path):
    """Opens the test's memoir with some options, any number of times."""
    opened = []

    def open_it(**options):
        opened.append(Memoir(path, **options))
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
