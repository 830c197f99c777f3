"""The slides' GoLF loop: each round, send the current model to a random peer; update what arrives."""

import math
from collections.abc import Callable

import numpy as np

from gossipml.gossip.group import Gossip, Mass

MAX_AGE = 2**24  # float32 counts exactly up to here
STALE = 0.9
_PAYLOAD = np.dtype(np.float64)
FINISHED = math.inf  # the age of the model that ends the walk


async def walk(
    gossip: Gossip,
    start: Mass,
    last_age: int,
    update: Callable[[Mass, int], float],
    merge: bool = False,
) -> Mass:
    """This node's model, once the first node's has been updated `last_age` times.

    `update(model, age)` changes a model in place, and gives the multiply-adds that it took. A model's
    last entry is its age. Ages measure the run, so nodes need no common pace.
    """
    node, tag, kind = gossip.node, gossip.next_tag(), start.dtype
    model, age = start, int(start[-1])
    if gossip.size == 1:
        for age in range(int(start[-1]), last_age):
            await node.pause(update(model, age))
        return model
    offer, draw, is_first = node.offer, gossip.random_neighbour, gossip.is_first
    payload = start.view(_PAYLOAD)
    arrived = [payload]
    while not (is_first and age >= last_age):
        # Of several models that arrive in one round, only the oldest would be sent on.
        oldest, its_age = None, -1.0
        for each in arrived:
            each = each.view(kind)
            if (stamp := each.item(-1)) > its_age:
                oldest, its_age = each, stamp
        if its_age == FINISHED:
            # A node that was away would end with a model from long ago.
            model = oldest if oldest is not None and age < STALE * last_age else model
            break
        if oldest is not None and age < last_age:
            if merge and model is not start:
                model, age = (
                    _mean_by_age([model, *(each.view(kind) for each in arrived)]),
                    max(age, int(its_age)),
                )
            else:
                model, age = oldest.copy(), int(its_age)
            if age < last_age:
                await node.pause(update(model, age))
                age += 1
            model[-1] = age
            payload = model.view(_PAYLOAD)
        offer(draw(), tag, payload, False)
        await node.next_round()
        arrived = await node.arrivals(tag)
    last_word = np.append(model[:-1], kind.type(FINISHED)).view(float)
    for child in gossip.ranks_at(gossip.schedule.outward.children[gossip.place]):
        node.push(child, tag, last_word)
    return model


def _mean_by_age(models: list[Mass]) -> Mass:
    ages = [model.item(-1) for model in models]
    total = sum(ages)
    mean = models[0] * (ages[0] / total)
    for model, age in zip(models[1:], ages[1:], strict=True):
        mean += model * (age / total)
    return mean
