"""Dealing the rows of one data set to nodes, evenly or with the skew of real deployments."""

import numpy as np
from numpy.typing import ArrayLike

from gossipml.arrays import Integers
from gossipml.errors import InputError
from gossipml.rules import check
from gossipml.settings.running import PartitionSettings
from gossipml.shard import block

MAX_CLASSES = 10_000


def deal(
    n_rows: int,
    n_nodes: int,
    partition: str = "iid",
    *,
    labels: ArrayLike | None = None,
    skew: float = PartitionSettings.skew,
    seed: int = 0,
) -> list[Integers]:
    """Each node's row numbers, ascending."""
    check(PartitionSettings(partition=partition, skew=skew))
    rng = np.random.default_rng([seed, 4])
    owners = np.empty(n_rows, np.int32)
    classes = _classes(n_rows, partition, labels)
    for number, rows in enumerate(classes):
        nodes = range(n_nodes)
        if partition == "label":  # whole classes to a node, or whole nodes to a class
            nodes = block(n_nodes, number, len(classes))
            nodes = nodes or range(nodes.start, nodes.start + 1)
        ends = np.arange(1, len(nodes) + 1) * len(rows) // len(nodes)
        if partition in ("dirichlet", "size"):
            ends[:-1] = np.round(rng.dirichlet(np.full(n_nodes, skew)).cumsum()[:-1] * len(rows))
        dealt = rows if partition == "contiguous" else rng.permutation(rows)
        owners[dealt] = np.repeat(nodes, np.diff(ends, prepend=0))
    return _grouped(owners, n_nodes)


def _classes(n_rows: int, partition: str, labels: ArrayLike | None) -> list[Integers]:
    if partition not in ("label", "dirichlet"):
        return [np.arange(n_rows)]
    if labels is None:
        raise InputError(f"the {partition} partition needs labels: --labels, or y in Python")
    if np.size(labels) != n_rows:
        raise InputError(f"there are {np.size(labels)} labels for {n_rows} rows")
    names, classes = np.unique(np.ravel(labels), return_inverse=True)
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"the labels have {len(names)} distinct values; the limit is {MAX_CLASSES}"
        )
    return _grouped(classes, len(names))


def _grouped(groups: Integers | np.typing.NDArray[np.int32], n_groups: int) -> list[Integers]:
    ends = np.bincount(groups, minlength=n_groups).cumsum()
    return np.split(np.argsort(groups, kind="stable"), ends[:-1])
