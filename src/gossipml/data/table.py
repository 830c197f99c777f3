"""What DATA names: one data set, the files of a glob one after another, or a rank's own file."""

import glob
import os
from collections.abc import Generator, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gossipml.arrays import Integers, Matrix, Rows
from gossipml.data import hdf5
from gossipml.data.sparse import read_rows
from gossipml.errors import InputError
from gossipml.shard import as_csr, refuse_unusable

RANK_FIELD = "{rank}"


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


def _expanded(name: str) -> tuple[list[str], str | None]:
    pattern, dataset = _split_name(name)
    pattern = os.path.expanduser(pattern)
    if os.path.exists(pattern) or glob.escape(pattern) == pattern:
        return [pattern], dataset
    if not (paths := sorted(glob.glob(pattern))):
        raise InputError(f"{pattern}: no file matches")
    return paths, dataset


def text_paths(name: str) -> list[str]:
    """The files that DATA names, or none if they are HDF5."""
    paths, dataset = _expanded(name)
    return [] if dataset or hdf5.is_hdf5(paths[0]) else paths


@dataclass(frozen=True)
class Table:
    parts: list[hdf5.Stored]

    @classmethod
    def named(cls, name: str, ndim: int = 2, sparse: bool = False, labels: bool = False) -> "Table":
        paths, dataset = _expanded(name)
        parts = [hdf5.describe(path, dataset, ndim, labels) for path in paths]
        for part in parts:
            if part.sparse and not sparse:
                raise InputError(f"{part} is a sparse matrix; only dense ones can be read here")
            if part.sparse != parts[0].sparse:
                raise InputError(f"{part} and {parts[0]} must both be sparse, or both dense")
            if part.width != parts[0].width:
                raise InputError(
                    f"{part} has {part.width} columns, but {parts[0]} has {parts[0].width}"
                )
        return cls(parts)

    @classmethod
    def of_labels(cls, name: str) -> "Table":
        return cls.named(name, ndim=1, labels=True)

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
    def sparse(self) -> bool:
        return self.parts[0].sparse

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
        for part, first, wanted in self._overlaps(rows):
            if wanted or communicator:
                with hdf5.reading(part.path, communicator) as file:
                    for piece in hdf5.pieces(file, part, wanted):
                        at = first + piece.start - rows.start
                        values = out[at : at + len(piece)]
                        hdf5.read_into(file, part, piece, values)
                        if values.dtype.kind == "f":
                            refuse_unusable(values, str(part), piece.start)
                        yield

    def _overlaps(self, rows: range) -> Iterator[tuple[hdf5.Stored, int, range]]:
        """Each file, the number of its first row, and which of its own rows are among these."""
        first = 0
        for part in self.parts:
            yield (
                part,
                first,
                range(max(rows.start - first, 0), min(rows.stop - first, part.n_rows)),
            )
            first += part.n_rows

    def _sparse_rows(self, rows: range) -> Matrix:
        from scipy.sparse import csr_array, vstack

        dtype, blocks = np.result_type(*(part.dtype for part in self.parts)), []
        for part, _, wanted in self._overlaps(rows):
            if wanted:
                with hdf5.reading(part.path) as file:
                    blocks.append(as_csr(read_rows(file[part.name], str(part), wanted, dtype)))
                refuse_unusable(blocks[-1], str(part), wanted.start)
        if len(blocks) > 1:
            return as_csr(vstack(blocks))
        return blocks[0] if blocks else csr_array((0, self.width), dtype=dtype)

    def rows(self, rows: range) -> Matrix:
        if self.sparse:
            return self._sparse_rows(rows)
        out = self.allocate(len(rows))
        for _ in self.read(rows, out):
            pass
        return out

    def take(self, numbers: Integers) -> Matrix:
        """Those rows, in that order, from one pass over the table."""
        if self.sparse:
            return self._sparse_rows(range(self.n_rows))[numbers]
        out, order = self.allocate(len(numbers)), np.argsort(numbers)
        ascending = numbers[order]
        length = max(1, hdf5.PIECE_BYTES // 4 // self.width)
        for start in range(0, self.n_rows, length):
            rows = range(start, min(start + length, self.n_rows))
            wanted = slice(*np.searchsorted(ascending, [rows.start, rows.stop]))
            if len(order[wanted]):
                out[order[wanted]] = self.rows(rows)[ascending[wanted] - start]
        return out
