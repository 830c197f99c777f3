"""Sharing one pass over the rows among a rank's threads."""

import functools
import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from gossipml.arrays import Matrix, is_sparse, slices

VALUES_PER_THREAD = 2**18

Item = TypeVar("Item")
Result = TypeVar("Result")


def segments(rows: Matrix, n_centroids: int = 1) -> list[slice]:
    """Pieces of work for the threads.

    They depend on the shapes alone, so sums are added in one order at any thread count.
    """
    n_rows, width = rows.shape
    if is_sparse(rows):
        # A piece may lay the centroids out anew, which must cost little beside its rows.
        count = math.ceil(rows.size / max(2**17, 16 * width))
        count = max(count + count % 2 * (rows.size > 2**16), math.ceil(n_rows / 2**17))
    else:
        enough_work = min(2**21 // max(width, 16), 2**29 // (width * n_centroids))
        # Each piece makes its own K x D sums, which must cost little beside its rows.
        count = math.ceil(
            n_rows / max(enough_work, min(32 * n_centroids, n_rows // 6), 8 * n_centroids, 512)
        )
    return slices(n_rows, math.ceil(n_rows / count) if n_rows else 1)


def shares(count: int, n_values: int, threads: int, multiple: int = 1) -> list[slice]:
    """For work whose result does not depend on how it is cut: a slice for each thread that is worth it."""
    n_shares = min(threads, n_values // VALUES_PER_THREAD + 1)
    return slices(count, multiple * max(1, math.ceil(count / n_shares / multiple)))


def for_each(work: Callable[[Item], object], items: list[Item], threads: int) -> None:
    deque(in_order(work, items, threads), maxlen=0)


def one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Of an endless iterator: each item is made on another thread while the one before is used."""
    pool = _pool(1, os.getpid())
    coming = pool.submit(next, items)
    while True:
        item, coming = coming.result(), pool.submit(next, items)
        yield item


def in_order(work: Callable[[Item], Result], items: list[Item], threads: int) -> Iterator[Result]:
    """`map` on threads, holding only a few results at a time."""
    if threads == 1 or len(items) < 2:
        yield from map(work, items)
        return
    pool = _pool(threads, os.getpid())
    running: deque[Future[Result]] = deque()
    for item in items:
        running.append(pool.submit(work, item))
        if len(running) > 2 * threads:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


@functools.lru_cache(maxsize=2)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Kept between passes; a forked process has lost the threads and needs its own."""
    return ThreadPoolExecutor(threads)
