"""`synthetic:ROWSxCOLUMNS`: overlapping Gaussian blobs that each rank makes for itself; `:/y` has classes.

A row depends only on its number, so any number of ranks see the same data.
"""

from collections.abc import Iterator

import numpy as np

from gossipml.arrays import Rows
from gossipml.data.formats import SYNTHETIC
from gossipml.data.stored import Stored, Wanted, form_of
from gossipml.errors import InputError

N_BLOBS, N_CLASSES, BLOCK_ROWS, MOST_COLUMNS = 64, 10, 256, 2**16


def describe(path: str, name: str, wanted: Wanted) -> Stored:
    n_rows, width = map(int, SYNTHETIC.findall(path)[0])
    if name not in ("", "/X", "/y") or width > MOST_COLUMNS:
        raise InputError(f"synthetic data has only /X, of up to {MOST_COLUMNS} columns, and /y")
    if name == "/y" or (wanted.ndim == 1 and not name):
        return Stored("synthetic", path, "/y", **form_of((n_rows,), np.uint8, wanted, f"{path}:/y"))
    return Stored("synthetic", path, "", **form_of((n_rows, width), np.float32, wanted, path))


def blocks(stored: Stored, rows: range) -> Iterator[Rows]:
    centres = np.random.default_rng(0).standard_normal((N_BLOBS, stored.width), np.float32)
    spreads = (
        np.arange(1, stored.width + 1, dtype=np.float32) ** -0.5
    )  # as real data's variances fall
    for first in range(rows.start - rows.start % BLOCK_ROWS, rows.stop, BLOCK_ROWS):
        rng = np.random.default_rng([1, first])
        blobs = rng.integers(N_BLOBS, size=BLOCK_ROWS)
        if stored.is_vector:
            block: Rows = blobs[:, None] % N_CLASSES
        else:
            block = (
                rng.standard_normal((BLOCK_ROWS, stored.width), np.float32) + centres[blobs]
            ) * spreads
        yield block[max(rows.start - first, 0) : rows.stop - first]
