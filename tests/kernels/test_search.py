import numpy as np
import pytest
import truth
from hypothesis import given
from hypothesis import strategies as st

from gossipml import InputError, kernels
from gossipml.kernels.nearest import nearby_order, nearest_labels


def codebook_for(kernel, rows, centroids, zoom, group_size):
    """Any grid must give exact labels: `zoom` makes it too coarse, or too small for the rows."""
    centre = rows[0].astype(float)
    scale = float(
        np.float32(zoom * kernel.GRID_RADIUS / (np.linalg.norm(rows - centre, axis=1).max() or 1))
    )
    order = nearby_order(centroids, group_size)
    return kernel.Codebook(kernel.Grid(centre, scale), centroids, order, group_size)


def assert_nearest(rows, centroids, labels):
    distances = truth.squared_distances(rows, centroids)
    assert (distances[np.arange(len(rows)), labels] <= distances.min(1) * (1 + 1e-13)).all()


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = (
        draw(st.sampled_from([1, 7, 50, 1100])),
        draw(st.sampled_from([1, 2, 3, 8, 17, 33, 130])),
    )
    dtype = draw(st.sampled_from([np.float32, np.float64, np.uint8]))
    if dtype == np.uint8:
        rows = rng.integers(0, draw(st.sampled_from([2, 256])), shape)
    else:
        tails = draw(st.sampled_from([1, 30]))
        rows = rng.standard_t(tails, shape) + draw(st.sampled_from([0, 1e5]))
        rows *= draw(st.sampled_from([1e-12, 1, 1e12]))
    rows = rows.astype(dtype)
    centroids = rows[rng.integers(len(rows), size=draw(st.sampled_from([1, 2, 15, 16, 17, 100])))]
    layout = draw(st.sampled_from([1e-3, 0.9, 5])), draw(st.sampled_from([4, 8, 16, 48, 112]))
    return rows, centroids.astype(float), layout, rng


@given(problems())
def test_labels_and_sums_stay_exact_as_centroids_move(kernel, problem):
    rows, centroids, layout, rng = problem
    codebook = codebook_for(kernel, rows, centroids, *layout)
    bounds, labels = (
        np.empty(kernel.bounds_shape(codebook, len(rows)), np.uint16),
        np.empty(len(rows), np.int32),
    )
    counts, spread = np.zeros(len(centroids)), rows.astype(float).std(0)
    for step in [0, 0.3, 0.01, 0.01, 1e-5, 0, 100, 0.1]:
        moving = rng.random((len(centroids), 1)) < 0.7
        centroids = centroids + moving * step * spread * rng.normal(size=centroids.shape)
        codebook.move_to(centroids)
        change = np.zeros((len(centroids), rows.shape[1] + 3))
        kernel.search(
            codebook, rows, labels, bounds=bounds, fresh=not counts.any(), statistics=change
        )
        counts += change[:, -2]
        assert_nearest(rows, centroids, labels)
        assert (counts == np.bincount(labels, minlength=len(centroids))).all()


@given(problems())
def test_a_barred_label_gives_the_runner_up(kernel, problem):
    rows, centroids, layout, _ = problem
    centroids = np.vstack([centroids, rows.mean(0)])
    first, found = truth.nearest(rows, centroids).astype(np.int32), np.empty(len(rows))
    codebook = codebook_for(kernel, rows, centroids, *layout)
    kernel.search(codebook, rows, np.empty_like(first), barred=first, distances=found)
    np.testing.assert_allclose(
        found, np.sort(truth.squared_distances(rows, centroids))[:, 1], 1e-12
    )


def test_an_exact_tie_goes_to_the_lowest_label(kernel):
    rows = np.random.default_rng(0).integers(0, 3, (2000, 6)).astype(np.uint8)
    centroids, labels = rows[:70].astype(float), np.empty(2000, np.int32)
    kernel.search(codebook_for(kernel, rows, centroids, 0.9, 16), rows, labels)
    assert (labels == truth.nearest(rows, centroids)).all()


@pytest.mark.parametrize("outlier", [0, 1e9])
def test_greedy_seeding_chooses_as_a_plain_loop_does(kernel, outlier):
    rng = np.random.default_rng(0)
    rows, weights, uniforms = rng.normal(size=(200, 9)), rng.random(200), rng.random((25, 16))
    rows[7] += outlier

    def draw(odds, uniform):
        return np.searchsorted(odds.cumsum(), uniform * odds.cumsum()[-1], side="right")

    pairs, expected = truth.squared_distances(rows, rows), [draw(weights, uniforms[0, 0])]
    for uniform in uniforms[1:]:
        covered = pairs[expected].min(0)
        trials = draw(weights * covered, uniform)
        expected.append(trials[(np.minimum(pairs[trials], covered) @ weights).argmin()])
    chosen = kernel.greedy_plus_plus(kernel.Grid(np.zeros(9), 7000.0), rows, weights, uniforms)
    assert chosen.tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "size"), [("f4", 1e-42), ("f4", 5e37), ("f8", 1e-140), ("f8", 1e99)]
)
def test_the_ends_of_the_number_range(dtype, size):
    rows = (np.random.default_rng(0).normal(size=(500, 12)) * size).astype(dtype)
    centroids = truth.some_rows(rows, 20)
    assert_nearest(rows, centroids, nearest_labels(rows, centroids, threads=2))


def test_a_variable_chooses_the_build(monkeypatch):
    monkeypatch.setenv("GOSSIPML_KERNEL", "baseline")
    assert kernels.variant() == "baseline"
    monkeypatch.setenv("GOSSIPML_KERNEL", "sparc")
    with pytest.raises(InputError, match=r"this processor runs: .*baseline"):
        kernels.variant()
