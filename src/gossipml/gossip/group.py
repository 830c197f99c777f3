"""The exchanges that algorithms are made of. All members must call the same ones in the same order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gossipml.arrays import Floats
from gossipml.gossip.schedule import schedule_for
from gossipml.network.node import Node, pack_json, unpack_json
from gossipml.settings import GossipSettings

Merge = Callable[[Floats, Floats], Floats]


class Gossip:
    def __init__(
        self,
        node: Node,
        settings: GossipSettings | None = None,
        members: Sequence[int] | None = None,
    ) -> None:
        self.node = node
        self.settings = settings or GossipSettings()
        self.members = members or node.members
        self.size = len(self.members)
        self.place = self.members.index(node.rank)
        self.seed: int = self.settings.random_state or 0
        self.schedule = schedule_for(self.size, self.seed)
        self._rounds = [
            (self._ranks(targets[self.place]), self._ranks(sources[self.place]))
            for targets, sources in zip(self.schedule.targets, self.schedule.sources, strict=True)
        ]

    def _ranks(self, places: list[int]) -> tuple[int, ...]:
        return tuple(self.members[place] for place in places)

    def alone(self) -> "Gossip":
        """A group of this node only, for running an algorithm on its own rows."""
        return Gossip(self.node, members=[self.node.rank])

    def _next_tag(self) -> int:
        # What a node does alone must not put its tags out of step with the others'.
        return self.node.next_tag() if self.size > 1 else 0

    @property
    def is_first(self) -> bool:
        """Whether this is the member whose copy wins when copies differ."""
        return self.place == self.schedule.root

    async def push_sum(self, mass: Floats, rounds: range) -> Floats:
        """Sum-weight gossip: keep a share, push a share, add what arrives. The mass is conserved."""
        node, tag = self.node, self._next_tag()
        for number in rounds if self._rounds else ():
            targets, sources = self._rounds[number % len(self._rounds)]
            mass = mass * (1 / (len(targets) + 1))
            for target in targets:
                node.push(target, tag, mass)
            for source in sources:
                mass = mass + await node.receive(source, tag)
        return mass

    async def estimate_total(self, values: Floats) -> Floats:
        """This node's estimate of the sum over all nodes; those of others differ in the last digits."""
        if self.settings.protocol == "allreduce":
            return (await self.node.allreduce(values)).reshape(values.shape)
        mass = await self.push_sum(np.append(values, 1), range(self.schedule.n_mixing))
        return (mass[:-1] * (self.size / mass[-1])).reshape(values.shape)

    async def total(self, values: Floats) -> Floats:
        """The sum over all nodes, the same on each to the last bit."""
        if self.settings.pushes:
            return await self.exact_total(values)
        return await self.agree(await self.estimate_total(values))

    async def spread(self, values: Floats, merge: Merge) -> Floats:
        """Gossip a minimum, maximum or the like: any merge that order and repeats do not affect."""
        tag = self._next_tag()
        values = values.flatten()
        for number in range(self.schedule.n_spreading):
            targets, sources = self._rounds[number % len(self._rounds)]
            for target in targets:
                self.node.push(target, tag, values)
            for source in sources:
                values = merge(values, await self.node.receive(source, tag))
        return values

    async def agree(self, values: Floats) -> Floats:
        """One copy of `estimate_total` for all, so that all decide alike.

        This is min-gossip on the rank, less the pushes that would bring no news.
        """
        if self.settings.protocol == "allreduce":
            return values
        return (await self.announce(values.flatten() if self.is_first else None)).reshape(
            values.shape
        )

    async def announce(self, payload: Floats | None) -> Floats:
        """The first member's payload, flat; the others pass None."""
        tree, tag = self.schedule.outward, self._next_tag()
        if payload is None:
            payload = await self.node.receive(self.members[tree.parents[self.place]], tag)
        for child in self._ranks(tree.children[self.place]):
            self.node.push(child, tag, payload)
        return payload.reshape(-1)

    async def announce_array(self, values: Floats | None) -> Floats:
        """Like `announce`, where the others do not know the shape."""
        shape = await self.announce(None if values is None else np.array(values.shape, float))
        return (await self.announce(values)).reshape(shape.astype(int))

    async def announce_json(self, compute: Callable[[], Any]) -> Any:
        """What `compute` returns on the first member, which alone calls it."""
        return unpack_json(await self.announce(pack_json(compute()) if self.is_first else None))

    async def collect(self, values: Floats, merge: Merge) -> Floats:
        """Merge every node's values exactly once, along a tree: for bookkeeping, not for learning."""
        tree, tag = self.schedule.inward, self._next_tag()
        values = values.flatten()
        for child in reversed(self._ranks(tree.children[self.place])):
            values = merge(values, await self.node.receive(child, tag))
        if not self.is_first:
            self.node.push(self.members[tree.parents[self.place]], tag, values)
        return await self.announce(values if self.is_first else None)

    async def exact_total(self, values: Floats) -> Floats:
        return (await self.collect(values, np.add)).reshape(values.shape)

    async def gather(self, *numbers: float) -> Floats:
        """A table with each member's numbers in its row."""
        width = 1 + len(numbers)

        def in_order(left: Floats, right: Floats) -> Floats:
            table = np.concatenate([left, right]).reshape(-1, width)
            return table[table[:, 0].argsort()].reshape(-1)

        table = await self.collect(np.array([self.place, *numbers], float), in_order)
        return table.reshape(-1, width)[:, 1:]

    async def barrier(self) -> None:
        await self.exact_total(np.empty(0))
