"""A node's rows as a matrix to multiply by: centred without a copy, and never dense if sparse."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.arrays import (
    Floats,
    Held,
    Integers,
    Matrix,
    as_dense,
    is_sparse,
    part_of,
    pieces,
    slices,
)
from gossipml.disk import is_on_disk
from gossipml.kernels import kernel, products
from gossipml.room import UNLIMITED, Room

CACHED_VALUES = 2**17
GRAM_ROWS = 4096  # at least, so that adding D x D in float64 costs little beside their product


@dataclass
class Operand:
    """A = rows - mean, or rows^2 - mean if `squared`."""

    rows: Matrix
    mean: Floats | None = None
    squared: bool = False
    threads: int = 1
    room: Room = UNLIMITED

    def __post_init__(self) -> None:
        self.n_rows, self.width = self.rows.shape

    def _chunks(self, n_vectors: int) -> Iterator[tuple[slice, Matrix]]:
        """All rows at once, unless they are on disk or their product would not fit."""
        if not is_on_disk(self.rows) and 16 * self.n_rows * n_vectors <= self.room.left:
            yield slice(0, self.n_rows), self.rows
            return
        length = min(pieces(self.rows, 2**23)[0].stop, 2**19 // n_vectors + 1) if self.n_rows else 1
        for part in slices(self.n_rows, length):
            yield part, part_of(self.rows, part)

    def take(self, rows: slice | Integers) -> Floats:
        """A dense copy of a few rows."""
        block = as_dense(self.rows[rows]).astype(float)
        return block if self.mean is None else np.subtract(block, self.mean, out=block)

    def _times(self, rows: Matrix, vectors: Floats, rough: bool = False) -> Floats:
        if not rough:
            return products.times(rows, vectors, self.threads, self.mean, self.squared)
        found = (rows @ vectors.astype(np.float32)).astype(float)
        return found if self.mean is None else np.subtract(found, self.mean @ vectors, out=found)

    def _transposed_times(self, rows: Matrix, vectors: Floats) -> Floats:
        return products.transposed_times(rows, vectors, self.threads, self.mean, self.squared)

    def times(self, vectors: Floats, rough: bool = False) -> Held:
        """A V. `rough` is for float32 rows near the origin: with many columns, BLAS is twice as fast."""
        blocks = (self._times(rows, vectors, rough) for _, rows in self._chunks(vectors.shape[1]))
        return self.room.stack(blocks, self.n_rows, vectors)

    def transposed_times(self, vectors: Held) -> Floats:
        """A' U"""
        terms = (
            self._transposed_times(rows, vectors[part])
            for part, rows in self._chunks(vectors.shape[1])
        )
        return _sum_of(terms, (self.width, vectors.shape[1]))

    def normal_times(self, vectors: Floats) -> Floats:
        """A' A V, in one pass."""
        terms = (
            self._transposed_times(rows, self._times(rows, vectors))
            for _, rows in self._chunks(vectors.shape[1])
        )
        return _sum_of(terms, vectors.shape)

    def gram(self, kind: Any, far: bool) -> Floats:
        """This node's term of A' A. The terms add up rightly only over all the rows of the mean.

        Taking the mean out afterwards saves a copy, but cancels if the mean is `far` from the origin.
        """
        if is_sparse(self.rows) or (far and kind == np.float64):
            return self.rotated_gram(None)
        out = np.zeros((self.width, self.width))
        for part in slices(self.n_rows, max(GRAM_ROWS, 2**21 // max(self.width, 64))):
            block = self.rows[part]
            if far:
                block = kernel().ScaledRows(block, self.mean, np.ones(self.width))[
                    np.arange(len(block))
                ]
            block = block.astype(kind, copy=False)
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
        for part in slices(self.n_rows, max(2 * self.width, CACHED_VALUES // self.width)):
            block = self.take(part) if rotation is None else self.take(part) @ rotation
            out += block.T @ block
        return out


def _sum_of(terms: Iterator[Floats], shape: tuple[int, ...]) -> Floats:
    total = next(terms, None)
    if total is None:
        return np.zeros(shape)
    for term in terms:
        total += term
    return total
