"""How a text table is written, judged from its first lines: separator, title, header, decimal mark."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from gossipml.data import lines
from gossipml.data.formats.features import EMPTY, NUMBERS, TEXT, Column
from gossipml.errors import InputError

SEPARATORS = "\t", ";", ",", "|", " "
SAMPLE_LINES, MOST_HEADINGS, MOST_COMMENTS = 220, 20, 100_000
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "."}
TRUTHS = {"true": 1.0, "false": 0.0}
_NUMBER_LIKE = re.compile(
    r"[-+(\u2212]?[$€£¥]? ?-?(\d[\d.,'\u2019 \xa0\u202f]*|[.,]\d+)([eE][-+]?\d+)? ?[%€$£)]?"
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(_\d{3})+(\.\d*)?")


def number_in(cell: str, decimal: str) -> float | None:
    """As spreadsheets write them too: with thousands marked, a currency, or as true and false."""
    text = cell.strip().replace("\u2212", "-")
    if "_" in text or text.lower() in TRUTHS:
        return TRUTHS.get(text.lower())
    text = re.sub(r"[$€£¥]", "", text).strip()
    marked = re.sub(
        r"[.' \xa0\u202f\u2019]" if decimal == "," else r"[,' \xa0\u202f\u2019]", "_", text
    ).replace(",", ".")
    try:
        return None if "_" in marked and not _GROUPED.fullmatch(marked) else float(marked)
    except ValueError:
        return None


def _kind_of(cell: str) -> str:
    word = cell.strip().lower()
    if word in MISSING:
        return EMPTY
    return (
        NUMBERS
        if _NUMBER_LIKE.fullmatch(word)
        or word in TRUTHS
        or word.lstrip("+-") in ("inf", "infinity")
        else TEXT
    )


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "%"))


def separator_of(sample: list[str]) -> str:
    """The first that most of the later lines have, outside quotes."""
    filled = [
        re.sub(r'"[^"]*"', "_", line).strip(" \r\n")
        for line in sample
        if line.strip() and not is_comment(line)
    ]
    late = filled[len(filled) // 2 :]
    return next((s for s in SEPARATORS if 2 * sum(s in line for line in late) > len(late)), " ")


@dataclass(frozen=True)
class Dialect:
    separator: str  # a space stands for any run of blanks
    decimal: str
    start: int  # the offset of the first row
    columns: list[Column]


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


def _kinds(rows: list[list[str]], width: int) -> list[str]:
    counts = [Counter(map(_kind_of, {row[at] for row in rows})) for at in range(width)]
    return [
        NUMBERS if count[NUMBERS] >= max(count[TEXT], 1) else TEXT if count[TEXT] else EMPTY
        for count in counts
    ]


def _heads(fields: list[str], kinds: list[str], body: list[list[str]], path: str) -> bool:
    """Whether this line is a title or a header, above columns of those kinds."""
    own = [_kind_of(field) for field in fields]
    if len(fields) != len(kinds):
        return (
            own.count(NUMBERS) <= own.count(TEXT)
            or len(fields) < len(kinds) / 2
            or TEXT in own[:1] != kinds[:1]
        )
    if NUMBERS not in kinds:  # a column of labels: its name is not one of them
        return all(field not in {row[at] for row in body} for at, field in enumerate(fields))
    above = [kind for kind, below in zip(own, kinds, strict=True) if below == NUMBERS]
    if above.count(TEXT) >= above.count(NUMBERS) and (
        TEXT in above or len(above) > 1 or EMPTY in own[1:]
    ):
        return True
    # Numbers can be names: pandas' 0, 1, 2, or years.
    places = [at for at, field in enumerate(fields) if field.isdecimal() and len(field) < 10]
    if (
        len(places) != own.count(NUMBERS)
        or not places
        or (np.diff([int(fields[at]) for at in places]) != 1).any()
    ):
        return False
    if TEXT in above or EMPTY in above:
        return len(places) > 1 or fields[places[0]] == "0"
    from_zero, whole = (
        fields[places[0]] == "0",
        all(row[at].lstrip("-").isdecimal() for row in body for at in places),
    )
    if whole and len(places) > (1 if from_zero else 3):
        raise InputError(
            f"the first line of {path}, {' '.join(fields)[:40]!r}, may be names or numbers: add "
            "--header yes or --header no"
        )
    return (
        not whole
        and (from_zero or len(places) > 2)
        and not any(all(row[at].isdecimal() for at in places) for row in body)
    )


def _decimal_of(cells: list[str], separator: str, path: str) -> str:
    """A comma is the decimal mark where it cannot mark thousands."""
    commas = [cell for cell in cells if "," in cell]
    if not commas:
        return "."
    if any(number_in(cell, ".") is None and number_in(cell, ",") is not None for cell in commas):
        return ","
    if separator != "," and not any("." in cell or cell.count(",") > 1 for cell in cells):
        raise InputError(
            f"{path} has {commas[0]!r}, which may be a fraction or thousands: save it with decimal points"
        )
    return "."


def _names(headings: list[list[str]], comments: list[list[str]], width: int) -> list[str] | None:
    """From the fullest heading; R leaves out the name of its row names, and numpy writes a comment."""
    fitting = [
        fields for fields in headings if width - 1 <= len(fields) and not any(fields[width:])
    ]
    fullest = max(fitting, key=lambda fields: sum(map(bool, fields)), default=[])
    if 2 * sum(map(bool, fullest)) >= width and (len(fullest) >= width or width > 2):
        return [""] * (width - len(fullest)) + fullest[:width]
    for fields in comments[-1:]:
        first = fields[0].lstrip("#% ")
        names = [first] * bool(first) + fields[1:]
        return names if len(names) == width else fields if len(fields) == width else None
    return None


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
    late = [fields for fields in late if len(fields) == width][: max(8, 20_000 // width)]
    kinds, n_headings = _kinds(late, width), 0
    for _, fields in rows[: min(MOST_HEADINGS, len(rows) - 1)]:
        is_full = len(fields) == width and (width == 1 or sum(map(bool, fields)) > 1)
        if is_full and header != "auto":
            n_headings += header == "yes"
            break
        if not _heads(
            fields,
            kinds,
            [row for _, row in rows[n_headings + 1 :] if len(row) == width][:50],
            path,
        ):
            break
        n_headings += 1
        if NUMBERS not in kinds and is_full:
            break
    start, body = (
        rows[n_headings][0],
        [fields for _, fields in rows[n_headings:] if len(fields) == width],
    )
    comments = [fields for offset, fields in records if offset < start and is_comment(fields[0])]
    names = (
        None
        if header == "no"
        else _names([fields for _, fields in rows[:n_headings]], comments, width)
    )
    body = body[: max(20, 20_000 // width)]
    kinds = _kinds(body, width)
    decimal = _decimal_of(
        [row[at] for row in body for at in range(width) if kinds[at] == NUMBERS], separator, path
    )

    def column(at: int) -> Column:
        numbers = [number_in(row[at], decimal) for row in body] if kinds[at] == NUMBERS else []
        sample = np.array([math.nan if number is None else number for number in numbers])
        return Column(
            names[at] if names else None, kinds[at], np.where(np.isinf(sample), np.nan, sample)
        )

    return Dialect(separator, decimal, start, list(map(column, range(width))))
