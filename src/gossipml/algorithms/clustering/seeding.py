"""Starting codebooks. With shared rows, the start depends on the seed but not on who holds what."""

import functools

import numpy as np

from gossipml.algorithms.clustering.local import local_clusters
from gossipml.algorithms.clustering.passes import each_part, rows_with_lowest_keys
from gossipml.algorithms.clustering.statistics import COUNT, ERROR, WEIGHT, means
from gossipml.arrays import (
    Floats,
    Held,
    Integers,
    Matrix,
    as_dense,
    is_sparse,
    part_of,
    pieces,
)
from gossipml.gossip.group import Gossip
from gossipml.kernels import kernel
from gossipml.kernels.nearest import Search, grid_around, searcher
from gossipml.shard import Shard

SAMPLING_ROUNDS = 3
OVERSAMPLING = 2  # rows drawn per round, in units of K
MIN_AVERAGED_ROWS = 5
POOL_VALUES = 2**22


def exponentials(numbers: Integers, stream: int) -> Floats:
    """An Exp(1) draw that is a function of the row number alone."""
    return -np.log(kernel().uniforms(np.ascontiguousarray(numbers, np.int64), stream))


async def draw_rows(
    gossip: Gossip, shard: Shard, count: int, rng: np.random.Generator, odds: Held | None = None
) -> Matrix:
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
    distances, nearest = (
        shard.room.full(shard.n_rows, np.inf),
        shard.room.full(shard.n_rows, 0, np.int32),
    )
    draws, n_drawn = list[Matrix](), 0

    def approach(search: Search, offset: int, part: slice) -> None:
        labels = np.empty(part.stop - part.start, np.int32)
        found = np.empty(len(labels))
        search(part_of(shard.rows, part), labels, distances=found)
        kernel().keep_nearer(nearest[part], distances[part], labels, found, offset)

    for size in [1] + [OVERSAMPLING * count] * SAMPLING_ROUNDS:
        drawn = await draw_rows(gossip, shard, size, rng, distances if draws else None)
        if not drawn.shape[0]:
            break
        work = functools.partial(approach, searcher(shard.rows, drawn), n_drawn)
        async for _ in each_part(gossip.node, shard, drawn.shape[0], work):
            pass
        draws.append(drawn)
        n_drawn += drawn.shape[0]
        await gossip.compare_paces()
    if not draws:
        return as_dense(drawn)

    held = np.zeros(n_drawn)
    for part in pieces(nearest):
        held += np.bincount(nearest[part], shard.weights_of(part), n_drawn)
    weights, candidates = await gossip.total(held), _stacked(draws)
    chosen = await gossip.announce(
        _choose(candidates, weights, uniforms) if gossip.is_first else None
    )
    return as_dense(candidates[chosen.astype(int)])


def _stacked(blocks: list[Matrix]) -> Matrix:
    if not is_sparse(blocks[0]):
        return np.concatenate(blocks)
    from scipy.sparse import vstack

    return vstack(blocks, "csr")


def _choose(candidates: Matrix, weights: Floats, uniforms: Floats) -> Floats:
    # Sorted, so that neither the order of the draws nor repeated rows affect the choice.
    order = np.lexsort(as_dense(candidates[:, :8]).T)
    order = order[weights[order] > 0]
    pool = _folded(candidates[order]) if is_sparse(candidates) else candidates[order]
    return order[
        kernel().greedy_plus_plus(grid_around(pool, pool), pool, weights[order], uniforms)
    ].astype(float)


def _folded(rows: Matrix) -> Floats:
    """Points as far apart as these rows: the columns in use, which share places if they are too many."""
    used, places = np.unique(rows.indices, return_inverse=True)
    width = max(1, min(len(used), max(256, POOL_VALUES // rows.shape[0])))
    signs = 1 - 2.0 * (kernel().scrambled(used, 0) >> np.uint64(63))
    return type(rows)(
        (rows.data * signs[places], places % width, rows.indptr), (rows.shape[0], width)
    ).toarray()


async def local_averages(
    alone: Gossip, shard: Shard, count: int, rng: np.random.Generator
) -> Shard:
    """A stand-in for private rows: the weighted means of small local clusters.

    A mean of few rows, or of equal ones, would give a row away, and is left out.
    """
    count *= OVERSAMPLING
    first_number = alone.node.rank * count
    n_local = min(count, shard.n_rows // (2 * MIN_AVERAGED_ROWS) + 1)
    centroids = await kmeans_parallel(alone, shard, n_local, rng)
    if not len(centroids):
        return Shard(centroids, range(0))
    clusters = local_clusters(alone.node, shard, centroids)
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
        return np.resize(
            as_dense(await draw_rows(gossip.alone(), shard, count, own_rng)), (count, width)
        )
    draw = draw_rows if method == "random" else kmeans_parallel
    # A stream of its own, since how much of it is used depends on the data.
    return np.resize(as_dense(await draw(gossip, shard, count, rng.spawn(1)[0])), (count, width))
