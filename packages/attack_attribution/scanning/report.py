"""One self-contained HTML page for a scan: a summary, and a queue ranked by evidence."""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from attack_attribution.scanning import pictures
from attack_attribution.scanning.files import PICTURED_GROUPS, PICTURED_MEMBERS
from attack_attribution.scanning.finding import Finding
from attack_attribution.scanning.grouping import Group
from attack_attribution.scanning.scanner import FPR
from forensic_core import html
from forensic_core.files import AnyPath, Skipped, write_text

TITLE = "Telltrace image scan"
OUTCOMES = ("adversarial", "inconclusive", "clean", "error")
#: Limits that keep the page small enough for a browser: adversarial images shown in full, previews
#: of each other verdict, and rows of each outcome.
MOST_QUEUED, MOST_PREVIEWS, MOST_LISTED = 300, 50, 5000


class Report:
    """The page of a scan, built from findings in bounded memory. It replaces none of `inputs`."""

    def __init__(self, path: AnyPath, inputs: Iterable[AnyPath] = ()) -> None:
        self._path = Path(path)
        html.check_destination(self._path, TITLE, inputs)
        #: The verdicts for which there is still room for pictures. Give it to `scan_files`.
        self.pictures = {"adversarial", "inconclusive", "clean"}
        #: Give this to `scan_files` too, so that the page says what was skipped.
        self.skipped = Skipped()
        self._counts: Counter[str] = Counter()
        self._queued = _Strongest(MOST_QUEUED)
        self._listed = {outcome: _Strongest(MOST_LISTED) for outcome in OUTCOMES}
        self._unflagged: dict[Group, list[Finding]] = {}

    def add(self, finding: Finding) -> None:
        """Count a finding, and keep it if the page has room for it."""
        outcome, bare = finding.outcome, replace(finding, pictures=None)
        self._counts[outcome] += 1
        if outcome == "adversarial":
            self._queued.add(finding)
            self._listed[outcome].add(bare)
            self._counts["restored"] += getattr(finding.verdict, "target", None) is not None
            self._counts["repaired"] += finding.repaired is not None
            self._counts["recovered"] += bool(finding.recovered)
            return
        self._listed[outcome].add(finding if outcome in self.pictures else bare)
        if self._counts[outcome] == MOST_PREVIEWS:
            self.pictures.discard(outcome)
        if (group := finding.group) and group.number <= MOST_LISTED:
            members = self._unflagged.setdefault(group, [])
            kept = finding if group.number <= PICTURED_GROUPS else bare
            members += [kept] * (len(members) < PICTURED_MEMBERS)

    def write(
        self, fpr: float = FPR, model: AnyPath | None = None, classifier: str | None = None
    ) -> None:
        """Write the page. The arguments are those of the scan, which it states."""
        queued = self._queued.ranked()
        campaigns: dict[Group | int, list[Finding]] = {}
        for rank, finding in enumerate(queued):
            campaigns.setdefault(finding.group or rank, []).append(finding)
        listed = {outcome: kept.ranked() for outcome, kept in self._listed.items()}
        listed["adversarial"] = listed["adversarial"][len(queued) :]
        others = {x: y for x, y in self._unflagged.items() if x not in campaigns}
        page = html.render_page(
            __package__,
            "report.html",
            title=TITLE,
            date=datetime.now(UTC),
            counts=self._counts,
            skipped=str(self.skipped),
            queued=queued,
            campaigns=campaigns.values(),
            unflagged=self._unflagged,
            other_groups={x: y for x, y in others.items() if x.number <= PICTURED_GROUPS},
            listed=listed,
            fpr=fpr,
            model=model,
            classifier=classifier,
            gain=pictures.RESIDUAL_GAIN,
            scales={"heat": pictures.HEAT_SCALE, "saliency": pictures.SALIENCY_SCALE},
        )
        html.check_destination(self._path, TITLE)  # a scan can take hours
        write_text(self._path, page)


class _Strongest:
    """The findings with the lowest p-values. Of equal ones, the earliest are kept."""

    def __init__(self, room: int) -> None:
        self._room, self._seen = room, 0
        self._heap: list[tuple[float, int, Finding]] = []

    def add(self, finding: Finding) -> None:
        self._seen += 1
        p_value = finding.verdict.p_value if finding.verdict else None
        push = heapq.heappush if len(self._heap) < self._room else heapq.heappushpop
        push(self._heap, (-1 if p_value is None else -p_value, -self._seen, finding))

    def ranked(self) -> list[Finding]:
        return [finding for *_, finding in sorted(self._heap, reverse=True)]
