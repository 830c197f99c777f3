"""Who may push to whom. Nodes are numbered by their place among the live members."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gossipml.arrays import Floats, Integers

ACCURACY = 1e-12  # of a gossiped sum, relative to the sum of its terms' magnitudes
SHIFT_CANDIDATES = 32


@dataclass(frozen=True)
class Round:
    """Node senders[i] pushes to receivers[i]."""

    senders: Integers
    receivers: Integers

    def reversed(self) -> "Round":
        return Round(self.receivers, self.senders)

    def mix(self, mass: Floats) -> Floats:
        """The round played centrally, on a row of mass per node."""
        shares = mass / (1 + np.bincount(self.senders, minlength=len(mass)))[:, None]
        arriving = [
            np.bincount(self.receivers, column[self.senders], len(mass)) for column in shares.T
        ]
        return shares + np.transpose(arriving)


class Neighbours:
    """A round's links, indexed by sender."""

    def __init__(self, links: Round, n_nodes: int) -> None:
        order = np.argsort(links.senders, kind="stable")
        self._receivers = links.receivers[order]
        self._starts = np.searchsorted(links.senders[order], np.arange(n_nodes + 1))

    def __getitem__(self, node: int) -> list[int]:
        return self._receivers[self._starts[node] : self._starts[node + 1]].tolist()

    def draw(self, rng: np.random.Generator) -> Integers:
        """One neighbour of each node, uniformly."""
        return self._receivers[rng.integers(self._starts[:-1], self._starts[1:])]


def graph(pairs: Integers) -> Round:
    """Each link once, and none from a node to itself."""
    pairs = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
    return Round(pairs[:, 0], pairs[:, 1])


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


def torus(n_nodes: int, height: int) -> Round:
    grid = np.arange(n_nodes).reshape(height, -1)
    neighbours = [np.roll(grid, step, axis).ravel() for axis in (0, 1) for step in (1, -1)]
    return graph(np.column_stack([np.tile(grid.ravel(), 4), np.concatenate(neighbours)]))


def rounds_of(
    topology: str | bytes, members: Sequence[int], rng: np.random.Generator
) -> list[Round]:
    """The rounds that repeat. Bytes are the user's links: pairs of ranks, as int64."""
    n_nodes = len(members)
    if n_nodes == 1:
        return []
    if isinstance(topology, bytes):
        pairs = np.frombuffer(topology, np.int64).reshape(-1, 2)
        return [graph(np.searchsorted(members, pairs[np.isin(pairs, members).all(1)]))]
    if topology == "random":
        return [shift_round(n_nodes, shift) for shift in random_shifts(n_nodes, rng)]
    if topology == "exponential":
        return [shift_round(n_nodes, 2**power) for power in range((n_nodes - 1).bit_length())]
    heights = [h for h in range(1, math.isqrt(n_nodes) + 1) if n_nodes % h == 0]
    return [torus(n_nodes, heights[-1] if topology == "torus" else 1)]
