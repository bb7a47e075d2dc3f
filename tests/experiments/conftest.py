import re
import shutil
import subprocess

import pytest
from toy_images import write_photos

from experiments import config, reproduce
from experiments.reporting.pages import Page
from experiments.schema import build_cell
from forensic_core.evaluation import intervals


@pytest.fixture
def image_cell(tmp_path, monkeypatch):
    """Builds an image experiment's cell on toy photos, with an empty cache and one process."""
    monkeypatch.setenv("TELLTRACE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr(intervals, "RESAMPLES", 10)

    def build(*overrides, photos=10):
        write_photos(tmp_path / "photos", photos)
        return build_cell(config.compose([*overrides, f"data.path='{tmp_path / 'photos'}'"]))

    return build


@pytest.fixture
def demo_page(monkeypatch):
    """Makes a page of these sections the only one that `reproduce` knows."""

    def install(*builders):
        page = Page("demo", "Demo", [], {f"demo.{build.__name__}": build for build in builders})
        monkeypatch.setattr(reproduce, "page_names", lambda: ["demo"])
        monkeypatch.setattr(reproduce, "load_page", lambda name: page)
        return page

    return install


@pytest.fixture
def compile_latex(tmp_path):
    """Compiles tables in an `article` with no package, and fails if one runs off the page."""

    def compile_latex(*tables):
        if not shutil.which("pdflatex"):
            pytest.skip("needs pdflatex: apt-get install texlive-latex-base")
        body = "\\clearpage\n".join(tables)
        source = f"\\documentclass{{article}}\\begin{{document}}\n{body}\\end{{document}}\n"
        (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
        command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
        assert not re.findall(r"^!.*|Overfull.*|Float too large.*", done.stdout, re.MULTILINE)
        assert done.returncode == 0

    return compile_latex
