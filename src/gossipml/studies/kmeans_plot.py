"""A picture of K-means runs."""

import contextlib
import itertools
from typing import Any

import numpy as np

from gossipml.arrays import Floats, as_dense
from gossipml.data import results
from gossipml.data.stored import Wanted
from gossipml.data.table import RANK_FIELD, Table
from gossipml.errors import InputError
from gossipml.kernels.nearest import nearest_labels
from gossipml.shard import Shard, on_unit_sphere
from gossipml.studies import figures

VIEWED_ROWS = 5000
VIEWED_STRETCHES = 100


def draw(runs: dict[str, results.Contents], output: str, data: str | None) -> None:
    first = next(iter(runs.values()))
    rows = _rows_to_view(first, data)
    with figures.panels(output, 2, 2) as (convergence, consensus, messages, view):
        for number, (path, run) in enumerate(runs.items()):
            summary, history, colour = run.summary, run.datasets["history"], f"C{number % 10}"
            label = figures.label_of(path, run)
            figures.by_iteration(convergence, history["inertia"], label, color=colour)
            shifted = np.flatnonzero(history["shifted"])
            convergence.plot(
                shifted + 1, history["inertia"][shifted], "x", color=colour, markersize=4
            )
            figures.by_iteration(messages, history["messages"], label, color=colour)
            if run.settings["measure"]:
                figures.by_iteration(consensus, history["rec"], "REC", color=colour)
                figures.by_iteration(consensus, history["pmm"], "PMM", ":", color=colour)
            else:
                consensus.plot(
                    len(history),
                    summary["rec"],
                    "o",
                    color=colour,
                    label="last REC (--measure gives all)",
                )
        convergence.set(title="Convergence (× marks a shift)", ylabel="inertia")
        figures.legend_above(convergence)
        consensus.set(
            title="Distance from the consensus codebook",
            xlabel="iteration",
            xlim=convergence.get_xlim(),
        )
        figures.log_with_zero(consensus, 1e-30)
        consensus.set_ylim(top=10)
        handles = dict(zip(*consensus.get_legend_handles_labels()[::-1], strict=True))
        for handle in consensus.legend(handles.values(), handles.keys()).legend_handles:
            handle.set_color("black")
        messages.set(title="Messages", ylabel="sent per node so far")
        _draw_clusters(view, first, rows)


def _rows_to_view(run: results.Contents, data: str | None) -> Floats:
    """Stretches from all over the data. The run's own input is used only if it is still there."""
    width = run.datasets["centroids"].shape[1]
    name = data or run.summary.get("data")
    with contextlib.nullcontext() if data else contextlib.suppress(InputError):
        if name and (data or RANK_FIELD not in name):
            table = Table.named(
                name.replace(RANK_FIELD, "*"), Wanted(schema=run.summary.get("schema", {}))
            )
            if table.width != width:
                raise InputError(
                    f"{table} has {table.width} columns, but the centroids have {width}"
                )
            length = min(VIEWED_ROWS, table.n_rows, 2**24 // width) // VIEWED_STRETCHES + 1
            starts = np.linspace(0, table.n_rows, VIEWED_STRETCHES + 1).astype(int)
            stretches = [range(a, min(a + length, b)) for a, b in itertools.pairwise(starts)]
            shard = Shard(
                np.concatenate([as_dense(table.rows(each)) for each in stretches]), range(0)
            )
            return (on_unit_sphere(shard) if run.settings["spherical"] else shard).rows.astype(
                float
            )
    return np.empty((0, width))


def _draw_clusters(axes: Any, run: results.Contents, rows: Floats) -> None:
    centroids = run.datasets["centroids"]
    labels = nearest_labels(rows, centroids, threads=1)
    points = np.concatenate([rows, centroids])
    title = "Clusters" if len(rows) else "Centroids (--data adds the rows)"
    if points.shape[1] > 2:
        points = points - points.mean(0)
        points = (
            points @ np.linalg.svd(points[:: len(points) // 1000 + 1], full_matrices=False)[2][:2].T
        )
        title += ", on the two main axes"
    points = np.pad(points, ((0, 0), (0, 2 - points.shape[1])))
    axes.scatter(
        *points[: len(rows)].T,
        c=labels % 20,
        cmap="tab20",
        vmin=0,
        vmax=19,
        s=4,
        linewidths=0,
        rasterized=True,
    )
    axes.scatter(*points[len(rows) :].T, c="black", marker="+", s=25, linewidths=1)
    axes.set_title(title)
    axes.grid(False)
