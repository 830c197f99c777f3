"""A sum whose terms change a little at a time, followed with a few pushes per change."""

import numpy as np

from gossipml.arrays import Floats
from gossipml.gossip.group import Gossip


class RunningTotal:
    """A push-sum that is never reset: each node adds only the change in its own term.

    What it has not yet mixed is mixed later, so the estimate becomes exact as the terms settle.
    """

    def __init__(self, gossip: Gossip, pushes: int, shape: tuple[int, ...]) -> None:
        self.gossip = gossip
        self.pushes = pushes
        self.surplus = np.zeros(shape)  # mass held beyond the own term; 0 over all nodes
        self._weight = 1.0
        self._round = 0

    async def estimate(self, term: Floats) -> Floats:
        rounds = range(self._round, self._round + self.pushes)
        mass = await self.gossip.push_sum(np.append(term + self.surplus, self._weight), rounds)
        held, self._weight, self._round = mass[:-1].reshape(term.shape), mass[-1], rounds.stop
        self.surplus = held - term
        return held * (self.gossip.size / self._weight)

    async def settle(self, term: Floats) -> Floats:
        """The exact sum, from which the tracking then goes on."""
        total = await self.gossip.exact_total(term)
        self.surplus, self._weight = total / self.gossip.size - term, 1.0
        return total
