"""Nearest-centroid search on one rank: how rows are cut up and centroids laid out for the kernel."""

import functools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from gossipml.arrays import Floats, Integers, Labels, Rows
from gossipml.kernels import kernel

Item = TypeVar("Item")
Result = TypeVar("Result")

GRID_SAMPLE = 1024


def segments(rows: Rows, n_centroids: int) -> list[slice]:
    """Pieces of work for the threads.

    They depend on the shapes alone, so sums are added in one order at any thread count.
    """
    n_rows, width = rows.shape
    enough_work = min(2**21 // max(width, 16), 2**29 // (width * n_centroids))
    length = max(enough_work, 8 * n_centroids, 512, n_rows // 256)
    length = math.ceil(n_rows / math.ceil(n_rows / length)) if n_rows else 1
    return [slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length)]


def in_order(work: Callable[[Item], Result], items: list[Item], threads: int) -> Iterator[Result]:
    """`map` on threads, holding only a few results at a time."""
    if threads == 1 or len(items) < 2:
        yield from map(work, items)
        return
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def grid_around(rows: Rows, centroids: Floats) -> Any:
    """A grid that holds nearly all rows. Points beyond it cost time, never accuracy."""
    size = min(GRID_SAMPLE, max(64, len(rows) // 64))
    sample = np.concatenate([_spread_over(rows, size), _spread_over(centroids, size // 4)])
    centre = np.median(_spread_over(sample, 32), axis=0) if _lopsided(sample) else sample.mean(0)
    exact_type = np.float64 if rows.dtype == np.float64 else np.float32
    limit = math.sqrt(np.finfo(exact_type).max)
    centre = centre.clip(-limit * limit / 2, limit * limit / 2).astype(exact_type).astype(float)
    lengths = _sorted_lengths(sample - centre)
    radius = min(1.25 * lengths[-1], 4 * lengths[len(lengths) * 99 // 100 - 1]) or lengths[-1]
    scale = np.clip(kernel().GRID_RADIUS / max(radius, 1 / limit), 1 / limit, limit)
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
    panel = kernel().PANEL_SIZE
    bytes_per_row = max(0.4 * width * rows.itemsize - 6, 2**24 / max(n_rows, 1))
    most_groups = min(max(1, int(bytes_per_row / 2)), 1024)
    panels = max(math.ceil(n_centroids / panel / most_groups), GROUP_WORK // width, 1)
    return panel * min(panels, math.ceil(n_centroids / panel))


GROUP_WORK = 16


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


def plain_codebook(rows: Rows, centroids: Floats) -> Any:
    """For a single search, where groups matter only to the few near ties."""
    panel = kernel().PANEL_SIZE
    group_size = panel * max(4, len(centroids) // (panel * 256))
    order = np.arange(len(centroids))
    return kernel().Codebook(grid_around(rows, centroids), centroids, order, group_size)


def nearest_labels(rows: Rows, centroids: Floats, threads: int, barred: Labels | None = None) -> Labels:
    """The label of each row's nearest centroid, other than its label in `barred`."""
    labels = np.empty(len(rows), np.int32)
    search = functools.partial(kernel().search, plain_codebook(rows, centroids))

    def label(part: slice) -> None:
        search(rows[part], labels[part], barred=None if barred is None else barred[part])

    deque(in_order(label, segments(rows, len(centroids)), threads), maxlen=0)
    return labels
