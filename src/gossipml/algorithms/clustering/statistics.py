"""The sums that K-means gossips, and what follows from them."""

import numpy as np

from gossipml.arrays import Floats
from gossipml.kernels import kernel
from gossipml.kernels.threads import for_each, shares

# Statistics have a row per cluster. They are taken about its centroid c, so data far from the
# origin loses no digits: the sum of w (x - c) in D columns, then these.
RESIDUAL = slice(0, -3)
WEIGHT = -3  # sum of w
COUNT = -2  # rows with w > 0
ERROR = -1  # sum of w |x - c|^2


def no_statistics(centroids: Floats) -> Floats:
    return np.zeros((len(centroids), centroids.shape[1] + 3))


def means(
    centroids: Floats, statistics: Floats, if_empty: Floats | None = None, threads: int = 1
) -> Floats:
    """Each cluster's mean; an empty cluster keeps its centroid, or its row of `if_empty`."""
    found, kept = np.empty(centroids.shape), centroids if if_empty is None else if_empty

    def move(some: slice) -> None:
        kernel().move_to_means(centroids[some], statistics[some], kept[some], found[some])

    for_each(move, shares(len(found), found.size, threads), threads)
    return found


def mean_variance(centroids: Floats, statistics: Floats) -> float:
    """The variance of the data, averaged over its columns."""
    weights, residuals = statistics[:, WEIGHT], statistics[:, RESIDUAL]
    weight = weights.sum() or 1
    gaps = centroids - (np.einsum("k,kd->d", weights, centroids) + residuals.sum(0)) / weight
    between = (
        2 * np.einsum("kd,kd->", residuals, gaps)
        + (weights * np.einsum("kd,kd->k", gaps, gaps)).sum()
    )
    return float((statistics[:, ERROR].sum() + between) / weight / centroids.shape[1])
