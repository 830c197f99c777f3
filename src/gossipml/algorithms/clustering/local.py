"""One node's side of K-means: which of its rows belong to which centroid, and their sums."""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

import numpy as np

from gossipml.algorithms.clustering.passes import each_part
from gossipml.algorithms.clustering.statistics import COUNT, ERROR, WEIGHT, no_statistics
from gossipml.arrays import Floats, Matrix, is_sparse, part_of
from gossipml.disk import chunks
from gossipml.kernels import kernel
from gossipml.kernels.nearest import grouped_codebook, searcher
from gossipml.kernels.threads import for_each, segments, shares
from gossipml.network.node import Node
from gossipml.shard import Shard

MAX_CANCELLATION = 1e4


class LocalClusters(ABC):
    statistics: Floats

    def __init__(self, node: Node, shard: Shard, centroids: Floats) -> None:
        self.node, self.shard, self.centroids = node, shard, centroids
        self.labels = shard.room.empty(shard.n_rows, np.int32)
        self._parts = segments(shard.rows, len(centroids))
        self._fresh = True

    async def assign(
        self, centroids: Floats, meanwhile: Callable[[float], Awaitable[None]] | None = None
    ) -> int:
        """Label every row with its nearest centroid. Returns how many labels changed.

        `meanwhile` is told the share done, after each piece of the pass.
        """
        sums = self._begin_pass(centroids)
        self.centroids, n_changed, n_done = centroids, 0, 0
        async for count, change in each_part(self.node, self.shard, len(centroids), self._search):
            if change is not None:
                sums += change
            n_changed, n_done = n_changed + count, n_done + 1
            if meanwhile:
                await meanwhile(n_done / len(self._parts))
        self._fresh = False
        await self._end_pass()
        return n_changed

    def about(self, origin: Floats) -> Floats:
        """A copy of the statistics, restated about other centroids."""
        statistics = self.statistics.copy()
        kernel().recentre(statistics, self.centroids, origin)
        return statistics

    @abstractmethod
    def _begin_pass(self, centroids: Floats) -> Floats:
        """Gives the array to which the pieces' changes are added."""

    @abstractmethod
    def _search(self, part: slice) -> tuple[int, Floats | None]: ...

    @abstractmethod
    async def _end_pass(self) -> None: ...

    @abstractmethod
    def term(self) -> Floats:
        """The statistics and a spare row of zeros, in an array that no later pass changes."""

    @abstractmethod
    def squared_distances(self, part: slice) -> Floats: ...


class DenseClusters(LocalClusters):
    """Bounds rule out most distances, and the sums change only for rows whose label does."""

    def __init__(self, node: Node, shard: Shard, centroids: Floats) -> None:
        super().__init__(node, shard, centroids)
        self.statistics = no_statistics(centroids)
        self._codebook = grouped_codebook(shard.rows, centroids)
        self._length = self._parts[0].stop if self._parts else 1
        size = math.prod(kernel().bounds_shape(self._codebook, self._length))
        self._bounds = shard.room.empty((len(self._parts), size), np.uint16)
        self._peak_error, self._peak_weights = 0.0, np.zeros(len(centroids))

    def _begin_pass(self, centroids: Floats) -> Floats:
        if centroids is not self.centroids or not self._fresh:
            kernel().recentre(self.statistics, self.centroids, centroids)
            self._codebook.move_to(centroids)
        self._note_peaks()
        return self.statistics

    def _search(self, part: slice) -> tuple[int, Floats | None]:
        change, number = no_statistics(self.centroids), part.start // self._length
        shape = kernel().bounds_shape(self._codebook, part.stop - part.start)
        n_changed = kernel().search(
            self._codebook,
            self.shard.rows[part],
            self.labels[part],
            bounds=self._bounds[number : number + 1][0, : math.prod(shape)].reshape(shape),
            fresh=self._fresh,
            weights=self.shard.weights_of(part),
            statistics=change,
        )
        return n_changed, change if n_changed else None

    async def _end_pass(self) -> None:
        self.statistics[self.statistics[:, COUNT] == 0] = 0
        if self._has_cancelled():
            await self._recount()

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

    def term(self) -> Floats:
        return np.concatenate([self.statistics, np.zeros((1, self.statistics.shape[1]))])

    def squared_distances(self, part: slice) -> Floats:
        return kernel().squared_distances(self.shard.rows[part], self.labels[part], self.centroids)


class SparseClusters(LocalClusters):
    """K x D may far exceed the stored values, so each pass writes the statistics once, and anew."""

    def __init__(self, node: Node, shard: Shard, centroids: Floats) -> None:
        super().__init__(node, shard, centroids)
        self._distances = shard.room.empty(shard.n_rows)

    def _begin_pass(self, centroids: Floats) -> Floats:
        self._find = searcher(self.shard.rows, centroids, self.node.threads)
        self._counts = np.zeros((len(centroids), 3))
        return self._counts

    def _search(self, part: slice) -> tuple[int, Floats | None]:
        labels, distances = np.empty(part.stop - part.start, np.int32), self._distances[part]
        self._find(part_of(self.shard.rows, part), labels, distances=distances)
        weights = self.shard.weigh(np.ones(len(labels)), part)
        n_changed = np.count_nonzero(
            weights if self._fresh else weights[labels != self.labels[part]]
        )
        self.labels[part] = labels
        sums = [
            np.bincount(labels, each, len(self.centroids))
            for each in (weights, weights > 0, weights * distances)
        ]
        return int(n_changed), np.column_stack(sums)

    async def _end_pass(self) -> None:
        del self._find  # it holds a copy of the centroids
        count, width = self.centroids.shape
        self._term = np.empty((count + 1, width + 3))
        self.statistics, self._term[-1] = self._term[:-1], 0
        self.statistics[:, WEIGHT:] = self._counts
        for part, rows in chunks(self.shard.rows):
            self._add(rows, part)

    def _add(self, rows: Matrix, part: slice) -> None:
        labels, count, threads = self.labels[part], len(self.centroids), self.node.threads
        members = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
        firsts = np.append(0, np.bincount(labels, minlength=count).cumsum())
        entries = rows.indptr, rows.indices, rows.data, self.shard.weights_of(part)

        def add(some: slice) -> None:
            own = firsts[some.start :], self.centroids[some], self.statistics[some]
            kernel().sparse_add(*entries, members, *own, anew=part.start == 0)

        for_each(add, shares(count, self.centroids.size + rows.size, threads), threads)

    def term(self) -> Floats:
        return self._term

    def squared_distances(self, part: slice) -> Floats:
        return self._distances[part]


def local_clusters(node: Node, shard: Shard, centroids: Floats) -> LocalClusters:
    return (SparseClusters if is_sparse(shard.rows) else DenseClusters)(node, shard, centroids)
