"""The part of an experiment that training reads."""

from typing import Any, Protocol

from jax.sharding import Mesh

from jaxcl.data import DataSettings
from jaxcl.data.sampling import SamplingSettings
from jaxcl.features import FeatureSettings
from jaxcl.methods import Method
from jaxcl.methods.model import Learner
from jaxcl.models import ModelSettings
from jaxcl.probes import ProbeSettings
from jaxcl.runtime.precision import Precision
from jaxcl.train.settings import CheckpointSettings, LogSettings, TrainSettings
from jaxcl.train.state import Recipe


class TrainConfig(Protocol):
    seed: int
    data: DataSettings
    sampling: SamplingSettings
    model: ModelSettings
    method: Method
    train: TrainSettings
    checkpoint: CheckpointSettings
    log: LogSettings
    features: FeatureSettings
    probe: ProbeSettings

    @property
    def is_text(self) -> bool: ...

    def learner(self, num_classes: int, num_examples: int) -> Learner: ...

    def precision_on(self, mesh: Mesh) -> Precision: ...

    def recipe(
        self,
        learner: Learner,
        total_steps: int,
        steps_per_epoch: int,
        warmup_steps: int,
        mesh: Mesh,
    ) -> Recipe: ...

    def as_json(self) -> dict[str, Any]: ...
