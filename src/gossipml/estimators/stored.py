"""Result files as fitted estimators."""

import os
from typing import Any

from gossipml.data.results import read_model
from gossipml.estimators.classifier import GossipClassifier
from gossipml.estimators.decomposition import GossipLSI, GossipPCA, GossipSVD
from gossipml.estimators.factorization import GossipFactorization
from gossipml.estimators.kmeans import GossipKMeans
from gossipml.estimators.pairwise import GossipMDS, GossipSpectralClustering

ESTIMATORS: dict[str, Any] = {
    "kmeans": GossipKMeans,
    "learn": GossipClassifier,
    "svd": GossipSVD,
    "pca": GossipPCA,
    "lsi": GossipLSI,
    "factorize": GossipFactorization,
    "mds": GossipMDS,
    "spectral": GossipSpectralClustering,
}


def load(path: str | os.PathLike[str], model: Any = None) -> Any:
    """The fitted estimator in a result file. It predicts without MPI.

    A file holds no code, so one trained with a `model` of your own needs that object again.
    """
    contents = read_model(os.fspath(path), per_row=True)
    settings = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in contents.settings.items()
    }
    del settings["n_threads"]  # that was another machine's
    if settings.get("init") == "given":
        settings["init"] = contents.datasets["centroids"].copy()
    if settings.get("model") == "given":
        settings["model"] = model
    if settings["topology"] == "given":  # the links are not stored
        del settings["topology"]
    estimator = ESTIMATORS[contents.command](**settings)
    estimator._restore(contents)
    return estimator
