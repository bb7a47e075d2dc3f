"""Few visits and early stage

How accuracy falls when the attacker has few visits to learn from, or has seen only the start of a
load. These tables are made as the table command makes one from any sweep.
"""

from experiments.reporting.pages import Parts, needs_public_data, section
from experiments.reporting.sections import number, value
from experiments.reporting.sweep import Summary
from experiments.results import Results

# Under the full profile. These were set by cost, not by score.
TRIPLET_LIMITS = ("model.length=2000", "model.epochs=8", "model.batch_size=64")
TRIPLET_PUBLISHED = 84.5  # the mean of the ten runs in its authors' repository


@section
def few_visits(results: Results) -> Parts:
    """Accuracy against the training visits to each site

    Each seed draws other training visits. The test visits stay the same.
    """
    yield Summary(results.sweep("+exp=few_visits").records).frame()


@needs_public_data
@section
def five_shots(results: Results) -> Parts:
    """Five visits to each site of wang14

    Auxiliary sites are learned from all their training visits, and never tested. The published
    network learned from 775 sites of another set, which we do not have, for 30 passes over 232,500
    triplets. Ours learns from half of wang14's own sites, so it answers an easier question with far
    less training. triplet reads only directions, and ngram also reads times.
    """
    task = "+exp=ngram_closed", "data=wang14", "task.visits=5"
    limits = TRIPLET_LIMITS if results.profile == "full" else ()
    triplet = results.cell(*task, "task.auxiliary_sites=50", "model=triplet", *limits)
    half = results.cell(*task, "task.auxiliary_sites=50")
    whole = [results.cell(*task, f"seed={seed}") for seed in range(3)]
    for attack, tested, auxiliary, accuracy in [
        ("triplet", 50, 50, value(triplet, "accuracy", count=True)),
        ("ngram", 50, 50, value(half, "accuracy", count=True)),
        ("ngram", 100, 0, value(whole, "accuracy", count=True)),
        ("triplet, as published", 100, 775, number(TRIPLET_PUBLISHED, "g")),
    ]:
        sites = {"Sites tested": number(tested), "Auxiliary sites": number(auxiliary)}
        yield {"Attack": attack, **sites, "Accuracy": accuracy}
    if limits:
        yield f"Limits on triplet: {', '.join(limits)}."


@section
def early_stage(results: Results) -> Parts:
    """Accuracy against the share of the load seen

    Training and test traces are cut at the same share of their own duration.
    """
    yield Summary(results.sweep("+exp=early_stage").records).frame()


@section
def early_stage_curve(results: Results) -> Parts:
    """The early stage"""
    yield Summary(results.sweep("+exp=early_stage").records).figure("task.load_share")


SECTIONS = [few_visits, five_shots, early_stage, early_stage_curve]
