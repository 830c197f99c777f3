"""Parquet, read by pyarrow. A rank reads only the row groups that hold its rows."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as arrow
import pyarrow.parquet

from gossipml import arrays
from gossipml.arrays import Rows
from gossipml.data.formats import features
from gossipml.data.formats.features import LISTS, NUMBERS, TEXT, Column
from gossipml.data.stored import Stored, Wanted, form_of
from gossipml.errors import InputError

SAMPLE_ROWS = 200


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    try:
        with open(path, "rb") as raw:
            yield pyarrow.parquet.ParquetFile(raw, buffer_size=2**16, pre_buffer=False)
    except arrow.ArrowException as error:
        raise ValueError(error) from error


def _plain(column: Any) -> Any:
    return column.dictionary_decode() if arrow.types.is_dictionary(column.type) else column


def _is_number(kind: Any) -> bool:
    types = arrow.types
    return (
        types.is_integer(kind)
        or types.is_floating(kind)
        or types.is_boolean(kind)
        or types.is_decimal(kind)
    )


def _is_list(kind: Any) -> bool:
    return hasattr(kind, "value_field") and _is_number(kind.value_type)


def _values(column: Any) -> Rows:
    flat = column.flatten() if _is_list(column.type) else column
    if arrow.types.is_decimal(flat.type) or not _is_number(flat.type):
        flat = flat.cast(arrow.float64() if _is_number(flat.type) else arrow.string())
    return flat.to_numpy(zero_copy_only=False)


def _column(name: str, sample: Any) -> Column:
    if _is_number(sample.type):
        return Column(name, NUMBERS, _values(sample).astype(float))
    return Column(name, LISTS if _is_list(sample.type) else TEXT)


def column_names(path: str) -> list[str]:
    with _opened(path) as file:
        return file.schema_arrow.names


def describe(path: str, name: str, wanted: Wanted) -> Stored:
    with _opened(path) as file:
        n_rows, schema = file.metadata.num_rows, file.schema_arrow
        if n_rows != sum(file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)):
            raise InputError(
                f"{path} is damaged: its row groups do not hold the {n_rows:,} rows that it claims"
            )
        first = next(file.iter_batches(SAMPLE_ROWS, use_threads=False), None)
        samples = (
            [_plain(column) for column in first.columns]
            if first
            else [arrow.array([], kind) for kind in schema.types]
        )
        columns = list(map(_column, schema.names, samples))
        if name or wanted.ndim == 1:
            places, found = [features.one_column(columns, name, path)], dict[str, Any]()
        else:
            places, found = features.choose(columns, wanted, path)
        widths = [
            len(samples[at][0].as_py() or ()) if columns[at].kind == LISTS and n_rows else 1
            for at in places
        ]
        kind = np.result_type(*{_values(samples[at].drop_null()).dtype for at in places})
    is_vector = wanted.ndim != 2 and not found and columns[places[0]].kind != LISTS
    form = form_of(
        (n_rows,) if is_vector else (n_rows, sum(widths)),
        kind,
        wanted,
        f"{path}:{name}" if name else path,
    )
    layout = [(at, schema.names[at], width) for at, width in zip(places, widths, strict=True)]
    return Stored("parquet", path, name, **form, **found, layout=layout)


def _block(batch: Any, stored: Stored, first_row: int) -> Rows:
    by_column = (
        np.empty((stored.width, len(batch)), stored.dtype) if len(stored.layout) > 1 else None
    )
    at = 0
    for place, name, width in stored.layout:
        column, faults = _plain(batch.column(name)), {}
        if column.null_count:
            faults["an empty cell"] = column.is_null().to_numpy(zero_copy_only=False)
        elif _is_list(column.type):
            faults[f"a list of other than {width} values"] = (
                column.value_lengths().to_numpy() != width
            )
        for what, rows in faults.items():
            for row in np.flatnonzero(rows)[:1]:
                raise features.bad_cell(stored.path, what, first_row + row, place, name)
        values = _values(column).reshape(len(batch), width)
        if by_column is None:
            return values
        by_column[at : at + width], at = values.T, at + width
    assert by_column is not None
    return by_column.T


def blocks(stored: Stored, rows: range) -> Iterator[Rows]:
    with _opened(stored.path) as file:
        ends = np.cumsum(
            [0, *(file.metadata.row_group(at).num_rows for at in range(file.num_row_groups))]
        )
        groups = np.flatnonzero((ends[:-1] < rows.stop) & (ends[1:] > rows.start)).tolist()
        names = list(dict.fromkeys(name for _, name, _ in stored.layout))
        length = max(arrays.PIECE_BYTES // 8 // stored.width, 256 if len(names) > 1 else 1)
        for group in groups:
            first = int(ends[group])
            for batch in file.iter_batches(length, [group], names, use_threads=False):
                start, stop = max(rows.start, first), min(rows.stop, first + len(batch))
                if start < stop:
                    yield _block(batch.slice(start - first, stop - start), stored, start)
                if (first := first + len(batch)) >= rows.stop:
                    return
