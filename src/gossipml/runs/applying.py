"""What a stored decomposition does with new rows. It needs no network."""

import numpy as np

from gossipml.algorithms.decomposition import ratings, terms
from gossipml.algorithms.decomposition.operand import Operand
from gossipml.algorithms.decomposition.pairwise import refuse_negative_entries
from gossipml.algorithms.names import UNKNOWN, places_of, renamed_columns
from gossipml.arrays import Floats, Integers, Matrix, Rows
from gossipml.data.results import Contents
from gossipml.errors import InputError
from gossipml.shard import Shard


def whitening(variance: Floats) -> Floats:
    """A direction without variance holds only rounding, and is set to 0."""
    usable = variance > 1e-24 * variance[0]
    return np.divide(1, np.sqrt(variance), out=np.zeros(len(variance)), where=usable)


def embed(stored: Contents, shard: Shard, threads: int = 1) -> Floats:
    command, datasets, rows = stored.command, stored.datasets, shard.rows
    numbers = shard.numbers
    if command == "lsi":
        rows = terms.weighted(rows, numbers, datasets["idf"], stored.settings["weighting"])
    if command in ("mds", "spectral"):
        refuse_negative_entries(rows, numbers, "distances" if command == "mds" else "affinities")
    operand = Operand(rows, datasets.get("mean"), squared=command == "mds", threads=threads)
    embedding = np.ascontiguousarray(operand.times(datasets["components"].T))
    if command == "spectral":  # Nyström: the mean of the neighbours' places, over the eigenvalue
        degrees = operand.times(np.ones((operand.width, 1)))
        embedding /= np.where(degrees, degrees, 1)
    if stored.settings.get("whiten"):
        embedding *= whitening(datasets["explained_variance"])
    return embedding


def term_counts(stored: Contents, documents: list[str]) -> Matrix:
    if "terms" not in stored.datasets:
        raise InputError(terms.NO_WORDS)
    return renamed_columns(*terms.count_terms(documents), stored.datasets["terms"])


def similar_documents(stored: Contents, text: str, count: int) -> tuple[Integers, Floats]:
    query = embed(stored, Shard(term_counts(stored, [text]), range(1)))[0]
    best, cosines = terms.most_similar(stored.datasets["embedding"], query, count)
    return stored.datasets["row_numbers"][
        best
    ] if "row_numbers" in stored.datasets else best, cosines


def holds_ratings(stored: Contents) -> bool:
    return "item_biases" in stored.datasets


def fit_users(stored: Contents, rows: Matrix) -> Floats:
    """The factors of new users, from their ratings."""
    mean, scale = stored.summary["mean_rating"], stored.summary["rating_scale"]
    items = np.column_stack(
        [stored.datasets["components"].T, stored.datasets["item_biases"] / scale]
    )
    penalties = ratings.penalties_for(stored.settings["alpha"], items.shape[1] - 1)
    users = ratings.fit_users(
        ratings.standardized(rows, mean, scale), np.ascontiguousarray(items), penalties
    )
    return users[:, :-1] * scale


def _unclipped(stored: Contents, users: Integers, items: Integers) -> Floats:
    """An unknown user or item, and a user lost with a rank, has no bias and no factors."""
    datasets = stored.datasets
    found = np.full(len(users), stored.summary["mean_rating"])
    for start in range(0, len(users), 2**16):
        part = slice(start, start + 2**16)
        has_user, has_item = users[part] != UNKNOWN, items[part] != UNKNOWN
        products = np.einsum(
            "ij,ji->i", datasets["embedding"][users[part]], datasets["components"][:, items[part]]
        )
        found[part] += has_item * datasets["item_biases"][items[part]]
        found[part] += has_user * np.nan_to_num(
            datasets["user_biases"][users[part]] + has_item * products
        )
    return found


def ratings_at(stored: Contents, users: Integers, items: Integers) -> Floats:
    return _unclipped(stored, users, items).clip(*stored.summary["rating_range"])


def predict_ratings(stored: Contents, users: Rows, items: Rows) -> Floats:
    places = places_of(users, stored.datasets["users"]), places_of(items, stored.datasets["items"])
    return ratings_at(stored, *places)


def top_items(stored: Contents, user: Rows, count: int) -> tuple[Rows, Floats]:
    """Of the items that the user has not rated, the best; and their predicted ratings."""
    datasets, n_items = stored.datasets, len(stored.datasets["items"])
    (place,) = places_of(user, datasets["users"])
    if place == UNKNOWN:
        raise InputError(f"the model has no user {user[0]}")
    if "rated" not in datasets:
        raise InputError(
            "this result does not say who rated what: write it with {rank} in its name"
        )
    scores = _unclipped(stored, np.full(n_items, place), np.arange(n_items))
    unrated = np.setdiff1d(
        np.arange(n_items), datasets["rated"][datasets["rated"][:, 0] == place, 1]
    )
    best = unrated[np.argsort(-scores[unrated], kind="stable")[:count]]
    return datasets["items"][best], scores[best].clip(*stored.summary["rating_range"])
