"""numpy's `.npy`."""

import math
import tokenize
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from gossipml.arrays import Rows
from gossipml.data import lines
from gossipml.data.stored import Stored, Wanted, form_of, refuse_truncated, stretches
from gossipml.errors import InputError


class Header(NamedTuple):
    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype[Any]
    offset: int

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize


def header_of(file: IO[bytes], name: str) -> Header:
    first = np.lib.format.read_magic(file) == (1, 0)
    try:
        shape, by_column, dtype = (
            np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        )(file)
    except (tokenize.TokenError, SyntaxError, TypeError) as error:
        raise InputError(f"{name} has a damaged header") from error
    if dtype.hasobject:
        raise InputError(f"{name} holds pickled objects, which can run code and are never opened")
    return Header(shape, by_column and sum(size > 1 for size in shape) > 1, dtype, file.tell())


class Array:
    """An array in an open file, which may be compressed."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self.header = file, header_of(file, name)
        self.shape, self.dtype, self.ndim = (
            self.header.shape,
            self.header.dtype,
            len(self.header.shape),
        )

    def __getitem__(self, flat: slice) -> Rows:
        start, stop, _ = flat.indices(math.prod(self.shape))
        self._file.seek(self.header.offset + start * self.dtype.itemsize)
        return np.frombuffer(
            self._file.read((stop - start) * self.dtype.itemsize), self.dtype, stop - start
        )

    def blocks(self, stored: Stored, rows: range) -> Iterator[Rows]:
        if self.header.by_column and rows:
            block, length = np.empty((stored.width, len(rows)), self.dtype), self.shape[0]
            for number, column in enumerate(block):
                column[:] = self[number * length + rows.start : number * length + rows.stop]
            yield block.reshape(*self.shape[:0:-1], -1).T.reshape(len(rows), -1)
            return
        for piece in stretches(rows, stored.width * self.dtype.itemsize):
            yield self[piece.start * stored.width : piece.stop * stored.width].reshape(
                len(piece), -1
            )


def placement(header: Header, width: int, start: int | None) -> dict[str, Any]:
    """`start` is that of the header in the file, unless it is compressed."""
    if start is None or header.by_column or header.dtype.kind in "SU":
        return {"scattered": header.by_column}
    return {"plain": (start + header.offset, width * header.dtype.itemsize, header.dtype.str)}


def describe(path: str, name: str, wanted: Wanted) -> Stored:
    with lines.opened(path) as file:
        header = header_of(file, path)
    form, packed = form_of(header.shape, header.dtype, wanted, path), lines.is_compressed(path)
    refuse_truncated(path, header.end // 10**4 if packed else header.end)
    return Stored(
        "npy", path, "", **form, **placement(header, form["width"], None if packed else 0)
    )


def blocks(stored: Stored, rows: range) -> Iterator[Rows]:
    with lines.opened(stored.path) as file:
        yield from Array(file, stored.path).blocks(stored, rows)
