"""The options of every command that reads captures and trace files, or writes traces."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

if TYPE_CHECKING:
    from traffic_fingerprinting.capture.reading import CaptureReader

Reader: TypeAlias = "CaptureReader"
Command = Callable[..., None]


def _option(name: str, metavar: str | None, help: str, **limits: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="Reading", **limits)


class TraceFormat(StrEnum):
    wang = "wang"
    wflib = "wflib"
    maybenot = "maybenot"


To = Annotated[
    TraceFormat | None,
    typer.Option(
        "--to",
        case_sensitive=False,
        help="wang (the default): a text file for each trace. maybenot: a data set for its "
        "simulator. wflib: one npz file, and the default for an output that is named so.",
    ),
]


def with_reader(*, retransmissions: bool) -> Callable[[Command], Command]:
    """Replace a command's parameter `reader` by the options from which it is made.

    A command that takes `retransmissions` from its model has no option for them.
    """
    options = dict(inspect.signature(_make_reader).parameters)
    if not retransmissions:
        del options["retransmissions"]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            reader = _make_reader(**{name: given.pop(name) for name in options})
            command(reader=reader, **given)

        parameters = dict(inspect.signature(command).parameters) | options
        del parameters["reader"]
        vars(run)["__signature__"] = inspect.Signature(list(parameters.values()))
        run.__annotations__ = {name: each.annotation for name, each in parameters.items()}
        return run

    return decorate


def _make_reader(
    *,
    client: Annotated[
        list[str] | None,
        _option(
            "--client", "IP", "The client's address, if it cannot be inferred. May be repeated."
        ),
    ] = None,
    host: Annotated[
        list[str] | None,
        _option("--host", "IP", "Keep only packets to or from this address. May be repeated."),
    ] = None,
    port: Annotated[
        list[int] | None,
        _option("--port", "PORT", "Keep only this server port. May be repeated.", min=0, max=65535),
    ] = None,
    retransmissions: Annotated[
        bool, _option("--retransmissions", None, "Keep TCP bytes that were sent again.")
    ] = False,
    split: Annotated[
        float | None,
        _option("--split", "SECONDS", "Start a new visit after each silence longer than this."),
    ] = None,
    column: Annotated[
        list[str] | None,
        _option(
            "--column",
            "NAME=ROLE",
            "What a table's column holds, by its name or its place from 1: pkt=size, 1=time_ms, "
            "delta=gap, flag=outgoing, id=ignore. May be repeated.",
        ),
    ] = None,
) -> "CaptureReader":
    from traffic_fingerprinting.capture.reading import CaptureReader

    statements = [text.rpartition("=") for text in column or ()]
    if not all(name.strip() for name, _, _ in statements):
        raise typer.BadParameter("Give NAME=ROLE, such as pkt=size.", param_hint="--column")
    return CaptureReader(
        clients=client or (),
        hosts=host or (),
        ports=port or (),
        retransmissions=retransmissions,
        split=split,
        columns={name.strip(): role.strip() for name, _, role in statements},
    )
