"""The protocols of gossip learning side by side, on even and on skewed shards."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gossipml.algorithms.learning.train import Examples
from gossipml.data import results
from gossipml.errors import InputError
from gossipml.network.node import Node
from gossipml.network.simulator import Simulator
from gossipml.partition import deal
from gossipml.runs import learn, start
from gossipml.runs.reading import Sources
from gossipml.settings import LearnSettings, StudySettings
from gossipml.studies import figures, learning_plot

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
    async def program(node: Node) -> results.Contents:
        gossip, agreed = await start.join(node, settings)
        return await learn.fit(gossip, shards[node.rank], agreed, test)

    return Simulator(n_nodes=len(shards)).run(program)[0]


def reproduce(
    settings: StudySettings,
    data: str | None,
    labels: str | None,
    folder: str,
    log: Callable[[str], None],
) -> tuple[list[str], list[dict[str, Any]]]:
    seed, n_nodes = settings.random_state, N_NODES[settings.size]
    if data and not labels:
        raise InputError("the learning study needs DATA's --labels")
    whole = (
        learn.read_whole(Sources(data, labels=labels))[0]
        if data and labels
        else overlapping_classes(seed)
    )
    picture, numbers = figures.in_folder(folder, f"learning.{settings.format}", "learning.csv")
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
                log(f"learning, {title}, {protocol}: accuracy {run.summary['accuracy']:.4f}")
            for axes in pair:
                axes.set_title(title)
        panels[0].legend()
    figures.write_table(numbers, table)
    return [picture, numbers], table
