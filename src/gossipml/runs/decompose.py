"""The decomposition jobs, on rows in memory or from file to file. Each is a thin layer over one solver."""

import dataclasses
import functools
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gossipml.algorithms.clustering.kmeans import kmeans
from gossipml.algorithms.decomposition import pairwise, terms
from gossipml.algorithms.decomposition.lanczos import Progress, Step
from gossipml.algorithms.decomposition.ratings import factorize_ratings
from gossipml.algorithms.decomposition.truncated import limits_of, memory_needed, truncated_svd
from gossipml.arrays import Rows, is_sparse, pieces
from gossipml.data import results
from gossipml.gossip.group import Gossip
from gossipml.network.node import Node
from gossipml.rules import record
from gossipml.runs import matrices, reading, start, supervising, writing
from gossipml.runs.applying import whitening
from gossipml.runs.matrices import Loaded
from gossipml.settings.algorithms import (
    FactorizationSettings,
    GossipSettings,
    KMeansSettings,
    LSISettings,
    MDSSettings,
    PCASettings,
    SpectralSettings,
    SVDSettings,
)
from gossipml.shard import Shard

Report = Callable[[Step], None]


@dataclass
class Found:
    datasets: dict[str, Rows]
    per_row: dict[str, Rows]
    summary: dict[str, Any] = field(default_factory=dict)


async def _svd(
    gossip: Gossip,
    loaded: Loaded,
    settings: SVDSettings,
    progress: Progress,
    centred: bool = False,
    deflating: bool = True,
) -> Found:
    found = await truncated_svd(gossip, loaded.shard, settings, progress, centred, deflating)
    factors, moments, n_rows = found.factors, found.moments, found.moments.n_rows
    variance = np.square(factors.values) / n_rows
    if not centred:
        variance = (variance - np.square(factors.components @ moments.mean)).clip(0)
    ratio = variance / (moments.variance.sum() or 1)
    datasets = {
        "singular_values": factors.values,
        "components": factors.components,
        # As scikit-learn has them: over n - 1 for PCA, and over n otherwise.
        "explained_variance": variance * (n_rows / max(n_rows - 1, 1) if centred else 1),
        "explained_variance_ratio": ratio,
    } | ({"mean": moments.mean} if centred else {})
    left_out = (
        moments.variance.sum()
        + (not centred) * np.square(moments.mean).sum()
        - np.square(factors.values).sum() / n_rows
    )
    summary = {
        "n_rows": n_rows,
        "solver": found.solver,
        "explained_variance_ratio": float(ratio.sum()),
        "rmse": float(np.sqrt(max(left_out, 0) / len(moments.mean))),
    }
    return Found(datasets, {"embedding": factors.embedding}, summary)


async def _pca(gossip: Gossip, loaded: Loaded, settings: PCASettings, progress: Progress) -> Found:
    found = await _svd(gossip, loaded, settings, progress, centred=True)
    if settings.whiten:
        embedding, factors = (
            found.per_row["embedding"],
            whitening(found.datasets["explained_variance"]),
        )
        for part in pieces(embedding):
            embedding[part] = embedding[part] * factors
    return found


async def _lsi(gossip: Gossip, loaded: Loaded, settings: LSISettings, progress: Progress) -> Found:
    counts, numbers = loaded.shard.rows, loaded.shard.numbers_of(slice(None))
    idf = await terms.inverse_frequencies(gossip, counts, numbers, settings, loaded.n_blank)
    shard = Shard(terms.weighted(counts, numbers, idf, settings.weighting), numbers)
    found = await _svd(gossip, Loaded(shard, loaded.n_rows), settings, progress)
    found.datasets["idf"] = idf
    if loaded.column_names is not None:
        found.datasets["terms"] = loaded.column_names
    return found


async def _factorize(
    gossip: Gossip, loaded: Loaded, settings: FactorizationSettings, progress: Progress
) -> Found:
    ratings, numbers = loaded.shard.rows, loaded.shard.numbers_of(slice(None))
    if not is_sparse(ratings):  # the best rank-k approximation is the truncated SVD
        return await _svd(gossip, loaded, settings, progress, deflating=False)
    rated, summary = await factorize_ratings(gossip, ratings, settings, progress)
    datasets = {
        "components": rated.items[:, :-1].T.copy(),
        "item_biases": rated.items[:, -1] * rated.scale,
        "items": np.arange(ratings.shape[1])
        if loaded.column_names is None
        else loaded.column_names,
    }
    per_row = {
        "embedding": rated.users[:, :-1] * rated.scale,
        "user_biases": rated.users[:, -1] * rated.scale,
        "users": numbers if loaded.row_names is None else loaded.row_names,
    }
    solver = settings.walk or "alternating"
    return Found(datasets, per_row, summary | {"solver": solver})


def _embedded(found: pairwise.Embedded) -> Found:
    datasets = {"eigenvalues": found.eigenvalues, "components": found.components}
    if found.mean is not None:
        datasets["mean"] = found.mean
    summary = {"n_rows": found.components.shape[1], "solver": "lanczos"}
    return Found(datasets, {"embedding": found.embedding}, summary)


async def _mds(gossip: Gossip, loaded: Loaded, settings: MDSSettings, progress: Progress) -> Found:
    k, limits = int(settings.n_components), limits_of(settings)
    return _embedded(await pairwise.classical_scaling(gossip, loaded.shard, k, limits, progress))


async def _spectral(
    gossip: Gossip, loaded: Loaded, settings: SpectralSettings, progress: Progress
) -> Found:
    k, limits = int(settings.n_clusters), limits_of(settings)
    embedded, degrees = await pairwise.spectral_embedding(gossip, loaded.shard, k, limits, progress)
    shared = {
        entry.name: getattr(settings, entry.name) for entry in dataclasses.fields(GossipSettings)
    }
    points = Shard(
        np.ascontiguousarray(embedded.embedding), loaded.shard.numbers, (degrees > 0).astype(float)
    )
    gossip.node.memory["state"] = {}  # an earlier codebook may be of an embedding in another basis
    clustering = await kmeans(
        gossip, points, KMeansSettings(n_clusters=k, n_init=settings.n_init, **shared), None
    )
    found = _embedded(embedded)
    found.datasets["centroids"], found.per_row["labels"] = clustering.centroids, clustering.labels
    found.per_row |= {} if loaded.row_names is None else {"vertices": loaded.row_names}
    n_isolated = await gossip.exact_total(np.array([(degrees == 0).sum()], float))
    found.summary |= {"inertia": clustering.inertia, "n_isolated": int(n_isolated[0])}
    return found


JOBS: dict[str, Callable[[Gossip, Loaded, Any, Progress], Awaitable[Found]]] = {
    "svd": _svd,
    "pca": _pca,
    "lsi": _lsi,
    "factorize": _factorize,
    "mds": _mds,
    "spectral": _spectral,
}


async def fit(
    command: str, gossip: Gossip, loaded: Loaded, settings: Any, report: Report | None = None
) -> tuple[results.Contents, dict[str, Rows]]:
    """The result, and this node's part of its per-row data sets."""
    meter, progress = start.Meter(gossip), Progress(gossip, report if gossip.is_first else None)
    found = await JOBS[command](gossip, loaded, settings, progress)
    summary = (
        await meter.stop()
        | found.summary
        | {
            "n_columns": loaded.shard.rows.shape[1],
            "n_components": len(found.datasets["components"]),
            "n_iter": progress.n_iter,
            "stop_reason": "converged",
            "residual": progress.history[-1].residual,
        }
    )
    history = results.as_records(await meter.per_rank(results.columns_of(progress.history)))
    return results.Contents(
        command, record(settings), summary, found.datasets | {"history": history}
    ), found.per_row


async def _rated(gossip: Gossip, loaded: Loaded, own_file: bool) -> writing.PerRow:
    """Who rated what, so that a user's top items can leave those out."""
    ratings = loaded.shard.rows
    users = np.arange(ratings.shape[0]) if own_file else loaded.shard.numbers_of(slice(None))
    pairs = np.column_stack([np.repeat(users, np.diff(ratings.indptr)), ratings.indices])
    ends = (await gossip.gather(len(pairs)))[:, 0].cumsum().astype(int)
    return writing.PerRow(
        {"rated": pairs},
        range(ends[gossip.place] - len(pairs), ends[gossip.place]),
        ends[-1],
        False,
    )


async def fit_files(
    command: str,
    node: Node,
    settings: Any,
    sources: reading.Sources,
    entries: str,
    output: str,
    report: Report | None = None,
) -> results.Contents:
    started = time.perf_counter()
    gossip, settings = await start.join(node, settings)

    def needed(found: reading.Input) -> int:
        return memory_needed(
            settings, found.n_rows, found.data.width, found.data.sparse, gossip.size
        )

    loaders: dict[str, Any] = {
        "lsi": matrices.documents,
        "spectral": matrices.graph,
        "mds": matrices.distances,
        "factorize": lambda gossip, sources: matrices.ratings_or_matrix(
            gossip, sources, entries, settings.n_components
        ),
    }
    load = loaders.get(command, functools.partial(matrices.stored, needed=needed))
    writing.check_output(gossip, output, [])
    loaded = await load(gossip, sources)
    writing.check_output(gossip, output, loaded.files)
    await supervising.resume(gossip, command, settings, loaded.shard)
    read_seconds = time.perf_counter() - started
    contents, per_row = await fit(command, gossip, loaded, settings, report)
    contents.summary |= loaded.notes | {"read_seconds": read_seconds, "data": sources.name}
    parts = [writing.PerRow(per_row, loaded.shard.numbers, loaded.n_rows, sources.private)]
    if "users" in per_row and (not sources.private or writing.one_for_each(output)):
        parts.append(await _rated(gossip, loaded, writing.one_for_each(output)))
    await writing.write_result(gossip, output, contents, *parts)
    return contents
