"""Convolutions that exist only for the CPU's sake. Accelerators get XLA's own.

XLA's CPU backend transposes whole activations for a convolution's weight gradient, and multiplies
by inserted zeros for a strided one's input gradient. Matrix products on a cache-sized chunk of
images at a time do neither.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def plain_convolution(x: Array, kernel: Array, stride: int) -> Array:
    """Pads by half the kernel, as PyTorch's models do; "SAME" is lopsided at a stride of 2."""
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride,) * 2,
        [(len(kernel) // 2,) * 2] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[3] // kernel.shape[2],
    )


def _plain_gradients(x: Array, kernel: Array, g: Array, stride: int) -> Any:
    return jax.vjp(functools.partial(plain_convolution, stride=stride), x, kernel)[1](g)


def _cpu_training(x: Array, kernel: Array, stride: int) -> Array:
    fast = _suits_winograd(x, kernel, stride)
    return _winograd(x, kernel) if fast else _cpu_exact(x, kernel, stride)


def _cpu_exact(x: Array, kernel: Array, stride: int) -> Array:
    if stride == 1 and min(x.shape[1:3]) >= len(kernel):  # Smaller maps take a very slow path.
        return plain_convolution(x, kernel, stride)
    height, width = (-(-side // stride) for side in x.shape[1:3])

    def chunk(x: Array) -> Array:
        y = _patches(x, len(kernel), len(kernel), stride) @ lax.collapse(kernel, 0, 3)
        return y.reshape(len(x), height, width, -1)

    return _map_chunks(chunk, _chunk_images(kernel, height * width), x)


def _cpu_gradients(x: Array, kernel: Array, g: Array, stride: int) -> tuple[Array, Array]:
    if stride == 1:
        dx = _cpu_training(g, kernel[::-1, ::-1].swapaxes(2, 3), stride)
    else:
        dx = _strided_input_gradient(kernel, g, stride)[:, : x.shape[1], : x.shape[2]]
    fast = _suits_winograd(x, kernel, stride)
    dkernel = _winograd_kernel_gradient(x, g) if fast else _kernel_gradient(x, kernel, g, stride)
    return dx, dkernel.reshape(kernel.shape).astype(kernel.dtype)


def _choose(cpu: Callable[..., Any], default: Callable[..., Any], stride: int, *args: Array) -> Any:
    cpu, default = (functools.partial(function, stride=stride) for function in (cpu, default))
    return lax.platform_dependent(*args, cpu=cpu, default=default)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolution(x: Array, kernel: Array, stride: int) -> Array:
    """Equals `plain_convolution`, for square kernels of odd size."""
    return _choose(_cpu_exact, plain_convolution, stride, x, kernel)


convolution.defvjp(
    lambda x, w, stride: (_choose(_cpu_training, plain_convolution, stride, x, w), (x, w)),
    lambda stride, inputs, g: _choose(_cpu_gradients, _plain_gradients, stride, *inputs, g),
)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def depthwise(x: Array, kernel: Array, stride: int) -> Array:
    """Equals `plain_convolution` for a kernel of shape (size, size, 1, channels)."""
    return _choose(_cpu_depthwise, plain_convolution, stride, x, kernel)


depthwise.defvjp(
    lambda x, w, stride: (depthwise(x, w, stride), (x, w)),
    lambda stride, inputs, g: _choose(_depthwise_gradients, _plain_gradients, stride, *inputs, g),
)


def _cpu_depthwise(x: Array, kernel: Array, stride: int) -> Array:
    weights = kernel.reshape(-1, 1, 1, 1, x.shape[3])
    taps = _taps(x, len(kernel), len(kernel), stride)
    return functools.reduce(jnp.add, map(jnp.multiply, taps, weights))


def _depthwise_gradients(x: Array, kernel: Array, g: Array, stride: int) -> tuple[Array, Array]:
    ends = [(0, (side - 1) % stride, stride - 1) for side in x.shape[1:3]]
    spread = lax.pad(g, jnp.zeros((), g.dtype), [(0, 0, 0), *ends, (0, 0, 0)])

    def chunk(x: Array, g: Array) -> Array:
        taps = _taps(x, len(kernel), len(kernel), stride)
        return jnp.stack([jnp.sum(tap * g, (0, 1, 2), jnp.float32) for tap in taps])

    dkernel = _sum_chunks(chunk, 2**17 // x[0].size, x, g).reshape(kernel.shape)
    return _cpu_depthwise(spread, kernel[::-1, ::-1], 1), dkernel.astype(kernel.dtype)


def _chunk_images(kernel: Array, pixels: int) -> int:
    """Counts the images whose patches take about 2 MiB, and make at least 1,024 rows."""
    return max(1024, 2**19 * kernel.shape[3] // kernel.size) // pixels


def _split(array: Array, most: int) -> Array:
    size = max(size for size in range(1, max(most, 1) + 1) if len(array) % size == 0)
    return array.reshape(-1, size, *array.shape[1:])


def _map_chunks(function: Callable[[Array], Array], most: int, array: Array) -> Array:
    return lax.collapse(lax.map(function, _split(array, most)), 0, 2)


def _sum_chunks(function: Callable[..., Array], most: int, *arrays: Array) -> Array:
    chunks = [_split(array, most) for array in arrays]
    zeros = jnp.zeros_like(jax.eval_shape(function, *(chunk[0] for chunk in chunks)))
    return lax.scan(lambda total, chunk: (total + function(*chunk), None), zeros, chunks)[0]


def _taps(x: Array, tall: int, wide: int, stride: int) -> list[Array]:
    """Gives the pixels that each place of a kernel meets."""
    _, height, width, _ = x.shape
    x = jnp.pad(x, [(0, 0), (tall // 2,) * 2, (wide // 2,) * 2, (0, 0)])
    places = [(i, j) for i in range(tall) for j in range(wide)]
    return [x[:, i : i + height : stride, j : j + width : stride] for i, j in places]


def _patches(x: Array, tall: int, wide: int, stride: int = 1) -> Array:
    """Gives (images × output pixels, tall × wide × channels)."""
    return lax.collapse(jnp.concatenate(_taps(x, tall, wide, stride), axis=3), 0, 3)


def _kernel_gradient(x: Array, kernel: Array, g: Array, stride: int) -> Array:
    size, _, inputs, outputs = kernel.shape
    # Shifting the rows of g instead of those of x gives the same sums from fewer copies.
    g_rows = size if stride == 1 and inputs >= outputs else 1
    dtype = jnp.promote_types(kernel.dtype, jnp.float32)

    def chunk(x: Array, g: Array) -> Array:
        patches = _patches(x, size // g_rows, size, stride), _patches(g, g_rows, 1)
        return jnp.einsum("ni,no->io", *patches, preferred_element_type=dtype)

    total = _sum_chunks(chunk, _chunk_images(kernel, g.shape[1] * g.shape[2]), x, g)
    return total.reshape(-1, g_rows, outputs)[:, ::-1].swapaxes(0, 1)


def _strided_input_gradient(kernel: Array, g: Array, stride: int) -> Array:
    size, (_, height, width, _) = len(kernel), g.shape
    # Input row stride × r + phase meets output row r + shift through these (tap, shift) pairs.
    reach = [[(tap, phase + size // 2 - tap) for tap in range(size)] for phase in range(stride)]
    reach = [[(tap, gap // stride) for tap, gap in taps if gap % stride == 0] for taps in reach]

    def chunk(g: Array) -> Array:
        shares = lax.collapse(g, 0, 3) @ lax.collapse(kernel, 0, 3).T
        shares = shares.reshape(len(g), height, width, size, size, -1)

        def phase(rows: list[tuple[int, int]], columns: list[tuple[int, int]]) -> Array:
            total = jnp.zeros_like(shares[..., 0, 0, :])
            for i, down in rows:
                for j, right in columns:
                    moves = [(0, 0, 0), (-down, down, 0), (-right, right, 0), (0, 0, 0)]
                    total += lax.pad(shares[..., i, j, :], jnp.zeros((), g.dtype), moves)
            return total

        lines = [jnp.concatenate([phase(rows, columns) for columns in reach], 3) for rows in reach]
        return jnp.stack(lines, axis=2).reshape(len(g), stride * height, stride * width, -1)

    return _map_chunks(chunk, _chunk_images(kernel, height * width), g)


# Winograd's F(4 × 4, 3 × 3) (Lavin and Gray, 2016) makes a 4 × 4 tile from 36 products, not 144.
# It evaluates polynomials at five points and infinity; these five keep rounding near 1e-5.
_POWERS = np.vander([0, 1, -1, 0.5, -2], 6, increasing=True)
_EVALUATE = {n: np.vstack([_POWERS[:, :n], np.eye(n)[-1]]) for n in (3, 4, 6)}
_OF_KERNEL, _OF_OUTPUT, _OF_INPUT = (
    np.kron(matrix, matrix).astype(np.float32)
    for matrix in (_EVALUATE[3], _EVALUATE[4], np.linalg.inv(_EVALUATE[6]).T)
)
_CHUNK_PIXELS = 8192


def _suits_winograd(x: Array, kernel: Array, stride: int) -> bool:
    tiles_evenly = x.shape[1] % 4 == x.shape[2] % 4 == 0
    is_wide = min(kernel.shape[2:]) >= 32
    return len(kernel) == 3 and stride == 1 and tiles_evenly and is_wide and x.dtype == jnp.float32


def _input_tiles(x: Array) -> Array:
    _, height, width, channels = x.shape
    x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    x = jnp.stack([x[:, :, j : j + width - 3 : 4] for j in range(6)])
    x = jnp.stack([x[:, :, i : i + height - 3 : 4] for i in range(6)])
    return jnp.dot(_OF_INPUT, x.reshape(36, -1)).reshape(36, -1, channels)


def _winograd(x: Array, kernel: Array) -> Array:
    _, height, width, _ = x.shape
    kernels = (_OF_KERNEL @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])

    def chunk(x: Array) -> Array:
        y = jnp.dot(_OF_OUTPUT.T, (_input_tiles(x) @ kernels).reshape(36, -1))
        y = y.reshape(4, 4, len(x), height // 4, width // 4, -1).transpose(2, 3, 0, 4, 1, 5)
        return y.reshape(len(x), height, width, -1)

    return _map_chunks(chunk, _CHUNK_PIXELS // (height * width), x)


def _winograd_kernel_gradient(x: Array, g: Array) -> Array:
    _, height, width, outputs = g.shape

    def chunk(x: Array, g: Array) -> Array:
        g = g.reshape(len(g), height // 4, 4, width // 4, 4, outputs).transpose(2, 4, 0, 1, 3, 5)
        g = jnp.dot(_OF_OUTPUT, g.reshape(16, -1)).reshape(36, -1, outputs)
        return jnp.einsum("pti,pto->pio", _input_tiles(x), g)

    total = _sum_chunks(chunk, _CHUNK_PIXELS // (height * width), x, g)
    return jnp.dot(_OF_KERNEL.T, total.reshape(36, -1))
