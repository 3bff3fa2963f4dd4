import jax
import numpy as np
import pytest

from jaxcl.models.cpu import convolution, depthwise, plain_convolution


@pytest.mark.parametrize(
    ("shape", "outputs", "size", "stride"),
    [
        ((6, 32, 32, 3), 8, 3, 1),
        ((3, 7, 9, 6), 4, 3, 1),
        ((20, 32, 28, 32), 40, 3, 1),  # Winograd, in several chunks.
        ((4, 8, 8, 5), 6, 3, 2),
        ((5, 7, 9, 5), 6, 3, 2),
        ((2, 8, 7, 4), 6, 1, 2),
        ((2, 6, 6, 8), 4, 1, 1),
        ((2, 15, 16, 3), 4, 7, 2),
        ((3, 1, 1, 4), 4, 3, 2),
        ((3, 2, 2, 4), 4, 3, 1),
        ((4, 8, 7, 6), "depthwise", 3, 1),
        ((4, 8, 7, 6), "depthwise", 5, 2),
        ((3, 1, 2, 4), "depthwise", 3, 2),
    ],
)
def test_the_cpu_convolution_and_its_gradients_equal_the_plain_ones(shape, outputs, size, stride):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape).astype(np.float32)
    ours, channels = convolution, (shape[3], outputs)
    if outputs == "depthwise":
        ours, channels = depthwise, (1, shape[3])
    kernel = rng.normal(size=(size, size, *channels)).astype(np.float32)
    g = rng.normal(size=jax.eval_shape(lambda: plain_convolution(x, kernel, stride)).shape)

    def results(function):
        def both_ways(x, kernel, g):
            y, pull_back = jax.vjp(lambda x, kernel: function(x, kernel, stride), x, kernel)
            return function(x, kernel, stride), y, *pull_back(g)

        return jax.jit(both_ways)(x, kernel, g.astype(np.float32))

    for found, expected in zip(results(ours), results(plain_convolution), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())
