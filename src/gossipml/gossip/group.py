"""The exchanges that algorithms are made of. All members call the same ones in the same order."""

import functools
import itertools
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipml.arrays import Floats
from gossipml.gossip.circle import Circle, ends_alike
from gossipml.gossip.schedule import IndexedRound, schedule_for, uniform_rounds
from gossipml.network.node import Node, pack, pack_json, unpack, unpack_json
from gossipml.settings.algorithms import GossipSettings

Mass = NDArray[Any]  # float64, or an even number of float32
Merge = Callable[[Floats, Floats], Floats]
Partners = tuple[Sequence[int], Sequence[int]]  # in one round: whom to push to, whom to hear from


class Gossip:
    """One node's view of its group. `settings.topology` is a name, or links as (from, to) pairs."""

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
        topology = self.settings.topology
        key = topology if isinstance(topology, str) else np.asarray(topology, np.int64).tobytes()
        self.schedule = schedule_for(key, self.members, self.seed)
        self._n_uniform_averages = 0

    def alone(self) -> "Gossip":
        """A group of this node only, for running an algorithm on its own rows."""
        return Gossip(self.node, members=(self.node.rank,))

    @property
    def is_first(self) -> bool:
        """Whether this is the member whose copy wins when copies differ."""
        return self.place == 0

    def next_tag(self) -> int:
        # What a node does alone must not put its tags out of step with the others'.
        return self.node.next_tag() if self.size > 1 else 0

    def ranks_at(self, places: list[int]) -> tuple[int, ...]:
        return tuple([self.members[place] for place in places])

    def _partners_in(self, links: IndexedRound) -> Partners:
        return self.ranks_at(links.targets[self.place]), self.ranks_at(links.sources[self.place])

    @functools.cached_property
    def _partners(self) -> list[Partners]:
        return [self._partners_in(links) for links in self.schedule.rounds]

    def _scheduled(self, rounds: range) -> Iterable[Partners]:
        partners = self._partners
        first = rounds.start % max(len(partners), 1)
        return itertools.islice(itertools.cycle(partners), first, first + len(rounds))

    @functools.cached_property
    def random_neighbour(self) -> Callable[[], int]:
        """A function that draws a neighbour's rank, uniformly and from this node's own stream."""
        uniform = random.Random(f"targets {self.seed} {self.node.rank}").random
        if self.schedule.neighbours:
            ranks = self.ranks_at(self.schedule.neighbours[self.place])
            return lambda: ranks[int(uniform() * len(ranks))]
        members, size, place = self.members, self.size, self.place
        return lambda: members[(place + 1 + int(uniform() * (size - 1))) % size]

    async def _mix(
        self, mass: Mass, rounds: Iterable[Partners], momentum: float = 0, resend: bool = True
    ) -> Mass:
        """Sum-weight gossip: keep a share, push a share, add what arrives. It uses up `mass`."""
        node, tag = self.node, self.next_tag()
        previous, own = mass, not momentum
        for targets, sources in rounds:
            # A sum made in the last round is nobody else's yet, so it can be divided in place.
            share = np.multiply(mass, 1 / (len(targets) + 1), out=mass if own else None)
            for target in targets:
                node.push(target, tag, share.view(float), resend)
            if not momentum:
                previous = mass = share  # holds no second array while waiting
            mixed = share
            for source in sources:
                arrived = await node.receive(source, tag)
                if len(arrived):
                    mixed = mixed + arrived.view(share.dtype)
            if momentum:
                mass, previous = mixed + momentum * (mixed - previous), mass
            else:
                mass, own = mixed, mixed is not share
        return mass

    async def push_sum(self, mass: Mass, rounds: range, momentum: float = 0) -> Mass:
        """Those rounds of the schedule. The nodes' total mass stays the same."""
        return await self._mix(mass, self._scheduled(rounds), momentum)

    async def push_sum_as_printed(self, mass: Floats) -> Floats:
        """Algorithms 2 and 3 of the K-means paper, in lock-step. What the network loses is gone."""
        self._n_uniform_averages += 1
        count = self.settings.pushes or self.schedule.n_uniform_mixing
        rounds = uniform_rounds(self.schedule, self._n_uniform_averages, count)
        return await self._mix(mass, map(self._partners_in, rounds), resend=False)

    async def estimate_total(self, values: Floats, copy: bool = True) -> Floats:
        """This node's estimate of the sum over all nodes; others' differ in the last digits.

        Without `copy`, the values must never change again.
        """
        if self.settings.protocol == "allreduce":
            return (await self.node.allreduce(values)).reshape(values.shape)
        if self.schedule.topology == "random" or self.size == 1:
            circle = Circle(self.node, self.members, self.place, self.schedule.stride)
            return (
                await circle.total(values.astype(float, copy=copy).ravel(), self.next_tag())
            ).reshape(values.shape)
        rounds = self._scheduled(range(self.schedule.n_mixing))
        mass = await self._mix(np.append(values, 1), rounds, self.schedule.momentum)
        sums = mass[:-1]
        return np.multiply(
            sums, self.size / mass[-1], out=sums if sums.flags.writeable else None
        ).reshape(values.shape)

    async def total(self, values: Floats, agreed: bool = True) -> Floats:
        """The sum over all nodes; if `agreed`, the same on each to the last bit."""
        if self.settings.pushes or self.settings.protocol not in ("paced", "allreduce"):
            return await self.exact_total(values)
        estimate = await self.estimate_total(values)
        return await self.agree(estimate) if agreed else estimate

    async def spread(self, values: Floats, merge: Merge) -> Floats:
        """Gossip a minimum, maximum or the like: any merge that order and repeats do not affect."""
        tag = self.next_tag()
        values = values.flatten()
        for targets, sources in self._scheduled(range(self.schedule.n_spreading)):
            for target in targets:
                self.node.push(target, tag, values)
            for source in sources:
                values = merge(values, await self.node.receive(source, tag))
        return values

    async def agree(self, values: Floats) -> Floats:
        """One copy of `estimate_total` for all, so that all decide alike.

        This is min-gossip on the rank, less the pushes that would bring no news.
        """
        on_circle = self.schedule.topology == "random" and not self.settings.pushes
        if self.settings.protocol == "allreduce" or (
            on_circle and ends_alike(self.size, values.size)
        ):
            return values
        return (await self.announce(values.ravel() if self.is_first else None)).reshape(
            values.shape
        )

    async def announce(self, payload: Floats | None) -> Floats:
        """The first member's payload, flat; the others pass None."""
        tree, tag = self.schedule.outward, self.next_tag()
        if payload is None:
            payload = await self.node.receive(self.members[tree.parents[self.place]], tag)
        for child in self.ranks_at(tree.children[self.place]):
            self.node.push(child, tag, payload)
        return payload.reshape(-1)

    async def announce_json(self, compute: Callable[[], Any]) -> Any:
        """What `compute` returns on the first member, which alone calls it."""
        return unpack_json(await self.announce(pack_json(compute()) if self.is_first else None))

    async def _merge_inward(self, values: Floats, merge: Merge) -> Floats:
        tree, tag = self.schedule.inward, self.next_tag()
        values = values.flatten()
        for child in reversed(self.ranks_at(tree.children[self.place])):
            values = merge(values, await self.node.receive(child, tag))
        if not self.is_first:
            self.node.push(self.members[tree.parents[self.place]], tag, values)
        return values

    async def collect(self, values: Floats, merge: Merge) -> Floats:
        """Merge every node's values exactly once, along a tree: for bookkeeping and checks."""
        values = await self._merge_inward(values, merge)
        return await self.announce(values if self.is_first else None)

    async def decide(
        self, terms: Floats, compute: Callable[[Floats], list[Floats]]
    ) -> list[Floats]:
        """The arrays that the first member computes from the exact sum of all members' terms."""
        if self.size > 1:
            terms = (await self._merge_inward(terms, np.add)).reshape(terms.shape)
        return await self.announce_arrays(lambda: compute(terms))

    async def announce_arrays(self, compute: Callable[[], list[Floats]]) -> list[Floats]:
        """What `compute` returns on the first member, which alone calls it."""
        arrays = compute() if self.is_first else []
        if self.size == 1:
            return arrays
        shapes = await self.announce_json(lambda: [array.shape for array in arrays])
        return [
            (await self.announce(arrays[i].ravel() if self.is_first else None)).reshape(shape)
            for i, shape in enumerate(shapes)
        ]

    async def collect_json(self, value: Any, merge: Callable[[Any, Any], Any]) -> Any:
        def merge_packed(left: Floats, right: Floats) -> Floats:
            return pack_json(merge(unpack_json(left), unpack_json(right)))

        return unpack_json(await self.collect(pack_json(value), merge_packed))

    async def exact_total(self, values: Floats) -> Floats:
        return (await self.collect(values, np.add)).reshape(values.shape)

    async def judge(self, numbers: Sequence[float], compute: Callable[[Floats], Floats]) -> Floats:
        """What the first member makes of a table with each member's numbers in its row, flat."""
        records = await self._merge_inward(np.array([self.place, *numbers], float), np.append)
        table = records.reshape(-1, 1 + len(numbers))
        return await self.announce(
            compute(table[table[:, 0].argsort(), 1:]) if self.is_first else None
        )

    async def gather(self, *numbers: float) -> Floats:
        """A table with each member's numbers in its row."""
        return (await self.judge(numbers, np.ravel)).reshape(self.size, -1)

    async def announce_plain(self, values: dict[str, Any]) -> dict[str, Any]:
        """The first member's arrays, and its values that JSON holds."""
        arrays = {name: v for name, v in values.items() if isinstance(v, np.ndarray)}
        plain, layouts = await self.announce_json(
            lambda: (
                {name: v for name, v in values.items() if name not in arrays},
                {name: (v.dtype.str, v.shape) for name, v in arrays.items()},
            )
        )
        for name, (kind, shape) in layouts.items():
            payload = await self.announce(
                pack(np.ascontiguousarray(arrays[name])) if self.is_first else None
            )
            plain[name] = unpack(payload, kind).reshape(shape)
        return plain

    @functools.cached_property
    def may_restart(self) -> bool:
        """Whether keeping a state can be of any use."""
        return bool(self.node.supervisor or self.node.outlives_members)

    def keep(self, stage: str, state: dict[str, Any]) -> None:
        """Note what this stage would go on from, on any members: arrays, and values that JSON holds."""
        self.node.memory["state"] = state | {"stage": stage}
        if self.node.supervisor:
            self.node.supervisor.state_changed()

    async def recall(self, stage: str) -> dict[str, Any]:
        """What the first member last kept for this stage, before a death or in a checkpoint; or nothing."""
        if not (self.node.supervisor or self.node.lost_ranks):
            return {}
        state = self.node.memory.get("state", {})
        return await self.announce_plain(state if state.get("stage") == stage else {})

    async def compare_paces(self) -> None:
        """Where it is worth it, this moves rows from slow members, and starts the job again."""
        if self.node.supervisor and self.size > 1:
            await self.node.supervisor.compare_paces(self)

    async def barrier(self) -> None:
        await self.exact_total(np.empty(0))
