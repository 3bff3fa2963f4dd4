"""Shows by simulation that an audit's intervals cover, and its findings are neither idle nor blind.

    python -m benchmarks.calibration [--trials 200] [--sizes 10 100 1000 10000]

Examples are points around their cell's centre. Each seed moves every centre, and every example,
a little in its own way. A planted harm moves cell 0 onto the other class.
"""

import argparse
import functools
import json
from collections.abc import Iterator

import numpy as np

from jaxcl.harms.cells import Cells
from jaxcl.harms.comparison import Comparison
from jaxcl.harms.description import describe
from jaxcl.harms.matrices import Audit
from jaxcl.harms.representation import Directions
from jaxcl.harms.settings import AuditSettings
from jaxcl.harms.sides import Skew

WAYS = ("study", "stored", "one encoder")
WIDTH, SEEDS = 16, 3
_SPREAD, _SEED_SHIFT, _SEED_NOISE = 0.7, 0.01, 0.2  # A probe errs on about one example in six.
_CLASSES = np.eye(WIDTH)[:2] + np.eye(WIDTH)[2]
_ATTRIBUTES = np.outer([0.5, -0.5], np.eye(WIDTH)[3])


def simulate(way: str, size: int, seed: int, *, planted: bool, allocation: bool = True) -> Audit:
    """Audits four cells, two classes by two groups. Two have `size` rows, and the rest more."""
    rng = np.random.default_rng([seed, size])
    codes = np.repeat(np.arange(4), [size, size, 2 * size, max(size, 100)])
    cells = Cells.of([codes // 2, codes % 2], [["a", "b"], ["x", "y"]], 10, seed)
    centres = (_CLASSES[:, None] + _ATTRIBUTES[None]).reshape(4, WIDTH)
    examples = _SPREAD * rng.normal(size=(len(codes), WIDTH))
    settings = AuditSettings(seed=seed, allocation=allocation)

    def encoder(harmed: bool, shift: float = _SEED_SHIFT) -> dict[str, Directions]:
        own = centres + shift * rng.normal(size=centres.shape)
        own[0] += harmed * (centres[2] - centres[0])
        noise = _SEED_NOISE * rng.normal(size=examples.shape)
        return {"pre": Directions(own[codes] + examples + noise)}

    if way == "one encoder":
        return describe(encoder(planted, shift=0), cells, settings, maps=False)
    skews = [Skew("", [encoder(planted) for _ in range(SEEDS)])]
    if way == "study":  # Each of two cells is rare in turn, at a known share.
        shares = np.where(np.eye(4), 0.01, 1)
        other = [encoder(False) for _ in range(SEEDS)]
        skews = [Skew("0", skews[0].encoders, shares[0]), Skew("2", other, shares[2])]
    balanced = [encoder(False) for _ in range(SEEDS)]
    return Comparison(balanced, skews, cells, settings).audit(maps=False)


def covers(audit: Audit) -> Iterator[tuple[str, np.ndarray]]:
    """Tells which intervals hold the truth, for data with nothing planted."""
    truths = {"rh": 1, "relative_rh": 1, "attribute_pull": 1, "allocation": 0, "recall_gap": 0}
    for measure, matrix in audit.matrices["pre"].items():
        if measure in truths or measure == "distance":
            truth = truths[measure] if measure in truths else _true_distances()
            _, low, high = matrix.bounds
            yield measure, ((low <= truth) & (truth <= high))[np.isfinite(low)]


@functools.cache
def _true_distances() -> np.ndarray:
    centres = (_CLASSES[:, None] + _ATTRIBUTES[None]).reshape(4, WIDTH)
    noise = np.hypot(_SPREAD, _SEED_NOISE) * np.random.default_rng(0).normal(size=(10**6, WIDTH))
    rows = np.arange(len(noise))
    means = [
        np.mean([Directions(c + s * noise)[rows].mean(0) for s in (1, -1)], 0) for c in centres
    ]
    return 1 - np.array(means) @ np.array(means).T


def calibrate(way: str, size: int, trials: int, *, allocation: bool = True) -> dict[str, float]:
    """Gives each measure's coverage, and the shares of audits with a finding."""
    run = functools.partial(simulate, way, size, allocation=allocation)
    idle = [run(seed, planted=False) for seed in range(trials)]
    harmed = [run(trials + seed, planted=True) for seed in range(max(trials // 5, 10))]
    hits: dict[str, list[bool]] = {}
    for measure, inside in (found for audit in idle for found in covers(audit)):
        hits.setdefault(measure, []).extend(inside)
    return {measure: float(np.mean(inside)) for measure, inside in hits.items()} | {
        "false alarms": float(np.mean([audit.summary["findings"] > 0 for audit in idle])),
        "found": float(np.mean([audit.summary["findings"] > 0 for audit in harmed])),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 100, 1000, 10_000])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    options = parser.parse_args()
    for size in options.sizes:
        for way in options.ways:
            found = {name: round(x, 3) for name, x in calibrate(way, size, options.trials).items()}
            print(json.dumps({"way": way, "size": size, **found}), flush=True)
