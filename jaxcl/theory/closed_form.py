"""What a two-layer linear network learns under the spectral loss.

Feature i of the input is ±phi_i. A view draws its sign again with probability alpha_i, then adds
noise of standard deviation sigma. A feature's weight at a layer is the norm of that layer's output
for its basis vector.
"""

import numpy as np
from numpy.typing import ArrayLike


def beta(phi: ArrayLike, alpha: ArrayLike, sigma: float) -> np.ndarray:
    """Gives the correlation between two views of each feature, which decides if it is learned."""
    signal, variance = _signal_and_variance(phi, alpha, sigma)
    return signal**2 / variance


def gamma(phi: ArrayLike, alpha: ArrayLike, sigma: float) -> np.ndarray:
    """Gives the factor by which each of the two layers scales a learned feature."""
    signal, variance = _signal_and_variance(phi, alpha, sigma)
    return np.sqrt(signal / variance)


def selected(phi: ArrayLike, alpha: ArrayLike, sigma: float, rank: int) -> np.ndarray:
    """Marks the `rank` features of largest beta. Of equal ones, the first is taken."""
    if rank < 1:
        raise ValueError(f"rank must be at least 1, got {rank}")
    correlations = beta(phi, alpha, sigma)
    return (np.argsort(np.argsort(-correlations, kind="stable")) < rank) & (correlations > 0)


def feature_weights(
    phi: ArrayLike, alpha: ArrayLike, sigma: float, rank: int
) -> tuple[np.ndarray, np.ndarray]:
    """Gives each feature's weight before the head and after it, for layers of width `rank`.

    Example:
      >>> pre, post = feature_weights([1, 1, 1], [0, 0.75, 0.9], sigma=0, rank=2)
      >>> pre.tolist(), post.tolist()
      ([1.0, 0.5, 0.0], [1.0, 0.25, 0.0])
    """
    pre = gamma(phi, alpha, sigma) * selected(phi, alpha, sigma, rank)
    return pre, pre**2


def layer_indicator(
    phi: ArrayLike, alpha: ArrayLike, sigma: float, rank: int, target: int, strengths: ArrayLike = 1
) -> float:
    """Tells which layer needs fewer labels for a task decided by feature `target`.

    It is the other features' energy relative to the target's before the head, less the same after
    it. Below 0, `pre` needs fewer labels. `strengths` are the features' sizes in that task.
    """
    pre, _ = feature_weights(phi, alpha, sigma, rank)
    if pre[target] == 0:
        raise ValueError(f"feature {target} is not learned at rank {rank}, so no layer holds it")
    ratios = (pre / pre[target]) ** 2
    return float(np.sum(np.asarray(strengths) ** 2 * (ratios - ratios**2)))


def _signal_and_variance(
    phi: ArrayLike, alpha: ArrayLike, sigma: float
) -> tuple[np.ndarray, np.ndarray]:
    phi, alpha = np.broadcast_arrays(np.asarray(phi, float), np.asarray(alpha, float))
    if phi.ndim != 1 or not ((phi >= 0) & (alpha >= 0) & (alpha <= 1)).all() or not sigma >= 0:
        raise ValueError(
            f"need vectors phi ≥ 0 and 0 ≤ alpha ≤ 1, and sigma ≥ 0: {phi, alpha, sigma}"
        )
    variance = phi**2 + sigma**2
    return (1 - alpha) * phi, np.where(variance > 0, variance, 1)
