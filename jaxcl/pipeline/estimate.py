"""What a training step would need on a GPU, worked out with no GPU and no data."""

import collections
import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxcl import roofline
from jaxcl.config.loader import ConfigLike, Overrides, load_config
from jaxcl.data.feed import RESIDENT_SHARE
from jaxcl.pipeline.lowering import lower_step
from jaxcl.pipeline.models import with_weights_settings
from jaxcl.runtime.devices import AXIS
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.logs import logger
from jaxcl.storage.files import PathLike, as_path, write_bytes
from jaxcl.train import input_spec
from jaxcl.train.plan import check_batch

_BATCH_TOLERANCE = 0.03


def estimate(
    config: ConfigLike,
    on: str = "h100",
    overrides: Overrides | None = None,
    *,
    largest_batch: bool = False,
    hlo: PathLike | None = None,
) -> dict[str, Any]:
    """Compiles the training step for GPUs, and models one card's memory and least time.

    Args:
      config: as for `run`.
      on: h100, h200, a100 or t4; `h100x8` means eight of them.
      overrides: new values by dotted key.
      largest_batch: whether to search for the largest batch that fits, which compiles a few more.
      hlo: a file in which to keep the compiled program, as text.
    """
    card, count = roofline.find_cards(on)
    experiment = input_spec.with_defaults(with_weights_settings(load_config(config, overrides)))
    if hlo and as_path(hlo).exists() and not _holds_program(hlo):
        raise JaxclError(f"{hlo} holds something else: choose another --hlo")
    mesh = Mesh(np.array(roofline.absent_devices(card, count)), (AXIS,))
    check_batch(experiment, mesh)

    @functools.cache
    def compile_for(batch_size: int) -> jax.stages.Compiled:
        logger.info(f"Compiling a batch of {batch_size:,} for {count} × {card.name}")
        resized = experiment.replace(train=experiment.train.replace(batch_size=batch_size))
        return roofline.compile_without_card(lambda: lower_step(resized, mesh))

    batch_size = experiment.train.batch_size
    text = compile_for(batch_size).as_text() or ""
    if hlo:
        write_bytes(as_path(hlo), text.encode())
    launches, memory = roofline.launches_of(text, card), _memory(compile_for(batch_size))
    limit = int(card.memory_bytes * float(os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION", 0.75)))
    by_scope = collections.defaultdict(list)
    for launch in launches:
        by_scope[roofline.scope_of(launch.path)].append(launch)
    scopes = {scope: _totals(some) for scope, some in by_scope.items()}
    results = {
        "card": card.name,
        "cards": count,
        "batch_size": batch_size,
        "precision": experiment.precision_on(mesh),
        "fits": memory["total"] <= limit,
        "memory": memory | {"limit": limit},
        # Up to this much, a training set would be put on the card as well.
        "resident_data_bytes": {"auto": int(RESIDENT_SHARE * limit), "device": limit, "stream": 0}[
            experiment.data.placement
        ],
        "step": _totals(launches),
        "scopes": dict(sorted(scopes.items(), key=lambda item: -item[1]["seconds"])),
        "collectives": sum(launch.is_collective for launch in launches),
    }
    if largest_batch:
        unit = count * math.lcm(8, experiment.model.batch_norm_group or 1)
        results["largest_batch"] = find_largest_batch(
            lambda size: _memory(compile_for(size))["total"] / limit, batch_size, unit
        )
    return results


def find_largest_batch(share_of_memory: Callable[[int], float], first: int, unit: int) -> int:
    """Gives the largest multiple of `unit` that fits, to within 3%, or 0 if none does."""
    shares, fitting, too_large = {0: 0.0}, 0, math.inf
    size = math.ceil(first / unit) * unit
    while True:
        shares[size] = share_of_memory(size)
        fitting, too_large = (size, too_large) if shares[size] <= 1 else (fitting, size)
        margin = unit * max(1, int(_BATCH_TOLERANCE * fitting / unit))
        if too_large - fitting <= margin:
            return fitting
        # Memory is nearly a line in the batch size, so follow the last two points.
        before = list(shares)[-2]
        slope = (shares[size] - shares[before]) / (size - before)
        guess = size + (1 - shares[size]) / slope if slope > 0 else math.inf
        if not fitting <= guess < too_large:
            guess = min((fitting + too_large) / 2, 4 * size)
        size = int(min(max(guess // unit * unit, fitting + margin), too_large - unit))


def _holds_program(path: PathLike) -> bool:
    with as_path(path).open("rb") as file:
        return file.read(9) in (b"HloModule", b"")


def _memory(compiled: jax.stages.Compiled) -> dict[str, int]:
    sizes: Any = compiled.memory_analysis()
    state = sizes.output_size_in_bytes
    parts = {
        "state": state,
        "batch": sizes.argument_size_in_bytes - sizes.alias_size_in_bytes,
        "scratch": sizes.temp_size_in_bytes,
    }
    return parts | {"total": sum(parts.values())}


def _totals(launches: Sequence[roofline.Launch]) -> dict[str, float]:
    sums = {name: sum(getattr(k, name) for k in launches) for name in ("bytes", "flops", "seconds")}
    return {"kernels": len(launches), **sums}
