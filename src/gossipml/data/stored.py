"""What a command wants of a file, and what a format's reader finds there."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gossipml import arrays
from gossipml.errors import InputError
from gossipml.settings.running import InputSettings
from gossipml.shard import working_type

MOST_LISTED = 12


@dataclass(frozen=True)
class Wanted:
    ndim: int = 2  # 2 for a matrix, 1 for a value per row, 0 for either
    labels: bool = False  # whether they may be text, and whole numbers keep their type
    choice: InputSettings = field(default_factory=InputSettings)
    apart: tuple[str, ...] = ()  # columns of a table that serve as labels or weights
    schema: dict[str, Any] = field(default_factory=dict)  # of the data that a model was trained on


@dataclass(frozen=True)
class Stored:
    """A data set, seen as rows. Plain values, so that one rank can tell the others."""

    format: str
    path: str
    name: str  # within the file; empty if it has only one
    n_rows: int
    width: int
    dtype: str  # in memory
    is_vector: bool = False
    n_stored: int | None = None  # values, if it is sparse
    scattered: bool = False  # whether reading any rows takes a pass over all
    plain: tuple[int, int, str] | None = None  # if rows lie at equal steps: offset, step and type
    sources: list[str] = field(default_factory=list)  # other files that its values come from
    schema: dict[str, Any] = field(default_factory=dict)  # how to read other files in the same way
    warnings: list[str] = field(default_factory=list)
    layout: Any = None  # the reader's own

    def __str__(self) -> str:
        return f"{self.path}:{self.name}" if self.name else self.path

    @property
    def sparse(self) -> bool:
        return self.n_stored is not None


def form_of(shape: tuple[int, ...], dtype: Any, wanted: Wanted, name: str) -> dict[str, Any]:
    """An array's rows, width and type in memory. A stack of images has a row for each."""
    dtype = np.dtype(dtype)
    is_text = dtype.kind in "SUO"
    is_vector = wanted.ndim == 1 or (not wanted.ndim and len(shape) == 1)
    if dtype.kind not in "biuf" and not (is_text and wanted.labels and is_vector):
        raise InputError(f"{name} holds {'text' if is_text else dtype}, not real numbers")
    if is_vector and len(shape) == 2 and shape[0] == 1:
        shape = shape[::-1]
    width = math.prod(shape[1:])
    if not (shape and width == 1 if is_vector else len(shape) > 1 and width > 0) or min(shape) < 0:
        form = "one number per row" if is_vector else "a matrix of rows x columns"
        raise InputError(f"{name} has shape {shape}, but must be {form}")
    kept = wanted.labels and is_vector and dtype.kind != "f"
    kind = "object" if is_text else dtype.name if kept else working_type(dtype).name
    return {"n_rows": shape[0], "width": width, "dtype": kind, "is_vector": is_vector}


def sparse_form(
    shape: Iterable[int], dtype: Any, n_stored: int, wanted: Wanted, name: str
) -> dict[str, Any]:
    n_rows, width = map(int, shape)
    if wanted.ndim == 1:
        raise InputError(f"{name} is a sparse matrix, but must be one number per row")
    if np.dtype(dtype).kind not in "biuf":
        raise InputError(f"{name} holds {dtype}, not real numbers")
    if not (n_rows >= 0 and 0 < width < 2**31) or max(n_rows, width) > max(2**24, 1000 * n_stored):
        raise InputError(
            f"{name} is damaged: it claims to be {n_rows} x {width}, and stores {n_stored} values"
        )
    kind = np.result_type(working_type(dtype), np.float32)
    return {"n_rows": n_rows, "width": width, "dtype": kind.name, "n_stored": int(n_stored)}


def refuse_truncated(path: str, n_bytes: int) -> None:
    if (size := os.path.getsize(path)) < n_bytes:
        raise InputError(
            f"{path} is cut short: it has {size:,} bytes, and its header calls for {n_bytes:,}"
        )


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(
        names[:MOST_LISTED] + [f"{len(names) - MOST_LISTED} more"] * (len(names) > MOST_LISTED)
    )


def stretches(rows: range, row_bytes: float, chunk: int = 1) -> Iterator[range]:
    """Pieces to read. They end where chunks do, so that none is decompressed twice."""
    row_bytes = max(math.ceil(row_bytes), 32)
    # Old HDF5 cannot read 2 GiB at once.
    length = max(
        1, min(max(1, arrays.PIECE_BYTES // row_bytes // chunk) * chunk, 2**30 // row_bytes)
    )
    for start in range(rows.start // length * length, rows.stop, length) if rows else ():
        yield range(max(start, rows.start), min(start + length, rows.stop))
