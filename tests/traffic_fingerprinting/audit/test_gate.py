"""The gate's verdict on a summary, against a limit and against a stored audit."""

import json

import pytest

from forensic_core.errors import UserError
from traffic_fingerprinting.audit.gate import StoredAudit, gate


def summary(accuracy, name="on", sites=30):
    results = [
        {"name": each, "accuracy": rate, "n": 600, "recorded": each != "none"}
        for each, rate in [("none", 0.95), (name, accuracy)]
    ]
    return {"undefended": results[0], "defenses": results[1:], "sites": [{}] * sites}


def stored(path, audit):
    (path / "old.json").write_text(json.dumps(audit))
    return StoredAudit.read(path / "old.json")


@pytest.mark.parametrize(("accuracy", "passed"), [(0.1, True), (0.2, True), (0.205, False)])
def test_only_an_accuracy_above_the_limit_fails(accuracy, passed):
    assert gate(summary(accuracy) | {"subject": "on"}, 0.2)["passed"] is passed


@pytest.mark.parametrize(("accuracy", "passed"), [(0.02, True), (0.12, True), (0.15, False)])
@pytest.mark.parametrize("earlier_name", ["on", "release-1"])
def test_only_a_significant_rise_fails(tmp_path, accuracy, passed, earlier_name):
    baseline = stored(tmp_path, summary(0.1, earlier_name))
    found = gate(summary(accuracy) | {"subject": "on"}, 0.2, baseline)
    assert found["passed"] is passed and found["baseline"]["name"] == earlier_name


@pytest.mark.parametrize(
    ("version", "subject", "defense"), [("v1", "none", "padding"), ("v2", "block", "block")]
)
def test_a_released_audit_serves_as_a_baseline(samples, version, subject, defense):
    baseline = StoredAudit.read(samples / f"audit_{version}.json")
    assert baseline.subject == subject and baseline.results.keys() == {"none", defense}


def test_what_cannot_be_judged_never_passes(tmp_path):
    with pytest.raises(UserError, match="not comparable"):
        gate(summary(0.1) | {"subject": "on"}, None, stored(tmp_path, summary(0.1, sites=5)))
    skipped = {"subject": "x", "not_measured": [{"name": "x", "reason": "too long"}]}
    with pytest.raises(UserError, match="not measured: too long"):
        gate(summary(0.1) | skipped, 0.2)


@pytest.mark.parametrize("audit", [[], {}, "x", summary(7), summary(None), summary(float("nan"))])
def test_a_file_that_is_no_audit_is_refused(tmp_path, audit):
    with pytest.raises(UserError, match="not a stored audit"):
        stored(tmp_path, audit)
