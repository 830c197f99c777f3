"""Result files: plain HDF5, written whole or not at all."""

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from gossipml import __version__
from gossipml.arrays import Floats, Held, as_dense, pieces
from gossipml.data import hdf5
from gossipml.data.table import Table, split_name
from gossipml.disk import in_words, is_on_disk
from gossipml.errors import InputError
from gossipml.settings.algorithms import MAX_CODEBOOK
from gossipml.shard import refuse_unusable

FORMAT_VERSION = 1
PER_ROW = ("labels", "embedding", "row_numbers", "vertices", "users", "user_biases", "rated")
ONLY_AS_JSON = ("schema", "warnings", "top_terms")
HOLD_NO_MODEL = ("predict", "aggregate")


@dataclass
class Contents:
    """A result but for its per-row data sets, which the ranks hold."""

    command: str
    settings: dict[str, Any]
    summary: dict[str, Any]
    datasets: dict[str, NDArray[Any]] = field(default_factory=dict)

    def write_to(self, file: h5py.File) -> None:
        for name, values in self.datasets.items():
            if is_on_disk(values):
                dataset = file.create_dataset(name, values.shape, stored_type(values))
                for part in pieces(values):
                    dataset[part] = storable(values[part])
            else:
                file[name] = storable(values)

    def seal(self, file: h5py.File) -> None:
        """Last of all, so that a draft that a kill leaves behind is no result."""
        file.flush()
        file.attrs.update(
            {name: value for name, value in self.summary.items() if name not in ONLY_AS_JSON},
            format_version=FORMAT_VERSION,
            gossipml_version=__version__,
            command=self.command,
            settings=json.dumps(self.settings),
            summary=json.dumps(self.summary),
        )


def storable(values: NDArray[Any]) -> NDArray[Any]:
    """Text as UTF-8 of a fixed length, since parallel HDF5 writes no other."""
    if values.dtype.kind != "U":
        return values
    encoded = np.char.encode(values) if values.size else values.astype(bytes)
    return encoded.astype(h5py.string_dtype(length=max(1, encoded.itemsize)))


def stored_type(values: Held) -> np.dtype[Any]:
    if values.dtype.kind != "U":
        return values.dtype
    return h5py.string_dtype(
        length=max((storable(values[part]).itemsize for part in pieces(values)), default=1)
    )


def _loaded(values: NDArray[Any]) -> NDArray[Any]:
    return np.char.decode(values) if values.dtype.kind == "S" and values.size else values


def columns_of(steps: Sequence[Any]) -> dict[str, NDArray[Any]]:
    """From a history of named tuples."""
    return dict(zip(steps[0]._fields, map(np.array, zip(*steps, strict=True)), strict=True))


def as_records(columns: dict[str, NDArray[Any]]) -> NDArray[Any]:
    layout = [(name, values.dtype) for name, values in columns.items()]
    return np.array(list(zip(*columns.values(), strict=True)), layout)


def read_result(path: str, per_row: bool = False) -> Contents:
    with hdf5.reading(path) as file:
        if not {"format_version", "command", "settings", "summary"} <= set(file.attrs):
            raise InputError(f"{path} is not a result of gossipml")
        if file.attrs["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {file.attrs['format_version']}, and this gossipml "
                f"reads up to {FORMAT_VERSION}: upgrade it"
            )
        datasets = {
            name: _loaded(file[name][()]) for name in file if per_row or name not in PER_ROW
        }
        settings, summary = (json.loads(file.attrs[name]) for name in ("settings", "summary"))
        return Contents(file.attrs["command"], settings, summary, datasets)


def read_some_rows(path: str, most: int) -> dict[str, NDArray[Any]]:
    """Evenly spaced rows of the embedding and the labels."""
    with hdf5.reading(path) as file:
        stored = [name for name in ("embedding", "labels") if name in file]
        return {name: file[name][:: len(file[name]) // most + 1] for name in stored}


def read_model(path: str, per_row: bool = False) -> Contents:
    contents = read_result(path, per_row)
    if contents.command in HOLD_NO_MODEL:
        raise InputError(f"{path} is a result of `{contents.command}`, which holds no model")
    return contents


def read_centroids(path: str) -> Floats:
    """From an earlier result, or any file of rows."""
    if not os.path.isfile(split_name(path)[0]):
        raise InputError(f"init must be kmeans++, random or a file, and there is no file {path}")
    if os.path.isfile(path) and h5py.is_hdf5(path):
        stored = read_model(path)
        if "centroids" not in stored.datasets:
            raise InputError(f"{path} is a result of `{stored.command}`, which holds no codebook")
        return stored.datasets["centroids"]
    table = Table.named(path)
    if table.n_rows * table.width > MAX_CODEBOOK:
        raise InputError(
            f"{path} has {table.n_rows * table.width:,} values, and the limit for K x D is {MAX_CODEBOOK:,}"
        )
    return as_centroids(as_dense(table.rows(range(table.n_rows))), path)


def as_centroids(values: Any, name: str) -> Floats:
    values = np.asarray(values)
    if values.ndim != 2 or not values.size or values.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be a matrix of numbers, one centroid per row, "
            f"not {values.dtype} of shape {values.shape}"
        )
    centroids = np.array(values, float, order="C")
    refuse_unusable(centroids, name)
    return centroids


def make_folder(folder: str) -> None:
    with explaining(folder):
        os.makedirs(folder, exist_ok=True)


def draft_path(path: str) -> str:
    """A new name beside the real file, so that renaming is atomic."""
    folder, name = os.path.split(os.path.realpath(path))
    return os.path.join(folder, f".{name[:100]}.{secrets.token_hex(4)}.part")


def refuse_overwriting(path: str, inputs: Iterable[str]) -> None:
    if os.path.exists(path) and any(
        os.path.exists(i) and os.path.samefile(path, i) for i in inputs
    ):
        raise InputError(f"cannot write {path}: it is an input, and would be overwritten")


def refuse_as_output(path: str, inputs: Iterable[str]) -> None:
    """Find out before the long work whether the result can be written."""
    if os.path.exists(path):
        if not os.path.isfile(path):
            raise InputError(f"cannot write {path}: it is a folder or a device")
        refuse_overwriting(path, inputs)
        if not os.access(path, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
    if not os.path.basename(path):
        raise InputError(f"cannot write {path!r}: it names no file")
    with explaining(path):
        draft = draft_path(path)
        open(draft, "x").close()
        os.remove(draft)


def refuse_beyond_disk(path: str, n_bytes: float) -> None:
    if n_bytes > (free := shutil.disk_usage(os.path.dirname(os.path.realpath(path))).free):
        raise InputError(
            f"cannot write {path}: it needs {in_words(n_bytes)}, and the disk has {in_words(free)}"
        )


@contextlib.contextmanager
def explaining(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"cannot write {path}: {cause}") from error


@contextlib.contextmanager
def replacing(path: str, draft: str | None = None) -> Iterator[str]:
    """A draft's name. The draft takes the place of `path` only if the block ends well."""
    draft = draft or draft_path(path)
    try:
        with explaining(path):
            yield draft
            with open(draft, "rb+") as written:
                os.fsync(written.fileno())
            os.replace(draft, os.path.realpath(path))
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)


@contextlib.contextmanager
def creating(draft: str, mode: str = "w", **options: Any) -> Iterator[h5py.File]:
    # Through a Python file, a full disk is one plain OSError, where HDF5's own driver fails again
    # at every attempt to close.
    with open(draft, mode[0] + "b+") as raw, h5py.File(raw, mode, **options) as file:
        yield file


def save(path: str, contents: Contents) -> None:
    refuse_as_output(path, [])
    with replacing(path) as draft, creating(draft) as file:
        contents.write_to(file)
        contents.seal(file)
