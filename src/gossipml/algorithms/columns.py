"""Means and variances of the columns, over all nodes' rows."""

from dataclasses import dataclass

import numpy as np

from gossipml.arrays import Floats, Matrix, is_sparse
from gossipml.disk import chunks
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.kernels import kernel
from gossipml.kernels.threads import in_order, segments


@dataclass(frozen=True)
class Moments:
    n_rows: int
    mean: Floats
    variance: Floats


async def count_rows(gossip: Gossip, rows: Matrix, *more: int) -> list[int]:
    """All nodes' rows, their stored values, and the sum of each further count."""
    n_sparse, *counts = await gossip.exact_total(
        np.array([is_sparse(rows), rows.shape[0], rows.size, *more], float)
    )
    if n_sparse not in (0, gossip.size):
        raise InputError("the rows are sparse on some ranks and dense on others")
    return list(map(int, counts))


def sparse_moments(rows: Matrix, origin: Floats) -> Floats:
    """For each column's nonzero entries: their count, their sum of x - origin, and that of its square."""
    sums = np.zeros((3, len(origin)))
    for _, chunk in chunks(rows):
        sums += kernel().sparse_moments(chunk.indptr, chunk.indices, chunk.data, origin)
    return sums


def own_moments(rows: Matrix, threads: int) -> tuple[Floats, Floats]:
    """This node's column means, and its sums of squared deviations from them."""
    n_rows, width = rows.shape
    if not n_rows:
        return np.zeros(width), np.zeros(width)
    if is_sparse(rows):
        mean = sparse_moments(rows, np.zeros(width))[1] / n_rows
        counts, _, squares = sparse_moments(rows, mean)
        return mean, squares + (n_rows - counts) * np.square(mean)
    # About a point within the data, so that an offset does not cancel.
    origin = rows[:: n_rows // 16 + 1].mean(0, dtype=float)

    def of_part(part: slice) -> Floats:
        sums = np.zeros((2, width))
        kernel().add_moments(rows[part], origin, *sums)
        return sums

    gaps, squares = sum(in_order(of_part, segments(rows), threads), np.zeros((2, width)))
    return origin + gaps / n_rows, np.maximum(squares - np.square(gaps) / n_rows, 0)


async def moments(gossip: Gossip, rows: Matrix, n_rows: int) -> Moments:
    own_mean, squares = own_moments(rows, gossip.node.threads)
    await gossip.node.pause(rows.size)
    mean = await gossip.total(own_mean * rows.shape[0]) / n_rows
    squares = await gossip.total(squares + rows.shape[0] * np.square(own_mean - mean))
    return Moments(n_rows, mean, np.maximum(squares, 0) / n_rows)
