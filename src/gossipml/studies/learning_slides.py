"""The protocols of gossip learning side by side, on even and on skewed shards."""

import numpy as np

from gossipml.algorithms.learning.train import Examples
from gossipml.data import results
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.partition import deal
from gossipml.runs import learn
from gossipml.runs.reading import Sources
from gossipml.settings.algorithms import LearnSettings
from gossipml.studies import figures, learning_plot
from gossipml.studies.simulating import Findings, Request, simulate

PROTOCOLS = "paced", "allreduce", "merge", "walk"
SHARDS = {"iid": "even shards", "label": "shards by class"}
N_NODES = {"quick": 20, "full": 100}


def overlapping_classes(seed: int) -> Examples:
    """Ten Gaussian classes with correlated columns, which overlap."""
    rng = np.random.default_rng([seed, 9])
    labels = rng.integers(10, size=25_000)
    rows = rng.normal(rng.normal(0, 0.55, (10, 30))[labels])
    return Examples(rows @ (np.eye(30) + rng.normal(0, 0.15, (30, 30))), labels)


def _simulate(shards: list[Examples], test: Examples, settings: LearnSettings) -> results.Contents:
    async def fit(gossip: Gossip, agreed: LearnSettings) -> results.Contents:
        return await learn.fit(gossip, shards[gossip.place], agreed, test)

    return simulate(len(shards), settings, fit)[0]


def reproduce(request: Request) -> Findings:
    seed, n_nodes = request.settings.random_state, N_NODES[request.settings.size]
    if request.data and not request.labels:
        raise InputError("the learning study needs DATA's --labels")
    whole = (
        learn.read_whole(Sources(request.data, labels=request.labels))[0]
        if request.data
        else overlapping_classes(seed)
    )
    picture, numbers = figures.in_folder(
        request.folder, f"learning.{request.settings.format}", "learning.csv"
    )
    order = np.random.default_rng(seed).permutation(len(whole.labels))
    held_out, kept = np.split(order, [min(len(order) // 5 + 1, 5000)])
    test, table = Examples(whole.rows[held_out], whole.labels[held_out]), []
    with figures.panels(
        picture, 2, 2, f"Logistic regression on {n_nodes} simulated nodes"
    ) as panels:
        for (partition, title), pair in zip(SHARDS.items(), (panels[:2], panels[2:]), strict=True):
            dealt = deal(len(kept), n_nodes, partition, labels=whole.labels[kept], seed=seed)
            shards = [Examples(whole.rows[kept[own]], whole.labels[kept[own]]) for own in dealt]
            for number, protocol in enumerate(PROTOCOLS):
                run = _simulate(shards, test, LearnSettings(protocol=protocol, random_state=seed))
                learning_plot.curves(
                    pair, run.datasets["history"], "accuracy", protocol, f"C{number}"
                )
                kept_figures = "accuracy", "worst_accuracy", "n_rounds", "bytes_per_rank"
                table.append(
                    {"shards": partition, "protocol": protocol, "nodes": n_nodes}
                    | {name: run.summary[name] for name in kept_figures}
                )
                request.log(
                    f"learning, {title}, {protocol}: accuracy {run.summary['accuracy']:.4f}"
                )
            for axes in pair:
                axes.set_title(title)
        panels[0].legend()
    figures.write_table(numbers, table)
    return [picture, numbers], table
