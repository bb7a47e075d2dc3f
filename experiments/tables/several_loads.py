"""Several loads in a capture

What the identify command names, with no option, in captures that hold more than one page load.
Its models learned single visits only.
"""

from experiments.records import RunRecord
from experiments.reporting.pages import Parts, section
from experiments.reporting.sections import Entry, value, values, whole
from experiments.results import Results

# Data, monitored sites and draws.
_QUICK = [("lab_tls", 24, 1), ("lab_shadowsocks", 24, 1)]
_FULL = [("lab_tls", 24, 2), ("lab_shadowsocks", 24, 2), ("alexa23", 18, 2), ("https25", 20, 1)]


def _runs(results: Results) -> dict[str, RunRecord]:
    return {
        data: results.cell(
            "+exp=several_loads", f"data={data}", f"task.sites={sites}", f"task.draws={draws}"
        )
        for data, sites, draws in (_QUICK if results.profile == "quick" else _FULL)
    }


def _scores(run: RunRecord, kind: str) -> dict[str, Entry]:
    rates = {name: f"{kind}_{name.lower()}" for name in ("F1", "Precision", "Recall")}
    return {"Captures": whole(run, f"{kind}_n"), **values(run, rates)}


@section
def overlapping(results: Results) -> Parts:
    """Overlapping loads

    Percentages over all the names given, with 95 % intervals that resample captures. Only the
    verdict named counts as an answer. The attack is ngram.

    A capture is merged from random test visits, and each load starts at a random moment of the one
    before. About a fifth of each set's sites are not monitored, and their loads are mixed in too.
    Where the monitored sites are drawn more than once, the draws are pooled.
    """
    for data, run in _runs(results).items():
        sites = whole(run, "monitored_sites")
        for kind, loads in ("two", "2"), ("three", "3"):
            yield {"Data": data, "Sites": sites, "Loads": loads, **_scores(run, kind)}


@section
def rates(results: Results) -> Parts:
    """What the false-positive rate costs

    The first column is measured on captures of two overlapping visits to unknown sites, at the
    default rate of 1 %. A name among overlapping loads is held to the same rate as that of a single
    visit. Where pages are alike, few are therefore named. The last two columns judge the same
    captures of two loads at a rate of 10 %.
    """
    metrics = {"Unknown loads given a name or a group": "unknown_fpr", "F1": "two_f1"}
    loose = {"F1 at 10 %": "loose_f1", "Precision at 10 %": "loose_precision"}
    for data, run in _runs(results).items():
        yield {"Data": data, **values(run, metrics | loose)}


@section
def real_tabs(results: Results) -> Parts:
    """Real tabs against merged visits

    Real tabs share a link, a cache and a connection, so their packets mix in ways that merged
    traces do not. The lab recorded 80 captures through each tunnel, in which a second tab opens up
    to four round trips after the first. They were recorded on another day than the training visits,
    and each draw's model judges all of them.
    """
    for data, run in _runs(results).items():
        if data.startswith("lab_"):
            yield {"Data": data, "Made of": "two merged visits", **_scores(run, "two")}
            yield {"Data": data, "Made of": "two real tabs", **_scores(run, "tabs")}


@section
def in_turn(results: Results) -> Parts:
    """Loads one after another

    Each capture holds three test visits, with 0.05 to 5 seconds between them. The background is the
    lab's unmonitored pages through Shadowsocks, played back to back. The last column is the share
    of right names whose start is within a second of the true one.
    """
    for data, run in _runs(results).items():
        for kind, background in ("in_turn", "none"), ("busy", "other pages"):
            starts = {"Start within 1 s": value(run, f"{kind}_starts")}
            yield {"Data": data, "Background": background, **_scores(run, kind), **starts}


SECTIONS = [overlapping, rates, real_tabs, in_turn]
