"""The projection head, and the predictor that some methods put after it."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxcl.models.layers import Layers
from jaxcl.models.settings import ModelSettings


def reweight(features: jax.Array, kappa: float | jax.Array) -> jax.Array:
    """Divides feature i by kappa^i (Xue et al., 2024), in a form that cannot overflow."""
    return features * jnp.exp(-jnp.arange(features.shape[1]) * jnp.log(kappa))[None]


class Head(nn.Module):
    """Returns each hidden layer's activations, as `head1` and so on, and its output as `post`."""

    settings: ModelSettings
    layers: Layers

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> dict[str, jax.Array]:
        settings = self.settings
        if settings.head == "none":
            return {"post": x}
        if settings.head == "reweight":
            return {"post": reweight(x, settings.kappa)}

        depth = settings.head_depth if settings.head == "mlp" else 1

        def project(x: jax.Array, width: int, normalise: bool, number: int) -> jax.Array:
            x = self.layers.dense(width, use_bias=not normalise, name=f"dense{number}")(x)
            if not normalise:
                return x
            affine = number < depth or settings.head_batch_norm == "all"
            return self.layers.batch_norm(train, affine=affine, name=f"bn{number}")(x)

        hidden = {}
        for number in range(1, depth):
            x = nn.relu(project(x, settings.head_width, settings.head_batch_norm != "none", number))
            hidden[f"head{number}"] = x
        post = project(x, settings.head_output, settings.head_batch_norm.startswith("all"), depth)
        return {**hidden, "post": post}


class Predictor(nn.Module):
    layers: Layers
    width: int

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        hidden = self.layers.dense(self.width, use_bias=False, name="dense1")(x)
        hidden = nn.relu(self.layers.batch_norm(train, name="bn1")(hidden))
        return self.layers.dense(x.shape[-1], name="dense2")(hidden)
