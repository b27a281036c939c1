"""A saved file can't unpack to much more than its size, and whatever is saved can be opened."""

import hashlib
import random
import struct
import tracemalloc
import zlib

import numpy as np
import pytest

from enliven import Scene, SnapshotError
from enliven._storage import folder
from enliven._storage.journal import DamageError
from enliven._util import compression
from enliven._world.envelope import SCENE


@pytest.fixture
def small_allowance(monkeypatch):
    """So that kilobytes show what gigabytes would."""
    monkeypatch.setattr(compression, "_ALLOWANCE", 1000)


def sealed(body):
    return body + hashlib.blake2b(body, digest_size=16).digest()


def framed(mark, text, memoir=b""):
    return sealed(struct.pack("<8sIQQQ", mark, 2, 0, len(text), len(memoir)) + text + memoir)


def gigabyte_of_spaces():
    """About a megabyte: one block, repeated. It lacks an end, which no reader should reach."""
    packer, spaces = zlib.compressobj(9), b" " * 2**20
    first, block = (packer.compress(spaces) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * 1023


def test_a_megabyte_that_holds_a_gigabyte_is_refused_before_it_is_unpacked():
    snapshot = framed(b"ENLIVENS", gigabyte_of_spaces())
    tracemalloc.start()
    try:
        with pytest.raises(
            SnapshotError, match=r"damaged: 1,0\d\d,\d{3} bytes of it unpack to more"
        ):
            Scene.restore(snapshot)
        assert tracemalloc.get_traced_memory()[1] < 400e6
    finally:
        tracemalloc.stop()


@pytest.mark.usefixtures("small_allowance")
@pytest.mark.parametrize(
    ("part", "message"),
    [
        (zlib.compress(b"{}" + b" " * 10**6, 9), "more than the limit"),
        (zlib.compress(b"{}")[:-2], "cut short"),
        (b"not zlib", "damaged"),
    ],
    ids=["oversized", "cut", "foreign"],
)
def test_each_compressed_part_of_each_file_is_checked(tmp_path, part, message):
    with pytest.raises(SnapshotError, match=message):
        Scene.restore(framed(b"ENLIVENS", zlib.compress(b"{}"), part))
    with pytest.raises(SnapshotError, match=message):
        Scene().import_being(framed(b"ENLIVENB", part))
    header = struct.pack("<8sIQ", b"ENLIVEND", 2, len(part))
    (tmp_path / "snapshot").write_bytes(sealed(header + part))
    with pytest.raises(DamageError, match=f"snapshot: this is .*{message}"):
        folder.load(tmp_path)


@pytest.mark.usefixtures("small_allowance")
@pytest.mark.parametrize("size", [0, 999, 10**4, 10**6])
def test_whatever_is_packed_can_be_unpacked_however_repetitive(size):
    for data in (bytes(size), random.Random(1).randbytes(size)):
        found = SCENE.unpack(SCENE.pack(b"world", b"{}", data, data))
        assert found == (b"world", {"records": data}, data)


@pytest.mark.usefixtures("small_allowance")
def test_a_crowd_of_any_size_is_far_within_the_limit():
    scene, count = Scene(), 5000
    scene.spawn_many("humanoid", [f"npc{it}" for it in range(count)], np.zeros((count, 2)))
    snapshot = scene.snapshot()
    records, packed = SCENE.unpack(snapshot).data["records"], struct.unpack_from("<Q", snapshot, 20)

    # Above 8, it wasn't packed the second way. The limit is 100.
    assert 8 < len(records) / packed[0] < 30
    assert Scene.restore(snapshot).digest() == scene.digest()
