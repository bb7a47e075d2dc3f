"""The `telltrace` command."""

import atexit
import gc

import typer

from telltrace import data, image, traffic

app = typer.Typer(
    help="Forensics for adversarial images and encrypted page loads, on your own files.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(image.app, name="image")
app.add_typer(traffic.app, name="traffic")
app.add_typer(data.app, name="data")


def main() -> None:
    # Collecting while numba and scipy load, and again at exit, took a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from forensic_core import terminal

    with terminal.command():
        app()
