"""What all tasks share."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from jaxcl.data.labels import find_column
from jaxcl.data.splits import is_labelled
from jaxcl.features import Features
from jaxcl.probes.settings import ProbeSettings
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.settings import Settings

type Columns = Mapping[str, Mapping[str, np.ndarray]]  # By split, then by name.
# By layer, then by measure: a `value`, and a 95% `interval` where it is a mean over draws.
type Scores = dict[str, dict[str, dict[str, Any]]]


def _from_source(data: Any) -> Any:
    return {"source": data} if isinstance(data, str) else data


class Task(Settings):
    kind: str
    name: Annotated[str, Field(pattern=r"^\w[\w .-]*$")] | None = None
    label: str | None = None
    # Another source, or the `data` settings of one; by default, the data pretrained on.
    data: Annotated[dict[str, Any] | None, BeforeValidator(_from_source)] = None
    is_accuracy: ClassVar[bool] = True

    @property
    def title(self) -> str:
        return self.name or self.kind

    def check(self, columns: Columns, usual_label: str) -> str:
        """Refuses data that the task cannot use, before any training. Gives the label column."""
        label = find_column(
            f"label of task {self.title}", self.label or usual_label, columns["train"]
        )
        if not is_labelled(columns["train"][label]):
            raise JaxclError(f"task {self.title}: column {label!r} has fewer than two classes")
        return label

    def score(self, features: Features, label: str, settings: ProbeSettings) -> dict[str, Any]:
        """Gives `scores`, and anything else that the report should show."""
        raise NotImplementedError
