import tracemalloc

import numpy as np
import pytest
import truth
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from gossipml import GossipKMeans, Simulator


def plain(start, n_nodes=3, **settings):
    settings = {"shift": "off", "tol": 0, "random_state": 0} | settings
    return GossipKMeans(len(start), init=start, network=Simulator(n_nodes), **settings)


def test_four_points_solved_on_paper():
    model = plain([[0, 0], [1, 0]], 2).fit([[0, 0], [0, 2], [10, 0], [10, 4]])
    assert model.cluster_centers_.tolist() == [[0, 1], [10, 2]]
    assert model.labels_.tolist() == [0, 0, 1, 1]
    assert (model.inertia_, model.stop_reason_) == (10, "no_change")


@pytest.mark.parametrize("n_nodes", [1, 2, 3, 7, 16])
def test_labels_equal_central_lloyd_at_every_iteration(n_nodes):
    rows = truth.blobs(2000, 10, 8, spread=1)
    central = start = truth.some_rows(rows, 40)
    for n_iter in range(1, 11):
        central = truth.lloyd_step(rows, central)
        model = plain(start, n_nodes, max_iter=n_iter).fit(rows)
        assert (model.labels_ == truth.nearest(rows, central)).all()
        assert model.inertia_ == pytest.approx(truth.sse(rows, central), 1e-10)
        assert model.summary_["rec"] <= 1e-20


@given(st.integers(0, 2**32), st.integers(1, 9), st.sampled_from([0, 1e-4, 1e-2]))
def test_it_stops_where_scikit_learn_does(seed, n_nodes, tol):
    rows = truth.blobs(300, 3, seed=seed)
    start = truth.some_rows(rows, 7, seed)
    ours, theirs = (
        plain(start, n_nodes, tol=tol).fit(rows),
        KMeans(7, init=start, tol=tol).fit(rows),
    )
    assert ours.n_iter_ == theirs.n_iter_ == len(ours.history_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, 1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_the_thread_count_changes_no_bit(dtype):
    rows = (truth.blobs(12_000, 700) * 8 + 128).astype(dtype)
    fits = [GossipKMeans(20, random_state=0, max_iter=5, n_threads=n).fit(rows) for n in (1, 3)]
    assert fits[0].cluster_centers_.tobytes() == fits[1].cluster_centers_.tobytes()
    assert fits[0].inertia_ == pytest.approx(truth.sse(rows, fits[0].cluster_centers_), 1e-10)


def test_a_weight_counts_as_repeated_rows():
    rows = truth.blobs()
    start, repeats = truth.some_rows(rows, 8), np.random.default_rng(0).integers(0, 4, len(rows))
    weighted = plain(start).fit(rows, sample_weight=repeats * 1e-9)
    central = KMeans(8, init=start, tol=0).fit(rows.repeat(repeats, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, central.cluster_centers_, atol=1e-9)
    assert weighted.inertia_ == pytest.approx(central.inertia_ * 1e-9)


def test_a_very_heavy_row_leaves_no_trace_in_a_cluster_that_it_leaves():
    rows, weights = np.array([[0.0], [0.3], [4], [6]]), np.array([0.1, 0.1, 1e17, 1e18])
    model = plain([[3.0], [7.0]], 1).fit(rows, sample_weight=weights)
    for label, centroid in enumerate(model.cluster_centers_):
        own = model.labels_ == label
        assert centroid == pytest.approx(np.average(rows[own], 0, weights[own]))


def test_spherical_kmeans_follows_a_plain_loop():
    rng = np.random.default_rng(0)
    directions = truth.blobs(500, 6)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    central = start = truth.some_rows(directions, 5)
    for _ in range(6):
        central = truth.lloyd_step(directions, central)
        central /= np.linalg.norm(central, axis=1, keepdims=True)
    rows = np.vstack([directions * rng.lognormal(size=(500, 1)), np.zeros((3, 6))])
    before = rows.copy()
    model = plain(start * 3, spherical=True, max_iter=6).fit(rows)
    np.testing.assert_allclose(model.cluster_centers_, central, atol=1e-9)
    assert (model.predict(rows[:500]) == (directions @ central.T).argmax(1)).all()
    assert (rows == before).all()


def test_empty_clusters_are_relocated_as_in_scikit_learn():
    rows = truth.blobs()
    start = np.vstack([truth.some_rows(rows, 5), np.full((2, 5), 1e3)])
    model = plain(start).fit(rows)
    assert model.history_["relocated"][0] == 2
    assert model.inertia_ == pytest.approx(KMeans(7, init=start, tol=0).fit(rows).inertia_)


def test_float32_far_from_the_origin_is_labelled_as_near_it():
    rng = np.random.default_rng(0)
    far = (rng.integers(0, 2, (1000, 1)) + rng.normal(0, 0.2, (1000, 3)) + 100_000).astype(
        np.float32
    )
    near, there = (GossipKMeans(2, random_state=0).fit(rows) for rows in (far - 100_000, far))
    assert (near.labels_ == there.labels_).all()
    assert there.inertia_ == pytest.approx(near.inertia_, 1e-9)


def test_the_inertia_is_true_after_a_start_far_away():
    rows = truth.blobs()
    model = plain(np.full((1, 5), 1e9), max_iter=1).fit(rows)
    assert model.inertia_ == pytest.approx(truth.sse(rows, model.cluster_centers_), 1e-10)


@pytest.mark.parametrize("init", ["kmeans++", "random"])
@pytest.mark.parametrize("n_nodes", [1, 3])
def test_more_clusters_than_distinct_rows(init, n_nodes):
    rows = np.random.default_rng(0).normal(size=(5, 3)).repeat([50, 1, 30, 7, 2], axis=0)
    with pytest.warns(ConvergenceWarning, match="fewer distinct rows"):
        model = GossipKMeans(8, init=init, random_state=0, network=Simulator(n_nodes)).fit(rows)
    assert model.inertia_ == truth.sse(rows, model.cluster_centers_) == 0
    assert model.n_iter_ < 20


@pytest.mark.parametrize("pushes", [1, 3, 8])
def test_few_pushes_end_at_a_fixed_point(pushes):
    rows = truth.blobs(3000, 4, 10)
    start = truth.some_rows(rows, 10)
    few, full = plain(start, 37, pushes=pushes).fit(rows), plain(start, 37).fit(rows)
    assert few.stop_reason_ == "no_change"
    np.testing.assert_allclose(
        truth.lloyd_step(rows, few.cluster_centers_), few.cluster_centers_, atol=1e-9
    )
    assert few.inertia_ == pytest.approx(truth.sse(rows, few.cluster_centers_))
    few_cost, full_cost = (m.summary_["messages_per_rank"] / m.n_iter_ for m in (few, full))
    assert few_cost < pushes + 3
    assert full_cost < 2 * np.log2(37)


def test_many_clusters_need_no_rows_by_clusters_array():
    rows = np.random.default_rng(0).random((100_000, 2))
    tracemalloc.start()
    model = GossipKMeans(5000, init="random", max_iter=3, random_state=0, n_threads=2).fit(rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 40e6
    assert (model.labels_[:500] == truth.nearest(rows[:500], model.cluster_centers_)).all()
