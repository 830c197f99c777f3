"""Applying a stored model to rows."""

import dataclasses
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.algorithms.learning.models import has_probabilities, softmax
from gossipml.algorithms.names import places_of
from gossipml.arrays import Floats, Held, Rows, part_of, pieces, slices, values_per_row
from gossipml.data import results
from gossipml.data.entries import records_in
from gossipml.data.table import RANK_FIELD, for_rank
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.kernels.nearest import nearest_labels
from gossipml.network.node import Node
from gossipml.runs import applying, matrices, reading, writing
from gossipml.runs.learn import classifier_in
from gossipml.runs.matrices import Loaded
from gossipml.runs.start import Meter
from gossipml.shard import Shard, for_kmeans

# From a shard and a thread count to the per-row data sets, and figures that add up over ranks.
Applied = tuple[dict[str, Held], dict[str, float]]
Apply = Callable[[Shard, int], Applied]

OUTPUT_VALUES = 2**19  # in one piece


@dataclass(frozen=True)
class Predictor:
    width: int
    work_per_value: float
    apply: Apply
    load: Callable[..., Awaitable[Loaded]] = matrices.stored


def label_rows(shard: Shard, centroids: Floats, threads: int) -> tuple[Held, float]:
    """Each row's nearest centroid, and the weighted sum of squared distances."""
    labels, distances = shard.room.empty(shard.n_rows, np.int32), shard.room.empty(shard.n_rows)
    nearest_labels(shard.rows, centroids, threads, labels, distances=distances)
    return labels, float(
        sum(shard.weigh(distances[part], part).sum() for part in pieces(distances))
    )


def _piecewise(apply: Apply, n_outputs: int) -> Apply:
    """For a model that makes that many values for each row, and no figures."""

    def on_all(shard: Shard, threads: int) -> Applied:
        length = (
            min(OUTPUT_VALUES // n_outputs, int(2**21 / max(values_per_row(shard.rows), 1))) + 1
        )
        outputs: dict[str, Held] = {}
        for part in slices(shard.n_rows, length) or [slice(0, 0)]:
            found, _ = apply(Shard(part_of(shard.rows, part), shard.numbers[part]), threads)
            for name, values in found.items():
                if name not in outputs:
                    outputs[name] = shard.room.empty(
                        (shard.n_rows, *values.shape[1:]), values.dtype
                    )
                outputs[name][part] = values
        return outputs, {}

    return on_all


def _clusters(stored: results.Contents) -> Predictor:
    centroids, spherical = stored.datasets["centroids"], stored.settings["spherical"]

    def apply(shard: Shard, threads: int) -> Applied:
        labels, inertia = label_rows(
            for_kmeans(shard, spherical, overwrite=True), centroids, threads
        )
        return {"labels": labels}, {"inertia": inertia}

    return Predictor(centroids.shape[1], len(centroids), apply)


def _classes(stored: results.Contents) -> Predictor:
    classifier, width = classifier_in(stored), len(stored.datasets["mean"])

    def apply(shard: Shard, threads: int) -> Applied:
        scores = classifier.scores(shard.rows)
        found = {"labels": classifier.labels(scores)}
        if has_probabilities(stored.settings["model"]):
            found["probabilities"] = softmax(scores)
        return found, {}

    return Predictor(
        width, len(classifier.parameters) / width, _piecewise(apply, len(classifier.classes))
    )


def _embedding(stored: results.Contents) -> Predictor:
    k, width = stored.datasets["components"].shape

    def apply(shard: Shard, threads: int) -> Applied:
        found: dict[str, Rows] = {"embedding": applying.embed(stored, shard, threads)}
        if stored.command == "spectral":
            found["labels"] = nearest_labels(
                found["embedding"], stored.datasets["centroids"], threads
            )
        return found, {}

    async def load(gossip: Gossip, sources: reading.Sources, _: matrices.Needs) -> Loaded:
        return await matrices.documents(gossip, sources, stored.datasets.get("terms", np.empty(0)))

    loaders: dict[str, Any] = {"lsi": load, "mds": matrices.distances}
    return Predictor(width, k, _piecewise(apply, k), loaders.get(stored.command, matrices.stored))


def _ratings(stored: results.Contents) -> Predictor:
    """A row is a pair's places among the model's users and items, and its true rating or NaN."""

    async def load(gossip: Gossip, sources: reading.Sources, _: matrices.Needs) -> Loaded:
        name = for_rank(sources.data, gossip.node.rank)
        pairs, files = gossip.node.once(
            name, lambda: records_in(name, "user, item[, rating]", False)
        )
        own, numbers, n_rows = await matrices.own_rows(gossip, sources, len(pairs.values))
        users = places_of(pairs.row_names, stored.datasets["users"])[pairs.rows[own]]
        items = places_of(pairs.column_names, stored.datasets["items"])[pairs.columns[own]]
        return Loaded(
            Shard(np.column_stack([users, items, pairs.values[own]]), numbers), n_rows, files
        )

    def apply(shard: Shard, threads: int) -> Applied:
        ratings = applying.ratings_at(stored, *shard.rows[:, :2].astype(int).T)
        errors = ratings - shard.rows[:, 2]
        figures = {
            "squared_error": np.nansum(np.square(errors)),
            "n_ratings": np.isfinite(errors).sum(),
        }
        return {"ratings": ratings}, figures

    return Predictor(3, len(stored.datasets["components"]), apply, load)


def _predictor(stored: results.Contents) -> Predictor:
    if applying.holds_ratings(stored):
        return _ratings(stored)
    return {"kmeans": _clusters, "learn": _classes}.get(stored.command, _embedding)(stored)


def _read_model(path: str) -> results.Contents:
    stored = results.read_model(path)
    if applying.holds_ratings(stored):  # its users' factors are part of the model
        stored = results.read_model(path, per_row=True)
    for unused in "history", "rated":
        stored.datasets.pop(unused, None)
    return stored


async def _shared_model(gossip: Gossip, name: str) -> results.Contents:
    """One rank reads it for all, unless each has its own."""
    if RANK_FIELD in name:
        return _read_model(for_rank(name, gossip.node.rank))
    first = _read_model(name) if gossip.is_first else results.Contents("", {}, {})
    command, settings, summary = await gossip.announce_json(
        lambda: (first.command, first.settings, first.summary)
    )
    return results.Contents(command, settings, summary, await gossip.announce_plain(first.datasets))


async def predict_files(
    node: Node, model: str, sources: reading.Sources, output: str
) -> dict[str, Any]:
    started = time.perf_counter()
    gossip = Gossip(node)
    stored = await _shared_model(gossip, model)
    model, predictor = for_rank(model, node.rank), _predictor(stored)
    sources = dataclasses.replace(
        sources, schema=stored.summary.get("schema", {}) | {"width": predictor.width}
    )

    def refuse_other_width(width: int) -> None:
        if width != predictor.width:
            raise InputError(
                f"{sources.data} has {width} columns, but {model} was trained on {predictor.width}"
            )

    def needed(found: reading.Input) -> int:
        refuse_other_width(found.data.width)
        return 2 * sum(values.nbytes for values in stored.datasets.values())

    writing.check_output(gossip, output, [model])
    loaded = await predictor.load(gossip, sources, needed)
    writing.check_output(gossip, output, loaded.files)
    refuse_other_width((shard := loaded.shard).rows.shape[1])
    read_seconds, meter = time.perf_counter() - started, Meter(gossip)
    per_row, figures = predictor.apply(shard, node.threads)
    await node.pause(shard.rows.size * predictor.work_per_value)
    n_rows, *totals = await gossip.exact_total(
        np.array([len(shard.numbers), *figures.values()], float)
    )
    summary: dict[str, Any] = (
        await meter.stop()
        | loaded.notes
        | {
            "n_rows": int(n_rows),
            "n_iter": 1,
            "stop_reason": "done",
            "seed": stored.settings["random_state"],
            "read_seconds": read_seconds,
            **dict(zip(figures, map(float, totals), strict=True)),
        }
    )
    if summary.get("n_ratings"):
        summary["rmse"] = math.sqrt(summary["squared_error"] / summary["n_ratings"])
    kept = {key: values for key, values in stored.datasets.items() if key == "classes"}
    contents = results.Contents("predict", stored.settings, summary, kept)
    own = writing.PerRow(per_row, shard.numbers, loaded.n_rows, sources.private)
    await writing.write_result(gossip, output, contents, own)
    return summary
