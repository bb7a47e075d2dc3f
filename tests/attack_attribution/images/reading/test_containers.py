import gzip
import hashlib
import io
import os
import pickle
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from attack_attribution.images.reading import (
    MayHoldImages,
    find_parts,
    find_photos,
    limits,
    read_image,
)
from forensic_core.errors import UserError
from forensic_core.files import Skipped

BATCH = np.random.default_rng(0).integers(256, size=(2, 24, 26, 3), dtype=np.uint8)
LABELS, SCORES = np.arange(2), np.random.default_rng(1).random((30, 100))


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


PNG = written(lambda file: Image.fromarray(BATCH[0]).save(file, "PNG"))
NPY = written(lambda file: np.save(file, BATCH))
NPZ = written(lambda file: np.savez_compressed(file, y=LABELS, x=BATCH, scores=SCORES))


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(members, compression=""):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Write a folder of files, and give what is found in it: pixels or an error, by path."""
    monkeypatch.chdir(tmp_path)

    def read(files):
        for name, data in files.items():
            (tmp_path / name).write_bytes(data)
        read.skipped = Skipped()
        found = [pair for part in find_parts(".", read.skipped) for pair in part.frames()]
        read.origins = {origin.path: origin for origin, _ in found}
        return {
            o.path: str(each) if isinstance(each, UserError) else each.pixels for o, each in found
        }

    return read


def test_batches_give_an_image_each_and_their_labels_are_counted(read):
    named = {"x": torch.tensor(BATCH).permute(0, 3, 1, 2).contiguous() / 255}
    named |= {"y": torch.tensor(LABELS), "scores": torch.tensor(SCORES)}
    found = read(
        {
            "a": NPY,
            "b": NPZ,
            "c": safetensors.torch.save(named | {"x": named["x"].bfloat16()}),
            "d": written(lambda file: torch.save({"run": [named]}, file)),
            "e": written(lambda f: torch.save(named["x"], f, _use_new_zipfile_serialization=False)),
            "f": gzip.compress(NPY),
        }
    )
    arrays = ["a", "b#x.npy", "c#x", "d#run/0/x", "e", "f"]
    assert list(found) == [f"{array}[{index}]" for array in arrays for index in (0, 1)]
    np.testing.assert_array_equal(list(found.values()), np.tile(BATCH, (6, 1, 1, 1)))
    assert read.skipped.counts == {"not an image": 3, MayHoldImages.skip_reason: 3}
    assert read.origins["b#x.npy[1]"].sha256 == hashlib.sha256(NPZ).hexdigest()


@pytest.mark.parametrize("pack", ["zip", "", "gz", "bz2", "xz"])
def test_archives(read, tmp_path, pack):
    members = {"../a": PNG, "b.jpg": b"junk", "notes": b"text", "__MACOSX/._a.png": b"\0\5"}
    members |= {"in/c.npz": NPZ, "d": NPY}
    data = zipped(members) if pack == "zip" else tarred(members, pack)
    found = read({"set": data})
    inner = ["../a", "b.jpg", "in/c.npz#x.npy[0]", "in/c.npz#x.npy[1]", "d[0]", "d[1]"]
    assert list(found) == [f"set#{name}" for name in inner]
    assert "not a picture" in found.pop("set#b.jpg")
    np.testing.assert_array_equal(list(found.values()), BATCH[[0, 0, 1, 0, 1]])
    origin = read.origins["set#../a"]
    assert [origin.sha256, origin.member_sha256] == [
        hashlib.sha256(each).hexdigest() for each in (data, PNG)
    ]
    assert read.skipped.counts.total() == 4
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


def test_an_array_file_that_may_hold_images_is_an_error_and_labels_are_not(read):
    arrays = {"bands": np.zeros((5, 64, 64, 7)), "flat": np.zeros(3 * 50**2)}
    arrays |= {"ragged": np.array([None]), "labels": np.arange(10_000)}
    found = read({f"{k}.npy": written(lambda f, x=x: np.save(f, x)) for k, x in arrays.items()})
    assert list(found) == ["bands.npy", "flat.npy", "ragged.npy"]
    assert read.skipped.counts == {"not an image": 1}


def test_a_folder_is_read_by_content(read, tmp_path, notes):
    os.mkfifo(tmp_path / "pipe.png")
    files = {".hidden": PNG, "a.txt": PNG, "BMW.txt": b"BMW and P1 cars", "._a.png": b"\0\5"}
    found = read(files | {"lfs.png": b"version https://git-lfs.github.com/spec/v1"})
    assert list(found) == [".hidden", "a.txt", "lfs.png"]
    assert "Git LFS pointer" in found["lfs.png"]
    assert read.skipped.counts == {"not an image": 2, "not a regular file": 1}
    assert [path.name for path in find_photos(tmp_path)] == ["a.txt", "lfs.png"]
    assert notes[0].startswith("Skipped 4")


def test_a_picture_or_archive_that_is_not_read_is_an_error_and_no_mere_count(read):
    found = read({"a": b"\xff\x0a" + PNG, "b": b"7z\xbc\xaf'\x1c", "c.tga": b"\0", "d": b"PAR1"})
    assert list(found) == ["a", "b", "c.tga"]
    assert "JPEG XL" in found["a"] and "Unpack" in found["b"]
    assert read.skipped.counts == {"not opened, though images may be inside": 1}


@pytest.mark.parametrize(
    "data",
    [
        NPY[:-10],
        NPZ[:-200],
        tarred({"a": PNG, "b": PNG})[: 512 * (len(PNG) // 512 + 2) + 100],
        tarred({"a": PNG, "b.png": PNG}).replace(b"b.png", b"c.png"),
        tarred({"a": PNG, "b": NPY}, "gz")[:-1000],
    ],
)
def test_damage_is_never_taken_for_the_end(read, data):
    assert "damaged" in list(read({"set": data}).values())[-1]


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_pickles_are_never_loaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for data in (
        written(lambda file: np.save(file, np.array([Trap()]))),
        written(lambda file: torch.save(Trap(), file)),
        pickle.dumps(Trap()),
    ):
        with pytest.raises(UserError, match="pickled"):
            read_image(data)
    assert not (tmp_path / "sprung").exists()


def test_bombs_are_refused_whole_and_the_rest_go_on(read, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 2**20)
    zeros = written(lambda file: np.save(file, np.zeros((1000, 32, 32, 3), np.uint8)))
    nested = PNG
    for _ in range(limits.MAX_DEPTH + 1):
        nested = zipped({"z": nested})
    found = read(
        {
            "a": zipped({"x.npy": zeros}),
            "b": tarred({"x": zeros, "y": zeros}, "bz2"),
            "c": gzip.compress(PNG[:100] + zeros),
            "d": written(lambda f: torch.save(torch.zeros(1).expand(10**5, 3, 99, 99), f)),
            "e": nested,
            "f": PNG,
        }
    )
    assert [path[0] for path in found] == list("abcdef")
    assert all("past the limit" in error for error in list(found.values())[:-1])


def test_a_large_batch_is_never_held_whole(tmp_path):
    np.savez(tmp_path / "set.npz", x=np.zeros((10_000, 32, 32, 3), np.uint8))
    tracemalloc.start()
    count = sum(part.count for part in find_parts(tmp_path, Skipped()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 10_000
    assert peak < 5_000_000


def test_open_files(tmp_path):
    (tmp_path / "a").write_bytes(PNG)
    buffer = io.BytesIO()
    buffer.write(PNG)
    with (tmp_path / "a").open("rb") as file:
        for source in (file, buffer, bytearray(PNG)):
            np.testing.assert_array_equal(read_image(source), BATCH[0])
