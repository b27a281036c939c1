"""Turns a vessel's `clips` into animations, and times that are given as frames into seconds."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from enliven._config import values
from enliven._config.faults import Invalid, KeyPath, Place, Report, VesselError
from enliven._util.text import quote
from enliven._vessel.clip_files import Clip, read_clips
from enliven._vessel.extends import References
from enliven._vessel.merging import INHERITED, REMOVED, Entries, Node, mapping_or_empty
from enliven._vessel.model import Animation

MAX_FILES = 256

_FRAME = re.compile(r"\s*+frames?\s*+(\S*+)\s*+", re.IGNORECASE)
_SHORT_FRAME = re.compile(r"\s*([0-9]{1,9})\s*f?\s*(?:(\.\.)\s*([0-9]{1,9})\s*)?f", re.IGNORECASE)


def clips_of(vessel: Node, report: Report, references: References) -> dict[str, tuple[Clip, Place]]:
    """The clips in the files that one vessel file names, and where each file is named.

    Raises `VesselError` if one can't be read, since each use of its clips would be a fault too.
    """
    if (written := vessel.get("clips")) is None:
        return {}
    files = [it for it in written.items if it.value is not INHERITED]
    if len(files) > MAX_FILES:
        written.error(report, f"there are more files than the limit of {MAX_FILES}")
        raise VesselError(report.in_order())
    clips: dict[str, tuple[Clip, Place]] = {}
    has_failed = False
    for file in files:
        place, prefix = file.place(), ""
        try:
            path = references.path(file.value, place.file)
            prefix = f"{quote(str(file.value))}: "
            found = read_clips(path)
        except Invalid as fault:
            has_failed = True
            report.error_at(place, prefix + fault.cause, fault.fix)
            continue
        for name, clip in found:
            if name in clips and clips[name][0] != clip:
                cause = f"two clips are named {quote(name)}, and the last is used"
                report.warn_at(place, prefix + cause, "Rename one.")
            clips[name] = clip, place
    if has_failed:
        raise VesselError(report.in_order())
    return clips


def as_animations(vessel: Node, clips: Mapping[str, tuple[Clip, Place]]) -> Node:
    """Vessel data that gives each clip's length, in place of any that a base gave."""

    def animation(name: str, clip: Clip, place: Place) -> Node:
        node = Node(None, lambda _: place, ("animations", name))
        # A model has no frame rate of its own, so one that a base gave still holds.
        stale = ["frames", "fps"] if clip.starts else ["frames"]
        entries = {"duration": clip.seconds} | dict.fromkeys(stale, REMOVED)
        return node.holding({key: node.holding(it) for key, it in entries.items()})

    animations: Entries = {name: animation(name, *it) for name, it in clips.items()}
    return vessel.holding({"animations": Node(animations, vessel.locate, ("animations",))})


def set_frame_rates(vessel: dict[str, Any], clips: Mapping[str, Clip]) -> None:
    """A lone `fps` on a sprite's clip plays its frames evenly, at that rate."""
    animations = mapping_or_empty(vessel.get("animations"))
    for name, clip in clips.items():
        entry = mapping_or_empty(animations.get(name))
        is_lone = entry.get("frames") is None and entry.get("duration") == clip.seconds
        if clip.starts and is_lone and entry.get("fps") is not None:
            entry.update(frames=len(clip.starts), duration=None)


def replace_frames(vessel: dict[str, Any], clips: Mapping[str, Clip], report: Report) -> None:
    """Puts a time in place of each `frame 4` in `cues`, `cancels` and `interruptible`."""
    animations = mapping_or_empty(vessel.get("animations"))
    layers = mapping_or_empty(vessel.get("layers")).items()
    machines: dict[KeyPath, Any] = {(): vessel} | {("layers", name): it for name, it in layers}
    for start, machine in machines.items():
        for name, state in mapping_or_empty(mapping_or_empty(machine).get("states")).items():
            path, state = (*start, "states", name), mapping_or_empty(state)
            places = [(path, state, "interruptible")]
            for section in ("cues", "cancels"):
                times = mapping_or_empty(state.get(section))
                places += [((*path, section), times, key) for key in times]
            for within, holder, key in places:
                if not isinstance(text := holder.get(key), str):
                    continue
                short = _SHORT_FRAME.fullmatch(text[:80])
                if not short and "frame" not in text.lower():
                    continue
                try:
                    if short:
                        fix = f"For a frame, write frame {''.join(short.groups(''))}."
                        raise Invalid('unknown unit "f"', fix)
                    if ".." in text and holder is not state.get("cancels"):
                        raise Invalid("only a cancel window can be a range of frames")
                    holder[key] = _in_seconds(text, state.get("animation"), animations, clips)
                except Invalid as fault:
                    if fault.cause:
                        report.error((*within, key), fault.cause, fault.fix)
                    report.mark_unreadable((*within, key))
                    holder[key] = 0


def _in_seconds(
    text: str, played: object, animations: dict[str, Any], clips: Mapping[str, Clip]
) -> str:
    """Raises `Invalid`, with no cause if the fault is the animation's, which has its own report."""
    ends = text.split("..", 1)
    numbers = [_frame_number(it) for it in ends]
    if (frames := [it for it in numbers if it]) != sorted(frames):
        raise Invalid(f"the range {quote(text)} descends", "Put the lower end first.")
    if played is None:
        raise Invalid("a frame needs an animation", "Give the state one, or write a time.")
    try:
        name = values.name(played)
        entry = mapping_or_empty(animations[name])
        timing = {key: entry.get(key) for key in ("duration", "frames", "fps")}
        animation = Animation.model_validate(timing)
    except (KeyError, ValueError):
        raise Invalid("") from None
    return "..".join(
        end if number is None else f"{_start_of(number, name, animation, clips.get(name))!r}s"
        for end, number in zip(ends, numbers, strict=True)
    )


def _frame_number(text: str) -> int | None:
    """`None` for a time with a unit. A bare number is a frame, as the 5 is in `frame 3..5`."""
    match = _FRAME.fullmatch(text)
    with suppress(Invalid):
        if (number := values.integer(match[1] if match else text)) >= 1:
            return number
    if match is None and "frame" not in text.lower() and text.strip()[-1:].isalpha():
        return None
    fix = "The animation's first is frame 1."
    raise Invalid(f"expected a frame such as frame 4, not {quote(text.strip())}", fix)


def _start_of(frame: int, name: str, animation: Animation, clip: Clip | None) -> float:
    length = animation.seconds
    if animation.fps and (animation.frames or length is not None):
        count = animation.frames or int((length or 0) * animation.fps + 1e-6) + 1
        start = (frame - 1) / animation.fps
    elif animation.frames and length is not None:
        count, start = animation.frames, (frame - 1) * length / animation.frames
    elif clip and clip.starts and length is not None:
        count = len(clip.starts)
        start = clip.starts[min(frame, count) - 1] * (length / clip.seconds if clip.seconds else 0)
    elif clip:
        fix = f"Give its frame rate, as in animations: {{{quote(name)}: {{fps: 30}}}}."
        raise Invalid(f"{quote(name)} is from a glTF file, which has no frames", fix)
    else:
        fix = "Give the animation frames and fps, or write a time."
        raise Invalid(f"the frames of the animation {quote(name)} aren't known", fix)
    if frame > count:
        fix = "Count from 1 at the animation's first frame, and not at the file's."
        raise Invalid(f"{quote(name)} has no frame {frame}, since its last is {count}", fix)
    return start
