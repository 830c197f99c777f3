"""One timed training by one tool. `learning.py` runs this; it prints JSON.

The peers get their rows already standardized; gossipml's time includes its scaling.
"""

import sys
import types
import warnings

import numpy as np
import workloads
from processes import CORES, Ranks

LOSSES = {"logistic": "log_loss", "svm": "hinge", "perceptron": "perceptron"}
N_NODES = 100


def scikit_learn(model, epochs):
    from sklearn.linear_model import SGDClassifier
    from sklearn.neural_network import MLPClassifier

    if model == "mlp":
        steps = {"solver": "sgd", "learning_rate_init": 0.05, "nesterovs_momentum": False}
        return MLPClassifier(max_iter=epochs, random_state=0, **steps)
    return SGDClassifier(LOSSES[model], max_iter=epochs, tol=None, n_jobs=CORES, random_state=0)


def gossipml(model, epochs):
    from gossipml import GossipClassifier

    return GossipClassifier(model, epochs=epochs, random_state=0)


def train(tool, task, model, epochs):
    ranks, make = Ranks(), scikit_learn if tool == "scikit-learn" else gossipml
    rows, labels, test_rows, test_labels = workloads.learning_task(task)
    if make is scikit_learn and isinstance(rows, np.ndarray):
        mean, scale = rows.mean(0), rows.std(0)
        rows, test_rows = (rows - mean) / scale, (test_rows - mean) / scale
    own = ranks.share(rows), ranks.share(labels)
    make(model, 1).fit(own[0][:1000], own[1][:1000])
    fitted, seconds = ranks.timed(lambda: make(model, int(epochs)).fit(*own))
    accuracy = fitted.score(test_rows, test_labels)
    ranks.report(seconds=seconds, samples=len(labels) * int(epochs), accuracy=accuracy)


def gossipy_walk(rows, labels, n_rounds):
    """With no test set, so that it spends nothing on measuring."""
    sys.modules["torchvision"] = types.ModuleType("torchvision")  # imported only for its downloads
    import torch
    from gossipy.core import AntiEntropyProtocol, CreateModelMode, StaticP2PNetwork
    from gossipy.data import DataDispatcher
    from gossipy.data.handler import ClassificationDataHandler
    from gossipy.model.handler import PegasosHandler
    from gossipy.model.nn import AdaLine
    from gossipy.node import GossipNode
    from gossipy.simul import GossipSimulator

    torch.set_num_threads(1)
    tensors = torch.tensor(rows).float(), torch.tensor(2 * labels - 1).float()
    data = DataDispatcher(ClassificationDataHandler(*tensors, test_size=0), N_NODES, False)
    handler = PegasosHandler(AdaLine(rows.shape[1]), 1e-4, CreateModelMode.UPDATE)
    nodes = GossipNode.generate(data, StaticP2PNetwork(N_NODES), handler, 1, True)
    simulator = GossipSimulator(nodes, data, 1, AntiEntropyProtocol.PUSH)
    simulator.init_nodes()

    def work():
        simulator.start(n_rounds)
        return n_rounds * N_NODES

    return work


def gossipml_walk(rows, labels, n_rounds):
    from gossipml import GossipClassifier, Simulator

    settings = {"protocol": "walk", "epochs": n_rounds, "local_rows": len(rows), "n_threads": 1}
    model = GossipClassifier("svm", network=Simulator(N_NODES), random_state=0, **settings)
    return lambda: model.fit(rows, labels).summary_["n_updates"]


def simulate(tool, rows_per_node):
    rows, labels = (
        part[: N_NODES * int(rows_per_node)] for part in workloads.learning_task("spambase")[:2]
    )
    rows = (rows - rows.mean(0)) / np.maximum(rows.std(0), 1e-9)
    # Rounds for a second or more of each.
    if tool == "gossipy":
        work = gossipy_walk(rows, labels, 200 // int(rows_per_node) + 10)
    else:
        work = gossipml_walk(rows, labels, 5000)
    n_updates, seconds = Ranks().timed(work)
    Ranks().report(seconds=seconds, updates=n_updates)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"train": train, "simulate": simulate}[sys.argv[2]](sys.argv[1], *sys.argv[3:])
