"""A node program of your own: least squares over all nodes' rows, none of which is sent.

python examples/own_program.py               50 simulated nodes on a lossy ring
mpirun -n 4 python examples/own_program.py mpi
"""

import sys

import numpy as np

import gossipml
from gossipml.gossip import aggregates

TRUE_SLOPES = np.array([2.0, -1.0, 0.5])


async def least_squares(gossip):
    rng = np.random.default_rng(gossip.node.rank)
    rows = rng.normal(size=(200, 3))
    targets = rows @ TRUE_SLOPES + rng.normal(0, 0.1, 200)

    gram = await aggregates.total(gossip, rows.T @ rows)
    slopes = np.linalg.solve(gram, await aggregates.total(gossip, rows.T @ targets))
    worst = await aggregates.maximum(gossip, abs(rows @ slopes - targets).max())
    if gossip.is_first:
        print(
            f"{gossip.size} nodes: slopes {slopes.round(1).tolist()}, largest residual {worst:.2f}"
        )
    return slopes


if __name__ == "__main__":
    network = None if sys.argv[1:] == ["mpi"] else gossipml.Simulator(50, loss=0.2)
    gossipml.run(least_squares, network, topology="ring")
