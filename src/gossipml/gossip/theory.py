"""The K-means paper's bound on the number of pushes, and what is really needed."""

import itertools
import math

import numpy as np

from gossipml.arrays import Floats
from gossipml.gossip.schedule import errors_after, schedule_for

TRIALS = 40


def diffusion_chances(n_nodes: int, up_to: float) -> Floats:
    """P(t) for t = 0, 1, ...: that one node's mass has reached all within t pushes in the network.

    Appendix A.D: with r nodes reached, a push reaches another with chance r (N - r) / (N (N - 1)).
    It ends at the first t with P(t) >= up_to.
    """
    reached = np.arange(1, n_nodes)
    growth = reached * (n_nodes - reached) / (n_nodes * (n_nodes - 1))
    states = np.zeros(n_nodes)  # the chance that 1, 2, ... N nodes are reached
    states[0] = 1
    chances = [states[-1]]
    while chances[-1] < up_to:
        moving = states[:-1] * growth
        moving[moving < 1e-100] = 0  # subnormal numbers are slow
        states[:-1] -= moving
        states[1:] += moving
        chances.append(states[-1])
    return np.array(chances)


def diffusion_time(n_nodes: int, delta: float) -> int:
    """T_delta of Lemma IV.4 and Appendix B."""
    return len(diffusion_chances(n_nodes, delta)) - 1


def pushes_by_theorem(n_nodes: int, delta: float, width: int, epsilon: float) -> int:
    """M of Theorem IV.6."""
    root = math.sqrt(delta)
    needed = 3 * math.log(n_nodes) + 2 * diffusion_time(n_nodes, root) * math.log(2)
    needed += math.log(width) - math.log(1 - root) - math.log(epsilon)
    rate = math.log((2 * n_nodes**2 - 2 * n_nodes) / (2 * n_nodes**2 - 3 * n_nodes - 1))
    return max(1, math.ceil(needed / (n_nodes * rate)))


def pushes_needed(n_nodes: int, delta: float, width: int, epsilon: float) -> int:
    """Simulated: the pushes after which every node's squared error is within epsilon, with chance delta.

    As in the theorem, targets are uniform and the nodes' values lie on the unit sphere.
    """
    rng, schedule = np.random.default_rng(0), schedule_for("random", range(n_nodes), 0)
    counts = []
    for _ in range(TRIALS):
        values = rng.normal(size=(n_nodes, min(width, 16)))  # more dimensions change little
        values /= np.linalg.norm(values, axis=1, keepdims=True)
        errors = errors_after(schedule.uniform_draws(rng), values)
        too_far = itertools.takewhile(lambda error: np.square(error).sum(1).max() > epsilon, errors)
        counts.append(1 + sum(1 for _ in too_far))
    return int(np.quantile(counts, delta, method="higher"))
