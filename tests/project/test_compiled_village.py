"""The village that the Rust tests run is the one that Python compiles. Run this to write it."""

import json
from collections import defaultdict
from pathlib import Path
from unittest import mock

from enliven import Scene
from enliven._scene import state
from enliven._vessel.vessel import source_of
from enliven._world.vessels import spec_of

PINNED = Path(__file__).parents[2] / "rust/scene/tests/village.json"


def given_to_the_engine():
    """The loaded village, and by method the arguments of each call that its engine got."""
    calls, engine = defaultdict(list), state.NativeScene

    class Recording:
        def __init__(self, *arguments):
            calls["new"].append(arguments)
            self._engine = engine(*arguments)

        def __getattr__(self, name):
            def call(*arguments):
                calls[name].append(arguments)
                return getattr(self._engine, name)(*arguments)

            return call

    with mock.patch.object(state, "NativeScene", Recording):
        return Scene.load("village"), calls


def compiled():
    """As JSON, with a line for each item of a list."""
    scene, calls = given_to_the_engine()
    ((_, _, rules, size),), ((templates, spawns),) = calls["new"], calls["populate"]
    data = {
        "rules": json.loads(rules),
        "size": size,
        "bodies": [json.loads(spec_of(it, source_of(it))) for it in scene.world.vessels],
        "vessels": [json.loads(it) for _, it in calls["define_vessel"]],
        "kinds": [json.loads(it) for (it,) in calls["define_kind"]],
        "skills": json.loads(calls["define_skills"][-1][0]),
        "tables": [json.loads(it) for _, it in calls["define_table"]],
        "templates": templates,
        "spawns": spawns,
        "carried": [(holder, kind) for kind, _, _, holder, *_ in calls["place"]],
    }

    def text(value):
        if not isinstance(value, list):
            return json.dumps(value)
        return "[\n" + ",\n".join(json.dumps(it, separators=(",", ":")) for it in value) + "\n]"

    return "{\n" + ",\n".join(f'"{key}": {text(it)}' for key, it in data.items()) + "\n}\n"


def test_the_rust_tests_village_is_what_python_compiles():
    is_current = compiled() == PINNED.read_text(encoding="utf-8")

    assert is_current, "if the change is meant, run `python tests/project/test_compiled_village.py`"


if __name__ == "__main__":
    PINNED.write_text(compiled(), encoding="utf-8", newline="\n")
