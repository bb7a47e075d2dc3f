"""The lab's two hosts, and the links and tunnels between them.

This process's network namespace is the client, and a second one is the server. A link's delay, bit
rate and loss are emulated in user space, because not every kernel has netem.
"""

import asyncio
import base64
import fcntl
import hashlib
import os
import random
import secrets
import shutil
import struct
import subprocess
from pathlib import Path

from traffic_fingerprinting.lab.plan import VisitConditions
from traffic_fingerprinting.lab.record import HOME

ON_SERVER = ("nsenter", "--net=/run/netns/server")

_NGINX = """
daemon off; master_process off; pid nginx.pid;
events {}
http {
    include /etc/nginx/mime.types;
    access_log off;
    client_body_temp_path tmp; fastcgi_temp_path tmp; proxy_temp_path tmp;
    scgi_temp_path tmp; uwsgi_temp_path tmp;
    gzip on; gzip_types text/css application/javascript;
    # A cache keeps a random half of the files, as if the rest had expired or been evicted.
    split_clients $request_id $caching { 50% max-age=86400; * no-store; }
    server {
        listen 443 ssl http2;
        ssl_certificate web.crt; ssl_certificate_key web.key; ssl_protocols TLSv1.3;
        root /proc/1/cwd;
        add_header Cache-Control $caching;
        location ~* \\.html?$ { add_header Cache-Control no-store; }
    }
}
"""
_SSHD = f"""
HostKey {HOME}/ssh
AuthorizedKeysFile {HOME}/ssh.pub
StrictModes no
PidFile none
UsePAM no
"""

_TUNSETIFF = 0x400454CA
_BARE_IP_PACKETS = 0x1001  # IFF_TUN | IFF_NO_PI


def run(*command: str | Path) -> bytes:
    """Run a program to its end, and return its standard output."""
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


async def serve(*command: str | Path, port: int) -> None:
    """Start a program that lasts as long as the namespaces, and wait until it listens."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    host = ON_SERVER if command[:2] == ON_SERVER else ()
    while not run(*host, "ss", "-Hltn", f"sport = :{port}"):
        if process.poll() is not None:
            raise subprocess.CalledProcessError(process.returncode, command)
        await asyncio.sleep(0.1)


async def start_hosts() -> str:
    """Serve the working directory over HTTPS; returns the pin of the server's key."""
    # A private /run holds all our files, and hides the sockets of the machine's name services.
    run("mount", "-t", "tmpfs", "-o", "mode=755", "lab", "/run")
    HOME.mkdir()
    run("ip", "netns", "add", "server")
    for host in ((), ON_SERVER):
        run(*host, "ip", "link", "set", "lo", "up")
    key, certificate = HOME / "web.key", HOME / "web.crt"
    run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-out", key)
    run("openssl", "req", "-x509", "-subj", "/CN=lab", "-key", key, "-out", certificate)
    (HOME / "nginx.conf").write_text(_NGINX)
    await serve(*ON_SERVER, "nginx", "-p", HOME, "-c", "nginx.conf", "-e", "stderr", port=443)
    public_key = run("openssl", "pkey", "-in", key, "-pubout", "-outform", "der")
    return base64.b64encode(hashlib.sha256(public_key).digest()).decode()


class Link:
    """A point-to-point link between the hosts. Each tunnel has its own, to be captured alone."""

    def __init__(self, number: int) -> None:
        self.device, self._far_device = f"near{number}", f"far{number}"
        self.server = f"10.77.{number}.2"
        self.wire = Wire(open_tun(self.device), open_tun(self._far_device))
        run("ip", "link", "set", self._far_device, "netns", "server")
        run("ip", "address", "add", f"10.77.{number}.1/24", "dev", self.device)
        run(*ON_SERVER, "ip", "address", "add", f"{self.server}/24", "dev", self._far_device)
        self.set_mtu(1500)

    def set_mtu(self, mtu: int) -> None:
        for host, device in (((), self.device), (ON_SERVER, self._far_device)):
            run(*host, "ip", "link", "set", device, "mtu", str(mtu), "up")


async def open_tunnel(tunnel: str, server: str) -> str | None:
    """Start both ends of a tunnel. Returns the browser's proxy URL, or None for plain TLS."""
    if tunnel == "shadowsocks":
        shared = ("-s", server, "-p", "8388", "-m", "aes-256-gcm", "-k", secrets.token_hex())
        await serve(*ON_SERVER, "ss-server", *shared, "-d", "127.0.0.1", port=8388)
        await serve("ss-local", *shared, "-l", "1080", port=1080)
        return "socks5://127.0.0.1:1080"
    if tunnel == "ssh":
        Path("/run/sshd").mkdir()
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", HOME / "ssh")
        (HOME / "sshd.conf").write_text(_SSHD)
        (HOME / "known_hosts").write_text(f"{server} {(HOME / 'ssh.pub').read_text()}")
        sshd = str(shutil.which("sshd"))  # it insists on an absolute path
        await serve(*ON_SERVER, sshd, "-D", "-e", "-f", HOME / "sshd.conf", port=22)
        options = ("-F", "none", "-i", HOME / "ssh", f"-oUserKnownHostsFile={HOME}/known_hosts")
        await serve("ssh", *options, "-oBatchMode=yes", "-N", "-D", "1081", server, port=1081)
        return "socks5://127.0.0.1:1081"
    return None


def open_tun(name: str) -> int:
    """Create a device that has no offloads, so that its packets are wire-sized."""
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _BARE_IP_PACKETS))
    return device


class Wire:
    """Carries packets both ways between two file descriptors, under `conditions`."""

    def __init__(self, near: int, far: int) -> None:
        self.conditions = VisitConditions(fresh=False, round_trip=0, bit_rate=1e9, loss=0, mtu=1500)
        self._loop = asyncio.get_running_loop()
        self._busy_until = {near: 0.0, far: 0.0}
        self._last_arrival = 0.0
        self._loop.add_reader(near, self._carry, near, far)
        self._loop.add_reader(far, self._carry, far, near)

    def _carry(self, source: int, target: int) -> None:
        packet = os.read(source, 65536)
        start = max(self._loop.time(), self._busy_until[source])
        self._busy_until[source] = start + 8 * len(packet) / self.conditions.bit_rate
        arrival = self._busy_until[source] + self.conditions.round_trip / 2
        self._last_arrival = max(self._last_arrival, arrival)
        if random.random() >= self.conditions.loss:
            self._loop.call_at(arrival, os.write, target, packet)

    async def silence(self, seconds: float) -> None:
        """Return once nothing has crossed for `seconds`."""
        await asyncio.sleep(seconds)
        while (wait := self._last_arrival + seconds - self._loop.time()) > 0:
            await asyncio.sleep(wait)
