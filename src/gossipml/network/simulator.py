"""Any number of nodes in one process: a deterministic discrete-event network with a virtual clock.

A node runs until it must wait, or must know what others have done by now. Then the node with the
earliest clock goes on. The clocks count the modelled costs, never the time that this process takes.
"""

import functools
import gc
import heapq
import math
import operator
import time
import types
from collections.abc import Awaitable, Callable, Collection, Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.arrays import Floats
from gossipml.errors import InputError, Stopped
from gossipml.network import signals
from gossipml.network.cores import limit_blas, share_of_cores, threads_per_rank
from gossipml.network.links import Links
from gossipml.network.node import N_TAGS, Node, Program, Result, Split
from gossipml.rules import check
from gossipml.settings.running import PartitionSettings, SimulatorSettings

Letter = tuple[int, int, float, Floats]  # sender, tag, time of arrival, payload

_COLLECTIVE = N_TAGS
_NOTHING = np.empty(0)


@dataclass(frozen=True)
class Simulator(SimulatorSettings, PartitionSettings):
    """A network of virtual nodes. The parameters are those of `--simulate` in any command's help."""

    def run(
        self, program: Program[Result], threads: int | None = None, seed: int = 0
    ) -> list[Result]:
        check(self)
        for name, nodes in ("slow", self.slow), ("crash", self.crash):
            if max(nodes or [0]) >= self.n_nodes:
                raise InputError(
                    f"{name} names node {max(nodes)}, but the nodes are 0 to {self.n_nodes - 1}"
                )
        if min((self.slow or {0: 1}).values()) == 0:
            raise InputError("a slow node's factor must be above 0")
        # Messages make no cycles, and each search for some would walk over every node's state.
        thresholds = gc.get_threshold()
        gc.set_threshold(thresholds[0] and max(thresholds[0], 100 * self.n_nodes), *thresholds[1:])
        try:
            with limit_blas(threads := threads or threads_per_rank()):
                return Simulation(self, threads, seed).run(program)
        finally:
            gc.set_threshold(*thresholds)

    def __repr__(self) -> str:
        changed = {
            name: value for name, value in vars(self).items() if value != getattr(Simulator, name)
        }
        return f"Simulator({', '.join(f'{name}={value!r}' for name, value in changed.items())})"


class Simulation:
    def __init__(self, settings: SimulatorSettings, threads: int, seed: int) -> None:
        self.settings = settings
        self.links, self.cores = Links(settings, seed), share_of_cores()
        self.nodes = [SimulatedNode(rank, threads, self) for rank in range(settings.n_nodes)]
        self.agenda: list[tuple[float, int]] = []  # when which node goes on; -1 for a death noticed
        # What a node awaited is the same whenever it runs, so it goes next, while still in the cache.
        self.woken: list[tuple[float, int]] = []
        self.shared: dict[str, Any] = {}
        self.terms: dict[int, Floats] = {}
        self.latency, self.reducing = settings.latency, 0.0  # how long the last collective took

    def run(self, program: Program[Result]) -> list[Result]:
        members: Sequence[int] = range(len(self.nodes))
        now = 0.0
        while members:
            for rank in members:
                self.nodes[rank].restart(members, now)
            results, now = self._run_until_a_death(program, members)
            if len(results) == len(members):
                return [results[rank] for rank in members]
            members = tuple(rank for rank in members if self.nodes[rank].death > now)
        raise InputError("every node crashed")

    def _run_until_a_death(
        self, program: Program[Result], members: Sequence[int]
    ) -> tuple[dict[int, Result], float]:
        nodes = self.nodes
        results: dict[int, Result] = {}
        mortal = [nodes[rank] for rank in members if nodes[rank].death < math.inf]
        self.shared, self.terms = {}, {}
        self.agenda = [(nodes[rank].clock, rank) for rank in members]
        self.agenda += [(node.death + self.links.timeout, -1) for node in mortal]
        heapq.heapify(self.agenda)
        running = {rank: program(nodes[rank]) for rank in members}
        try:
            while self.woken or self.agenda:
                now, rank = self.woken.pop() if self.woken else heapq.heappop(self.agenda)
                if rank < 0:
                    if any(node.death <= now for node in mortal):
                        return results, now
                elif now < nodes[rank].death:
                    try:
                        running[rank].send(None)
                    except StopIteration as done:
                        if nodes[rank].clock < nodes[rank].death:
                            results[rank], nodes[rank].death = done.value, math.inf
        finally:
            for coroutine in running.values():
                coroutine.close()
        if len(results) < len(members):
            stuck = min(set(members) - set(results))
            raise RuntimeError(f"deadlock: node {stuck} awaits a message that is never sent")
        return results, math.inf


@types.coroutine
def _give_way() -> Generator[None, None, None]:
    yield


class SimulatedNode(Node):
    def __init__(self, rank: int, threads: int, simulation: Simulation) -> None:
        settings = simulation.settings
        super().__init__(rank, range(settings.n_nodes), threads)
        self.simulation = simulation
        self.clock = self._busy = self._communicating = 0.0
        # A lone node with nothing to model is how a plain process runs.
        self.is_simulated = settings.n_nodes > 1 or settings.speed != SimulatorSettings.speed
        self.cores = simulation.cores
        self.death: float = (settings.crash or {}).get(rank, math.inf) * settings.period
        self.outlives_members, self._churns = bool(settings.crash), bool(settings.churn)
        self._slowness: float = (settings.slow or {}).get(rank, 1)

    def restart(self, members: Sequence[int], now: float) -> None:
        self.members = self.housemates = members
        self.clock = self.simulation.links.online_from(self.rank, max(self.clock, now))
        self.mailbox: list[Letter] = []  # in the order sent; it holds only a few
        self._awaited_source = self._awaited_tag = -1
        self._answers: dict[int, float] = {}
        self._last_answer = 0.0
        self._clock_stopped = False
        self._n_exchanges = 0

    def _send(
        self, target: int, tag: int, payload: Floats, resend: bool, acknowledged: bool = False
    ) -> None:
        simulation, arrival = self.simulation, self.clock
        if not self._clock_stopped:
            sending = simulation.settings.overhead + payload.nbytes / simulation.settings.bandwidth
            self.clock += sending
            self._communicating += sending
            if self.clock >= self.death:
                return
            arrival, answer, n_sent = simulation.links.carry(self.rank, target, self.clock, resend)
            if n_sent > 1:
                self.messages_sent += n_sent - 1
                self.bytes_sent += (n_sent - 1) * payload.nbytes
            if acknowledged:
                self._answers[target] = answer
                if answer > self._last_answer:
                    self._last_answer = answer
            if arrival == math.inf:
                if acknowledged:
                    return
                # One who waits for it gives up after a while.
                arrival, payload = self.clock + simulation.links.timeout, _NOTHING
        simulation.nodes[target].deliver(
            self.rank, tag, arrival, payload if payload.ndim == 1 else payload.reshape(-1)
        )

    def deliver(self, source: int, tag: int, arrival: float, payload: Floats) -> None:
        self.mailbox.append((source, tag, arrival, payload))
        if source == self._awaited_source and tag == self._awaited_tag:
            self._awaited_tag = -1
            self.simulation.woken.append((max(self.clock, arrival), self.rank))

    def _unanswered(self) -> Collection[int]:
        if self._last_answer <= self.clock:
            self._answers.clear()
        else:
            self._answers = {rank: at for rank, at in self._answers.items() if at > self.clock}
        return self._answers

    async def receive(self, source: int, tag: int) -> Floats:
        while True:
            for place, letter in enumerate(self.mailbox):
                if letter[0] == source and letter[1] == tag:
                    del self.mailbox[place]
                    if (wait := letter[2] - self.clock) > 0:
                        on_its_way = (
                            self.simulation.latency if source >= 0 else self.simulation.reducing
                        )
                        self._communicating += min(wait, on_its_way)
                        self.clock = letter[2]
                    return letter[3]
            self._awaited_source, self._awaited_tag = source, tag
            await _give_way()

    async def arrivals(self, tag: int) -> list[Floats]:
        agenda = self.simulation.agenda
        if self.simulation.woken or (agenda and agenda[0][0] < self.clock):
            await self._let_others_catch_up()
        if not self.mailbox:
            return []
        arrived: list[Floats] = []
        kept: list[Letter] = []
        held_up = set()
        for letter in self.mailbox:
            if letter[1] == tag and letter[2] > self.clock:
                held_up.add(letter[0])  # what its sender sent later must not overtake it
            if letter[1] != tag or letter[0] in held_up:
                kept.append(letter)
            elif letter[3] is not _NOTHING:
                arrived.append(letter[3])
        self.mailbox = kept
        return arrived

    @types.coroutine
    def _let_others_catch_up(self) -> Generator[None, None, None]:
        heapq.heappush(self.simulation.agenda, (self.clock, self.rank))
        yield

    async def _allreduce(self, values: Floats) -> Floats:
        simulation, members = self.simulation, self.members
        if self.clock < self.death:
            simulation.terms[self.rank] = values
        if len(simulation.terms) == len(members):
            total = functools.reduce(operator.add, (simulation.terms.pop(rank) for rank in members))
            # Reduce-scatter, then all-gather: 2 log2(N) steps that move the values twice in all.
            settings, begun = (
                simulation.settings,
                max(simulation.nodes[rank].clock for rank in members),
            )
            done = begun + (settings.overhead + 2 * values.nbytes / settings.bandwidth) * (
                len(members) > 1
            )
            for _ in range(2 * (len(members) - 1).bit_length()):
                done, _, _ = simulation.links.carry(self.rank, members[0], done, resend=True)
            simulation.reducing = done - begun
            for rank in members:
                simulation.nodes[rank].deliver(-1, _COLLECTIVE, done, total.reshape(-1))
        return await self.receive(-1, _COLLECTIVE)

    def _spend(self, seconds: float) -> None:
        self.clock += seconds * self._slowness
        if self._churns:
            self.clock = self.simulation.links.online_from(self.rank, self.clock)

    def next_round(self) -> Awaitable[None]:
        self._spend(self.simulation.settings.period)
        return self._let_others_catch_up()

    async def pause(self, work: float = 0) -> None:
        if signals.received:
            raise Stopped
        seconds = work / self.simulation.settings.speed
        self._busy += seconds * self._slowness
        self._spend(seconds)

    def time_split(self) -> Split:
        if not self.is_simulated:
            return Split(time.perf_counter(), 0, 0)
        return Split(self._busy, self._communicating, self.clock - self._busy - self._communicating)

    def once(self, name: str, compute: Callable[[], Result]) -> Result:
        shared = self.simulation.shared
        if name not in shared:
            shared[name] = compute()
        return shared[name]

    async def stop_clock(self) -> dict[str, float]:
        await self._let_others_catch_up()
        self._clock_stopped, self.death = True, math.inf
        return {"virtual_seconds": self.clock} if self.is_simulated else {}
