"""Algorithm 1 of Fellus, Picard and Gosselin (2013): every node keeps a codebook of its own."""

from typing import Any

import numpy as np

from gossipml.algorithms.clustering.lloyd import Iteration, Lloyd
from gossipml.algorithms.clustering.statistics import COUNT, RESIDUAL, WEIGHT
from gossipml.arrays import Floats


class PaperLloyd(Lloyd):
    """`centroids` and `totals` are this node's own, until `_make_exact` ends a descent.

    The paper lets each node decide alone when to stop, which would take its rows away from the
    rest. Here the first node's figures decide for all.
    """

    async def begin(self, kept: dict[str, Any]) -> None:
        await super().begin(kept)
        (self._small_move,) = await self._first_nodes(self._small_move)

    async def jump_to(self, centroids: Floats, n_shifted: int = 0) -> None:
        await self._assign(self.constrained(centroids))
        (self._inertia,) = await self._first_nodes(super().inertia)
        self._n_changed, self._n_shifted = 1, n_shifted

    async def _first_nodes(self, *figures: float) -> list[float]:
        return (
            await self.gossip.announce(np.array(figures, float) if self.gossip.is_first else None)
        ).tolist()

    @property
    def inertia(self) -> float:
        return super().inertia if self._exact else self._inertia

    async def _assign(self, centroids: Floats) -> None:
        self._n_changed_here = await self.clusters.assign(centroids)
        # Lines 5 to 9: s_k is the plain sum of the rows, n_k its weight, d_k the squared error.
        term = self._term().copy()
        term[:-1, RESIDUAL] += term[:-1, WEIGHT, None] * centroids
        mass = await self.gossip.push_sum_as_printed(np.append(term, 1))
        # Line 12: s_k / w_k, restated about this node's centroids.
        own = mass[:-1].reshape(term.shape) * (self.gossip.size / max(mass[-1], 1e-300))
        own[:-1, RESIDUAL] -= own[:-1, WEIGHT, None] * centroids
        own[:-1, COUNT] = own[:-1, WEIGHT] > 0
        self._own_totals, self.totals, self._exact = own, own[:-1], False
        self._n_changed = int(np.ceil(own[-1, 0]))

    async def _iterate(self, velocity: Floats | None = None) -> Iteration:
        old, new, self._was_exact = self.centroids, self._means(self.totals), True
        await self._assign(new)
        self._inertia, move, n_changed = await self._first_nodes(
            super().inertia, np.square(new - old).sum(), self._n_changed
        )
        self._n_changed = int(n_changed)
        return self._record(old, new, self.inertia, move)

    def _can_relocate(self) -> bool:
        return False

    async def coast(self) -> None:
        """The paper has no momentum."""

    async def _make_exact(self) -> None:
        if not self._exact:
            await self._reunite(self._means(self.totals))
