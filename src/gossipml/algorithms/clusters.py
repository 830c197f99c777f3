"""One node's side of K-means: which of its rows belong to which centroid, and their sums."""

from collections.abc import Awaitable, Callable

import numpy as np

from gossipml.algorithms.passes import each_part
from gossipml.arrays import Floats
from gossipml.kernels import kernel
from gossipml.kernels.nearest import grouped_codebook
from gossipml.kernels.threads import segments
from gossipml.network.node import Node
from gossipml.shard import Shard

# Statistics have a row per cluster. They are taken about its centroid c, so data far from the
# origin loses no digits: the sum of w (x - c) in D columns, then these.
RESIDUAL = slice(0, -3)
WEIGHT = -3  # sum of w
COUNT = -2  # rows with w > 0
ERROR = -1  # sum of w |x - c|^2

MAX_CANCELLATION = 1e4


def no_statistics(centroids: Floats) -> Floats:
    return np.zeros((len(centroids), centroids.shape[1] + 3))


def recentre(statistics: Floats, moves: Floats) -> None:
    """Restate the statistics about centroids that have moved."""
    residuals = statistics[:, RESIDUAL]
    carried = statistics[:, WEIGHT, None] * moves
    # w |x - c - m|^2 = w |x - c|^2 - m . (2 w (x - c) - w m)
    statistics[:, ERROR] -= np.einsum("kd,kd->k", moves, 2 * residuals - carried)
    residuals -= carried


def means(centroids: Floats, statistics: Floats, if_empty: Floats | None = None) -> Floats:
    """Each cluster's mean; an empty cluster keeps its centroid, or its row of `if_empty`."""
    occupied = (statistics[:, COUNT] > 0.5) & (statistics[:, WEIGHT] > 0)
    weights = np.where(occupied, statistics[:, WEIGHT], np.inf)
    found = centroids + statistics[:, RESIDUAL] / weights[:, None]
    return found if if_empty is None else np.where(occupied[:, None], found, if_empty)


def mean_variance(centroids: Floats, statistics: Floats) -> float:
    """The variance of the data, averaged over its columns."""
    weight = statistics[:, WEIGHT].sum() or 1
    sums = statistics[:, WEIGHT, None] * centroids + statistics[:, RESIDUAL]
    about_mean = statistics.copy()
    recentre(about_mean, sums.sum(0) / weight - centroids)
    return float(about_mean[:, ERROR].sum() / weight / centroids.shape[1])


class LocalClusters:
    def __init__(self, node: Node, shard: Shard, centroids: Floats) -> None:
        self.node = node
        self.shard = shard
        self.centroids = centroids
        self.labels = np.empty(len(shard.rows), np.int32)
        self.statistics = no_statistics(centroids)
        self._codebook = grouped_codebook(shard.rows, centroids)
        self._bounds = {
            part.start: kernel().new_bounds(self._codebook, part.stop - part.start)
            for part in segments(shard.rows, len(centroids))
        }
        self._fresh = True
        self._peak_error = 0.0
        self._peak_weights = np.zeros(len(centroids))

    async def assign(
        self, centroids: Floats, meanwhile: Callable[[float], Awaitable[None]] | None = None
    ) -> int:
        """Label every row with its nearest centroid. Returns how many labels changed.

        `meanwhile` is told the share done, after each piece of the pass.
        """
        if centroids is not self.centroids or not self._fresh:
            recentre(self.statistics, centroids - self.centroids)
            self._codebook.move_to(centroids)
            self.centroids = centroids
        self._note_peaks()
        n_changed = n_done = 0
        async for count, change in each_part(self.node, self.shard, len(centroids), self._search):
            if count:
                n_changed += count
                self.statistics += change
            n_done += 1
            if meanwhile:
                await meanwhile(n_done / len(self._bounds))
        self._fresh = False
        self.statistics[self.statistics[:, COUNT] == 0] = 0
        if self._has_cancelled():
            await self._recount()
        return n_changed

    def _search(self, part: slice) -> tuple[int, Floats]:
        change = no_statistics(self.centroids)
        n_changed = kernel().search(
            self._codebook,
            self.shard.rows[part],
            self.labels[part],
            bounds=self._bounds[part.start],
            fresh=self._fresh,
            weights=self.shard.weights_of(part),
            statistics=change,
        )
        return n_changed, change

    def _note_peaks(self) -> None:
        self._peak_error = max(self._peak_error, self.statistics[:, ERROR].sum())
        self._peak_weights = np.maximum(self._peak_weights, self.statistics[:, WEIGHT])

    def _has_cancelled(self) -> bool:
        """The sums are kept by differences, so they lose digits when they become much smaller."""
        self._note_peaks()
        lightened = self._peak_weights > MAX_CANCELLATION * self.statistics[:, WEIGHT]
        if self.shard.weights is not None and (lightened & (self.statistics[:, COUNT] > 0)).any():
            return True
        return bool(self._peak_error > MAX_CANCELLATION * self.statistics[:, ERROR].sum())

    async def _recount(self) -> None:
        def tally(part: slice) -> Floats:
            sums = no_statistics(self.centroids)
            rows, weights = self.shard.rows[part], self.shard.weights_of(part)
            kernel().tally(rows, weights, self.labels[part], self.centroids, sums)
            return sums

        self.statistics = no_statistics(self.centroids)
        async for sums in each_part(self.node, self.shard, len(self.centroids), tally):
            self.statistics += sums
        self._peak_error, self._peak_weights = 0.0, np.zeros(len(self.centroids))
        self._note_peaks()

    def about(self, origin: Floats) -> Floats:
        """A copy of the statistics, restated about other centroids."""
        statistics = self.statistics.copy()
        recentre(statistics, origin - self.centroids)
        return statistics

    def squared_distances(self, part: slice) -> Floats:
        return kernel().squared_distances(self.shard.rows[part], self.labels[part], self.centroids)
