"""What a method gives the training loop."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxcl.models import Layers, ModelSettings, Network
from jaxcl.runtime.settings import Settings

Outputs = dict[str, jax.Array]


class Weights(NamedTuple):
    params: Any
    batch_stats: Any
    extra: Any  # The method's own state, such as a moving average of the parameters.

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, "batch_stats": self.batch_stats}


@dataclasses.dataclass(frozen=True)
class Batch:
    """One device's share of a step."""

    views: Sequence[jax.Array]  # Each float32 (N, size, size, 3) in [0, 1], or (N, length) tokens.
    labels: jax.Array  # (N,), with -1 where one is missing.
    indices: jax.Array  # (N,) rows of the training split.
    keys: jax.Array  # (N,) random keys that do not depend on the device count.
    axis_name: str | None

    def view_keys(self) -> jax.Array:
        """Gives (views, N) keys."""
        return jax.vmap(lambda key: jax.random.split(key, len(self.views)), out_axes=1)(self.keys)

    def with_views(self, views: Sequence[jax.Array]) -> "Batch":
        return dataclasses.replace(self, views=views)


class Outcome(NamedTuple):
    """What a loss returns beside its value. All of it must be equal on every device."""

    batch_stats: Any
    extra: Any
    metrics: Mapping[str, jax.Array]


class Method(Settings):
    """A method's fields are the `method` section of a config. Most define only `objective`."""

    name: str
    num_views: ClassVar[int] = 2
    uses_labels: ClassVar[bool] = False
    needs_images: ClassVar[bool] = False

    def network(self, model: ModelSettings, layers: Layers, num_classes: int) -> nn.Module:
        return Network(model, layers)

    def select_rows(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
        """Picks, on the host, which of the available training `rows` to use."""
        return rows

    def init(self, network: nn.Module, weights: Weights, num_examples: int) -> Any:
        """Makes the method's extra state from the initial weights."""
        return {}

    def objective(self, outputs: Sequence[Outputs], batch: Batch) -> jax.Array:
        """Gives the loss of the global batch from the network's outputs for each view."""
        raise NotImplementedError(f"{type(self).__name__} must define `objective` or `loss`")

    def loss(self, network: nn.Module, weights: Weights, batch: Batch) -> tuple[jax.Array, Outcome]:
        outputs, batch_stats = forward(network, weights.variables, batch)
        with jax.named_scope("loss"):
            return self.objective(outputs, batch), Outcome(batch_stats, weights.extra, {})

    def after_step(self, weights: Weights, progress: jax.Array) -> Any:
        """Gives the extra state after an update. `progress` runs from 0 to 1 at the last step."""
        return weights.extra

    def after_epoch(self, weights: Weights) -> Any:
        """Gives the extra state after an epoch's last update."""
        return weights.extra

    def embed(self, network: nn.Module, weights: Weights) -> tuple[nn.Module, dict[str, Any]]:
        """Gives the network and variables from which features are extracted."""
        return network, weights.variables


def forward(
    network: nn.Module, variables: Mapping[str, Any], batch: Batch
) -> tuple[list[Outputs], Any]:
    """Runs all views in one training pass. Returns each one's outputs and the new statistics."""
    views, keys = batch.views, batch.view_keys().reshape(-1)
    joined, updated = network.apply(
        variables, jnp.concatenate(views), True, keys, mutable="batch_stats"
    )
    parts = {name: jnp.split(output, len(views)) for name, output in joined.items()}
    outputs = [{name: parts[name][view] for name in parts} for view in range(len(views))]
    return outputs, updated.get("batch_stats", {})
