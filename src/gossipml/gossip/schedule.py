"""How gossip runs on a topology, and for how long. Every node derives the same from the seed."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gossipml.arrays import Floats, Integers
from gossipml.errors import InputError
from gossipml.gossip.topology import ACCURACY, Neighbours, Round, graph, rounds_of

MAX_ROUNDS = 50_000
MAX_ACCELERATED_NODES = 2048  # beyond, a ring's second eigenvalue takes too long to find
PAPER_ACCURACY = 1e-6


class IndexedRound:
    def __init__(self, links: Round, n_nodes: int) -> None:
        self.targets = Neighbours(links, n_nodes)
        self.sources = Neighbours(links.reversed(), n_nodes)


class Tree:
    """The links by which news from the first node first reaches each other one."""

    def __init__(self, rounds: list[Round], n_nodes: int) -> None:
        self.parents = np.full(n_nodes, -1)
        self.parents[0] = 0
        reached: list[Integers] = []
        for links in itertools.cycle(rounds):
            stuck = len(reached) >= len(rounds) and not any(map(len, reached[-len(rounds) :]))
            if stuck or self.parents.min() >= 0:
                break
            news = (self.parents[links.senders] >= 0) & (self.parents[links.receivers] < 0)
            self.parents[links.receivers[news]] = links.senders[news]
            reached.append(np.unique(links.receivers[news]))
        self.n_rounds = len(reached)
        children = np.concatenate([np.empty(0, int), *reached])
        self.children = Neighbours(Round(self.parents[children], children), n_nodes)


def errors_after(rounds: Iterable[Round], values: Floats, momentum: float = 0) -> Iterator[Floats]:
    """Push-sum played centrally: how far each node's estimate is from the mean, round by round."""
    mass = previous = np.column_stack([values - values.mean(0), np.ones(len(values))])
    for links in rounds:
        mixed = links.mix(mass)
        mass, previous = mixed + momentum * (mixed - previous), mass
        for state in mass, previous:  # what rounding adds to the mean would hide smaller errors
            state[:, :-1] -= state[:, -1:] * state[:, :-1].mean(0)
        with np.errstate(all="ignore"):
            yield mass[:, :-1] / mass[:, -1:]


class Schedule:
    def __init__(self, topology: str | bytes, members: Sequence[int], seed: int) -> None:
        self.topology, self.n_nodes, self.seed = topology, len(members), seed
        self._rounds = rounds_of(topology, members, self._rng(0))
        self.rounds = [IndexedRound(links, self.n_nodes) for links in self._rounds]
        self.outward = Tree(self._rounds, self.n_nodes)
        self.inward = Tree([links.reversed() for links in self._rounds], self.n_nodes)
        for tree, step in (self.outward, 1), (self.inward, -1):
            if tree.parents.min() < 0:
                start, end = (members[0], members[int(tree.parents.argmin())])[::step]
                raise InputError(
                    f"the topology is disconnected: no path leads from node {start} to node {end}"
                )
        # A built-in topology looks the same from every node; in another, news may go by the first.
        self.n_spreading = (
            self.outward.n_rounds + isinstance(topology, bytes) * self.inward.n_rounds
        )

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.n_nodes, *purpose])

    @functools.cached_property
    def momentum(self) -> float:
        """On a fixed graph of two-way links, second-order diffusion needs the root of the rounds."""
        if len(self._rounds) != 1 or not 2 < self.n_nodes <= MAX_ACCELERATED_NODES:
            return 0
        from scipy.sparse import csr_array, eye_array
        from scipy.sparse.linalg import eigsh

        ends, size = (self._rounds[0].senders, self._rounds[0].receivers), self.n_nodes
        links = csr_array((np.ones(len(ends[0])), ends), (size, size)) + eye_array(size)
        if (links != links.T).nnz:
            return 0
        roots = np.sqrt(links.sum(1))
        mixing, start = links / roots / roots[:, None], self._rng(4).normal(size=size)
        leading = eigsh(
            mixing.tocsr(), 2, v0=start, ncv=min(size, 40), tol=1e-10, return_eigenvectors=False
        )
        second = abs(leading).min()
        return round(2 / (1 + math.sqrt(1 - second**2)) - 1, 6)

    @functools.cached_property
    def stride(self) -> int:
        """The nodes stand in a circle in an order drawn from the seed: each is this far from the next."""
        return int(
            self._rng(3).choice(np.flatnonzero(np.gcd(np.arange(self.n_nodes), self.n_nodes) == 1))
        )

    @functools.cached_property
    def n_mixing(self) -> int:
        """The rounds after which every node has the average."""
        if self.topology == "random":
            return len(self._rounds)
        return self._rounds_until(ACCURACY, itertools.cycle(self._rounds), self.momentum)

    @functools.cached_property
    def n_uniform_mixing(self) -> int:
        """Enough of the paper's rounds to follow the central algorithm."""
        return self._rounds_until(PAPER_ACCURACY, self.uniform_draws(self._rng(1)))

    def _rounds_until(self, accuracy: float, rounds: Iterable[Round], momentum: float = 0) -> int:
        if self.n_nodes == 1:
            return 0
        probes = self._rng(2).normal(size=(self.n_nodes, 4))
        goal, last = accuracy / self.n_nodes, math.inf
        for count, errors in enumerate(errors_after(rounds, probes, momentum), 1):
            error = np.abs(errors).max()
            if error <= goal:
                return count
            if count % 1000 == 0:
                # The rate only falls, so this is a hopeful forecast.
                if (
                    count >= MAX_ROUNDS
                    or not error * min(1, error / last) ** ((MAX_ROUNDS - count) / 1000) <= goal
                ):
                    break
                last = error
        raise InputError(
            f"this topology mixes too slowly: an average on its {self.n_nodes} nodes needs over "
            f"{MAX_ROUNDS} rounds. Add links, or accept rougher averages by setting pushes"
        )

    @functools.cached_property
    def neighbours(self) -> Neighbours | None:
        """All that a node ever pushes to; None if that is everyone."""
        if self.topology == "random" or self.n_nodes == 1:
            return None
        pairs = [np.column_stack([links.senders, links.receivers]) for links in self._rounds]
        return Neighbours(graph(np.concatenate(pairs)), self.n_nodes)

    def uniform_draws(self, rng: np.random.Generator) -> Iterator[Round]:
        """The paper's rounds (Eq. 7): each node pushes to a neighbour of its own random choice."""
        nodes = np.arange(self.n_nodes)
        while self.n_nodes > 1:
            if self.neighbours:
                yield Round(nodes, self.neighbours.draw(rng))
            else:
                yield Round(
                    nodes, (nodes + rng.integers(1, self.n_nodes, self.n_nodes)) % self.n_nodes
                )


@functools.lru_cache(maxsize=4)  # simulated nodes share one
def schedule_for(topology: str | bytes, members: Sequence[int], seed: int) -> Schedule:
    return Schedule(topology, members, seed)


@functools.lru_cache(maxsize=2)
def uniform_rounds(schedule: Schedule, number: int, count: int) -> list[IndexedRound]:
    """Fresh draws for the number-th average."""
    draws = schedule.uniform_draws(np.random.default_rng([schedule.seed, number, 3]))
    return [IndexedRound(links, schedule.n_nodes) for links in itertools.islice(draws, count)]
