"""The paper's measures of how far the nodes' own codebooks are from the central one."""

from collections.abc import Callable

import numpy as np

from gossipml.algorithms.clustering.local import LocalClusters, local_clusters
from gossipml.algorithms.clustering.statistics import ERROR, RESIDUAL, WEIGHT, means
from gossipml.arrays import Floats
from gossipml.gossip.group import Gossip
from gossipml.kernels import kernel
from gossipml.shard import Shard


async def consensus_of(gossip: Gossip, clusters: LocalClusters) -> Floats:
    """The true means of the clusters that the nodes have formed, each by its own codebook (Eq. 4)."""
    (origin,) = await gossip.announce_arrays(lambda: [clusters.centroids])
    return means(origin, await gossip.exact_total(clusters.about(origin)))


async def mean_codebook(gossip: Gossip, clusters: LocalClusters) -> Floats:
    """The nodes' centroids, each weighted by the rows that it holds there."""
    (origin,) = await gossip.announce_arrays(lambda: [clusters.centroids])
    term = clusters.statistics.copy()
    term[:, RESIDUAL] = term[:, WEIGHT, None] * (clusters.centroids - origin)
    return means(origin, await gossip.exact_total(term))


def relative_error(codebook: Floats, consensus: Floats) -> float:
    """One node's term of REC (Eq. 9)."""
    return float(
        kernel().squared_gap(codebook, consensus)
        / (np.einsum("kd,kd->", consensus, consensus) or 1)
    )


async def replay(
    gossip: Gossip,
    shard: Shard,
    steps: list[tuple[Floats, Floats]],
    constrained: Callable[[Floats], Floats],
) -> dict[str, Floats]:
    """MSE, REC and PMM from this node's codebooks before and after each iteration.

    It is done after the run, so that it cannot change it.
    """
    clusters = local_clusters(gossip.node, shard, steps[0][0])
    terms = []
    for before, after in steps:
        await clusters.assign(before)
        consensus = constrained(await consensus_of(gossip, clusters))
        await clusters.assign(consensus)
        mismatches = await clusters.assign(after)
        error, weight = clusters.statistics[:, [ERROR, WEIGHT]].sum(0)
        terms.append([error, weight, relative_error(after, consensus), mismatches, shard.n_rows])
    error, weight, rec, mismatches, n_rows = (await gossip.exact_total(np.array(terms, float))).T
    return {"mse": error / weight, "rec": rec / gossip.size, "pmm": mismatches / n_rows}
