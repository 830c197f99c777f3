"""Runs on every rank, under pytest-mpi."""

import numpy as np
import pytest
import truth
from mpi4py import MPI
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from gossipml import (
    GossipClassifier,
    GossipFactorization,
    GossipKMeans,
    GossipLSI,
    GossipPCA,
    InputError,
    Simulator,
)

pytestmark = pytest.mark.mpi(min_size=2)
WORLD = MPI.COMM_WORLD
ROWS = truth.blobs(3000, 20, 12)


def mine(values, world=WORLD):
    return values[
        len(values) * world.rank // world.size : len(values) * (world.rank + 1) // world.size
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"init": "random", "n_init": 2},
        {"pushes": 1},
        {"private": True},
        {"spherical": True},
        {
            "protocol": "paper",
            "init": "independent",
            "shift": "paper",
            "max_iter": 30,
            "measure": True,
        },
        {"topology": "ring", "max_iter": 9},
    ],
    ids=str,
)
def test_mpi_equals_the_simulator_bit_for_bit(settings):
    weights = np.linspace(0, 2, len(ROWS))
    real = GossipKMeans(30, random_state=5, **settings)
    simulated = (
        clone(real).set_params(network=Simulator(WORLD.size)).fit(ROWS, sample_weight=weights)
    )
    real.fit(mine(ROWS), sample_weight=mine(weights))
    assert real.cluster_centers_.tobytes() == simulated.cluster_centers_.tobytes()
    assert real.history_.tobytes() == simulated.history_.tobytes()
    assert (real.labels_ == mine(simulated.labels_)).all()
    assert truth.timeless(real.summary_) == truth.timeless(simulated.summary_)


@pytest.mark.parametrize("protocol", ["paced", "allreduce"])
def test_unequal_and_empty_shards_follow_scikit_learn(protocol):
    start = truth.some_rows(ROWS, 12)
    rows = {1: ROWS[:5], WORLD.size - 1: ROWS[5:]}.get(WORLD.rank, ROWS[:0])
    model = GossipKMeans(12, init=start, shift="off", protocol=protocol).fit(rows)
    central = KMeans(12, init=start).fit(ROWS)
    np.testing.assert_allclose(model.cluster_centers_, central.cluster_centers_, atol=1e-9)
    assert len(set(WORLD.allgather(model.cluster_centers_.tobytes()))) == 1


def test_ranks_agree_on_a_drawn_seed():
    model = GossipKMeans(5).fit(mine(ROWS))
    (seed,) = set(WORLD.allgather(model.summary_["seed"]))
    assert GossipKMeans(5, random_state=seed).fit(mine(ROWS)).inertia_ == model.inertia_


def test_a_communicator_of_the_user_survives_clone():
    half = WORLD.Split(WORLD.rank % 2)
    rows = ROWS + 100 * (WORLD.rank % 2)
    model = clone(GossipKMeans(1, network=half)).fit(mine(rows, half))
    np.testing.assert_allclose(model.cluster_centers_[0], rows.mean(0))
    half.Free()


def test_what_is_wrong_on_one_rank_is_refused_on_all():
    last = WORLD.rank == WORLD.size - 1
    with pytest.raises(InputError, match="NaN at row 0, column 0"):
        GossipKMeans(3).fit(mine(ROWS) * (np.nan if last else 1))
    with pytest.raises(InputError, match="X has 19 columns on rank"):
        GossipKMeans(3).fit(mine(ROWS)[:, last:])
    with pytest.raises(InputError, match="n_clusters is 4 on rank"):
        GossipKMeans(3 + last).fit(mine(ROWS))


def test_a_classifier_on_shards_sorted_by_class_with_an_empty_rank():
    rows, labels = truth.classes()
    order = np.argsort(labels)
    own = np.array_split(order, WORLD.size - 1)[WORLD.rank - 1] if WORLD.rank else order[:0]
    model = GossipClassifier(random_state=0).fit(rows[own], labels[own].astype(str))
    alone = GossipClassifier(network=Simulator()).fit(rows, labels)
    assert abs(model.predict_proba(rows) - alone.predict_proba(rows)).mean() < 0.01


def test_decompositions_of_each_ranks_own_input():
    model = GossipPCA(3).fit(mine(ROWS))
    np.testing.assert_allclose(
        model.embedding_, mine(PCA(3, svd_solver="full").fit_transform(ROWS)), atol=1e-6
    )

    texts = ["red fish", "blue fish", "red hat hat", "old coat", "red coat"]
    whole = GossipLSI(2, network=Simulator()).fit(texts)
    np.testing.assert_allclose(
        GossipLSI(2).fit(mine(texts)).components_, whole.components_, atol=1e-9
    )

    users, items, ratings = truth.ratings()
    own = users % WORLD.size == WORLD.rank
    model = GossipFactorization(2, alpha=0.3).fit_ratings(users[own], items[own], ratings[own])
    assert np.std(model.predict_ratings(users[own], items[own]) - ratings[own]) < 0.12
    assert not set(model.top_items(WORLD.rank)[0]) & set(items[users == WORLD.rank])
