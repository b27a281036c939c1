"""The JSON Schema of a vessel file, for editors.

The models describe a flat vessel. A file may also use what the loader resolves before them.
"""

import json
from typing import Any

from enliven._config.values import MAX_ENTRIES
from enliven._vessel.vessel import Vessel

_FILE = {"type": "string", "minLength": 1}
_ONE_FRAME = r"\s*[fF][rR][aA][mM][eE][sS]?\s*[0-9]+\s*"
_FRAME = {"type": "string", "pattern": f"^{_ONE_FRAME}$"}
_FRAMES = {"type": "string", "pattern": rf"(^|\.\.){_ONE_FRAME}($|\.\.)"}
"""A frame, or a range that has one at either end."""
_FILE_KEYS = {
    "$schema": {"type": "string"},
    "extends": _FILE
    | {
        "description": "A file or a built-in to start from. Mappings merge, and null removes a key."
    },
    "clips": {
        "anyOf": [_FILE, {"type": "array", "items": _FILE}],
        "description": "Aseprite JSON or glTF files whose clips become animations.",
    },
}


def schema_text() -> str:
    """The JSON Schema for editors. `make schema` writes it to `vessel.schema.json`."""
    schema = Vessel.model_json_schema()
    properties, definitions = schema["properties"], schema["$defs"]
    for section, most in MAX_ENTRIES.items():
        properties[section]["maxItems" if section == "reflexes" else "maxProperties"] = most
    properties |= _FILE_KEYS

    state = definitions["State"]["properties"]
    state["initial"] = properties["initial"] | {
        "description": "In a state that has states, the one that its name stands for as a target."
    }
    state["states"] = properties["states"] | {
        "description": "Nested states. They inherit this state's keys, and have its name as a tag."
    }
    state["interruptible"]["anyOf"] = [*state["interruptible"]["anyOf"], _FRAME]
    for key, frames in [("cues", _FRAME), ("cancels", _FRAMES)]:
        state[key]["additionalProperties"] = {"anyOf": [state[key]["additionalProperties"], frames]}
    for key in ("interruptible", "cues", "cancels"):
        state[key]["description"] += " A time may be a frame of the animation, such as frame 4."
    cancels = state["cancels"]
    cancels["additionalProperties"] = {"anyOf": [cancels["additionalProperties"], _FRAMES]}
    state["interruptible"]["anyOf"].append(_FRAME)

    for machine in (properties, definitions["Layer"]["properties"]):
        # Not as alternatives, so that an editor still points at the faulty key in a reflex.
        reflex = machine["reflexes"]["items"]
        machine["reflexes"]["items"] = {"if": {"const": "inherited"}, "else": reflex}
        machine["reflexes"]["description"] += " The item inherited stands for the base's."

    for part in [schema, *definitions.values()]:
        part["properties"] = {key: _with_nulls(it) for key, it in part["properties"].items()}
    # As a type, and not as an alternative, so that an editor still points at the faulty key inside.
    for name in ("State", "Need", "Animation", "Layer", "Effect"):
        definitions[name]["type"] = ["object", "null"]
    # A file that extends another may inherit the required keys. A reflex is never merged.
    layers = {"additionalProperties": {"required": definitions["Layer"].pop("required")}}
    schema["if"] = {"required": ["extends"], "properties": {"extends": _FILE}}
    schema["else"] = {"required": schema.pop("required"), "properties": {"layers": layers}}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=2) + "\n"


def _with_nulls(field: dict[str, Any]) -> dict[str, Any]:
    """Lets a key, and each entry under it, be null: it then has no value, or is removed."""
    field = {key: it for key, it in field.items() if key != "title"}
    if isinstance(entry := field.get("additionalProperties"), dict):
        field["additionalProperties"] = _with_nulls(entry)
    null = {"type": "null"}
    if "type" in field:
        types = field["type"] if isinstance(field["type"], list) else [field["type"]]
        field["type"] = [*types, "null"]
    elif "enum" in field:
        field["enum"] = [*field["enum"], None]
    elif null not in field.get("anyOf", [null]):
        field["anyOf"] = [*field["anyOf"], null]
    return field
