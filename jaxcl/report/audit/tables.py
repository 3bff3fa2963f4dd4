"""An audit in plain words, and as rows of text."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxcl.report.tables import Table, as_text
from jaxcl.runtime.errors import counted, listing

type Summary = Mapping[str, Any]
_SENTENCES = 5
MEASURES = {
    "relative_rh": "relative distance",
    "allocation": "allocation, points",
    "attribute_pull": "attribute pull",
    "recall_gap": "recall gap, points",
    "errors": "taken for, %",
    "neighbours": "neighbours, %",
}
RATIOS = ("rh", "relative_rh", "attribute_pull", "distance")


def figure(found: Mapping[str, Any], measure: str = "allocation") -> str:
    """Writes a value and its interval: ratios as they are, and shares in points."""
    sign = "" if measure in ("errors", "neighbours") else "+"

    def show(number: float) -> str:
        if measure in RATIOS:
            return f"{number:.3f}" if number < 100 else f"{number:.2g}"
        return f"{100 * number:{sign}z.1f}"

    low, high = found["interval"]
    return show(found["value"]) + ("" if low is None else f" ({show(low)} to {show(high)})")


def sentence(pair: Mapping[str, Any], summary: Summary) -> str:
    row, column, value, measure = (pair[key] for key in ("row", "column", "value", "measure"))
    points, size = f"{100 * abs(value):.1f}", summary.get("equal_size")
    in_group = f"in the group {pair.get('group')!r} than in {summary.get('reference')!r}"
    if measure == "relative_rh":
        words = f"{row} lies {1 - value:.1%} closer to {column}, beyond any overall shrinking"
    elif measure == "allocation" and value < 0:
        words = f"{row} is recognised {points} points less often"
    elif measure == "allocation":
        words = f"{row} is taken for {column} {points} points more often"
    elif measure == "attribute_pull":
        way = f"{abs(1 - value):.1%} {'closer together' if value < 1 else 'further apart'}"
        words = f"{pair['class']} and {column} lie {way} {in_group}"
    elif measure == "recall_gap":
        way = "less" if value < 0 else "more"
        words = f"{pair['class']} is recognised {points} points {way} often {in_group}"
    elif measure == "errors":
        words = f"{row} is taken for {column} in {value * size:.0f} of {size} cases"
    else:
        words = f"{points}% of the nearest neighbours of {row} are {column}"
    return f"In {pair['layer']}, {words}." if len(summary["layers"]) > 1 else f"{words}."


def verdict(summary: Summary) -> list[str]:
    """Leads with the worst pairs, and calls them harm only where the audit can tell."""
    count, pairs = summary["findings"], summary["pairs"]
    allowing = f"after allowing for {summary['tests']:,} comparisons"
    if summary["kind"] == "description":
        return _description(summary, allowing)
    if not summary["judged"]:
        lead = (
            "With one encoder on a side, these are differences that another seed could also make. "
            "Give two or more a side to judge them. The largest, against the balanced encoder:"
        )
    elif count:
        cases = counted(count, "case")
        lead = f"Harm stands out in {cases} {allowing}. Against the balanced encoders:"
    else:
        return [f"No harm stands out above the noise of seeds and examples, {allowing}."]
    return [lead, *(sentence(pair, summary) for pair in _once_each(pairs[: count or None]))]


def _description(summary: Summary, allowing: str) -> list[str]:
    count, lines = summary["findings"], []
    if count:
        lines.append(f"Groups differ in {counted(count, 'case')}, {allowing}.")
    elif summary["tests"]:
        lines.append(f"No difference between groups stands out {allowing}.")
    shown = [*_once_each(summary["pairs"][:count]), *_once_each(summary["confusions"])[:3]]
    cause = "This describes one encoder. It does not prove a cause: the examples may differ too."
    return [*lines, *(sentence(pair, summary) for pair in shown), cause]


def _once_each(pairs: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Keeps the first few pairs, each in the layer where it is worst."""
    worst: dict[tuple[str, ...], Mapping[str, Any]] = {}
    for pair in pairs:
        worst.setdefault((pair["row"], pair["column"], pair["measure"]), pair)
    return list(worst.values())[:_SENTENCES]


def method_notes(summary: Summary) -> list[str]:
    cells = summary["cells"]
    by = " and ".join(map(repr, [summary["label"], *summary["groups"]]))
    notes = [f"{sum(cells.values()):,} examples in {len(cells):,} cells, by {by}."]
    if summary["kind"] == "description":
        notes.append(
            f"For neighbours and errors every cell was cut to {summary['equal_size']:,} examples, "
            "since size alone would change them. A higher --min-cell leaves out the smallest cells."
        )
    else:
        seeds = summary["seeds"]
        over = "seeds and examples" if summary["judged"] else "examples, and not over seeds"
        notes.append(
            f"{seeds['skewed']} skewed and {seeds['balanced']} balanced encoders. "
            f"Intervals are 95%, over {over}."
        )
    if small := [f"{name} ({size})" for name, size in summary["too_small"].items()]:
        notes.append(f"Too small to judge: {listing(small)}.")
    return notes + summary["notes"]


def pair_table(summary: Summary, most: int) -> Table:
    rows = [
        [
            *(pair["row"], pair["column"], pair["layer"], MEASURES[pair["measure"]]),
            figure(pair, pair["measure"]),
            "yes" if pair["stands_out"] else "no",
        ]
        for pair in summary["pairs"][:most]
    ]
    table = [["cell", "against", "layer", "measure", "value (95% interval)", "stands out"], *rows]
    return table if summary.get("judged", True) else [row[:-1] for row in table]


def null_table(summary: Summary) -> Table:
    names = {"rh": "RH", "relative_rh": "relative RH", "allocation": "allocation, points"}

    def span(measure: str, low: float, high: float) -> str:
        return f"{low:.3f} to {high:.3f}" if measure in RATIOS else f"± {100 * high:.1f}"

    null = summary["null"]
    rows = [[layer, *(span(name, *ends) for name, ends in null[layer].items())] for layer in null]
    return [["layer", *(names[name] for name in next(iter(null.values())))], *rows]


def recall_table(summary: Summary) -> Table:
    lines: dict[str, dict[str, str]] = {}
    for row in summary["recall_lost"]:
        lines.setdefault(row["rare"], {})[row["layer"]] = figure(row)
    header = ["recall lost, points, when rare is", *next(iter(lines.values()))]
    return [header, *([rare, *line.values()] for rare, line in lines.items())]


def remedy_table(summary: Summary) -> Table:
    rows = [
        [
            *(row["remedy"], row["rare"], row["layer"]),
            *(figure(row[key]) for key in ("recall_lost", "recall_regained", "accuracy_change")),
            "–" if row["share_of_harm_removed"] is None else f"{row['share_of_harm_removed']:.0%}",
        ]
        for row in summary["remedies"]
    ]
    header = ["remedy", "rare", "layer", "recall still lost", "regained", "accuracy change"]
    return [[*header, "harm removed"], *rows]


def audit_summary(summary: Summary) -> str:
    tables = [pair_table(summary, 10)] if summary["pairs"] else []
    tables += [recall_table(summary)] if summary.get("recall_lost") else []
    tables += [remedy_table(summary)] if summary.get("remedies") else []
    parts = ["\n".join(verdict(summary)), *map(as_text, tables), "\n".join(method_notes(summary))]
    return "\n\n".join(parts)
