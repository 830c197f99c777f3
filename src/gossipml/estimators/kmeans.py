"""K-means with scikit-learn's interface."""

import copy
import os
import warnings
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import euclidean_distances
from sklearn.utils.validation import check_is_fitted

from gossipml.arrays import Floats, Labels, Rows
from gossipml.data import results
from gossipml.estimators.inputs import GivenRows, network_for, to_shard
from gossipml.network.cores import threads_per_rank
from gossipml.network.node import Node
from gossipml.network.world import in_mpi_job
from gossipml.runs import kmeans
from gossipml.runs.predict import label_rows
from gossipml.runs.start import seed_from
from gossipml.settings import KMeansSettings, gather
from gossipml.shard import on_unit_sphere


@dataclass(eq=False, repr=False)
class GossipKMeans(
    KMeansSettings, ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator
):
    """K-means by sum-weight gossip. The parameters are those of `gossipml kmeans --help`.

    `network` is None for the MPI world that the process was started in, an mpi4py communicator, or
    a `Simulator`. On MPI every rank calls `fit` with its own rows. All else is local.

    Fitting sets `cluster_centers_`, `labels_` (of the rows passed), `inertia_` (of all ranks' rows),
    `n_iter_`, `history_`, `stop_reason_` and `summary_`.
    """

    network: Any = field(default=None, kw_only=True)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`y` serves only a simulator that partitions by label."""
        network, seed = network_for(self.network), seed_from(self.random_state)
        rows = GivenRows(network, self, X, y, sample_weight)

        async def program(node: Node) -> kmeans.Fitted:
            gossip, settings = await kmeans.join(
                node, gather(KMeansSettings, self, random_state=seed)
            )
            return await kmeans.fit(gossip, await rows.shard_of(gossip), settings)

        fitted = network.run(program, self.n_threads, seed)
        labels = rows.in_row_order([(each.clustering.labels, each.numbers) for each in fitted])
        self._restore(fitted[0].contents, labels)
        self._threads_of_rank = fitted[0].threads
        if lost := self.summary_["lost_ranks"]:
            warnings.warn(f"the rows of nodes {lost} were lost; their labels are -1", stacklevel=2)
        if warning := fitted[0].clustering.warning():
            warnings.warn(warning, ConvergenceWarning, stacklevel=2)
        return self

    def _restore(self, contents: results.Contents, labels: Labels) -> None:
        self.cluster_centers_ = contents.datasets["centroids"]
        self.history_ = contents.datasets["history"]
        self.labels_ = labels
        self.summary_ = contents.summary
        self.inertia_ = contents.summary["inertia"]
        self.n_iter_ = contents.summary["n_iter"]
        self.stop_reason_ = contents.summary["stop_reason"]
        self._n_features_out, self.n_features_in_ = self.cluster_centers_.shape
        self._fitted_settings = contents.settings

    def _label(self, X: Any, sample_weight: Any = None) -> tuple[Labels, float]:
        check_is_fitted(self)
        # Ranks may share cores, and a local call cannot ask them.
        share = getattr(self, "_threads_of_rank", 1) if in_mpi_job() else threads_per_rank()
        threads = self.n_threads or share
        shard = to_shard(self, X, sample_weight, reset=False, min_rows=0, threads=threads)
        centroids = results.as_centroids(self.cluster_centers_, "cluster_centers_")
        return label_rows(shard, centroids, self.spherical, threads)

    def predict(self, X: Any) -> Labels:
        """The label of each row's nearest centroid."""
        return self._label(X)[0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the sum of squared distances from these rows to their nearest centroids."""
        return -self._label(X, sample_weight)[1]

    def transform(self, X: Any) -> Floats:
        """The distance from each row to each centroid."""
        check_is_fitted(self)
        shard = to_shard(self, X, reset=False)
        rows: Rows = (on_unit_sphere(shard) if self.spherical else shard).rows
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
        datasets = {
            "centroids": self.cluster_centers_,
            "history": self.history_,
            "labels": self.labels_,
        }
        contents = results.Contents("kmeans", self._fitted_settings, self.summary_, datasets)
        results.save(os.fspath(path), contents)

    def __sklearn_clone__(self) -> Self:
        # A communicator cannot be copied, so the clone shares it.
        parameters = self.get_params(deep=False)
        return type(self)(network=parameters.pop("network"), **copy.deepcopy(parameters))
