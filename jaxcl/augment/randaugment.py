"""One operation of RandAugment (Cubuk et al., 2020), with torchvision's list and magnitudes."""

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates

from jaxcl.augment.colour import grey

OPERATIONS = (
    *("identity", "shear_x", "shear_y", "translate_x", "translate_y", "rotate"),
    *("brightness", "colour", "contrast", "sharpness"),
    *("posterise", "solarise", "autocontrast", "equalise"),
)


def random_operation(
    view: jax.Array, key: jax.Array, probability: jax.Array, magnitude: jax.Array
) -> jax.Array:
    """Changes one view, (size, size, 3), with `probability`. `magnitude` runs from 0 to 1."""
    coin, choice, sign = jax.random.uniform(key, (3,))
    operation = jnp.where(coin < probability, (choice * len(OPERATIONS)).astype(int), 0)
    amount = jnp.where(sign < 0.5, -magnitude, magnitude)
    return operate(view.transpose(2, 0, 1), operation, amount).transpose(1, 2, 0)


def operate(image: jax.Array, operation: jax.Array, amount: jax.Array) -> jax.Array:
    """Applies OPERATIONS[operation] to (3, height, width), by an `amount` from -1 to 1."""
    chosen = {name: operation == number for number, name in enumerate(OPERATIONS)}
    by = {name: amount * is_chosen for name, is_chosen in chosen.items()}
    image = _move(image, by)  # At an amount of 0, these two change nothing.
    image = _enhance(image, by)

    levels = jnp.rint(255 * image).astype(jnp.int32)
    low, high = image.min((1, 2), keepdims=True), image.max((1, 2), keepdims=True)
    dropped = jnp.rint(4 * abs(amount)).astype(jnp.int32)
    changed = {
        "posterise": (levels >> dropped << dropped) / 255,
        "solarise": jnp.where(image >= 1 - abs(amount), 1 - image, image),
        "autocontrast": jnp.where(high > low, (image - low) / jnp.maximum(high - low, 1e-6), image),
        "equalise": jax.vmap(_equalise)(levels) / 255,
    }
    return jnp.select([chosen[name] for name in changed], list(changed.values()), image)


def _move(image: jax.Array, by: dict[str, jax.Array]) -> jax.Array:
    """Shears, shifts and turns about the centre, filling with black."""
    _, height, width = image.shape
    centre_y, centre_x = (height - 1) / 2, (width - 1) / 2
    y, x = jnp.arange(height)[:, None] - centre_y, jnp.arange(width)[None] - centre_x
    cos, sin = jnp.cos(by["rotate"] * jnp.pi / 6), jnp.sin(by["rotate"] * jnp.pi / 6)
    shift_y, shift_x = 150 / 331 * height * by["translate_y"], 150 / 331 * width * by["translate_x"]
    sources = [
        centre_y + cos * y + (sin + 0.3 * by["shear_y"]) * x - shift_y,
        centre_x + cos * x + (0.3 * by["shear_x"] - sin) * y - shift_x,
    ]
    return jax.vmap(lambda channel: map_coordinates(channel, sources, order=0))(image)


def _enhance(image: jax.Array, by: dict[str, jax.Array]) -> jax.Array:
    """Moves away from a black, grey, flat or smoothed copy."""
    _, height, width = image.shape
    around = sum(
        image[:, i : height - 2 + i, j : width - 2 + j] for i in range(3) for j in range(3)
    )
    smooth = image.at[:, 1:-1, 1:-1].set((around + 4 * image[:, 1:-1, 1:-1]) / 13)
    greys = grey(image)[None]
    copies = {
        "brightness": 0 * greys,
        "colour": greys,
        "contrast": greys.mean(),
        "sharpness": smooth,
    }
    return jnp.clip(image + sum(0.9 * by[name] * (image - copies[name]) for name in copies), 0, 1)


def _equalise(levels: jax.Array) -> jax.Array:
    counts = jnp.bincount(levels.ravel(), length=256)
    step = (levels.size - counts[levels.max()]) // 255
    table = (jnp.cumsum(counts) - counts + step // 2) // jnp.maximum(step, 1)
    return jnp.where(step > 0, jnp.minimum(table, 255)[levels], levels)
