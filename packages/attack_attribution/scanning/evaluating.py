"""How well a scanner tells a user's own attacked images from their clean ones."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from attack_attribution.scanning.finding import Finding
from attack_attribution.scanning.verdict import Verdict
from forensic_core import evaluation, html, progress
from forensic_core.errors import UserError
from forensic_core.files import write_text

TITLE = "Telltrace image evaluation"
#: The false-alarm rate of `tpr_at_1_fpr`.
HEADLINE_FPR = 0.01


@dataclass(frozen=True)
class Evaluation:
    """A scan's scores. Each rate in `metrics` has its 95 % interval, as `_low` and `_high`."""

    #: `auroc` and `tpr_at_1_fpr` rank by p-value. `caught`, `cleared` (attacked, yet called
    #: clean) and `false_alarms` count verdicts.
    metrics: dict[str, float]
    curve: evaluation.RocCurve
    #: For "clean" and "attacked", how many images got each verdict.
    verdicts: dict[str, Counter[str]]
    #: The images that could not be read, which count in no figure.
    unreadable: list[Finding]

    def as_row(self) -> dict[str, Any]:
        counts = {f"n_{side}": found.total() for side, found in self.verdicts.items()}
        curve = {name: values.tolist() for name, values in vars(self.curve).items()}
        return {**self.metrics, **counts, "verdicts": self.verdicts, "curve": curve}

    def figures(self) -> dict[str, str]:
        """Return each figure in words, with its interval."""
        titles = {
            "auroc": "AUROC",
            "tpr_at_1_fpr": "Caught at 1 % false alarms, by the best threshold",
            "caught": "Attacked images called adversarial",
            "cleared": "Attacked images called clean",
            "false_alarms": "Clean images called adversarial",
        }
        return {
            title: (
                "{:.3f} ({:.3f} to {:.3f})" if name == "auroc" else "{:.1%} ({:.1%} to {:.1%})"
            ).format(*(self.metrics[name + end] for end in ("", "_low", "_high")))
            for name, title in titles.items()
        }


def check_apart(clean: Path, attacked: Path) -> None:
    """Raise `UserError` if one folder lies in the other, whose images would count twice."""
    outer, inner = sorted((clean.resolve(), attacked.resolve()))
    if inner.is_relative_to(outer):
        raise UserError(
            f"The images in {inner} would count as both clean and attacked. "
            "Keep the two kinds in folders side by side."
        )


def evaluate(clean: Iterable[Finding], attacked: Iterable[Finding]) -> Evaluation:
    """Score the findings of `scan_files` on two folders. An unjudged image ranks lowest."""
    unreadable: list[Finding] = []
    judged: dict[str, list[Verdict]] = {"clean": [], "attacked": []}
    for side, findings in zip(judged, (clean, attacked), strict=True):
        for finding in findings:
            if finding.verdict:
                judged[side].append(finding.verdict)
            else:
                unreadable.append(finding)
        if not judged[side]:
            cause = "".join(f" {each.origin.path}: {each.error}" for each in unreadable[-1:])
            raise UserError(f"No {side} image could be read.{cause}")
    if (count := len(judged["clean"])) < 1 / HEADLINE_FPR:
        progress.note(f"With {count} clean images, 1 % false alarms means none. Give 100 or more.")
    both = judged["clean"] + judged["attacked"]
    positive, outcomes = np.arange(len(both)) >= count, np.array([x.verdict for x in both])
    ranks = -np.array([x.p_value for x in both], float)
    verdicts = {side: Counter[str](x.verdict for x in found) for side, found in judged.items()}
    metrics = {
        **evaluation.separation(positive, ranks),
        **evaluation.rate("caught", outcomes[positive] == "adversarial"),
        **evaluation.rate("cleared", outcomes[positive] == "clean"),
        **evaluation.rate("false_alarms", outcomes[~positive] == "adversarial"),
    }
    return Evaluation(metrics, evaluation.roc_curve(positive, ranks), verdicts, unreadable)


def write_report(result: Evaluation, path: Path) -> None:
    """Write an HTML page with the figures and the curve."""
    from forensic_core import plots

    curve = result.curve
    line = plots.Curve(*(100 * each for each in (curve.fpr, curve.tpr, curve.low, curve.high)))
    figure = plots.curves_figure({"": line}, "false alarms (%)", "attacked images caught (%)")
    figure.axes[0].set_xscale("symlog", linthresh=0.1, linscale=0.3)
    figure.axes[0].set(xlim=(0, 100), ylim=(0, 102))
    figure.axes[0].xaxis.set_major_formatter("{x:g}")
    context = {"title": TITLE, "result": result, "curve": html.data_uri(figure)}
    html.check_destination(path, TITLE)
    write_text(path, html.render_page(__package__, "evaluation.html", **context))
