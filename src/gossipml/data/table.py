"""What DATA names: one data set, the files of a glob one after another, or a rank's own file."""

import contextlib
import dataclasses
import glob
import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.arrays import Integers, Matrix, Rows, pieces
from gossipml.data import formats, hdf5
from gossipml.data.stored import Stored, Wanted, stretches
from gossipml.disk import DiskArray, Extent
from gossipml.errors import InputError
from gossipml.kernels.threads import in_order
from gossipml.room import UNLIMITED
from gossipml.shard import as_csr, each_entry_once, largest_usable, refuse_unusable

RANK_FIELD = "{rank}"
KERNEL_TYPES = (np.uint8, np.float32, np.float64)
TABULAR = ("delimited", "parquet")
COPIED_BYTES = 2**24
BYTES_PER_ENTRY = 64  # while a sparse block is put together


def for_rank(name: str, rank: int) -> str:
    return name.replace(RANK_FIELD, str(rank))


def split_name(name: str) -> tuple[str, str]:
    """`file.h5:/dataset`; a file's own name may hold colons too."""
    path, colon, dataset = name.rpartition(":/")
    if not colon:
        path, colon, dataset = name.rpartition(":")
        colon = colon if glob.glob(path.replace(RANK_FIELD, "*")) or os.path.exists(path) else ""
    if not colon or os.path.exists(name):
        return name, ""
    return path, "/" + dataset


def expanded(name: str) -> tuple[list[str], str]:
    pattern, dataset = split_name(name)
    pattern = os.path.expanduser(pattern)
    if os.path.exists(pattern) or glob.escape(pattern) == pattern:
        return [pattern], dataset
    if not (paths := sorted(glob.glob(pattern))):
        raise InputError(f"{pattern}: no file matches")
    return paths, dataset


def text_paths(name: str) -> list[str]:
    """The files that DATA names, if they are text in no format of its own."""
    paths, dataset = expanded(name)
    return paths if not dataset and formats.format_of(paths[0]) == "delimited" else []


def _describe(path: str, name: str, wanted: Wanted) -> Stored:
    kind = formats.format_of(path)
    if wanted.ndim != 1 and (wanted.choice.columns or wanted.choice.drop) and kind not in TABULAR:
        raise InputError(f"--columns and --drop are for CSV, TSV and Parquet, which {path} is not")
    if name and kind in ("npy", "vecs", "market"):
        raise InputError(f"{path} holds one array, so there is no {name} in it")
    with formats.explaining(path):
        return formats.reader(kind).describe(path, name, wanted)


@dataclass(frozen=True)
class Table:
    parts: list[Stored]

    @classmethod
    def named(cls, name: str, wanted: Wanted | None = None) -> "Table":
        (paths, dataset), wanted = expanded(name), wanted or Wanted()
        first = _describe(paths[0], dataset, wanted)
        alike = dataclasses.replace(wanted, schema=first.schema)
        table = cls([first, *(_describe(path, dataset, alike) for path in paths[1:])])
        if table.numbering:
            lowest, highest = table.numbering
            widest = lowest, max(highest, lowest + wanted.schema.get("width", 0) - 1)
            table = table.numbered(*wanted.schema.get("numbered", widest))
        for part in table.parts:
            if part.sparse != first.sparse:
                raise InputError(f"{part} and {first} must both be sparse, or both dense")
            if part.width != table.width:
                raise InputError(f"{part} has {part.width} columns, but {first} has {table.width}")
        return table

    @classmethod
    def of_labels(cls, name: str) -> "Table":
        return cls.named(name, Wanted(ndim=1, labels=True))

    @property
    def numbering(self) -> tuple[int, int] | None:
        """The lowest and the highest column, where files only number the columns that they use."""
        if any("numbered" not in part.schema for part in self.parts):
            return None
        lowest, highest = zip(*(part.schema["numbered"] for part in self.parts), strict=True)
        return min(lowest), max(highest)

    def numbered(self, lowest: int, highest: int) -> "Table":
        return Table(
            [formats.reader(part.format).numbered(part, lowest, highest) for part in self.parts]
        )

    def __str__(self) -> str:
        return str(self.parts[0]) + " and the files after it" * (len(self.parts) > 1)

    def to_plain(self) -> list[dict[str, Any]]:
        return [vars(part) for part in self.parts]

    @classmethod
    def from_plain(cls, parts: list[dict[str, Any]]) -> "Table":
        return cls([Stored(**part) for part in parts])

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
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{part.dtype for part in self.parts})

    @property
    def row_bytes(self) -> float:
        """In memory, on average."""
        if not self.sparse:
            return self.width * self.dtype.itemsize
        return 8 + sum(part.n_stored or 0 for part in self.parts) * (self.dtype.itemsize + 4) / max(
            self.n_rows, 1
        )

    @property
    def files(self) -> list[str]:
        return [path for part in self.parts for path in (part.path, *part.sources)]

    @property
    def suits_mpio(self) -> bool:
        """Parallel HDF5 opens one file on all ranks, and cannot read virtual data sets."""
        return (
            hdf5.is_parallel()
            and len(self.files) == 1
            and self.parts[0].format == "hdf"
            and not self.sparse
        )

    def _overlaps(self, rows: range) -> Iterator[tuple[Stored, range]]:
        """Each file, and which of its own rows are among these."""
        first = 0
        for part in self.parts:
            start = max(rows.start - first, 0)
            yield part, range(start, max(start, min(rows.stop - first, part.n_rows)))
            first += part.n_rows

    def in_place(self, rows: range) -> DiskArray | None:
        """Those rows where they lie, if their files allow."""
        extents = []
        for part, own in self._overlaps(rows):
            if not part.plain:
                return None
            offset, step, kind = part.plain
            extents += [
                Extent(part.path, offset + own.start * step, len(own), step, np.dtype(kind))
            ] * bool(own)
        return DiskArray(extents, (self.width,), self.dtype)

    def blocks(
        self,
        rows: range,
        out: Rows | None = None,
        communicator: Any = None,
        threads: int = 1,
        most_bytes: float = np.inf,
        checked: bool = True,
    ) -> Generator[Matrix, None, None]:
        """Those rows, a piece at a time, refusing unusable values. They also fill `out`, if it is given."""
        if out is not None and not communicator and (yield from self._copied(rows, out, threads)):
            return
        at = 0
        for part, own in self._overlaps(rows):
            first, own_out = own.start, None if out is None else out[at : at + len(own)]
            with formats.explaining(part.path):
                for block in self._blocks_of(part, own, own_out, communicator, threads, most_bytes):
                    if part.sparse:
                        block = each_entry_once(as_csr(block).astype(self.dtype, copy=False))
                    elif out is not None:
                        out[at : at + len(block)] = block
                        block = out[at : at + len(block)]
                    else:
                        block = np.ascontiguousarray(block, self.dtype)
                    if checked and block.dtype.kind == "f":
                        refuse_unusable(block, str(part), first)
                    first, at = first + block.shape[0], at + block.shape[0]
                    yield block
            if first != own.stop:
                raise InputError(
                    f"{part} is cut short: it ends at row {first}, and claims {part.n_rows}"
                )

    def _copied(self, rows: range, out: Rows, threads: int) -> Generator[Rows, None, bool]:
        """The quickest way, for rows stored as they are held. If it fails, the slower one says why."""
        if (
            not (array := self.in_place(rows))
            or not array.is_verbatim
            or out.dtype not in KERNEL_TYPES
        ):
            return False
        parts, limit = pieces(out, COPIED_BYTES), largest_usable(out)
        copies = in_order(lambda part: array.copy_usable(part, out[part], limit), parts, threads)
        with contextlib.suppress(OSError):
            for part, usable in zip(parts, copies, strict=True):
                if not usable:
                    break
                yield out[part]
            else:
                return True
        return False

    def _blocks_of(
        self,
        part: Stored,
        rows: range,
        out: Rows | None,
        communicator: Any,
        threads: int,
        most_bytes: float,
    ) -> Iterator[Matrix]:
        if communicator:  # even without rows: all ranks open the file together
            yield from formats.reader(part.format).blocks(part, rows, communicator, out)
        elif part.plain:
            array = Table([part]).in_place(rows)
            assert array is not None

            def read(piece: range) -> Rows:
                if out is None:
                    return array[piece.start : piece.stop]
                return array.gather(
                    np.array([[piece.start, piece.stop]]), out[piece.start : piece.stop]
                )

            yield from in_order(read, list(stretches(range(len(rows)), self.row_bytes)), threads)
        elif rows:
            row_bytes = BYTES_PER_ENTRY / 8 * self.row_bytes if part.sparse else 3 * self.row_bytes
            length = (
                max(1, int(min(most_bytes / row_bytes, len(rows)))) if part.scattered else len(rows)
            )
            for start in range(0, len(rows), length):
                yield from formats.reader(part.format).blocks(part, rows[start : start + length])

    def rows(self, rows: range) -> Matrix:
        """In memory."""
        if self.sparse:
            return as_csr(UNLIMITED.stack_sparse(self.blocks(rows), self.width, self.dtype))
        out = self._allocate(len(rows))
        for _ in self.blocks(rows, out):
            pass
        return out

    def _allocate(self, n_rows: int) -> Rows:
        if (needed := n_rows * self.row_bytes) > os.sysconf("SC_PHYS_PAGES") * os.sysconf(
            "SC_PAGE_SIZE"
        ):
            raise InputError(
                f"{n_rows:,} rows of {self} need {needed / 2**30:,.1f} GiB, more than this machine has"
            )
        return np.empty((n_rows, self.width), self.dtype)

    def take(self, numbers: Integers) -> Matrix:
        """Those rows, in that order, from one pass over the table."""
        if self.sparse:
            return self.rows(range(self.n_rows))[numbers]
        out, order, start = self._allocate(len(numbers)), np.argsort(numbers), 0
        ascending = numbers[order]
        for block in self.blocks(range(self.n_rows)):
            wanted = slice(*np.searchsorted(ascending, [start, start + len(block)]))
            out[order[wanted]] = block[ascending[wanted] - start]
            start += len(block)
        return out
