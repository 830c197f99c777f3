"""From any format that is read to HDF5, .npy, CSV or TSV, a piece at a time."""

import csv
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np

from gossipml.arrays import Matrix, Rows, as_dense, slices
from gossipml.data import results
from gossipml.data.table import Table
from gossipml.errors import InputError
from gossipml.network.memory import spare_bytes
from gossipml.runs.reading import Sources

CHUNK_BYTES = 2**20
MOST_DENSE_COLUMNS = 2**16
SUFFIXES = ".h5", ".hdf5", ".npy", ".csv", ".tsv"


@dataclass(frozen=True)
class Stream:
    """A table's first rows, with any NaN that marks a lost row."""

    table: Table
    n_rows: int
    most_bytes: float

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n_rows,) if self.table.parts[0].is_vector else (self.n_rows, self.table.width)

    def blocks(self) -> Iterator[Matrix]:
        for block in self.table.blocks(
            range(self.n_rows), most_bytes=self.most_bytes, checked=False
        ):
            if self.table.dtype == object:
                block = np.array(
                    [
                        cell.decode(errors="replace") if isinstance(cell, bytes) else cell
                        for cell in block.flat
                    ],
                    str,
                )
            yield block if self.table.sparse else block.reshape(-1, *self.shape[1:])

    def dense_blocks(self) -> Iterator[Rows]:
        if self.table.sparse and self.table.width > MOST_DENSE_COLUMNS:
            raise InputError(
                f"{self.table} is sparse, and too wide to write out its zeros: convert it to .h5"
            )
        for block in self.blocks():
            for part in slices(block.shape[0], CHUNK_BYTES // 8 // self.table.width + 1):
                yield as_dense(block[part])

    def dtype(self, as_stored: bool) -> np.dtype[Any]:
        if self.table.dtype != object:
            return self.table.dtype
        kinds = [
            results.stored_type(block) if as_stored else block.dtype for block in self.blocks()
        ]
        return max(kinds, key=lambda kind: kind.itemsize, default=np.dtype("S1"))


def _write_dense(file: h5py.File, name: str, stream: Stream) -> None:
    """In chunks of whole rows. Allocated at once, they lie in order, and so can be streamed in place."""
    kind, early, at = stream.dtype(as_stored=True), h5py.h5p.create(h5py.h5p.DATASET_CREATE), 0
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    length = min(stream.n_rows, max(1, CHUNK_BYTES // (stream.table.width * kind.itemsize)))
    chunks = (length, *stream.shape[1:]) if length else None
    dataset = file.create_dataset(
        name, stream.shape, kind, chunks=chunks, dcpl=early, fill_time="never"
    )
    for block in stream.blocks():
        dataset[at : at + len(block)] = results.storable(block)
        at += len(block)


def _write_sparse(file: h5py.File, name: str, stream: Stream) -> None:
    group = file.create_group(name)
    group.attrs.update(
        {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": stream.shape}
    )
    kinds = {"data": stream.table.dtype, "indices": np.int32, "indptr": np.int64}
    data, indices, starts = (
        group.create_dataset(
            part, (int(part == "indptr"),), kind, maxshape=(None,), chunks=(2**14,)
        )
        for part, kind in kinds.items()
    )
    for block in stream.blocks():
        ends = block.indptr[1:].astype(np.int64) + len(data)
        for dataset, values in (data, block.data), (indices, block.indices), (starts, ends):
            dataset.resize((len(dataset) + len(values),))
            dataset[len(dataset) - len(values) :] = values


def _write_npy(path: str, stream: Stream) -> None:
    kind = stream.dtype(as_stored=False)
    with open(path, "wb") as file:
        header = {
            "descr": np.lib.format.dtype_to_descr(kind),
            "fortran_order": False,
            "shape": stream.shape,
        }
        np.lib.format.write_array_header_1_0(file, header)
        for block in stream.dense_blocks():
            file.write(block.astype(kind, copy=False).tobytes())


def _as_text(cell: Any) -> Any:
    """A spreadsheet would take text with such a start for a formula."""
    return (
        "'" + cell
        if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        else cell
    )


def _write_text(path: str, streams: dict[str, Stream], separator: str) -> None:
    def records(stream: Stream) -> Iterator[list[Any]]:
        for block in stream.dense_blocks():
            rows = block.reshape(len(block), -1)
            yield from (
                ([*map(_as_text, row)] for row in rows.tolist())
                if rows.dtype.kind == "U"
                else rows.tolist()
            )

    names: list[str] = []
    for role, stream in streams.items():
        first = stream.table.parts[0]
        own = first.schema.get("columns", [])
        if first.is_vector:
            own = [first.name.rpartition("/")[2] or role]
        names += (
            own if len(own) == first.width and all(own) else [f"x{at}" for at in range(first.width)]
        )
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        writer.writerow(map(_as_text, names))
        writer.writerows(
            itertools.chain(*cells) for cells in zip(*map(records, streams.values()), strict=True)
        )


def convert(sources: Sources, output: str) -> dict[str, Any]:
    suffix = os.path.splitext(output)[1].lower()
    if suffix not in SUFFIXES:
        raise InputError(f"cannot write {output}: its name must end in {', '.join(SUFFIXES)}")
    if sources.labels and suffix == ".npy":
        raise InputError("a .npy holds one array: convert the labels by themselves, or write .h5")
    name, wanted = sources.wanted()["data"]
    table = Table.named(name, replace(wanted, ndim=0, labels=True))
    tables = {"X": table}
    if sources.labels:
        tables["y"] = sources.tables()["labels"]
    elif table.numbering and suffix != ".npy":  # svmlight's labels go along
        tables["y"] = Table.of_labels(name)
    results.refuse_as_output(output, [path for each in tables.values() for path in each.files])
    n_rows = min(table.n_rows, sources.choice.first_rows or table.n_rows)
    most_bytes = max(spare_bytes(1, sources.choice.memory) / 2, 2**24)
    streams = {role: Stream(each, n_rows, most_bytes) for role, each in tables.items()}
    results.refuse_beyond_disk(output, n_rows * table.row_bytes)
    with results.replacing(output) as draft:
        if suffix == ".npy":
            _write_npy(draft, streams["X"])
        elif suffix in (".csv", ".tsv"):
            _write_text(draft, streams, "," if suffix == ".csv" else "\t")
        else:
            with results.creating(draft, libver=("v110", "v110")) as file:
                for role, stream in streams.items():
                    (_write_sparse if stream.table.sparse else _write_dense)(file, role, stream)
    summary = {
        "n_rows": n_rows,
        "n_columns": table.width,
        "sparse": table.sparse,
        "files": [output],
    }
    return summary | {"warnings": table.parts[0].warnings}
