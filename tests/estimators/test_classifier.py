import numpy as np
import pytest
import truth
from scipy.sparse import coo_matrix, csr_array
from sklearn.utils.estimator_checks import parametrize_with_checks

import gossipml
from gossipml import GossipClassifier, InputError, Simulator

ROWS, LABELS = truth.classes()


@parametrize_with_checks(
    [
        GossipClassifier(),
        GossipClassifier("svm", epochs=20, network=Simulator(3)),
        GossipClassifier("perceptron", protocol="merge", epochs=20, network=Simulator(2)),
        GossipClassifier("mlp", epochs=20),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "names", [["é", "b b", "1"], [2**60 + 1, 2**60, -5], [3.0, 1.0, -1.0], [True, False, True]]
)
def test_any_labels_survive_the_network_and_a_file(folder, names):
    labels = np.array(names)[LABELS]
    fitted = GossipClassifier(network=Simulator(3, partition="label"), epochs=9, random_state=0)
    fitted.fit(ROWS, labels).save("model.h5")
    loaded = gossipml.load("model.h5")
    assert loaded.classes_.tolist() == sorted(set(names))
    assert loaded.predict(ROWS).dtype == labels.dtype
    assert loaded.score(ROWS, labels) > 0.8
    assert loaded.get_params() == fitted.get_params() | {"network": None}


def test_coefficients_apply_to_raw_rows():
    linear, network = (
        GossipClassifier(name, epochs=3).fit(ROWS, LABELS) for name in ("svm", "mlp")
    )
    scores = ROWS @ linear.coef_.T + linear.intercept_
    np.testing.assert_allclose(linear.decision_function(ROWS), scores, atol=1e-4)
    hidden = np.maximum(ROWS @ network.coefs_[0] + network.intercepts_[0], 0)
    scores = hidden @ network.coefs_[1] + network.intercepts_[1]
    np.testing.assert_allclose(network.decision_function(ROWS), scores, atol=1e-4)
    assert not hasattr(linear, "predict_proba")


@pytest.mark.parametrize("trained_on", [np.asarray, coo_matrix])
def test_dense_and_sparse_rows_are_scored_alike(trained_on):
    model = GossipClassifier(random_state=0).fit(trained_on(ROWS), LABELS)
    np.testing.assert_allclose(
        model.predict_proba(csr_array(ROWS)), model.predict_proba(ROWS), atol=1e-5
    )


def test_wide_sparse_rows_are_never_made_dense():
    labels = np.arange(100_000) % 2
    columns = np.random.default_rng(0).integers(1000, size=len(labels)) * 2000 + labels
    rows = csr_array(
        (np.ones(len(labels)), columns, np.arange(len(labels) + 1)), (len(labels), 2 * 10**6)
    )
    assert (
        GossipClassifier(epochs=2, network=Simulator(2)).fit(rows, labels).score(rows, labels) == 1
    )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS[1:], "899 labels for 900 rows"),
        (np.ones(900), "only one class, 1.0"),
        (np.where(np.arange(900) == 7, np.nan, LABELS), "missing label .* at row 7"),
        (["a", "b", np.nan] * 300, "missing label .* at row 2"),
        (["a", None, "b"] * 300, "missing label .* at row 1"),
        (["a", "b", " "] * 300, "missing label .* at row 2"),
        (["a", "b", 1] * 300, "mixes text and numbers"),
        (ROWS[:, 0], "continuous"),
        (None, "y is None"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(InputError, match=message):
        GossipClassifier(network=Simulator(3)).fit(ROWS, labels)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "tree"}, "model must be one of logistic"),
        ({"model": object()}, "with initial, gradient and scores"),
        ({"hidden_layer_sizes": (0,)}, "hidden_layer_sizes must be"),
        ({"model": "mlp", "hidden_layer_sizes": (10**5, 10**5)}, "the limit is"),
        ({"epochs": 10**6, "local_rows": 1}, "rounds, and the limit is"),
    ],
)
def test_bad_parameters_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        GossipClassifier(**settings).fit(ROWS, LABELS)
