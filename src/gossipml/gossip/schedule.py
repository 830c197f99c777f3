"""Who pushes to whom in each round. Every node derives the same schedule from the seed."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from gossipml.arrays import Floats, Integers

ACCURACY = 1e-12  # of a gossiped sum, relative to the sum of its terms' magnitudes
SHIFT_CANDIDATES = 32


@dataclass(frozen=True)
class Round:
    """Node senders[i] pushes to receivers[i]. Nodes are numbered by their place among the members."""

    senders: Integers
    receivers: Integers

    def reversed(self) -> "Round":
        return Round(self.receivers, self.senders)


class Neighbours:
    """A round's links, indexed by sender."""

    def __init__(self, links: Round, n_nodes: int) -> None:
        order = np.argsort(links.senders, kind="stable")
        self._receivers = links.receivers[order]
        self._starts = np.searchsorted(links.senders[order], np.arange(n_nodes + 1))

    def __getitem__(self, node: int) -> list[int]:
        return self._receivers[self._starts[node] : self._starts[node + 1]].tolist()


class Tree:
    """The links by which news from the root first reaches each node."""

    def __init__(self, rounds: list[Round], n_nodes: int, root: int) -> None:
        self.parents = np.full(n_nodes, -1)
        self.parents[root] = root
        self.n_rounds = 0
        reached = [np.empty(0, int)]
        for links in itertools.cycle(rounds):
            if self.parents.min() >= 0:
                break
            news = (self.parents[links.senders] >= 0) & (self.parents[links.receivers] < 0)
            self.parents[links.receivers[news]] = links.senders[news]
            reached.append(np.unique(links.receivers[news]))
            self.n_rounds += 1
        children = np.concatenate(reached)
        self.children = Neighbours(Round(self.parents[children], children), n_nodes)


class Schedule:
    """Rounds that repeat. After `n_mixing` of them every node has the average."""

    def __init__(self, rounds: list[Round], n_nodes: int, root: int) -> None:
        self.root = root
        self.n_mixing = len(rounds)
        self.targets = [Neighbours(links, n_nodes) for links in rounds]
        self.sources = [Neighbours(links.reversed(), n_nodes) for links in rounds]
        self.outward = Tree(rounds, n_nodes, root)
        self.inward = Tree([links.reversed() for links in rounds], n_nodes, root)
        self.n_spreading = self.outward.n_rounds  # shifts look the same from every node


def shift_round(n_nodes: int, shift: int) -> Round:
    nodes = np.arange(n_nodes)
    return Round(nodes, (nodes + shift) % n_nodes)


def random_shifts(n_nodes: int, rng: np.random.Generator) -> list[int]:
    """Shifts that average to ACCURACY: of a few drawn for each round, the one that mixes best."""

    if n_nodes.bit_count() == 1:
        # Odd multiples of 1, 2, 4, ... give the exact average in log2(N) rounds.
        powers = 2 ** rng.permutation(n_nodes.bit_length() - 1)
        return (powers * (2 * rng.integers(n_nodes, size=len(powers)) + 1) % n_nodes).tolist()

    def after(excess: Floats, shift: int) -> Floats:
        mixed = (excess + np.roll(excess, shift)) / 2
        return mixed - mixed.mean()

    # How much more of node 0's value each node holds than its fair share, 1.
    excess = n_nodes * (np.arange(n_nodes) == 0) - 1.0
    shifts = []
    while np.abs(excess).max() > ACCURACY:
        drawn = 1 + rng.choice(n_nodes - 1, min(SHIFT_CANDIDATES, n_nodes - 1), replace=False)
        # Rounded, so that processors which add in another order still choose alike.
        size = np.square(excess).sum()
        left = [round(np.square(after(excess, shift)).sum() / size, 6) for shift in drawn]
        shifts.append(int(drawn[np.argmin(left)]))
        excess = after(excess, shifts[-1])
    return shifts


@functools.lru_cache(maxsize=4)  # simulated nodes share one
def schedule_for(n_nodes: int, seed: int) -> Schedule:
    rng = np.random.default_rng([seed, n_nodes])
    rounds = [shift_round(n_nodes, shift) for shift in random_shifts(n_nodes, rng)]
    return Schedule(rounds, n_nodes, root=0)
