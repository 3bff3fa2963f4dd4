"""What a method gives the training loop."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxcl.models import Layers, ModelSettings, Network
from jaxcl.models.network import Outputs
from jaxcl.runtime.settings import Settings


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

    views: Sequence[jax.Array]  # Each float32 (N, size, size, C) in [0, 1], or (N, length) tokens.
    labels: jax.Array  # (N,), with -1 where one is missing.
    indices: jax.Array  # (N,) rows of the training split.
    keys: jax.Array  # (N,) random keys that do not depend on the device count.
    axis_name: str | None
    progress: chex.Numeric = 0.0  # From 0 at the first step to 1 at the last.
    frozen: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # A `Model` for each role.
    teacher: Mapping[int, Outputs] = dataclasses.field(default_factory=dict)  # By view.

    @property
    def largest_views(self) -> list[int]:
        """The places of the global views: those of the largest size."""
        largest = max(view.shape[1] for view in self.views)
        return [place for place, view in enumerate(self.views) if view.shape[1] == largest]

    def view_keys(self) -> jax.Array:
        """Gives (views, N) keys."""
        return jax.vmap(lambda key: jax.random.split(key, len(self.views)), out_axes=1)(self.keys)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


class Outcome(NamedTuple):
    """What a loss returns beside its value. All of it must be equal on every device."""

    batch_stats: Any
    extra: Any
    metrics: Mapping[str, jax.Array]


class Method(Settings):
    """A method's fields are the `method` section of a config. Most define only `objective`."""

    name: str
    num_views: ClassVar[int | None] = 2  # None takes any number from two up.
    uses_labels: ClassVar[bool] = False
    needs_images: ClassVar[bool] = False
    uses_inner_outputs: ClassVar[bool] = False  # The encoder's tokens, map and blocks.

    def network(self, model: ModelSettings, layers: Layers, num_classes: int) -> nn.Module:
        return Network(model, layers, self.heads, inner=self.uses_inner_outputs)

    def heads(self, outputs: Outputs, layers: Layers, train: bool) -> Outputs:
        """Gives further outputs for training. Linen modules made here join the network."""
        return {}

    def frozen_models(self) -> Mapping[str, str]:
        """Names runs or pretrained weights, each of which becomes a `Model` in `batch.frozen`."""
        return {}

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
        if isinstance(network, Network):
            network = network.clone(heads=None, inner=False)
        return network, weights.variables


def forward(
    network: nn.Module,
    variables: Mapping[str, Any],
    batch: Batch,
    views: Sequence[int] | None = None,
) -> tuple[list[Outputs], Any]:
    """Runs all views, or those at the given places, in one training pass for each size.

    Returns each one's outputs, and the statistics after the pass of the largest.
    """
    places = range(len(batch.views)) if views is None else views
    keys, outputs = batch.view_keys(), dict[int, Outputs]()
    for size in sorted({batch.views[place].shape[1] for place in places}):
        some = [place for place in places if batch.views[place].shape[1] == size]
        inputs, their_keys = (jnp.concatenate([x[n] for n in some]) for x in (batch.views, keys))
        joined, updated = network.apply(variables, inputs, True, their_keys, mutable="batch_stats")
        parts = {name: jnp.split(output, len(some)) for name, output in joined.items()}
        outputs |= {p: {name: parts[name][n] for name in parts} for n, p in enumerate(some)}
    return [outputs[place] for place in places], updated.get("batch_stats", {})


def average(losses: Iterable[jax.Array]) -> jax.Array:
    return jnp.stack(list(losses)).mean()


def over_pairs(
    loss: Callable[[jax.Array, jax.Array], jax.Array], outputs: Sequence[Outputs]
) -> jax.Array:
    """Averages a loss of two views' `post` over all pairs of views."""
    return average(loss(a["post"], b["post"]) for a, b in itertools.combinations(outputs, 2))
