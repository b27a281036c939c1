"""Fuzz targets for enliven's parsers: see docs/testing.md.

A target is a module with `seeds()`, and `check(data)`, which raises on a fault and otherwise
returns whether the input was accepted. It may have `mutate(data, rng)`, and `WORDS` for libFuzzer's
dictionary. None imports atheris, so the tests can run them.
"""

TARGETS = (
    "conditions",
    "expressions",
    "times",
    "scene",
    "being",
    "journal",
    "log",
    "frames",
    "maps",
    "machines",
    "speech",
    "lore",
    "scripts",
)
