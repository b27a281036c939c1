"""Reads the lengths of animations from Aseprite's JSON and from glTF."""

import json
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, cycle, islice
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from enliven._config.faults import Invalid, path_text
from enliven._config.files import json_fault
from enliven._config.values import MAX_SECONDS
from enliven._util.text import quote

MAX_JSON_BYTES = 256 * 1024 * 1024
MAX_FRAMES = 1_000_000

_GLB_HEADER = struct.Struct("<4sIII4s")
"""The magic, the version and the file's length, and then the first chunk's length and type."""
_ASEPRITE_MAGIC = b"\xe0\xa5"
_KINDS = "Give Aseprite's JSON, a .glb or a .gltf."
_NUMBERED = re.compile(r"(?<![0-9])([0-9]{1,9})[^0-9]*\Z")
_GRID = 18_000
"""A multiple of each usual frame rate: 24, 25, 30, 48, 50, 60, 90, 120, 144 and 1,000."""


@dataclass(frozen=True, slots=True)
class Clip:
    """An animation in a file."""

    seconds: float
    starts: tuple[float, ...] = ()
    """When each frame begins, in the order of play. glTF has no frames."""


def read_clips(path: Path) -> list[tuple[str, Clip]]:
    """Each animation and its name. Raises `Invalid`."""
    data = _read_json(path)
    keys = data.keys() if isinstance(data, dict) else set()
    name = re.sub(r"\.ase(prite)?\Z", "", path.stem, flags=re.IGNORECASE)
    try:
        if "asset" in keys:
            return list(_Gltf.model_validate(data).clips(name))
        if "frames" in keys:
            frames = _in_order(data["frames"])
            return list(_Sheet.model_validate(data | {"frames": frames}).clips(name))
    except ValidationError as failure:
        error = failure.errors(include_url=False, include_input=False)[0]
        problem = "expected a mapping" if error["type"] == "model_type" else error["msg"]
        kind = "glTF" if "asset" in keys else "Aseprite's JSON"
        cause = f"{path_text(error['loc'])}: {problem[:1].lower()}{problem[1:]}"
        raise Invalid(f"this is not valid as {kind}: {cause}") from None
    raise Invalid("it has neither Aseprite's frames nor glTF's asset", _KINDS)


def _read_json(path: Path) -> Any:
    """Of a .glb, only the JSON at its start is read."""
    try:
        with path.open("rb") as file:
            text = file.read(_GLB_HEADER.size)
            if text.startswith(b"glTF"):
                length = _json_length(text)
                text = file.read(min(length, MAX_JSON_BYTES + 1))
                if len(text) < min(length, MAX_JSON_BYTES):
                    raise Invalid("the file is cut short")
            else:
                text += file.read(MAX_JSON_BYTES)
    except FileNotFoundError:
        raise Invalid("there is no such file") from None
    except OSError as error:
        raise Invalid(f"the file can't be read: {error.strerror}") from None
    if len(text) > MAX_JSON_BYTES:
        raise Invalid("its JSON is larger than the limit of 256 MB", "Export a model as .glb.")
    if not text.strip():
        raise Invalid("the file is empty")
    if text[4:6] == _ASEPRITE_MAGIC:
        fix = "Export a sprite sheet with JSON data and tags, and give the JSON file."
        raise Invalid("this is Aseprite's own format", fix)
    if text.startswith(b"version https://git-lfs"):
        raise Invalid("this is a Git LFS pointer, and not the file itself", "Run git lfs pull.")
    try:
        return json.loads(text, object_pairs_hook=_mapping_or_values)
    except json.JSONDecodeError as error:
        fault = json_fault(error)
        raise Invalid(f"{fault.cause} of line {fault.line}", fault.fix) from None
    except (ValueError, RecursionError):
        raise Invalid("this is not JSON in UTF-8, or binary glTF", _KINDS) from None


def _json_length(header: bytes) -> int:
    if len(header) < _GLB_HEADER.size:
        raise Invalid("the file is cut short")
    _, version, _, length, kind = _GLB_HEADER.unpack(header)
    if version != 2 or kind != b"JSON":
        raise Invalid("this is not version 2 of binary glTF", "Export it as glTF 2.0.")
    return int(length)


def _mapping_or_values(pairs: list[tuple[str, Any]]) -> Any:
    """Aseprite can be told to give several frames one name, and a dict would lose all but one."""
    mapping = dict(pairs)
    are_frames = len(mapping) < len(pairs) and all(isinstance(it, dict) for _, it in pairs)
    return [it for _, it in pairs] if are_frames else mapping


def _in_order(frames: Any) -> Any:
    """The hash form as a list. A tool that sorts keys will have put "run 10" before "run 2"."""
    if not isinstance(frames, dict):
        return frames
    numbers = {name: match for name in frames if (match := _NUMBERED.search(name))}
    if len(numbers) < len(frames) or len({it[: at.start()] for it, at in numbers.items()}) > 1:
        return list(frames.values())
    return [frames[name] for name in sorted(frames, key=lambda it: int(numbers[it][1]))]


class _Part(BaseModel):
    """Has only the keys that bear on time. The others are ignored."""

    model_config = ConfigDict(defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class _Frame(_Part):
    duration: Annotated[float, Field(ge=0, le=MAX_SECONDS * 1000)]
    """In milliseconds."""


class _Tag(_Part):
    name: str
    first: NonNegativeInt = Field(alias="from")
    last: NonNegativeInt = Field(alias="to")
    direction: Literal["forward", "reverse", "pingpong", "pingpong_reverse"] = "forward"
    repeat: NonNegativeInt = 0
    """How many passes it makes, each way counting as one. 0 is for ever."""

    def played(self, frames: list[float]) -> tuple[list[float], int]:
        """The times of the frames in one cycle, and how many frames are shown in all."""
        if not self.first <= self.last < len(frames):
            span = f"from frame {self.first + 1} to {self.last + 1}"
            cause = f"the tag {quote(self.name)} runs {span}, and the file has {len(frames)}"
            raise Invalid(cause, "Export all the frames, with the empty ones.")
        times = frames[self.first : self.last + 1]
        if self.direction.endswith("reverse"):
            times.reverse()
        if not self.direction.startswith("pingpong") or len(times) == 1:
            return times, len(times) * (self.repeat or 1)
        # The frame at which it turns is shown once.
        both_ways = times + times[-2:0:-1]
        return both_ways, 1 + self.repeat * (len(times) - 1) if self.repeat else len(both_ways)


class _SheetMeta(_Part):
    tags: list[_Tag] = Field([], alias="frameTags")


class _Sheet(_Part):
    """The JSON that Aseprite exports with a sprite sheet."""

    frames: list[_Frame] = Field(min_length=1)
    meta: _SheetMeta = Field(default_factory=lambda: _SheetMeta.model_validate({}))

    def clips(self, file_name: str) -> Iterator[tuple[str, Clip]]:
        frames, shown = [it.duration for it in self.frames], 0
        whole = _Tag.model_validate({"name": file_name, "from": 0, "to": len(frames) - 1})
        for tag in self.meta.tags or [whole]:
            times, count = tag.played(frames)
            if (shown := shown + count) > MAX_FRAMES:
                raise Invalid(f"its tags play more frames than the limit of {MAX_FRAMES:,}")
            *starts, end = (it / 1000 for it in accumulate(islice(cycle(times), count), initial=0))
            yield tag.name if tag.name.strip() else file_name, Clip(end, tuple(starts))


class _Sampler(_Part):
    input: NonNegativeInt


class _Animation(_Part):
    name: str | None = None
    samplers: list[_Sampler] = []


class _KeyTimes(_Part):
    """An accessor of key frames' times. glTF requires its `max`, so no buffer has to be read."""

    max: tuple[Annotated[float, Field(le=MAX_SECONDS)]]


class _Gltf(_Part):
    animations: list[_Animation] = []
    accessors: list[Any] = []

    def clips(self, file_name: str) -> Iterator[tuple[str, Clip]]:
        if not self.animations:
            raise Invalid("this model has no animations")
        for index, animation in enumerate(self.animations):
            default = file_name if len(self.animations) == 1 else f"{file_name} {index + 1}"
            name = animation.name if animation.name and animation.name.strip() else default
            try:
                inputs = {it.input for it in animation.samplers}
                ends = [_KeyTimes.model_validate(self.accessors[it]).max[0] for it in inputs]
            except (IndexError, ValidationError):
                cause = f"the key frames of {quote(name)} have no accessor with a valid max"
                raise Invalid(cause, "glTF requires one: export the model again.") from None
            yield name, Clip(_exact(max([0.0, *ends])))


def _exact(seconds: float) -> float:
    """Undoes the rounding to 32 bits, by which 0.8 s is 0.800000012 s, and a tick longer."""
    nearest = round(seconds * _GRID) / _GRID
    return nearest if abs(nearest - seconds) <= max(1e-6, seconds * 2**-22) else seconds
