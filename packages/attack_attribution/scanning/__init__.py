"""Is this image adversarial? `scan` answers for one, and `scan_files` for files and folders."""

from attack_attribution.scanning.files import scan, scan_batch, scan_files
from attack_attribution.scanning.finding import Finding
from attack_attribution.scanning.grouping import Group
from attack_attribution.scanning.loading import load_scanner
from attack_attribution.scanning.scanner import Scanner
from attack_attribution.scanning.verdict import Verdict

__all__ = [
    "Finding",
    "Group",
    "Scanner",
    "Verdict",
    "load_scanner",
    "scan",
    "scan_batch",
    "scan_files",
]
