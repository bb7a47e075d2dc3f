import pytest

from forensic_core import progress, terminal
from forensic_core.errors import UserError


def test_a_command_says_each_note_once(capsys):
    for _ in range(2):
        with terminal.command():
            for text in ["[red]a", "b", "[red]a"]:
                progress.note(text)
        assert capsys.readouterr().err == "[red]a\nb\n"


def test_a_mistake_ends_a_command_with_one_line(capsys):
    with pytest.raises(SystemExit) as stop, terminal.command():
        raise UserError("No such folder.")
    assert stop.value.code == 1
    assert capsys.readouterr().err == "Error: No such folder.\n"


def test_a_name_in_a_note_cannot_steer_the_terminal(capsys):
    with terminal.command():
        progress.note("a\x1b[2J\udcff.txt\nnext")
    assert capsys.readouterr().err == "a\\x1b[2J\\udcff.txt\nnext\n"
