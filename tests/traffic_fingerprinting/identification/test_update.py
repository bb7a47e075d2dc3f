import shutil

import pytest
from toy_pages import visit_pages

from forensic_core import model_file
from forensic_core.errors import UserError
from traffic_fingerprinting import export
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.datasets.splitting import as_unmonitored
from traffic_fingerprinting.identification import Identifier, evaluate, identify, update
from traffic_fingerprinting.traces import Trace, TraceSet

SITES = range(12)


def changed(visits, seed):
    """Visits to the same pages, after most of their objects have grown."""
    traces = visit_pages(SITES, visits, seed)
    return traces.with_packets(
        Trace(sizes + 37 * (sizes > 0) - 53 * ((sizes < 0) & (sizes > -1300) & (sizes % 3 > 0)), t)
        for sizes, t in traces
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("update") / "old.model"
    fitted = Identifier(attack=ATTACKS.create("ngram"), folds=3).fit(visit_pages(SITES, 6))
    model_file.save(path, fitted)
    return path


@pytest.mark.slow
def test_drift_is_noted_once_and_an_update_mends_it(model, notes, tmp_path):
    def drift_notes():
        count = sum("traffic update" in note for note in notes)
        notes.clear()
        return count

    evaluate(model, visit_pages([*SITES, *range(50, 70)], 3, seed=1))
    evaluate(model, visit_pages(range(50, 70), 3, seed=1))
    assert drift_notes() == 0
    stale = evaluate(model, changed(3, seed=1)).metrics
    assert stale["tpr"] < 0.3 and stale["promised_tpr"] > 0.9 and drift_notes() == 1
    export(changed(3, seed=2), tmp_path / "new")
    assert len(list(identify(model, tmp_path / "new"))) == 36 and drift_notes() == 1

    before = model.read_bytes()
    update(model, tmp_path / "new", tmp_path / "new.model")
    assert "72 old visits to the same sites were left out" in notes[0]
    test = TraceSet.concatenate([changed(3, seed=1), visit_pages(range(50, 70), 3)])
    fresh = evaluate(tmp_path / "new.model", test).metrics
    assert fresh["tpr"] > 0.85 and fresh["fpr"] == 0 and drift_notes() == 0
    assert model.read_bytes() == before


def test_an_update_adds_sites_and_unmonitored_visits_and_keeps_the_rest(model, notes):
    old = model_file.load(model, Identifier)
    others = as_unmonitored(visit_pages(range(60, 65), 1))
    known = visit_pages(SITES, 6)[:2]
    new = old.updated(TraceSet.concatenate([visit_pages([40], 4), others, known]))
    assert new.summary()[0] == "Learned 13 sites from 76 visits, and 5 unmonitored visits."
    assert "Left out 2 visits" in notes[0] and len(old.sites) == 12
    loads = new.judge(visit_pages([40, 3, 99], 1, seed=1))
    assert [load.label for load in loads] == ["site40", "site3", None]
    with pytest.raises(UserError, match="already learned all"):
        old.updated(known)


def test_a_released_model_can_be_updated(samples):
    released = model_file.load(samples / "identifier_ngram_v3.safetensors", Identifier)
    updated = released.updated(visit_pages([40], 4, objects=4))
    assert updated.summary()[0].startswith("Learned 5 sites from 20 visits")


def test_an_update_refuses_what_would_lose_or_spoil_a_model(model, samples, tmp_path):
    (tmp_path / "link").symlink_to(model)
    with pytest.raises(UserError, match="stays as it is"):
        update(model, "lab_tls", tmp_path / "link")
    with pytest.raises(UserError, match="cannot be written"):
        update(model, tmp_path / "absent", model / "inside")
    with pytest.raises(UserError, match="cell sizes"):
        model_file.load(model, Identifier).updated(visit_pages(SITES, 1, seed=1).as_cells())
    for release in "v1", "v2":
        old = shutil.copy(samples / f"identifier_ngram_{release}.safetensors", tmp_path)
        with pytest.raises(UserError, match="earlier release"):
            update(old, "lab_tls", tmp_path / "out")
