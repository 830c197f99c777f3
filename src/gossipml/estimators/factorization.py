"""Low-rank factorization with scikit-learn's interface."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils.validation import check_array, check_is_fitted

from gossipml.algorithms.names import renamed_columns
from gossipml.arrays import Floats, Matrix, Rows
from gossipml.data import entries
from gossipml.data.text import Records, as_names
from gossipml.errors import InputError
from gossipml.estimators.decomposition import GossipSVD, Named
from gossipml.estimators.inputs import to_shard
from gossipml.runs import applying
from gossipml.settings.algorithms import FactorizationSettings


def _columns(**given: Any) -> list[Rows]:
    columns = {name: np.asarray(values) for name, values in given.items()}
    if len({values.shape for values in columns.values()}) > 1 or any(
        v.ndim != 1 for v in columns.values()
    ):
        shapes = ", ".join(f"{name} {values.shape}" for name, values in columns.items())
        raise InputError(f"these must be vectors of one length: {shapes}")
    return list(columns.values())


@dataclass(eq=False, repr=False)
class GossipFactorization(FactorizationSettings, GossipSVD):
    """X ~ `embedding_` @ `components_`. The parameters are those of `gossipml factorize --help`.

    A dense X is a full matrix. A sparse X holds ratings, a row for each user, and its absent entries are
    unknown; that adds `user_biases_`, `item_biases_`, `users_` and `items_`.
    """

    _command, _settings = "factorize", FactorizationSettings

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` serves only a simulator that partitions by label."""
        super().fit(X, y)
        return self._remember(csr_array(X)) if issparse(X) else self

    def fit_ratings(self, users: Any, items: Any, ratings: Any) -> Self:
        """Users and items are whole numbers or text. On MPI, all of a user's ratings go to one rank."""
        read: list[Any] = []

        def named() -> Named:
            user_names, item_names, values = _columns(users=users, items=items, ratings=ratings)
            values = check_array(
                values, ensure_2d=False, dtype=float, ensure_min_samples=0, input_name="ratings"
            )
            records = Records.of(user_names, item_names, values)
            read[:] = (
                entries.ratings_matrix(records, "the input"),
                records.row_names,
                records.column_names,
            )
            return read[0], read[1], read[2]

        self._fit(named, None)
        return self._remember(renamed_columns(read[0], read[2], self._contents.datasets["items"]))

    def _remember(self, ratings: Matrix) -> Self:
        self._contents.datasets["rated"] = np.column_stack(ratings.tocoo().coords)
        return self

    def _ratings_model(self) -> Any:
        check_is_fitted(self)
        if not applying.holds_ratings(self._contents):
            raise InputError("this model is of a full matrix: use transform and inverse_transform")
        return self._contents

    def transform(self, X: Any) -> Floats:
        """The factors of new rows; for a model of ratings, of new users."""
        check_is_fitted(self)
        if not applying.holds_ratings(self._contents):
            return self._embed(X)
        if not issparse(X):
            raise InputError(
                "this model is of ratings, so X must be sparse, with the known ones stored"
            )
        return applying.fit_users(self._contents, to_shard(self, X, reset=False, sparse=True).rows)

    def inverse_transform(self, X: Any) -> Floats:
        """For a model of ratings, without the users' biases."""
        offsets = self._contents.datasets.get("item_biases", 0) if hasattr(self, "_contents") else 0
        return super().inverse_transform(X) + offsets + self.summary_.get("mean_rating", 0)

    def predict_ratings(self, users: Any, items: Any) -> Floats:
        """One for each pair. For an unknown user or item it rests on the other's bias."""
        pairs = map(as_names, _columns(users=users, items=items))
        return applying.predict_ratings(self._ratings_model(), *pairs)

    def top_items(self, user: Any, count: int = 10) -> tuple[Rows, Floats]:
        """Of the items that the user has not rated, the best; and their predicted ratings."""
        return applying.top_items(self._ratings_model(), as_names(np.array([user])), count)
