"""How many processes make images, and the state that each must be in."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import joblib
import torch

from forensic_core import training

#: Memory to allow a worker that holds both of the paper's victims.
WORKER_BYTES = 3 * 10**9
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # parameters of glibc's mallopt
_one_at_a_time = threading.Lock()


def most_workers() -> int:
    """One for a GPU, and otherwise one a core as far as memory allows."""
    if training.device().type == "cuda":
        return 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(joblib.cpu_count(), memory // WORKER_BYTES))


@contextmanager
def reproducibly() -> Iterator[None]:
    """Threads change the order of sums, and share torch's random state, so allow one."""
    with _one_at_a_time, torch.backends.cudnn.flags(enabled=True, deterministic=True):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Stop glibc from returning each gradient's activations, to fault them in again at once."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_MMAP_MAX, 0)
    mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:  # to where glibc's own adjustment ends under large arrays
        mallopt(_MMAP_MAX, 2**16)
        mallopt(_MMAP_THRESHOLD, 2**25)
        mallopt(_TRIM_THRESHOLD, 2**26)
