"""Passes over a node's rows."""

from collections.abc import AsyncIterator, Callable

import numpy as np

from gossipml.arrays import Floats, Integers, Matrix, Rows, csr_of, is_sparse, values_per_row
from gossipml.gossip.group import Gossip
from gossipml.gossip.lowest import keep_lowest, lowest_of_all
from gossipml.kernels.threads import Result, in_order, segments
from gossipml.network.node import Node
from gossipml.shard import Shard


async def each_part(
    node: Node, shard: Shard, n_centroids: int, work: Callable[[slice], Result]
) -> AsyncIterator[Result]:
    """Do the work on the node's threads, letting messages move in between."""
    parts = segments(shard.rows, n_centroids)
    for part, result in zip(parts, in_order(work, parts, node.threads), strict=True):
        await node.pause(work=(part.stop - part.start) * values_per_row(shard.rows) * n_centroids)
        yield result


async def rows_with_lowest_keys(
    gossip: Gossip, shard: Shard, count: int, keys_of: Callable[[slice], Floats]
) -> tuple[Matrix, Floats]:
    """The rows with the lowest finite keys among all nodes, lowest first, as float64; and their weights."""
    own = np.empty((0, 3))  # key, row number, and place in the shard

    def shortlist(part: slice) -> Floats:
        keys = keys_of(part)
        # Any `count` keys bound the lowest from above, so a stale `own` does no harm.
        limit = (
            own[-1, 0]
            if len(own) == count
            else np.partition(keys, count - 1)[count - 1]
            if len(keys) > count
            else np.inf
        )
        places = np.flatnonzero((keys <= limit) & (keys < np.inf))
        return np.column_stack([keys[places], shard.numbers_of(part)[places], part.start + places])

    async for records in each_part(gossip.node, shard, 1, shortlist):
        if len(records):
            own = keep_lowest(np.concatenate([own, records]), count)
    # Only the keys are gossiped. Then each winning row travels once.
    winners = await lowest_of_all(gossip, own[:, :2], count)
    ranks = np.flatnonzero(np.isin(winners[:, 1], own[:, 1]))
    places = own[: len(ranks), 2].astype(np.int64)
    rows, weights = (
        shard.rows[places],
        np.ones(len(places)) if shard.weights is None else shard.weights[places],
    )
    if not is_sparse(rows):
        records = await _of_all(gossip, ranks, weights, rows)
        return np.ascontiguousarray(records[:, 2:]), records[:, 1]
    weights = (await _of_all(gossip, ranks, weights))[:, 1]
    owners, columns, values = (
        await _of_all(gossip, np.repeat(ranks, np.diff(rows.indptr)), rows.indices, rows.data)
    ).T
    starts = np.searchsorted(owners, np.arange(len(winners) + 1))
    return csr_of(values.copy(), columns.astype(np.int64), starts, rows.shape[1]), weights


async def _of_all(gossip: Gossip, keys: Integers, *columns: Rows) -> Floats:
    """All nodes' records, by their keys."""
    own = np.column_stack([keys.astype(float), *columns])
    records = (await gossip.collect(own, np.append)).reshape(-1, own.shape[1])
    return records[np.argsort(records[:, 0], kind="stable")]
