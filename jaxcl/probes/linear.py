"""Multinomial logistic regression, solved by preconditioned L-BFGS.

The objective is the mean cross-entropy plus `penalty / 2` times the squared weights; the bias is
free. Its Hessian is close to a multiple of the features' covariance plus the penalty, so the search
runs in coordinates that whiten that matrix. The minimum is the same, and is reached much sooner.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxcl.losses.batch import matmul_f32
from jaxcl.probes.rows import BLOCK_ROWS, Block, Rows
from jaxcl.probes.scores import TOP
from jaxcl.probes.settings import ProbeSettings

_TOLERANCE = 1e-6  # On how far the objective is estimated to lie above its minimum.
_PATIENCE = 2  # Penalties in a row that may score below the best before the search ends.
_SUFFICIENT_DECREASE = 1e-4
_SMALLEST_STEP = 1e-4
_LBFGS = optax.scale_by_lbfgs(memory_size=20)


class Fit(NamedTuple):
    weights: jax.Array  # (width + 1, classes); the last row is the bias.
    penalty: float
    objective: float
    converged: bool


class _Spectrum(NamedTuple):
    """The eigenvalues and eigenvectors of the features' second moments."""

    values: jax.Array
    vectors: jax.Array


class _Sums(NamedTuple):
    loss: jax.Array
    gradient: jax.Array
    curvature: jax.Array


class LinearProbe:
    def __init__(self, rows: Rows, num_classes: int, settings: ProbeSettings) -> None:
        self._rows, self._settings = rows, settings
        blocks = max(2, 4 * rows.width // BLOCK_ROWS)  # The preconditioner need not be exact.
        self._spectrum = _spectrum(rows.sample(blocks * BLOCK_ROWS))
        zeros = np.zeros((num_classes, rows.width + 1), np.float32)
        self._nothing = _Sums(*jax.device_put([np.float32(0), zeros, np.float32(0)]))

    def tune(self, validation: Rows) -> tuple[Fit, float]:
        """Walks from the strongest penalty down. Gives the best fit and its validation accuracy."""
        tried: list[tuple[Fit, float]] = []
        for penalty in sorted(self._settings.penalties, reverse=True):
            fit = self.fit(penalty, start=tried[-1][0] if tried else None)
            tried.append((fit, float(np.mean(ranking(fit, validation)[:, 0] == validation.labels))))
            best = max(tried, key=lambda pair: pair[1])
            recent = [accuracy for _, accuracy in tried[-_PATIENCE:]]
            if max(recent) < best[1]:
                break
        return best

    def fit(self, penalty: float, start: Fit | None = None, also: Sequence[Rows] = ()) -> Fit:
        parts = [self._rows, *also]
        count = float(sum(map(len, parts)))

        def evaluate(weights: jax.Array) -> _Sums:
            sums = self._nothing
            for part in parts:
                sums = part.fold(functools.partial(_add_block, weights), sums)
            return _finish(sums, weights, count, penalty)

        weights = self._nothing.gradient.T if start is None else start.weights
        here = evaluate(weights)
        whiten, position, memory = _begin(self._spectrum, here, penalty)
        for _ in range(self._settings.max_iterations):
            direction, change, slope, memory = _propose(whiten, here.gradient, position, memory)
            objective, slope, size = float(here.loss), float(slope), 1.0
            if slope / 2 < _TOLERANCE:
                return Fit(weights, penalty, objective, True)
            while True:
                moved, moved_position = _move((weights, position), (change, direction), size)
                here = evaluate(moved)
                if float(here.loss) <= objective - _SUFFICIENT_DECREASE * size * slope:
                    break
                if (size := size / 3) < _SMALLEST_STEP:  # float32 can resolve no more.
                    return Fit(weights, penalty, objective, slope < 100 * _TOLERANCE)
            weights, position = moved, moved_position
        return Fit(weights, penalty, float(here.loss), False)


def ranking(fit: Fit, rows: Rows) -> np.ndarray:
    """Gives each row's most likely classes, best first."""
    blocks = [np.asarray(_top_classes(fit.weights, block.features)) for block in rows]
    return np.concatenate(blocks)[: len(rows)]


def _logits(weights: jax.Array, features: jax.Array) -> jax.Array:
    return matmul_f32(features, weights[:-1]) + weights[-1:]


@jax.jit
def _top_classes(weights: jax.Array, features: jax.Array) -> jax.Array:
    return jax.lax.top_k(_logits(weights, features), min(TOP, weights.shape[1]))[1]


@jax.jit
def _add_block(weights: jax.Array, sums: _Sums, block: Block) -> _Sums:
    targets = jax.nn.one_hot(block.labels, weights.shape[1])
    log_probabilities = jax.nn.log_softmax(_logits(weights, block.features))
    probabilities = jnp.where(block.labels[:, None] >= 0, jnp.exp(log_probabilities), 0)
    errors = probabilities - targets
    # (classes, width + 1) until `_finish`: the other way round, XLA transposes the features.
    gradient = jnp.concatenate(
        [matmul_f32(errors.T, block.features), errors.sum(0)[:, None]], axis=1
    )
    return _Sums(
        sums.loss - jnp.sum(targets * log_probabilities),
        sums.gradient + gradient,
        sums.curvature + jnp.sum(probabilities * (1 - probabilities)),
    )


@jax.jit
def _finish(sums: _Sums, weights: jax.Array, count: float, penalty: float) -> _Sums:
    penalised = weights.at[-1].set(0)
    return _Sums(
        sums.loss / count + penalty / 2 * jnp.sum(penalised**2),
        sums.gradient.T / count + penalty * penalised,
        sums.curvature / count / weights.shape[1],
    )


@jax.jit
def _spectrum(sample: jax.Array) -> _Spectrum:
    values, vectors = jnp.linalg.eigh(matmul_f32(sample.T, sample) / len(sample))
    return _Spectrum(jnp.maximum(values, 1e-7 * values[-1]), vectors)


@jax.jit
def _begin(
    spectrum: _Spectrum, here: _Sums, penalty: float
) -> tuple[jax.Array, jax.Array, optax.OptState]:
    """Gives the map from search coordinates to weights, their origin, and an empty memory."""
    curvature = jnp.maximum(here.curvature, 1e-6)
    scales = jax.lax.rsqrt(curvature * spectrum.values + penalty)
    whiten = jax.scipy.linalg.block_diag(spectrum.vectors * scales[None], jax.lax.rsqrt(curvature))
    origin = jnp.zeros_like(here.gradient)
    return whiten, origin, _LBFGS.init(origin)


@jax.jit
def _propose(
    whiten: jax.Array, gradient: jax.Array, position: jax.Array, memory: optax.OptState
) -> tuple[jax.Array, jax.Array, jax.Array, optax.OptState]:
    whitened = matmul_f32(whiten.T, gradient)
    direction, memory = _LBFGS.update(whitened, memory, position)
    return direction, matmul_f32(whiten, direction), jnp.sum(whitened * direction), memory


@jax.jit
def _move(
    starts: tuple[jax.Array, jax.Array], changes: tuple[jax.Array, jax.Array], size: float
) -> tuple[jax.Array, jax.Array]:
    return jax.tree.map(lambda start, change: start - size * change, starts, changes)
