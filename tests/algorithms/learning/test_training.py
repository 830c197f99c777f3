"""The protocols on simulated nodes, against central training."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import truth
from scipy.sparse import csr_array
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gossipml
from gossipml import GossipClassifier, InputError, Simulator
from gossipml.network.simulator import SimulatedNode

PROTOCOLS = ["paced", "allreduce", "walk", "merge"]
Prototypes = runpy.run_path(Path(__file__).parents[3] / "examples" / "own_model.py")["Prototypes"]
ROWS, LABELS = truth.classes(1500)
TEST = dict(zip(("X_val", "y_val"), truth.classes(2000, seed=1), strict=True))
CENTRAL = make_pipeline(StandardScaler(), LogisticRegression()).fit(ROWS, LABELS)
BEST = CENTRAL.score(*TEST.values())


def fit(model="logistic", network=None, rows=ROWS, labels=LABELS, **settings):
    return GossipClassifier(model, network=network, random_state=0, **settings).fit(
        rows, labels, **TEST
    )


@pytest.mark.parametrize("partition", ["iid", "label", "dirichlet", "size"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"protocol": "allreduce"},
        {"topology": "ring"},
        {"topology": [(0, n) for n in range(1, 7)]},
    ],
    ids=["paced", "allreduce", "ring", "star"],
)
def test_tracking_finds_the_optimum_of_all_rows_on_any_shards(partition, settings):
    model = fit(network=Simulator(7, partition=partition, skew=0.2), **settings)
    gaps = model.predict_proba(ROWS) - CENTRAL.predict_proba(ROWS)
    assert abs(gaps).mean() < 0.003


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("model", ["logistic", "svm", "perceptron", "mlp", Prototypes()])
def test_every_model_under_every_protocol(model, protocol):
    fitted = fit(model, Simulator(6, partition="dirichlet", skew=2), protocol=protocol, epochs=20)
    assert fitted.summary_["worst_accuracy"] > BEST - (0.06 if model == "perceptron" else 0.03)
    assert fitted.summary_["worst_accuracy"] <= fitted.score(*TEST.values())


@pytest.mark.parametrize("model", ["logistic", "mlp"])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_digits_with_one_class_a_node(model, form):
    rows, labels = load_digits(return_X_y=True)
    fitted = GossipClassifier(
        model, network=Simulator(10, partition="label"), epochs=30, random_state=0
    )
    assert fitted.fit(form(rows[::2]), labels[::2]).score(form(rows[1::2]), labels[1::2]) > 0.92


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_faults_and_a_crash(protocol):
    network = Simulator(8, loss=0.5, delay=(1, 10), churn=0.1, slow={2: 3}, crash={5: 1500})
    with pytest.warns(UserWarning, match=r"nodes \[5\] were lost"):
        model = fit(
            network=network,
            protocol=protocol,
            epochs=200 if protocol != "paced" else 40,
            local_rows=200,
        )
    assert model.summary_["worst_accuracy"] > BEST - 0.02


@pytest.mark.parametrize("protocol", ["walk", "merge"])
def test_one_row_a_node(protocol):
    model = fit(network=Simulator(150), rows=ROWS[:150], labels=LABELS[:150], protocol=protocol)
    assert model.summary_["accuracy"] > BEST - 0.04
    assert model.history_["accuracy"][0] < model.summary_["accuracy"] - 0.1


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_more_nodes_than_rows(protocol):
    model = GossipClassifier(network=Simulator(5), protocol=protocol, random_state=0)
    assert model.fit(np.eye(3), list("abc")).predict(np.eye(3)).tolist() == list("abc")


def test_a_class_that_one_node_has_seen():
    rows, labels = ROWS.copy(), LABELS.astype(str)
    rows[-10:, 0] += 8 * ROWS[:, 0].std()
    labels[-10:] = "rare"
    model = GossipClassifier(network=Simulator(8), random_state=0).fit(rows, labels)
    assert ((model.predict(rows) == "rare") == (labels == "rare")).all()


def test_units_and_offsets_change_nothing():
    plain = GossipClassifier(network=Simulator(3), random_state=0).fit(ROWS, LABELS)
    moved = np.column_stack([ROWS * 1e-20, np.full(len(ROWS), 1e9 / 7)])
    moved[:, 0] = (ROWS[:, 0] / ROWS[:, 0].std() + 1e7) * 1e30
    other = GossipClassifier(network=Simulator(3), random_state=0).fit(moved, LABELS)
    np.testing.assert_allclose(other.predict_proba(moved), plain.predict_proba(ROWS), atol=1e-3)


def test_wide_correlated_rows_need_no_tuning():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(600, 2))
    rows, labels = hidden @ rng.normal(size=(2, 3000)), hidden.prod(1) > 0
    assert (
        GossipClassifier("mlp", epochs=20, random_state=0).fit(rows, labels).score(rows, labels)
        > 0.95
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("model", ["logistic", "mlp", Prototypes()], ids=["logistic", "mlp", "own"])
@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_divergence_names_the_remedy(model, protocol, rate):
    with pytest.raises(InputError, match=r"diverged .* lower the learning rate"):
        fit(model, Simulator(3), protocol=protocol, learning_rate=rate, alpha=0, epochs=4)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("model", ["svm", "mlp"])
def test_no_row_is_sent(monkeypatch, model, protocol):
    """Not raw or scaled, in either precision, and not times any factor."""
    rows, labels = truth.classes(600, 12)
    sent = []

    def recording(method, place):
        def wrapper(self, *arguments, **options):
            sent.append(arguments[place].copy())
            return method(self, *arguments, **options)

        return wrapper

    monkeypatch.setattr(SimulatedNode, "_send", recording(SimulatedNode._send, 2))
    monkeypatch.setattr(SimulatedNode, "_allreduce", recording(SimulatedNode._allreduce, 0))
    settings = {"protocol": protocol, "epochs": 2, "hidden_layer_sizes": (3,), "random_state": 0}
    GossipClassifier(model, network=Simulator(4), **settings).fit(rows, labels)

    def holds_a_row(payloads):
        found = False
        for kind in float, np.float32:
            with np.errstate(all="ignore"):
                values = np.concatenate([p.ravel().view(kind) for p in payloads]).astype(float)
                windows = np.lib.stride_tricks.sliding_window_view(values, 12)
                for secret in rows, StandardScaler().fit_transform(rows):
                    for ratios in secret[:, 1:] / secret[:, :1]:
                        near = windows[abs(windows[:, 1] / windows[:, 0] / ratios[0] - 1) < 1e-4]
                        found |= (abs(near[:, 1:] / near[:, :1] / ratios - 1) < 1e-4).all(1).any()
        return found

    assert len(sent) > 20
    assert not holds_a_row(sent)
    assert holds_a_row([np.append(0, rows[7] / 4)])


def test_a_model_of_ones_own_is_stored_without_its_code(folder):
    fitted = fit(Prototypes(), epochs=3)
    fitted.save("own.h5")
    loaded = gossipml.load("own.h5", model=Prototypes())
    assert (loaded.predict_proba(ROWS) == fitted.predict_proba(ROWS)).all()
    with pytest.raises(InputError, match=r"load\(path, model="):
        gossipml.load("own.h5")


def test_a_gradient_of_the_wrong_shape():
    class Clumsy(Prototypes):
        def gradient(self, *arguments):
            return 0, np.zeros(3)

    with pytest.raises(InputError, match=r"gradient has shape \(3,\)"):
        fit(Clumsy())
