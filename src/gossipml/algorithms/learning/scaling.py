"""Scaling the columns, so that one step size suits any data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.algorithms.columns import moments, sparse_moments
from gossipml.arrays import Floats, Matrix, csr_of, is_sparse, pieces
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.kernels import kernel

CONSTANT = 1e-11  # a spread below this share of the mean is the rounding of the gossiped sums
RAREST = 0.01  # a sparse column is scaled as if at least this share of the rows had it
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
        values = np.empty(len(rows.data), np.float32)
        for part in pieces(values):
            values[part] = rows.data[part] / self.scale[rows.indices[part]]
        return csr_of(values, rows.indices, rows.indptr, rows.shape[1])


@dataclass(frozen=True)
class _MadeDense:
    """Sparse rows for a model that was trained on dense, centred ones."""

    scaling: Scaling
    rows: Matrix

    def __getitem__(self, numbers: Any) -> Matrix:
        return self.scaling.applied(self.rows[numbers].toarray())[np.arange(len(numbers))]


async def choose_scaling(
    gossip: Gossip, rows: Matrix, n_rows: int, how: str
) -> tuple[Scaling, float]:
    """The scaling, and the mean squared length of a scaled row."""
    mean, scale = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
    if is_sparse(rows):  # centring would fill in the zeros
        own = sparse_moments(rows, mean)
        counts, squares = await gossip.total(own[::2])
        mean_squares = squares / n_rows
        if how == "standard":
            scale = _sparse_scale(counts.round(), squares, n_rows)
    else:
        found = await moments(gossip, rows, n_rows)
        if how == "standard":
            mean, scale = found.mean, np.sqrt(found.variance)
            constant = scale <= np.maximum(CONSTANT * abs(mean), 1e-150)
            scale[constant] = np.maximum(abs(mean[constant]), 1)
        mean_squares = found.variance + np.square(found.mean - mean)
    squared_length = float((mean_squares / np.square(scale)).sum())
    if squared_length > MAX_SQUARED_LENGTH:
        raise InputError("these values are too large to learn from unscaled: leave scaling on")
    return Scaling(mean, scale), squared_length


def _sparse_scale(counts: Floats, squares: Floats, n_rows: int) -> Floats:
    """Columns in one unit, such as tf-idf, keep their relative weights. Others are scaled one by one."""
    used = (counts > 0) & (squares > 1e-300)
    if not used.any():
        return np.ones(len(counts))
    sizes = np.log(squares[used] / counts[used]) / 2  # of a column's nonzero entries
    typical = np.average(sizes, weights=counts[used])
    spread = np.sqrt(np.average(np.square(sizes - typical), weights=counts[used]))
    scale = np.full(len(counts), np.exp(typical))
    if spread > np.log(2) or squares.max() > n_rows * (3 * scale[0]) ** 2:
        scale[used] = np.exp(sizes) * np.sqrt(np.maximum(counts[used] / n_rows, RAREST))
    return scale
