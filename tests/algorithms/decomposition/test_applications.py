"""MDS, spectral clustering, LSI and ratings, against central computations."""

import numpy as np
import pytest
import truth
from scipy.linalg import block_diag
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import adjusted_rand_score

from gossipml import (
    GossipFactorization,
    GossipLSI,
    GossipMDS,
    GossipSpectralClustering,
    InputError,
    Simulator,
)
from gossipml.studies.decomposition_slides import cities

NETWORKS = [Simulator(1), Simulator(3), Simulator(8, partition="size")]
POINTS = truth.blobs(300, 3)
DISTANCES = cdist(POINTS, POINTS)
GRAPH, COMMUNITIES = truth.communities([60, 40, 80, 50])


@pytest.mark.parametrize("network", NETWORKS, ids=repr)
def test_the_cities_by_signed_eigenvalue(network):
    model = GossipMDS(9, network=network).fit(cities())
    published = [
        13949791.25,
        2124813.27,
        183009.13,
        90600.52,
        37352.79,
        0,
        -412.23,
        -62312.07,
        -323706.77,
    ]
    np.testing.assert_allclose(model.eigenvalues_, published, atol=0.01)
    assert not model.embedding_[:, 5:].any()
    np.testing.assert_allclose(
        GossipMDS(3, network=network).fit(cities()).eigenvalues_, published[:3], atol=0.01
    )


@pytest.mark.parametrize("network", NETWORKS, ids=repr)
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_mds_restores_distances_for_new_points_too(network, kind):
    model = GossipMDS(5, network=network, random_state=0).fit(DISTANCES[:250, :250].astype(kind))
    places = np.vstack([model.embedding_, model.transform(DISTANCES[250:, :250])])
    np.testing.assert_allclose(
        cdist(places, places),
        DISTANCES,
        atol=(1e-3 if kind is np.float32 else 1e-6) * DISTANCES.max(),
    )


def test_mds_where_negative_eigenvalues_outweigh_positive_ones():
    distances = cdist(POINTS, POINTS, "chebyshev")
    centring = np.eye(300) - 1 / 300
    true = np.linalg.eigvalsh(-centring @ distances**2 @ centring / 2)
    assert -true[0] > true[-8]
    np.testing.assert_allclose(
        GossipMDS(8, network=Simulator(3)).fit(distances).eigenvalues_, true[:-9:-1], 1e-6
    )


def changed(matrix, *entries):
    matrix = matrix.copy()
    for row, column, value in entries:
        matrix[row, column] = value
    return matrix


@pytest.mark.parametrize(
    ("model", "matrix", "message"),
    [
        (GossipMDS(), DISTANCES[:200], "must be square, but this one is 200 x 300"),
        (
            GossipMDS(),
            changed(DISTANCES, (7, 250, DISTANCES[7, 250] * 1.01)),
            "must be symmetric, but row (7|250) ",
        ),
        (GossipMDS(), np.triu(DISTANCES), "must be symmetric"),
        (GossipMDS(), np.exp(-DISTANCES), "are these similarities"),
        (GossipMDS(301), DISTANCES, "k is 301"),
        (
            GossipSpectralClustering(),
            csr_array(changed(GRAPH, (200, 3, -1), (3, 200, -1))),
            "cannot be negative, but row (3|200), column (3|200) ",
        ),
        (GossipSpectralClustering(), csr_array(np.triu(GRAPH)), "must be symmetric"),
        (GossipSpectralClustering(2), np.eye(5), "only 0 vertices have an edge"),
        (GossipLSI(), -GRAPH, "term counts cannot be negative"),
    ],
)
def test_refusals(model, matrix, message):
    with pytest.raises(InputError, match=message):
        model.set_params(network=Simulator(3)).fit(matrix)


def clustered(matrix, k, network=NETWORKS[1], **settings):
    return GossipSpectralClustering(k, network=network, random_state=0, **settings).fit(
        csr_array(matrix)
    )


@pytest.mark.parametrize("network", NETWORKS, ids=repr)
def test_spectral_clustering_finds_communities(network):
    model = clustered(GRAPH + 3 * np.eye(len(GRAPH)), 4, network)
    assert adjusted_rand_score(model.labels_, COMMUNITIES) == 1
    roots = np.sqrt(GRAPH.sum(1))
    np.testing.assert_allclose(
        model.eigenvalues_, np.linalg.eigvalsh(GRAPH / roots / roots[:, None])[:-5:-1]
    )
    assert (model.predict(GRAPH) == model.labels_).all()


@pytest.mark.parametrize("protocol", ["async", "paper", "allreduce"])
def test_spectral_clustering_under_other_protocols(protocol):
    assert adjusted_rand_score(clustered(GRAPH, 4, protocol=protocol).labels_, COMMUNITIES) == 1


def test_more_components_than_vectors_in_a_block():
    graph, components = truth.communities([25] * 20, between=0)
    assert adjusted_rand_score(clustered(graph, 20).labels_, components) == 1


def test_isolated_vertices_change_nothing_for_the_others():
    model = clustered(block_diag(np.zeros((50, 50)), GRAPH, 0), 4)
    assert adjusted_rand_score(model.labels_[50:-1], COMMUNITIES) == 1
    assert model.summary_["n_isolated"] == 51
    np.testing.assert_allclose(model.embedding_[:50], 0)


def test_a_bipartite_graph_is_cut_by_community_and_not_by_side():
    links = truth.communities([50, 50], between=0.03)[0]
    model = clustered(np.kron([[0, 1], [1, 0]], links), 2)
    assert adjusted_rand_score(model.labels_, np.tile(np.repeat([0, 1], 50), 2)) == 1


def texts():
    rng = np.random.default_rng(0)
    topics = [[f"{stem}{n}" for n in range(60)] for stem in ("Sea", "élan", "road")]
    return [" ".join([*rng.choice(topics[n % 3], 20 - n % 3 * 5), "the a"]) for n in range(200)] + [
        ""
    ]


@pytest.mark.parametrize("network", NETWORKS, ids=repr)
@pytest.mark.parametrize("pruning", [{}, {"min_df": 12, "max_df": 0.5}])
def test_lsi_is_the_svd_of_scikit_learns_tfidf(network, pruning):
    tfidf = TfidfVectorizer(**pruning).fit_transform(texts())
    expected = TruncatedSVD(4, algorithm="arpack").fit_transform(tfidf)
    for given in texts(), CountVectorizer().fit_transform(texts()):
        model = GossipLSI(4, network=network, **pruning).fit(given)
        np.testing.assert_allclose(model.embedding_, expected, atol=1e-5)
        np.testing.assert_allclose(model.transform(given), expected, atol=1e-5)


def test_topics_and_queries():
    model = GossipLSI(3, max_df=0.5).fit(texts())
    stems = [{term.rstrip("0123456789") for term in topic} for topic in model.top_terms(5)]
    assert stems == [{"sea"}, {"élan"}, {"road"}]
    documents, cosines = model.query("ÉLAN3, unheard-of", 20)
    assert (documents % 3 == 1).all()
    assert cosines.min() > 0.99
    with pytest.raises(InputError, match="no term that the model knows"):
        model.query("nothing")


USERS, ITEMS, RATINGS = truth.ratings()


def rated(network=None, **settings):
    model = GossipFactorization(2, alpha=0.3, network=network, random_state=0, **settings)
    return model.fit_ratings(USERS[500:], ITEMS[500:], RATINGS[500:])


@pytest.mark.parametrize("protocol", ["paced", "allreduce", "walk", "merge"])
@pytest.mark.parametrize("network", NETWORKS, ids=repr)
def test_unseen_ratings_are_predicted_to_the_noise(protocol, network):
    errors = (
        rated(network, protocol=protocol).predict_ratings(USERS[:500], ITEMS[:500]) - RATINGS[:500]
    )
    assert np.sqrt(np.mean(errors**2)) < 0.14


@pytest.mark.parametrize("seed", range(12))
def test_few_ratings_are_fitted_to_the_noise_whatever_the_seed(seed):
    users, items, ratings = (values[:1700] for values in truth.ratings(seed=seed))
    model = GossipFactorization(2, alpha=0.1, random_state=seed).fit_ratings(users, items, ratings)
    assert model.summary_["rmse"] < 0.09


def test_ratings_end_at_a_stationary_point_on_any_network():
    model, alone = rated(Simulator(2), tol=1e-12, max_iter=5000), rated(tol=1e-12, max_iter=5000)
    np.testing.assert_allclose(model.components_, alone.components_, atol=1e-3)
    users, items, scale = USERS[500:], ITEMS[500:], RATINGS[500:].std()
    predicted = model.inverse_transform(model.embedding_) + model.user_biases_[:, None]
    errors = csr_array(((RATINGS[500:] - predicted[users, items]) / scale, (users, items)))
    np.testing.assert_allclose(
        errors.T @ model.embedding_ / scale, 0.3 * model.components_.T, atol=1e-3
    )
    np.testing.assert_allclose(
        errors @ model.components_.T, 0.3 * model.embedding_ / scale, atol=1e-3
    )


def test_top_items_unknown_names_and_new_users():
    model = rated()
    items, predicted = model.top_items(5, 100)
    assert set(items) == set(range(60)) - set(ITEMS[500:][USERS[500:] == 5])
    np.testing.assert_allclose(
        predicted, sorted(model.predict_ratings([5] * len(items), items))[::-1]
    )
    mean = RATINGS[500:].mean()
    expected = [mean, mean + model.user_biases_[5], mean + model.item_biases_[7]]
    np.testing.assert_allclose(model.predict_ratings([999, 5, 999], [999, 999, 7]), expected)
    matrix = csr_array((RATINGS[500:], (USERS[500:], ITEMS[500:])))
    np.testing.assert_allclose(model.transform(matrix), model.embedding_, atol=1e-9)
    np.testing.assert_allclose(model.fit(matrix).top_items(5, 100)[1], predicted)


def test_bad_ratings():
    with pytest.raises(InputError, match="2 ratings of item b by user a"):
        GossipFactorization(1).fit_ratings(["a", "a"], ["b", "b"], [1, 2])
    with pytest.raises(InputError, match="vectors of one length"):
        GossipFactorization(1).fit_ratings([1, 2], [1], [1, 2])
    with pytest.raises(InputError, match="did not converge in 2 iterations"):
        rated(max_iter=2)
