"""Blends the two parts of a composed example."""

from typing import Annotated

import chex
import jax
import jax.numpy as jnp

from jaxcl.runtime.settings import TRACED, Probability, Settings


class OverlaySettings(Settings):
    strength: Annotated[Probability, TRACED] = 1.0
    drop_probability: Annotated[Probability, TRACED] = 0.0


@jax.jit
def blend(images: jax.Array, overlays: jax.Array, strengths: chex.Numeric) -> jax.Array:
    """Centres each overlay on its image. Where it has ink, a pixel becomes (1 - s) image + s ink.

    Args:
      images: uint8 (N, H, W, 3).
      overlays: uint8 (N, h, w, 3), no larger.
      strengths: one s, or (N,).
    """
    margins = [big - small for big, small in zip(images.shape, overlays.shape, strict=True)]
    ink = jnp.pad(overlays, [(margin // 2, margin - margin // 2) for margin in margins])
    shares = jnp.reshape(strengths, (-1, 1, 1, 1)) * (ink > 0).any(axis=3, keepdims=True)
    return jnp.rint((1 - shares) * images + shares * ink).astype(jnp.uint8)
