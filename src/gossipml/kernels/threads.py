"""Sharing one pass over the rows among a rank's threads."""

import functools
import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from gossipml.arrays import Matrix

Item = TypeVar("Item")
Result = TypeVar("Result")


def segments(rows: Matrix, n_centroids: int = 1) -> list[slice]:
    """Pieces of work for the threads.

    They depend on the shapes alone, so sums are added in one order at any thread count.
    """
    n_rows, width = rows.shape
    enough_work = min(2**21 // max(width, 16), 2**29 // (width * n_centroids))
    # Each piece makes its own K x D sums, which must cost little beside its rows.
    length = max(
        enough_work, min(64 * n_centroids, n_rows // 6), 8 * n_centroids, n_rows // 256, 512
    )
    length = math.ceil(n_rows / math.ceil(n_rows / length)) if n_rows else 1
    return [slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length)]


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


@functools.lru_cache(maxsize=1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Kept between passes; a forked process has lost the threads and needs its own."""
    return ThreadPoolExecutor(threads)
