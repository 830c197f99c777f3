"""Ratings and edge lists as sparse matrices."""

import re

import numpy as np

from gossipml.arrays import Matrix, Rows
from gossipml.data.formats import explaining, format_of, reader
from gossipml.data.table import Table, expanded, text_paths
from gossipml.data.text import Records, as_names, lines_of, names_a_record, read_records
from gossipml.errors import InputError

RATINGS_FORM, EDGES_FORM = "user, item, rating", "vertex, vertex[, weight]"


def records_in(name: str, form: str, needs_value: bool) -> tuple[Records, list[str]]:
    """From text, GML, or an HDF5 table with a record in each row; and the files that were read."""
    if paths := text_paths(name):
        if paths[0].lower().endswith(".gml") and form == EDGES_FORM:
            return _read_gml(paths[0]), paths
        return read_records(paths, form, needs_value), paths
    if columns := record_columns(name):
        tables = [Table.of_labels(f"{name}:/{column}") for column in columns]
        rows, others, *given = (table.rows(range(table.n_rows))[:, 0] for table in tables)
        if (needs_value and not given) or (given and given[0].dtype == object):
            raise InputError(f"{name} does not have the columns `{form}`")
        return Records.of(
            rows, others, given[0].astype(float) if given else np.full(len(rows), np.nan)
        ), tables[0].files
    table = Table.named(name)
    if table.sparse:
        entries = table.rows(range(table.n_rows)).tocoo()
        return Records.of(entries.row, entries.col, entries.data.astype(float)), table.files
    if table.width < 2 + needs_value:
        raise InputError(f"{table} has {table.width} columns, too few for `{form}`")
    rows = table.rows(range(table.n_rows))
    values = rows[:, 2].astype(float) if table.width > 2 else np.full(len(rows), np.nan)
    return Records.of(rows[:, 0], rows[:, 1], values), table.files


def record_columns(name: str) -> list[str]:
    """Those that make a record, if this is Parquet with the usual names."""
    (path, *_), dataset = expanded(name)
    if dataset or format_of(path) != "parquet":
        return []
    with explaining(path):
        names = reader("parquet").column_names(path)
    return [names[place] for place in names_a_record(names) or [] if place < len(names)]


def _read_gml(path: str) -> Records:
    import networkx

    # As a multigraph, since published files repeat edges without saying so.
    text = re.sub(
        r"\bgraph\s*\[",
        "graph [ multigraph 1 ",
        re.sub(r"\bmultigraph \d", "", "".join(lines_of(path))),
        count=1,
    )
    try:
        graph = networkx.parse_gml(text, label="id")
        edges = [
            (a, b, float(data.get("weight", data.get("value", 1))))
            for a, b, data in graph.edges(data=True)
        ]
    except (networkx.NetworkXError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not valid GML: {error}") from error
    edges += [(vertex, vertex, 0) for vertex in graph]
    return Records.of(*(np.array([edge[at] for edge in edges]) for at in range(3)))


def ratings_matrix(records: Records, name: str) -> Matrix:
    """A row for each user and a column for each item. A rating of 0 is a stored entry."""
    from scipy.sparse import csr_array

    shape = len(records.row_names), max(1, len(records.column_names))
    ratings = csr_array((records.values, (records.rows, records.columns)), shape)
    if ratings.nnz < len(records.values):
        pairs, counts = np.unique(records.rows * shape[1] + records.columns, return_counts=True)
        user, item = divmod(pairs[counts.argmax()], shape[1])
        raise InputError(
            f"{name} has {counts.max()} ratings of item {records.column_names[item]} by user "
            f"{records.row_names[user]}; keep one"
        )
    return ratings


def adjacency(records: Records, name: str) -> tuple[Matrix, Rows]:
    """The symmetric matrix, and the vertex of each row. An edge listed twice has the larger weight."""
    from scipy.sparse import csr_array

    if not len(records.values):
        raise InputError(f"{name} holds no edges; it must have lines of `{EDGES_FORM}`")
    missing = np.isnan(records.values)
    for at in np.flatnonzero((records.values < 0) | (missing & ~missing.all()))[:1]:
        raise InputError(
            f"affinities cannot be negative or partly missing, but {name} has {records.values[at]:g} between "
            f"{records.row_names[records.rows[at]]} and {records.column_names[records.columns[at]]}"
        )
    named = as_names(np.concatenate([records.row_names, records.column_names]))
    vertices = np.unique(named)
    if vertices.dtype.kind == "i" and vertices[0] >= 0 and vertices[-1] < 2 * len(vertices):
        vertices = np.arange(min(vertices[0], 1), vertices[-1] + 1)  # those between have no edge
    places = np.searchsorted(vertices, named)
    ends = places[records.rows], places[len(records.row_names) + records.columns]
    pairs, which = np.unique(
        np.minimum(*ends) * len(vertices) + np.maximum(*ends), return_inverse=True
    )
    weights = np.zeros(len(pairs))
    np.maximum.at(weights, which, np.nan_to_num(records.values, nan=1))
    upper = csr_array((weights, np.divmod(pairs, len(vertices))), (len(vertices),) * 2)
    return (upper + upper.T).tocsr(), vertices
