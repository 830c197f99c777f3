"""Documents as rows: counting their terms, and weighting those by tf-idf."""

import array
import collections
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from gossipml.algorithms.decomposition.pairwise import refuse_negative_entries
from gossipml.arrays import Floats, Integers, Matrix, Rows
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.settings.algorithms import LSISettings
from gossipml.shard import as_csr

NO_WORDS = "this model was fitted on a matrix, so it knows no words"
TERM = re.compile(r"\b\w{2,64}\b")


def count_terms(documents: Iterable[str]) -> tuple[Matrix, Rows]:
    """A sparse row of counts for each document, and the term of each column."""
    from scipy.sparse import csr_array

    numbers: dict[str, int] = collections.defaultdict(lambda: len(numbers))
    columns, starts = array.array("q"), [0]
    for document in documents:
        columns.extend(
            map(numbers.__getitem__, TERM.findall(unicodedata.normalize("NFC", document).lower()))
        )
        starts.append(len(columns))
    shape = len(starts) - 1, max(len(numbers), 1)
    counts = csr_array((np.ones(len(columns)), np.array(columns), starts), shape)
    counts.sum_duplicates()
    return counts, np.array(list(numbers), str)


def _each_once(counts: Matrix, numbers: range | Integers) -> Matrix:
    counts = as_csr(counts).astype(float)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    refuse_negative_entries(counts, numbers, "term counts")
    return counts


async def inverse_frequencies(
    gossip: Gossip, counts: Matrix, numbers: Integers, settings: LSISettings, n_blank: int
) -> Floats:
    """ln((1 + n) / (1 + df)) + 1 over all nodes' documents; 0 for a term that is left out."""
    own = np.bincount(_each_once(counts, numbers).indices, minlength=counts.shape[1])
    totals = (await gossip.total(np.append(own, counts.shape[0] - n_blank).astype(float))).round()
    frequencies, n_documents = totals[:-1], totals[-1]
    kept = (frequencies >= settings.min_df) & (frequencies <= settings.max_df * n_documents)
    if not kept.any():
        raise InputError("no term is left: lower min_df or raise max_df")
    return kept * (
        np.log((1 + n_documents) / (1 + frequencies)) + 1 if settings.weighting == "tfidf" else 1.0
    )


def weighted(counts: Matrix, numbers: range | Integers, idf: Floats, weighting: str) -> Matrix:
    """Under tf-idf each row has length 1."""
    rows = _each_once(counts, numbers)
    rows.data *= idf[rows.indices]
    rows.eliminate_zeros()
    if weighting == "tfidf":
        rows.data /= np.repeat(np.sqrt(rows.power(2).sum(1)), np.diff(rows.indptr))
    return rows


def top_terms(components: Floats, terms: Rows, count: int) -> list[list[str]]:
    """For each topic, the terms of the highest weight."""
    return [terms[np.argsort(-topic, kind="stable")[:count]].tolist() for topic in components]


def most_similar(embedding: Floats, query: Floats, count: int) -> tuple[Integers, Floats]:
    """The documents with the highest cosine to the query, and those cosines."""
    if not query.any():
        raise InputError("the query has no term that the model knows")
    lengths = np.linalg.norm(embedding, axis=1) * np.linalg.norm(query)
    cosines = embedding @ query / np.where(lengths, lengths, 1)
    best = np.argsort(-cosines, kind="stable")[:count]
    return best, cosines[best]
