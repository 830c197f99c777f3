"""A sparse matrix stored as three arrays: by row, by column, or by entry."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.arrays import Integers, Matrix, Rows, slices
from gossipml.data.stored import stretches
from gossipml.errors import InputError

PIECE = 2**18

Entries = tuple[Rows, Rows, Rows]  # values, rows, columns


def own_entries(pieces: Iterable[Entries], rows: range, width: int) -> Matrix:
    """Where a rank's rows lie all over, it passes over everything and keeps its own."""
    from scipy.sparse import csr_array

    kept: list[Entries] = []
    for values, numbers, columns in pieces:
        own = np.flatnonzero((numbers >= rows.start) & (numbers < rows.stop))
        kept.append((values[own], numbers[own] - rows.start, columns[own]))
    if not kept:
        return csr_array((len(rows), width))
    values, numbers, columns = map(np.concatenate, zip(*kept, strict=True))
    return csr_array((_as_floats(values), (numbers, columns)), (len(rows), width))


def _as_floats(values: Rows) -> Rows:
    return values.astype(np.result_type(values.dtype, np.float32), copy=False)


@dataclass
class Sparse:
    """Under "coo", `indices` has the columns and `starts` the rows. The arrays need only take slices."""

    name: str
    layout: str
    shape: Any
    values: Any
    indices: Any
    starts: Any

    def __post_init__(self) -> None:
        if np.shape(self.shape) != (2,) or np.asarray(self.shape).dtype.kind not in "iu":
            raise InputError(f"{self.name} is sparse, but has no shape of rows x columns")
        self.shape = n_rows, width = tuple(map(int, self.shape))
        n_starts = {"csr": (n_rows + 1,), "csc": (width + 1,), "coo": self.values.shape}[
            self.layout
        ]
        if (
            {self.indices.dtype.kind, self.starts.dtype.kind} - set("iu")
            or self.values.ndim != 1
            or self.values.shape != self.indices.shape
            or self.starts.shape != n_starts
        ):
            raise InputError(
                f"{self.name} is damaged: its parts are no real {n_rows} x {width} matrix"
            )
        self.n_stored = self.values.shape[0]

    def _starts(self, part: slice) -> Integers:
        starts = self.starts[part].astype(np.int64)
        if starts[0] < 0 or starts[-1] > self.n_stored or (np.diff(starts) < 0).any():
            raise InputError(f"{self.name} is damaged: its indptr does not ascend within its data")
        return starts

    def _checked(self, indices: Rows, axis: int) -> Rows:
        if len(indices) and not 0 <= indices.min() <= indices.max() < self.shape[axis]:
            raise InputError(f"{self.name} is damaged: it has indices outside its shape")
        return indices.astype(np.int32 if self.shape[axis] < 2**31 else np.int64, copy=False)

    def _entries(self) -> Iterator[Entries]:
        if self.layout == "coo":
            for part in slices(self.n_stored, PIECE):
                yield (
                    self.values[part],
                    self._checked(self.starts[part], 0),
                    self._checked(self.indices[part], 1),
                )
            return
        starts = self._starts(slice(None))
        for first in range(starts[0], starts[-1], PIECE):
            part = slice(first, min(first + PIECE, starts[-1]))
            columns = np.repeat(
                np.arange(self.shape[1], dtype=np.int32),
                np.diff(starts.clip(part.start, part.stop)),
            )
            yield self.values[part], self._checked(self.indices[part], 0), columns

    def blocks(self, rows: range) -> Iterator[Matrix]:
        from scipy.sparse import csr_array

        if self.layout != "csr":
            yield own_entries(self._entries(), rows, self.shape[1])
            return
        for piece in stretches(rows, 12 * self.n_stored / max(self.shape[0], 1)):
            starts = self._starts(slice(piece.start, piece.stop + 1))
            part = slice(int(starts[0]), int(starts[-1]))
            columns, starts = (
                self._checked(self.indices[part], 1),
                (starts - starts[0]).astype(np.int32),
            )
            yield csr_array(
                (_as_floats(self.values[part]), columns, starts), (len(piece), self.shape[1])
            )
