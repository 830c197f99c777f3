"""Applying a stored model to rows."""

import time

import numpy as np

from gossipml.arrays import Floats, Labels
from gossipml.data import results
from gossipml.data.table import for_rank
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.kernels.nearest import nearest_labels
from gossipml.network.node import Node
from gossipml.runs import files
from gossipml.runs.start import mean_traffic, traffic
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


async def predict_files(node: Node, model: str, data: str, output: str) -> results.Contents:
    started = time.perf_counter()
    gossip = Gossip(node)
    model = for_rank(model, node.rank)
    stored = results.read_model(model) if gossip.is_first else None
    settings = await gossip.announce_json(lambda: stored and stored.settings)
    centroids = await gossip.announce_array(stored.datasets["centroids"] if stored else None)
    shape = centroids.shape
    rows = await files.find_slice(gossip, data)
    if rows.table.width != shape[1]:
        raise InputError(
            f"{rows.table.parts[0]} has {rows.table.width} columns, but {model} "
            f"was trained on {shape[1]}"
        )
    files.check_output(gossip, output, [model, *rows.table.files])
    shard = await files.read_shard(gossip, rows)
    await gossip.barrier()
    read, sent_before = time.perf_counter(), traffic(node)
    labels, inertia = label_rows(
        shard, centroids, settings["spherical"], node.threads, owns_rows=True
    )
    summary = {
        "n_ranks": gossip.size,
        "n_rows": rows.n_rows,
        "n_columns": shape[1],
        "n_clusters": shape[0],
        "n_iter": 1,
        "stop_reason": "done",
        "seed": settings["random_state"],
        "inertia": float((await gossip.exact_total(np.array([inertia])))[0]),
        **await mean_traffic(gossip, sent_before),
        "read_seconds": read - started,
        "fit_seconds": time.perf_counter() - read,
    }
    contents = results.Contents("predict", settings, summary)
    await files.write_result(gossip, output, contents, labels, rows)
    return contents
