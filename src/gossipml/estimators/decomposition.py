"""SVD, PCA and LSI with scikit-learn's interface."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from gossipml.algorithms import names
from gossipml.algorithms.decomposition import terms
from gossipml.arrays import Floats, Integers, Matrix, Rows
from gossipml.data import results
from gossipml.errors import InputError
from gossipml.estimators.base import GossipEstimator
from gossipml.estimators.inputs import GivenRows, network_for, to_shard
from gossipml.gossip.group import Gossip
from gossipml.network.simulator import Simulator
from gossipml.runs import applying, decompose
from gossipml.runs.matrices import Loaded
from gossipml.settings.algorithms import LSISettings, PCASettings, SVDSettings

# A matrix, the names of its rows and those of its columns, if they have any.
Named = tuple[Matrix, Rows | None, Rows | None]


class Decomposition(GossipEstimator):
    """Each data set of the result file becomes an attribute: `/components` is `components_`."""

    _command: ClassVar[str]
    _settings: ClassVar[Any]
    _takes_sparse: ClassVar[bool] = True

    def _named(self, X: Any) -> Named:
        return X, None, None

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` serves only a simulator that partitions by label."""
        return self._fit(lambda: self._named(X), y)

    def _fit(self, named: Any, y: Any) -> Self:
        network, given = network_for(self.network), list[GivenRows]()

        async def program(gossip: Gossip, settings: Any) -> Any:
            matrix, row_names, column_names = gossip.node.once("named", named)
            if column_names is not None and not isinstance(network, Simulator):
                matrix, column_names = await names.with_common_columns(
                    gossip, matrix, column_names, "columns"
                )
            if not (given and isinstance(network, Simulator)):  # simulated nodes share one
                given[:] = [GivenRows(network, self, matrix, y, None, self._takes_sparse)]
            shard = await given[0].shard_of(gossip)
            row_names = None if row_names is None else given[0].part_of(row_names, shard)
            loaded = Loaded(shard, 0, [], row_names, column_names)
            return *await decompose.fit(self._command, gossip, loaded, settings), shard.numbers

        found = self._run(self._settings, program)
        contents, per_row, _ = found[0]
        for name in per_row:
            contents.datasets[name] = given[0].in_row_order(
                [(own[name], numbers) for _, own, numbers in found]
            )
        self._restore(contents)
        self._warn_of_lost_rows("their embedding is NaN")
        return self

    def _restore(self, contents: results.Contents) -> None:
        for name in getattr(
            self, "_contents", contents
        ).datasets:  # an earlier fit may have had others
            self.__dict__.pop(f"{name}_", None)
        super()._restore(contents)
        for name, values in contents.datasets.items():
            setattr(self, f"{name}_", values)
        self.n_components_, self.n_features_in_ = contents.datasets["components"].shape
        self._n_features_out = self.n_components_

    def _embed(self, X: Any) -> Floats:
        check_is_fitted(self)
        threads = self._local_threads()
        shard = to_shard(
            self, X, reset=False, min_rows=0, threads=threads, sparse=self._takes_sparse
        )
        return applying.embed(self._contents, shard, threads)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags


class Embedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Decomposition):
    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        return self.fit(X, y)._contents.datasets["embedding"].copy()

    def transform(self, X: Any) -> Floats:
        return self._embed(X)


@dataclass(eq=False, repr=False)
class GossipSVD(SVDSettings, Embedding):
    """A truncated SVD by gossip. The parameters are those of `gossipml svd --help`.

    `network` is None for the MPI world that the process was started in, an mpi4py communicator, or a
    `Simulator`. On MPI every rank calls `fit` with its own rows. All else is local.

    Fitting sets `singular_values_`, `components_`, `explained_variance_`, `explained_variance_ratio_`,
    `embedding_` (of the rows passed), `n_iter_`, `history_`, `stop_reason_` and `summary_`.
    """

    _command, _settings = "svd", SVDSettings

    def inverse_transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        datasets, embedding = self._contents.datasets, check_array(X)
        if self._contents.settings.get("whiten"):
            embedding = embedding * np.sqrt(datasets["explained_variance"])
        return embedding @ datasets["components"] + datasets.get("mean", 0)


@dataclass(eq=False, repr=False)
class GossipPCA(PCASettings, GossipSVD):
    """Like `GossipSVD`, about `mean_`. Sparse rows stay sparse."""

    _command, _settings = "pca", PCASettings


def _as_documents(X: Any) -> list[str] | None:
    if isinstance(X, str):
        raise InputError("X must be a list of documents, not one string")
    listed = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
    return list(X) if listed and all(isinstance(entry, str) for entry in X) else None


@dataclass(eq=False, repr=False)
class GossipLSI(LSISettings, GossipSVD):
    """Like `GossipSVD`, of the tf-idf of term counts or of a list of texts. It adds `idf_` and `terms_`."""

    _command, _settings = "lsi", LSISettings

    def _named(self, X: Any) -> Named:
        if (documents := _as_documents(X)) is None:
            return X, None, None
        counts, found = terms.count_terms(documents)
        if not len(found):
            return counts, None, found
        return names.renamed_columns(counts, found, np.sort(found)), None, np.sort(found)

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        documents = _as_documents(X)
        return self._embed(
            X if documents is None else applying.term_counts(self._contents, documents)
        )

    def top_terms(self, count: int = 10) -> list[list[Any]]:
        """For each topic, the terms of the highest weight; or, without text, their columns."""
        check_is_fitted(self)
        datasets = self._contents.datasets
        return terms.top_terms(
            datasets["components"], datasets.get("terms", np.arange(self.n_features_in_)), count
        )

    def query(self, text: str, count: int = 10) -> tuple[Integers, Floats]:
        """Of the documents passed to `fit`, those nearest to the text; and their cosines."""
        check_is_fitted(self)
        return applying.similar_documents(self._contents, text, count)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags
