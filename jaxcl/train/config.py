"""The part of an experiment that training reads."""

import os
from collections.abc import Sequence
from typing import Annotated, Any

from jax.sharding import Mesh
from pydantic import SerializeAsAny

from jaxcl.augment import OverlaySettings, ViewGroups
from jaxcl.data import DataSettings
from jaxcl.data.sampling import SamplingSettings
from jaxcl.features import FeatureSettings
from jaxcl.methods import Method
from jaxcl.methods.model import ModelSpec
from jaxcl.methods.simclr import SimCLR
from jaxcl.models import ModelSettings
from jaxcl.models.kernels import KernelSettings
from jaxcl.probes import ProbeSettings
from jaxcl.runtime.devices import DeviceSettings, first_device
from jaxcl.runtime.precision import Precision, choose_precision
from jaxcl.runtime.settings import INCIDENTAL, Items, Seed, Settings
from jaxcl.train.optimizers import OptimizerSettings
from jaxcl.train.schedules import Schedule
from jaxcl.train.settings import CheckpointSettings, LogSettings, TrainSettings
from jaxcl.train.state import StepConfig

PART_KEYS = ("method.name", "model.encoder", "optimizer.name")


def file_names(parts: str | Sequence[str]) -> str | tuple[str, ...]:
    """A user's file is the same wherever it lies."""
    return (
        os.path.basename(parts) if isinstance(parts, str) else tuple(map(os.path.basename, parts))
    )


class TrainConfig(Settings):
    seed: Seed = 0
    data: DataSettings = DataSettings()
    sampling: SamplingSettings = SamplingSettings()
    views: ViewGroups = ViewGroups()
    overlay: OverlaySettings = OverlaySettings()
    model: ModelSettings = ModelSettings()
    method: SerializeAsAny[Method] = SimCLR(name="simclr")
    optimizer: OptimizerSettings = OptimizerSettings()
    schedules: Items[Schedule] = ()
    train: TrainSettings = TrainSettings()
    checkpoint: Annotated[CheckpointSettings, INCIDENTAL] = CheckpointSettings()
    log: Annotated[LogSettings, INCIDENTAL] = LogSettings()
    devices: Annotated[DeviceSettings, INCIDENTAL] = DeviceSettings()
    kernels: Annotated[KernelSettings, INCIDENTAL] = KernelSettings()
    features: Annotated[FeatureSettings, INCIDENTAL] = FeatureSettings()
    probe: Annotated[ProbeSettings, INCIDENTAL] = ProbeSettings()

    @property
    def is_text(self) -> bool:
        return self.model.encoder == "bert" or self.data.tokenizer is not None

    def model_spec(self, num_classes: int, num_examples: int) -> ModelSpec:
        side, channels = self.data.side, self.data.channels or 3
        return ModelSpec(
            method=self.method,
            # A path must not cause a compilation.
            model=self.model.for_images(side, channels).replace(weights=None),
            overlay=self.overlay,
            image_size=side,
            channels=channels,
            max_tokens=self.data.max_tokens if self.is_text else None,
            num_classes=num_classes,
            num_examples=num_examples,
        )

    def precision_on(self, mesh: Mesh) -> Precision:
        return choose_precision(self.train.precision, first_device(mesh))

    def step_config(
        self,
        spec: ModelSpec,
        total_steps: int,
        steps_per_epoch: int,
        warmup_steps: int = 0,
        mesh: Mesh | None = None,
    ) -> StepConfig:
        return StepConfig(
            spec=spec,
            views=self.views,
            optimizer=self.optimizer,
            kernels=self.kernels.on(first_device(mesh)) if mesh else self.kernels,
            schedules=self.schedules,
            seed=self.seed,
            total_steps=total_steps,
            warmup_steps=warmup_steps,
            steps_per_epoch=steps_per_epoch,
        )

    def parts(self) -> dict[str, str | tuple[str, ...]]:
        """Gives the settings that may name users' files."""
        keys = [*PART_KEYS, *(f"views.{name}.extra" for name, _ in self.views)]
        return {key: self.value_at(key) for key in keys}

    def identity(self) -> dict[str, Any]:
        flat = super().identity() | {key: file_names(part) for key, part in self.parts().items()}
        if self.train.steps:
            del flat["train.epochs"]
        return flat

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
