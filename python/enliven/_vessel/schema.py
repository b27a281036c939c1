"""The JSON Schema of a vessel file, for editors."""

import json

from enliven._config.values import MAX_ENTRIES
from enliven._vessel.vessel import Vessel


def schema_text() -> str:
    """The JSON Schema for editors. `make schema` writes it to `vessel.schema.json`."""
    schema = Vessel.model_json_schema()
    properties = schema["properties"]
    properties["$schema"] = {"type": "string"}
    for section, most in MAX_ENTRIES.items():
        properties[section]["maxItems" if section == "reflexes" else "maxProperties"] = most
    # In YAML, `idle:` with nothing after it is a state.
    for name in ("State", "Need", "Animation"):
        schema["$defs"][name]["type"] = ["object", "null"]
    for part in [schema, *schema["$defs"].values()]:
        for field in part["properties"].values():
            field.pop("title", None)
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=2) + "\n"
