"""Text files: documents a line each, and records of two names and a number."""

import array
import contextlib
import csv
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gossipml.arrays import Floats, Integers, Rows
from gossipml.data import lines as text_blocks
from gossipml.data.formats import explaining
from gossipml.data.formats.dialect import SAMPLE_LINES, separator_of
from gossipml.data.formats.headings import MOST_HEADINGS
from gossipml.errors import InputError
from gossipml.shard import MAX_MAGNITUDE

LONGEST_NAMES = 400  # of a record; all names are stored at the length of the longest
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,17})(\.0*)?")
_NO_VALUE = re.compile(r"|id|type|label|.*(time|date).*")
_ROLES = (
    re.compile(r"(user|customer|source|src|from|node_?[1a]|id_?1)(\W?|_)(id|node)?(:\w+)?"),
    re.compile(r"(item|movie|product|book|target|dst|to|node_?[2b]|id_?2)(\W?|_)(id|node)?(:\w+)?"),
    re.compile(r"(rating|score|stars|weight|value|affinity)s?(:\w+)?"),
)


@contextlib.contextmanager
def _decoding(path: str) -> Iterator[None]:
    with explaining(path):
        try:
            yield
        except UnicodeError as error:
            raise InputError(
                f"{path} is in no format that can be read; text must be UTF-8"
            ) from error


def lines_of(path: str) -> Iterator[str]:
    with _decoding(path), text_blocks.opened(path, "rt", encoding="utf-8-sig") as file:
        for line in file:
            if "\0" in line:
                raise UnicodeError
            yield line


def index_of(path: str) -> text_blocks.Index:
    index = [(0, 0)]
    with _decoding(path):
        for block in text_blocks.blocks_of(path):
            index.append(
                (
                    index[-1][0] + len(block),
                    index[-1][1] + text_blocks.with_newlines(block).count(b"\n"),
                )
            )
    return index


def lines_at(
    paths: list[str], indexes: list[text_blocks.Index], numbers: Integers
) -> Iterator[str]:
    """Those of the files' lines, counted through. The numbers ascend."""
    for path, index in zip(paths, indexes, strict=True):
        own, numbers = (
            numbers[numbers < index[-1][1]],
            numbers[numbers >= index[-1][1]] - index[-1][1],
        )
        with _decoding(path):
            for block, held, _ in (
                text_blocks.blocks_with(path, index, range(own[0], own[-1] + 1)) if len(own) else ()
            ):
                found = text_blocks.with_newlines(block).decode("utf-8-sig").split("\n")
                wanted = own[slice(*np.searchsorted(own, [held.start, held.stop]))] - held.start
                yield from (found[place] for place in wanted.tolist())


@dataclass(frozen=True)
class Records:
    """Record i links row_names[rows[i]] to column_names[columns[i]]. A value that is not given is NaN."""

    row_names: Rows
    column_names: Rows
    rows: Integers
    columns: Integers
    values: Floats

    @classmethod
    def of(cls, rows: Rows, columns: Rows, values: Floats) -> "Records":
        (row_names, rows), (column_names, columns) = (
            np.unique(as_names(names), return_inverse=True) for names in (rows, columns)
        )
        return cls(row_names, column_names, rows, columns, values)


def as_names(names: Rows) -> Rows:
    """Whole numbers if all are, so that 10 sorts after 2; or else text."""
    if names.dtype.kind in "biu" or not len(names):
        return names.astype(np.int64)
    if names.dtype.kind == "f":
        if not ((names % 1 == 0) & (abs(names) < 2**53)).all():
            raise InputError("names of users, items and vertices must be whole numbers or text")
        return names.astype(np.int64)
    names = names.astype(str)
    if all(map(_WHOLE.fullmatch, names.tolist())):
        return np.array([int(name.partition(".")[0]) for name in names.tolist()])
    return names


def _number(field: str) -> float | None:
    """A comma can be here only if it does not separate fields, so it is a decimal one."""
    try:
        return float(
            field if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", field) else field.replace(",", ".")
        )
    except ValueError:
        return None


def _fields(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each line that is not empty or a comment, by its number."""
    tidy = str.strip if separator == " " else str
    # Unlike a table's, these comments need no blank after their mark.
    cleaned = ("" if line.lstrip().startswith(("#", "%")) else tidy(line) for line in lines)
    reader = csv.reader(cleaned, delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(fields := [field.strip() for field in row]):
            yield reader.line_num, fields


def _tabbed(lines: Iterable[str]) -> Iterator[str]:
    """MovieLens separates by `::`."""
    return (line.replace("::", "\t") for line in lines)


def names_a_record(fields: list[str]) -> list[int] | None:
    """If this is a heading with the usual names: where the two names and the value are."""
    first, second, value = (
        next((at for at, field in enumerate(fields) if role.fullmatch(field.lower())), -1)
        for role in _ROLES
    )
    if len(fields) == 2 and value >= 0 and max(first, second) >= 0:
        raise InputError(f"the heading {', '.join(fields)!r} lacks a column")
    if min(first, second) < 0:
        return None
    later = range(max(first, second) + 1, len(fields))
    unnamed = next((at for at in later if not _NO_VALUE.fullmatch(fields[at].lower())), len(fields))
    return [first, second, value if value >= 0 else unnamed]


def _layout(rows: list[tuple[int, list[str]]], separator: str) -> tuple[int, list[int]]:
    """From the first rows: the number of the first record's line, and the columns that hold a record."""
    for number, fields in rows[:MOST_HEADINGS]:
        if columns := names_a_record(fields):
            return number + 1, columns

    def has_number(fields: list[str]) -> bool:
        return any(_number(field) is not None for field in fields)

    late = [fields for _, fields in rows[len(rows) // 2 :]]
    numeric = 2 * sum(has_number(fields[:4]) for fields in late) > len(late)
    columns = [0, 1, 2]
    for number, fields in rows[:MOST_HEADINGS]:
        is_sentence = separator == " " and len(fields) > len(late[-1])  # which may hold a year
        has_a_pair = sum(map(bool, fields)) >= 2
        if has_number(fields[: 2 if is_sentence else 3]) or (has_a_pair and not numeric):
            return number, columns
        has_index = not fields[0] and len(fields) > 2  # as pandas writes a table
        columns = [1, 2, 3] if has_index else [0, 1, 2]
    return 1, columns


def read_records(paths: list[str], form: str, needs_value: bool) -> Records:
    """Further columns, comments and a heading are passed over. `form` shows a line in a message."""
    numbers: tuple[dict[str, int], ...] = {}, {}
    rows, columns, values = array.array("q"), array.array("q"), array.array("d")
    for path in paths:
        number = 0
        try:
            sample = list(itertools.islice(_tabbed(lines_of(path)), SAMPLE_LINES))
            separator = separator_of(sample)
            first, places = _layout(list(_fields(sample, separator)), separator)
            (at_row, at_column, at_value), padding = places, [""] * (max(places) + 1)
            for number, fields in _fields(_tabbed(lines_of(path)), separator):
                if number < first:
                    continue
                fields += padding
                row, column, text = fields[at_row], fields[at_column], fields[at_value]
                value = math.nan if text in ("", "{}") and not needs_value else _value(text)
                if value is None or not (row and column) or len(row + column) > LONGEST_NAMES:
                    raise InputError(
                        f"{path}, line {number}: {_fault(fields, places, separator, form)}"
                    )
                rows.append(numbers[0].setdefault(row, len(numbers[0])))
                columns.append(numbers[1].setdefault(column, len(numbers[1])))
                values.append(value)
        except csv.Error as error:
            raise InputError(f"{path}, after line {number}: {error}") from error
    spellings: dict[str, str] = {}  # an accent may be typed in two ways; the first stands for both
    named = (
        [spellings.setdefault(unicodedata.normalize("NFC", name), name) for name in seen]
        for seen in numbers
    )
    (row_names, row_places), (column_names, column_places) = (
        np.unique(as_names(np.array(names, str)), return_inverse=True) for names in named
    )
    return Records(
        row_names, column_names, row_places[rows], column_places[columns], np.array(values)
    )


def _fault(fields: list[str], places: list[int], separator: str, form: str) -> str:
    line = separator.join(fields).rstrip(separator)[:60]
    empty = [f"; column {at} (counting from 0) is empty" for at in places if not fields[at]]
    return f"{line!r} is not `{form}`" + "".join(empty[:1])


def _value(text: str) -> float | None:
    try:
        value: float | None = float(text)
    except ValueError:
        value = _number(text)
    return value if value is not None and abs(value) <= MAX_MAGNITUDE else None
