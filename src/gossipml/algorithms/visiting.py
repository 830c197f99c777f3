"""The order in which a node visits its rows."""

import math
from collections.abc import Iterator

import numpy as np

from gossipml.arrays import Integers, Matrix, values_per_row

WINDOW_VALUES, FEWEST_ROWS, MOST_ROWS = 2**21, 2**10, 2**17
N_STRATA = 256


def visits(n_rows: int, n_parts: int, rng: np.random.Generator) -> Iterator[Integers]:
    """The rows of each round, in a new order each epoch."""
    for _, order in _one_window(n_rows, rng):
        for part in range(n_parts):
            yield order[n_rows * part // n_parts : n_rows * (part + 1) // n_parts]


def _one_window(
    n_rows: int, rng: np.random.Generator | None
) -> Iterator[tuple[Integers, Integers]]:
    runs, order = np.array([[0, n_rows]]), np.arange(n_rows)
    while True:
        if rng and n_rows > 1:
            rng.shuffle(order)
        yield runs, order


def window_rows(rows: Matrix) -> int:
    return min(max(int(WINDOW_VALUES / max(values_per_row(rows), 1)), FEWEST_ROWS), MOST_ROWS)


def windows(rows: Matrix, rng: np.random.Generator | None) -> Iterator[tuple[Integers, Integers]]:
    """Epoch after epoch: some runs of rows, and the order in which to visit the rows of those.

    A disk reads runs quickly. A window has one from each stratum, so it is a fair sample of sorted rows too.
    """
    n_rows, n_strata = rows.shape[0], N_STRATA if rng else 1
    n_windows = math.ceil(n_rows / window_rows(rows))
    if n_windows < 2:
        yield from _one_window(n_rows, rng)
    cells = np.arange(n_strata * n_windows).reshape(n_strata, n_windows)
    while True:
        for chosen in (rng.permuted(cells, axis=1) if rng else cells).T:
            runs = np.column_stack([chosen, chosen + 1]) * n_rows // cells.size
            count = int(np.diff(runs).sum())
            yield runs, rng.permutation(count) if rng else np.arange(count)
