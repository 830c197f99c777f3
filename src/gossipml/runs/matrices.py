"""A rank's rows of a matrix, whether it is stored as one or as documents, edges or ratings."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from gossipml.algorithms import names
from gossipml.algorithms.decomposition.terms import NO_WORDS, count_terms
from gossipml.arrays import Integers, Matrix, Rows
from gossipml.data import entries
from gossipml.data.table import for_rank, text_paths
from gossipml.data.text import lines_of
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.partition import deal
from gossipml.runs import reading, start
from gossipml.runs.supervising import own_block
from gossipml.shard import Shard, as_csr


@dataclass
class Loaded:
    shard: Shard
    n_rows: int  # of all the data
    files: list[str] = field(default_factory=list)
    row_names: Rows | None = None  # of this rank's
    column_names: Rows | None = None


def _own_name(gossip: Gossip, sources: reading.Sources) -> str:
    return for_rank(sources.data, gossip.node.rank)


async def is_text(gossip: Gossip, sources: reading.Sources) -> bool:
    return await gossip.announce_json(lambda: bool(text_paths(_own_name(gossip, sources))))


async def own_rows(
    gossip: Gossip, sources: reading.Sources, n_rows: int
) -> tuple[Integers, range | Integers, int]:
    """Of the rows that this rank has read: which are its own, their numbers, and the count of all."""
    reading.refuse_misdealing(gossip, sources)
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


async def stored(gossip: Gossip, sources: reading.Sources) -> Loaded:
    return await _read_found(gossip, await reading.find_input(gossip, sources))


async def _read_found(gossip: Gossip, found: reading.Input) -> Loaded:
    return Loaded(await reading.read_shard(gossip, found), found.n_rows, found.files)


async def documents(gossip: Gossip, sources: reading.Sources, terms: Rows | None = None) -> Loaded:
    """Counts of these terms, or of all that any rank has."""
    if not await is_text(gossip, sources):
        return await stored(gossip, sources)
    if terms is not None and not len(terms):
        raise InputError(NO_WORDS)
    name = _own_name(gossip, sources)
    paths = text_paths(name)
    lines = gossip.node.once(name, lambda: list(itertools.chain(*map(lines_of, paths))))
    own, numbers, n_rows = await own_rows(gossip, sources, len(lines))
    counts, own_terms = count_terms(lines[row] for row in own)
    if terms is None:
        counts, terms = await names.with_common_columns(gossip, counts, own_terms, "terms")
    else:
        counts = names.renamed_columns(counts, own_terms, terms)
    return Loaded(Shard(as_csr(counts), numbers), n_rows, paths, column_names=terms)


async def graph(gossip: Gossip, sources: reading.Sources) -> Loaded:
    if not await is_text(gossip, sources):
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
    if not await is_text(gossip, sources):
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


def _guess(rows: Rows, k: int, name: str) -> str:
    if (rows[:, :2] % 1).any():
        return "full"
    if k < 3:
        raise InputError(
            f"{name} could be a full matrix or `{entries.RATINGS_FORM}`: say which with --entries"
        )
    return "ratings"
