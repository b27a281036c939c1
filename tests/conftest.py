import pytest

from enliven import World
from enliven._cli import main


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
