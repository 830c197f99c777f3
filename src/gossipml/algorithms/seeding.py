"""Starting codebooks. With shared rows, the start depends on the seed but not on who holds what."""

import functools

import numpy as np

from gossipml.algorithms.clusters import COUNT, ERROR, WEIGHT, LocalClusters, means
from gossipml.algorithms.passes import each_part, rows_with_lowest_keys
from gossipml.arrays import Floats, Integers, Rows
from gossipml.gossip.group import Gossip
from gossipml.kernels import kernel
from gossipml.kernels.nearest import grid_around, plain_codebook
from gossipml.shard import Shard

SAMPLING_ROUNDS = 3
OVERSAMPLING = 2  # rows drawn per round, in units of K
MIN_AVERAGED_ROWS = 5


def scrambled(numbers: Rows, stream: int) -> Rows:
    """64 bits that look random, for each number (SplitMix64's mixer)."""
    bits = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(stream)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits


def exponentials(numbers: Integers, stream: int) -> Floats:
    """An Exp(1) draw that is a function of the row number alone."""
    return -np.log(((scrambled(numbers, stream) >> np.uint64(12)).astype(float) + 0.5) * 2.0**-52)


async def draw_rows(
    gossip: Gossip, shard: Shard, count: int, rng: np.random.Generator, odds: Floats | None = None
) -> Floats:
    """Rows drawn without replacement, with chances in proportion to weight x odds."""
    stream = int(rng.integers(2**63))

    def keys_of(part: slice) -> Floats:
        draws = exponentials(shard.numbers_of(part), stream)
        rates = shard.weigh(np.ones(len(draws)) if odds is None else odds[part], part)
        with np.errstate(divide="ignore", over="ignore"):
            return draws / rates

    rows, _ = await rows_with_lowest_keys(gossip, shard, count, keys_of)
    return rows


async def kmeans_parallel(
    gossip: Gossip, shard: Shard, count: int, rng: np.random.Generator
) -> Floats:
    """k-means||: oversample by squared distance, then reduce by weighted greedy k-means++."""
    uniforms = rng.random((count, kernel().PANEL_SIZE))
    distances = np.full(len(shard.rows), np.inf)
    nearest = np.zeros(len(shard.rows), np.int32)
    candidates = np.empty((0, shard.rows.shape[1]))

    def approach(codebook: object, offset: int, part: slice) -> None:
        labels = np.empty(part.stop - part.start, np.int32)
        found = np.empty(len(labels))
        kernel().search(codebook, shard.rows[part], labels, distances=found)
        np.copyto(nearest[part], labels + offset, where=found < distances[part])
        np.minimum(distances[part], found, out=distances[part])

    for size in [1] + [OVERSAMPLING * count] * SAMPLING_ROUNDS:
        drawn = await draw_rows(gossip, shard, size, rng, distances if len(candidates) else None)
        if not len(drawn):
            break
        work = functools.partial(approach, plain_codebook(shard.rows, drawn), len(candidates))
        async for _ in each_part(gossip.node, shard, len(drawn), work):
            pass
        candidates = np.concatenate([candidates, drawn])
        await gossip.compare_paces()
    if not len(candidates):
        return candidates

    held = np.bincount(nearest, shard.weights, len(candidates)).astype(float)
    weights = await gossip.total(held)
    chosen = None
    if gossip.is_first:
        # Sorted, so that neither the order of the draws nor repeated rows affect the choice.
        order = np.lexsort(candidates.T[:8])
        order = order[weights[order] > 0]
        pool = candidates[order]
        grid = grid_around(pool, pool)
        chosen = order[kernel().greedy_plus_plus(grid, pool, weights[order], uniforms)].astype(
            float
        )
    return candidates[(await gossip.announce(chosen)).astype(int)]


async def local_averages(
    alone: Gossip, shard: Shard, count: int, rng: np.random.Generator
) -> Shard:
    """A stand-in for private rows: the weighted means of small local clusters.

    A mean of few rows, or of equal ones, would give a row away, and is left out.
    """
    count *= OVERSAMPLING
    first_number = alone.node.rank * count
    n_local = min(count, len(shard.rows) // (2 * MIN_AVERAGED_ROWS) + 1)
    centroids = await kmeans_parallel(alone, shard, n_local, rng)
    if not len(centroids):
        return Shard(centroids, range(0))
    clusters = LocalClusters(alone.node, shard, centroids)
    await clusters.assign(centroids)
    statistics = clusters.statistics
    safe = (statistics[:, COUNT] >= MIN_AVERAGED_ROWS) & (statistics[:, ERROR] > 0)
    numbers = first_number + np.flatnonzero(safe)
    return Shard(means(centroids, statistics)[safe], numbers, statistics[safe, WEIGHT])


async def seed(
    gossip: Gossip, shard: Shard, method: str, count: int, private: bool, rng: np.random.Generator
) -> Floats:
    """`count` centroids. If the data offers fewer, copies fill up and are relocated as empty."""
    width = shard.rows.shape[1]
    if private:
        own_rng = np.random.default_rng([int(rng.integers(2**63)), gossip.node.rank])
        shard = await local_averages(gossip.alone(), shard, count, own_rng)
    if method == "independent":
        own_rng = np.random.default_rng([int(rng.integers(2**63)), gossip.node.rank])
        return np.resize(await draw_rows(gossip.alone(), shard, count, own_rng), (count, width))
    draw = draw_rows if method == "random" else kmeans_parallel
    # A stream of its own, since how much of it is used depends on the data.
    centroids = await draw(gossip, shard, count, rng.spawn(1)[0])
    return np.resize(centroids, (count, width))
