"""A node's rows as a matrix to multiply by: centred without a copy, and never dense if sparse."""

from typing import Any

import numpy as np

from gossipml.arrays import Floats, Integers, Matrix, is_sparse
from gossipml.kernels import kernel, products

CACHED_VALUES = 2**17
GRAM_ROWS = 32768  # sums of no more than these are taken in float32


class Operand:
    """A = rows - mean, or rows^2 - mean if `squared`."""

    def __init__(
        self, rows: Matrix, mean: Floats | None = None, squared: bool = False, threads: int = 1
    ) -> None:
        self.rows, self.mean, self.squared, self.threads = rows, mean, squared, threads
        self.n_rows, self.width = rows.shape

    def _parts(self, length: int) -> list[slice]:
        return [slice(at, min(at + length, self.n_rows)) for at in range(0, self.n_rows, length)]

    def take(self, rows: slice | Integers) -> Floats:
        """A dense copy of a few rows."""
        block = self.rows[rows]
        block = (block.toarray() if is_sparse(block) else block).astype(float)
        return block if self.mean is None else np.subtract(block, self.mean, out=block)

    def times(self, vectors: Floats) -> Floats:
        """A V"""
        return products.times(self.rows, vectors, self.threads, self.mean, self.squared)

    def times_in_float32(self, vectors: Floats) -> Floats:
        """A V for float32 rows near the origin. With many columns, BLAS does that twice as fast."""
        products = (self.rows @ vectors.astype(np.float32)).astype(float)
        return (
            products
            if self.mean is None
            else np.subtract(products, self.mean @ vectors, out=products)
        )

    def transposed_times(self, vectors: Floats) -> Floats:
        """A' U"""
        return products.transposed_times(self.rows, vectors, self.threads, self.mean, self.squared)

    def gram(self, kind: Any, far: bool) -> Floats:
        """This node's term of A' A. The terms add up rightly only over all the rows of the mean.

        Taking the mean out afterwards saves a copy, but cancels if the mean is `far` from the origin.
        """
        if is_sparse(self.rows) or (far and kind == np.float64):
            return self.rotated_gram(None)
        out = np.zeros((self.width, self.width))
        centred = kernel().ScaledRows(self.rows, self.mean, np.ones(self.width)) if far else None
        copied = far or self.rows.dtype != kind
        for part in self._parts(GRAM_ROWS // 8 if copied else GRAM_ROWS):
            block = (
                centred[np.arange(part.start, part.stop)]
                if centred
                else self.rows[part].astype(kind, copy=False)
            )
            out += block.T @ block
        if self.mean is not None and not far:
            for row, share in zip(
                out, self.n_rows * self.mean, strict=True
            ):  # without a second D x D
                row -= share * self.mean
        return out

    def rotated_gram(self, rotation: Floats | None) -> Floats:
        """(A V)' (A V), in float64."""
        out = np.zeros((self.width, self.width))
        for part in self._parts(max(2 * self.width, CACHED_VALUES // self.width)):
            block = self.take(part) if rotation is None else self.take(part) @ rotation
            out += block.T @ block
        return out
