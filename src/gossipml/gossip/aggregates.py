"""Minimum, maximum, sum and weighted mean of one array per node, under any protocol."""

import numpy as np
from numpy.typing import ArrayLike

from gossipml.arrays import Floats
from gossipml.gossip.free import FreeSum, Vote
from gossipml.gossip.group import Gossip
from gossipml.gossip.topology import ACCURACY


async def minimum(gossip: Gossip, values: ArrayLike) -> Floats:
    """Exact on every node."""
    return (await gossip.spread(np.asarray(values, float), np.minimum)).reshape(np.shape(values))


async def maximum(gossip: Gossip, values: ArrayLike) -> Floats:
    """Exact on every node."""
    return -await minimum(gossip, -np.asarray(values, float))


async def total(gossip: Gossip, values: ArrayLike) -> Floats:
    """This node's estimate of the sum.

    The nodes' estimates are equal only under `paced` with the default pushes, so never let one
    decide whether a node goes on to the next exchange: use `gossip.total` for that.
    """
    terms, settings = np.array(values, float).reshape(-1), gossip.settings
    if settings.protocol == "async":
        return gossip.size * (await _free_average(gossip, terms)).reshape(np.shape(values))
    if settings.protocol == "paper":
        mass = await gossip.push_sum_as_printed(np.append(terms, 1))
    elif settings.pushes:
        mass = await gossip.push_sum(np.append(terms, 1), range(settings.pushes))
    else:
        return (await gossip.total(terms)).reshape(np.shape(values))
    return (mass[:-1] * (gossip.size / mass[-1])).reshape(np.shape(values))


async def mean(gossip: Gossip, values: ArrayLike, weight: float = 1) -> Floats:
    """This node's estimate of the weighted mean; NaN if no weight has reached it."""
    sums = await total(gossip, np.append(np.multiply(values, weight, dtype=float), weight))
    with np.errstate(invalid="ignore"):
        return (sums[:-1] / sums[-1]).reshape(np.shape(values))


async def _free_average(gossip: Gossip, terms: Floats) -> Floats:
    running = FreeSum(gossip, terms)
    tolerance = ACCURACY / 10 * await maximum(gossip, np.abs(terms))

    def extremes() -> Floats:
        return np.concatenate([running.average(), -running.average()])

    def agreed(highest: Floats) -> bool:
        return not (highest.reshape(2, -1).sum(0) > tolerance).any()

    while True:
        vote, outcome = Vote(gossip, np.maximum), None
        while outcome is None or not agreed(outcome):
            await running.exchange()
            if await vote.is_my_turn():
                vote.cast(extremes())
            outcome = await vote.outcome()
            await gossip.node.next_round()
        # Agreement is not correctness while mass is in flight. With none, the true average
        # lies between the nodes' estimates.
        await running.drain()
        if agreed(await maximum(gossip, extremes())):
            return running.average()
