"""K-means as the program of one node: seed, descend, shift, and keep the best start."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.algorithms.clustering import seeding
from gossipml.algorithms.clustering.asynchronous import FreeLloyd
from gossipml.algorithms.clustering.improving import descend_and_balance, descend_and_shift
from gossipml.algorithms.clustering.lloyd import Iteration, Lloyd
from gossipml.algorithms.clustering.local import local_clusters
from gossipml.algorithms.clustering.measures import consensus_of
from gossipml.algorithms.clustering.paper import PaperLloyd
from gossipml.algorithms.clustering.statistics import COUNT
from gossipml.algorithms.columns import count_rows
from gossipml.arrays import Floats, Held, pieces
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.kernels.nearest import nearest_labels
from gossipml.settings.algorithms import MAX_CODEBOOK, KMeansSettings
from gossipml.shard import Shard

SEEDING_METHODS = ("kmeans++", "k-means++", "random", "independent")

PROTOCOLS: dict[str, type[Lloyd]] = {"paper": PaperLloyd, "async": FreeLloyd}


@dataclass
class Clustering:
    centroids: Floats
    labels: Held  # of this node's rows
    n_rows: int  # of all nodes
    inertia: float
    history: list[Iteration]
    stop_reason: str
    rec: float
    n_empty: int
    steps: list[tuple[Floats, Floats]]  # kept only to be measured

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
    weights, n_weighted = shard.weights, shard.n_rows
    if weights is not None:
        n_weighted = sum(int(np.count_nonzero(weights[part])) for part in pieces(weights))
    n_rows, _, n_weighted = await count_rows(gossip, shard.rows, n_weighted)
    refuse_shapes(settings, n_rows, shard.rows.shape[1])
    if not n_weighted:
        raise InputError(
            "every row has a weight of zero" + settings.spherical * ", or is all zeros"
        )
    seeded = isinstance(settings.init, str)
    kept = await gossip.recall("kmeans")
    if kept and kept["n_rows"] != n_rows:  # rows were lost, so no earlier inertia compares any more
        kept = {name: kept[name] for name in ("attempt", "centroids", "history")}
    best = await _earlier_best(gossip, shard, kept, n_rows)
    for attempt in range(kept.get("attempt", 0), settings.n_init if seeded else 1):
        rng = np.random.default_rng([gossip.seed, attempt, 1])
        start = kept.get("centroids")
        if start is None:
            start = await _seed(gossip, shard, settings, rng) if seeded else settings.init
        lloyd = PROTOCOLS.get(settings.protocol, Lloyd)(gossip, shard, start, settings, rng, report)
        lloyd.outer |= {"attempt": attempt, "n_rows": n_rows} | _to_keep(best)
        await lloyd.begin(kept)
        found, kept = await _descend(lloyd, n_rows), {}
        if best is None or found.inertia < best.inertia * (1 - 1e-9):
            best = found
    assert best is not None
    return best


def _to_keep(best: Clustering | None) -> dict[str, Any]:
    if best is None:
        return {}
    facts = best.inertia, best.history, best.stop_reason, best.rec, best.n_empty
    return {"earlier centroids": best.centroids, "earlier": facts}


async def _earlier_best(
    gossip: Gossip, shard: Shard, kept: dict[str, Any], n_rows: int
) -> Clustering | None:
    """Of the starts that were done when the run was interrupted."""
    if "earlier" not in kept:
        return None
    centroids, (inertia, steps, stop_reason, rec, n_empty) = (
        np.array(kept["earlier centroids"]),
        kept["earlier"],
    )
    labels = nearest_labels(
        shard.rows, centroids, gossip.node.threads, shard.room.empty(shard.n_rows, np.int32)
    )
    history = [Iteration(*step) for step in steps]
    return Clustering(centroids, labels, n_rows, inertia, history, stop_reason, rec, n_empty, [])


async def _seed(
    gossip: Gossip, shard: Shard, settings: KMeansSettings, rng: np.random.Generator
) -> Floats:
    start = await seeding.seed(
        gossip, shard, settings.init, settings.n_clusters, settings.private, rng
    )
    if settings.init != "independent" or settings.protocol == "paper":
        return start
    # The other protocols need one codebook: that which the paper's first iteration tends to.
    clusters = local_clusters(gossip.node, shard, start)
    await clusters.assign(start)
    return await consensus_of(gossip, clusters)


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


def memory_needed(settings: KMeansSettings, width: int, sparse: bool, threads: int) -> int:
    """Beside what grows with the rows: copies of the statistics, or the rows drawn for seeding."""
    draws_rows = isinstance(settings.init, str) and "++" in settings.init and not sparse
    copies = 24 if draws_rows else 9 if sparse else 8 + 2 * threads
    return 8 * (width + 3) * (copies * int(settings.n_clusters) + 48 * threads * sparse)


async def _descend(lloyd: Lloyd, n_rows: int) -> Clustering:
    if lloyd.settings.shift == "off" or len(lloyd.centroids) == 1:
        stop_reason = await lloyd.descend()
    elif lloyd.settings.shift == "paper":
        stop_reason = await descend_and_balance(lloyd)
    else:
        stop_reason = await descend_and_shift(lloyd)
    return Clustering(
        np.array(lloyd.centroids),
        lloyd.clusters.labels,
        n_rows,
        lloyd.inertia,
        lloyd.history,
        stop_reason,
        await lloyd.rec(),
        int((lloyd.totals[:, COUNT] < 0.5).sum()),
        lloyd.steps,
    )
