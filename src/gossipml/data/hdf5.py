"""One HDF5 file: opening it, finding the data set that is meant, and reading its values rightly."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gossipml.arrays import Rows
from gossipml.data import sparse
from gossipml.errors import InputError
from gossipml.shard import working_type

MOST_LISTED = 12
PIECE_BYTES = 2**23  # far below the 2 GiB that old HDF5 can read at once, and still in the cache


def is_parallel() -> bool:
    return bool(h5py.get_config().mpi)


def is_hdf5(path: str) -> bool:
    """By its name too, so that a damaged one is reported as such."""
    return path.lower().endswith((".h5", ".hdf5", ".h5ad")) or h5py.is_hdf5(path)


@contextlib.contextmanager
def reading(path: str, communicator: Any = None) -> Iterator[h5py.File]:
    """With a communicator, all its ranks open the file together through MPI-IO."""
    if not os.path.isfile(path):
        raise InputError(f"{path}: {'is a folder' if os.path.isdir(path) else 'no such file'}")
    # Reading needs no lock, and cluster file systems often refuse them.
    options = {"driver": "mpio", "comm": communicator} if communicator else {"locking": False}
    try:
        with h5py.File(path, "r", **options) as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot be read as HDF5: {error}") from error


@dataclass(frozen=True)
class Stored:
    """A data set, seen as rows. Plain values, so that one rank can tell the others."""

    path: str
    name: str
    n_rows: int
    width: int
    dtype: str  # in memory
    transposed: bool
    sources: list[str]  # the other files that its values come from
    sparse: bool = False

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"


def describe(path: str, name: str | None, ndim: int, labels: bool = False) -> Stored:
    """The named data set, or the file's one obvious matrix (ndim 2) or vector (ndim 1).

    Labels may be text, and keep their type.
    """
    with reading(path) as file:
        dataset = _named(file, path, name) if name else _obvious(file, path, ndim, labels)
        name = "/" + name.strip("/") if name else dataset.name
        if sparse.is_sparse_group(dataset):
            _, n_rows, width = sparse.layout_of(dataset, f"{path}:{name}")
            floats = np.result_type(working_type(dataset["data"].dtype), np.float32)
            return Stored(path, name, n_rows, width, floats.name, False, [], sparse=True)
        dataset, categories = _codes_and_categories(dataset)
        values = dataset if categories is None else categories
        text = h5py.check_string_dtype(values.dtype)
        if values.dtype.kind not in "biuf" and not (labels and text):
            kind = "text" if text else values.dtype
            raise InputError(f"{path}:{name} holds {kind}, not real numbers")
        # MATLAB stores columns first, so its matrices look transposed.
        transposed = "MATLAB_class" in dataset.attrs
        shape: tuple[int, ...] = (dataset.shape or ())[:: -1 if transposed else 1]
        if ndim == 1 and len(shape) == 2 and shape[0] == 1:
            shape, transposed = shape[::-1], not transposed
        if not _has_form(shape, ndim):
            wanted = "a matrix of rows x columns" if ndim == 2 else "one number per row"
            raise InputError(f"{path}:{name} has shape {shape}, but must be {wanted}")
        packed = "scale_factor" in dataset.attrs or "add_offset" in dataset.attrs
        dtype = np.dtype(float) if packed else working_type(values.dtype)
        if labels and not packed and values.dtype.kind != "f":
            dtype = np.dtype(object) if text else values.dtype
        width = shape[1] if len(shape) == 2 else 1
        return Stored(path, name, shape[0], width, dtype.name, transposed, _sources(dataset, path))


def _is_categorical(item: Any) -> bool:
    return isinstance(item, h5py.Group) and "codes" in item and "categories" in item


def _codes_and_categories(item: Any) -> tuple[h5py.Dataset, h5py.Dataset | None]:
    """AnnData stores a column of labels as numbers into a list, in one of two ways."""
    if _is_categorical(item):
        return item["codes"], item["categories"]
    reference = item.attrs.get("categories")
    return item, item.file[reference] if isinstance(reference, h5py.Reference) else None


def _has_form(shape: tuple[int, ...], ndim: int) -> bool:
    if ndim == 2:
        return len(shape) == 2 and shape[1] > 0
    return len(shape) == 1 or shape[1:] == (1,)


def _datasets(file: h5py.File) -> list[h5py.Dataset]:
    found: list[h5py.Dataset] = []
    file.visititems(lambda _, item: found.append(item) if isinstance(item, h5py.Dataset) else None)
    return [dataset for dataset in found if not dataset.name.startswith("/#")]


def _listing(datasets: list[h5py.Dataset]) -> str:
    largest = sorted(datasets, key=lambda dataset: (-dataset.ndim, -(dataset.size or 0)))
    entries = [f"{d.name} {d.shape} {d.dtype.name}" for d in largest[:MOST_LISTED]]
    more = [f"{len(largest) - MOST_LISTED} more"] * (len(largest) > MOST_LISTED)
    return ", ".join(entries + more) or "no data sets"


def _named(file: h5py.File, path: str, name: str) -> h5py.Dataset:
    item = file.get(name)
    if isinstance(item, h5py.Dataset) or sparse.is_sparse_group(item) or _is_categorical(item):
        return item
    raise InputError(f"{path} has no data set {name}. It holds: {_listing(_datasets(file))}")


def _obvious(file: h5py.File, path: str, ndim: int, labels: bool) -> h5py.Dataset:
    if "obs" in file and "var" in file and ndim == 2:  # AnnData, whose matrix is always X
        return _named(file, path, "/X")
    if "PYTABLES_FORMAT_VERSION" in file.attrs and any(
        "pandas_type" in g.attrs for g in file.values()
    ):
        raise InputError(
            f"{path} is a pandas store, which keeps columns in separate blocks. "
            "Save the table's values as one data set with h5py"
        )
    datasets = _datasets(file)
    groups = {d.parent.name: d.parent for d in datasets if sparse.is_sparse_group(d.parent)}
    datasets = [d for d in datasets if d.parent.name not in groups]
    kinds = "biufSO" if labels else "biuf"
    numeric = [d for d in datasets if d.dtype.kind in kinds and d.ndim == ndim]
    if groups and ndim == 2:
        if len(groups) == 1 and not numeric:
            return groups.popitem()[1]
        names = ", ".join([*groups, *(d.name for d in numeric)][:MOST_LISTED])
        raise InputError(f"{path} has more than one matrix; name one as {path}:/name: {names}")
    if len(numeric) == 1 or len(datasets) == 1:
        return (numeric or datasets)[0]
    what = "matrix" if ndim == 2 else "vector"
    problem = f"more than one {what}" if numeric else f"no numeric {what}"
    raise InputError(
        f"{path} has {problem}; name one as {path}:/name. It holds: {_listing(numeric or datasets)}"
    )


def _sources(dataset: h5py.Dataset, path: str) -> list[str]:
    """HDF5 silently reads a missing source of a virtual data set as the fill value, so look."""
    own = dataset.file.filename
    found = [] if os.path.samefile(own, path) else [own]
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        name = own if source.file_name == "." else source.file_name
        folder = Path(own).parent
        places = [folder / name, Path(name), folder / Path(name).name]
        place = next((str(place) for place in places if place.is_file()), None)
        if place is None:
            raise InputError(f"{path}:{dataset.name} is virtual, and its source {name} is missing")
        with reading(place) as file:
            found += [place, *_sources(_named(file, place, source.dset_name), place)]
    return found


def read_into(file: h5py.File, stored: Stored, rows: range, out: Rows) -> None:
    dataset, categories = _codes_and_categories(file[stored.name])
    selection = slice(rows.start, rows.stop)
    if categories is not None:
        codes = dataset[selection]
        for row in np.flatnonzero((codes < 0) | (codes >= len(categories)))[:1]:
            raise InputError(
                f"{stored} has a missing label at row {rows.start + row} (counting from 0)"
            )
        out[:, 0] = categories[()][codes]
    elif stored.transposed:
        out[:] = dataset[:, selection].T
    elif dataset.dtype == out.dtype != object and dataset.ndim == 2:
        dataset.read_direct(out, selection)
    else:
        out[:] = dataset[selection].reshape(out.shape)
    _decode_netcdf(dataset.attrs, out, stored, rows.start)


def pieces(file: h5py.File, stored: Stored, rows: range) -> Iterator[range]:
    """Pieces end where chunks do, so that none is decompressed twice."""
    dataset, _ = _codes_and_categories(file[stored.name])
    chunk = dataset.chunks[-1 if stored.transposed else 0] if dataset.chunks else 1
    row_bytes = stored.width * dataset.dtype.itemsize
    length = max(1, min(max(1, PIECE_BYTES // row_bytes // chunk) * chunk, 2**30 // row_bytes))
    for start in range(rows.start // length * length, rows.stop, length) if rows else ():
        yield range(max(start, rows.start), min(start + length, rows.stop))


def _decode_netcdf(attributes: Any, values: Rows, stored: Stored, first_row: int) -> None:
    for marker in ("_FillValue", "missing_value"):
        if marker in attributes:
            for row, column in np.argwhere(np.isin(values, attributes[marker]))[:1]:
                raise InputError(
                    f"{stored} has a missing value (its {marker}) at row {first_row + row}, "
                    f"column {column} (counting from 0)"
                )
    if "scale_factor" in attributes:
        values *= attributes["scale_factor"]
    if "add_offset" in attributes:
        values += attributes["add_offset"]
