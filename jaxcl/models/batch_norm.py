"""BatchNorm over the global batch or over groups of rows, alone or folded into the layer before."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from jaxcl.runtime.errors import JaxclError

NORM_MOMENTUM = 0.9


class BatchNorm(nn.Module):
    """Flax's BatchNorm, as one multiply-add so that it keeps no centred copy of `x`.

    With `group`, each run of that many examples has its own statistics, and no device waits.
    """

    train: bool
    axis_name: str | None = None
    affine: bool = True
    group: int | None = None
    epsilon: float = 1e-5

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.of_rows(self.as_rows(x)).reshape(x.shape)

    def as_rows(self, x: jax.Array) -> jax.Array:
        """Gives (examples × pixels, channels), after an axis of groups if there are any."""
        if not (self.train and self.group):
            return x.reshape(-1, x.shape[-1])
        if len(x) % self.group:
            raise JaxclError(f"model.batch_norm_group {self.group} does not divide {len(x)} rows")
        return x.reshape(len(x) // self.group, -1, x.shape[-1])

    def of_rows(self, rows: jax.Array) -> jax.Array:
        return scale_and_shift(rows, *self.coefficients(*moments(rows)))

    def of_product(self, rows: jax.Array, kernel: jax.Array) -> jax.Array:
        """Equals `of_rows(rows @ kernel)`, but never stores that product.

        Its mean is μW and its variance diag(WᵀΣW), so the gain can go into the kernel. Where the
        kernel widens, that spares most of the passes over memory, forward and back.
        """
        kernel = jnp.expand_dims(kernel, range(rows.ndim - 2))
        centre = _widened(rows).mean(axis=-2, keepdims=True)
        covariance = _gram(rows) / rows.shape[-2] - centre.mT * centre
        spread = jnp.matmul(covariance, kernel, precision="high") * kernel
        mean, variance = (y.sum(axis=-2, keepdims=True) for y in (centre.mT * kernel, spread))
        gain, shift = self.coefficients(mean, variance + mean**2)
        if self.group:  # Centred groups have one shift, which cuBLAS adds for nothing.
            rows, shift = (rows - centre).astype(rows.dtype), (shift + mean * gain)[:1]
        return rows @ (kernel * gain).astype(rows.dtype) + shift.astype(rows.dtype)

    @nn.compact
    def coefficients(self, mean: jax.Array, squares: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Gives the gain and the shift from this device's moments. All four have one shape."""
        channels, others = mean.shape[-1:], tuple(range(mean.ndim - 1))
        scale, bias = jnp.ones(channels), jnp.zeros(channels)
        if self.affine:
            scale = self.param("scale", nn.initializers.ones, channels)
            bias = self.param("bias", nn.initializers.zeros, channels)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_var = self.variable("batch_stats", "var", jnp.ones, channels)
        if self.train:
            if not self.group:
                mean, squares = self._across_devices(mean, squares)
            var = jnp.maximum(squares - mean**2, 0)
            overall = mean.mean(others), var.mean(others)
            if self.group:  # Nothing waits for these, so XLA sends all layers' at once.
                overall = self._across_devices(*overall)
            for running, now in zip((running_mean, running_var), overall, strict=True):
                running.value = NORM_MOMENTUM * running.value + (1 - NORM_MOMENTUM) * now
        else:
            mean, var = (jnp.expand_dims(v.value, others) for v in (running_mean, running_var))
        gain = jnp.expand_dims(scale, others) * lax.rsqrt(var + self.epsilon)
        return gain, jnp.expand_dims(bias, others) - mean * gain

    def _across_devices(self, first: jax.Array, second: jax.Array) -> tuple[jax.Array, jax.Array]:
        if self.axis_name:
            first, second = lax.pmean(jnp.stack([first, second]), self.axis_name)
        return first, second


def moments(rows: jax.Array) -> tuple[jax.Array, jax.Array]:
    rows = _widened(rows)
    return rows.mean(axis=-2, keepdims=True), jnp.square(rows).mean(axis=-2, keepdims=True)


def scale_and_shift(rows: jax.Array, gain: jax.Array, shift: jax.Array) -> jax.Array:
    return (_widened(rows) * gain + shift).astype(rows.dtype)


def _widened(x: jax.Array) -> jax.Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


@jax.custom_vjp
def _gram(rows: jax.Array) -> jax.Array:
    """Gives XᵀX in float32. Its gradient is one product, in the type of `rows`."""
    wide = jnp.promote_types(rows.dtype, jnp.float32)
    return jnp.einsum("...ni,...nj->...ij", rows, rows, preferred_element_type=wide)


_gram.defvjp(
    lambda rows: (_gram(rows), rows),
    lambda rows, g: (rows @ (g + g.mT).astype(rows.dtype),),
)
