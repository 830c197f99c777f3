"""The K-means job, on rows in memory or from file to file."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gossipml.algorithms.kmeans import SEEDING_METHODS, Clustering, kmeans, refuse_shapes
from gossipml.algorithms.lloyd import Iteration
from gossipml.arrays import Floats
from gossipml.data import results
from gossipml.data.table import RANK_FIELD
from gossipml.gossip.group import Gossip
from gossipml.network.node import Node
from gossipml.runs import files
from gossipml.runs.start import agree_on_settings, mean_traffic, traffic
from gossipml.settings import KMeansSettings, record
from gossipml.shard import Shard, on_unit_sphere

Report = Callable[[Iteration], None]


@dataclass
class Fitted:
    clustering: Clustering
    contents: results.Contents


async def join(node: Node, settings: KMeansSettings) -> tuple[Gossip, KMeansSettings]:
    """The group, and the settings with the agreed seed and with any given start as an array."""
    settings = await agree_on_settings(node, settings)
    gossip = Gossip(node, settings)
    if not (isinstance(settings.init, str) and settings.init in SEEDING_METHODS):
        start = _given_start(settings.init) if gossip.is_first else None
        settings = dataclasses.replace(settings, init=await gossip.announce_array(start))
    return gossip, settings


def _given_start(init: Any) -> Floats:
    if isinstance(init, str) or hasattr(init, "__fspath__"):
        return results.read_centroids(str(init))
    return results.as_centroids(init, "init")


async def fit(
    gossip: Gossip,
    shard: Shard,
    settings: KMeansSettings,
    report: Report | None = None,
    owns_rows: bool = False,
) -> Fitted:
    started, sent_before = time.perf_counter(), traffic(gossip.node)
    if settings.spherical:
        shard = on_unit_sphere(shard, overwrite=owns_rows)
    found = await kmeans(gossip, shard, settings, report if gossip.is_first else None)
    summary = {
        "n_ranks": gossip.size,
        "n_rows": found.n_rows,
        "n_columns": shard.rows.shape[1],
        "n_clusters": int(settings.n_clusters),
        "n_iter": len(found.history),
        "stop_reason": found.stop_reason,
        "seed": gossip.seed,
        "inertia": found.inertia,
        "rec": found.rec,
        **await mean_traffic(gossip, sent_before),
        "fit_seconds": time.perf_counter() - started,
    }
    datasets = {"centroids": found.centroids, "history": found.history}
    return Fitted(found, results.Contents("kmeans", record(settings), summary, datasets))


async def fit_files(
    node: Node,
    settings: KMeansSettings,
    data: str,
    weights: str | None,
    output: str,
    report: Report | None = None,
) -> Fitted:
    started = time.perf_counter()
    if RANK_FIELD in data:
        settings = dataclasses.replace(settings, private=True)
    gossip, settings = await join(node, settings)
    rows = await files.find_slice(gossip, data)
    row_weights = await files.find_slice(gossip, weights, ndim=1) if weights else None
    files.check_output(
        gossip, output, rows.table.files + (row_weights.table.files if row_weights else [])
    )
    refuse_shapes(settings, rows.n_rows, rows.table.width)
    shard = await files.read_shard(gossip, rows, row_weights)
    await gossip.barrier()
    read_seconds = time.perf_counter() - started
    fitted = await fit(gossip, shard, settings, report, owns_rows=True)
    fitted.contents.summary["read_seconds"] = read_seconds
    await files.write_result(gossip, output, fitted.contents, fitted.clustering.labels, rows)
    return fitted
