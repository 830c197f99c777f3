"""Lloyd's iteration over all nodes: assign locally, add up by gossip, move the centroids."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gossipml.algorithms.clustering import shifting
from gossipml.algorithms.clustering.local import local_clusters
from gossipml.algorithms.clustering.measures import consensus_of, mean_codebook, relative_error
from gossipml.algorithms.clustering.statistics import COUNT, ERROR, mean_variance, means
from gossipml.arrays import Floats
from gossipml.gossip.group import Gossip
from gossipml.gossip.tracking import RunningTotal
from gossipml.kernels import kernel
from gossipml.settings.algorithms import KMeansSettings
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
    messages: float  # sent so far
    bytes: float


GoodEnough = Callable[[float, float], bool]  # given the inertia before and after an iteration


def unit_length(centroids: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("kd,kd->k", centroids, centroids))[:, None]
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
        self.clusters = local_clusters(gossip.node, shard, start)
        self.history: list[Iteration] = []
        self._running: RunningTotal | None = None
        if settings.pushes and settings.protocol == "paced":
            shape = (len(start) + 1, start.shape[1] + 3)
            self._running = RunningTotal(gossip, settings.pushes, shape)
        self.steps: list[tuple[Floats, Floats]] = []  # codebooks before and after, to measure
        self._n_shifted = self._n_changed = 0
        self._rec: float | None = None
        # The variables of the loops around `descend`, which are kept with the codebook.
        self.outer: dict[str, Any] = {}

    @property
    def centroids(self) -> Floats:
        return self.clusters.centroids

    @property
    def inertia(self) -> float:
        return float(self.totals[:, ERROR].sum())

    @property
    def iterations_left(self) -> int:
        return self.settings.max_iter - len(self.history)

    async def begin(self, kept: dict[str, Any]) -> None:
        """From the start, or from the top of the iteration that was `kept`."""
        await self.jump_to(self.centroids)
        self._small_move = self._tolerated_move()
        self.history += [Iteration(*step) for step in kept.get("history", [])]
        if "iteration" in kept:
            self._small_move, self._n_changed, self._n_shifted, self.rng.bit_generator.state = kept[
                "iteration"
            ]
            self.outer |= kept

    def keep(self) -> None:
        # Measuring needs every node's codebooks from the start.
        if self.gossip.may_restart and not self.settings.measure:
            variables = (
                self._small_move,
                self._n_changed,
                self._n_shifted,
                self.rng.bit_generator.state,
            )
            own = {
                "centroids": self.centroids,
                "history": list(self.history),
                "iteration": variables,
            }
            self.gossip.keep("kmeans", self.outer | own)

    async def _before_iterating(self) -> None:
        self.keep()
        await self.gossip.compare_paces()

    async def jump_to(self, centroids: Floats, n_shifted: int = 0) -> None:
        """Take centroids that no iteration led to."""
        await self._assign(self.constrained(centroids))
        await self._make_exact()
        self._n_changed, self._n_shifted = max(self._n_changed, 1), n_shifted

    def _tolerated_move(self) -> float:
        return self.settings.tol and self.settings.tol * mean_variance(self.centroids, self.totals)

    async def descend(self, good_enough: GoodEnough | None = None) -> str:
        """Iterate until converged or good enough. Returns why it stopped."""
        reason = None
        while self.iterations_left and not reason:
            await self._before_iterating()
            before, stable = self.inertia, self._n_changed == 0
            reason = self._reason_to_stop(await self._iterate(), before, stable, good_enough)
        await self._make_exact()
        return reason or "max_iter"

    def _reason_to_stop(
        self, step: Iteration, before: float, stable: bool, good_enough: GoodEnough | None
    ) -> str | None:
        if step.relocated or self._can_relocate() or len(self.history) < self.settings.min_iter:
            return None
        if self._was_exact and stable and not step.changed:
            return "no_change"
        if self._was_exact and self.settings.tol and step.move <= self._small_move:
            return "tol"
        return "good_enough" if good_enough and good_enough(before, step.inertia) else None

    async def coast(self) -> None:
        """Iterate with momentum, dropped whenever the inertia rises.

        On large data without clear clusters, plain steps creep one way for hundreds of iterations.
        """
        while self.iterations_left > SETTLING_ITERATIONS and not self._can_relocate():
            await self._before_iterating()
            old, before = self.centroids, self.inertia
            step = await self._iterate(self.outer.get("velocity"))
            if not step.changed or step.move <= self._small_move:
                return
            velocity = MOMENTUM * (self.centroids - old)
            self.outer["velocity"] = velocity if step.inertia < before else None

    async def _iterate(self, velocity: Floats | None = None) -> Iteration:
        old, self._was_exact = self.centroids, self._exact
        plain = self._means(self.totals)
        new, n_relocated = await self._relocate() if self._can_relocate() else (plain, 0)
        if velocity is not None:
            new = self.constrained(new + velocity)
        await self._assign(new)
        move = kernel().squared_gap(new, old)
        # With few pushes the totals are rough. Anything that ends the run rests on exact ones.
        doubtful = self.totals[:, COUNT].min() < 0.5 or self.inertia < 0
        if (
            doubtful
            or self._n_changed == 0
            or move <= self._small_move
            or self.iterations_left == 1
        ):
            await self._make_exact()
        return self._record(old, plain, self.inertia, move, n_relocated)

    def _record(
        self, old: Floats, new: Floats, inertia: float, move: float, n_relocated: int = 0
    ) -> Iteration:
        node = self.gossip.node
        sent = node.messages_sent, node.bytes_sent
        step = Iteration(
            float(inertia), float(move), self._n_changed, n_relocated, self._n_shifted, *sent
        )
        self._n_shifted = 0
        self.history.append(step)
        if self.settings.measure:
            self.steps.append((old, new))
        if self.report:
            self.report(step)
        return step

    def _can_relocate(self) -> bool:
        return bool(self.totals[:, COUNT].min() < 0.5 and len(shifting.by_error(self.totals)))

    async def _relocate(self) -> tuple[Floats, int]:
        """The clusters' means, with empty clusters given a new place; and how many those were."""
        empty = np.flatnonzero(self.totals[:, COUNT] < 0.5)
        if not self.settings.private:
            totals = await shifting.give_farthest_rows(
                self.gossip, self.clusters, self.totals, empty
            )
            return self._means(totals), int((totals[empty, COUNT] > 0.5).sum())
        crowded = shifting.by_error(self.totals)[: len(empty)]
        centroids = means(self.centroids, self.totals)
        centroids = shifting.split(centroids, self.totals, crowded, empty[: len(crowded)], self.rng)
        return self.constrained(centroids), len(crowded)

    def _means(self, totals: Floats) -> Floats:
        return self.constrained(means(self.centroids, totals, threads=self.gossip.node.threads))

    def constrained(self, centroids: Floats) -> Floats:
        return unit_length(centroids) if self.settings.spherical else centroids

    async def _assign(self, centroids: Floats) -> None:
        if self._running:
            kernel().recentre(self._running.surplus[:-1], self.centroids, centroids)
        self._n_changed_here = await self.clusters.assign(centroids)
        if self._running:
            self._own_totals = await self._running.estimate(self._term())
        else:
            self._own_totals = await self.gossip.estimate_total(self._term(), copy=False)
        self._adopt(await self.gossip.agree(self._own_totals), exact=not self._running)

    async def _make_exact(self) -> None:
        if self._running and not self._exact:
            self._adopt(await self._running.settle(self._term()), exact=True)

    def _term(self) -> Floats:
        """What this node adds to the totals: its statistics, and a last row for its changed labels."""
        term = self.clusters.term()
        term[-1, 0] = self._n_changed_here
        return term

    def _adopt(self, totals: Floats, exact: bool) -> None:
        self.totals, self._exact = totals[:-1], exact
        self._n_changed = max(0, round(totals[-1, 0]))

    async def _assign_exactly(self, centroids: Floats) -> None:
        self._n_changed_here = await self.clusters.assign(centroids)
        self._own_totals = await self.gossip.exact_total(self._term())
        self._adopt(self._own_totals, exact=True)

    async def _reunite(self, own_codebook: Floats) -> None:
        """Where nodes had codebooks of their own: note how they differ, then take their mean."""
        consensus = self.constrained(await consensus_of(self.gossip, self.clusters))
        self._rec = await self._disagreement(own_codebook, consensus)
        await self._assign_exactly(
            self.constrained(await mean_codebook(self.gossip, self.clusters))
        )

    async def _disagreement(self, own_codebook: Floats, consensus: Floats) -> float:
        error = np.array([relative_error(own_codebook, consensus)])
        return float((await self.gossip.exact_total(error))[0] / self.gossip.size)

    async def rec(self) -> float:
        """REC (Eq. 9) of the codebooks that the nodes' own estimates gave, before they last agreed."""
        if self._rec is not None:
            return self._rec
        consensus = self._means(self.totals)
        agreed = np.may_share_memory(self._own_totals, self.totals)
        return await self._disagreement(
            consensus if agreed else self._means(self._own_totals[:-1]), consensus
        )
