"""The `enliven` command."""

import json
import os
import random
import subprocess
import time

import plain_rules
import pytest
from brutes import BRUTE
from random_vessels import load, vessel_data
from terminal import COMMAND, interrupted_run, posix_only

from enliven._vessel.diagram import diagram


def test_run_counts_and_traces_layers_and_effects(cli, tmp_path):
    (file := tmp_path / "brute.json").write_text(json.dumps(BRUTE))
    arguments = ["run", file, "--beings", 300, "--seconds", 600, "--being", 0]

    plain, figures = cli(*arguments)[1], json.loads(cli(*arguments, "--json")[1])

    censuses = [figures["states"], *figures["layers"].values()]
    assert [sum(it.values()) for it in censuses] == [300] * 3
    assert "combat" not in figures["states"]
    assert figures["layers"]["feeling"]["angry"] > 0
    assert (figures["effects"]["haste"] > 0, figures["effects"]["poison"]) == (True, 0)
    for text in ["entered calm in feeling (spawned)", "effect haste ended (finished)"]:
        assert f"  {text}\n" in plain
    assert "\n  feeling: angry " in plain
    assert "\n  with haste " in plain


def test_run_gives_the_same_digest_for_the_same_seed_piped_or_as_json(cli):
    arguments = ["run", "crowd", "--beings", 500, "--seconds", 10, "--seed"]
    (status, plain, _), (_, same, _), (_, other, _) = (
        cli(*arguments, *rest) for rest in ([1], [1, "--json"], [2, "--json"])
    )
    figures = json.loads(same)

    assert status == 0
    assert plain.endswith(f"digest    {figures['digest']}\n")
    assert "\x1b" not in plain
    assert figures["digest"] != json.loads(other)["digest"]
    assert (figures["ticks"], sum(figures["states"].values())) == (200, 500)
    assert sum(figures["verdicts"].values()) == 200 * 5


def test_a_trace_tells_one_story_without_changing_it(cli):
    arguments = ["run", "crowd", "--beings", 1, "--seconds", "5m"]
    _, text, _ = cli(*arguments, "--trace")
    traced, untraced = (json.loads(cli(*arguments, "--json", *it)[1]) for it in (["--trace"], []))

    assert traced["digest"] == untraced["digest"]
    assert sum(it["kind"] == "proposed" for it in traced["trace"]) == text.count("proposes") > 40
    assert len(traced["trace"]) == sum(traced["verdicts"].values()) + traced["events"]
    assert "entered idle (spawned)" in text.splitlines()[0]
    assert "rejected (precondition). Can't enter" in text


def test_realtime_takes_as_long_as_the_game_time(cli):
    start = time.perf_counter()
    _, output, _ = cli("run", "crowd", "--seconds", 0.5, "--realtime", "--json")

    assert time.perf_counter() - start >= 0.5
    assert json.loads(output)["ticks"] == 10


@posix_only
def test_a_terminal_gets_a_live_table_and_ctrl_c_still_gives_the_figures(write):
    path = write("initial: '[bold]'\nstates: {'[bold]': {}}")
    status, shown = interrupted_run(path, "--realtime")

    assert status == 130
    assert b"\x1b[" in shown
    assert shown.count(b"[bold]") >= 3


def test_a_closed_pipe_and_a_narrow_encoding_cause_no_traceback(write):
    path = write("initial: 眠り\nstates: {眠り: {}, 歩く: {}}")
    with subprocess.Popen(
        [*COMMAND, "run", path, "--trace", "--seconds", "24h"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    ) as process:
        assert rb"\u7720" in process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_check_prints_like_a_compiler_and_fails_only_on_errors(cli, write):
    bad = write("initial: idle\nstates:\n  idle: {interuptible: no}\n", "bad.yaml")
    odd = write("initial: idle\nstates:\n  idle: {to: []}\n  lost: {from: []}\n", "odd.yaml")

    status, output, _ = cli("check", bad, odd, "crowd")

    assert status == 1
    assert output.startswith(f"{bad}:3: error: states.idle.interuptible: unknown key")
    assert f"\n{odd}:4: warning: states.lost: " in output
    assert output.endswith("Checked 3 files: 1 error, 1 warning\n")
    assert [cli("check", *it)[0] for it in ([odd], [odd, "--strict"], ["crowd"])] == [0, 1, 0]
    assert json.loads(cli("check", bad, "--json")[1])["faults"][0]["line"] == 3


@pytest.mark.parametrize("command", ["run", "graph"])
def test_a_fault_in_the_input_exits_with_1(cli, command):
    status, output, errors = cli(command, "nowhere.yaml", "--json")

    assert (status, json.loads(output)["errors"]) == (1, 1)
    assert errors == "nowhere.yaml: error: there is no such file\n"


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "dance",
        "run",
        "run crowd --beings 0",
        "run crowd --beings many",
        "run crowd --seconds -1",
        "run crowd --seconds nan",
        "run crowd --beings 5 --being 5",
        "graph crowd --format png",
    ],
)
def test_wrong_usage_exits_with_2(cli, arguments):
    status, _, errors = cli(*arguments.split())

    assert status == 2
    assert "usage: enliven" in errors


def test_a_graph_of_mostly_allowed_edges_stays_small(cli):
    _, mermaid, _ = cli("graph", "crowd")
    _, dot, _ = cli("graph", "crowd", "--format", "dot")

    assert mermaid.startswith("flowchart LR")
    assert dot.startswith("digraph")
    assert mermaid.count("-->") < 15
    assert dot.count(" -> ") < 25


def test_a_graph_boxes_each_free_group(cli, write):
    states = {f"land{n}": {"tags": "land", "to": ["land", "sea0"]} for n in range(8)}
    states |= {f"sea{n}": {"tags": "sea"} for n in range(8)}

    _, mermaid, _ = cli("graph", write(json.dumps({"initial": "land0", "states": states})))

    assert mermaid.count("subgraph") == 2
    assert mermaid.count("-->") <= 3


@pytest.mark.parametrize("seed", range(100))
def test_a_graph_stands_for_exactly_the_vessels_edges(seed):
    rng = random.Random(seed)
    data = vessel_data(rng)
    drawing, rules = diagram(load(data)), plain_rules.Rules(data, 20)
    names = {node.id: {node.name} for node in drawing.nodes}
    boxes = {box: {it.name for it in nodes} for box, nodes in drawing.boxes().items() if box}
    names |= boxes

    drawn = {(a, b) for box in boxes.values() for a in box for b in box}
    drawn |= {(a, a) for a in data["states"]}
    for arrow in (it for it in drawing.arrows if it.kind == "edge"):
        left_out = set(arrow.label.removeprefix("except ").split(", "))
        drawn |= {
            (a, b) for a in names[arrow.source] - left_out for b in names[arrow.target] - left_out
        }

    assert drawn == {(a, b) for a in data["states"] for b in data["states"] if rules.edge(a, b)}


def test_names_stay_text_in_a_graph(cli, write):
    name = 'end"]; <b>&lt;\\N|`'
    path = write(json.dumps({"initial": name, "states": {name: {}}}))

    assert "end#34;#93;#59; #60;b>#38;lt#59;#92;N#124;#96;" in cli("graph", path)[1]
    assert r'"end\"]; <b>&amp;lt;\\N|`"' in cli("graph", path, "--format", "dot")[1]


def test_bench_reports_each_workload(cli):
    arguments = ["bench", "--beings", 500, "--ticks", 20, "--paced-ticks", 2]

    workloads = json.loads(cli(*arguments, "--json")[1])["workloads"]

    assert list(workloads) == ["quiet", "crowd", "storm", "mixed", "action", "village", "town"]
    assert all(0 < it["mean_tick_ms"] <= it["p99_tick_ms"] * 1.01 for it in workloads.values())
    assert cli(*arguments, "--workload", "crowd")[1].splitlines()[-1].startswith("crowd")
