"""Exact sums where anyone may push to anyone. In each round all push to the node one shift on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gossipml.arrays import Floats
from gossipml.network.node import Node

LONG = 2**13  # values, from which a message's size costs more than its latency


def doublings(n_nodes: int) -> list[tuple[int, bool]]:
    """Each round's shift, and whether it doubles.

    A node holds the sum of a stretch of the circle that ends at itself. It doubles the stretch by adding
    the one before it, or adds its own term to its neighbour's stretch, as the binary digits of N say.
    """
    length, rounds = 1, []
    for digit in map(int, f"{n_nodes:b}"[1:]):
        rounds += [(length, True)] + [(1, False)] * digit
        length = 2 * length + digit
    return rounds


def ends_alike(n_nodes: int, n_values: int) -> bool:
    """Whether all nodes get the same sum to the last bit."""
    return n_nodes <= 2 or n_values >= LONG


@dataclass(frozen=True)
class Circle:
    node: Node
    members: Sequence[int]
    place: int
    stride: int  # in places, from a node to the next on the circle

    async def _pass_on(self, values: Floats, shift: int, tag: int) -> Floats:
        step, size = shift * self.stride, len(self.members)
        self.node.push(self.members[(self.place + step) % size], tag, values)
        return await self.node.receive(self.members[(self.place - step) % size], tag)

    async def total(self, own: Floats, tag: int) -> Floats:
        if len(self.members) > 2 and len(own) >= LONG:
            return await self._total_in_parts(own, tag)
        held = own
        for shift, doubles in doublings(len(self.members)):
            held = (held if doubles else own) + await self._pass_on(held, shift, tag)
        return held

    async def _total_in_parts(self, own: Floats, tag: int) -> Floats:
        """Each node sums one part, and the parts go back the same way: the values travel twice in all."""
        size = len(self.members)
        position = self.place * pow(self.stride, -1, size) % size
        # Turned so that a node's own part comes first, and then those of the nodes after it.
        edges = (position + np.arange(size + 1)) * len(own) // size
        turn, edges = edges[0], edges - edges[0]
        held, summed, halvings, count = np.roll(own, -turn), np.empty(len(own)), [], size
        while count > 1:
            kept = (count + 1) // 2
            halvings.append((kept, slice(edges[count - kept]), slice(edges[kept], edges[count])))
            count = kept
        for shift, near, far in halvings:
            held[near] += await self._pass_on(held[far], shift, tag)
        summed[: edges[1]] = held[: edges[1]]
        for shift, near, far in reversed(halvings):
            summed[far] = await self._pass_on(summed[near], -shift, tag)
        return np.roll(summed, turn)
