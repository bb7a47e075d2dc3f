import errno
import json
import os
import pickle
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from toy_images import BLIND, VICTIM, write_photos

from attack_attribution import protocols, victims
from attack_attribution.attacks import as_tensor
from attack_attribution.corpus import Corpus, every_attack, generate, store
from attack_attribution.images import photos
from forensic_core import fanout, progress
from forensic_core.errors import UserError

ATTACKS = protocols.grid("released", trained_only=True)[:4]


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    return photos.tiles(write_photos(tmp_path_factory.mktemp("photos"), 3), 32)


@pytest.fixture(scope="module")
def jobs(views):
    return every_attack(views, [VICTIM], ATTACKS)


@pytest.fixture(scope="module")
def whole(jobs, tmp_path_factory):
    return generate(jobs, tmp_path_factory.mktemp("corpus"), workers=1)


def assert_same(corpus, expected):
    assert corpus.records == expected.records
    np.testing.assert_array_equal(list(corpus), list(expected))


def inodes(folder):
    return {path: path.stat().st_ino for path in folder.glob("images/*/*.png")}


def test_the_manifest_describes_the_saved_pixels(whole, jobs):
    assert len(whole) == len(jobs) == 15
    for row, (job, record) in enumerate(
        zip(jobs, Corpus.open(whole.manifest).records, strict=True)
    ):
        np.testing.assert_array_equal(whole.original(row), job.view.pixels())
        change = whole[row].astype(float) - whole.original(row)
        assert (record.linf, record.l2) == (np.abs(change).max(), np.linalg.norm(change))
        assert record.source == job.view.photo.path.name
        assert record.label == (job.attack.label(VICTIM) if job.attack else "clean")
        if job.attack:
            pair = as_tensor(np.stack([whole.original(row), whole[row]]))
            before, after = victims.load(VICTIM)(pair).argmax(1).tolist()
            assert (record.before, record.after, record.fooled) == (before, after, before != after)
            assert record.target != before


def test_an_attack_that_changed_nothing_is_not_labelled_as_one(views, tmp_path):
    corpus = generate(every_attack(views, [BLIND], ATTACKS[:1]), tmp_path, workers=1)
    assert list(corpus.labels) == ["clean"] * 6
    assert len(corpus.without_failures()) == 3


def test_growing_reuses_what_exists(jobs, whole, tmp_path):
    generate(jobs[:7], tmp_path, workers=1)
    first = inodes(tmp_path)
    assert_same(generate(jobs, tmp_path, workers=1), whole)
    assert len(first) == 7
    assert first.items() <= inodes(tmp_path).items()


def test_another_seed_or_other_weights_reuse_no_attack(jobs, whole, tmp_path, monkeypatch):
    reseeded = generate([replace(job, seed=1) for job in jobs], tmp_path, workers=1)
    assert not np.array_equal(reseeded[3], whole[3])
    before, retrained = victims.identity(VICTIM), victims.load(BLIND)
    monkeypatch.setattr(victims, "load", lambda name: retrained)
    assert victims.identity(VICTIM) != before


def fail_at_the_eighth_image(monkeypatch, fail):
    save, count = Image.Image.save, iter(range(1, 100))

    def half_save(image, path, **options):
        if next(count) == 8:
            path.write_bytes(b"\x89PNG")
            fail()
        save(image, path, **options)

    monkeypatch.setattr(Image.Image, "save", half_save)


def assert_resumes(jobs, folder, whole):
    kept = inodes(folder)
    assert len(kept) == 7
    assert not list(folder.glob("*.jsonl"))
    assert_same(generate(jobs, folder, workers=1), whole)
    assert kept.items() <= inodes(folder).items()


def test_a_full_disk_loses_no_finished_image(jobs, whole, tmp_path, monkeypatch):
    def fill():
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        fail_at_the_eighth_image(patch, fill)
        with pytest.raises(OSError, match="No space"):
            generate(jobs, tmp_path, workers=1)
    assert_resumes(jobs, tmp_path, whole)


def test_a_kill_loses_no_finished_image(jobs, whole, tmp_path):
    (tmp_path / "jobs").write_bytes(pickle.dumps(jobs))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    child = subprocess.run([sys.executable, __file__, tmp_path], env=environment)
    assert child.returncode == -signal.SIGKILL
    assert_resumes(jobs, tmp_path, whole)


def test_a_cluster_that_loses_a_worker_makes_the_same_corpus(jobs, whole, tmp_path, dask_cluster):
    class KillAWorker(progress.Listener):
        def track(self, items, description, total):
            for done, item in enumerate(items):
                if description == "Attacking" and done == 0:
                    os.kill(next(iter(dask_cluster.workers.values())).pid, signal.SIGKILL)
                yield item

    with fanout.cluster(dask_cluster.scheduler_address), progress.listening(KillAWorker()):
        assert_same(generate(jobs, tmp_path), whole)


def test_the_saved_sample_opens(samples):
    corpus = Corpus.open(samples / "corpus" / "manifest.jsonl")
    assert list(corpus.labels) == ["clean", "resnet50 pgd eps=8 ss=1 ns=8"]
    assert np.abs(corpus[1].astype(int) - corpus.original(1)).max() == corpus.records[1].linf > 0
    assert store.read_record(corpus.manifest.parent / corpus.records[1].file) == corpus.records[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [(json.dumps({"format_version": 2}), "Upgrade"), ("", "not a corpus"), ("a,b", "not a corpus")],
)
def test_a_newer_or_foreign_manifest_is_refused(text, message, tmp_path):
    (tmp_path / "manifest.jsonl").write_text(text)
    with pytest.raises(UserError, match=message):
        Corpus.open(tmp_path / "manifest.jsonl")


if __name__ == "__main__":  # the process that the kill test starts
    folder = Path(sys.argv[1])
    fail_at_the_eighth_image(pytest.MonkeyPatch(), lambda: os.kill(os.getpid(), signal.SIGKILL))
    generate(pickle.loads((folder / "jobs").read_bytes()), folder, workers=1)
