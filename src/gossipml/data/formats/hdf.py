"""HDF5, and what is built on it: NetCDF-4, MATLAB v7.3 and AnnData."""

import math
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from gossipml.arrays import Matrix, Rows
from gossipml.data import hdf5
from gossipml.data.formats import hdf_contents as contents
from gossipml.data.stored import Stored, Wanted, form_of, refuse_truncated, sparse_form, stretches
from gossipml.errors import InputError

PACKING = {"scale_factor", "add_offset"}
MATLAB_NUMBERS = ("double", "single", "logical", "int", "uint")
MOST_COMPRESSION = 10**4  # gzip reaches 1032


def describe(path: str, name: str, wanted: Wanted) -> Stored:
    with hdf5.reading(path) as file:
        item = contents.named(file, path, name) if name else contents.obvious(file, path, wanted)
        name = "/" + name.strip("/") if name else item.name
        title = f"{path}:{name}"
        if contents.is_sparse_group(item):
            matrix = contents.sparse_in(item, title)
            _refuse_unwritten(matrix.values, title)
            form = sparse_form(matrix.shape, matrix.values.dtype, matrix.n_stored, wanted, title)
            return Stored("hdf", path, name, **form, scattered=matrix.layout != "csr")
        dataset, categories = contents.codes_and_categories(item)
        form = _form(dataset, categories, wanted, title)
        _refuse_unwritten(dataset, title)
        sources, plain = contents.sources_of(dataset, path), None
        if categories is None and not sources and (offset := _offset(dataset)) is not None:
            refuse_truncated(path, offset + dataset.nbytes)
            plain = offset, form["width"] * dataset.dtype.itemsize, dataset.dtype.str
        return Stored("hdf", path, name, **form, sources=sources, plain=plain)


def _form(dataset: h5py.Dataset, categories: Any, wanted: Wanted, title: str) -> dict[str, Any]:
    attributes, kind = dataset.attrs, (dataset if categories is None else categories).dtype
    matlab = contents.text_of(attributes.get("MATLAB_class", ""))
    if matlab and (not matlab.startswith(MATLAB_NUMBERS) or "MATLAB_empty" in attributes):
        raise InputError(
            f"{title} is MATLAB's {'empty ' * ('MATLAB_empty' in attributes)}{matlab}, not a "
            "matrix of numbers"
        )
    if kind.kind == "O" and not h5py.check_string_dtype(kind):
        raise InputError(f"{title} holds references or rows of unequal length, not real numbers")
    if PACKING.intersection(attributes) or _is_unsigned(dataset):
        kind = float
    # MATLAB stores columns first, so its matrices look transposed.
    return form_of((dataset.shape or ())[:: -1 if matlab else 1], kind, wanted, title)


def _refuse_unwritten(dataset: h5py.Dataset, title: str) -> None:
    """What was never written reads as a fill value, so a small file can claim any size."""
    if (
        dataset.nbytes > 2**28
        and not dataset.is_virtual
        and dataset.nbytes > MOST_COMPRESSION * dataset.id.get_storage_size()
    ):
        raise InputError(
            f"{title} claims the shape {dataset.shape}, or {dataset.nbytes / 2**30:,.1f} GiB, but "
            "next to none of it was written"
        )


def _offset(dataset: h5py.Dataset) -> int | None:
    """Where its rows start, if they lie in the file one after another and mean what they say."""
    coded = _fill_values(dataset) or (PACKING | {"MATLAB_class", "_Unsigned"}).intersection(
        dataset.attrs
    )
    standard = dataset.dtype.kind in "biuf" and dataset.id.get_type() == h5py.h5t.py_create(
        dataset.dtype, logical=True
    )
    if (
        coded
        or not standard
        or dataset.id.get_create_plist().get_nfilters()
        or dataset.file.userblock_size
    ):
        return None
    if not dataset.chunks:
        return dataset.id.get_offset() if dataset.id.get_storage_size() == dataset.nbytes else None
    if dataset.chunks[1:] != dataset.shape[1:] or not hasattr(dataset.id, "chunk_iter"):
        return None
    row_bytes, origins, n_rows = math.prod(dataset.shape[1:]) * dataset.dtype.itemsize, set(), 0

    def stray(chunk: Any) -> bool | None:
        nonlocal n_rows
        origins.add(chunk.byte_offset - chunk.chunk_offset[0] * row_bytes)
        n_rows += dataset.chunks[0]
        return len(origins) > 1 or None

    dataset.id.chunk_iter(stray)
    return origins.pop() if len(origins) == 1 and n_rows >= len(dataset) else None


def _is_unsigned(dataset: h5py.Dataset) -> bool:
    return (
        dataset.dtype.kind == "i"
        and contents.text_of(dataset.attrs.get("_Unsigned", "")).lower() == "true"
    )


def _fill_values(dataset: h5py.Dataset) -> dict[str, Any]:
    """NetCDF's marks for a missing value. It has a default one for any type but bytes."""
    marks = {
        name: dataset.attrs[name]
        for name in ("_FillValue", "missing_value")
        if name in dataset.attrs
    }
    if (
        "DIMENSION_LIST" in dataset.attrs
        and dataset.dtype.kind in "iuf"
        and dataset.dtype.itemsize > 1
        and dataset.fillvalue
    ):
        marks.setdefault("_FillValue", dataset.fillvalue)
    return marks


def _decoded(dataset: h5py.Dataset, values: Rows, stored: Stored, first_row: int) -> Rows:
    for name, marks in _fill_values(dataset).items():
        for row, column in np.argwhere(np.isin(values, marks))[:1]:
            raise InputError(
                f"{stored} has a missing value (its {name}) at row {first_row + row}, "
                f"column {column} (counting from 0)"
            )
    if _is_unsigned(dataset):
        values = values.view(values.dtype.str.replace("i", "u"))
    if PACKING.intersection(dataset.attrs):
        return values.astype(float) * dataset.attrs.get("scale_factor", 1) + dataset.attrs.get(
            "add_offset", 0
        )
    return values


def blocks(
    stored: Stored, rows: range, communicator: Any = None, out: Rows | None = None
) -> Iterator[Matrix]:
    """Where it can, it reads straight into `out`."""
    with hdf5.reading(stored.path, communicator) as file:
        if stored.sparse:
            yield from contents.sparse_in(file[stored.name], str(stored)).blocks(rows)
            return
        dataset, categories = contents.codes_and_categories(file[stored.name])
        by_column = dataset.shape[0] == 1 if stored.is_vector else "MATLAB_class" in dataset.attrs
        chunk = dataset.chunks[-1 if by_column else 0] if dataset.chunks else 1
        names = None if categories is None else categories[()]
        for piece in stretches(rows, stored.width * dataset.dtype.itemsize, chunk):
            part = slice(piece.start, piece.stop)
            if out is not None and stored.plain and dataset.dtype == out.dtype and not by_column:
                values = out[piece.start - rows.start :][: len(piece)]
                dataset.read_direct(values.reshape(len(piece), *dataset.shape[1:]), part)
            else:
                values = (dataset[..., part].T if by_column else dataset[part]).reshape(
                    len(piece), -1
                )
            if names is None:
                yield values if stored.plain else _decoded(dataset, values, stored, piece.start)
                continue
            for row in np.flatnonzero((values < 0) | (values >= len(names)))[:1]:
                raise InputError(
                    f"{stored} has a missing label at row {piece.start + row} (counting from 0)"
                )
            yield names[values]
