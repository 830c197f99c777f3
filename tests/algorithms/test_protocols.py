"""The paper's protocol and the asynchronous one, on a different law per node."""

import numpy as np
import pytest
import truth
from sklearn.cluster import KMeans

from gossipml import GossipKMeans, Simulator
from gossipml.algorithms.clustering.shifting import relative_deviation
from gossipml.studies.kmeans_paper import a_law_per_node


def skewed(n_nodes, seed=0, n_rows=3000):
    rows = np.concatenate(a_law_per_node(n_rows, n_nodes, seed))
    return rows, truth.some_rows(rows, 10)


def fit(rows, network, **settings):
    network = Simulator(network) if isinstance(network, int) else network
    settings = {"shift": "off", "random_state": 0} | settings
    return GossipKMeans(10, network=network, **settings).fit(rows)


def gain_of_a_central_step(rows, model):
    assert model.inertia_ == pytest.approx(truth.sse(rows, model.cluster_centers_))
    return 1 - truth.sse(rows, truth.lloyd_step(rows, model.cluster_centers_)) / model.inertia_


@pytest.mark.parametrize("n_nodes", [1, 10, 50])
def test_the_paper_reaches_consensus_on_the_central_result(n_nodes):
    rows, start = skewed(n_nodes)
    model = fit(rows, n_nodes, init=start, protocol="paper", tol=0, measure=True)
    assert model.inertia_ == pytest.approx(KMeans(10, init=start, tol=0).fit(rows).inertia_, 1e-7)
    assert model.history_["rec"].max() <= 1e-7
    assert model.history_["pmm"][-1] == 0


def test_independent_starts_merge_into_one_codebook():
    rows, _ = skewed(10)
    printed, paced = (
        fit(rows, 10, init="independent", protocol=p, tol=0) for p in ("paper", "paced")
    )
    assert printed.summary_["rec"] < 1e-7
    assert max(gain_of_a_central_step(rows, model) for model in (printed, paced)) < 1e-9


def test_the_paper_sends_m_pushes_a_pass_and_fewer_agree_less():
    rows, start = skewed(30)
    runs = [
        fit(rows, 30, init=start, protocol="paper", pushes=m, max_iter=6, measure=True)
        for m in (2, 8, 30)
    ]
    for pushes, run in zip((2, 8, 30), runs, strict=True):
        np.testing.assert_allclose(np.diff(run.history_["messages"]), pushes + 29 / 30)
    recs = [run.history_["rec"][-1] for run in runs]
    assert recs[0] > 3 * recs[1] > 1000 * recs[2]
    assert runs[0].history_["pmm"][-1] > runs[2].history_["pmm"][-1]


def test_the_printed_deviation():
    assert relative_deviation(np.array([[1.0], [1], [3], [3]])) == 1


@pytest.mark.parametrize("protocol", ["paper", "paced", "async"])
def test_the_printed_shift_escapes_an_optimum_and_stops_when_balanced(protocol):
    centres = np.array([[0, 0], [20, 0], [100, 0], [100, 20.0]])
    rows = centres.repeat(200, axis=0) + np.random.default_rng(0).normal(size=(800, 2))
    start = [[-1, 0], [1, 0], [20, 0], [100, 10]]
    model = GossipKMeans(
        4, init=start, shift="paper", protocol=protocol, network=Simulator(4), random_state=0
    ).fit(rows)
    assert model.stop_reason_ == "balanced"
    assert model.inertia_ == pytest.approx(truth.sse(rows, truth.lloyd_step(rows, centres)))


@pytest.mark.parametrize("pushes", [None, 15])
def test_the_printed_shift_ends_where_balance_is_out_of_reach(pushes):
    rows, start = skewed(10)
    model = fit(
        rows,
        10,
        init=start,
        protocol="paper",
        shift="paper",
        sigma_shift=0,
        pushes=pushes,
        max_iter=400,
    )
    assert model.stop_reason_ in ("shifts_failed", "max_iter")
    assert model.history_["shifted"].sum() >= 10
    if not pushes:
        assert model.inertia_ <= model.history_["inertia"].min() * (1 + 1e-3)


@pytest.mark.parametrize(
    ("network", "topology"),
    [
        (Simulator(1), "random"),
        (Simulator(2), "random"),
        (Simulator(64), "random"),
        (Simulator(9), "torus"),
        (Simulator(8, slow={2: 50}), "exponential"),
        (Simulator(12, loss=0.5, delay=(1, 10), churn=0.1), "random"),
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", [0, 1])
def test_async_ends_at_a_fixed_point(network, topology, seed):
    rows, _ = skewed(network.n_nodes, seed)
    model = fit(rows, network, protocol="async", topology=topology, random_state=seed)
    assert model.stop_reason_ != "max_iter"
    assert gain_of_a_central_step(rows, model) < 1e-4


@pytest.mark.parametrize(
    "settings",
    [{"shift": "utility"}, {"spherical": True}, {"init": np.full((10, 8), 50.0)}],
    ids=list,
)
def test_async_with_the_other_features(settings):
    rows, _ = skewed(5)
    free, paced = (fit(rows, 5, protocol=protocol, **settings) for protocol in ("async", "paced"))
    assert len(set(free.labels_)) == 10
    assert free.inertia_ < 1.1 * paced.inertia_


@pytest.mark.parametrize("topology", ["exponential", "ring", "torus"])
def test_the_default_follows_central_lloyd_on_any_topology(topology):
    rows, start = skewed(12)
    central = KMeans(10, init=start).fit(rows)
    np.testing.assert_allclose(
        fit(rows, 12, init=start, topology=topology).cluster_centers_,
        central.cluster_centers_,
        atol=1e-9,
    )


@pytest.mark.parametrize("protocol", ["paced", "async", "paper", "allreduce"])
def test_measuring_changes_neither_the_run_nor_its_cost(protocol):
    rows, _ = skewed(6)
    network = Simulator(6, loss=0.1, delay=(0, 2))
    plain, measured = (
        fit(rows, network, protocol=protocol, max_iter=20, measure=m) for m in (False, True)
    )
    assert plain.cluster_centers_.tobytes() == measured.cluster_centers_.tobytes()
    assert plain.summary_ | {"fit_seconds": 0} == measured.summary_ | {"fit_seconds": 0}
    assert all(
        (plain.history_[name] == measured.history_[name]).all()
        for name in plain.history_.dtype.names
    )
    if protocol != "paper":
        assert measured.history_["mse"][-1] == pytest.approx(
            truth.sse(rows, plain.cluster_centers_) / len(rows)
        )


def test_the_measures_on_a_case_solved_by_hand():
    # Both pushes are lost, so each node keeps the means of its own rows.
    rows = np.array([[0.0], [4], [5.4], [12]])
    network = Simulator(2, loss=0.95)
    model = GossipKMeans(
        2,
        init=[[0], [7]],
        protocol="paper",
        pushes=1,
        max_iter=1,
        measure=True,
        shift="off",
        network=network,
        random_state=0,
    )
    (step,) = model.fit(rows).history_
    # Node 0 has (0, 4) and node 1 (0, 8.7); the consensus is (0, 21.4 / 3).
    consensus = 21.4 / 3
    assert step["mse"] == pytest.approx(2 * 3.3**2 / 4)
    assert step["rec"] == pytest.approx(
        ((consensus - 4) ** 2 + (consensus - 8.7) ** 2) / 2 / consensus**2
    )
    assert step["pmm"] == 0
