"""Result files as fitted estimators."""

import os

from gossipml.data.results import read_model
from gossipml.estimators.kmeans import GossipKMeans


def load(path: str | os.PathLike[str]) -> GossipKMeans:
    """The fitted estimator in a result file. It predicts without MPI."""
    contents = read_model(os.fspath(path), with_labels=True)
    settings = dict(contents.settings)
    del settings["n_threads"]  # that was another machine's
    if settings["init"] == "given":
        settings["init"] = contents.datasets["centroids"].copy()
    if settings["topology"] == "given":  # the links are not stored
        del settings["topology"]
    model = GossipKMeans(**settings)
    model._restore(contents, contents.datasets["labels"])
    return model
