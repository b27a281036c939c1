"""`enliven run` on a scene, and `enliven replay`."""

import json
import re
from collections import Counter
from itertools import pairwise

import pytest
from terminal import DIGEST, interrupted_run, posix_only

from enliven import Scene
from enliven._cli import main
from enliven._scene import events

TALK = re.compile(r"(\w+) stops to talk with (\w+)")


@pytest.fixture
def run(cli):
    """The figures and story of a run."""

    def run_it(*arguments):
        status, output, errors = cli("run", *arguments, "--json")
        assert (status, errors) == (0, "")
        return json.loads(output)

    return run_it


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("journal") / "run.jsonl"
    # A journal has no calls of a table mind, since the replay makes those again.
    assert main(["run", "village", "--seconds=60", "--mind=random", "--record", str(path)]) == 0
    return path.read_text()


@pytest.fixture
def journal(recorded):
    return [json.loads(it) for it in recorded.splitlines()]


@pytest.fixture
def replay(cli, write):
    """Replays text, bytes or a list of lines."""

    def replay_it(content, *arguments):
        if isinstance(content, list):
            content = "".join(json.dumps(it) + "\n" for it in content)
        return cli("replay", write(content, "run.jsonl"), *arguments)

    return replay_it


def test_the_same_seed_gives_the_same_story_and_digest_as_the_library(cli, run):
    arguments = ["village", "--seconds", "1m", "--seed"]
    status, plain, _ = cli("run", *arguments, 1)
    same, other, scene = run(*arguments, 1), run(*arguments, 2), Scene.load("village", seed=1)
    scene.advance(1200)

    assert (status, "\x1b" in plain) == (0, False)
    assert plain.startswith("\n".join(same["story"]) + "\n\nvillage: 11 beings, 60 s")
    assert plain.endswith(f"digest    {scene.digest()}\n")
    assert scene.digest() == same["digest"] != other["digest"]
    assert (same["ticks"], sum(same["states"].values())) == (1200, 11)


@pytest.mark.slow
def test_the_story_is_in_whole_sentences_and_tells_nothing_twice(run):
    story = run("village", "--seconds", "50m")["story"]
    text, sitters = "\n".join(story), [it[10:] for it in story if re.match("06:0.* sits down", it)]
    talks = [set(it.groups()) if it else None for it in map(TALK.search, story)]

    assert all(re.fullmatch(r'06:\d\d:\d\d  [A-Z][^_{}]+[."]', it) for it in story)
    for deed in ("eats some berries", "drinks from the well", "falls asleep", "wakes", ", to "):
        assert deed in text
    assert any(talks)
    assert not any(one and one == other for one, other in pairwise(talks))
    assert len(sitters) == len(set(sitters))


def test_a_menace_is_told_of_before_anyone_runs_from_it(run, write):
    path = write("beings: {Mira: {mind: utility}, Wolf: {vessel: wolf, at: [5, 0], menace: true}}")

    assert run(path, "--seconds", 5)["story"][0] == "06:00:00  Wolf comes prowling near Mira."
    assert "Mira runs from Wolf." in "".join(run(path, "--seconds", 30)["story"])


def test_a_crowd_gets_the_story_of_its_first_village_and_the_figures_of_all(cli, run):
    figures = run("village", "--beings", 200, "--seconds", 20)

    assert (figures["beings"], figures["told"]) == (220, 11)
    assert not any(re.match(r"\S+  \w+\.\d", it) for it in figures["story"])
    assert "follows 11 of them" in cli("run", "village", "--beings", 20, "--seconds", 0)[1]


def test_the_counts_are_those_of_every_event_and_loading_is_timed_apart(cli, run):
    figures = run("village", "--beings", 200, "--seconds", 20)
    own = Scene.load("village", beings=200).advance(400).of_scene

    assert figures["skills"] == Counter(it.skill for it in own if it.cause == "done")
    assert figures["endings"] == Counter(it.cause or "said" for it in own)
    assert min(figures["load_seconds"], figures["wall_seconds"]) > 0
    assert re.search(r"times real time, after [\d.]+ s", cli("run", "village", "--seconds", 1)[1])


@pytest.mark.parametrize("zones", [[], ["--zones", 2]])
def test_only_the_events_of_the_story_are_made(run, monkeypatch, zones):
    made, make = [], events._event
    monkeypatch.setattr(events, "_event", lambda row, it: made.append(row[3]) or make(row, it))

    assert run("village", "--beings", 200, "--seconds", 20, *zones)["endings"]["done"] > 100
    assert set() < set(made) <= set(Scene.load("village").beings)


def test_a_storys_events_are_in_the_order_of_all():
    scene = Scene.load("village")
    happened, ids = scene.advance(1200), scene.ids()[:4]

    found = [it for part in events.parts_of(happened) for it in part.of_beings(ids)]

    assert found == [it for it in happened if it.being in ids]


@pytest.mark.parametrize("text", ["things: {}", "beings: {Mira: {needs: {health: 0}}}"])
def test_a_scene_with_nobody_alive_still_runs(cli, write, text):
    assert cli("run", write(text), "--seconds", 2)[0] == 0


def test_options_that_do_not_fit_are_refused_and_the_scene_is_never_overwritten(cli, write):
    path = write("beings: {Mira: {}}")
    misuses = [["village", "--trace"], ["crowd", "--record", path], [path, "--record", path]]

    assert [cli("run", *it)[0] for it in misuses] == [2, 2, 2]
    assert cli("run", "village", "--record", path / "run.jsonl")[0] == 1
    assert path.read_text() == "beings: {Mira: {}}"


@posix_only
def test_a_terminal_gets_a_live_summary_and_ctrl_c_leaves_a_whole_journal(cli, tmp_path):
    status, shown = interrupted_run(
        "village", "--seconds", "100h", "--record", tmp_path / "run.jsonl"
    )

    assert status == 130
    assert b"\x1b[" in shown
    digest = DIGEST.search(shown)[1].decode()
    assert f"to the same digest: {digest}" in cli("replay", tmp_path / "run.jsonl")[1]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (None, ["--beings", 30, "--seconds", 60, "--tick-rate", 7]),
        (None, ["--seconds", 0]),
        ("beings: {A: &it {mind: random, carries: apple}, B: *it, C: *it}", ["--seconds", 600]),
        ("beings: {Statue: {}}", ["--seconds", 300]),
    ],
    ids=["villages", "no time", "random minds", "nothing happens"],
)
def test_a_replay_reaches_the_digest_of_the_run(cli, run, write, tmp_path, text, options):
    source, path = write(text) if text else "village", tmp_path / "run.jsonl"
    figures = run(source, *options, "--record", path)
    status, output, _ = cli("replay", path, "--json")

    assert figures["digest"] == run(source, *options)["digest"]
    assert status == 0
    expected = {"same": True, "whole": True, "difference": None, "digest_compared": True}
    assert json.loads(output) == expected | {key: figures[key] for key in ("ticks", "digest")}


def test_a_journal_survives_windows_and_tools_that_respell_json(replay, recorded, journal):
    windows = recorded.replace("\n", "\r\n\r\n").encode("utf-8-sig")
    respelt = "\n".join(json.dumps(it, sort_keys=True) for it in journal)

    assert replay(windows)[0] == replay(re.sub(r"\.0\b(?=[,}])", "", respelt))[0] == 0


@pytest.mark.parametrize("change", ["argument", "skill", "being", "dropped"])
def test_a_changed_call_is_named_by_its_tick(replay, journal, change):
    line, call = next(
        (line, call)
        for line in journal[5:]
        for call in line.get("calls", ())
        if call[1][0][0] == "communicate"
    )
    match change:
        case "argument":
            call[1][0][1]["content"] += "!"
        case "skill":
            call[1][0][0] = {"no": "skill"}
        case "being":
            call[0] = "Nobody"
        case _:
            line["calls"].remove(call)

    expected = f"The replay first differs from the journal at tick {line['tick']}.\n"
    assert replay(journal) == (1, expected, "")


def test_a_wrong_digest_is_a_difference_at_the_end(replay, journal):
    journal[-1]["digest"] = "0" * 32

    assert json.loads(replay(journal, "--json")[1])["difference"] == 1200


def test_a_cut_journal_is_replayed_as_far_as_it_goes(replay, recorded, journal):
    for cut in (journal[:-1], recorded[:-20]):
        status, output, _ = replay(cut)

        assert status == 1
        assert f"{journal[-2]['tick']:,} ticks alike, but the journal is cut short" in output


@pytest.mark.parametrize(
    "line",
    [
        {"tick": 10**18, "check": 0},
        {"end": 10**18, "digest": ""},
        {"tick": -1, "check": 0},
        {"tick": 1.5, "check": 0},
        {"tick": 1},
        {"tick": 1, "check": 0, "calls": 5},
        {"tick": 1, "check": 0, "answers": [[[], 1]]},
        [],
    ],
    ids=str,
)
def test_a_damaged_line_is_named_even_if_its_tick_is_years_away(cli, replay, write, tmp_path, line):
    # In an empty scene, no event would ever show that the tick is wrong.
    cli("run", write("things: {}"), "--seconds", 0, "--record", tmp_path / "empty.jsonl")
    header = json.loads((tmp_path / "empty.jsonl").read_text().splitlines()[0])
    status, _, errors = replay([header, line])

    assert (status, "run.jsonl:2: this" in errors, "damaged" in errors) == (1, True, True)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"format": 3}, "format 3 is newer"),
        ({"format": "1"}, "must be a whole number"),
        ({"kind": "diary"}, "not a journal"),
        ({"snapshot": "AAAA"}, "can't be restored"),
        ({"snapshot": None}, "can't be restored"),
    ],
)
def test_a_foreign_or_newer_header_is_refused(replay, journal, header, message):
    status, _, errors = replay([journal[0] | header, *journal[1:]])

    assert (status, message in errors) == (1, True)


@pytest.mark.parametrize("content", ["", "beings: {}\n", b"\x89PNG\xff\x00", "[" * 9999], ids=len)
def test_another_kind_of_file_is_not_a_journal(replay, content):
    status, output, errors = replay(content, "--json")

    assert (status, "not a journal" in errors, list(json.loads(output))) == (1, True, ["error"])


def test_two_journals_in_one_file_are_not_passed_as_one(replay, journal):
    assert f":{len(journal) + 1}: there is more after" in replay(journal * 2)[2]
