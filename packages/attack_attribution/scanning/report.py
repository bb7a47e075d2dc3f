"""One self-contained HTML page for a scan."""

from dataclasses import replace
from pathlib import Path

from attack_attribution.scanning.files import Finding
from attack_attribution.scanning.pictures import RESIDUAL_GAIN
from forensic_core import html
from forensic_core.files import write_text

#: In the page's order: how many of each get pictures, so that a browser can still open it.
MOST_PICTURED = {"adversarial": 300, "inconclusive": 50, "clean": 50, "error": 0}


class Report:
    def __init__(self, path: Path) -> None:
        html.check_destination(path)
        self._path = path
        self._findings: dict[str, list[Finding]] = {outcome: [] for outcome in MOST_PICTURED}

    def add(self, finding: Finding) -> None:
        outcome = finding.verdict.verdict if finding.verdict else "error"
        alike = self._findings[outcome]
        room = len(alike) < MOST_PICTURED[outcome]
        alike.append(finding if room else replace(finding, pictures=None))

    def write(self) -> None:
        page = html.render_page(
            __package__,
            "report.html",
            title="Telltrace image scan",
            findings=self._findings,
            gain=RESIDUAL_GAIN,
        )
        write_text(self._path, page)
