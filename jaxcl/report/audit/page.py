"""The report of an audit, or of a controlled study."""

from collections.abc import Iterator

from etils import epath

from jaxcl.report import drawing
from jaxcl.report.audit import figures, tables
from jaxcl.report.audit.tables import Summary
from jaxcl.report.drawing import data_url
from jaxcl.report.page import Section, write_page

_PAIRS = 20
_MEANINGS = {
    "rh": (
        "Representation harm (RH)",
        "The mean cosine distance from the row's cell to the column's under the skewed encoders, "
        "over that under the balanced ones. Below 1, the row moved toward the column.",
    ),
    "relative_rh": (
        "RH with the overall scale removed",
        "The same, with each side's distances divided by their mean over all pairs of cells.",
    ),
    "allocation": (
        "Allocation",
        "How much more often, in points, a probe fitted to balanced labels takes the row's cell "
        "for the column's class when the encoder is skewed.",
    ),
    "attribute_pull": (
        "Attribute pull",
        "The distance between the row's class and the column's within the row's group, over that "
        "within the most common group. Below 1, the two classes are closer for the row's group.",
    ),
    "recall_gap": (
        "Recall gaps",
        "The probe's recall for the row's cell, less that for its class in the most common group.",
    ),
    "errors": ("Where errors go", "The % of the row's cell that a probe takes for each class."),
    "neighbours": ("Where neighbours lie", "The % of the row's nearest neighbours in each cell."),
    "distance": ("Distances", "The mean cosine distance between two different examples."),
}


def write(root: epath.Path, summary: Summary) -> epath.Path:
    with drawing.style():
        sections = [*_findings(summary), *_matrices(summary), *_pictures(summary)]
    return write_page(root, f"jaxcl audit: {root.name}", summary["description"], sections)


def _findings(summary: Summary) -> Iterator[Section]:
    table = tables.pair_table(summary, _PAIRS) if summary["pairs"] else None
    yield Section("Worst pairs", tables.verdict(summary), table)
    yield Section("What was compared", tables.method_notes(summary))
    if any(summary.get("null", {}).values()):
        text = "The widest range between two balanced encoders, which differ only in their seed."
        yield Section("What seeds alone do", [text], tables.null_table(summary))
    if summary.get("recall_lost"):
        text = "The recall that the rare cells lose to the skewed encoder alone, in each layer."
        yield Section("The cost to the rare cells", [text], tables.recall_table(summary))
    if summary.get("remedies"):
        text = (
            "In points. Recall is the rare cells', and accuracy is the mean recall of all cells. "
            "The share removed is given only where the interval of the harm itself excludes zero."
        )
        yield Section("Remedies", [text], tables.remedy_table(summary))


def _matrices(summary: Summary) -> Iterator[Section]:
    layers = summary["layers"]
    for measure, (title, meaning) in _MEANINGS.items():
        shown = {layer: found[measure] for layer, found in layers.items() if measure in found}
        if not shown:
            continue
        first = next(iter(shown.values()))
        text = [meaning]
        if first["whole_shape"] != [len(first["rows"]), len(first["columns"])]:
            rows, columns = first["whole_shape"]
            text.append(f"These are the worst of {rows:,} × {columns:,}; matrices.npz holds all.")
        if any(any(row) for found in shown.values() for row in found["stands_out"]):
            text.append("A star marks what stands out.")
        yield Section(title, text, picture=data_url(figures.heat_maps(measure, shown)))


def _pictures(summary: Summary) -> Iterator[Section]:
    if summary.get("mediation"):
        text = (
            "For each rare cell, the class that it goes to most when everything is skewed. The "
            "first bar is the natural indirect effect, and the second is the reverse natural "
            "direct effect, negated. They add up to the total effect."
        )
        picture = data_url(figures.mediation(summary["mediation"]))
        yield Section("The encoder, or the labels?", [text], picture=picture)
    if summary["maps"]:
        text = "t-SNE of the cells nearest the marked one. Distances between clusters mean little."
        yield Section("Maps", [text], picture=data_url(figures.maps(summary["maps"])))
