"""Running independent jobs on this machine's cores or on a Dask cluster."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from forensic_core import progress
from forensic_core.errors import UserError, flags, using_flags

Item = TypeVar("Item")
Result = TypeVar("Result")
CONNECT_SECONDS = 10

_on_cluster: ContextVar[bool] = ContextVar("on_cluster", default=False)


def fan_out(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int = -1
) -> Iterator[Result]:
    """`map(function, items)`, in order and lazily, by `workers` processes (-1: one a core).

    On a cluster, `function` must find its files at the same absolute paths as here.
    """
    if not _on_cluster.get() and (workers == 1 or (isinstance(items, Sized) and len(items) < 2)):
        yield from map(function, items)
        return

    from joblib import Parallel, delayed
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    # joblib replaces a worker that has grown, as by loading a network, and warns. No job is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
    parallel = Parallel(
        -1 if _on_cluster.get() else workers,
        return_as="generator",
        initializer=_exit_with_parent,
        initargs=(os.getpid(),),
    )
    known = flags()
    results = parallel(delayed(_job)(function, item, known) for item in items)
    try:
        for result in results:  # noqa: UP028 (`yield from` would close it outside the filter)
            yield result
    except TerminatedWorkerError as error:
        raise UserError(
            "A worker process was killed, most likely for lack of memory. "
            "Set LOKY_MAX_CPU_COUNT=1 to run fewer at once."
        ) from error
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib warns of cancelled jobs
            results.close()


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], description: str
) -> list[Result]:
    """`function` of each item, with progress, on a thread a core. It should release the GIL."""
    from joblib import Parallel, delayed

    threads = Parallel(n_jobs=-1, require="sharedmem", return_as="generator")
    return list(progress.track(threads(map(delayed(function), items)), description, len(items)))


def stop_workers() -> None:
    """End this machine's worker processes, to free their memory. `fan_out` starts new ones."""
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor(reuse=True).shutdown()


def _exit_with_parent(parent: int) -> None:
    """End this worker when its parent ends. joblib cannot, if the parent is killed outright."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan's parent id does not change
        threading.Thread(target=watch, daemon=True).start()


def _job(function: Callable[[Item], Result], item: Item, known: Mapping[str, str]) -> Result:
    with using_flags(known):  # so that a worker's errors name the command's options
        return function(item)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send every `fan_out` inside to the Dask scheduler at `address`; with None, stay local."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise UserError(
            "A cluster needs Dask: install Telltrace with its `cluster` extra."
        ) from error
    from joblib import parallel_config

    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address}. Give the address that "
            "`dask scheduler` prints, such as tcp://127.0.0.1:8786."
        ) from error
    token = _on_cluster.set(True)
    try:
        # A queueing system may take long to start the first worker.
        with client, parallel_config("dask", wait_for_workers_timeout=24 * 3600):
            yield
    finally:
        _on_cluster.reset(token)
