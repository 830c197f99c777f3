"""K-means as the program of one node: seed, descend, shift, and keep the best start."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipml.algorithms import seeding, shifting
from gossipml.algorithms.clusters import COUNT
from gossipml.algorithms.lloyd import Iteration, Lloyd
from gossipml.arrays import Floats, Labels
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.settings import KMeansSettings
from gossipml.shard import Shard

SEEDING_METHODS = ("kmeans++", "k-means++", "random")

MAX_CODEBOOK = 2**29  # values; seeding sends 2K rows in a message, and MPI counts up to 2^31

PATIENCE = 100  # plain iterations, after which a run that may shift also takes momentum
SHIFTED_SHARE = 10  # the first try shifts K / 10 centroids
FAILURES_AT_ONE = 3
LEAST_GAIN = 1e-4  # relative; a try that gains less has failed


@dataclass
class Clustering:
    centroids: Floats
    labels: Labels  # of this node's rows
    n_rows: int  # of all nodes
    inertia: float
    history: NDArray[Any]
    stop_reason: str
    rec: float
    n_empty: int

    def warning(self) -> str | None:
        if not self.n_empty:
            return None
        cause = (
            "the data has fewer distinct rows than clusters"
            if self.inertia == 0
            else ("the run ended before they could be filled")
        )
        return f"{self.n_empty} of the {len(self.centroids)} clusters are empty: {cause}"


async def kmeans(
    gossip: Gossip,
    shard: Shard,
    settings: KMeansSettings,
    report: Callable[[Iteration], None] | None = None,
) -> Clustering:
    """`settings.init` is a method or an array. Spherical K-means expects rows of unit length."""
    n_weighted = len(shard.rows) if shard.weights is None else np.count_nonzero(shard.weights)
    n_rows, n_weighted = await gossip.exact_total(np.array([len(shard.rows), n_weighted], float))
    refuse_shapes(settings, int(n_rows), shard.rows.shape[1])
    if not n_weighted:
        raise InputError(
            "every row has a weight of zero" + settings.spherical * ", or is all zeros"
        )
    seeded = isinstance(settings.init, str)
    best = None
    for attempt in range(settings.n_init if seeded else 1):
        rng = np.random.default_rng([gossip.seed, attempt, 1])
        start = settings.init
        if seeded:
            start = await seeding.seed(
                gossip, shard, start, settings.n_clusters, settings.private, rng
            )
        found = await _from_start(Lloyd(gossip, shard, start, settings, rng, report), int(n_rows))
        if best is None or found.inertia < best.inertia * (1 - 1e-9):
            best = found
    assert best is not None
    return best


def refuse_shapes(settings: KMeansSettings, n_rows: int, width: int) -> None:
    wanted = int(settings.n_clusters), width
    if settings.n_clusters > n_rows:
        raise InputError(
            f"cannot make {settings.n_clusters} clusters of {n_rows} rows: K must be at most "
            f"the number of rows (n_samples={n_rows})"
        )
    if math.prod(wanted) > MAX_CODEBOOK:
        raise InputError(f"K x D is {math.prod(wanted)}, and the limit is {MAX_CODEBOOK}")
    if not isinstance(settings.init, str) and settings.init.shape != wanted:
        raise InputError(
            f"the starting centroids have shape {settings.init.shape}, but K and the data "
            f"call for {wanted}"
        )


async def _from_start(lloyd: Lloyd, n_rows: int) -> Clustering:
    await lloyd.begin()
    shifts = lloyd.settings.shift == "utility" and len(lloyd.centroids) > 1
    stop_reason = await lloyd.descend(lambda *_: shifts and len(lloyd.history) >= PATIENCE)
    if stop_reason == "good_enough":
        await lloyd.coast()
        stop_reason = await lloyd.descend()
    if shifts and lloyd.iterations_left > 2:
        stop_reason = await _shift(lloyd, stop_reason)
    columns = list(Iteration.__annotations__.items())
    return Clustering(
        np.array(lloyd.centroids),
        lloyd.clusters.labels,
        n_rows,
        lloyd.inertia,
        np.array(lloyd.history, columns),
        stop_reason,
        await lloyd.relative_error_to_consensus(),
        int((lloyd.totals[:, COUNT] < 0.5).sum()),
    )


async def _shift(lloyd: Lloyd, stop_reason: str) -> str:
    """Shift a few centroids and descend. Keep the result if it is better; if not, shift fewer."""
    best, totals, inertia = lloyd.centroids, lloyd.totals, lloyd.inertia
    count, failures = max(1, len(best) // SHIFTED_SHARE), 0
    reserve = max(2, lloyd.iterations_left // 5)  # for the last descent
    utility = None

    def good_enough(before: float, now: float) -> bool:
        hopeless = now - inertia > 10 * (before - now)
        return hopeless or before - now < LEAST_GAIN * now or lloyd.iterations_left <= reserve

    while failures < FAILURES_AT_ONE and lloyd.iterations_left > reserve and inertia > 0:
        if utility is None:
            utility = await shifting.utilities(lloyd.gossip, lloyd.clusters)
        shifted = shifting.shift_least_useful(best, totals, utility, count, failures, lloyd.rng)
        await lloyd.jump_to(shifted, count)
        await lloyd.descend(good_enough)
        gain = 1 - lloyd.inertia / inertia
        if gain > 1e-9:
            best, totals, inertia, utility = lloyd.centroids, lloyd.totals, lloyd.inertia, None
        if gain > LEAST_GAIN:
            failures = 0
        elif count > 1:
            count //= 2
        else:
            failures += 1
    if inertia == 0 and best is lloyd.centroids:
        return stop_reason
    await lloyd.jump_to(best)
    return await lloyd.descend()
