import json
import struct
import time

import numpy as np
import pytest

from enliven import Vessel, VesselError, World

TIMES = [100, 200, 50, 400]


def sheet(*tags, times=TIMES):
    frames = {f"orc {index}.aseprite": {"duration": it} for index, it in enumerate(times)}
    whole = {"name": "swing", "from": 0, "to": len(times) - 1}
    return {"frames": frames, "meta": {"frameTags": [whole | it for it in tags]}}


def model(**seconds):
    """Each animation has a short track and then a whole one, with times of 32 bits."""
    ends = [0, *(float(np.float32(it)) for it in seconds.values())]
    return {
        "asset": {"version": "2.0"},
        "buffers": [{"uri": "absent.bin", "byteLength": 8}],
        "accessors": [{"min": [0], "max": [it]} for it in ends] + [{"max": [1, 2, 3]}],
        "animations": [
            {"name": name, "samplers": [{"input": 0}, {"input": index}]}
            for index, name in enumerate(seconds, 1)
        ],
    }


def glb(data):
    text = json.dumps(data).encode()
    return struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text), len(text), b"JSON") + text


@pytest.fixture
def load(write, tmp_path, monkeypatch):
    """Loads a vessel with the state `hit`, and with this content in its file of clips."""
    monkeypatch.chdir(tmp_path)

    def load_it(content, hit="{}", more="", name="orc.aseprite.json"):
        write(content if isinstance(content, bytes) else json.dumps(content), name)
        text = f"clips: {name}\ninitial: idle\nstates:\n  idle:\n  hit: {hit}\n{more}"
        return Vessel.load(write(text, "orc.yaml").name, warn=False)

    return load_it


def lengths(vessel):
    return {name: it.seconds for name, it in vessel.animations.items()}


def fault_of(load, *arguments, **keywords):
    with pytest.raises(VesselError) as error:
        load(*arguments, **keywords)
    (fault,) = error.value.faults
    return str(fault)


@pytest.mark.parametrize(
    ("tag", "starts", "seconds"),
    [
        ({}, [0, 0.1, 0.3, 0.35], 0.75),
        ({"from": 1, "to": 2}, [0, 0.2], 0.25),
        ({"direction": "reverse"}, [0, 0.4, 0.45, 0.65], 0.75),
        ({"direction": "pingpong"}, [0, 0.1, 0.3, 0.35, 0.75, 0.8], 1),
        ({"direction": "pingpong_reverse"}, [0, 0.4, 0.45, 0.65, 0.75, 0.95], 1),
        ({"direction": "pingpong", "to": 0}, [0], 0.1),
        ({"direction": "pingpong", "to": 1}, [0, 0.1], 0.3),
        ({"to": 1, "repeat": "2"}, [0, 0.1, 0.3, 0.4], 0.6),
        ({"direction": "pingpong", "to": 2, "repeat": "1"}, [0, 0.1, 0.3], 0.35),
        ({"direction": "pingpong", "to": 2, "repeat": 2}, [0, 0.1, 0.3, 0.35, 0.55], 0.65),
    ],
)
def test_a_tag_plays_each_frame_for_its_own_time(load, tag, starts, seconds):
    def hit(frames):
        cues = ", ".join(f"c{it}: frame {it + 1}" for it in range(frames))
        return f"{{animation: swing, loops: 1, cues: {{{cues}}}}}"

    vessel = load(sheet(tag), hit(len(starts)))

    assert lengths(vessel) == {"swing": seconds}
    assert list(vessel.states["hit"].cues.values()) == starts
    assert f"its last is {len(starts)}" in fault_of(load, sheet(tag), hit(len(starts) + 1))


def test_the_forms_and_encodings_of_a_sheet_mean_the_same(load):
    hashed = sheet({"from": 1, "to": 3}, times=range(10, 130, 10))
    text = json.dumps(hashed)
    forms = [
        hashed | {"frames": list(hashed["frames"].values())},
        json.dumps(hashed, sort_keys=True).encode(),
        text.replace("orc 2.", "orc 1.").encode(),
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
    ]

    assert [lengths(load(it)) for it in [hashed, *forms]] == [{"swing": 0.09}] * 6


def test_a_sheet_with_no_tags_is_one_animation_named_after_the_file(load):
    assert lengths(load(sheet())) == lengths(load({"frames": sheet()["frames"]})) == {"orc": 0.75}


@pytest.mark.parametrize("encode", [glb, dict])
def test_a_models_clips_have_exact_lengths(load, encode):
    seconds = {"Death_A": 0.8, "1H_Melee_Attack_Chop": 32 / 30, "Armature|Run fast": 67 / 24}

    assert lengths(load(encode(model(**seconds)))) == seconds


def test_a_clip_lasts_no_extra_tick_and_a_pose_lasts_one(load):
    for name, ticks in [("Death_A", 16), ("T-Pose", 1)]:
        hit = f"{{animation: {name}, loops: 1, interruptible: loop}}"
        vessel = load(glb(model(**{"Death_A": 0.8, "T-Pose": 0})), hit)
        world = World()
        world.spawn(vessel).propose("hit")

        assert (world.advance(30)[-1].tick, vessel.warnings) == (ticks, ())


def test_the_meshes_of_a_large_model_are_not_read(load, tmp_path):
    load(glb(model(Run=1)), name="orc.glb")
    with (tmp_path / "orc.glb").open("ab") as file:
        file.truncate(300 * 1024 * 1024)

    assert lengths(Vessel.load("orc.yaml")) == {"Run": 1}


def test_a_list_of_files_adds_up_and_a_name_used_twice_gives_a_warning(load, write):
    load(sheet({}))
    write(glb(model(swing=2, Run=1)), "moves.glb")
    write(json.dumps(model(Run=1, **{"": 3})), "more.gltf")
    clips = ["orc.aseprite.json", "moves.glb", "more.gltf"]

    vessel = Vessel.load({"clips": clips, "initial": "a", "states": {"a": {}}}, warn=False)

    assert lengths(vessel) == {"swing": 2, "Run": 1, "more 2": 3}
    assert [(it.path, it.cause) for it in vessel.warnings] == [
        ("clips[1]", '"moves.glb": two clips are named "swing", and the last is used')
    ]


@pytest.mark.parametrize(
    ("own", "seconds", "strike"),
    [
        ("{meta: {sound: whoosh}}", 0.75, 0.3),
        ("{duration: 1.5s}", 1.5, 0.6),
        ("{fps: 10}", 0.4, 0.2),
        ("{frames: 10, fps: 20}", 0.5, 0.1),
    ],
)
def test_the_vessels_own_entry_goes_over_a_clip(load, own, seconds, strike):
    hit = "{animation: swing, cues: {strike: frame 3}}"

    vessel = load(sheet({}), hit, f"animations: {{swing: {own}}}")

    assert (lengths(vessel), vessel.states["hit"].cues) == ({"swing": seconds}, {"strike": strike})
    assert bool(vessel.animations["swing"].meta) == ("meta" in own)


def test_a_files_clips_retime_the_frames_of_its_base(load, write, tmp_path):
    own = "animations: {swing: {frames: 8, fps: 10, meta: 7}}"
    load(sheet({"name": "walk"}), "{animation: swing, cues: {strike: frame 3}}", own)
    (tmp_path / "big").mkdir()
    write(json.dumps(sheet({}, times=[500, 250, 250])), "big/sheet.json")

    ogre = Vessel.load(write("extends: ../orc.yaml\nclips: sheet.json", "big/ogre.yaml"))

    assert lengths(ogre) == {"walk": 0.75, "swing": 1}
    assert (ogre.states["hit"].cues["strike"], ogre.animations["swing"].meta) == (0.75, 7)
    assert Vessel.load(ogre.model_dump()) == ogre
    for removal in [{"clips": None}, {"animations": {"walk": None}}]:
        assert lengths(Vessel.load({"extends": "orc.yaml"} | removal)) == {"swing": 0.8}


def test_locks_and_windows_take_frames_and_a_model_takes_a_frame_rate(load):
    cancels = "{idle: frame 4..7, a: frame 4 .. Frame 7, b: 100ms..frame 7}"
    hit = f"{{animation: Chop, loops: 1, interruptible: frame 16, cancels: {cancels}}}"

    vessel = load(model(Chop=0.8), hit, "  a:\n  b:\nanimations: {Chop: {fps: 30}}")

    assert (lengths(vessel), vessel.states["hit"].interruptible) == ({"Chop": 0.8}, 0.5)
    assert list(map(str, vessel.states["hit"].cancels.values())) == ["0.1..0.2"] * 3


@pytest.mark.parametrize(
    ("hit", "expected"),
    [
        ("{animation: Chop, cues: {a: frame 2}}", "no frames. Give its frame rate, as in anim"),
        ("{animation: spin, cues: {a: frame 2}}", 'the frames of the animation "spin" aren'),
        ("{animation: Chpo, cues: {a: frame 2}}", 'unknown animation "Chpo". Did you mean "Chop"'),
        ("{cues: {a: frame 2}}", "states.hit.cues.a: a frame needs an animation"),
        ("{animation: even, cues: {a: frame 0}}", "first is frame 1"),
        ("{animation: even, cues: {a: frame 1.5}}", 'such as frame 4, not "frame 1.5"'),
        ("{animation: even, cues: {a: 4 frames}}", 'such as frame 4, not "4 frames"'),
        ("{animation: even, cues: {a: frame 1..2}}", "only a cancel window can be a range"),
        ("{animation: even, interruptible: frame 7}", '"even" has no frame 7, since its last is 6'),
        ("{animation: even, cancels: {idle: frame 5..2}}", 'the range "frame 5..2" descends'),
    ],
)
def test_a_frame_that_has_no_time_is_one_fault(load, hit, expected):
    animations = "animations: {spin: {duration: 1s}, even: {frames: 6, fps: 12}}"

    fault = fault_of(load, model(Chop=1), hit, animations)

    assert fault.startswith("orc.yaml:5: error: states.hit.")
    assert expected in fault


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "the file is empty"),
        (b'{"frames": [{"duration": 1},]}', "no trailing comma"),
        (b'{"frames": [\n{]}', "at column 2 of line 2"),
        (b"\x89PNG\r\n\x1a\n\xff", "not JSON in UTF-8, or binary glTF"),
        pytest.param(b"[" * 100_000, "not JSON in UTF-8", id="deep"),
        (b"\x10\x01\0\0\xe0\xa5\x02\0", "Aseprite's own format. Export a sprite sheet"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Run git lfs pull"),
        (b"glTF", "cut short"),
        (glb(model(Run=1))[:60], "cut short"),
        (glb({}).replace(b"\2", b"\1", 1), "Export it as glTF 2.0"),
        ([1], "neither Aseprite's frames nor glTF's asset"),
        ({"frames": []}, "frames: list should have at least 1 item"),
        ({"frames": [{"filename": "a"}]}, "frames[0].duration: field required"),
        (sheet(times=[100, -1]), "frames[1].duration: input should be greater"),
        (sheet(times=[float("nan")]), "frames[0].duration"),
        (sheet({"direction": "sideways"}), "meta.frameTags[0].direction"),
        (sheet({"to": 4}), '"swing" runs from frame 1 to 5, and the file has 4'),
        (sheet({"repeat": 10**12}), "more frames than the limit"),
        (sheet({"name": "a\x1b[2J"}), "has a control character"),
        (model(), "this model has no animations"),
        (model(Run=1) | {"accessors": [{}, {}]}, '"Run" have no accessor with a valid max'),
        (model(Run=1) | {"accessors": []}, '"Run" have no accessor'),
    ],
)
def test_a_faulty_file_is_one_fault_at_the_line_that_names_it(load, content, expected):
    fault = fault_of(load, content)

    assert fault.startswith("orc.yaml:1: error: clips: ")
    assert expected in fault
    assert fault.isprintable()


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("clips", "gone.glb", '"gone.glb": there is no such file'),
        ("clips", ".", "can't be read"),
        ("clips", [{}], "clips[0]: expected a file's name, not a mapping"),
        ("clips", ["a.glb"] * 257, "more files than the limit of 256"),
        ("clip", "a.glb", 'Did you mean "clips"?'),
        ("extend", "wolf", 'Did you mean "extends"?'),
    ],
)
def test_a_faulty_key_says_what_is_wrong(key, value, expected):
    assert expected in fault_of(Vessel.load, {key: value})


def test_a_frame_padded_with_spaces_is_refused_quickly():
    hit = {"cues": {"strike": f"frame{' ' * 50_000}1 2"}}
    start = time.process_time()

    with pytest.raises(VesselError, match="expected a frame"):
        Vessel.load({"initial": "hit", "states": {"hit": hit}})

    assert time.process_time() - start < 2
