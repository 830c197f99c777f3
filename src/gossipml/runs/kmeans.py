"""The K-means job, on rows in memory or from file to file."""

import dataclasses
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.algorithms.clustering import measures
from gossipml.algorithms.clustering.kmeans import (
    SEEDING_METHODS,
    Clustering,
    kmeans,
    memory_needed,
    refuse_shapes,
)
from gossipml.algorithms.clustering.lloyd import Iteration, unit_length
from gossipml.arrays import Floats, Integers
from gossipml.data import results
from gossipml.gossip.group import Gossip
from gossipml.network.node import Node
from gossipml.rules import record
from gossipml.runs import reading, start, supervising, writing
from gossipml.runs.holding import Holder
from gossipml.settings.algorithms import KMeansSettings
from gossipml.shard import Shard, for_kmeans

Report = Callable[[Iteration], None]


@dataclass
class Fitted:
    clustering: Clustering
    numbers: range | Integers  # of the rows that the labels are for
    contents: results.Contents


async def join(node: Node, settings: KMeansSettings) -> tuple[Gossip, KMeansSettings]:
    """Like `start.join`, with any given start as an array."""
    gossip, settings = await start.join(node, settings)
    if not (isinstance(settings.init, str) and settings.init in SEEDING_METHODS):
        (given,) = await gossip.announce_arrays(lambda: [_given_start(settings.init)])
        settings = dataclasses.replace(settings, init=given)
    return gossip, settings


def _given_start(init: Any) -> Floats:
    if isinstance(init, str | os.PathLike):
        return results.read_centroids(os.fspath(init))
    return results.as_centroids(init, "init")


async def fit(
    gossip: Gossip,
    shard: Shard,
    settings: KMeansSettings,
    report: Report | None = None,
    owns_rows: bool = False,
) -> Fitted:
    meter = start.Meter(gossip)
    shard = for_kmeans(shard, settings.spherical, overwrite=owns_rows)
    found = await kmeans(gossip, shard, settings, report if gossip.is_first else None)
    summary = await meter.stop() | {
        "n_rows": found.n_rows,
        "n_columns": shard.rows.shape[1],
        "n_clusters": int(settings.n_clusters),
        "n_iter": len(found.history),
        "stop_reason": found.stop_reason,
        "inertia": found.inertia,
        "rec": found.rec,
    }
    columns = await meter.per_rank(results.columns_of(found.history))
    if settings.measure:
        constrained = unit_length if settings.spherical else np.asarray
        columns |= await measures.replay(gossip, shard, found.steps, constrained)
        found.steps.clear()
    datasets = {"centroids": found.centroids, "history": results.as_records(columns)}
    return Fitted(
        found,
        shard.numbers,
        results.Contents("kmeans", record(settings), summary, datasets),
    )


async def fit_files(
    node: Node,
    settings: KMeansSettings,
    sources: reading.Sources,
    output: str,
    report: Report | None = None,
) -> Fitted:
    started = time.perf_counter()
    settings = dataclasses.replace(settings, private=settings.private or sources.private)
    gossip, settings = await join(node, settings)
    found = await reading.find_input(gossip, sources)
    writing.check_output(gossip, output, found.files)
    refuse_shapes(settings, found.n_rows, found.data.width)
    needed = memory_needed(settings, found.data.width, found.data.sparse, node.threads)
    shard = await Holder(gossip, found).shard(needed)
    await supervising.resume(gossip, "kmeans", settings, shard)
    read_seconds = time.perf_counter() - started
    fitted = await fit(gossip, shard, settings, report, owns_rows=True)
    fitted.contents.summary |= found.notes | {"read_seconds": read_seconds, "data": sources.name}
    labels = {"labels": fitted.clustering.labels}
    own = writing.PerRow(labels, shard.numbers, found.n_rows, sources.private)
    await writing.write_result(gossip, output, fitted.contents, own)
    return fitted
