"""Threads for reading and decoding, both of which release the interpreter's lock."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

from jaxcl.data.settings import DataSettings
from jaxcl.runtime.files import is_remote

_REMOTE_WORKERS = 64  # Each mostly waits for the network.


def worker_pool(settings: DataSettings) -> ThreadPoolExecutor:
    remote = is_remote(settings.source) or is_remote(settings.tfds_dir or "")
    cores = os.cpu_count() or 1
    return _pool(settings.workers or (max(cores, _REMOTE_WORKERS) if remote else cores))


@functools.cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="jaxcl-data")
