"""The `train`, `checkpoint`, `log` and `sweep` sections of a config."""

from typing import Annotated, Any, Literal

from pydantic import Field

from jaxcl.runtime.precision import Precision
from jaxcl.runtime.settings import INCIDENTAL, Count, Items, NonNegative, Positive, Seed, Settings


class TrainSettings(Settings):
    batch_size: Annotated[int, Field(ge=2)] = 256
    epochs: Count = 10
    steps: Count | None = None
    warmup_epochs: NonNegative = 1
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


class Published(Settings):
    """A figure from a paper, to show beside ours for the variants that match `where`."""

    value: float
    source: str
    where: dict[str, Any] = Field(default_factory=dict)
    task: str = ""
    layer: str = "pre"
    measure: str = "linear"


class SweepSettings(Settings):
    seeds: Items[Seed] = ()  # By default, only the config's `seed`.
    grid: dict[str, Annotated[Items[Any], Field(min_length=1)]] = Field(default_factory=dict)
    published: Items[Published] = ()
