import numpy as np
import pytest
import truth
from hypothesis import given
from hypothesis import strategies as st
from running import refusal, summary

from gossipml import GossipKMeans, Simulator, deal

KINDS = ["contiguous", "iid", "label", "dirichlet", "size"]
CLASSES = np.arange(10).repeat(200)


@given(
    st.sampled_from(KINDS),
    st.lists(st.sampled_from("abcde"), max_size=60),
    st.integers(1, 20),
    st.integers(0, 99),
)
def test_every_row_goes_to_exactly_one_node(kind, labels, n_nodes, seed):
    dealt = deal(len(labels), n_nodes, kind, labels=labels, seed=seed, skew=0.05)
    assert len(dealt) == n_nodes
    assert sorted(np.concatenate(dealt)) == list(range(len(labels)))


def shares(kind, n_nodes, **options):
    return np.array(
        [
            np.bincount(CLASSES[rows], minlength=10)
            for rows in deal(2000, n_nodes, kind, labels=CLASSES, **options)
        ]
    )


def test_each_partition_has_its_skew():
    assert (shares("iid", 4).sum(1) == 500).all()
    assert shares("iid", 4).min() > 30
    assert (shares("label", 10) == 200 * np.eye(10)).all()
    assert ((shares("label", 5) > 0).sum(1) == 2).all()
    assert ((shares("label", 25) > 0).sum(1) == 1).all()
    assert shares("dirichlet", 10, skew=0.05).std() > 5 * shares("dirichlet", 10, skew=100).std()
    assert shares("size", 10).sum(1).std() > 100


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("where", ["--simulate", pytest.param("-n", marks=pytest.mark.launches)])
def test_the_result_does_not_depend_on_the_partition(folder, kind, where):
    rows, weights = truth.blobs(2000), np.linspace(1, 2, 2000)
    truth.write("rows.h5", X=rows, y=CLASSES, w=weights)
    central = GossipKMeans(9, random_state=2).fit(rows, sample_weight=weights)
    job = ["kmeans", "rows.h5", "-k", 9, "-o", "out.h5", "--seed", 2, "--weights", "rows.h5:/w"]
    found = summary(*job, "--partition", kind, "--labels", "rows.h5:/y", where, 3)
    assert found["inertia"] == pytest.approx(central.inertia_, 1e-10)
    assert (truth.read("out.h5", "labels") == central.labels_).all()
    in_python = GossipKMeans(9, random_state=2, network=Simulator(3, partition=kind)).fit(
        rows, CLASSES, weights
    )
    assert in_python.cluster_centers_.tobytes() == truth.read("out.h5", "centroids").tobytes()
    assert (in_python.labels_ == central.labels_).all()


def test_missing_or_short_labels(folder):
    job = [
        "aggregate",
        "sum",
        truth.write("rows.h5", X=np.eye(4), y=np.ones(3)),
        "--partition",
        "label",
    ]
    assert "needs labels" in refusal(*job)
    assert "3 labels for the 4 rows" in refusal(*job, "--labels", "rows.h5:/y")
