"""One node's steps, against gradients taken numerically and SGD written out plainly."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import logsumexp

from gossipml import GossipClassifier
from gossipml.algorithms.learning.models import Network

LINEAR = ["logistic", "svm", "perceptron"]
PLAIN = {"scaling": "off", "shuffle": "off", "random_state": 0}


def loss_of(model, scores, label):
    """From the definitions. Two classes have one score."""
    if model == "perceptron":
        signs = 2 * (np.arange(len(scores)) + (len(scores) == 1) == label) - 1
        return np.maximum(0, -signs * scores).sum()
    scores = np.append(0, scores) if len(scores) == 1 else scores
    if model == "logistic":
        return logsumexp(scores) - scores[label]
    return max(0, 1 + np.delete(scores, label).max() - scores[label])


def numerical_gradient(function, point, step=1e-6):
    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + nudge) - function(point - nudge)) / 2 / step for nudge in nudges]
    return np.reshape(slopes, point.shape)


@pytest.mark.parametrize("model", LINEAR)
@pytest.mark.parametrize("sparse", [False, True])
def test_a_step_follows_the_numerical_gradient(kernel, model, sparse):
    @given(st.integers(1, 40), st.sampled_from([1, 3, 9, 17]), st.integers(0, 99))
    def check(width, n_scores, seed):
        rng = np.random.default_rng(seed)
        row = (rng.normal(size=(1, width)) * (rng.random(width) < 0.7)).astype(np.float32)
        label = rng.integers(max(2, n_scores), size=1, dtype=np.int32)
        shared = label, n_scores, getattr(kernel, model.upper()), 0.3, kernel.StepSize(0.1, np.inf)
        dense = kernel.ScaledRows(row, np.zeros(width), np.ones(width))
        descent = (
            kernel.SparseDescent(csr_array(row), *shared)
            if sparse
            else kernel.DenseDescent(dense, *shared)
        )
        parameters, correction = rng.normal(0, 0.3, (2, descent.size)).astype(np.float32)
        before = descent.by_feature(parameters).reshape(-1, n_scores).astype(float)
        extended = np.append(row, 1)
        slopes = numerical_gradient(lambda s: loss_of(model, s, label[0]), extended @ before)
        pull = (
            np.outer(extended, slopes)
            + 0.3 * before
            + descent.by_feature(correction).reshape(before.shape)
        )
        loss = descent.descend(parameters, np.zeros(1, np.int64), 0, 1, correction)
        assert loss == pytest.approx(loss_of(model, extended @ before, label[0]), abs=1e-4)
        np.testing.assert_allclose(
            descent.by_feature(parameters), (before - 0.1 * pull).ravel(), atol=1e-5
        )

    check()


@pytest.mark.parametrize("widths", [[4, 3], [4, 5, 3], [4, 5, 6, 2]])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_the_networks_gradient(widths, form):
    rng, network = np.random.default_rng(0), Network(widths)
    rows, classes = form(rng.normal(size=(7, 4))), rng.integers(widths[-1], size=7)
    parameters = rng.normal(size=network.size)

    def loss(point):
        return sum(map(loss_of, ["logistic"] * 7, network.scores(point, rows), classes))

    found, gradient = network.gradient(parameters, rows, classes)
    assert found == pytest.approx(loss(parameters))
    np.testing.assert_allclose(gradient, numerical_gradient(loss, parameters), atol=1e-6)


def examples(n_classes):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(60, 21)) * (rng.random((60, 21)) < 0.5)
    return rows, rng.integers(n_classes, size=60), np.column_stack([rows, np.ones(60)])


@pytest.mark.parametrize("protocol", ["paced", "allreduce", "walk", "merge"])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_one_node_is_sequential_sgd(kernel, protocol, form, n_classes):
    rows, labels, extended = examples(n_classes)
    weights = np.zeros((22, 1 if n_classes == 2 else n_classes))
    for time, (row, label) in enumerate(
        zip(np.tile(extended, (3, 1)), np.tile(labels, 3), strict=True)
    ):
        slopes = numerical_gradient(
            lambda s, label=label: loss_of("logistic", s, label), row @ weights
        )
        weights -= 0.1 * (1 - time / 180) * (np.outer(row, slopes) + 0.01 * weights)
    settings = {"epochs": 3, "learning_rate": 0.1, "alpha": 0.01, "local_rows": 20} | PLAIN
    model = GossipClassifier(protocol=protocol, **settings).fit(form(rows), labels)
    np.testing.assert_allclose(np.vstack([model.coef_.T, model.intercept_]), weights, atol=1e-5)


def test_with_no_cap_on_the_step_the_svm_is_pegasos():
    rows, labels, extended = examples(2)
    weights = np.zeros(22)
    for time, (row, sign) in enumerate(zip(extended, 2 * labels - 1, strict=True), 1):
        weights = (1 - 1 / time) * weights + (sign * row @ weights < 1) * sign * row / (0.1 * time)
    model = GossipClassifier("svm", epochs=1, learning_rate=1e30, alpha=0.1, **PLAIN).fit(
        rows, labels
    )
    np.testing.assert_allclose(model.parameters_, weights, atol=1e-5)


def test_one_nodes_network_is_minibatch_sgd():
    rows, labels, _ = examples(3)
    settings = {"epochs": 1, "batch_size": 10, "alpha": 0, "hidden_layer_sizes": (4,)} | PLAIN
    parameters = (
        GossipClassifier("mlp", learning_rate=1e-30, **settings).fit(rows, labels).parameters_
    )
    for step in range(6):
        batch = slice(10 * step, 10 * step + 10)
        gradient = (
            Network([21, 4, 3]).gradient(parameters.astype(float), rows[batch], labels[batch])[1]
            / 10
        )
        parameters = parameters - 0.2 * (1 - step / 6) * gradient * min(
            1, 2 / np.linalg.norm(gradient)
        )
    model = GossipClassifier("mlp", learning_rate=0.2, **settings).fit(rows, labels)
    np.testing.assert_allclose(model.parameters_, parameters, atol=1e-5)
