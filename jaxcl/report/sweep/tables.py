"""The results of a sweep as rows of text."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxcl.report.tables import Table, as_text, estimate

type Row = Mapping[str, Any]


def variant_name(variant: Mapping[str, Any]) -> str:
    settings = [f"{key.rpartition('.')[2]}={value}" for key, value in variant.items()]
    return ", ".join(settings) or "base"


def by_task(summary: Mapping[str, Any]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in summary["table"]:
        groups.setdefault(row["task"] or "Probes", []).append(row)
    return groups


def sweep_table(rows: Sequence[Row]) -> Table:
    """Gives one task's table: a line for each variant and layer, a column for each measure."""
    measures = list(dict.fromkeys(row["measure"] for row in rows))
    cited = list(dict.fromkeys(row["measure"] for row in rows if row["published"] is not None))
    lines: dict[tuple[str, str], dict[str, str]] = {}
    for row in rows:
        line = lines.setdefault((variant_name(row["variant"]), row["layer"]), {})
        line["seeds"] = str(row["seeds"])
        line[row["measure"]] = estimate(row["mean"], row["high"], row["is_accuracy"])
        if row["published"] is not None:
            line[f"published {row['measure']}"] = estimate(
                row["published"], None, row["is_accuracy"]
            )
    columns = ["seeds", *measures, *(f"published {measure}" for measure in cited)]
    body = [[*key, *(line.get(column, "") for column in columns)] for key, line in lines.items()]
    return [["variant", "layer", *columns], *body]


def sweep_findings(summary: Mapping[str, Any]) -> list[str]:
    runs, table = summary["runs"], summary["table"]
    count = {s: sum(run["status"] == s for run in runs) for s in ("finished", "failed", "waiting")}
    lines = [
        f"Of {len(runs)} runs: {', '.join(f'{n} {status}' for status, n in count.items() if n)}.",
        "Accuracies are in %. Each figure is the mean over seeds ± its 95% interval.",
    ]
    if tuned := [row for row in table if (row["task"], row["measure"]) == ("", "validation")]:
        best = max(tuned, key=lambda row: row["mean"])
        name, accuracy = variant_name(best["variant"]), estimate(best["mean"], best["high"])
        lines.append(f"Highest validation accuracy: {name}, {best['layer']}, at {accuracy}.")
    if sources := dict.fromkeys(row["published_in"] for row in table if row["published_in"]):
        lines.append(f"Published figures: {'; '.join(sources)}.")
    return lines + [f"Failed: {run['name']}: {run['error']}" for run in runs if "error" in run]


def sweep_summary(summary: Mapping[str, Any]) -> str:
    tables = [f"{task}\n{as_text(sweep_table(rows))}" for task, rows in by_task(summary).items()]
    parts = [summary["description"], *tables, "\n".join(sweep_findings(summary))]
    return "\n\n".join(part for part in parts if part)
