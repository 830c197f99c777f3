import h5py
import numpy as np
import pytest
import truth
from hypothesis import given
from hypothesis import strategies as st

from gossipml import InputError, arrays
from gossipml.data.table import Table

VALUES = np.arange(300).reshape(100, 3) % 127


def read(name, rows=None):
    table = Table.named(str(name))
    rows = range(table.n_rows) if rows is None else rows
    return table.rows(rows)


@pytest.mark.parametrize(
    ("stored", "working"),
    [
        ("u1", "u1"),
        ("i1", "f4"),
        (">i2", "f4"),
        ("f2", "f4"),
        (">f4", "f4"),
        ("i8", "f8"),
        ("f8", "f8"),
    ],
)
def test_numeric_types_are_read_exactly(folder, stored, working):
    rows = read(truth.write("a.h5", X=VALUES.astype(stored)))
    assert rows.dtype == working
    assert (rows == VALUES).all()


@given(st.lists(st.integers(0, 100), max_size=3), st.integers(0, 100), st.integers(0, 100))
def test_a_slice_of_a_glob_spans_its_files(tmp_path_factory, cuts, start, stop):
    folder = tmp_path_factory.mktemp("parts")
    for number, part in enumerate(np.split(VALUES, sorted(cuts))):
        with h5py.File(folder / f"{number}.h5", "w") as file:
            packing = {"chunks": (min(7, len(part)), 2), "compression": "gzip"} if len(part) else {}
            file.create_dataset("a/X", data=part.astype("f4" if number % 2 else "u1"), **packing)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "PIECE_BYTES", 200)
        assert np.array_equal(read(folder / "*.h5", range(start, stop)), VALUES[start:stop])


@pytest.mark.parametrize("name", ["a:b [1].h5", "a:b [1].h5:/X", "a:b [1].h5:X"])
def test_odd_file_names(folder, name):
    truth.write("a:b [1].h5", X=VALUES, y=np.ones(100))
    assert (read(name) == VALUES).all()


def test_a_matlab_matrix_is_stored_transposed(folder):
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        file.create_dataset("X", data=VALUES.T).attrs["MATLAB_class"] = np.bytes_("double")
    assert (read("a.mat", range(10, 100)) == VALUES[10:]).all()


def test_netcdf_packing_and_fill_values(folder):
    with h5py.File("a.nc", "w") as file:
        attributes = file.create_dataset("X", data=VALUES.astype("i2")).attrs
        attributes.update(scale_factor=[0.5], add_offset=[3.0], _FillValue=[20])
    assert (read("a.nc", range(6)) == VALUES[:6] / 2 + 3).all()
    with pytest.raises(InputError, match=r"missing value .* row 6, column 2"):
        read("a.nc")


def test_a_virtual_data_set_needs_all_its_sources(folder):
    layout = h5py.VirtualLayout(VALUES.shape, "f8")
    (folder / "in").mkdir()
    for half in 0, 1:
        truth.write(f"in/{half}.h5", X=VALUES[50 * half :][:50] * 1.0)
        layout[50 * half : 50 * half + 50] = h5py.VirtualSource(f"{half}.h5", "X", (50, 3))
    with h5py.File("in/all.h5", "w") as file:
        file.create_virtual_dataset("X", layout)
    assert (read("in/all.h5") == VALUES).all()
    (folder / "in/1.h5").unlink()
    with pytest.raises(InputError, match=r"source 1\.h5 is missing"):
        read("in/all.h5")


def test_a_header_that_claims_petabytes(folder):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("X", (2**45, 100), "f4", chunks=(10, 100))
    with pytest.raises(InputError, match="GiB, but next to none of it was written"):
        read("a.h5")


def test_a_slab_over_2_gibibytes(folder, large):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("X", (2**21 + 8, 1024), "u1")[-1] = 9
    assert read("a.h5")[-2:, -1].tolist() == [0, 9]


def test_files_of_other_programs(reference_data):
    formats = reference_data / "formats"
    assert read(formats / "iris.h5").shape == read(formats / "iris.nc").shape == (150, 4)
    with pytest.raises(InputError, match=r"has no data set /X\. It holds: "):
        read(formats / "adata_v0.11.4.h5ad")
    assert read(formats / "adata_v0.7.8.h5ad").shape == (30, 20)
