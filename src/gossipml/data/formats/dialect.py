"""How a text table is written, judged from its first lines: separator, title, header, decimal mark."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from gossipml.data import lines
from gossipml.data.formats.cells import decimal_of, kinds_of, number_in
from gossipml.data.formats.features import EMPTY, NUMBERS, Column
from gossipml.data.formats.headings import MOST_HEADINGS, headings_in, names_in_comment
from gossipml.errors import InputError

SEPARATORS = "\t", ";", ",", "|", " "
COMMENT = r"[ \t]*[#%]+(?![^\s#%])"  # with a blank after it, since a row may start with #12 or #N/A
_COMMENT = re.compile(COMMENT)
SAMPLE_LINES, MOST_COMMENTS = 220, 100_000
_NUMBERS = re.compile(r" *[-+]?\d[\d.eE+-]*( +[-+]?\d[\d.eE+-]*)+ *")


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def separator_of(sample: list[str]) -> str:
    """The first that most of the later lines have, outside quotes."""
    text = "".join(line for line in sample if not is_comment(line))
    unquoted = re.sub(r'"[^"]{0,2000}"', "_", text)
    filled = [line.strip(" ") for line in unquoted.splitlines() if line.strip()]
    late = filled[len(filled) // 2 :]
    found = next((s for s in SEPARATORS if 2 * sum(s in line for line in late) > len(late)), " ")
    cells = (
        [cell for line in filled[-50:] for cell in line.split("\t")[:50]] if found == "\t" else []
    )
    mixes_blanks = any(_NUMBERS.fullmatch(cell) and number_in(cell, ".") is None for cell in cells)
    return " " if mixes_blanks else found


@dataclass(frozen=True)
class Dialect:
    separator: str  # a space stands for any run of blanks
    decimal: str
    start: int  # the offset of the first row
    columns: list[Column]
    warnings: list[str]


def _records(raw: list[bytes], separator: str) -> list[tuple[int, list[str]]]:
    """Each that is not empty, with its offset. A comment's first field keeps its mark."""
    text = [line.decode("utf-8-sig", "replace") for line in raw]
    if separator == " ":
        text = [line.replace("\t", " ").strip() + "\n" for line in text]
    reader = csv.reader(
        (line.replace('"', "") if is_comment(line) else line for line in text),
        delimiter=separator,
        skipinitialspace=True,
    )
    offsets, found, n_read = np.cumsum([0, *map(len, raw)]).tolist(), [], 0
    for fields in reader:
        if any(fields := [field.strip() for field in fields]):
            found.append((offsets[n_read], fields))
        n_read = reader.line_num
    return found


def _first_lines(path: str) -> list[bytes]:
    """Any comments at the top, and then a sample."""
    comments: list[bytes] = []
    sample: list[bytes] = []
    for block in lines.blocks_of(path):
        for line in block.splitlines(keepends=True):
            (sample if sample or line.strip()[:1] not in b"#%" else comments).append(line)
            if len(sample) == SAMPLE_LINES or len(comments) > MOST_COMMENTS:
                return comments + sample
        if len(sample) > 4 and sum(map(len, sample)) > 2**21:
            break
    return comments + sample


def dialect_of(path: str, header: str = "auto") -> Dialect:
    raw = _first_lines(path)
    separator = separator_of([line.decode(errors="replace") for line in raw])
    try:
        records = _records(raw, separator)
    except csv.Error as error:
        raise InputError(f"{path} is no table: {error}") from error
    rows = [(offset, fields) for offset, fields in records if not is_comment(fields[0])]
    if not rows:
        raise InputError(f"{path} holds no rows")
    late = [fields for _, fields in rows[min(len(rows) // 2, MOST_HEADINGS) :]]
    width = Counter(map(len, reversed(late))).most_common(1)[0][0]
    most_rows = max(20, 20_000 // width)
    kinds = kinds_of([fields for fields in late if len(fields) == width][:most_rows], width)
    lined_up = [_without_spare_ends(fields, kinds) for _, fields in rows]
    n_headings, names, warnings = headings_in(lined_up, kinds, header, path)
    start, body = (
        rows[n_headings][0],
        [fields for fields in lined_up[n_headings:] if len(fields) == width][:most_rows],
    )
    comments = [fields for offset, fields in records if offset < start and is_comment(fields[0])]
    if comments and not names and header != "no":
        names = names_in_comment(comments[-1], width)
    kinds = kinds_of(body, width)
    decimal = decimal_of(
        [row[at] for row in body for at in range(width) if kinds[at] == NUMBERS], separator, path
    )

    def column(at: int) -> Column:
        sample = np.array(
            [number_in(row[at], decimal) for row in body] if kinds[at] == NUMBERS else [], float
        )
        return Column(
            names[at] if names else None, kinds[at], np.where(np.isinf(sample), np.nan, sample)
        )

    return Dialect(separator, decimal, start, list(map(column, range(width))), warnings)


def _without_spare_ends(fields: list[str], kinds: list[str]) -> list[str]:
    """A line may end in more or fewer separators than the others."""
    if any(fields[len(kinds) :]) or set(kinds[len(fields) :]) - {EMPTY}:
        return fields
    return fields[: len(kinds)] + [""] * (len(kinds) - len(fields))
