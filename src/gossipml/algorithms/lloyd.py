"""Lloyd's iteration over all nodes: assign locally, add up by gossip, move the centroids."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gossipml.algorithms import shifting
from gossipml.algorithms.clusters import COUNT, ERROR, LocalClusters, mean_variance, means, recentre
from gossipml.arrays import Floats
from gossipml.gossip.group import Gossip
from gossipml.gossip.tracking import RunningTotal
from gossipml.settings import KMeansSettings
from gossipml.shard import Shard


MOMENTUM = 0.92
SETTLING_ITERATIONS = 5


class Iteration(NamedTuple):
    """A row of the history."""

    inertia: float  # of the codebook that this iteration made
    move: float  # total squared move of the centroids
    changed: int  # rows whose label then changed
    relocated: int  # empty clusters given a new place
    shifted: int  # centroids shifted just before


def unit_length(centroids: Floats) -> Floats:
    lengths = np.sqrt(np.square(centroids).sum(1, keepdims=True))
    return centroids / np.where(lengths > 0, lengths, 1)


class Lloyd:
    """Every node holds the same `centroids` and `totals`, so all take the same decisions."""

    def __init__(
        self,
        gossip: Gossip,
        shard: Shard,
        start: Floats,
        settings: KMeansSettings,
        rng: np.random.Generator,
        report: Callable[[Iteration], None] | None,
    ) -> None:
        self.gossip, self.settings, self.rng, self.report = gossip, settings, rng, report
        self.clusters = LocalClusters(gossip.node, shard, start)
        self.history: list[Iteration] = []
        self._running: RunningTotal | None = None
        if settings.pushes:
            shape = (len(start) + 1, start.shape[1] + 3)
            self._running = RunningTotal(gossip, settings.pushes, shape)
        self._n_shifted = self._n_changed = 0

    @property
    def centroids(self) -> Floats:
        return self.clusters.centroids

    @property
    def inertia(self) -> float:
        return float(self.totals[:, ERROR].sum())

    @property
    def iterations_left(self) -> int:
        return self.settings.max_iter - len(self.history)

    async def begin(self) -> None:
        await self.jump_to(self.centroids)
        self._small_move = self.settings.tol * mean_variance(self.centroids, self.totals)

    async def jump_to(self, centroids: Floats, n_shifted: int = 0) -> None:
        """Take centroids that no iteration led to."""
        await self._assign(self._constrained(centroids))
        await self._make_exact()
        self._n_changed, self._n_shifted = max(self._n_changed, 1), n_shifted

    async def descend(self, good_enough: Callable[[float, float], bool] | None = None) -> str:
        """Iterate until converged, or until good_enough(last inertia, inertia). Returns why it stopped."""
        while self.iterations_left:
            before, stable = self.inertia, self._n_changed == 0
            step = await self._iterate()
            if not step.relocated and not self._can_relocate():
                if stable and self._was_exact and not step.changed:
                    reason = "no_change"
                elif step.move <= self._small_move and self.settings.tol and self._was_exact:
                    reason = "tol"
                elif good_enough and good_enough(before, step.inertia):
                    reason = "good_enough"
                else:
                    continue
                await self._make_exact()
                return reason
        await self._make_exact()
        return "max_iter"

    async def coast(self) -> None:
        """Iterate with momentum, dropped whenever the inertia rises.

        On large data without clear clusters, plain steps creep one way for hundreds of iterations.
        """
        velocity = None
        while self.iterations_left > SETTLING_ITERATIONS and not self._can_relocate():
            old, before = self.centroids, self.inertia
            step = await self._iterate(velocity)
            if not step.changed or step.move <= self._small_move:
                return
            velocity = MOMENTUM * (self.centroids - old) if step.inertia < before else None

    async def _iterate(self, velocity: Floats | None = None) -> Iteration:
        old, self._was_exact = self.centroids, self._exact
        new, n_relocated = await self._next_centroids()
        if velocity is not None:
            new = self._constrained(new + velocity)
        await self._assign(new)
        move = float(np.square(new - old).sum())
        # With few pushes the totals are rough. Anything that ends the run rests on exact ones.
        doubtful = self.totals[:, COUNT].min() < 0.5 or self.inertia < 0
        if (
            doubtful
            or self._n_changed == 0
            or move <= self._small_move
            or self.iterations_left == 1
        ):
            await self._make_exact()
        step = Iteration(self.inertia, move, self._n_changed, n_relocated, self._n_shifted)
        self._n_shifted = 0
        self.history.append(step)
        if self.report:
            self.report(step)
        return step

    def _can_relocate(self) -> bool:
        return bool(self.totals[:, COUNT].min() < 0.5 and len(shifting.by_error(self.totals)))

    async def _next_centroids(self) -> tuple[Floats, int]:
        """The clusters' means, with empty clusters given a new place; and how many those were."""
        if not self._can_relocate():
            return self._means(self.totals), 0
        empty = np.flatnonzero(self.totals[:, COUNT] < 0.5)
        if not self.settings.private:
            totals = await shifting.give_farthest_rows(
                self.gossip, self.clusters, self.totals, empty
            )
            return self._means(totals), int((totals[empty, COUNT] > 0.5).sum())
        crowded = shifting.by_error(self.totals)[: len(empty)]
        centroids = means(self.centroids, self.totals)
        centroids = shifting.split(centroids, self.totals, crowded, empty[: len(crowded)], self.rng)
        return self._constrained(centroids), len(crowded)

    def _means(self, totals: Floats) -> Floats:
        return self._constrained(means(self.centroids, totals))

    def _constrained(self, centroids: Floats) -> Floats:
        return unit_length(centroids) if self.settings.spherical else centroids

    async def _assign(self, centroids: Floats) -> None:
        if self._running:
            recentre(self._running.surplus[:-1], centroids - self.centroids)
        self._n_changed_here = await self.clusters.assign(centroids)
        if self._running:
            self._own_totals = await self._running.estimate(self._term())
        else:
            self._own_totals = await self.gossip.estimate_total(self._term())
        self._adopt(await self.gossip.agree(self._own_totals), exact=not self._running)

    async def _make_exact(self) -> None:
        if self._running and not self._exact:
            self._adopt(await self._running.settle(self._term()), exact=True)

    def _term(self) -> Floats:
        """What this node adds to the totals: its statistics, and a last row for its changed labels."""
        last = np.zeros((1, self.clusters.statistics.shape[1]))
        last[0, 0] = self._n_changed_here
        return np.concatenate([self.clusters.statistics, last])

    def _adopt(self, totals: Floats, exact: bool) -> None:
        self.totals, self._exact = totals[:-1], exact
        self._n_changed = max(0, round(totals[-1, 0]))

    async def relative_error_to_consensus(self) -> float:
        """REC (Eq. 9) of the codebooks that the nodes' own estimates gave in the last pass."""
        own = self._own_totals[:-1]
        consensus = means(self.centroids, await self.gossip.exact_total(self.clusters.statistics))
        error = np.square(means(self.centroids, own) - consensus).sum()
        mean_error = (await self.gossip.exact_total(np.array([error])))[0] / self.gossip.size
        return float(mean_error / (np.square(consensus).sum() or 1))
