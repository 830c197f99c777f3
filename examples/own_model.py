"""A model of your own: a learnt prototype for each class, which scores rows by their distance from it.

python examples/own_model.py              simulates 8 nodes
mpirun -n 4 python examples/own_model.py  runs on 4 ranks
"""

import numpy as np
from scipy.special import log_softmax

from gossipml import GossipClassifier, Simulator
from gossipml.network.world import launched_rank, launched_size


class Prototypes:
    def initial(self, n_features, n_classes, rng):
        return rng.normal(0, 0.01, n_classes * n_features)

    def scores(self, parameters, rows):
        prototypes = parameters.reshape(-1, rows.shape[1])
        return rows @ prototypes.T - np.square(prototypes).sum(1) / 2

    def gradient(self, parameters, rows, classes):
        """The cross-entropy, summed over the rows, and its gradient."""
        logs, right = log_softmax(self.scores(parameters, rows), 1), (range(len(classes)), classes)
        slopes = np.exp(logs)
        slopes[right] -= 1
        prototypes = parameters.reshape(-1, rows.shape[1])
        gradient = (rows.T @ slopes).T - slopes.sum(0)[:, None] * prototypes
        return -logs[right].sum(), gradient.ravel()


def fruit(n_rows, seed):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(3, size=n_rows)
    return rng.normal(4 * np.eye(3, 5)[kinds]), np.array(["apple", "pear", "quince"])[kinds]


if __name__ == "__main__":
    network = None if launched_size() > 1 else Simulator(8, partition="label")
    for protocol in "paced", "allreduce", "walk", "merge":
        model = GossipClassifier(Prototypes(), protocol=protocol, epochs=10, network=network)
        accuracy = model.fit(*fruit(1000, launched_rank() + 1)).score(*fruit(1000, 0))
        if launched_rank() == 0:
            print(f"{protocol}: {accuracy:.3f}")
