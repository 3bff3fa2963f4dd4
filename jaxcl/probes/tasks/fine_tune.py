"""The settings of fine-tuning, the one task that needs the checkpoint and the training loop."""

from typing import Annotated, Any, Literal

from pydantic import Field

from jaxcl.probes.tasks.base import Task


class FineTuning(Task):
    kind: Literal["fine_tune"]
    label_share: Annotated[float, Field(gt=0, le=1)] = 0.1
    overrides: dict[str, Any] = Field(default_factory=dict)  # For its run, by dotted key.
