"""What DATA names: one data set, the files of a glob one after another, or a rank's own file."""

import glob
import os
from collections.abc import Generator, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gossipml.arrays import Integers, Rows
from gossipml.data import hdf5
from gossipml.errors import InputError
from gossipml.shard import refuse_unusable

RANK_FIELD = "{rank}"
PIECE_BYTES = 2**23  # far below the 2 GiB that old HDF5 can read at once, and still in the cache


def for_rank(name: str, rank: int) -> str:
    return name.replace(RANK_FIELD, str(rank))


def _split_name(name: str) -> tuple[str, str | None]:
    """`file.h5:/dataset`; a file's own name may hold colons too."""
    path, colon, dataset = name.rpartition(":/")
    if not colon:
        path, colon, dataset = name.rpartition(":")
        colon = colon if glob.glob(path) or os.path.exists(path) else ""
    if not colon or os.path.exists(name):
        return name, None
    return path, "/" + dataset


@dataclass(frozen=True)
class Table:
    parts: list[hdf5.Stored]

    @classmethod
    def named(cls, name: str, ndim: int = 2) -> "Table":
        pattern, dataset = _split_name(name)
        pattern = os.path.expanduser(pattern)
        paths = [pattern]
        if not os.path.exists(pattern) and glob.escape(pattern) != pattern:
            paths = sorted(glob.glob(pattern))
            if not paths:
                raise InputError(f"{pattern}: no file matches")
        parts = [hdf5.describe(path, dataset, ndim) for path in paths]
        for part in parts:
            if part.width != parts[0].width:
                raise InputError(
                    f"{part} has {part.width} columns, but {parts[0]} has {parts[0].width}"
                )
        return cls(parts)

    def __str__(self) -> str:
        return str(self.parts[0]) + " and the files after it" * (len(self.parts) > 1)

    def to_plain(self) -> list[dict[str, Any]]:
        return [asdict(part) for part in self.parts]

    @classmethod
    def from_plain(cls, parts: list[dict[str, Any]]) -> "Table":
        return cls([hdf5.Stored(**part) for part in parts])

    @property
    def n_rows(self) -> int:
        return sum(part.n_rows for part in self.parts)

    @property
    def width(self) -> int:
        return self.parts[0].width

    @property
    def files(self) -> list[str]:
        return [path for part in self.parts for path in (part.path, *part.sources)]

    @property
    def suits_mpio(self) -> bool:
        """Parallel HDF5 opens one file on all ranks, and cannot read virtual data sets."""
        return hdf5.is_parallel() and len(self.files) == 1

    def allocate(self, n_rows: int) -> Rows:
        dtype = np.result_type(*(part.dtype for part in self.parts))
        needed = n_rows * self.width * dtype.itemsize
        if needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            raise InputError(
                f"{self.parts[0]}: a rank's {n_rows} rows need {needed / 2**30:.1f} GiB, "
                "more than this machine has; spread the job over more machines"
            )
        return np.empty((n_rows, self.width), dtype)

    def read(self, rows: range, out: Rows, communicator: Any = None) -> Generator[None, None, None]:
        """Fill `out` with those rows, refusing unusable values. Yields after each piece."""
        first = 0
        for part in self.parts:
            wanted = range(max(rows.start - first, 0), min(rows.stop - first, part.n_rows))
            if wanted or communicator:
                with hdf5.reading(part.path, communicator) as file:
                    for piece in _pieces(wanted, file[part.name], part):
                        at = first + piece.start - rows.start
                        values = out[at : at + len(piece)]
                        hdf5.read_into(file, part, piece, values)
                        refuse_unusable(values, str(part), piece.start)
                        yield
            first += part.n_rows

    def rows(self, rows: range) -> Rows:
        out = self.allocate(len(rows))
        for _ in self.read(rows, out):
            pass
        return out

    def take(self, numbers: Integers) -> Rows:
        """Those rows, in that order, from one pass over the table."""
        out, order = self.allocate(len(numbers)), np.argsort(numbers)
        ascending = numbers[order]
        length = max(1, PIECE_BYTES // 4 // self.width)
        for start in range(0, self.n_rows, length):
            rows = range(start, min(start + length, self.n_rows))
            wanted = slice(*np.searchsorted(ascending, [rows.start, rows.stop]))
            if len(order[wanted]):
                out[order[wanted]] = self.rows(rows)[ascending[wanted] - start]
        return out


def _pieces(rows: range, dataset: Any, stored: hdf5.Stored) -> Iterator[range]:
    """Pieces end where chunks do, so that none is decompressed twice."""
    chunk = dataset.chunks[-1 if stored.transposed else 0] if dataset.chunks else 1
    row_bytes = stored.width * dataset.dtype.itemsize
    length = max(1, min(max(1, PIECE_BYTES // row_bytes // chunk) * chunk, 2**30 // row_bytes))
    for start in range(rows.start // length * length, rows.stop, length) if rows else ():
        yield range(max(start, rows.start), min(start + length, rows.stop))
