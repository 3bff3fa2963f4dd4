"""The order of training examples: a function of the seed and the step, and of nothing else."""

import functools

import numpy as np


class Order:
    """Each epoch visits `rows` in a new order, and leaves out what does not fill a batch.

    With `weights`, an epoch is as long, and holds each row as often as its share of them, rounded
    up or down at random.
    """

    def __init__(
        self, rows: np.ndarray, batch_size: int, seed: int, weights: np.ndarray | None = None
    ) -> None:
        self.rows, self.batch_size, self.seed = rows.astype(np.int32), batch_size, seed
        self.weights = weights
        self.steps_per_epoch = len(rows) // batch_size
        self.epoch = functools.lru_cache(maxsize=2)(self._epoch)

    def _epoch(self, epoch: int) -> np.ndarray:
        rng, rows = np.random.default_rng([self.seed, epoch]), self.rows
        if self.weights is not None:
            order = rng.permutation(len(rows))
            edges = np.cumsum(self.weights[order], dtype=np.float64)
            marks = (np.arange(len(rows)) + rng.random()) * edges[-1] / len(rows)
            rows = rows[order[np.searchsorted(edges[:-1], marks)]]
        shuffled = rng.permutation(rows)
        return shuffled[: self.steps_per_epoch * self.batch_size].reshape(-1, self.batch_size)

    def batches(self, step: int, count: int) -> np.ndarray:
        """Gives the rows of `count` steps from `step` on, as (count, batch_size)."""
        places = (divmod(each, self.steps_per_epoch) for each in range(step, step + count))
        return np.stack([self.epoch(epoch)[batch] for epoch, batch in places])
