import csv
import errno
import io
import os

import numpy as np
import pytest

from forensic_core import cache, files, text


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path):
    files.write_text(tmp_path / "kept", "old")
    with pytest.raises(OSError, match="No space"), files.atomic(tmp_path / "kept") as draft:
        draft.write_text("ha")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept", "old")]


def test_finding_files_ignores_case_strays_and_loops(tmp_path):
    for name in ["a/B.PNG", "a/._B.PNG", "__MACOSX/c.png", "a/notes.txt", "d.png"]:
        files.write_text(tmp_path / name, "")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert files.find_files([tmp_path], [".png"]) == [tmp_path / "a/B.PNG", tmp_path / "d.png"]


def test_a_walk_accounts_for_everything(tmp_path, monkeypatch):
    for name in ["a/one", "a/.hidden", "locked/two", "z/three"]:
        files.write_text(tmp_path / name, "")
    (tmp_path / "a/empty").mkdir()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "a/lost").symlink_to(tmp_path / "absent")
    os.mkfifo(tmp_path / "a/pipe")

    def listdir(path, real=os.listdir):  # root can read any folder
        if path.name == "locked":
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path)

    monkeypatch.setattr(os, "listdir", listdir)
    skipped = files.Skipped()
    assert [(path.name, error) for path, error in files.walk(str(tmp_path), skipped)] == [
        ("lost", "The link leads nowhere."),
        ("one", None),
        ("locked", "It cannot be read: Permission denied."),
        ("three", None),
    ]
    assert str(skipped).startswith("Skipped 4: ")
    assert all(f"a/{name})" in str(skipped) for name in [".hidden", "empty", "loop", "pipe"])
    named = [tmp_path / "a" / name for name in ["empty", "pipe", "absent", ".hidden"]]
    assert [bool(entry.error) for entry in files.walk(named, skipped)] == [True, True, True, False]


def test_a_digest_follows_contents_and_not_place(tmp_path):
    for folder, content in [("a", "x"), ("b", "x"), ("c", "y")]:
        files.write_text(tmp_path / folder / "file", content)
    first, moved, changed = (cache.digest_files([tmp_path / name]) for name in "abc")
    assert first == moved != changed
    assert cache.key(np.zeros((2, 3))) != cache.key(np.zeros((3, 2)))


def test_labels_stay_text():
    buffer = io.StringIO()
    csv.writer(buffer).writerow(map(text.for_csv, ["=1+1", -3, "plain"]))
    assert buffer.getvalue().strip() == "'=1+1,-3,plain"
    assert text.for_markdown("<b>|[x]\n_a_b") == r"\<b\>\|\[x\] \_a_b"
    assert text.for_latex(r"\input{a_b} 5%") == r"\textbackslash{}input\{a\_b\} 5\%"
    assert text.for_terminal("a\x1b[2J\udcffé") == r"a\x1b[2J\udcffé"
