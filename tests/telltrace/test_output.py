import subprocess
import sys

import pytest

from telltrace import output

PRINTER = """
import pathlib, sys, typer
from forensic_core import progress, terminal
from telltrace.output import Format, ignoring_broken_pipe, print_rows
with terminal.command(), ignoring_broken_pipe():
    print_rows(({"path": "x" * 100} for _ in range(1500)), Format(sys.argv[1]), ["path"])
    progress.note("Nearly done")
    pathlib.Path(sys.argv[2]).touch()
    typer.echo("Done")
"""


@pytest.mark.parametrize("format", ["table", "json"])
def test_a_file_is_written_though_the_reader_has_left(tmp_path, format):
    command = [sys.executable, "-c", PRINTER, format, tmp_path / "owed"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.readline()
        process.stdout.close()
    assert process.returncode == 0
    assert (tmp_path / "owed").exists()


def test_a_long_table_is_printed_as_it_comes(capsys):
    def rows():
        yield from ({"path": "a", "score": 0.5} for _ in range(output.TABLE_PAGE + 1))
        assert capsys.readouterr().out.count("\n") == output.TABLE_PAGE + 1
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        output.print_rows(rows(), output.Format.table, ["path", "unused", "score"])
    assert capsys.readouterr().out == "a     0.5\n"


@pytest.mark.parametrize(("width", "lines"), [(40, 4), (70, 4), (200, 3)])
def test_a_terminal_of_any_width_keeps_values_whole(capsys, monkeypatch, width, lines):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TTY_COMPATIBLE", "0")  # no bold type
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    row = {"path": "folder/" * 5, "verdict": "inconclusive", "probability": 0.125}
    row |= {"victim": "resnet50", "reason": "It is small."}
    output.print_rows([row], output.Format.table, list(row))
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("inconclusive", "probability", "It is small."))
    assert max(map(len, printed.splitlines())) <= width
    assert printed.count("\n") == lines
