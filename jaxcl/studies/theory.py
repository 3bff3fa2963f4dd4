"""Checks the papers' theory against training."""

from typing import Any

from jaxcl.pipeline.reporting import write_report
from jaxcl.runtime import formats
from jaxcl.runtime.compilation import cache_compilations
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.files import PathLike, as_path, write_json
from jaxcl.runtime.messages import say
from jaxcl.runtime.workdirs import check_free_for, record_of
from jaxcl.theory import cases, limit_of_blocks, nonlinear, simulate_blocks

_FIRST_BLOCKS = (4, 16, 32, 64, 256)


def check_theory(workdir: PathLike, *, seed: int = 0) -> dict[str, Any]:
    """Trains the head's and the block models. Writes report.html, and returns theory.json."""
    root = as_path(workdir)
    check_free_for("theory", root)
    if seed < 0:
        raise JaxclError(f"the seed cannot be {seed}: it should be 0 or more")
    cache_compilations()
    results = {
        "seed": seed,
        "linear": {name: cases.examine(case, seed) for name, case in cases.CASES.items()},
        "nonlinear": {loss: nonlinear.train(loss, seed=seed) for loss in nonlinear.LOSSES},
        "blocks": [_blocks((size, 256, 256), seed) for size in _FIRST_BLOCKS],
    }
    results = formats.stamp("theory", results)
    write_json(record_of("theory", root), results)
    say(f"Report: {write_report(root)}")
    return results


def _blocks(sizes: tuple[int, ...], seed: int) -> dict[str, Any]:
    found = {"simulated": simulate_blocks(sizes, seed=seed), "limit": limit_of_blocks(sizes)}
    return {"sizes": list(sizes)} | {k: x[(0, 0, 1), (1, 2, 2)].tolist() for k, x in found.items()}
