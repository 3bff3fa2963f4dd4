"""From stored examples to all the views that a method takes."""

import functools
from collections.abc import Mapping

import jax

from jaxcl.augment.overlay import OverlaySettings, blend
from jaxcl.augment.views import ViewPair, make_views
from jaxcl.runtime.precision import Precision


@functools.partial(jax.jit, static_argnames=("size", "count", "precision"))
def views_of(
    examples: Mapping[str, jax.Array],
    keys: jax.Array,
    pair: ViewPair,
    overlay: OverlaySettings,
    size: int,
    count: int,
    precision: Precision = "float32",
) -> tuple[list[jax.Array], jax.Array]:
    """Gives `count` views, by recipes a and b in turn, and a spare key for each example."""
    keys = jax.vmap(functools.partial(jax.random.split, num=count + 1), out_axes=1)(keys)
    if "tokens" in examples:  # Dropout makes these differ.
        return [examples["tokens"]] * count, keys[count]
    views = []
    for view in range(count):
        images = examples["image"]
        if "overlay" in examples:  # Each view draws for itself whether to drop it.
            coins = jax.vmap(lambda key: jax.random.uniform(jax.random.fold_in(key, 1)))(keys[view])
            strengths = overlay.strength * (coins >= overlay.drop_probability)
            images = blend(images, examples["overlay"], strengths)
        recipe = pair.b if view % 2 else pair.a
        views.append(make_views(images, keys[view], recipe, size, examples["aspect"], precision))
    return views, keys[count]
