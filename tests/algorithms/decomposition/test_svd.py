"""The SVD against LAPACK's."""

import tracemalloc

import numpy as np
import pytest
import truth
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, random_array
from scipy.sparse.linalg import svds
from sklearn.decomposition import PCA, TruncatedSVD

from gossipml import GossipFactorization, GossipPCA, GossipSVD, InputError, Simulator, kernels
from gossipml.studies import decomposition_slides

SOLVERS = ["gram", "lanczos"]
DECAYING = truth.with_spectrum(1 / np.arange(1, 151), 400, 150)


def check(model, rows, rtol=1e-6):
    rows = rows.astype(float) - isinstance(model, GossipPCA) * rows.mean(0, dtype=float)
    k, true = model.n_components, np.linalg.svd(rows, compute_uv=False)
    floor = 1e-9 * true[0] + 1e-300
    np.testing.assert_allclose(
        model.singular_values_, true[:k], rtol, atol=floor * (true[k - 1] < 100 * floor)
    )
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(k), atol=1e-9)
    np.testing.assert_allclose(model.embedding_, rows @ model.components_.T, atol=1e-6 * true[0])


@given(
    st.integers(1, 200),
    st.integers(1, 200),
    st.integers(1, 200),
    st.integers(1, 30),
    st.sampled_from(["auto", *SOLVERS]),
    st.sampled_from([np.float32, np.float64, csr_array]),
    st.sampled_from([GossipSVD, GossipPCA]),
    st.integers(1, 5),
)
def test_any_shape_and_rank(n_rows, width, rank, k, solver, form, kind, n_nodes):
    rng = np.random.default_rng(rank)
    rows = np.float32(rng.integers(-3, 4, (n_rows, rank)) @ rng.integers(-1, 2, (rank, width)))
    model = kind(
        min(k, n_rows, width), svd_solver=solver, network=Simulator(n_nodes), random_state=0
    )
    check(model.fit(form(rows)), rows)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(500, 200), (200, 500)])
@pytest.mark.parametrize(
    ("values", "k"),
    [
        (np.geomspace(1, 1e-6, 20), 20),
        (np.geomspace(1, 1e-12, 61), 31),
        (np.append(1e6, np.linspace(1, 0.5, 150)), 10),
        (np.append(np.ones(30), np.linspace(0.9, 0.1, 150)), 35),
        (np.array([3.0, 2, 1]), 12),
        (np.zeros(1), 3),
        (np.geomspace(1e90, 1e88, 40), 5),
        (np.geomspace(1e-90, 1e-92, 40), 5),
    ],
    ids=["six orders", "and a tail", "one giant", "repeated", "rank 3", "zero", "huge", "tiny"],
)
def test_hard_spectra(solver, shape, values, k):
    rows = truth.with_spectrum(values, *shape)
    check(GossipSVD(k, svd_solver=solver, network=Simulator(3), random_state=0).fit(rows), rows)


@pytest.mark.parametrize("solver", SOLVERS)
def test_float32_with_small_singular_values(solver):
    rows = truth.with_spectrum(np.geomspace(1, 1e-5, 30), 2000, 150).astype(np.float32)
    check(GossipSVD(25, svd_solver=solver, network=Simulator(3), random_state=0).fit(rows), rows)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", [np.float32, np.float64, csr_array])
def test_pca_far_from_the_origin(solver, form):
    rows = form(DECAYING * 100 + 1e6)
    model = GossipPCA(8, svd_solver=solver, network=Simulator(7), random_state=0).fit(rows)
    check(model, rows.toarray() if form is csr_array else rows)


@pytest.mark.parametrize(
    "rows", [DECAYING, DECAYING.T, np.kron(DECAYING[:, :70], [1, -1])], ids=["tall", "wide", "ties"]
)
def test_signs_are_the_same_on_any_network(rows):
    expected = GossipSVD(6).fit(rows).components_
    for n_nodes, settings in [
        (3, {"svd_solver": "gram"}),
        (8, {"svd_solver": "lanczos"}),
        (50, {}),
        (5, {"protocol": "allreduce"}),
        (5, {"topology": "ring"}),
    ]:
        network = Simulator(n_nodes, partition="size", loss=0.2)
        found = GossipSVD(6, network=network, random_state=n_nodes, **settings).fit(rows)
        np.testing.assert_allclose(found.components_, expected, atol=1e-5)


@pytest.mark.parametrize("whiten", [False, True])
def test_pca_is_scikit_learns(whiten):
    rows, new = DECAYING[:300] + 5, DECAYING[300:] + 5
    ours, theirs = (
        GossipPCA(5, whiten=whiten, network=Simulator(4)),
        PCA(5, whiten=whiten, svd_solver="full"),
    )
    np.testing.assert_allclose(ours.fit_transform(rows), theirs.fit_transform(rows), atol=1e-5)
    for name in "mean_", "components_", "explained_variance_", "explained_variance_ratio_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)
    restored = [model.inverse_transform(model.transform(new)) for model in (ours, theirs)]
    np.testing.assert_allclose(*restored)


def test_explained_variance_of_an_svd_is_scikit_learns():
    ours, theirs = (
        model.fit(DECAYING + 0.01) for model in (GossipSVD(4), TruncatedSVD(4, algorithm="arpack"))
    )
    np.testing.assert_allclose(
        ours.explained_variance_ratio_, theirs.explained_variance_ratio_, 1e-6
    )


def test_whitening_without_variance_gives_no_nan():
    embedding = GossipPCA(3, whiten=True).fit_transform(np.outer(np.arange(9.0), [1, 2, 3]))
    np.testing.assert_allclose(embedding.std(0, ddof=1), [1, 0, 0])


@pytest.mark.parametrize("kind", [GossipSVD, GossipPCA])
def test_a_sparse_matrix_is_never_made_dense(kind):
    rows = random_array((1000, 100_000), density=1e-3, format="csr", random_state=0)
    rows = csr_array(rows * (1 / np.arange(1, 1001))[:, None])
    tracemalloc.start()
    model = kind(4, network=Simulator(2), random_state=0).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6  # dense, it would take 800 MB
    centring = np.eye(1000) - (kind is GossipPCA) / 1000
    squares = np.linalg.eigvalsh(centring @ (rows @ rows.T).toarray() @ centring)[:-5:-1]
    np.testing.assert_allclose(model.singular_values_, np.sqrt(squares), 1e-6)


def test_sparse_entries_out_of_order_and_in_parts():
    rng = np.random.default_rng(0)
    rows = csr_array(
        (rng.normal(size=9000), rng.integers(200, size=9000), np.arange(301) * 30), (300, 200)
    )
    model = GossipSVD(5).fit(rows)
    np.testing.assert_allclose(model.singular_values_, svds(rows.toarray(), 5)[1][::-1], 1e-6)
    variance = model.explained_variance_ / model.explained_variance_ratio_
    np.testing.assert_allclose(variance, rows.toarray().var(0).sum())


def test_after_a_crash_the_result_is_of_the_survivors():
    with pytest.warns(UserWarning, match="were lost"):
        model = GossipSVD(3, network=Simulator(4, crash={0: 0.2}), random_state=0).fit(DECAYING)
    assert np.isnan(model.embedding_[:100]).all()
    np.testing.assert_allclose(model.singular_values_, np.linalg.svd(DECAYING[100:])[1][:3], 1e-6)


def test_refusals():
    with pytest.raises(InputError, match=r"k is 151, but .* has at most 150"):
        GossipSVD(151).fit(DECAYING)
    with pytest.raises(InputError, match="did not converge in 2 iterations"):
        GossipSVD(5, svd_solver="lanczos", max_iter=2).fit(DECAYING)
    with pytest.raises(InputError, match="walk did not converge"):
        GossipSVD(5, protocol="walk", epochs=1, network=Simulator(40), tol=1e-3).fit(DECAYING)
    with pytest.raises(InputError, match="diverged: lower the learning rate"):
        GossipSVD(5, protocol="walk", epochs=9, learning_rate=50).fit(DECAYING)


@pytest.mark.parametrize("protocol", ["walk", "merge"])
@pytest.mark.parametrize(
    "table",
    [decomposition_slides.documents(), decomposition_slides.cities()],
    ids=["documents", "cities"],
)
@pytest.mark.parametrize("n_nodes", [1, 9])
def test_the_walk_on_the_slides_tables(protocol, table, n_nodes):
    model = GossipSVD(3, protocol=protocol, network=Simulator(n_nodes), random_state=0).fit(table)
    assert truth.angles(model.components_, np.linalg.svd(table)[2][:3]).max() < 1e-2


@pytest.mark.parametrize("kind", [GossipSVD, GossipPCA, GossipFactorization])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_default_step_suits_any_scale_and_an_outlier(kind, scale):
    rows = DECAYING * scale
    rows[7] *= 15
    check(
        kind(3, protocol="walk", network=Simulator(3), epochs=100, random_state=0).fit(rows),
        rows,
        1e-3,
    )


def test_the_updates_are_the_slides():
    rng = np.random.default_rng(0)
    y, x, a, rate = rng.normal(size=(11, 3)), rng.normal(size=3), rng.normal(size=11), 0.05
    error = a - x @ y.T
    rank_k = y + rate * np.outer(error, x), x + rate * error @ y
    deflating, rest = (y.copy(), x.copy()), a
    for column in range(3):
        error = rest - x[column] * y[:, column]
        deflating[1][column] += rate * error @ y[:, column]
        deflating[0][:, column] += rate * error * x[column]
        rest = rest - x[column] * deflating[0][:, column]
    kernel = kernels.kernel()
    for update, expected, more in (
        (kernel.rank_k_update, rank_k, []),
        (kernel.deflating_update, deflating, [np.ones(3)]),
    ):
        walking, own = y.T.copy(), x[None].copy()
        update(walking, a[None].copy(), own, rate, *more)
        np.testing.assert_allclose(walking.T, expected[0])
        np.testing.assert_allclose(own[0], expected[1])


@pytest.mark.parametrize("kind", [GossipSVD, GossipFactorization])
def test_the_printed_step(kind):
    table = decomposition_slides.cities()
    check(
        kind(2, protocol="walk", learning_rate=0.03, epochs=3000, random_state=0).fit(table),
        table,
        1e-4,
    )


def test_the_slides_tables_are_copied_rightly():
    values = np.linalg.svd(decomposition_slides.documents())[1]
    np.testing.assert_allclose(values[:5], [3.5136, 2.6464, 2.3785, 2.1563, 2.0426], atol=1e-4)
