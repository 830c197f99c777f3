"""A node's rows as a matrix to multiply by: centred without a copy, and never dense if sparse."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gossipml.arrays import Floats, Integers, Matrix, Rows, is_sparse
from gossipml.kernels import kernel
from gossipml.kernels.threads import in_order

CACHED_VALUES = 2**17
GRAM_ROWS = 4096  # sums of no more than these are taken in float32


class Operand:
    """A = rows - mean, or rows^2 - mean if `squared`.

    Subtracting the mean from the products is faster, but cancels if it is `far` from the origin.
    """

    def __init__(
        self,
        rows: Matrix,
        mean: Floats | None = None,
        far: bool = True,
        squared: bool = False,
        threads: int = 1,
    ) -> None:
        self.rows, self.mean, self.squared, self.threads = rows, mean, squared, threads
        self.n_rows, self.width = rows.shape
        self._shift = mean if far and not is_sparse(rows) else None
        self._owed = mean if self._shift is None else None

    def _parts(self, length: int) -> list[slice]:
        return [slice(at, min(at + length, self.n_rows)) for at in range(0, self.n_rows, length)]

    def _block(self, part: slice, kind: Any) -> Rows:
        block = self.rows[part]
        if self.squared:
            block = np.square(block, dtype=float)
        if self._shift is None:
            return block.astype(kind, copy=False)
        if kind == np.float32:
            return kernel().ScaledRows(block, self._shift, np.ones(self.width))[
                np.arange(len(block))
            ]
        return np.subtract(block, self._shift, out=block if self.squared else None)

    def _blocks(self, kind: Any = np.float64) -> Iterator[tuple[slice, Rows]]:
        copied = self.squared or self._shift is not None or self.rows.dtype != kind
        for part in self._parts(max(64, CACHED_VALUES // self.width) if copied else GRAM_ROWS):
            yield part, self._block(part, kind)

    def take(self, rows: slice | Integers) -> Floats:
        """A dense copy of a few rows."""
        block = self.rows[rows]
        block = (block.toarray() if is_sparse(block) else block).astype(float)
        return block if self.mean is None else block - self.mean

    def times(self, vectors: Floats, kind: Any = np.float64) -> Floats:
        """A V"""
        rows, out = self.rows, np.empty((self.n_rows, vectors.shape[1]))
        if is_sparse(rows):
            vectors = np.ascontiguousarray(vectors)

            def multiply(part: slice) -> None:
                starts = rows.indptr[part.start : part.stop + 1]
                kernel().sparse_times(starts, rows.indices, rows.data, vectors, out[part])

            list(in_order(multiply, self._parts(self.n_rows // self.threads + 1024), self.threads))
        else:
            narrow = vectors.astype(kind, copy=False)
            for part, block in self._blocks(kind):
                out[part] = block @ narrow
        if self._owed is not None:
            out -= self._owed @ vectors
        return out

    def transposed_times(self, vectors: Floats) -> Floats:
        """A' U"""
        rows, out = self.rows, np.zeros((self.width, vectors.shape[1]))
        if is_sparse(rows):
            vectors = np.ascontiguousarray(vectors)
            kernel().sparse_transposed_times(rows.indptr, rows.indices, rows.data, vectors, out)
        else:
            for part, block in self._blocks():
                out += block.T @ vectors[part]
        if self._owed is not None:
            out -= np.outer(self._owed, vectors.sum(0))
        return out

    def gram_times(self, vectors: Floats) -> Floats:
        """A' A V, in one pass where the rows are dense."""
        if is_sparse(self.rows):
            return self.transposed_times(self.times(vectors))
        owed = np.zeros(self.width) if self._owed is None else self._owed
        out, offset, sums = np.zeros(vectors.shape), owed @ vectors, np.zeros(vectors.shape[1])
        for _, block in self._blocks():
            products = block @ vectors - offset
            out += block.T @ products
            sums += products.sum(0)
        return out - np.outer(owed, sums)

    def gram(self, kind: Any) -> Floats:
        """This node's term of A' A. The terms add up rightly only over all the rows of the mean."""
        if is_sparse(self.rows):
            return self.rotated_gram(None)
        out = np.zeros((self.width, self.width))
        for part in self._parts(GRAM_ROWS):
            block = self._block(part, kind)
            out += block.T @ block
        if self._owed is not None:
            out -= np.outer(self.n_rows * self._owed, self._owed)
        return out

    def rotated_gram(self, rotation: Floats | None) -> Floats:
        """(A V)' (A V), in float64."""
        out = np.zeros((self.width, self.width))
        for part in self._parts(max(256, CACHED_VALUES // self.width)):
            block = self.take(part) if rotation is None else self.take(part) @ rotation
            out += block.T @ block
        return out
