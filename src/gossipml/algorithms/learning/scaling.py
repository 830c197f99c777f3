"""Scaling the columns, so that one step size suits any data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.algorithms.columns import Moments
from gossipml.arrays import Floats, Matrix, is_sparse
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.kernels import kernel

CONSTANT = 1e-11  # a spread below this share of the mean is the rounding of the gossiped sums
COMMON = 0.01  # a sparse column is scaled as if at least this share of the rows had it
MAX_SQUARED_LENGTH = 1e30  # models compute in float32


@dataclass(frozen=True)
class Scaling:
    mean: Floats
    scale: Floats

    def applied(self, rows: Matrix) -> Any:
        """Indexing the result by row numbers gives those rows as (x - mean) / scale, in float32."""
        if not is_sparse(rows):
            return kernel().ScaledRows(rows, self.mean, 1 / self.scale)
        if self.mean.any():
            return _MadeDense(self, rows)
        values = (rows.data / self.scale[rows.indices]).astype(np.float32)
        return type(rows)((values, rows.indices, rows.indptr), rows.shape)


@dataclass(frozen=True)
class _MadeDense:
    """Sparse rows for a model that was trained on dense, centred ones."""

    scaling: Scaling
    rows: Matrix

    def __getitem__(self, numbers: Any) -> Matrix:
        return self.scaling.applied(self.rows[numbers].toarray())[np.arange(len(numbers))]


async def choose_scaling(
    gossip: Gossip, rows: Matrix, found: Moments, how: str
) -> tuple[Scaling, float]:
    """The scaling, and the mean squared length of a scaled row."""
    mean, scale = np.zeros(len(found.mean)), np.ones(len(found.mean))
    if how == "standard" and is_sparse(rows):
        # Centring would fill in the zeros, and a rare word is not to outweigh a common one.
        counts = np.bincount(rows.indices, rows.data != 0, len(mean)).astype(float)
        share = np.maximum(await gossip.total(counts), 1) / found.n_rows
        scale = np.sqrt((found.variance + np.square(found.mean)) * np.maximum(1, COMMON / share))
    elif how == "standard":
        mean, scale = found.mean, np.sqrt(found.variance)
    unused = scale <= np.maximum(CONSTANT * abs(mean), 1e-150)
    scale[unused] = np.maximum(abs(mean[unused]), 1)
    squared_length = float(((found.variance + np.square(found.mean - mean)) / scale**2).sum())
    if squared_length > MAX_SQUARED_LENGTH:
        raise InputError("these values are too large to learn from unscaled: leave scaling on")
    return Scaling(mean, scale), squared_length
