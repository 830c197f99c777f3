"""The rows that one node holds."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from gossipml.arrays import Floats, Held, Integers, Matrix, Rows, csr_of, is_sparse, part_of, pieces
from gossipml.disk import is_on_disk
from gossipml.errors import InputError
from gossipml.kernels import kernel
from gossipml.kernels.threads import in_order, segments
from gossipml.room import UNLIMITED, Room

NO_LABEL = -1  # of a row that was lost with its node
MAX_MAGNITUDE = 1e100  # sums of squares must stay finite in float64


@dataclass
class Shard:
    rows: Matrix
    numbers: range | Integers  # each row's place in the whole data set
    weights: Held | None = None
    room: Room = UNLIMITED  # for whatever else has an entry for each row

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]

    def numbers_of(self, part: slice) -> Integers:
        numbers = self.numbers[part]
        return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers

    def weights_of(self, part: slice) -> Floats | None:
        return None if self.weights is None else self.weights[part]

    def weigh(self, values: Floats, part: slice) -> Floats:
        return values if self.weights is None else values * self.weights[part]


def block(n_rows: int, index: int, n_blocks: int) -> range:
    """The index-th of n_blocks contiguous blocks, whose sizes differ by at most one."""
    return range(n_rows * index // n_blocks, n_rows * (index + 1) // n_blocks)


def working_type(stored: DTypeLike) -> np.dtype[np.generic]:
    """The smallest type of the kernels that holds the stored values exactly."""
    exact = [kind for kind in (np.uint8, np.float32) if np.can_cast(stored, kind)]
    return np.dtype(exact[0] if exact else np.float64)


def as_csr(rows: Matrix) -> Matrix:
    """Sparse rows as the kernels take them. Entries may be out of order, or stored in parts."""
    from scipy.sparse import csr_array

    rows = csr_array(rows, dtype=np.result_type(working_type(rows.dtype), np.float32))
    for name in "data", "indices", "indptr":
        setattr(rows, name, np.ascontiguousarray(getattr(rows, name)))
    return rows


def each_entry_once(rows: Matrix) -> Matrix:
    if not hasattr(rows, "indptr") or is_on_disk(rows) or rows.has_canonical_format:
        return rows
    # The check takes an entry for each column, which a very wide matrix may not afford.
    if rows.shape[1] <= 16 * rows.nnz and not kernel().repeats_a_column(
        rows.indptr, rows.indices, rows.shape[1]
    ):
        return rows
    rows = rows.copy()
    rows.sum_duplicates()
    return rows


def lost_values(count: int, like: Rows) -> Rows:
    """What stands for the rows of a node that died."""
    missing = {"i": NO_LABEL, "f": np.nan}.get(like.dtype.kind, np.zeros((), like.dtype))
    return np.full((count, *like.shape[1:]), missing, like.dtype)


def largest_usable(values: Rows) -> float:
    return min(MAX_MAGNITUDE, float(np.finfo(np.result_type(values, np.float32)).max))


def refuse_unusable(rows: Matrix, name: str, first_row: int = 0, threads: int = 1) -> None:
    values = rows.data[:, None] if is_sparse(rows) else rows
    limit, parts = largest_usable(values), segments(values)
    scans = in_order(lambda part: kernel().first_unusable(values[part], limit), parts, threads)
    for part, position in zip(parts, scans, strict=True):
        if position >= 0:
            row, column = divmod(position + part.start * values.shape[1], values.shape[1])
            value = values[row, column]
            if is_sparse(rows):
                row, column = np.searchsorted(rows.indptr, row, "right") - 1, rows.indices[row]
            what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
            raise InputError(
                f"{name} has {what} at row {first_row + row}, column {column} (counting from 0); "
                f"values must be finite and within ±{MAX_MAGNITUDE:g}"
            )


def refuse_negative(weights: Floats, name: str, numbers: range | Integers) -> None:
    for row in np.flatnonzero(weights < 0)[:1]:
        raise InputError(f"{name} has a negative weight, {weights[row]:g}, at row {numbers[row]}")


def for_kmeans(shard: Shard, spherical: bool, overwrite: bool = False) -> Shard:
    shard = replace(shard, rows=each_entry_once(shard.rows))
    return on_unit_sphere(shard, overwrite) if spherical else shard


def on_unit_sphere(shard: Shard, overwrite: bool = False) -> Shard:
    """Rows scaled to length 1. A row of zeros has no direction, so it gets no weight."""
    source, room = shard.rows, shard.room
    weights: Held = shard.weights
    scaled, kind = source, np.result_type(source.dtype, np.float32)
    if is_sparse(source):
        if not overwrite:
            scaled = csr_of(source.data.copy(), source.indices, source.indptr, source.shape[1])
    elif not overwrite or kind != source.dtype or is_on_disk(source):
        scaled = room.empty(source.shape, kind)
    for part in pieces(source):
        rows = part_of(scaled if is_sparse(source) else source, part)
        if is_sparse(rows):
            owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
            lengths = np.sqrt(np.bincount(owners, np.square(rows.data, dtype=float), rows.shape[0]))
            rows.data /= np.where(lengths > 0, lengths, 1)[owners]
        else:
            lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=float))
            np.divide(rows, np.where(lengths > 0, lengths, 1)[:, None], out=scaled[part])
        if not lengths.all():
            if weights is shard.weights:
                weights = room.stack(
                    (shard.weigh(np.ones(p.stop - p.start), p) for p in pieces(source)),
                    shard.n_rows,
                    lengths,
                )
            weights[part] = shard.weigh((lengths > 0).astype(float), part)
    return Shard(scaled, shard.numbers, weights, room)
