from dataclasses import replace

import numpy as np
import pytest

from traffic_fingerprinting.identification import Candidate, Load, evaluate
from traffic_fingerprinting.identification.evaluating import Judged, score
from traffic_fingerprinting.traces import Trace, TraceSet


def judged(*cases):
    """Each case is a label, and the verdict, best candidate and evidence of each load."""
    traces = TraceSet.from_traces([Trace(np.ones(1))] * len(cases), labels=[x[0] for x in cases])
    loads = [
        [Load(verdict, (Candidate(site, 1.0),), evidence, 0.5) for verdict, site, evidence in own]
        for _, *own in cases
    ]
    return Judged(traces, loads, {"a", "b", "c+d"}, 0.5)


def test_each_verdict_is_counted_where_it_belongs():
    result = score(
        [
            judged(
                ("a", ("named", "a", 0.9)),
                ("a", ("named", "a", 0.8), ("named", "b", 0.6)),
                ("b", ("unsure", "a", 0.4)),
                ("c+d", ("unmonitored", "c+d", 0.0)),
                ("x", ("named", "b", 0.85)),
                ("unmonitored", ("unmonitored", "a", 0.1)),
                ("a+x", ("named", "a", 0.7), ("named", "b", 0.7)),
            )
        ]
    )
    rates = {"tpr": 0.25, "misnamed": 0.25, "unsure": 0.25, "dismissed": 0.25, "accuracy": 0.75}
    rates |= {"fpr": 0.5, "unknown_unsure": 0, "unknown_dismissed": 0.5}
    rates |= {"several_precision": 0.5, "several_recall": 1, "several_n": 1}
    assert {name: result.metrics[name] for name in rates} == rates
    assert result.curve["threshold"][:2] == pytest.approx([0.9, 0.85])
    assert result.curve["precision"][:2].tolist() == [1, 0.5]
    assert result.confusions == [("b", "a", 1, 0), ("x", "b", 1, 1)]


def test_the_visits_that_a_model_learned_are_left_out(lab, notes):
    model, known, _ = lab
    result = evaluate(model, "lab_tls")
    assert result.metrics["tpr_n"] == len(known) and result.metrics["fpr_n"] == 300
    assert "trained on 210 of these 600" in notes[0]


def test_traces_of_several_tabs_get_the_multi_label_rates_alone(lab):
    model, known, _ = lab
    tabs = np.column_stack([known.labels, np.full(len(known), "elsewhere")])
    metrics = evaluate(model, replace(known.labelled([""] * len(known)), tabs=tabs)).metrics
    assert metrics["several_recall"] == evaluate(model, known).metrics["tpr"]
    assert "tpr" not in metrics
