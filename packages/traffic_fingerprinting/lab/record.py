"""Recording visits to a folder of static pages, as one capture a visit."""

import base64
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from forensic_core.errors import UserError, parameter, require_version, unknown
from forensic_core.files import atomic, check_writable, write_text
from forensic_core.progress import track
from traffic_fingerprinting.lab.plan import Visit, choose_pages, schedule, schedule_pairs

MANIFEST = "lab.json"
VERSION = 1

#: The lab's keys and settings, in its private /run.
HOME = Path("/run/lab")
# Servers live in sbin, which is not on an ordinary user's PATH.
SEARCH_PATH = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])

#: The Debian package of each program that every recording needs, and of those for each tunnel.
_PROGRAMS = {
    "chromium-headless-shell": "chromium-headless-shell",
    "ip": "iproute2",
    "mount": "mount",
    "nginx": "nginx-light",
    "nsenter": "util-linux",
    "openssl": "openssl",
    "setpriv": "util-linux",
    "ss": "iproute2",
    "tcpdump": "tcpdump",
    "unshare": "util-linux",
}
TUNNELS = {
    "shadowsocks": {"ss-local": "shadowsocks-libev", "ss-server": "shadowsocks-libev"},
    "ssh": {"ssh": "openssh-client", "ssh-keygen": "openssh-client", "sshd": "openssh-server"},
    "tls": {},
}


def record(
    pages: Path,
    output: Path,
    *,
    tunnels: Sequence[str] = tuple(TUNNELS),
    sites: int | None = None,
    visits: int = 20,
    unmonitored: int = 0,
    two_tabs: int = 0,
    seed: int = 0,
) -> int:
    """Write `output/TUNNEL/PAGE/NNN.pcap` for each visit still missing; returns how many.

    `sites` defaults to 30, or all there are. The `unmonitored` pages are visited once each,
    through the first tunnel. `two_tabs` more visits through each tunnel load two of the sites at
    once, and go to `output/two-tabs/TUNNEL/PAGE+PAGE/NNN.pcap`.
    """
    require_programs(tunnels)
    if not pages.is_dir():
        raise UserError(f"{pages} is not a folder. Give a folder of static HTML pages.")
    monitored, others = choose_pages(pages, sites, unmonitored, seed)
    if two_tabs and len(monitored) < 2:
        raise UserError("Visits in two tabs need at least two sites.")
    check_writable(output / MANIFEST)
    manifest = {"version": VERSION, "seed": seed, "sites": monitored, "unmonitored": others}
    _start_or_resume(output, manifest)
    missing = [
        visit
        for number, tunnel in enumerate(dict.fromkeys(tunnels))
        for visit in schedule(tunnel, monitored, [] if number else others, visits, seed)
        + schedule_pairs(tunnel, monitored, two_tabs, seed)
        if not (output / visit.capture).exists()
    ]
    if missing:
        with closing(_run_session(pages, missing, seed)) as captures:
            for name, capture in track(captures, "Recording visits", total=len(missing)):
                with atomic(output / name) as temporary:
                    temporary.write_bytes(capture)
    return len(missing)


def _start_or_resume(output: Path, manifest: dict[str, object]) -> None:
    """Write the manifest of a new recording, or check that an existing one has the same."""
    path = output / MANIFEST
    if not path.exists():
        if any(output.glob("[!.]*")):
            raise UserError(f"{output} holds files that are no recording. Choose a new folder.")
        write_text(path, json.dumps(manifest, indent=1))
        return
    try:
        found = json.loads(path.read_bytes())
        require_version(str(path), found.get("version"), VERSION)
    except (ValueError, AttributeError):
        raise UserError(f"{path} does not describe a recording. Choose a new folder.") from None
    if found != manifest:
        raise UserError(
            f"{output} holds a recording of other pages. Repeat its {parameter('sites')}, "
            f"{parameter('unmonitored')} and {parameter('seed')} to continue it, "
            "or choose a new folder."
        )


def _run_session(
    pages: Path, visits: Sequence[Visit], seed: int
) -> Generator[tuple[str, bytes], None, None]:
    """Yield each visit's name and capture from namespaces that cannot outlive this process."""
    is_root = os.geteuid() == 0
    keep_priority = ["--bounding-set=-sys_nice"] if is_root else []  # Chromium would raise its own
    as_user = [] if is_root else ["--map-current-user", "--keep-caps"]
    command = [
        *("setpriv", "--pdeathsig", "KILL", *keep_priority),
        *("unshare", *as_user, "--net", "--pid", "--mount-proc", "--kill-child"),
        *(sys.executable, "-P", "-m", "traffic_fingerprinting.lab.session"),
    ]
    home = str(HOME)
    environment = {"PATH": SEARCH_PATH, "HOME": home, "TMPDIR": home}
    environment["PYTHONPATH"] = os.pathsep.join(str(Path(p).resolve()) for p in sys.path if p)
    with tempfile.TemporaryFile("w+") as job, tempfile.TemporaryFile("w+") as log:
        json.dump({"visits": [asdict(visit) for visit in visits], "seed": seed}, job)
        job.seek(0)
        with subprocess.Popen(
            command, cwd=pages, env=environment, stdin=job, stdout=subprocess.PIPE, stderr=log
        ) as session:
            try:
                for line in session.stdout or ():
                    if line.endswith(b"\n"):  # else the session died while writing it
                        name, capture = json.loads(line)
                        yield name, base64.b64decode(capture)
                session.wait()
            finally:
                session.kill()
        if session.returncode:
            log.seek(0)
            last_lines = " ".join(map(str.strip, log.readlines()[-8:]))
            raise UserError(
                f"The lab stopped ({last_lines}). The same command continues it. "
                "If it lacked permission, run as root, or allow user namespaces and /dev/net/tun."
            )


def require_programs(tunnels: Iterable[str]) -> None:
    """Raise `UserError`, naming all that is missing, unless this machine can record `tunnels`."""
    if sys.platform != "linux":
        raise UserError("The lab is built from network namespaces, so it needs Linux.")
    needed = dict(_PROGRAMS)
    for tunnel in tunnels:
        if tunnel not in TUNNELS:
            raise unknown("tunnel", tunnel, TUNNELS)
        needed |= TUNNELS[tunnel]
    missing = [name for name in needed if not shutil.which(name, path=SEARCH_PATH)]
    if missing:
        packages = " ".join(sorted({needed[name] for name in missing}))
        raise UserError(f"The lab needs {', '.join(missing)}. On Debian: apt install {packages}")
    if importlib.util.find_spec("playwright") is None:
        raise UserError("The lab drives its browser with Playwright: pip install playwright")
