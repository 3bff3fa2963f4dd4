"""Threads for reading and decoding, both of which release the interpreter's lock."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from jaxcl.data.settings import DataSettings
from jaxcl.storage.files import is_remote

_REMOTE_WORKERS = 64  # Each mostly waits for the network.
_BATCHES_AHEAD = 2


def worker_pool(settings: DataSettings) -> ThreadPoolExecutor:
    remote = is_remote(settings.source) or is_remote(settings.tfds_dir or "")
    cores = usable_cores()
    return _pool(settings.workers or (max(cores, _REMOTE_WORKERS) if remote else cores))


def usable_cores() -> int:
    """Counts the cores that this process may run on, which under Slurm is not all of them."""
    if hasattr(os, "sched_getaffinity"):  # os.process_cpu_count needs Python 3.13.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@functools.cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="jaxcl-data")


def prefetch[Item](make: Callable[[int], Item], numbers: Sequence[int]) -> Iterator[Item]:
    """Yields `make(number)` in order, working a few ahead in the background.

    Grain only maps and prefetches here: its own shuffling would change with the host count.
    """
    import grain

    options = grain.ReadOptions(num_threads=_BATCHES_AHEAD, prefetch_buffer_size=_BATCHES_AHEAD)
    yield from grain.MapDataset.source(numbers).map(make).to_iter_dataset(options)
