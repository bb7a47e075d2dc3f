"""Weights from the Hugging Face hub, checked each time that they are used."""

import re
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open

from forensic_core import cache
from forensic_core.errors import UserError


def fetch(repository: str, commit: str | None = None, file: str = "model.safetensors") -> Path:
    """A safetensors file in the hub's local cache. A damaged copy is downloaded again."""
    for again in (False, True):
        try:
            path = Path(hf_hub_download(repository, file, revision=commit, force_download=again))
        except Exception as error:  # the hub passes on its HTTP client's errors, whatever they are
            state = "are damaged here, and cannot be fetched" if again else "cannot be fetched"
            raise UserError(
                f"The weights {repository} {state} from the Hugging Face hub ({error}). "
                "Try again when online, or point HF_HOME at a cache that holds them."
            ) from error
        if _is_whole(path):
            return path
    raise UserError(
        f"The weights {repository} arrived damaged from the Hugging Face hub. "
        "Check the connection and any proxy, and try again."
    )


def _is_whole(path: Path) -> bool:
    try:
        with safe_open(path, "numpy"):
            pass
    except SafetensorError:
        return False
    # The cache links to a file named by its SHA-256, wherever the system has links.
    digest = path.resolve().name
    return not re.fullmatch("[0-9a-f]{64}", digest) or cache.sha256(path) == digest
