"""Applying a stored model to rows."""

import time
from typing import Any

import numpy as np

from gossipml.arrays import Floats, Labels
from gossipml.data import results
from gossipml.data.table import for_rank
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.kernels.nearest import nearest_labels
from gossipml.network.node import Node
from gossipml.runs import reading, writing
from gossipml.runs.start import Meter
from gossipml.shard import Shard, on_unit_sphere


def label_rows(
    shard: Shard, centroids: Floats, spherical: bool, threads: int, owns_rows: bool = False
) -> tuple[Labels, float]:
    """Each row's nearest centroid, and the weighted sum of squared distances."""
    if spherical:
        shard = on_unit_sphere(shard, overwrite=owns_rows)
    distances = np.empty(len(shard.rows))
    labels = nearest_labels(shard.rows, centroids, threads, distances=distances)
    return labels, float(shard.weigh(distances, slice(None)).sum())


async def predict_files(
    node: Node, model: str, sources: reading.Sources, output: str
) -> dict[str, Any]:
    started = time.perf_counter()
    gossip = Gossip(node)
    model = for_rank(model, node.rank)
    stored = results.read_model(model) if gossip.is_first else None
    settings = await gossip.announce_json(lambda: stored and stored.settings)
    centroids = await gossip.announce_array(stored.datasets["centroids"] if stored else None)
    found = await reading.find_input(gossip, sources)
    if found.data.width != centroids.shape[1]:
        raise InputError(
            f"{found.data} has {found.data.width} columns, but {model} was trained on {centroids.shape[1]}"
        )
    writing.check_output(gossip, output, [model, *found.files])
    shard = await reading.read_shard(gossip, found)
    read_seconds, meter = time.perf_counter() - started, Meter(gossip)
    labels, inertia = label_rows(
        shard, centroids, settings["spherical"], node.threads, owns_rows=True
    )
    await node.pause(shard.rows.size * len(centroids))
    inertia, n_rows = await gossip.exact_total(np.array([inertia, len(labels)]))
    summary = await meter.stop() | {
        "n_rows": int(n_rows),
        "n_iter": 1,
        "stop_reason": "done",
        "seed": settings["random_state"],
        "inertia": float(inertia),
        "read_seconds": read_seconds,
    }
    contents = results.Contents("predict", settings, summary)
    await writing.write_result(gossip, output, contents, labels, shard.numbers, found)
    return summary
