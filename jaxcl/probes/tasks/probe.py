"""The linear and kNN probes, on another column or data set."""

from typing import Any, Literal

from jaxcl.features import Features
from jaxcl.probes.evaluate import headline_scores, probe_features
from jaxcl.probes.settings import ProbeSettings
from jaxcl.probes.tasks.base import Task


class Probe(Task):
    kind: Literal["probe"]

    def score(self, features: Features, label: str, settings: ProbeSettings) -> dict[str, Any]:
        results = probe_features(features, settings.replace(label=label))
        kept = {key: results[key] for key in ("evaluation", "recommended")}
        return {"scores": headline_scores(results), **kept}
