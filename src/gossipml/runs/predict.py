"""Applying a stored model to rows."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.algorithms.learning.models import has_probabilities, softmax
from gossipml.arrays import Floats, Labels, Rows
from gossipml.data import results
from gossipml.data.table import RANK_FIELD, for_rank
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.kernels.nearest import nearest_labels
from gossipml.network.node import Node, pack, unpack
from gossipml.runs import reading, writing
from gossipml.runs.learn import classifier_in
from gossipml.runs.start import Meter
from gossipml.shard import Shard, on_unit_sphere

# From a shard and a thread count to the per-row data sets, and figures that add up over ranks.
Apply = Callable[[Shard, int], tuple[dict[str, Rows], dict[str, float]]]


@dataclass(frozen=True)
class Predictor:
    width: int
    takes_sparse: bool
    work_per_value: float
    apply: Apply


def label_rows(
    shard: Shard, centroids: Floats, spherical: bool, threads: int, owns_rows: bool = False
) -> tuple[Labels, float]:
    """Each row's nearest centroid, and the weighted sum of squared distances."""
    if spherical:
        shard = on_unit_sphere(shard, overwrite=owns_rows)
    distances = np.empty(len(shard.rows))
    labels = nearest_labels(shard.rows, centroids, threads, distances=distances)
    return labels, float(shard.weigh(distances, slice(None)).sum())


def _clusters(stored: results.Contents) -> Predictor:
    centroids, spherical = stored.datasets["centroids"], stored.settings["spherical"]

    def apply(shard: Shard, threads: int) -> tuple[dict[str, Rows], dict[str, float]]:
        labels, inertia = label_rows(shard, centroids, spherical, threads, owns_rows=True)
        return {"labels": labels}, {"inertia": inertia}

    return Predictor(centroids.shape[1], False, len(centroids), apply)


def _classes(stored: results.Contents) -> Predictor:
    classifier, width = classifier_in(stored), len(stored.datasets["mean"])

    def apply(shard: Shard, threads: int) -> tuple[dict[str, Rows], dict[str, float]]:
        scores = classifier.scores(shard.rows)
        found = {"labels": classifier.labels(scores)}
        if has_probabilities(stored.settings["model"]):
            found["probabilities"] = softmax(scores)
        return found, {}

    return Predictor(width, True, len(classifier.parameters) / width, apply)


PREDICTORS = {"kmeans": _clusters, "learn": _classes}


async def _shared_model(gossip: Gossip, name: str) -> results.Contents:
    """One rank reads it for all, unless each has its own."""
    if RANK_FIELD in name:
        return results.read_model(for_rank(name, gossip.node.rank))
    first = results.read_model(name) if gossip.is_first else results.Contents("", {}, {})
    first.datasets.pop("history", None)
    layouts = {key: (values.dtype.str, values.shape) for key, values in first.datasets.items()}
    *header, layouts = await gossip.announce_json(
        lambda: (first.command, first.settings, first.summary, layouts)
    )
    stored = results.Contents(*header)
    for key, (kind, shape) in layouts.items():
        payload = await gossip.announce(pack(first.datasets[key]) if gossip.is_first else None)
        stored.datasets[key] = unpack(payload, kind).reshape(shape)
    return stored


async def predict_files(
    node: Node, model: str, sources: reading.Sources, output: str
) -> dict[str, Any]:
    started = time.perf_counter()
    gossip = Gossip(node)
    stored = await _shared_model(gossip, model)
    model, predictor = for_rank(model, node.rank), PREDICTORS[stored.command](stored)
    sources = dataclasses.replace(sources, sparse=predictor.takes_sparse)
    found = await reading.find_input(gossip, sources)
    if found.data.width != predictor.width:
        raise InputError(
            f"{found.data} has {found.data.width} columns, but {model} was trained on {predictor.width}"
        )
    writing.check_output(gossip, output, [model, *found.files])
    shard = await reading.read_shard(gossip, found)
    read_seconds, meter = time.perf_counter() - started, Meter(gossip)
    per_row, figures = predictor.apply(shard, node.threads)
    await node.pause(shard.rows.size * predictor.work_per_value)
    n_rows, *totals = await gossip.exact_total(
        np.array([len(shard.numbers), *figures.values()], float)
    )
    summary = await meter.stop() | {
        "n_rows": int(n_rows),
        "n_iter": 1,
        "stop_reason": "done",
        "seed": stored.settings["random_state"],
        "read_seconds": read_seconds,
        **dict(zip(figures, map(float, totals), strict=True)),
    }
    kept = {key: values for key, values in stored.datasets.items() if key == "classes"}
    contents = results.Contents("predict", stored.settings, summary, kept)
    own = writing.PerRow(per_row, shard.numbers, found.n_rows, sources.private)
    await writing.write_result(gossip, output, contents, own)
    return summary
