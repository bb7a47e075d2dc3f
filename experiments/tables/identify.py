"""Identifying captures

The verdicts of the identify command on single visits, to monitored sites and to sites that it
has never seen; what an update restores; and how hard the lab-recorded sets are.
"""

from experiments.config import as_overrides
from experiments.reporting.pages import Parts, section
from experiments.reporting.sections import value, values, whole
from experiments.results import Results

# Data, monitored sites (None: the set's open world, with its unmonitored folder), and draws.
_QUICK = [("lab_shadowsocks", None, 1), ("lab_shadowsocks", 15, 1)]
_FULL = [
    ("alexa74", 20, 5),
    ("alexa200", 30, 5),
    ("alexa23", 15, 5),
    ("doh750", 100, 5),
    ("https25", 15, 5),
    ("lab_shadowsocks", 20, 5),
    ("lab_ssh", 20, 5),
    ("lab_tls", 20, 5),
    ("lab_shadowsocks", None, 1),
    ("ssh79", 30, 2),
]
# The first model's data and visits to each site, the later data, monitored sites, and draws.
_QUICK_UPDATES = [("lab_shadowsocks", 14, "lab_tls", 20, 1)]
_FULL_UPDATES = [
    ("doh750", 3, "doh750", 60, 5),
    ("doh750", 9, "doh750", 60, 2),
    ("doh750", 9, "doh_padded", 60, 1),
    ("lab_shadowsocks", 14, "lab_tls", 20, 5),
    ("lab_tls", 14, "lab_shadowsocks", 20, 5),
]
_LAB_ATTACKS = {
    "Total bytes": ["model=total_bytes"],
    "Total bytes each way": ["model=total_bytes", "model.by_direction=true"],
    "PF": ["model=pf"],
    "ngram": ["model=ngram"],
}


def _rows(results: Results, count: str, rates: dict[str, str]) -> Parts:
    for data, sites, draws in _QUICK if results.profile == "quick" else _FULL:
        settings = {"data": data, "task.sites": sites, "task.draws": draws}
        run = results.cell("+exp=identify", *as_overrides(settings))
        yield {
            "Data": data if sites else f"{data}, with an unmonitored folder",
            "Monitored sites": whole(run, "monitored_sites"),
            "Draws": str(draws),
            "Visits": whole(run, count),
            **values(run, rates),
        }


@section
def monitored_sites(results: Results) -> Parts:
    """Later visits to monitored sites

    Percentages, with 95 % intervals that resample whole sites. A model is trained as by the train
    command on each site's training visits. The test visits are then judged as by the identify
    command with no option, search for several loads included. A group has at most three sites.
    Promised is the share that training said it would name.

    Without an unmonitored folder, the monitored sites are drawn at random, and the test visits to
    all others are those of the next table. Draws are pooled, so a visit can count more than once.
    """
    rates = {
        "Named rightly": "tpr",
        "Promised": "promised_tpr",
        "Named or in the right group": "identified",
        "The same, lowest draw": "lowest_identified",
        "Wrong name or group": "misnamed",
        "Unmonitored": "dismissed",
        "Ranked first": "accuracy",
    }
    return _rows(results, "tpr_n", rates)


@section
def unseen_sites(results: Results) -> Parts:
    """Visits to unseen sites

    The same models, asked for 1 % false positives, on sites that they never saw. An unseen twin of
    a monitored site counts as a false positive too.
    """
    rates = {
        "Given a name or a group": "fpr",
        "The same, highest draw": "highest_fpr",
        "Given a name": "unknown_named",
        "Unmonitored": "unknown_dismissed",
    }
    yield from _rows(results, "fpr_n", rates)
    if results.profile != "quick":
        yield (
            "The method was chosen on the training visits of these sets and of wang14, and on "
            "sites of doh750 that this page does not test. The test visits of alexa23 have "
            "drifted, and score about half of what its training visits do. ssh79 has four training "
            "visits to a site."
        )


@section
def updates(results: Results) -> Parts:
    """Updating with three visits to each site

    Percentages. A model learns each site's earliest visits. It is updated with the last three
    training visits of the later data, and judged on that data's test visits before and after. The
    lab's sets differ in their tunnel.
    """
    rates = {
        "Promised": "before_promised_tpr",
        "Named before": "before_tpr",
        "False positives before": "before_fpr",
        "Draws in which identify warned": "before_warned",
        "Promised after": "after_promised_tpr",
        "Named after": "after_tpr",
        "False positives after": "after_fpr",
        "The same, without groups": "after_unknown_named",
    }
    quick = results.profile == "quick"
    for data, visits, later, sites, draws in _QUICK_UPDATES if quick else _FULL_UPDATES:
        first = f"data={data}", f"task.visits={visits}", f"task.later_data={later}"
        run = results.cell("+exp=update", *first, f"task.sites={sites}", f"task.draws={draws}")
        names = {"First model": f"{data}, {visits} visits", "Later data": later}
        counts = {"Monitored sites": str(sites), "Draws": str(draws)}
        yield {**names, **counts, "Visits": whole(run, "after_tpr_n"), **values(run, rates)}
    if not quick:
        yield (
            "The first three rounds of doh750 are from August, the first nine reach October, and "
            "its test visits are from November. doh_padded was recorded the next year on another "
            "machine, with padded queries. About a tenth of the tested sites of doh750 are twins "
            "of others. With 60 monitored, many unknown twins pass for a site or a small group."
        )


@section
def lab_sets(results: Results) -> Parts:
    """The lab sets against total bytes

    Lab-recorded: 30 pages of one manual. Closed-world accuracy in %, with 95 % intervals, training
    on each page's first 14 visits and testing on its last 6 (180 in all).

    The baseline answers with the training visit nearest in total bytes.
    """
    for data in ("lab_shadowsocks", "lab_ssh", "lab_tls"):
        task = "+exp=pf_closed", f"data={data}"
        runs = {name: results.cell(*task, *model) for name, model in _LAB_ATTACKS.items()}
        yield {"Data": data, **{name: value(run, "accuracy") for name, run in runs.items()}}


SECTIONS = [monitored_sites, unseen_sites, updates, lab_sets]
