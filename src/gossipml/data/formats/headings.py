"""Telling the lines above a text table from its rows."""

import numpy as np

from gossipml.data.formats.cells import kind_of
from gossipml.data.formats.features import NUMBERS, TEXT
from gossipml.errors import InputError

MOST_HEADINGS = 20


def _numbers_are_names(
    fields: list[str], body: list[list[str]], among_text: bool, path: str
) -> bool:
    """As pandas' 0, 1, 2 are, or years."""
    places = [at for at, field in enumerate(fields) if kind_of(field) == NUMBERS]
    if not all(fields[at].isdecimal() and len(fields[at]) < 10 for at in places):
        return False
    numbers = [int(fields[at]) for at in places]
    if (np.diff(numbers) != 1).any() or (numbers[0] and len(numbers) < 3 - among_text):
        return False
    if (among_text and not numbers[0]) or not any(
        all(row[at].lstrip("-").isdecimal() for at in places) for row in body
    ):
        return True
    if among_text or len(numbers) > (3 if numbers[0] else 1):
        raise InputError(
            f"the first line of {path}, {' '.join(fields)[:40]!r}, may be names or numbers: add "
            "--header yes or --header no"
        )
    return False


def _is_header(fields: list[str], kinds: list[str], body: list[list[str]], path: str) -> bool:
    if NUMBERS not in kinds:  # a column of labels: its name is not one of them
        return all(field not in {row[at] for row in body} for at, field in enumerate(fields))
    above = [kind_of(field) for field, below in zip(fields, kinds, strict=True) if below == NUMBERS]
    if above.count(TEXT) > above.count(NUMBERS):
        return True
    among_text = TEXT in above or (not fields[0] and len(fields) > 1)
    return NUMBERS in above and _numbers_are_names(fields, body, among_text, path)


def headings_in(
    rows: list[list[str]], kinds: list[str], header: str, path: str
) -> tuple[int, list[str] | None, list[str]]:
    """How many lines lie above the rows; the names, if any; and a warning for a line that may be a row."""
    width, count, names, doubtful = len(kinds), 0, None, []
    for fields in rows[: min(MOST_HEADINGS, len(rows) - 1)]:
        own = list(map(kind_of, fields))
        is_full = len(fields) == width and (
            width == 1 or sum(map(bool, fields)) > 1 or not fields[0]
        )
        if (
            len(fields) == width - 1 > 1
            and set(own) == {TEXT}
            and len(rows[count + 1]) == width
            and not names
        ):
            fields, is_full = ["", *fields], True  # R leaves out the name of its row names
        if names:  # only words above numbers can follow: units, or the names below a row of groups
            words = [
                kind_of(field)
                for field, below in zip(fields, kinds, strict=False)
                if below == NUMBERS
            ]
            if (
                not is_full
                or NUMBERS in words
                or (TEXT not in words and set(fields) - {""} != {"-"})
            ):
                break
            is_fuller = sum(map(bool, fields)) > sum(map(bool, names))
            names, doubtful = (fields, doubtful) if is_fuller else (names, [*doubtful, fields])
        elif is_full:
            body = [row for row in rows[count + 1 : count + 51] if len(row) == width]
            if header == "no" or (header == "auto" and not _is_header(fields, kinds, body, path)):
                doubtful += [
                    title
                    for title in rows[:count]
                    if kinds[0] == TEXT or NUMBERS in map(kind_of, title[1:])
                ]
                break
            names = fields
        elif TEXT not in own:
            break
        count += 1
    return (
        count,
        names,
        [
            f"passed over the line {' '.join(fields).strip()[:40]!r} of {path}"
            for fields in doubtful[:1]
        ],
    )


def names_in_comment(fields: list[str], width: int) -> list[str] | None:
    """numpy writes its header so, and a spreadsheet's first column may be named #."""
    first = fields[0].lstrip("#% ")
    names = [first] * bool(first) + fields[1:]
    return names if len(names) == width else fields if len(fields) == width else None
