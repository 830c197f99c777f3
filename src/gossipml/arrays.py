"""Names for the array types in signatures; telling, making and cutting such arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Labels = NDArray[np.int32]
Singles = NDArray[np.float32]
Rows = NDArray[Any]  # C-contiguous float32, float64 or uint8, one row per sample
# Rows, or scipy's csr_array of float32 or float64, or either on disk. scipy is imported only for those.
Matrix = Any
Held = Any  # an entry for each row, in an array or on disk: use it slice by slice

PIECE_BYTES = 2**22


def is_sparse(rows: Matrix) -> bool:
    return hasattr(rows, "nnz")


def aligned_empty(shape: tuple[int, ...], kind: Any = np.float64) -> Rows:
    """On a cache line, where vectors load fastest."""
    n_bytes = math.prod(shape) * np.dtype(kind).itemsize
    memory = np.empty(n_bytes + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:n_bytes].view(kind).reshape(shape)


def slices(count: int, length: int) -> list[slice]:
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]


def rows_in(runs: Integers) -> Integers:
    """The numbers in these runs, each given by its start and stop."""
    counts = runs[:, 1] - runs[:, 0]
    return np.repeat(runs[:, 1] - counts.cumsum(), counts) + np.arange(counts.sum())


def values_per_row(rows: Matrix) -> float:
    return rows.size / max(rows.shape[0], 1)


def pieces(values: Matrix, n_bytes: int = 0) -> list[slice]:
    """Runs of rows that are small enough to copy, and to make a few numbers for each."""
    row_bytes = max(values_per_row(values) * values.dtype.itemsize, 32)
    return slices(values.shape[0], max(1, int((n_bytes or PIECE_BYTES) / row_bytes)))


def csr_of(data: Rows, indices: Rows, starts: Rows, width: int) -> Matrix:
    """Without the checks and copies of scipy's constructor."""
    from scipy.sparse import csr_array

    rows = csr_array((len(starts) - 1, width), dtype=data.dtype)
    rows.data, rows.indices, rows.indptr = data, indices, starts.astype(indices.dtype, copy=False)
    return rows


def part_of(rows: Matrix, part: slice) -> Matrix:
    """`rows[part]` in memory, without a copy."""
    if not hasattr(rows, "indptr"):
        return rows[part]
    starts = rows.indptr[part.start : part.stop + 1]
    entries = slice(int(starts[0]), int(starts[-1]))
    return csr_of(rows.data[entries], rows.indices[entries], starts - starts[0], rows.shape[1])


def as_dense(rows: Matrix) -> Rows:
    return rows.toarray() if is_sparse(rows) else rows
