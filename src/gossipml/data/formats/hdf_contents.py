"""Finding the data set that is meant in an HDF5 file, and what other programs mean by theirs."""

import os
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gossipml.data import hdf5
from gossipml.data.formats.compressed import Sparse
from gossipml.data.stored import Wanted, listed
from gossipml.errors import InputError


def text_of(attribute: Any) -> str:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)


def is_sparse_group(item: Any) -> bool:
    names = (
        ("data", "ir", "jc")
        if "MATLAB_sparse" in getattr(item, "attrs", ())
        else ("data", "indices", "indptr")
    )
    return isinstance(item, h5py.Group) and all(
        isinstance(item.get(name), h5py.Dataset) for name in names
    )


def sparse_in(group: h5py.Group, name: str) -> Sparse:
    """As MATLAB stores one, or AnnData."""
    attributes = group.attrs
    if "MATLAB_sparse" in attributes:
        shape = [int(attributes["MATLAB_sparse"]), group["jc"].size - 1]
        return Sparse(name, "csc", shape, group["data"], group["ir"], group["jc"])
    layout = text_of(attributes.get("encoding-type", attributes.get("h5sparse_format", "")))[:3]
    if layout not in ("csr", "csc") or not {"shape", "h5sparse_shape"}.intersection(attributes):
        raise InputError(
            f"{name} is a sparse matrix, but lacks the attributes `shape` and `encoding-type` "
            "(csr_matrix or csc_matrix)"
        )
    sizes = np.ravel(attributes.get("shape", attributes.get("h5sparse_shape")))
    return Sparse(name, layout, sizes, group["data"], group["indices"], group["indptr"])


def _is_categorical(item: Any) -> bool:
    return isinstance(item, h5py.Group) and "codes" in item and "categories" in item


def codes_and_categories(item: Any) -> tuple[h5py.Dataset, h5py.Dataset | None]:
    """AnnData stores a column of labels as numbers into a list, in one of two ways."""
    if _is_categorical(item):
        return item["codes"], item["categories"]
    reference = item.attrs.get("categories")
    return item, item.file[reference] if isinstance(reference, h5py.Reference) else None


def _items(file: h5py.File) -> list[Any]:
    """The data sets, with a sparse matrix as one. MATLAB keeps its own under /#."""
    found: dict[str, Any] = {}

    def note(name: str, item: Any) -> None:
        whole = isinstance(item, h5py.Dataset) or is_sparse_group(item)
        if whole and not name.startswith("#") and name.rpartition("/")[0] not in found:
            found[name] = item

    file.visititems(note)
    return list(found.values())


def _shape(item: Any) -> tuple[int, ...]:
    if isinstance(item, h5py.Group):
        return sparse_in(item, f"{item.file.filename}:{item.name}").shape
    return (item.shape or ())[:: -1 if "MATLAB_class" in item.attrs else 1]


def _listing(items: list[Any]) -> str:
    largest = sorted(
        items, key=lambda item: (-len(_shape(item)), -np.prod(_shape(item), dtype=float))
    )
    kinds = ("sparse" if isinstance(item, h5py.Group) else item.dtype.name for item in largest)
    return (
        listed(
            f"{item.name} {_shape(item)} {kind}" for item, kind in zip(largest, kinds, strict=True)
        )
        or "no data sets"
    )


def _refuse_pandas(file: h5py.File, path: str) -> None:
    if "PYTABLES_FORMAT_VERSION" in file.attrs and file.visititems(
        lambda _, item: "pandas_type" in item.attrs or None
    ):
        raise InputError(
            f"{path} is a pandas store, which keeps columns in separate blocks. Save it with to_parquet"
        )


def named(file: h5py.File, path: str, name: str) -> Any:
    item = file.get(name)
    if isinstance(item, h5py.Dataset) or is_sparse_group(item) or _is_categorical(item):
        return item
    _refuse_pandas(file, path)
    raise InputError(f"{path} has no data set {name}. It holds: {_listing(_items(file))}")


def obvious(file: h5py.File, path: str, wanted: Wanted) -> Any:
    if "obs" in file and "var" in file and wanted.ndim != 1:  # AnnData, whose matrix is always X
        return named(file, path, "/X")
    _refuse_pandas(file, path)
    items, kinds = _items(file), "biufSO" if wanted.labels else "biuf"
    fitting = [
        item
        for item in items
        if min(len(_shape(item)), 2) == (wanted.ndim or 2)
        and (isinstance(item, h5py.Group) or item.dtype.kind in kinds)
    ]
    if len(fitting) == 1 or len(items) == 1:
        return (fitting or items)[0]
    what = "vector" if wanted.ndim == 1 else "matrix"
    problem = f"more than one {what}" if fitting else f"no numeric {what}"
    raise InputError(
        f"{path} has {problem}; name one as {path}:/name. It holds: {_listing(fitting or items)}"
    )


def sources_of(dataset: h5py.Dataset, path: str) -> list[str]:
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
        with hdf5.reading(place) as file:
            found += [place, *sources_of(named(file, place, source.dset_name), place)]
    return found
