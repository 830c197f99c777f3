"""K-means with scikit-learn's interface."""

import os
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import euclidean_distances
from sklearn.utils.validation import check_is_fitted

from gossipml.arrays import Floats, Labels, is_sparse
from gossipml.data import results
from gossipml.estimators.base import GossipEstimator
from gossipml.estimators.inputs import GivenRows, network_for, to_shard
from gossipml.gossip.group import Gossip
from gossipml.kernels.nearest import nearest_labels
from gossipml.runs import kmeans
from gossipml.runs.predict import label_rows
from gossipml.settings.algorithms import KMeansSettings
from gossipml.shard import Shard, for_kmeans


@dataclass(eq=False, repr=False)
class GossipKMeans(
    KMeansSettings, ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, GossipEstimator
):
    """K-means by sum-weight gossip. The parameters are those of `gossipml kmeans --help`.

    `network` is None for the MPI world that the process was started in, an mpi4py communicator, or
    a `Simulator`. On MPI every rank calls `fit` with its own rows. All else is local.

    Fitting sets `cluster_centers_`, `labels_` (of the rows passed), `inertia_` (of all ranks' rows),
    `n_iter_`, `history_`, `stop_reason_` and `summary_`.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`y` serves only a simulator that partitions by label."""
        rows = GivenRows(network_for(self.network), self, X, y, sample_weight, sparse=True)

        async def program(gossip: Gossip, settings: KMeansSettings) -> kmeans.Fitted:
            return await kmeans.fit(gossip, await rows.shard_of(gossip), settings)

        fitted = self._run(KMeansSettings, program, kmeans.join)
        labels = rows.in_row_order([(each.clustering.labels, each.numbers) for each in fitted])
        fitted[0].contents.datasets["labels"] = labels
        self._restore(fitted[0].contents)
        self._warn_of_lost_rows("their labels are -1")
        if warning := fitted[0].clustering.warning():
            warnings.warn(warning, ConvergenceWarning, stacklevel=2)
        return self

    def _restore(self, contents: results.Contents) -> None:
        super()._restore(contents)
        self.cluster_centers_ = contents.datasets["centroids"]
        self.labels_ = contents.datasets["labels"]
        self.inertia_ = contents.summary["inertia"]
        self._n_features_out, self.n_features_in_ = self.cluster_centers_.shape

    def _to_label(
        self, X: Any, sample_weight: Any = None, min_rows: int = 0
    ) -> tuple[Shard, Floats, int]:
        """The rows, the centroids and the thread count."""
        check_is_fitted(self)
        threads = self._local_threads()
        shard = to_shard(
            self, X, sample_weight, reset=False, min_rows=min_rows, threads=threads, sparse=True
        )
        centroids = results.as_centroids(self.cluster_centers_, "cluster_centers_")
        return for_kmeans(shard, self.spherical), centroids, threads

    def predict(self, X: Any) -> Labels:
        """The label of each row's nearest centroid."""
        shard, centroids, threads = self._to_label(X)
        return nearest_labels(shard.rows, centroids, threads)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the sum of squared distances from these rows to their nearest centroids."""
        return -label_rows(*self._to_label(X, sample_weight))[1]

    def transform(self, X: Any) -> Floats:
        """The distance from each row to each centroid."""
        rows = self._to_label(X, min_rows=1)[0].rows
        if is_sparse(rows):
            return euclidean_distances(rows.astype(float), self.cluster_centers_)
        centre = self.cluster_centers_.mean(0)  # the expanded form cancels far from the origin
        distances = euclidean_distances(rows - centre, self.cluster_centers_ - centre)
        # It also cancels for a row very near a centroid, so that distance is taken directly.
        nearest = distances.argmin(1)
        gaps = rows - self.cluster_centers_[nearest]
        distances[np.arange(len(rows)), nearest] = np.linalg.norm(gaps, axis=1)
        return distances

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a result file with `labels_`. This is local: call it on one rank."""
        check_is_fitted(self)
        self._contents.datasets |= {"centroids": self.cluster_centers_, "labels": self.labels_}
        super().save(path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
