"""Checks the papers' theory against training."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jaxcl.pipeline.report import write_report
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.logs import logger
from jaxcl.storage import formats
from jaxcl.storage.compilation import cache_compilations
from jaxcl.storage.files import PathLike, as_path, write_json
from jaxcl.storage.workdirs import check_free_for, record_of
from jaxcl.theory import cases, limit_of_blocks, nonlinear, simulate_blocks

_FIRST_BLOCKS = (4, 16, 32, 64, 256)


def check_theory(workdir: PathLike, *, seed: int = 0) -> dict[str, Any]:
    """Trains the head's and the block models. Writes report.html, and returns theory.json."""
    root = as_path(workdir)
    check_free_for("theory", root)
    if seed < 0:
        raise JaxclError(f"the seed cannot be {seed}: it should be 0 or more")
    cache_compilations()
    with ThreadPoolExecutor() as pool:  # Each model is too small to use a second core.
        linear = pool.map(functools.partial(cases.examine, seed=seed), cases.CASES.values())
        kept = pool.map(functools.partial(nonlinear.train, seed=seed), nonlinear.LOSSES)
        results = {
            "seed": seed,
            "linear": dict(zip(cases.CASES, linear, strict=True)),
            "nonlinear": dict(zip(nonlinear.LOSSES, kept, strict=True)),
            "blocks": [_blocks((size, 256, 256), seed) for size in _FIRST_BLOCKS],
        }
    results = formats.stamp("theory", results)
    write_json(record_of("theory", root), results)
    logger.info(f"Report: {write_report(root)}")
    return results


def _blocks(sizes: tuple[int, ...], seed: int) -> dict[str, Any]:
    found = {"simulated": simulate_blocks(sizes, seed=seed), "limit": limit_of_blocks(sizes)}
    return {"sizes": list(sizes)} | {k: x[(0, 0, 1), (1, 2, 2)].tolist() for k, x in found.items()}
