"""Any number of nodes in one process, taking turns."""

import functools
import operator
import types
from collections import deque
from collections.abc import Generator
from typing import Any

from gossipml.arrays import Floats
from gossipml.network.cores import threads_per_rank
from gossipml.network.node import Node, Program, Result
from gossipml.settings import NetworkSettings, check

_COLLECTIVE = (-1, 0)


class Simulator(NetworkSettings):
    """A network of virtual nodes. Its runs equal MPI's of the same size and seed, bit for bit."""

    def run(self, program: Program[Result], threads: int | None = None) -> list[Result]:
        check(self)
        return _Simulation(self, threads or threads_per_rank()).run(program)


class _Simulation:
    def __init__(self, network: Simulator, threads: int) -> None:
        members = range(network.n_nodes)
        self.nodes = [_SimulatedNode(rank, members, threads, self) for rank in members]
        self.ready = deque(self.nodes)
        self.terms: dict[int, Floats] = {}

    def run(self, program: Program[Result]) -> list[Result]:
        running = {node.rank: program(node) for node in self.nodes}
        results = {}
        try:
            while self.ready:
                rank = self.ready.popleft().rank
                try:
                    running[rank].send(None)
                except StopIteration as done:
                    results[rank] = done.value
                    del running[rank]
            if running:
                raise RuntimeError(f"deadlock: node {min(running)} awaits a message never sent")
        finally:
            for coroutine in running.values():
                coroutine.close()
        return [results[node.rank] for node in self.nodes]


@types.coroutine
def _give_way() -> Generator[None, None, None]:
    yield


class _SimulatedNode(Node):
    def __init__(self, rank: int, members: range, threads: int, simulation: _Simulation) -> None:
        super().__init__(rank, members, threads)
        self.simulation = simulation
        self.mailbox: dict[Any, deque[Floats]] = {}
        self.awaited: tuple[int, int] | None = None

    def _send(self, target: int, tag: int, payload: Floats) -> None:
        self.simulation.nodes[target].deliver((self.rank, tag), payload)

    def deliver(self, address: tuple[int, int], payload: Floats) -> None:
        self.mailbox.setdefault(address, deque()).append(payload.reshape(-1))
        if self.awaited == address:
            self.awaited = None
            self.simulation.ready.append(self)

    async def receive(self, source: int, tag: int) -> Floats:
        if (source, tag) not in self.mailbox:
            self.awaited = source, tag
            await _give_way()
        queue = self.mailbox[source, tag]
        if len(queue) == 1:
            del self.mailbox[source, tag]
        return queue.popleft()

    async def _allreduce(self, values: Floats) -> Floats:
        terms = self.simulation.terms
        terms[self.rank] = values
        if len(terms) == len(self.members):
            total = functools.reduce(operator.add, (terms.pop(rank) for rank in self.members))
            for rank in self.members:
                self.simulation.nodes[rank].deliver(_COLLECTIVE, total)
        return await self.receive(*_COLLECTIVE)

    async def pause(self) -> None:
        return
