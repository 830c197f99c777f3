"""A sparse matrix in HDF5, as AnnData stores it: a group with `data`, `indices` and `indptr`."""

from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from gossipml.arrays import Integers, Matrix
from gossipml.errors import InputError

PARTS = ("data", "indices", "indptr")
PIECE = 2**22


def is_sparse_group(item: Any) -> bool:
    return isinstance(item, h5py.Group) and all(
        isinstance(item.get(part), h5py.Dataset) for part in PARTS
    )


def layout_of(group: h5py.Group, name: str) -> tuple[str, int, int]:
    """ "csr" or "csc", and the shape."""
    attributes = group.attrs
    encoding = attributes.get("encoding-type", attributes.get("h5sparse_format", ""))
    layout = (encoding.decode() if isinstance(encoding, bytes) else str(encoding))[:3]
    shape = np.ravel(attributes.get("shape", attributes.get("h5sparse_shape", [])))
    if layout not in ("csr", "csc") or shape.shape != (2,) or shape.dtype.kind not in "iu":
        raise InputError(
            f"{name} is a sparse matrix, but lacks the attributes `shape` and `encoding-type` "
            "(csr_matrix or csc_matrix)"
        )
    n_rows, width = map(int, shape)
    data, indices, starts = (group[part] for part in PARTS)
    if (
        data.dtype.kind not in "biuf"
        or {indices.dtype.kind, starts.dtype.kind} - set("iu")
        or data.ndim != 1
        or data.shape != indices.shape
        or starts.shape != ((n_rows if layout == "csr" else width) + 1,)
        or not (n_rows >= 0 and 0 < width < 2**31)
    ):
        raise InputError(f"{name} is damaged: its parts are no real {n_rows} x {width} matrix")
    return layout, n_rows, width


def read_rows(group: h5py.Group, name: str, rows: range, dtype: Any) -> Matrix:
    from scipy.sparse import csr_array

    layout, n_rows, width = layout_of(group, name)
    wanted = slice(rows.start, rows.stop + 1) if layout == "csr" else slice(None)
    starts = group["indptr"][wanted].astype(np.int64)
    if starts[0] < 0 or starts[-1] > len(group["data"]) or (np.diff(starts) < 0).any():
        raise InputError(f"{name} is damaged: its indptr does not ascend within its data")
    if layout == "csr":
        stretch = slice(starts[0], starts[-1])
        columns = _checked(group["indices"][stretch], width, name)
        parts = group["data"][stretch].astype(dtype, copy=False), columns, starts - starts[0]
        return csr_array(parts, (len(rows), width))
    values, own_rows, columns = map(
        np.concatenate, zip(*_entries_in(group, name, rows, n_rows, starts), strict=True)
    )
    return csr_array((values.astype(dtype), (own_rows, columns)), (len(rows), width))


def _entries_in(
    group: h5py.Group, name: str, rows: range, n_rows: int, starts: Integers
) -> Iterator[tuple[Any, Any, Any]]:
    """Stored by column, a rank's rows lie all over: it passes over everything, and keeps its own."""
    for first in range(starts[0], starts[-1] + 1, PIECE):
        piece = slice(first, min(first + PIECE, starts[-1]))
        numbers = _checked(group["indices"][piece], n_rows, name)
        own = np.flatnonzero((numbers >= rows.start) & (numbers < rows.stop))
        columns = np.searchsorted(starts, first + own, "right") - 1
        yield group["data"][piece][own], numbers[own] - rows.start, columns


def _checked(indices: Any, limit: int, name: str) -> Any:
    if len(indices) and not 0 <= indices.min() <= indices.max() < limit:
        raise InputError(f"{name} is damaged: it has indices outside its shape")
    return indices.astype(np.int32 if limit < 2**31 else np.int64, copy=False)
