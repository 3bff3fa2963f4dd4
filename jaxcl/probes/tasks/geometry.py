"""The shape of each layer's features."""

from typing import Any, ClassVar, Literal

import numpy as np

from jaxcl.data.labels import find_column
from jaxcl.data.splits import evaluation_split
from jaxcl.data.subsets import spread_rows
from jaxcl.features import Features
from jaxcl.probes import diagnostics
from jaxcl.probes.settings import ProbeSettings
from jaxcl.probes.tasks.base import Columns, Task


class Diagnostics(Task):
    kind: Literal["diagnostics"]
    subclass: str | None = None
    is_accuracy: ClassVar[bool] = False

    def check(self, columns: Columns, usual_label: str) -> str:
        if self.label is None and self.subclass is None:
            return usual_label  # Without labels, the measures that need them are left out.
        if self.subclass is not None:
            find_column(f"subclass of task {self.title}", self.subclass, columns["train"])
        return super().check(columns, usual_label)

    def score(self, features: Features, label: str, settings: ProbeSettings) -> dict[str, Any]:
        labels = {
            name: s.columns[label] for name, s in features.splits.items() if label in s.columns
        }
        name = evaluation_split(labels) or "train"
        split, pairs = features.splits[name], features.splits["train"].pairs
        rows = spread_rows(len(split), diagnostics.SAMPLE)
        classes = labels[name][rows] if labels else np.full(len(rows), -1)
        scores, spectra = {}, {}
        for layer in features.layers:
            sample = np.asarray(split.layers[layer][rows], np.float64)
            values = diagnostics.singular_values(sample)
            found = {
                "effective rank": diagnostics.effective_rank(values),
                "uniformity": diagnostics.uniformity(sample),
            }
            if layer in pairs:
                found["alignment"] = diagnostics.alignment(*pairs[layer])
            if (classes >= 0).any():
                found["variance within classes"] = diagnostics.variance_kept(sample, classes)
            if self.subclass is not None:
                finer = split.columns[find_column("subclass", self.subclass, split.columns)][rows]
                found["of that, within subclasses"] = diagnostics.variance_kept(
                    sample, finer, classes
                )
            scores[layer] = {measure: {"value": value} for measure, value in found.items()}
            spectra[layer] = (values / (values[0] or 1)).tolist()
        return {"scores": scores, "spectra": spectra, "split": name}
