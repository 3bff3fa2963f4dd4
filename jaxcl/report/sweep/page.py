"""The report of a sweep."""

from collections.abc import Mapping
from typing import Any

from etils import epath

from jaxcl.report import drawing
from jaxcl.report.drawing import data_url
from jaxcl.report.page import Section, write_page
from jaxcl.report.sweep.figures import comparison, loss_curves
from jaxcl.report.sweep.tables import by_task, sweep_findings, sweep_table


def write(root: epath.Path, summary: Mapping[str, Any]) -> epath.Path:
    sections = [Section("Runs", sweep_findings(summary))]
    with drawing.style():
        for task, rows in by_task(summary).items():
            sections.append(
                Section(task, table=sweep_table(rows), picture=data_url(comparison(rows)))
            )
        if summary["table"]:
            text = "One line a run; the seeds of a variant share a colour."
            sections.append(
                Section("Training", [text], picture=data_url(loss_curves(root, summary)))
            )
    return write_page(root, f"jaxcl sweep: {root.name}", summary["description"], sections)
