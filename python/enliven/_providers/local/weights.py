"""Reads a safetensors file: a length, a JSON table of that length, then the numbers."""

import json
import mmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TYPES = {"F16": "<f2", "F32": "<f4", "BF16": "<u2"}


def read_weights(path: Path) -> dict[str, NDArray[Any]]:
    """Views of the mapped file, so that only the parts that are used take memory."""
    data = np.asarray(np.memmap(path, np.uint8, mode="r"))
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    if start > len(data):
        raise ValueError(f"{path} is not a safetensors file")
    weights = {}
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if dtype := _TYPES.get(entry.get("dtype")):
            begin, end = entry["data_offsets"]
            if start + end > len(data):
                raise ValueError(f"{path} is cut short")
            weights[name] = data[start + begin : start + end].view(dtype).reshape(entry["shape"])
    return weights


def widen(weights: NDArray[Any]) -> NDArray[np.float32]:
    """A copy in single precision."""
    # In pages of its own: the heap would keep a model's worth of these after they are freed.
    wide = np.frombuffer(mmap.mmap(-1, 4 * weights.size), np.float32).reshape(weights.shape)
    if weights.dtype == np.uint16:  # NumPy has no bfloat16, which is a float32's upper half.
        np.left_shift(weights, 16, out=wide.view(np.uint32), dtype=np.uint32)
    else:
        wide[...] = weights
    return wide
