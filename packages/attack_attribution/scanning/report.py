"""One self-contained HTML page for a scan."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from attack_attribution.scanning import pictures
from attack_attribution.scanning.files import PICTURED_GROUPS, PICTURED_MEMBERS
from attack_attribution.scanning.finding import Finding
from attack_attribution.scanning.grouping import Group
from attack_attribution.scanning.scanner import FPR
from forensic_core import html
from forensic_core.files import AnyPath, Skipped, write_text

TITLE = "Telltrace image scan"
#: In the page's order: how many of each get pictures, so that a browser can still open it.
MOST_PICTURED = {"adversarial": 300, "inconclusive": 50, "clean": 50, "error": 0}
#: Of each outcome. The rest are counted.
MOST_LISTED = 5000


class Report:
    """Takes findings as they come, in bounded memory. It never replaces one of the `inputs`."""

    def __init__(self, path: AnyPath, inputs: Iterable[AnyPath] = ()) -> None:
        self._path = Path(path)
        html.check_destination(self._path, TITLE, inputs)
        #: The verdicts for which there is still room for pictures. Give it to `scan_files`.
        self.pictures = {outcome for outcome, most in MOST_PICTURED.items() if most}
        #: Likewise, so that the page says what the scan passed over.
        self.skipped = Skipped()
        self._counts: Counter[str] = Counter()
        self._listed: dict[str, list[Finding]] = {outcome: [] for outcome in MOST_PICTURED}
        self._groups: dict[Group, list[Finding]] = {}
        self._group_count = 0

    def add(self, finding: Finding) -> None:
        outcome = finding.outcome
        self._counts[outcome] += 1
        if self._counts[outcome] <= MOST_LISTED:
            room = outcome in self.pictures
            self._listed[outcome].append(finding if room else replace(finding, pictures=None))
        if self._counts[outcome] == MOST_PICTURED[outcome]:
            self.pictures.discard(outcome)
        if group := finding.group:
            self._group_count = max(self._group_count, group.number)
            if group.number <= PICTURED_GROUPS:
                members = self._groups.setdefault(group, [])
                members += [finding] * (len(members) < PICTURED_MEMBERS)

    def write(
        self, fpr: float = FPR, model: AnyPath | None = None, classifier: str | None = None
    ) -> None:
        """The arguments are those of the scan, which the page states."""
        page = html.render_page(
            __package__,
            "report.html",
            title=TITLE,
            counts=self._counts,
            skipped=str(self.skipped),
            findings=self._listed,
            groups=self._groups,
            group_count=self._group_count,
            fpr=fpr,
            model=model,
            classifier=classifier,
            gain=pictures.RESIDUAL_GAIN,
            heat_scale=pictures.HEAT_SCALE,
        )
        html.check_destination(self._path, TITLE)  # a scan can take hours
        write_text(self._path, page)
