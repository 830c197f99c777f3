"""One numbering for names that each node knows only some of: classes, terms, items."""

from typing import Any

import numpy as np

from gossipml.arrays import Integers, Matrix, Rows
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip

UNKNOWN = -1


async def common_type(gossip: Gossip, names: Rows) -> np.dtype[Any]:
    """A type that holds every node's names: text, if any node's are."""
    kinds = await gossip.collect_json(
        [names.dtype.str] * bool(len(names)), lambda a, b: [*{*a, *b}]
    )
    return np.result_type(*sorted(kinds) or [names.dtype])


async def union(gossip: Gossip, names: Rows, noun: str, limit: int = 2**31 - 1) -> Rows:
    """Every name that any node has, sorted."""

    def checked(found: Any) -> Any:
        if len(found) > limit:
            raise InputError(f"there are over {limit:,} distinct {noun}, which is the limit")
        return found

    kind = await common_type(gossip, names)
    own = checked(np.unique(names.astype(kind)))
    if gossip.size == 1:
        return own
    found = await gossip.collect_json(own.tolist(), lambda a, b: checked([*{*a, *b}]))
    return gossip.node.once(f"all {noun}", lambda: np.sort(np.array(found, kind)))


def places_of(names: Rows, among: Rows) -> Integers:
    """Each name's place, or UNKNOWN. The number 7 and the text "7" are one name."""
    if not len(among):
        return np.full(len(names), UNKNOWN)
    if (names.dtype.kind == "U") != (among.dtype.kind == "U"):
        names, among = names.astype(str), among.astype(str)
    order = np.argsort(among, kind="stable")
    places = order[np.searchsorted(among, names, sorter=order).clip(max=len(among) - 1)]
    return np.where(among[places] == names, places, UNKNOWN)


def renamed_columns(rows: Matrix, names: Rows, among: Rows) -> Matrix:
    """Sparse rows whose columns are `names`, with `among` as their columns. Others are dropped."""
    columns = places_of(names, among)[rows.indices]
    known = columns != UNKNOWN
    starts = np.append(0, known.cumsum())[rows.indptr]
    return type(rows)((rows.data[known], columns[known], starts), (rows.shape[0], len(among)))


async def with_common_columns(
    gossip: Gossip, rows: Matrix, names: Rows, noun: str
) -> tuple[Matrix, Rows]:
    common = await union(gossip, names, noun)
    if not len(common):
        raise InputError(f"the input has no {noun}")
    return renamed_columns(rows, names, common), common
