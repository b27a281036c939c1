"""Expands `extends`, `clips`, nested states and frames, into data that the models can check."""

from typing import Any

from enliven._config.faults import Report, VesselError
from enliven._config.values import MAX_BYTES, too_big
from enliven._vessel import nesting, sprited
from enliven._vessel.clip_files import Clip
from enliven._vessel.clips import as_animations, clips_of, replace_frames, set_frame_rates
from enliven._vessel.extends import References, read_chain
from enliven._vessel.merging import Node, merge, plain
from enliven._vessel.overrides import Overrides


def expand(entries: dict[str, Any], report: Report, references: References) -> dict[str, Any]:
    """Returns flat data that names no file, and makes `report` locate values in that."""
    chain = read_chain(entries, report, references)
    overrides = Overrides(report)
    merged, clips = _merge_chain(chain, report, references, overrides)
    flat = nesting.flatten(merged, report)
    report.locate = flat.place
    if flat.size > max(MAX_BYTES, chain[-1].size):
        report.error((), too_big(" with all that it inherits").cause)
        raise VesselError(report.in_order())
    data: dict[str, Any] = plain(flat, report)
    data.pop("clips", None)
    nesting.replace_aliases(data)
    set_frame_rates(data, clips)
    replace_frames(data, clips, report)
    sprited.warn_of_assumed_lengths(data, report)
    overrides.warn(data)
    return data


def _merge_chain(
    chain: list[Node], report: Report, references: References, overrides: Overrides
) -> tuple[Node, dict[str, Clip]]:
    """A file's clips go over its base, and under its own keys."""
    merged = chain[0].holding({})
    clips: dict[str, Clip] = {}
    for file in chain:
        base = merged
        if "clips" in file.entries and file.entries["clips"].is_removal:
            inherited = merged.get("animations") or merged.holding({})
            merged = merged.holding(merged.entries | {"animations": inherited.without(*clips)})
        if found := clips_of(file, report, references):
            merged = merge(merged, as_animations(file, found))
            clips |= {name: clip for name, (clip, _) in found.items()}
        merged = merge(merged, file)
        if file is not chain[0]:
            overrides.compare(base, file, merged)
        animations = merged.get("animations")
        clips = {name: it for name, it in clips.items() if animations and animations.get(name)}
    return merged, clips
