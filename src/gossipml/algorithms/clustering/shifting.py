"""Moving centroids from where they are idle to where they are needed."""

import numpy as np

from gossipml.algorithms.clustering.local import LocalClusters
from gossipml.algorithms.clustering.passes import each_part, rows_with_lowest_keys
from gossipml.algorithms.clustering.statistics import COUNT, ERROR, RESIDUAL, WEIGHT
from gossipml.arrays import Floats, Integers, as_dense, part_of
from gossipml.gossip.group import Gossip
from gossipml.kernels.nearest import nearest_labels, searcher

SPLIT_DISTANCE = 0.25  # of the two halves from the old centroid, in units of the cluster's radius


def split(
    centroids: Floats, totals: Floats, crowded: Integers, spare: Integers, rng: np.random.Generator
) -> Floats:
    """Each crowded centroid and a spare one become a pair, either side of where the first stood."""
    offsets = rng.normal(size=(len(crowded), centroids.shape[1]))
    radii = np.sqrt(totals[crowded, ERROR] / totals[crowded, WEIGHT])
    offsets *= (SPLIT_DISTANCE * radii / np.sqrt(np.square(offsets).sum(1)))[:, None]
    centroids = centroids.copy()
    centroids[spare] = centroids[crowded] + offsets
    centroids[crowded] -= offsets
    return centroids


def _ascending(values: Floats) -> Integers:
    """Values that differ only by rounding keep their order, so the node count cannot decide a tie."""
    fractions, exponents = np.frexp(values)
    return np.argsort(np.ldexp(fractions.round(8), exponents), kind="stable")


def by_error(totals: Floats) -> Integers:
    """The clusters that can be split, worst first."""
    order = _ascending(-totals[:, ERROR])
    rounding = 1e-12 * abs(totals[:, ERROR].sum())
    return order[(totals[order, ERROR] > rounding) & (totals[order, COUNT] > 1.5)]


async def give_farthest_rows(
    gossip: Gossip, clusters: LocalClusters, totals: Floats, empty: Integers
) -> Floats:
    """The totals after each empty cluster takes a row far from its centroid, as in scikit-learn."""
    shard, centroids = clusters.shard, clusters.centroids

    def keys_of(part: slice) -> Floats:
        distances = clusters.squared_distances(part)
        return np.where(shard.weigh(distances, part) > 0, -distances, np.inf)

    rows, weights = await rows_with_lowest_keys(gossip, shard, len(empty), keys_of)
    totals = totals.copy()
    old_labels = nearest_labels(rows, centroids, threads=1)
    for row, weight, old, new in zip(as_dense(rows), weights, old_labels, empty, strict=False):
        for label, sign in (old, -1), (new, 1):
            totals[label, RESIDUAL] += sign * weight * (row - centroids[label])
            totals[label, WEIGHT] += sign * weight
            totals[label, COUNT] += sign
    return totals


async def utilities(gossip: Gossip, clusters: LocalClusters) -> Floats:
    """How much the error would grow without each centroid: the sum of d2^2 - d1^2 over its rows."""
    shard, count = clusters.shard, len(clusters.centroids)
    search = searcher(shard.rows, clusters.centroids)

    def losses(part: slice) -> Floats:
        labels = clusters.labels[part]
        runner_up = np.empty(len(labels))
        search(part_of(shard.rows, part), np.empty_like(labels), barred=labels, distances=runner_up)
        loss = runner_up - clusters.squared_distances(part)
        return np.bincount(labels, shard.weigh(loss, part), count).astype(float)

    local = np.zeros(count)
    async for part in each_part(gossip.node, shard, count, losses):
        local += part
    return await gossip.total(local)


def relative_deviation(totals: Floats) -> float:
    """The RSD of Algorithm 4 as printed, which is sqrt(K) times the usual one."""
    errors = totals[:, ERROR]
    return float(np.sqrt(np.square(errors - errors.mean()).sum()) / (errors.mean() or 1))


def shift_as_printed(centroids: Floats, totals: Floats, rng: np.random.Generator) -> Floats:
    """Algorithm 4: the centroid with the lowest error joins the one with the highest."""
    return split(centroids, totals, by_error(totals)[:1], _ascending(totals[:, ERROR])[:1], rng)


def shift_least_useful(
    centroids: Floats,
    totals: Floats,
    utility: Floats,
    count: int,
    skip: int,
    rng: np.random.Generator,
) -> Floats:
    """Move the `count` least useful centroids into the worst clusters but for the `skip` worst."""
    crowded = np.roll(by_error(totals), -skip)[:count]
    labels = np.arange(len(centroids), dtype=np.int32)
    neighbours = nearest_labels(centroids, centroids, threads=1, barred=labels)
    # A centroid is idle only while its neighbour is there to take its rows.
    kept = set(crowded.tolist())
    spare: list[int] = []
    for label in _ascending(utility).tolist():
        if label not in kept and len(spare) < len(crowded):
            spare.append(label)
            kept.add(int(neighbours[label]))
    return split(centroids, totals, crowded[: len(spare)], np.array(spare, int), rng)
