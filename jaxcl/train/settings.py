"""The `train`, `checkpoint` and `log` sections of a config."""

from typing import Annotated, Literal

from pydantic import Field

from jaxcl.runtime.precision import Precision
from jaxcl.runtime.settings import INCIDENTAL, Count, Items, NonNegative, Positive, Settings, Share


class TrainSettings(Settings):
    batch_size: Annotated[int, Field(ge=2)] = 256
    epochs: Count = 10
    steps: Count | None = None
    warmup_epochs: NonNegative = 1
    phase_ends: Items[Share] = ()  # By default, the phases are equally long.
    precision: Precision | Literal["auto"] = "auto"
    steps_per_dispatch: Annotated[Count | None, INCIDENTAL] = None


class CheckpointSettings(Settings):
    every_steps: Count | None = None
    every_minutes: Positive | None = 5
    keep: Count = 3
    lease_seconds: Positive = 60


class LogSettings(Settings):
    every_steps: Count = 20
    tensorboard: bool = True
    knn_every_epochs: Count | None = None
    profile_steps: Count | None = None
