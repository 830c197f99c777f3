"""Nearest-centroid search on one rank: how centroids are laid out for the kernel."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gossipml.arrays import (
    Floats,
    Held,
    Integers,
    Labels,
    Matrix,
    Rows,
    as_dense,
    is_sparse,
    part_of,
    slices,
)
from gossipml.kernels import kernel
from gossipml.kernels.threads import for_each, in_order, segments

GRID_SAMPLE = 1024
SMALL_CODEBOOK = 6144
NARROW = 8  # columns; without bounds to use, such rows are swept against any codebook

Search = Callable[..., Any]  # given rows and labels to fill, and perhaps `barred` and `distances`


def grid_around(rows: Rows, centroids: Floats) -> Any:
    """A grid that holds nearly all rows. Points beyond it cost time, never accuracy."""
    size = min(GRID_SAMPLE, max(64, len(rows) // 256))
    sample = _spread_over(rows if len(rows) else centroids, size).astype(float)
    centre = np.median(_spread_over(sample, 32), axis=0) if _lopsided(sample) else sample.mean(0)
    exact_type = np.float64 if rows.dtype == np.float64 else np.float32
    largest = float(np.finfo(exact_type).max)
    centre = centre.clip(-largest, largest).astype(exact_type).astype(float)
    lengths = _sorted_lengths(sample - centre)
    farthest = max(lengths[-1], _sorted_lengths(_spread_over(centroids, size) - centre)[-1])
    radius = min(1.25 * farthest, 4 * lengths[len(lengths) * 99 // 100 - 1]) or farthest
    limit = largest**0.8
    scale = kernel().GRID_RADIUS / min(max(radius, 1 / limit), limit)
    return kernel().Grid(centre, float(exact_type(scale)))


def _spread_over(points: Rows, count: int) -> Rows:
    return points[:: max(1, len(points) // count)]


def _sorted_lengths(vectors: Floats) -> Floats:
    return np.sort(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))


def _lopsided(sample: Floats) -> bool:
    """Whether a few outliers would drag the mean away from the bulk."""
    lengths = _sorted_lengths(sample - sample.mean(0))
    return bool(lengths[-1] > 10 * lengths[len(lengths) // 2])


def group_size_for(rows: Rows, n_centroids: int) -> int:
    """How many centroids share a bound: enough to repay its upkeep and to cap its memory."""
    n_rows, width = rows.shape
    if _is_small(n_centroids, width):
        return _one_group(n_centroids)
    work = min(2048, max(512, 16 * width))  # the centroids x dimensions that a bound must stand for
    bytes_per_row = max(width * rows.itemsize / 2, 2**24 / max(n_rows, 1))
    most_groups = min(max(1, bytes_per_row // 2), 1024)
    return _possible_size(min(n_centroids, max(n_centroids / most_groups, work / width)))


def _is_small(n_centroids: int, width: int) -> bool:
    """Whether scoring all the centroids costs less than finding which to skip."""
    return width <= kernel().SWEPT_WIDTH and n_centroids * (width + 4) <= SMALL_CODEBOOK


def _one_group(n_centroids: int) -> int:
    return _possible_size(max(n_centroids, 16))


def _possible_size(at_least: float) -> int:
    return 4 if at_least <= 4 else 8 if at_least <= 8 else 16 * math.ceil(at_least / 16)


def nearby_order(centroids: Floats, group_size: int) -> Integers:
    """An order in which each run of `group_size` centroids is compact: halve along the main axis."""

    def arrange(members: Integers) -> Iterable[Integers]:
        n_groups = math.ceil(len(members) / group_size)
        if n_groups == 1:
            return [members]
        points = centroids[members] - centroids[members].mean(0)
        points /= np.abs(points).max() or 1
        along = points[:, np.einsum("ij,ij->j", points, points).argmax()]
        for _ in range(4):
            along = points @ (along @ points)
            along /= np.abs(along).max() or 1
        members = members[along.argsort()]
        cut = n_groups // 2 * group_size
        return [*arrange(members[:cut]), *arrange(members[cut:])]

    return np.concatenate(list(arrange(np.arange(len(centroids)))))


def grouped_codebook(rows: Rows, centroids: Floats) -> Any:
    """For repeated searches that keep bounds."""
    group_size = group_size_for(rows, len(centroids))
    order = nearby_order(centroids, group_size)
    return kernel().Codebook(grid_around(rows, centroids), centroids, order, group_size)


def searcher(rows: Matrix, centroids: Matrix, threads: int = 1) -> Search:
    """For searches that keep no bounds, in rows like these. Sparse rows may have sparse centroids."""
    if is_sparse(centroids):  # too many to hold densely, so each search lays them out anew
        return functools.partial(_search_sparse, lambda: _bands(centroids))
    if is_sparse(rows):
        bands = list(_bands(centroids, threads))
        return functools.partial(_search_sparse, lambda: bands)
    # Groups matter only to the few near ties.
    group_size = _possible_size(min(len(centroids), max(64, len(centroids) / 256)))
    if _is_small(*centroids.shape) or centroids.shape[1] <= NARROW:
        group_size = _one_group(len(centroids))
    codebook = kernel().Codebook(
        grid_around(rows, centroids), centroids, np.arange(len(centroids)), group_size
    )
    return functools.partial(kernel().search, codebook)


def _bands(centroids: Matrix, threads: int = 1) -> Iterable[Any]:
    def lay_out(some: slice) -> Any:
        return kernel().Band(as_dense(part_of(centroids, some)), some.start)

    return in_order(lay_out, slices(centroids.shape[0], kernel().BAND_SIZE), threads)


def _search_sparse(
    bands: Callable[[], Iterable[Any]],
    rows: Matrix,
    labels: Labels,
    barred: Labels | None = None,
    distances: Floats | None = None,
) -> None:
    distances = np.empty(len(labels)) if distances is None else distances
    labels[:], distances[:] = 0, np.inf
    for band in bands():
        kernel().sparse_search(
            rows.indptr, rows.indices, rows.data, band, labels, distances, barred
        )


def nearest_labels(
    rows: Matrix, centroids: Floats, threads: int, labels: Held = None, **per_row: Held
) -> Held:
    """The label of each row's nearest centroid. `per_row` takes the search's `barred` and `distances`."""
    labels = np.empty(rows.shape[0], np.int32) if labels is None else labels
    search = searcher(rows, centroids, threads)

    def label(part: slice) -> None:
        search(
            part_of(rows, part),
            labels[part],
            **{name: values[part] for name, values in per_row.items()},
        )

    for_each(label, segments(rows, len(centroids)), threads)
    return labels
