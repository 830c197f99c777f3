"""The slides' GoLF loop: each round, send the current model to a random peer; update what arrives."""

from collections.abc import Callable

import numpy as np

from gossipml.gossip.group import Gossip, Mass

MAX_AGE = 2**24  # float32 counts exactly up to here
STALE = 0.9
FINISHED = -1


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
    model, age = start, 0
    if gossip.size == 1:
        for age in range(last_age):
            await node.pause(update(model, age))
        return model
    arrived = [start.view(float)]
    while not (gossip.is_first and age == last_age):
        if arrived:
            models = [payload.view(kind) for payload in arrived]
            ages = [int(each[-1]) for each in models]
            if FINISHED in ages:
                # A node that was away would end with a model from long ago.
                model = models[ages.index(FINISHED)] if age < STALE * last_age else model
                break
            if age < last_age:
                oldest = max(ages)
                if merge and age:
                    model, age = _mean_by_age([model, *models], [age, *ages]), max(age, oldest)
                else:  # of several that arrive in one round, only one would be sent on
                    model, age = models[ages.index(oldest)].copy(), oldest
                if age < last_age:
                    await node.pause(update(model, age))
                    age += 1
                model[-1] = age
                payload = model.view(float)
        node.offer(gossip.random_neighbour(), tag, payload, resend=False)
        await node.next_round()
        arrived = await node.arrivals(tag)
    last_word = np.append(model[:-1], kind.type(FINISHED)).view(float)
    for child in gossip.ranks_at(gossip.schedule.outward.children[gossip.place]):
        node.push(child, tag, last_word)
    return model


def _mean_by_age(models: list[Mass], ages: list[int]) -> Mass:
    total = sum(ages)
    mean = models[0] * (ages[0] / total)
    for model, age in zip(models[1:], ages[1:], strict=True):
        mean += model * (age / total)
    return mean
