"""From the labels that users have to class numbers, the same on every node."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gossipml.algorithms.names import places_of, union
from gossipml.arrays import Held, Integers, Rows, pieces
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.partition import MAX_CLASSES
from gossipml.room import UNLIMITED, Room


def as_labels(values: Rows, name: str, numbers: Sequence[int] | Integers) -> Rows:
    """Whole numbers or text, with none missing. `numbers` name the rows in a message."""
    if values.dtype.kind in "OT":
        entries = values.tolist()
        missing = np.array(
            [not isinstance(x, str | bytes | int) and not _is_number(x) for x in entries], bool
        )
        _refuse_missing(missing, name, numbers)
        if len({isinstance(x, str | bytes) for x in entries}) > 1:
            raise InputError(f"{name} mixes text and numbers")
        values = np.array(entries)
    if values.dtype.kind == "S":
        values = np.char.decode(values, errors="replace")
    if values.dtype.kind not in "biufU":
        raise InputError(f"{name} holds {values.dtype}; labels must be whole numbers or text")
    if values.dtype.kind == "U":
        _refuse_missing(np.char.strip(values) == "", name, numbers)
    if values.dtype.kind == "f":
        _refuse_missing(~np.isfinite(values), name, numbers)
        for row in np.flatnonzero(values % 1)[:1]:
            raise InputError(
                f"Unknown label type: {name} is continuous ({values[row]:g} at row {numbers[row]}), "
                "but labels must be whole numbers or text"
            )
    return values


def _is_number(value: Any) -> bool:
    return isinstance(value, float | np.number | np.bool_) and not np.isnan(value)


def _refuse_missing(missing: Rows, name: str, numbers: Sequence[int] | Integers) -> None:
    for row in np.flatnonzero(missing)[:1]:
        raise InputError(
            f"{name} has a missing label (NaN, infinity, None or empty) at row {numbers[row]} "
            "(counting from 0)"
        )


def distinct(labels: Held) -> Rows:
    """Those of this node; it stops looking once they are too many."""
    found = labels[:0]
    for part in pieces(labels):
        if len(found := np.union1d(found, np.unique(labels[part]))) > MAX_CLASSES:
            break
    return found


async def all_classes(gossip: Gossip, labels: Held) -> Rows:
    classes = await union(gossip, distinct(labels), "labels", MAX_CLASSES)
    if len(labels) and (labels.dtype.kind == "U") != (classes.dtype.kind == "U"):
        raise InputError("the labels are text on some ranks and numbers on others")
    if len(classes) < 2:
        raise InputError(
            f"the labels have only one class, {classes[0].item()!r}; learning needs two or more"
        )
    return classes


def class_numbers(labels: Held, classes: Rows, room: Room = UNLIMITED) -> Held:
    numbers = room.empty(len(labels), np.int32)
    for part in pieces(labels):
        numbers[part] = places_of(labels[part], classes)
    return numbers


async def label_skew(gossip: Gossip, numbers: Held, n_classes: int, n_rows: int) -> float:
    """The share of rows that would need another label for all nodes to have the same mix."""
    counts = np.zeros(n_classes)
    for part in pieces(numbers):
        counts += np.bincount(numbers[part], minlength=n_classes)
    fair = await gossip.exact_total(counts) * (len(numbers) / n_rows)
    return float((await gossip.exact_total(abs(counts - fair).sum(keepdims=True)))[0] / 2 / n_rows)
