import numpy as np
import pytest
import truth
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import parametrize_with_checks

import gossipml
from gossipml import (
    GossipFactorization,
    GossipLSI,
    GossipMDS,
    GossipPCA,
    GossipSpectralClustering,
    GossipSVD,
    Simulator,
)

ROWS = abs(truth.blobs(100))


@parametrize_with_checks(
    [GossipSVD(), GossipPCA(whiten=True, network=Simulator(3)), GossipLSI(), GossipFactorization()]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (GossipSVD(3), ROWS),
        (GossipPCA(3, whiten=True), ROWS),
        (GossipLSI(2), ["red fish", "blue fish", "red hat"]),
        (GossipFactorization(3), ROWS),
        (GossipMDS(3), cdist(ROWS, ROWS)),
        (GossipSpectralClustering(3), np.exp(-cdist(ROWS, ROWS) / 9)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_saving_and_loading(folder, model, rows):
    model.set_params(random_state=1).fit(rows).save("model.h5")
    loaded, method = (
        gossipml.load("model.h5"),
        "predict" if hasattr(model, "predict") else "transform",
    )
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    assert (loaded.embedding_ == model.embedding_).all()
    np.testing.assert_allclose(
        getattr(loaded, method)(rows), getattr(model, method)(rows), atol=1e-12
    )
