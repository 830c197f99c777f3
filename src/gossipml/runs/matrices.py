"""A rank's rows of a matrix, whether it is stored as one or as documents, edges or ratings."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gossipml.algorithms import names
from gossipml.algorithms.decomposition.terms import NO_WORDS, count_terms
from gossipml.arrays import Integers, Matrix, Rows
from gossipml.data import entries
from gossipml.data.formats import explaining
from gossipml.data.formats.dialect import Dialect, dialect_of
from gossipml.data.formats.features import NUMBERS, TEXT
from gossipml.data.table import for_rank, text_paths
from gossipml.data.text import index_of, lines_at, names_a_record
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.partition import deal
from gossipml.runs import reading, start
from gossipml.runs.holding import Holder
from gossipml.runs.supervising import own_block
from gossipml.shard import Shard, as_csr

MOST_FIELDS = 8  # of an edge


@dataclass
class Loaded:
    shard: Shard
    n_rows: int  # of all the data
    files: list[str] = field(default_factory=list)
    row_names: Rows | None = None  # of this rank's
    column_names: Rows | None = None
    n_blank: int = 0  # of this rank's lines: they keep their rows, but count as no documents
    notes: dict[str, Any] = field(default_factory=dict)


# For a job that can stream its rows: the memory that it needs besides.
Needs = Callable[[reading.Input], float]


def _own_name(gossip: Gossip, sources: reading.Sources) -> str:
    return for_rank(sources.data, gossip.node.rank)


async def is_text(
    gossip: Gossip, sources: reading.Sources, is_matrix: Callable[[str, Dialect], bool]
) -> bool:
    """Whether the input is documents or records. `is_matrix` is asked of text that is all numbers."""

    def look() -> bool:
        choice, paths = sources.choice, text_paths(_own_name(gossip, sources))
        if not paths or choice.columns or choice.drop:
            return False
        with explaining(paths[0]):
            try:
                dialect = dialect_of(paths[0], "yes")
            except InputError:
                return True
        if names_a_record([column.name or "" for column in dialect.columns]):
            return True
        kinds = [column.kind for column in dialect.columns]
        return TEXT in kinds[1:] or NUMBERS not in kinds or not is_matrix(paths[0], dialect)

    return await gossip.announce_json(look)


async def _is_parquet_of_records(gossip: Gossip, sources: reading.Sources) -> bool:
    return await gossip.announce_json(
        lambda: bool(entries.record_columns(_own_name(gossip, sources)))
    )


def _has_no_names(dialect: Dialect) -> bool:
    """Records start with two names, which are not fractions. pandas puts its index before them."""
    samples = [column.sample for column in dialect.columns[dialect.columns[0].name == "" :]]
    return any(np.nan_to_num(np.mod(sample, 1)).any() for sample in samples[:2])


async def own_rows(
    gossip: Gossip, sources: reading.Sources, n_rows: int
) -> tuple[Integers, range | Integers, int]:
    """Of the rows that this rank has read: which are its own, their numbers, and the count of all."""
    reading.refuse_misdealing(gossip, sources)
    n_rows = min(n_rows, sources.choice.first_rows or n_rows)
    if sources.private:
        return np.arange(n_rows), *await start.number_rows(gossip, n_rows, 1, sources.data)
    if sources.scattered:
        how = sources.dealing
        dealt = gossip.node.once(
            "dealt",
            lambda: deal(n_rows, gossip.size, how.partition, skew=how.skew, seed=gossip.seed),
        )
        return dealt[gossip.place], dealt[gossip.place], n_rows
    own = own_block(gossip, n_rows)
    return np.arange(own.start, own.stop), own, n_rows


async def stored(gossip: Gossip, sources: reading.Sources, needed: Needs | None = None) -> Loaded:
    return await _read_found(gossip, await reading.find_input(gossip, sources), needed)


async def _read_found(gossip: Gossip, found: reading.Input, needed: Needs | None = None) -> Loaded:
    shard = await Holder(gossip, found).shard(
        needed(found) if needed else 0, streaming=bool(needed)
    )
    return Loaded(shard, found.n_rows, found.files, notes=found.notes)


async def distances(
    gossip: Gossip, sources: reading.Sources, needed: Needs | None = None
) -> Loaded:
    found = await reading.find_input(gossip, sources)
    if found.data.sparse:
        raise InputError(f"{found.data} is a sparse matrix, but distances must be dense")
    return await _read_found(gossip, found, needed)


async def documents(gossip: Gossip, sources: reading.Sources, terms: Rows | None = None) -> Loaded:
    """Counts of these terms, or of all that any rank has."""
    if not await is_text(
        gossip, sources, lambda path, _: bool(re.search(r"\.[ct]sv(\.\w+)?$", path, re.I))
    ):
        return await stored(gossip, sources)
    if terms is not None and not len(terms):
        raise InputError(NO_WORDS)
    paths = text_paths(_own_name(gossip, sources))
    indexes = await (gossip.alone() if sources.private else gossip).announce_json(
        lambda: list(map(index_of, paths))
    )
    own, numbers, n_rows = await own_rows(gossip, sources, sum(index[-1][1] for index in indexes))
    n_blank = 0

    def noting_blanks(line: str) -> str:
        nonlocal n_blank
        n_blank += not line.strip()
        return line

    counts, own_terms = count_terms(map(noting_blanks, lines_at(paths, indexes, own)))
    if terms is None:
        counts, terms = await names.with_common_columns(gossip, counts, own_terms, "terms")
    else:
        counts = names.renamed_columns(counts, own_terms, terms)
    return Loaded(
        Shard(as_csr(counts), numbers), n_rows, paths, column_names=terms, n_blank=n_blank
    )


async def graph(gossip: Gossip, sources: reading.Sources) -> Loaded:
    def is_square(path: str, dialect: Dialect) -> bool:
        width = len(dialect.columns)
        return (
            width > MOST_FIELDS
            or _has_no_names(dialect)
            or 3 < width <= index_of(path)[-1][1] <= width + 1
        )

    if not await is_text(gossip, sources, is_square) and not await _is_parquet_of_records(
        gossip, sources
    ):
        found = await reading.find_input(gossip, sources)
        if found.data.sparse or found.data.width > 3 or found.data.width == found.n_rows:
            return await _read_found(gossip, found)
    if sources.private:
        raise InputError("an edge list cannot be split into {rank} files; split its matrix by rows")

    def read() -> tuple[Matrix, Rows, list[str]]:
        records, files = entries.records_in(sources.data, entries.EDGES_FORM, needs_value=False)
        return *entries.adjacency(records, sources.data), files

    matrix, vertices, files = gossip.node.once("graph", read)
    own, numbers, n_rows = await own_rows(gossip, sources, len(vertices))
    return Loaded(Shard(as_csr(matrix[own]), numbers), n_rows, files, vertices[own])


async def ratings_or_matrix(gossip: Gossip, sources: reading.Sources, kind: str, k: int) -> Loaded:
    """Ratings come as sparse rows, and a full matrix as dense ones."""

    def is_full(path: str, dialect: Dialect) -> bool:
        if kind != "auto" or _has_no_names(dialect):
            return kind != "ratings"
        if len(dialect.columns) > 4:
            raise _ambiguous(path)
        return False

    if not await is_text(gossip, sources, is_full) and not await _is_parquet_of_records(
        gossip, sources
    ):
        found = await reading.find_input(gossip, sources)
        table = found.data
        if table.sparse and kind == "full":
            raise InputError(f"{table} is sparse; to take its absent entries as 0, use svd")
        if kind == "auto" and not table.sparse and table.width == 3:
            kind = await gossip.announce_json(
                lambda: _guess(table.rows(range(min(table.n_rows, 1000))), k, str(table))
            )
        if table.sparse or kind != "ratings":
            return await _read_found(gossip, found)
    name = _own_name(gossip, sources)

    def read() -> tuple[Matrix, Rows, Rows, list[str]]:
        records, files = entries.records_in(name, entries.RATINGS_FORM, needs_value=True)
        return entries.ratings_matrix(records, name), records.row_names, records.column_names, files

    matrix, users, items, files = gossip.node.once(name, read)
    own, numbers, n_rows = await own_rows(gossip, sources, len(users))
    rows = as_csr(matrix[own])
    if sources.private or not len(items):  # each rank has read only its own items
        rows, items = await names.with_common_columns(gossip, rows, items, "items")
    return Loaded(Shard(as_csr(rows), numbers), n_rows, files, users[own], items)


def _ambiguous(name: str) -> InputError:
    return InputError(
        f"{name} could be a full matrix or `{entries.RATINGS_FORM}`: say which with --entries"
    )


def _guess(rows: Rows, k: int, name: str) -> str:
    if (rows[:, :2] % 1).any():
        return "full"
    if k < 3:
        raise _ambiguous(name)
    return "ratings"
