import numpy as np
import pytest
import truth
from running import on_nodes
from scipy import stats
from sklearn.cluster import KMeans

from gossipml import GossipKMeans, Simulator
from gossipml.algorithms.clustering.seeding import draw_rows, exponentials
from gossipml.network.node import Node
from gossipml.shard import Shard


@pytest.mark.parametrize("init", ["kmeans++", "random"])
@pytest.mark.parametrize("max_iter", [1, 300])
def test_the_result_does_not_depend_on_the_node_count(init, max_iter):
    rows = truth.blobs(2000, 4, 15)
    settings = {"init": init, "max_iter": max_iter, "random_state": 3}
    one, *others = (
        GossipKMeans(25, network=Simulator(n), **settings).fit(rows) for n in (1, 2, 3, 7)
    )
    for other in others:
        np.testing.assert_allclose(other.cluster_centers_, one.cluster_centers_, atol=1e-9)
        assert (other.labels_ == one.labels_).all()


def test_keys_are_exponential():
    assert stats.kstest(exponentials(np.arange(50_000), 12345), "expon").pvalue > 0.01


def test_rows_are_drawn_in_proportion_to_weight():
    async def draws(gossip):
        shard = Shard(np.arange(4.0)[:, None], range(4), np.array([0, 1, 2, 5.0]))
        rng = np.random.default_rng(0)
        return [int((await draw_rows(gossip, shard, 1, rng))[0, 0]) for _ in range(2000)]

    shares = np.bincount(on_nodes(1, draws)[0]) / 2000
    np.testing.assert_allclose(shares, [0, 1 / 8, 2 / 8, 5 / 8], rtol=0.15)


@pytest.mark.parametrize("private", [False, True])
def test_seeding_on_skewed_shards_is_as_good_as_scikit_learn(private):
    rows = truth.blobs(8000, 10, 50)
    settings = {"shift": "off", "private": private, "network": Simulator(10)}
    ours = [GossipKMeans(50, random_state=seed, **settings).fit(rows).inertia_ for seed in range(3)]
    theirs = [KMeans(50, random_state=seed).fit(rows).inertia_ for seed in range(3)]
    assert np.mean(ours) <= np.mean(theirs)


def test_more_starts_are_never_worse():
    rows = truth.blobs(1000, 2, 20)
    settings = {"init": "random", "shift": "off", "random_state": 0}
    inertias = [GossipKMeans(20, n_init=n, **settings).fit(rows).inertia_ for n in (1, 3, 8)]
    assert inertias[0] >= inertias[1] >= inertias[2]
    assert inertias[2] < inertias[0]


@pytest.mark.parametrize(
    "init", ["kmeans++", "random", np.full((12, 5), 50.0)], ids=["++", "random", "empty"]
)
@pytest.mark.parametrize("private", [True, False])
def test_rows_are_sent_only_if_not_private(monkeypatch, init, private):
    rows, sent, push = truth.blobs(), [], Node.push
    rows[::100] += 30  # outliers: what seeding and relocation would pick

    def record(node, target, tag, payload, resend=True):
        sent.append(payload.ravel())
        push(node, target, tag, payload, resend)

    monkeypatch.setattr(Node, "push", record)
    GossipKMeans(
        12, init=init, private=private, random_state=0, network=Simulator(3), max_iter=2
    ).fit(rows)
    assert np.isin(rows, np.concatenate(sent)).any() != private


def test_private_shards_too_small_to_average_still_get_a_start():
    rows = truth.blobs(24, 2, 3, spread=30)
    model = GossipKMeans(3, private=True, random_state=0, network=Simulator(12)).fit(rows)
    assert model.inertia_ == pytest.approx(KMeans(3, n_init=10, random_state=0).fit(rows).inertia_)
