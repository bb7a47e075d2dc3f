"""Standard attacks and defenses

The field's usual attacks against its usual defenses. Every attacker is retrained on defended
traffic. Figures are percentages, with 95 % intervals, from one run with seed 0.
"""

from experiments.reporting.pages import Parts, needs_public_data, section
from experiments.reporting.sections import Entry, number, value, values, whole
from experiments.results import Results

ATTACKS = ("ngram", "cumul", "tiktok", "rf")
DEFENSES = ("null", "front", "wtfpad", "regulator", "buflo", "tamaraw")
# At the published sizes a run on wang14 takes hours of CPU. These were set by cost, not by score.
WANG14_LIMITS = {
    "ngram": [],
    "cumul": [],
    "df": ["length=2500", "epochs=10", "batch_size=32"],
    "tiktok": ["length=2500", "epochs=10", "batch_size=32"],
    "rf": ["slots=900", "epochs=10", "batch_size=32"],
    "varcnn": ["length=2500", "width=16", "epochs=8", "batch_size=32"],
}
OVERHEADS = {"Extra bytes": "bandwidth_overhead", "Extra time": "time_overhead"}


def _grid(results: Results, data: str, attacks: tuple[str, ...] = ATTACKS) -> Parts:
    """A row for each defense, with its overheads and a column for each attack."""
    for defense in DEFENSES:
        task = "+exp=standard_defenses", f"data={data}", f"defense={defense}"
        chosen = attacks[:2] if (results.profile, defense) == ("full", "wtfpad") else attacks
        runs = {attack: results.cell(*task, f"model={attack}") for attack in chosen}
        row: dict[str, Entry | str] = {"Defense": "none", **dict.fromkeys(OVERHEADS, number(0))}
        if defense != "null":
            row = {"Defense": defense, **values(runs["ngram"], OVERHEADS, digits=0)}
        yield row | {attack: value(run, "accuracy") for attack, run in runs.items()}
    yield (
        f"There are {whole(runs['ngram'], 'n')} test traces of {whole(runs['ngram'], 'classes')} "
        "sites. Extra bytes include padding every packet to the defense's one size."
    )
    if results.profile == "full":
        yield "The two networks are slow to train, and meet wtfpad in the paper profile only."


@section
def lab(results: Results) -> Parts:
    """Accuracy on lab_shadowsocks"""
    if results.profile == "quick":
        yield from _grid(results, "lab_shadowsocks", ATTACKS[:2])


@needs_public_data
@section
def alexa23(results: Results) -> Parts:
    """Accuracy on alexa23"""
    blind = results.cell("+exp=ngram_closed", "data=alexa23", "model=cumul_directions")
    yield from _grid(results, "alexa23")
    yield "alexa23 holds the first 300 packets of each load, and its overheads are for those."
    yield (
        "Some defenses seem to help cumul, because the sizes that they hide only distract it. "
        f"With no defense, it scores {value(blind, 'accuracy')} from directions alone."
    )


@needs_public_data
@section
def ssh79(results: Results) -> Parts:
    """Accuracy on ssh79"""
    return _grid(results, "ssh79")


@needs_public_data
@section
def https25(results: Results) -> Parts:
    """Accuracy on https25"""
    return _grid(results, "https25")


@needs_public_data
@section
def wang14(results: Results) -> Parts:
    """Undefended Tor: wang14

    The full profile halves each network's input and gives it a third of the published 30 epochs, in
    smaller batches so that it makes as many updates. varcnn also has a quarter of its channels, and
    8 epochs. Read those rows as lower bounds. The paper profile, meant for a GPU, sets no limits.

    Var-CNN's authors report 93.2 on this set for its first, full-size version, with 60 training
    visits to each site where we use 81.
    """
    for attack in WANG14_LIMITS:
        limits = WANG14_LIMITS[attack] if results.profile == "full" else []
        overrides = [f"model={attack}", *(f"model.{limit}" for limit in limits)]
        run = results.cell("+exp=ngram_closed", "data=wang14", *overrides)
        row = {"Attack": attack, "Limits": ", ".join(limits), "Accuracy": value(run, "accuracy")}
        yield row | {"CPU seconds to train": whole(run, "fit_seconds")}


SECTIONS = [lab, alexa23, ssh79, https25, wang14]
