import tracemalloc

import numpy as np
import pytest
import truth
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from gossipml import GossipKMeans, Simulator


def documents(n_rows=400, width=300, seed=0):
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(width, 0.05), 6)
    return sparse.csr_array(
        [rng.multinomial(30, topics[t]) * rng.random() for t in rng.integers(6, size=n_rows)]
    )


@given(st.integers(1, 40), st.integers(1, 70), st.integers(0, 99), st.sampled_from(["f4", "f8"]))
def test_labels_are_those_of_brute_force(kernel, k, width, seed, kind):
    rows = sparse.random_array(
        (60, width), density=0.3, format="csr", dtype=kind, random_state=seed
    )
    model = GossipKMeans(1, max_iter=1).fit(rows)
    model.cluster_centers_ = np.random.default_rng(seed).random((k, width)) / 3
    assert (model.predict(rows) == truth.nearest(rows.toarray(), model.cluster_centers_)).all()
    assert -model.score(rows) == pytest.approx(truth.sse(rows.toarray(), model.cluster_centers_))


@pytest.mark.parametrize("n_nodes", [1, 5])
def test_it_takes_scikit_learns_steps(n_nodes):
    rows, weights = sparse.csr_matrix(documents()), np.arange(400) % 3
    same = {"init": truth.some_rows(rows.toarray(), 20), "max_iter": 30, "tol": 0}
    theirs = KMeans(20, **same).fit(rows, sample_weight=weights)
    ours = GossipKMeans(20, shift="off", network=Simulator(n_nodes), **same).fit(
        rows, sample_weight=weights
    )
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"spherical": True},
        {"private": True},
        {"init": "random", "pushes": 4},
        {"protocol": "paper", "measure": True},
    ],
    ids=str,
)
def test_sparse_rows_give_what_dense_ones_do(settings):
    rows = documents()
    before = rows.copy()
    found, dense = (
        GossipKMeans(12, random_state=1, network=Simulator(3), **settings).fit(X)
        for X in (rows, rows.toarray())
    )
    assert (found.labels_ == dense.labels_).all()
    assert found.inertia_ == pytest.approx(dense.inertia_)
    np.testing.assert_allclose(found.transform(rows), dense.transform(rows.toarray()), atol=1e-6)
    assert (rows != before).nnz == 0


def test_an_offset_and_entries_stored_in_parts_change_nothing():
    rows = truth.blobs()
    halves = sparse.csr_array(rows + 1e7) / 2
    twice = sparse.csr_array(
        (halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr), rows.shape
    )
    found, near = (GossipKMeans(6, random_state=0).fit(X) for X in (twice, rows))
    assert (found.labels_ == near.labels_).all()
    assert found.inertia_ == pytest.approx(near.inertia_)


def test_more_clusters_than_distinct_rows():
    with pytest.warns(ConvergenceWarning, match="fewer distinct rows"):
        assert GossipKMeans(9, random_state=0).fit(documents()[np.arange(90) % 5]).inertia_ == 0


@pytest.mark.parametrize("spherical", [False, True])
def test_wide_rows_are_never_made_dense(spherical):
    rows = sparse.random_array((1000, 100_000), density=1e-3, format="csr", random_state=0)
    tracemalloc.start()
    GossipKMeans(10, spherical=spherical, random_state=0, n_threads=1).fit(rows).predict(rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 1000 * 100_000 / 7
