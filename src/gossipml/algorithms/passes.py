"""Passes over a node's rows."""

from collections.abc import AsyncIterator, Callable, Iterator

import numpy as np

from gossipml.arrays import Floats, Integers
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
        await node.pause(work=shard.rows[part].size * n_centroids)
        yield result


async def rows_with_lowest_keys(
    gossip: Gossip, shard: Shard, count: int, keys_of: Callable[[slice], Floats]
) -> tuple[Floats, Floats]:
    """The rows with the lowest finite keys among all nodes, lowest first; and their weights."""
    # Key, row number, and place in the shard: the rows themselves are copied only at the end.
    best = np.empty((0, 3))

    def shortlist(part: slice) -> Floats:
        keys = keys_of(part)
        limit = np.partition(keys, count - 1)[count - 1] if len(keys) > count else np.inf
        places = np.flatnonzero((keys <= limit) & (keys < np.inf))
        return np.column_stack([keys[places], shard.numbers_of(part)[places], part.start + places])

    async for records in each_part(gossip.node, shard, 1, shortlist):
        best = keep_lowest(np.concatenate([best, records]), count)
    places = best[:, 2].astype(int)
    best[:, 2] = 1 if shard.weights is None else shard.weights[places]
    records = np.column_stack([best, shard.rows[places]])
    records = await lowest_of_all(gossip, records, count)
    return np.ascontiguousarray(records[:, 3:]), records[:, 2]


def visits(n_rows: int, n_parts: int, rng: np.random.Generator | None) -> Iterator[Integers]:
    """The rows of each round. A node with more rows takes more steps, so all rows weigh alike."""
    order = np.arange(n_rows)
    while True:
        if rng and n_rows > 1:
            rng.shuffle(order)
        for part in range(n_parts):
            yield order[n_rows * part // n_parts : n_rows * (part + 1) // n_parts]
