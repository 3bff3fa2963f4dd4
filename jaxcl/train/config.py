"""The part of an experiment that training reads."""

import os
from typing import Annotated, Any

from jax.sharding import Mesh
from pydantic import SerializeAsAny

from jaxcl.augment import OverlaySettings, ViewPair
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
from jaxcl.runtime.settings import INCIDENTAL, Seed, Settings
from jaxcl.train.optimizers import OptimizerSettings
from jaxcl.train.settings import CheckpointSettings, LogSettings, TrainSettings
from jaxcl.train.state import StepConfig


class TrainConfig(Settings):
    seed: Seed = 0
    data: DataSettings = DataSettings()
    sampling: SamplingSettings = SamplingSettings()
    views: ViewPair = ViewPair()
    overlay: OverlaySettings = OverlaySettings()
    model: ModelSettings = ModelSettings()
    method: SerializeAsAny[Method] = SimCLR(name="simclr")
    optimizer: OptimizerSettings = OptimizerSettings()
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
        return ModelSpec(
            method=self.method,
            model=self.model.replace(weights=None),  # A path must not cause a compilation.
            overlay=self.overlay,
            image_size=self.data.image_size,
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
            seed=self.seed,
            total_steps=total_steps,
            warmup_steps=warmup_steps,
            steps_per_epoch=steps_per_epoch,
        )

    def parts(self) -> dict[str, str]:
        """Gives the settings that may name a user's file."""
        return {"method.name": self.method.name, "model.encoder": self.model.encoder}

    def identity(self) -> dict[str, Any]:
        flat = super().identity()
        flat |= {key: os.path.basename(part) for key, part in self.parts().items()}
        if self.train.steps:
            del flat["train.epochs"]
        return flat

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
