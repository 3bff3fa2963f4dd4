"""Views a second, with nothing else running."""

import itertools
from collections.abc import Iterator
from typing import Any

from benchmarks import workloads
from benchmarks.workloads import Workload


def _rate(batches: Iterator[Any], workload: Workload) -> dict[str, float]:
    seconds = workloads.time_windows(lambda: list(itertools.islice(batches, workload.window)))
    speeds = workloads.speeds(seconds, workload.window, workload.batch_size)
    return {"rate": 2 * speeds["images_per_second"]}


def ours(workload: Workload) -> dict[str, float]:
    import jax
    import numpy as np

    import jaxcl
    from benchmarks.ours import settings
    from jaxcl.augment import row_keys, views_of
    from jaxcl.runtime.memory import keep_freed_memory

    keep_freed_memory()
    config = jaxcl.load_config({}, settings(workload))
    images = jax.device_put(workload.images())

    @jax.jit
    def make(images: jax.Array, rows: jax.Array, step: int) -> Any:
        examples = {"image": images[rows], "aspect": np.ones(len(rows))}
        keys = row_keys(0, step, np.arange(len(rows)))
        return views_of(
            examples, keys, config.views.in_phase(0, workload.image_size, 2), config.overlay
        )[0]

    draw = np.random.default_rng(0).integers
    made = (make(images, draw(len(images), size=workload.batch_size), n) for n in itertools.count())
    return _rate(map(jax.block_until_ready, made), workload)


def with_kornia(workload: Workload) -> dict[str, float]:
    from benchmarks import peer_torch

    return _rate(
        (views[0, 0, 0, 0].item() for views in peer_torch.make_batches(workload)), workload
    )


def with_lightly(workload: Workload) -> dict[str, float]:
    from benchmarks import peer_lightly

    return _rate(iter(peer_lightly.make_loader(workload)), workload)
