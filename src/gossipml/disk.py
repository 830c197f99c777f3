"""Arrays that stay in files. A slice is a window on the file, which takes memory only while it is used."""

import bisect
import contextlib
import itertools
import math
import mmap
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gossipml.arrays import Integers, Matrix, Rows, csr_of, part_of, pieces, rows_in
from gossipml.errors import InputError
from gossipml.kernels import kernel


def in_words(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:,.1f} GiB" if n_bytes >= 2**30 else f"{n_bytes / 2**20:,.1f} MiB"


class Extent(NamedTuple):
    """Rows that lie in a file at equal steps."""

    file: str | int  # a path, or the descriptor of a scratch file
    offset: int
    n_rows: int
    step: int
    dtype: Any


@contextlib.contextmanager
def _opened(file: str | int) -> Iterator[int]:
    """A glob may name more files than can be open at once."""
    if isinstance(file, int):
        yield file
    else:
        with open(file, "rb", buffering=0) as opened:
            yield opened.fileno()


class DiskArray:
    def __init__(self, extents: Sequence[Extent], row_shape: tuple[int, ...], dtype: Any) -> None:
        self._extents, self.dtype = extents, np.dtype(dtype)
        self._firsts = [0, *itertools.accumulate(extent.n_rows for extent in extents)]
        self.shape = (self._firsts[-1], *row_shape)
        self.ndim, self.size, self.itemsize = (
            len(self.shape),
            math.prod(self.shape),
            self.dtype.itemsize,
        )
        self._row_bytes = math.prod(row_shape) * self.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> Rows:
        raise TypeError("an array on disk is used slice by slice")

    def _spans(self, start: int, stop: int) -> Iterator[Extent]:
        while start < stop:
            number = bisect.bisect_right(self._firsts, start) - 1
            file, offset, n_rows, step, dtype = self._extents[number]
            skipped = start - self._firsts[number]
            count = min(stop - start, n_rows - skipped)
            yield Extent(file, offset + skipped * step, count, step, dtype)
            start += count

    def _window(self, span: Extent) -> Rows:
        one_row = np.empty((1, *self.shape[1:]), span.dtype)
        lead, length = (
            span.offset % mmap.ALLOCATIONGRANULARITY,
            (span.n_rows - 1) * span.step + one_row.nbytes,
        )
        access = mmap.ACCESS_WRITE if isinstance(span.file, int) else mmap.ACCESS_READ
        with _opened(span.file) as descriptor:
            mapped = mmap.mmap(descriptor, lead + length, access=access, offset=span.offset - lead)
            if hasattr(
                os, "posix_fadvise"
            ):  # the system reads the next window while this one is worked on
                os.posix_fadvise(descriptor, span.offset + length, length, os.POSIX_FADV_WILLNEED)
        shape, strides = (span.n_rows, *self.shape[1:]), (span.step, *one_row.strides[1:])
        return np.require(
            np.ndarray(shape, span.dtype, mapped, lead, strides), self.dtype, ["C", "A"]
        )

    def __getitem__(self, index: slice | Integers) -> Rows:
        if not isinstance(index, slice):
            return self.gather(np.column_stack([index, index + 1]))
        start, stop, step = index.indices(len(self))
        if step != 1:
            return self[np.arange(start, stop, step)]
        windows = [self._window(span) for span in self._spans(start, stop)]
        if len(windows) == 1:
            return windows[0]
        return np.concatenate([np.empty((0, *self.shape[1:]), self.dtype), *windows])

    def __setitem__(self, part: slice, values: Any) -> None:
        self[part][...] = values

    @property
    def is_verbatim(self) -> bool:
        return all(
            (each.step, each.dtype) == (self._row_bytes, self.dtype) for each in self._extents
        )

    def copy_usable(self, part: slice, out: Rows, limit: float) -> bool:
        """Of verbatim rows. Tells whether all were there, and within +-limit."""
        for span in self._spans(part.start, part.stop):
            with _opened(span.file) as descriptor:
                if not kernel().read_usable(descriptor, span.offset, out[: span.n_rows], limit):
                    return False
            out = out[span.n_rows :]
        return True

    def gather(self, runs: Integers, out: Rows | None = None) -> Rows:
        """A copy of these runs of rows, each given by its start and stop."""
        starts, stops = runs.T
        places = np.append(0, (stops - starts).cumsum())
        out = np.empty((places[-1], *self.shape[1:]), self.dtype) if out is None else out
        if not out.size:
            return out
        for number in range(
            bisect.bisect_right(self._firsts, starts.min()) - 1,
            bisect.bisect_left(self._firsts, stops.max()),
        ):
            extent, (first, end) = self._extents[number], self._firsts[number : number + 2]
            own = starts.clip(first, end)
            if (counts := stops.clip(first, end) - own).any():
                self._read(extent, own - first, counts, places[:-1] + own - starts, out)
        return out

    def _read(
        self, extent: Extent, starts: Integers, counts: Integers, places: Integers, out: Rows
    ) -> None:
        one_row, step = np.empty((1, *self.shape[1:]), extent.dtype), extent.step
        as_stored = step == one_row.nbytes and extent.dtype == out.dtype
        raw = (
            out.reshape(-1).view(np.uint8) if as_stored else np.empty(counts.sum() * step, np.uint8)
        )
        lengths, targets = (
            (counts - 1) * step + one_row.nbytes,
            places if as_stored else counts.cumsum() - counts,
        )
        with _opened(extent.file) as descriptor:
            if not kernel().read_runs(
                descriptor, extent.offset + starts * step, lengths, targets * step, raw
            ):
                raise InputError(
                    f"{extent.file} has become shorter or unreadable while it was read"
                )
        if not as_stored:
            rows = np.ndarray(
                (counts.sum(), *self.shape[1:]), extent.dtype, raw, 0, (step, *one_row.strides[1:])
            )
            out[rows_in(np.column_stack([places, places + counts]))] = rows


class ScratchArray(DiskArray):
    """In a file without a name, so that nothing is left however the process ends. It can grow."""

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self._folder = os.environ.get("TMPDIR") or "/var/tmp"  # /tmp is often memory
        with self._explaining():
            self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._resize(shape, np.dtype(dtype))

    @contextlib.contextmanager
    def _explaining(self, n_bytes: int = 0) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"what does not fit in memory needs {in_words(n_bytes)} of disk in {self._folder}: "
                f"{error.strerror}. Set TMPDIR to another folder, or use more machines"
            ) from error

    def _resize(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        step, descriptor = math.prod(shape[1:]) * dtype.itemsize, self._file.fileno()
        before, n_bytes = os.fstat(descriptor).st_size, shape[0] * step
        with self._explaining(n_bytes):
            if n_bytes - before > shutil.disk_usage(self._folder).free:
                raise OSError(0, "there is less")
            if n_bytes > before and hasattr(
                os, "posix_fallocate"
            ):  # or a full disk would be a crash
                os.posix_fallocate(descriptor, before, n_bytes - before)
            self._file.truncate(n_bytes)
        super().__init__([Extent(descriptor, 0, shape[0], step, dtype)], shape[1:], dtype)

    def __setitem__(self, part: slice, values: Any) -> None:
        """Writing is quicker than faulting a window in."""
        start, stop, _ = part.indices(len(self))
        rows = np.broadcast_to(np.asarray(values, self.dtype), (stop - start, *self.shape[1:]))
        rest, offset = (
            np.ascontiguousarray(rows).reshape(-1).view(np.uint8),
            start * self._row_bytes,
        )
        with self._explaining(self.size * self.itemsize):
            while len(rest):
                count = os.pwrite(self._file.fileno(), rest.data, offset)
                rest, offset = rest[count:], offset + count

    def append(self, values: Rows) -> None:
        start = len(self)
        self._resize((start + len(values), *self.shape[1:]), self.dtype)
        self[start:] = values


class DiskCsr:
    """Sparse rows in scratch files."""

    ndim = 2

    def __init__(self, width: int, dtype: Any) -> None:
        self.indptr, self.indices = ScratchArray((1,), np.int64), ScratchArray((0,), np.int32)
        self.data, self.dtype = ScratchArray((0,), dtype), np.dtype(dtype)
        self.shape, self.size, self.nnz = (0, width), 0, 0

    def append(self, rows: Matrix) -> None:
        self.indptr.append(rows.indptr[1:].astype(np.int64) + self.nnz)
        self.indices.append(rows.indices)
        self.data.append(rows.data)
        self.shape = len(self.indptr) - 1, self.shape[1]
        self.size = self.nnz = len(self.data)

    def __getitem__(self, index: slice | Integers) -> Matrix:
        if isinstance(index, slice):
            return part_of(self, slice(*index.indices(self.shape[0])[:2]))
        return self.gather(np.column_stack([index, index + 1]))

    def gather(self, runs: Integers) -> Matrix:
        starts, ends = self.indptr.gather(runs), self.indptr.gather(runs + 1)
        lasts = np.diff(runs)[:, 0].cumsum() - 1
        entries = np.column_stack([starts[np.append(0, lasts + 1)[:-1]], ends[lasts]])
        parts = self.data.gather(entries), self.indices.gather(entries)
        return csr_of(*parts, np.append(0, (ends - starts).cumsum()), self.shape[1])


def is_on_disk(values: Matrix) -> bool:
    return isinstance(values, DiskArray | DiskCsr)


def chunks(rows: Matrix) -> Iterator[tuple[slice, Matrix]]:
    """The rows in memory, and which those are: all at once, unless they are on disk."""
    if is_on_disk(rows):
        for part in pieces(rows, 2**23):
            yield part, rows[part]
    else:
        yield slice(0, rows.shape[0]), rows
