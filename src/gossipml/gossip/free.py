"""Gossip in which no node waits for another, and the vote that ends it."""

import functools

import numpy as np

from gossipml.arrays import Floats
from gossipml.gossip.group import Gossip, Merge

LEAST_WEIGHT = 2.0**-20  # a node that nobody answers stops halving here


class FreeSum:
    """A push-sum to uniformly random neighbours. The last entry of `mass` is the weight."""

    def __init__(self, gossip: Gossip, values: Floats) -> None:
        self.gossip = gossip
        self.mass = np.append(values, 1.0)
        self.tag = gossip.next_tag()
        self.n_pushed = self.n_received = 0

    @property
    def weight(self) -> float:
        return float(self.mass[-1])

    def average(self) -> Floats:
        return self.mass[:-1] / self.weight

    def add(self, change: Floats) -> None:
        self.mass = self.mass + np.append(change, 0)

    async def exchange(self) -> None:
        """Add what has arrived, and push half to a neighbour unless that one is behind."""
        await self._absorb()
        if self.gossip.size > 1 and self.weight > LEAST_WEIGHT:
            half = self.mass / 2
            if self.gossip.node.offer(self.gossip.random_neighbour(), self.tag, half):
                self.mass = half
                self.n_pushed += 1

    async def _absorb(self) -> None:
        for arrived in await self.gossip.node.arrivals(self.tag):
            self.mass = self.mass + arrived
            self.n_received += 1

    async def drain(self) -> None:
        """Once all have stopped pushing: take in what is still in flight."""
        while (await self.gossip.exact_total(np.array([self.n_pushed - self.n_received], float)))[
            0
        ]:
            await self.gossip.node.next_round()
            await self._absorb()


class Vote:
    """Ballots merged up a tree and the outcome sent back down, while the work goes on.

    An outcome needs every node's ballot, so a node that is paused delays it and is not outvoted.
    All nodes see the same outcomes in the same order.
    """

    def __init__(self, gossip: Gossip, merge: Merge) -> None:
        self.gossip, self.merge = gossip, merge
        self._up, self._down = gossip.next_tag(), gossip.next_tag()
        self._n_children = len(gossip.schedule.inward.children[gossip.place])
        self._ballots: list[Floats] = []
        self._cast = False
        self._outcome: Floats | None = None

    async def is_my_turn(self) -> bool:
        self._ballots += await self.gossip.node.arrivals(self._up)
        return not self._cast and len(self._ballots) == self._n_children

    def cast(self, ballot: Floats) -> None:
        merged = functools.reduce(self.merge, self._ballots, ballot)
        self._ballots, self._cast = [], True
        if self.gossip.is_first:
            self._pass_on(merged)
        else:
            parent = self.gossip.members[self.gossip.schedule.inward.parents[self.gossip.place]]
            self.gossip.node.push(parent, self._up, merged)

    def _pass_on(self, outcome: Floats) -> None:
        self._outcome = outcome
        for child in self.gossip.ranks_at(self.gossip.schedule.outward.children[self.gossip.place]):
            self.gossip.node.push(child, self._down, outcome)

    async def outcome(self) -> Floats | None:
        """The outcome of the last ballot, once; then the next vote is open."""
        for arrived in await self.gossip.node.arrivals(self._down):
            self._pass_on(arrived)
        outcome, self._outcome = self._outcome, None
        self._cast &= outcome is None
        return outcome
