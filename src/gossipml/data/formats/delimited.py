"""CSV, TSV and other text tables, parsed by pyarrow. One rank finds the rows; each parses only its own."""

import contextlib
import csv
import functools
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as arrow
import pyarrow.csv

from gossipml.arrays import Rows
from gossipml.data import lines
from gossipml.data.formats import features
from gossipml.data.formats.cells import MISSING, number_in
from gossipml.data.formats.dialect import COMMENT, Dialect, dialect_of
from gossipml.data.stored import Stored, Wanted, form_of
from gossipml.errors import InputError

_COMMENT_LINE = re.compile(b"\n" + COMMENT.encode() + b"[^\n]*")
_EMPTY_LINE = re.compile(rb'\n[ \t,;|"]*(?=\n)')
_QUOTED = re.compile(rb'(?<![^\n\t,;| ])("[^"]*(?:""[^"]*)*")')
_BLANKS = re.compile(rb" [ \t]+|\t[ \t]*")
_SUMMARY = re.compile(rb'\n"?((?:grand |sub)?totals?|sum|average|mean):?"?[\t,;| ]', re.IGNORECASE)


def _tidied(block: bytes, separator: str) -> bytes:
    """A line for each row, and nothing else. A line end within quotes becomes a space."""
    block = b"\n" + lines.with_newlines(block).removeprefix(b"\xef\xbb\xbf")
    if b"#" in block or b"%" in block:
        block = _COMMENT_LINE.sub(b"", block)
    if b'"' in block:
        parts = _QUOTED.split(block)
        if b"\n" in b"".join(parts[1::2]):
            parts[1::2] = [quoted.replace(b"\n", b" ") for quoted in parts[1::2]]
            block = b"".join(parts)
        if separator != " ":  # or a quote after `, ` would not count as one
            block = re.sub(b"(" + re.escape(separator.encode()) + b') +"', rb'\1"', block)
    if separator == " ":
        block = _BLANKS.sub(b" ", block) if b"  " in block or b"\t" in block else block
        block = block.replace(b"\n ", b"\n").replace(b" \n", b"\n")
    return _EMPTY_LINE.sub(b"", block)[1:]


def _fields(line: bytes, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.decode(errors="replace")], delimiter=separator), [])
    except csv.Error as error:
        raise ValueError(error) from error


@functools.lru_cache(maxsize=2)  # its labels are asked for next
def _scan(path: str, header: str, version: Any) -> tuple[Dialect, lines.Index]:
    dialect = dialect_of(path, header)
    index, last = [(dialect.start, 0)], b""
    for block in lines.blocks_of(
        path, dialect.start, max(lines.BLOCK_BYTES, 2000 * len(dialect.columns))
    ):
        rows = _tidied(block, dialect.separator)
        index.append((index[-1][0] + len(block), index[-1][1] + rows.count(b"\n")))
        last = rows or last
    summaries = list(_SUMMARY.finditer(b"\n" + last))
    if len(summaries) == 1 and last.count(b"\n", summaries[0].start()) == 1:
        raise InputError(
            f"the last row of {path} is a summary ({summaries[0][1].decode()}), not a sample; remove it"
        )
    return dialect, index


@dataclass(frozen=True)
class Layout:
    index: lines.Index
    separator: str
    decimal: str
    n_columns: int
    places: list[int]
    names: list[str | None]


def describe(path: str, name: str, wanted: Wanted) -> Stored:
    dialect, index = _scan(path, wanted.choice.header, lines.version_of(path))
    columns, n_rows, title = dialect.columns, index[-1][1], f"{path}:{name}" if name else path
    if name or wanted.ndim == 1:
        places, found = [features.one_column(columns, name, path)], dict[str, Any]()
        column = columns[places[0]]
        whole = wanted.labels and not np.nan_to_num(np.asarray(column.sample) % 1).any()
        kind = object if column.kind == features.TEXT else np.int64 if whole else float
        form = form_of((n_rows, 1) if wanted.ndim == 2 else (n_rows,), kind, wanted, title)
    else:
        places, found = features.choose(columns, wanted, path)
        found["warnings"] += dialect.warnings
        form = form_of((n_rows, len(places)), float, wanted, title)
    layout = Layout(
        index,
        dialect.separator,
        dialect.decimal,
        len(columns),
        places,
        [columns[at].name for at in places],
    )
    return Stored("delimited", path, name, **form, **found, layout=vars(layout))


def _parsed(text: bytes, layout: Layout, kind: Any) -> Any:
    chosen = [str(place) for place in dict.fromkeys(layout.places)]
    return pyarrow.csv.read_csv(
        io.BytesIO(text),
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=len(text) + 1,
            column_names=list(map(str, range(layout.n_columns))),
        ),
        pyarrow.csv.ParseOptions(delimiter=layout.separator),
        pyarrow.csv.ConvertOptions(
            include_columns=chosen,
            column_types=dict.fromkeys(chosen, kind),
            null_values=[],
            decimal_point=layout.decimal,
        ),
    )


def _cells(text: bytes, layout: Layout, stored: Stored, first_row: int) -> list[list[bytes]]:
    """By column. A row may end in more or fewer empty fields than the others."""
    with contextlib.suppress(arrow.ArrowInvalid):
        if len(table := _parsed(text, layout, arrow.binary())) == text.count(
            b"\n"
        ):  # or a quote is open
            return [table[str(place)].to_pylist() for place in layout.places]
    rows = [_fields(line, layout.separator) for line in text.splitlines()]
    for number, fields in enumerate(rows, first_row):
        if any(map(str.strip, fields[layout.n_columns :])) or (
            len(fields) < layout.n_columns and layout.separator == " "
        ):
            raise InputError(
                f"{stored.path} has {len(fields)} fields in row {number} (counting from 0, after "
                "any header), "
                f"but {layout.n_columns} in the others: {layout.separator.join(fields)[:60]!r}"
            )
    return [
        [fields[place].encode() if place < len(fields) else b"" for fields in rows]
        for place in layout.places
    ]


def _cell_by_cell(text: bytes, layout: Layout, stored: Stored, held: range, wanted: slice) -> Rows:
    """For labels, for numbers that pyarrow does not know, and to find a fault."""
    cells = [column[wanted] for column in _cells(text, layout, stored, held.start)]
    block = np.empty((len(held[wanted]), len(cells)), stored.dtype)

    @functools.cache
    def meaning(cell: bytes) -> tuple[Any, str]:
        word = cell.decode(errors="replace").strip()
        if stored.dtype == "object" and word:
            return word, "text that is not UTF-8" * ("\ufffd" in word)
        number = number_in(word, layout.decimal)
        if number is None or not math.isfinite(number):
            return 0, "an empty cell" if not word else f"{word[:40]!r}, " + (
                "a missing value," if word.lower() in MISSING else "which is no finite number,"
            )
        return number, f"the label {word!r}, which is no whole number," * (
            stored.dtype == "int64" and (number % 1 != 0 or abs(number) > 2**53)
        )

    for number, (row, record) in enumerate(
        zip(held[wanted], zip(*cells, strict=True), strict=True)
    ):
        values, faults = zip(*map(meaning, record), strict=True)
        for at in (at for at, fault in enumerate(faults) if fault):
            raise features.bad_cell(
                stored.path, faults[at], row, layout.places[at], layout.names[at]
            )
        block[number] = values
    return block


def _at_once(text: bytes, layout: Layout, dtype: str) -> Rows | None:
    try:
        table = _parsed(text, layout, arrow.string() if dtype == "object" else arrow.float64())
    except arrow.ArrowInvalid:
        return None
    if dtype == "object":
        coded = table[0].combine_chunks().dictionary_encode()
        names = [name.strip() for name in coded.dictionary.to_pylist()]
        return (
            np.array(names, object)[np.from_dlpack(coded.indices).astype(int), None]
            if all(names)
            else None
        )
    block = np.array(
        [np.from_dlpack(table[str(place)].combine_chunks()) for place in layout.places]
    ).T
    usable = np.isfinite(block).all() and not (
        dtype == "int64" and ((block % 1).any() or abs(block).max() > 2**53)
    )
    return block if usable else None


def blocks(stored: Stored, rows: range) -> Iterator[Rows]:
    layout = Layout(**stored.layout)
    for raw, held, wanted in lines.blocks_with(stored.path, layout.index, rows):
        text = _tidied(raw, layout.separator)
        block = _at_once(text, layout, stored.dtype)
        if text.count(b"\n") != len(held):
            raise InputError(f"{stored.path} has changed while it was read")
        if block is None or len(block) != len(held):
            yield _cell_by_cell(text, layout, stored, held, wanted)
        else:
            yield block[wanted]
