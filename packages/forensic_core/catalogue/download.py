"""Downloading a catalogued set, when the user asks for it."""

import csv
import shutil
from pathlib import Path
from urllib.parse import quote

import pooch
import requests
from filelock import FileLock

from forensic_core import cache, progress
from forensic_core.catalogue import DataSet, entry, fetched_path, find, fingerprint, locate
from forensic_core.catalogue.archives import unpack
from forensic_core.errors import UserError
from forensic_core.files import atomic

CHECKSUMS = Path(__file__).with_name("checksums")
CONNECT_AND_READ_SECONDS = (5, 60)


def fetch(name: str, mirror: str | None = None) -> Path:
    """Download, check and unpack a set unless it is already here, and return its folder.

    `mirror` is an address to use in place of the catalogued one. Checked files outlive a failure,
    so another call goes on from there.
    """
    data = entry(name)
    with FileLock(fetched_path(data).with_suffix(".lock")):
        if find(name) is None:
            _install(data, mirror)
        elif fingerprint(name) != data.fingerprint:
            progress.note(
                f"{find(name)} differs from the catalogued {name}, so results on it will too. If "
                "you did not change it, it is damaged: move it away, and get the set again."
            )
    return locate(name)


def _install(data: DataSet, mirror: str | None) -> None:
    if data.source is None:
        raise UserError(
            f"{data.name} has no pinned download. Get it from {data.origin}, and set "
            f"TELLTRACE_DATA to a folder that holds {data.path} or a folder {data.name}."
        )
    with (CHECKSUMS / f"{data.name}.tsv").open(encoding="utf-8", newline="") as table:
        files = list(csv.DictReader(table, delimiter="\t"))
    downloads = cache.cache_dir("downloads", data.name)
    for file in progress.track(files, f"Fetching {data.name}"):
        _download(data, mirror or data.source, file["file"], file["sha256"], downloads)

    with atomic(fetched_path(data)) as folder:
        folder.mkdir()
        for file in files:
            if file["file"].endswith((".rar", ".zip")):
                unpack(downloads / file["file"], folder)
            else:
                (folder / file["file"]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(downloads / file["file"], folder / file["file"])
        if "class" in files[0]:  # part of the catalogued copy, and so of its fingerprint
            with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as table:
                labels = csv.DictWriter(table, ["file", "class"], extrasaction="ignore")
                labels.writeheader()
                labels.writerows(files)
    shutil.rmtree(downloads)


def _download(data: DataSet, source: str, name: str, sha256: str, folder: Path) -> None:
    url = f"{source.rstrip('/')}/{quote(name)}"
    downloader = pooch.HTTPDownloader(timeout=CONNECT_AND_READ_SECONDS)
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, f"sha256:{sha256}", name, folder, downloader=downloader)
    except requests.RequestException as error:
        raise UserError(
            f"Could not download {url} ({type(error).__name__}). Try again when it can be "
            f"reached, or set TELLTRACE_DATA to a folder that holds {data.path}."
        ) from error
    except ValueError as error:
        raise UserError(
            f"{url} does not match its recorded checksum, and was discarded. Try again, "
            f"or set TELLTRACE_DATA to a folder that holds {data.path}."
        ) from error
