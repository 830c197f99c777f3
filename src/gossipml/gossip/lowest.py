"""The records with the lowest keys among all nodes (bottom-k), which gossip like a minimum."""

import numpy as np

from gossipml.arrays import Floats
from gossipml.gossip.group import Gossip


def keep_lowest(records: Floats, count: int) -> Floats:
    """A record is a row that starts with its key and a number that is unique to it."""
    order = np.lexsort((records[:, 1], records[:, 0]))
    numbers = records[order, 1]
    return records[order[np.diff(numbers, prepend=-1) != 0][:count]]


async def lowest_of_all(gossip: Gossip, records: Floats, count: int) -> Floats:
    width = records.shape[1]

    def merge(mine: Floats, theirs: Floats) -> Floats:
        return keep_lowest(np.concatenate([mine, theirs]).reshape(-1, width), count).reshape(-1)

    return (await gossip.spread(keep_lowest(records, count), merge)).reshape(-1, width)
