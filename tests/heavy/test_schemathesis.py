"""Generated requests, sound and unsound, against a real server."""

import subprocess
import sys

from servers import Server, environment
from stand_in import StandIn

TOKEN = "sesame"
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "unsupported_method",
]
# Most generated names are nobody's, and would get no further than a 404.
CONFIG = """
[dictionaries]
names = {values = ["ada", "bob", "wolf"]}
vessels = {values = ["humanoid", "wolf", "crowd"]}
skills = {values = ["rest", "wander", "moveTo", "communicate", "recall", "reflect", "flee"]}
states = {values = ["walk", "sleep", "jump", "idle"]}

[parameters]
"path.name" = {dictionary = "names", probability = 0.8}
"path.npc" = {dictionary = "names", probability = 0.8}
"body.player" = {dictionary = "names", probability = 0.8}
"body.vessel" = {dictionary = "vessels", probability = 0.8}
"body.name" = {dictionary = "skills", probability = 0.5}
"body.state" = {dictionary = "states", probability = 0.7}

# A query that is too long is refused before it is read, with 431.
[checks.negative_data_rejection]
expected-statuses = [400, 401, 403, 404, 405, 406, 409, 413, 415, 422, 428, 429, 431]
"""


def test_schemathesis_finds_no_error_and_no_answer_that_openapi_does_not_describe(tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    limits = [f"--limit={it}" for it in ("steps=200", "batch=1000")]
    arguments = ["village", "--data", tmp_path / "game", "--judge", "gemini", *limits]
    with (
        StandIn("gemini") as judge,
        Server(*arguments, env={"ENLIVEN_TOKEN": TOKEN, **judge.environment}) as server,
    ):
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        command += ["--header", f"Authorization: Bearer {TOKEN}", "--checks", ",".join(CHECKS)]
        command += ["--seed", "6", "--max-examples", "25", "--generation-database", "none"]
        command += ["--phases", "examples,coverage,fuzzing"]
        # What removes a being goes last, or the others would find nobody.
        for methods in ("--exclude-method", "--include-method"):
            for name in ("ada", "bob"):
                server.http.post("/v1/beings", json={"vessel": "humanoid", "name": name})
            run = subprocess.run(
                [*command, methods, "DELETE"],
                cwd=tmp_path,
                env=environment(),
                capture_output=True,
                text=True,
            )
            assert run.returncode == 0, run.stdout + run.stderr + server.log

        server.http.patch("/v1/clock", json={"paused": True})
        digest = server.http.get("/v1/digest").json()
        server.kill()

    assert "error" not in server.log
    with Server("--data", tmp_path / "game", "--lockstep") as again:
        assert again.http.get("/v1/digest").json() == digest
