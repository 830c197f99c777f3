"""Which columns of a table are its features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.data.stored import Wanted, listed
from gossipml.errors import InputError

NUMBERS, LISTS, TEXT, EMPTY = "numbers", "lists", "text", "empty"
FEWEST_TO_COUNT, FEWEST_TO_DIFFER = 5, 20
_DATE = re.compile(r"(.*[\W_])?(date|datetime|timestamp)", re.IGNORECASE)
_ID = re.compile(
    r"(?i:|#|unnamed: ?\d+|__index_level_\d+__|idx|key|row|rownames?|nr\.?|no\.|uid|uuid|guid|pk"
    r"|(.*[\W_])?(id|identifier)|id[\W_].*|(row[\W_]?)?index|(row|record|serial|line)[\W_]?(no\.?|num|number)"
    r"|(user|item|customer|row|record|sample|patient|product|order|passenger|movie|doc)id)|.*[a-z](Id|ID)"
)


@dataclass(frozen=True)
class Column:
    name: str | None  # None without a header
    kind: str
    sample: Any = ()  # its first numbers


def title_of(columns: Sequence[Column], place: int) -> str:
    return repr(name) if (name := columns[place].name) else f"column {place}"


def _listing(columns: Sequence[Column]) -> str:
    if columns[0].name is None:
        return f"It has no header, and the columns 0 to {len(columns) - 1}"
    return "It has: " + listed(title_of(columns, place) for place in range(len(columns)))


def places_of(word: str, columns: Sequence[Column], path: str) -> list[int]:
    """By name, in any case if need be; or by number from 0, from the end (-1) or as a range (2-5)."""
    for plain in str.strip, lambda name: name.strip().casefold():
        found = [
            place
            for place, column in enumerate(columns)
            if column.name and plain(column.name) == plain(word)
        ]
        if len(found) > 1:
            raise InputError(
                f"{path} has {len(found)} columns named {word!r}; choose by number: {found}"
            )
        if found:
            return found
    if match := re.fullmatch(r"\s*(-?\d{1,9})(?:-(\d{1,9}))?\s*", word):
        first, last = int(match[1]), int(match[2] or match[1])
        if -len(columns) <= first <= last < len(columns):
            return [place % len(columns) for place in range(first, last + 1)]
    raise InputError(f"{path} has no column {word!r}. {_listing(columns)}")


def _named(words: str | None, columns: Sequence[Column], path: str) -> list[int]:
    if words == "all" and all(column.name != words for column in columns):
        return [place for place, column in enumerate(columns) if column.kind in (NUMBERS, LISTS)]
    if words and any(column.name == words for column in columns):  # a name may hold commas
        return places_of(words, columns, path)
    return [
        place
        for word in (words or "").split(",")
        if word
        for place in places_of(word, columns, path)
    ]


def one_column(columns: Sequence[Column], name: str, path: str) -> int:
    filled = [place for place, column in enumerate(columns) if column.kind != EMPTY or column.name]
    unnumbered = [place for place in filled if not _has_id_name(columns[place])]
    found = places_of(name[1:], columns, path) if name else unnumbered or filled
    if len(found) != 1:
        raise InputError(
            f"{path} has several columns; name one as {path}:/NAME. {_listing(columns)}"
        )
    return found[0]


def _has_id_name(column: Column) -> bool:
    return column.name is not None and bool(_ID.fullmatch(column.name))


def _counts(column: Column) -> bool:
    return (
        len(column.sample) >= FEWEST_TO_COUNT
        and column.sample[0] % 1 == 0
        and bool((np.diff(column.sample) == 1).all())
    )


def _all_differ(column: Column) -> bool:
    sample = np.asarray(column.sample)
    return len(np.unique(sample)) == len(sample) >= FEWEST_TO_DIFFER and not (sample % 1).any()


def _by_default(
    columns: Sequence[Column], left: list[int], path: str
) -> tuple[list[int], list[str]]:
    """The numbers, less ids. Where rows have a vector, such as an embedding, that alone."""
    reasons, has_lists = {}, any(columns[place].kind == LISTS for place in left)
    for place in left:
        column = columns[place]
        if column.kind in (TEXT, EMPTY):
            reasons[place] = column.kind
        elif column.kind != LISTS and (_has_id_name(column) or (column.name and _counts(column))):
            reasons[place] = "an id"
        elif has_lists and column.kind != LISTS:
            reasons[place] = "beside a vector"
        elif _counts(column):
            raise InputError(
                f"column {place} of {path} counts the rows, so it may be an id: leave it out with "
                f"--drop {place}, or keep it with --columns all"
            )
    kept = [place for place in left if place not in reasons]
    left_out = listed(f"{title_of(columns, place)} ({why})" for place, why in reasons.items())
    warnings = [f"left out of {path}: {left_out}; --columns or --drop chooses"] * bool(reasons)
    if [place for place in kept if _all_differ(columns[place])] == kept[:1] != kept:
        warnings.append(
            f"{title_of(columns, kept[0])} of {path} is a feature, but may be an id; see --drop"
        )
    for place in [place for place in kept if _DATE.fullmatch(columns[place].name or "")][:1]:
        warnings.append(
            f"{title_of(columns, place)} of {path} is a feature, but may be a date; see --drop"
        )
    return kept, warnings


def _as_in_training(
    columns: Sequence[Column], schema: dict[str, Any], path: str
) -> list[int] | None:
    names = schema.get("columns", [])
    if names and all(names) and columns[0].name is not None and len(set(names)) == len(names):
        places = {column.name: place for place, column in enumerate(columns)}
        return [
            places[name] if name in places else places_of(name, columns, path)[0] for name in names
        ]
    return schema["places"] if schema.get("n_columns") == len(columns) else None


def choose(
    columns: Sequence[Column], wanted: Wanted, path: str
) -> tuple[list[int], dict[str, Any]]:
    """The features' places; and the `schema` and `warnings` of the table."""
    choice, warnings = wanted.choice, list[str]()
    apart = {one_column(columns, name, path) for name in wanted.apart}
    apart |= set(_named(choice.drop, columns, path))
    if choice.columns:
        places = [place for place in _named(choice.columns, columns, path) if place not in apart]
    elif not choice.drop and (known := _as_in_training(columns, wanted.schema, path)):
        places = known
    else:
        left = [
            at
            for at, column in enumerate(columns)
            if at not in apart and (column.kind != EMPTY or column.name)
        ]
        places, warnings = _by_default(columns, left, path)
    if not places:
        raise InputError(
            f"{path} has no column of numbers, other than ids and labels. {_listing(columns)}"
        )
    for place in places:
        if columns[place].kind == TEXT:
            raise InputError(f"{title_of(columns, place)} of {path} holds text, not numbers")
    names = [columns[place].name for place in places] if columns[0].name is not None else []
    return places, {
        "schema": {"columns": names, "places": places, "n_columns": len(columns)},
        "warnings": warnings,
    }


def bad_cell(path: str, what: str, row: int, place: int, name: str | None) -> InputError:
    return InputError(
        f"{path} has {what} at row {row}, column {place}"
        + f" {name!r}" * bool(name)
        + " (counting from 0, after any header)"
    )
