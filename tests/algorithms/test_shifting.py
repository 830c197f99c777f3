import numpy as np
import pytest
import truth
from hypothesis import given
from hypothesis import strategies as st

from gossipml import GossipKMeans, Simulator


def test_shifting_escapes_a_local_optimum():
    centres = np.array([[0, 0], [20, 0], [100, 0], [100, 20.0]])
    rows = centres.repeat(100, axis=0) + np.random.default_rng(0).normal(size=(400, 2))
    settings = {
        "init": [[-1, 0], [1, 0], [20, 0], [100, 10]],
        "network": Simulator(4),
        "random_state": 0,
    }
    best = truth.sse(rows, truth.lloyd_step(rows, centres))
    assert GossipKMeans(4, shift="off", **settings).fit(rows).inertia_ > 10 * best
    assert GossipKMeans(4, **settings).fit(rows).inertia_ == pytest.approx(best)


@given(st.integers(0, 2**32), st.integers(2, 30), st.integers(1, 60))
def test_shifting_never_ends_worse_and_keeps_to_max_iter(seed, n_clusters, max_iter):
    rows = truth.blobs(200, 2, seed=seed)
    settings = {"max_iter": max_iter, "random_state": seed}
    on, off = (GossipKMeans(n_clusters, shift=s, **settings).fit(rows) for s in ("utility", "off"))
    assert on.inertia_ <= off.inertia_ * (1 + 1e-12)
    assert (
        on.inertia_
        == on.history_["inertia"][-1]
        == pytest.approx(truth.sse(rows, on.cluster_centers_))
    )
    assert on.n_iter_ <= max_iter


def inertias(rows, n_clusters):
    return np.array(
        [GossipKMeans(n_clusters, random_state=seed).fit(rows).inertia_ for seed in range(10)]
    )


@pytest.mark.parametrize(
    ("name", "n_clusters", "from_true_means"),
    [("s1", 15, 8.91765e12), ("a3", 50, 2.89374e10), ("birch1", 100, 9.27729e13)],
)
def test_defaults_find_the_true_clusters(reference_data, name, n_clusters, from_true_means):
    rows = np.loadtxt(reference_data / "sipu" / f"{name}.data.gz")
    assert (inertias(rows, n_clusters) < 1.001 * from_true_means).sum() >= 9


@pytest.mark.parametrize(
    ("path", "separator", "n_clusters", "breathing"),
    [("sipu/d31.data.gz", None, 100, 1324), ("bkm/gmd5x5.csv", ",", 50, 6.149)],
)
def test_defaults_match_breathing_kmeans(reference_data, path, separator, n_clusters, breathing):
    rows = np.loadtxt(reference_data / path, delimiter=separator)
    assert inertias(rows, n_clusters).mean() < 1.005 * breathing
