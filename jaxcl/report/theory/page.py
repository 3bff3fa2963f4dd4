"""The report of `jaxcl theory`."""

from collections.abc import Mapping
from typing import Any

from etils import epath

from jaxcl.report import drawing
from jaxcl.report.drawing import data_url
from jaxcl.report.page import Section, write_page
from jaxcl.report.theory.figures import block_cosines, ignored_feature, linear_weights, probe_gaps
from jaxcl.report.theory.tables import theory_tables


def write(root: epath.Path, results: Mapping[str, Any]) -> epath.Path:
    weights, probes, kept, blocks = theory_tables(results)
    with drawing.style():
        sections = [
            Section(
                "Weights in the linear model",
                [
                    "A feature's weight is gamma before the head and gamma² after it, so the layer "
                    "before the head weights features more equally. The last feature of each case "
                    "does not fit in the network's width."
                ],
                weights,
                data_url(linear_weights(results["linear"])),
            ),
            Section(
                "Probes with few labels",
                [
                    "Each task is decided by one feature. Where the indicator is below 0, pre "
                    "should need fewer labels. Accuracies are in %, with 95% intervals over draws."
                ],
                probes,
                data_url(probe_gaps(results["linear"])),
            ),
            Section(
                "A feature that survives only before the head",
                ["In the non-linear model, the weight of the feature that the loss ignores."],
                kept,
                data_url(ignored_feature(results["nonlinear"])),
            ),
            Section(
                "A rare block merges with its neighbour",
                [
                    "Blocks 2 and 3 have 256 nodes. Block 1 is linked to block 2 with chance 0.4, "
                    "and each block to itself with chance 0.95. As 1 shrinks, it turns toward 2."
                ],
                blocks,
                data_url(block_cosines(results["blocks"])),
            ),
        ]
    lead = f"Xue et al. and Maity et al. (2024) beside trained models, seed {results['seed']}."
    return write_page(root, "Heads and rare groups in theory", lead, sections)
