"""What a column's name says: the part that it plays in a trace, and its unit."""

import re
import shlex

from forensic_core.errors import parameter

IGNORE = "ignore"
STATABLE = (
    "time, gap (either with _s, _ms, _us or _ns), size, frame_size, payload_size, negated_size, "
    "direction, outgoing, incoming, outgoing:VALUE, source, destination, source_port, "
    f"destination_port, site, trace, split, {IGNORE}"
)

_SECONDS_IN = {
    **dict.fromkeys(["hour", "hours"], 3600.0),
    **dict.fromkeys(["min", "minutes"], 60.0),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **{
        name: seconds
        for letter, prefix, seconds in (
            ("m", "milli", 1e-3),
            ("u", "micro", 1e-6),
            ("n", "nano", 1e-9),
        )
        for name in (
            *(letter + unit for unit in ("s", "sec", "secs")),
            *(prefix + unit for unit in ("", "s", "sec", "secs", "second", "seconds")),
        )
    },
}
_BYTES_IN = {"bit": 1 / 8, "bits": 1 / 8, "kb": 1000.0, "kilobytes": 1000.0, "kib": 1024.0}
_SOURCE = {"src", "source", "srcip", "srcaddr", "saddr", "sender", "from"}
_DESTINATION = {"dst", "dest", "destination", "dstip", "dstaddr", "daddr", "receiver", "to"}

# A column has the first role for which its name holds one of these words.
_ROLES = {
    "": {"window", "hdr", "header", "live", "eth", "mac", "cum", "cumsum", "cumulative"},
    "size": {"size", "sizes", "length", "lengths", "len", "bytes", "octets", "bits"},
    "outgoing": {"outgoing", "outbound", "uplink", "upstream", "egress"},
    "incoming": {"incoming", "inbound", "downlink", "downstream", "ingress"},
    "direction": {"direction", "directions", "dir"},
    "gap": {"gap", "gaps", "delta", "deltas", "diff", "dt", "iat", "iats", "ipd", "ipt"}
    | {"inter", "interarrival", "interval", "delay", "previous", "prev"},
    "time": {"time", "times", "timestamp", "timestamps", "ts", "t", "epoch", "elapsed", "seconds"},
    "source_port": {"srcport", "sport"},
    "destination_port": {"dstport", "dport"},
    "trace": {"trace", "visit", "instance"},
    "site": {"site", "label", "website", "class", "page", "url"},
    "source": _SOURCE,
    "destination": _DESTINATION,
    "split": {"split"},
    "info": {"info"},
}
_STEMS = re.compile("timestamps?|times?(?!ec)|time|deltas?|sizes?|lengths?|bytes|pkt|packet")
_GLUED_UNIT = re.compile(r"\b(t|ts|dt|iat|gap)([mun]s(ecs?)?)\b")


def words(name: str) -> set[str]:
    """The words of `pktSize`, `pkt_size` or `pktsize`."""
    name = re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", re.sub("[\u00b5\u03bc]", "u", name))
    name = re.sub("(?<=[a-z]{2})(?=[A-Z])", " ", name).lower()
    name = _GLUED_UNIT.sub(r"\1 \2", _STEMS.sub(r" \g<0> ", name))
    return set(re.findall("[a-z]+", name))


def role_of(name: str) -> str:
    """The role that a column's name gives it, or ""."""
    if outgoing_value(name):
        return "outgoing"
    found = words(name)
    if len(found) == 1 and (seconds_in(name) or 1) < 1:  # such as `ms`
        return "time"
    if "port" in found and found & (_SOURCE | _DESTINATION):
        return "source_port" if found & _SOURCE else "destination_port"
    return next((role for role, names in _ROLES.items() if found & names), "")


def outgoing_value(name: str) -> str:
    """The VALUE of `outgoing:VALUE`, which marks the client's packets; otherwise ""."""
    role, _, value = name.lower().partition(":")
    return value.strip() if role == "outgoing" else ""


def seconds_in(name: str) -> float | None:
    """The unit of time in a column's name, in seconds."""
    return min((_SECONDS_IN[word] for word in words(name) & _SECONDS_IN.keys()), default=None)


def bytes_in(name: str) -> float | None:
    """The unit of size in a column's name, in bytes."""
    return min((_BYTES_IN[word] for word in words(name) & _BYTES_IN.keys()), default=None)


def how_to_state(column: str, role: str) -> str:
    """For a message: what to pass so that a column has a role."""
    if (flag := parameter("columns")).startswith("-"):
        return f"{flag} {shlex.quote(f'{column}={role}')}"
    return parameter("columns", {column: role})
