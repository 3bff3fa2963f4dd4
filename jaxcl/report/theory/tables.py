"""The results of `jaxcl theory` as rows of text."""

from collections.abc import Mapping
from typing import Any

from jaxcl.report.tables import Table, estimate


def theory_tables(results: Mapping[str, Any]) -> tuple[Table, Table, Table, Table]:
    cases = results["linear"].items()
    weights = [[name, f"{case['largest_error']:.4f}"] for name, case in cases]
    probes = [
        [name, str(probe["feature"] + 1), f"{probe['indicator']:+.2f}"]
        + [
            estimate(probe[k]["value"], probe[k]["interval"][1])
            for k in ("pre", "post", "pre_less_post")
        ]
        for name, case in cases
        for probe in case["probes"]
    ]
    kept = [
        [loss, *(f"{run[layer][point][1]:.3f}" for point in (0, -1) for layer in ("pre", "post"))]
        for loss, run in results["nonlinear"].items()
    ]
    blocks = [
        [
            str(row["sizes"][0]),
            *(", ".join(f"{x:.3f}" for x in row[k]) for k in ("simulated", "limit")),
        ]
        for row in results["blocks"]
    ]
    return (
        [["case", "largest gap between trained and predicted weights"], *weights],
        [["case", "feature", "indicator", "pre", "post", "pre less post"], *probes],
        [
            ["non-linear loss", "pre at first", "post at first", "pre at last", "post at last"],
            *kept,
        ],
        [["nodes in block 1", "simulated cos 12, 13, 23", "in the limit"], *blocks],
    )
