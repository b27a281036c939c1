"""Each extra works with no other, and one that is missing is named."""

import json
import re

import pytest
from places import EXTRAS, OLDEST, ROOT, SMOKE, Place, tool
from servers import Server

MIND = ["run", "village", "--seconds", 5, "--budget", 3, "--json", "--mind"]
# For each extra, commands and programs that need it.
NEEDS = {
    "anthropic": [[*MIND, "anthropic"]],
    "client": ["import enliven.client"],
    "cluster": [
        ["run", "village", "--zones", 2, "--ray", "local"],
        "from enliven.cluster import Cluster; Cluster('village', zones=2, data='game')",
    ],
    "freeze": [["freeze", "village"]],
    "local": [["chat"], "import enliven; enliven.Memoir(':memory:', embedder='local')"],
    "openai": [[*MIND, "openai"]],
    "postgres": ["import enliven; enliven.Memoir('postgresql:///none?host=none/none')"],
    "server": [["serve", "village", "--port", 0], "import enliven.server"],
}


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return Place(tmp_path_factory.mktemp("bare")).install_wheel()


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)


@pytest.mark.parametrize(("extra", "use"), [(it, use) for it in EXTRAS for use in NEEDS[it]])
def test_a_missing_extra_is_named(bare, extra, use, serve, tmp_path, monkeypatch):
    if extra == "client":  # Gemini's SDK happens to bring all that it needs.
        bare = Place(tmp_path).install_wheel()
        bare.uv("uninstall", "websockets")
    if extra in ("anthropic", "openai"):
        monkeypatch.setattr(bare, "variables", serve(extra).environment)

    if isinstance(use, str):
        said = bare.code(use, status=1).splitlines()[-1]
    else:
        assert "Traceback" not in (said := bare.run("enliven", *use, status=1))

    assert f"pip install 'enliven[{extra}]'" in said


@pytest.mark.parametrize("extra", ["", "anthropic", "openai"])
def test_a_provider_drives_the_village(place, extra, serve):
    service = serve(extra or "gemini")
    place.variables = service.environment

    said = place.install_wheel(extra).run("enliven", *MIND, service.spec)

    mind = json.loads(said.splitlines()[0])["mind"]
    assert (mind["calls"], mind["errors"], service.count, service.refused) == (3, {}, 3, [])


def test_the_client_plays_on_a_server(place):
    place.install_wheel("client")
    with Server("village", "--lockstep") as server:
        said = place.code(f"""
            from enliven.client import Client
            with Client({server.url!r}) as client:
                client.step(7).result()
                print(client.http.status()["tick"])
        """)

    assert said == "7\n"


def test_a_cluster_keeps_its_game_and_has_rays_actors(place):
    said = place.install_wheel("cluster").code("""
        import enliven._cluster.ray.actors, enliven._cluster.ray.budget_server
        from enliven.cluster import Cluster
        with Cluster("village", zones=2, data="game") as cluster:
            cluster.advance(40)
            digest = cluster.digest()
        with Cluster("village", zones=2, data="game") as cluster:
            print(cluster.digest() == digest)
    """)

    assert said == "True\n"


def remembered(place, location, query, **options):
    return place.code(f"""
        import asyncio, enliven
        async def main():
            async with enliven.Memoir({location!r}, **{options!r}) as memoir:
                guard = memoir.npc("guard")
                await guard.save_event("ann", "A hound barked.")
                await guard.save_event("ann", "The taxes rose.")
                print((await guard.recall("ann", {query!r}))[0].text)
        asyncio.run(main())
    """).splitlines()[0]


def test_a_local_model_recalls_by_meaning(place):
    place.install_wheel("local")

    assert remembered(place, ":memory:", "dog", embedder="local") == "A hound barked."


def test_a_memoir_is_kept_in_postgresql(place, postgres_url):
    assert remembered(place.install_wheel("postgres"), postgres_url, "hound") == "A hound barked."


def test_the_server_serves_the_viewer_and_keeps_its_game(place):
    place.install_wheel("server").run("python", SMOKE, "--server")


@pytest.mark.parametrize(
    ("system", "python", "extras"),
    [
        ("aarch64-manylinux_2_28", OLDEST, EXTRAS),
        ("aarch64-apple-darwin", OLDEST, EXTRAS),
        ("x86_64-apple-darwin", OLDEST, [it for it in EXTRAS if it != "cluster"]),
        ("x86_64-pc-windows-msvc", OLDEST, EXTRAS),
        ("aarch64-pc-windows-msvc", 12, ["server"]),
    ],
)
def test_other_systems_have_wheels_of_the_dependencies(system, python, extras):
    """Told to use wheels alone, a resolver falls back on old versions, which a plain pip won't."""
    options = ["--python-platform", system, "--python-version", f"3.{python}"]
    options += [*(f"--extra={it}" for it in extras), ROOT / "pyproject.toml"]

    def chosen(*more):
        return set(re.findall(r"^\S+==\S+", tool("uv", "pip", "compile", *more, *options), re.M))

    wheels = chosen("--only-binary", ":all:")

    assert chosen() - wheels == set()
    assert any(it.startswith("uvloop==") for it in wheels) == ("windows" not in system)
