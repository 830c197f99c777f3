"""A large matrix, dense or sparse, times a few float64 columns, on a rank's threads."""

import numpy as np

from gossipml.arrays import Floats, Matrix, Rows, aligned_empty, is_sparse
from gossipml.kernels import kernel
from gossipml.kernels.threads import for_each, shares


def _in_strips(vectors: Floats) -> Floats:
    width = kernel().STRIP_COLUMNS
    strips = aligned_empty((-(-vectors.shape[1] // width), len(vectors), width))
    for number, strip in enumerate(strips):
        columns = vectors[:, number * width : (number + 1) * width]
        strip[:, : columns.shape[1]], strip[:, columns.shape[1] :] = columns, 0
    return strips


def _dense_product(
    rows: Rows, vectors: Floats, shift: Floats | None, squared: bool, transposed: bool, threads: int
) -> Floats:
    length, count = rows.shape[transposed], vectors.shape[1]
    block = _in_strips(vectors)
    padded = length + kernel().SLAB_HEIGHT, len(block) * kernel().STRIP_COLUMNS
    out = np.zeros(padded) if transposed else np.empty((length, count))
    shifts = np.zeros(rows.shape[1]) if shift is None else shift

    def multiply(part: slice) -> None:
        own = (rows[:, part], shifts[part]) if transposed else (rows[part], shifts)
        kernel().dense_product(*own, squared, transposed, block, out[part.start :])

    for_each(multiply, shares(length, rows.size, threads, kernel().SLAB_HEIGHT), threads)
    return out[:length, :count] if transposed else out


def times(
    rows: Matrix,
    vectors: Floats,
    threads: int = 1,
    shift: Floats | None = None,
    squared: bool = False,
) -> Floats:
    """A V, where A is the rows or, if they are dense, their squares; less `shift` in each row."""
    if not is_sparse(rows):
        return _dense_product(rows, vectors, shift, squared, False, threads)
    block, out = _in_strips(vectors), np.empty((rows.shape[0], vectors.shape[1]))

    def multiply(part: slice) -> None:
        starts = rows.indptr[part.start : part.stop + 1]
        kernel().sparse_times(starts, rows.indices, rows.data, block, out[part])

    for_each(multiply, shares(len(out), rows.nnz, threads), threads)
    return out if shift is None else np.subtract(out, shift @ vectors, out=out)


def transposed_times(
    rows: Matrix,
    vectors: Floats,
    threads: int = 1,
    shift: Floats | None = None,
    squared: bool = False,
) -> Floats:
    """A' U, likewise."""
    if not is_sparse(rows):
        return _dense_product(rows, vectors, shift, squared, True, threads)
    block = np.ascontiguousarray(vectors)
    out = aligned_empty((rows.shape[1], vectors.shape[1]))
    if shift is None:
        out.fill(0)
    else:
        np.dot(shift[:, None], -block.sum(0, keepdims=True), out=out)
    kernel().sparse_transposed_times(rows.indptr, rows.indices, rows.data, block, out)
    return out
