"""The options of every command that reads captures."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from traffic_fingerprinting.capture.reading import CaptureReader


def _option(name: str, metavar: str | None, help: str, **limits: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="Captures", **limits)


Clients = Annotated[
    list[str] | None,
    _option("--client", "IP", "The client's address, if it cannot be inferred. May be repeated."),
]
Hosts = Annotated[
    list[str] | None,
    _option("--host", "IP", "Keep only packets to or from this address. May be repeated."),
]
Ports = Annotated[
    list[int] | None,
    _option("--port", "PORT", "Keep only this server port. May be repeated.", min=0, max=65535),
]
Retransmissions = Annotated[
    bool, _option("--retransmissions", None, "Keep TCP bytes that were sent again.")
]
Split = Annotated[
    float | None,
    _option("--split", "SECONDS", "Start a new visit after each silence longer than this."),
]


def make_reader(
    client: Clients, host: Hosts, port: Ports, retransmissions: bool, split: Split
) -> "CaptureReader":
    from traffic_fingerprinting.capture.reading import CaptureReader

    return CaptureReader(
        clients=client or (),
        hosts=host or (),
        ports=port or (),
        retransmissions=retransmissions,
        split=split,
    )
