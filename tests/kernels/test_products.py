import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gossipml.kernels.products import times, transposed_times


@pytest.mark.parametrize("form", [np.float32, np.float64, np.uint8, csr_array])
def test_products_are_numpys(kernel, form):
    @given(
        st.integers(0, 40), st.integers(1, 700), st.integers(1, 20), st.booleans(), st.booleans()
    )
    def check(n_rows, width, count, shifted, squared):
        rng, squared = np.random.default_rng(width), squared and form is not csr_array
        rows = rng.integers(0, 250, (n_rows, width)) * (rng.random((n_rows, width)) < 0.5) * 1.0
        shift = rng.normal(size=width) if shifted else None
        true = rows ** (1 + squared) - (shift if shifted else 0)
        right, left = rng.normal(size=(width, count)), rng.normal(size=(n_rows, count))
        np.testing.assert_allclose(
            times(form(rows), right, 1, shift, squared), true @ right, atol=1e-7
        )
        np.testing.assert_allclose(
            transposed_times(form(rows), left, 1, shift, squared), true.T @ left, atol=1e-7
        )

    check()


@pytest.mark.parametrize("product", [times, transposed_times])
@pytest.mark.parametrize("form", [np.float32, csr_array])
def test_threads_change_nothing(product, form):
    rng = np.random.default_rng(0)
    rows, vectors = form(rng.normal(size=(1001, 1001))), rng.normal(size=(1001, 9))
    assert (product(rows, vectors, 3) == product(rows, vectors, 1)).all()
