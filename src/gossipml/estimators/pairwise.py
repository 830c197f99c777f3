"""Classical scaling and spectral clustering with scikit-learn's interface."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import ClusterMixin

from gossipml.arrays import Labels
from gossipml.data import results
from gossipml.estimators.decomposition import Decomposition, Embedding
from gossipml.kernels.nearest import nearest_labels
from gossipml.settings.algorithms import MDSSettings, SpectralSettings


def _of_pairs(tags: Any) -> Any:
    tags.input_tags.pairwise = tags.input_tags.positive_only = True
    return tags


@dataclass(eq=False, repr=False)
class GossipMDS(MDSSettings, Embedding):
    """Classical scaling of a matrix of distances. On MPI the ranks' rows, in rank order, form it.

    Fitting sets `eigenvalues_` and `embedding_` (of the rows passed). `transform` takes new points'
    distances to all the fitted ones.
    """

    _command, _settings, _takes_sparse = "mds", MDSSettings, False

    def __sklearn_tags__(self) -> Any:
        return _of_pairs(super().__sklearn_tags__())


@dataclass(eq=False, repr=False)
class GossipSpectralClustering(SpectralSettings, ClusterMixin, Decomposition):
    """Clusters of a graph, given as a matrix of affinities. On MPI the ranks' rows, in rank order, form it.

    Fitting sets `eigenvalues_`, `cluster_centers_`, and `labels_` and `embedding_` of the rows passed.
    """

    _command, _settings = "spectral", SpectralSettings

    def _restore(self, contents: results.Contents) -> None:
        super()._restore(contents)
        self.cluster_centers_, self.inertia_ = (
            contents.datasets["centroids"],
            contents.summary["inertia"],
        )

    def predict(self, X: Any) -> Labels:
        """The clusters of new vertices, from their affinities to all the fitted ones."""
        return nearest_labels(self._embed(X), self.cluster_centers_, self._local_threads())

    def __sklearn_tags__(self) -> Any:
        return _of_pairs(super().__sklearn_tags__())
