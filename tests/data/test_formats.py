import io
import os
import resource
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import scipy.io
import truth
import writers
from hypothesis import given, settings
from hypothesis import strategies as st
from running import ENVIRONMENT, mpirun, refusal, summary
from scipy import sparse
from writers import WRITERS

from gossipml import InputError, arrays
from gossipml.arrays import as_dense
from gossipml.data import lines
from gossipml.data.table import Table

ROWS = writers.counts()
pytestmark = pytest.mark.usefixtures("folder")


def read(name, rows=None):
    table = Table.named(str(name))
    return as_dense(table.rows(range(table.n_rows) if rows is None else rows))


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=8)
@given(st.integers(0, len(ROWS)), st.integers(0, len(ROWS)))
def test_any_rows_are_read_rightly(monkeypatch, name, start, stop):
    monkeypatch.setattr(arrays, "PIECE_BYTES", 1000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 500)
    start, stop = sorted([start, stop])
    assert np.array_equal(read(writers.write(name, ROWS), range(start, stop)), ROWS[start:stop])


def clustering(name, *where):
    found = summary("kmeans", name, "-k", 7, "--seed", 3, "-o", "out.h5", *where)
    centroids = truth.read("out.h5", "centroids")
    assert found["inertia"] == pytest.approx(truth.sse(ROWS, centroids))
    return centroids.round(6).tolist(), truth.read("out.h5", "labels").tolist()


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_clusters(name):
    expected = clustering(writers.write("plain.npy", ROWS))
    assert clustering(writers.write(name, ROWS)) == clustering(name, "--simulate", 4) == expected


ON_RANKS = """
import sys
from gossipml.cli.main import main
for name in sys.argv[1:]:
    assert main(["kmeans", name, "-k", "7", "--seed", "3", "-o", name + ".out"]) == 0
"""


@pytest.mark.launches
def test_every_format_gives_them_on_four_real_ranks():
    _, labels = clustering(writers.write("plain.npy", ROWS))
    done = mpirun(
        4, [sys.executable, "-c", ON_RANKS, *(writers.write(name, ROWS) for name in WRITERS)]
    )
    assert done.returncode == 0, done.stderr
    assert [
        name for name in WRITERS if truth.read(f"{name}.out", "labels").tolist() != labels
    ] == []


# Text that is cut at a line's end is a shorter table, and nothing in it says otherwise.
@pytest.mark.parametrize(
    "name", [name for name in WRITERS if not name.endswith(("sv", "svmlight"))]
)
@pytest.mark.parametrize("share", [0.01, 0.51, 0.97])
def test_a_truncated_file_is_refused(name, share):
    os.truncate(writers.write(name, ROWS), int(os.path.getsize(name) * share))
    assert name in refusal("kmeans", name, "-k", 2, "-o", "out.h5")


@pytest.mark.parametrize(
    "name", ["plain.npy", "csc.npz", "a.fvecs", "svmlight", "spreadsheet.csv", "bare.csv"]
)
@given(st.lists(st.tuples(st.integers(0, 400), st.binary(max_size=3)), min_size=1, max_size=3))
def test_a_damaged_file_is_read_or_refused(name, changes):
    with open(writers.write(name, ROWS[:12]), "rb") as file:
        content = bytearray(file.read())
    for place, new in changes:
        content[place % len(content) : place % len(content) + 1] = new
    with open(name, "wb") as file:
        file.write(content)
    try:
        table = Table.named(name)
        assert table.rows(range(table.n_rows)).shape == (table.n_rows, table.width)
    except InputError as error:
        message = str(error)
    else:
        message = name
    assert name in message


def _npy_claiming(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    return header.getvalue() + bytes(64)


ON_EACH = """
import sys
from gossipml.cli.main import main
print({main(["svd", name, "-k", "1", "-o", "out.h5"]) for name in sys.argv[1:]})
"""


def test_absurd_headers_are_refused_under_a_memory_cap(folder):
    banner = b"%%MatrixMarket matrix "
    files = {
        "rows.npy": _npy_claiming((2**40, 100)),
        "columns.npy": _npy_claiming((3, 2**40)),
        "wide.fvecs": np.int32([2**31 - 1, 0, 0]).tobytes(),
        "negative.bvecs": np.int32([-4, 0, 0]).tobytes(),
        "shape.mtx": banner + b"coordinate real general\n2000000000 2000000000 1\n1 1 1\n",
        "entries.mtx": banner + b"coordinate real general\n9 9 90000000000\n1 1 1\n",
        "array.mtx": banner + b"array real general\n900000 900000\n1\n",
        "index.svm": b"1 2000000000:1\n0 1:1\n",
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    with zipfile.ZipFile("member.npz", "w") as archive:
        archive.writestr("X.npy", files["rows.npy"])
    sparse.save_npz("shape.npz", sparse.coo_array(([1.0], ([0], [0])), (2**40, 9)))
    with h5py.File("unwritten.h5", "w") as file:
        file.create_dataset("X", (2**28, 100), "f4")
    done = subprocess.run(
        [sys.executable, "-c", ON_EACH, *os.listdir()],
        env=ENVIRONMENT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.stdout == "{2}\n", done.stderr
    assert all(name in done.stderr for name in os.listdir())


def test_svmlight_files_agree_on_their_columns(folder):
    (folder / "part-0.svm").write_text("0 1:1\n1 2:1 # a remark\n")
    (folder / "part-1.svm").write_text("1 2:2 4:1\n0 0:3\n")
    (folder / "new.svm").write_text("0 1:1 9:5\n1 2:3\n")
    whole = [[0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 2, 0, 1], [3, 0, 0, 0, 0]]
    assert read("part-*.svm").tolist() == whole
    assert summary("aggregate", "sum", "part-{rank}.svm", "--simulate", 2)["values"] == [
        3,
        1,
        3,
        0,
        1,
    ]
    assert summary("learn", "part-*.svm", "--test", "new.svm", "-o", "model.h5")["accuracy"] == 1
    assert (
        "beyond 0 to 4" in summary("predict", "model.h5", "new.svm", "-o", "out.h5")["warnings"][0]
    )
    assert truth.read("out.h5", "labels").tolist() == [0, 1]


def test_a_symmetric_matrix_market_file_is_mirrored(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 100)
    matrix, _ = truth.communities([9, 9])
    scipy.io.mmwrite("graph.mtx", sparse.coo_array(matrix), field="pattern", symmetry="symmetric")
    assert (read("graph.mtx") == matrix).all()


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([1.5, None, 2.5], "an empty cell at row 1, column 1 'b'"),
        ([[1, 2], [3, 4], [5]], "other than 2 values at row 2"),
        ([[1, 2], [3, None], [5, 6]], "at row 1, column 1"),
    ],
)
def test_holes_in_parquet(column, cause):
    pyarrow.parquet.write_table(pyarrow.table({"a": [0.5] * 3, "b": column}), "a.parquet")
    with pytest.raises(InputError, match=cause):
        read("a.parquet")


def test_a_pandas_store_is_refused_by_name():
    with h5py.File("a.h5", "w") as file:
        file.attrs["PYTABLES_FORMAT_VERSION"] = "2.1"
        file.create_dataset("frame/block0_values", data=ROWS).parent.attrs["pandas_type"] = "frame"
    for name in "a.h5", "a.h5:/frame":
        with pytest.raises(InputError, match="is a pandas store"):
            read(name)


SAMPLES = {
    "sipu/s1.data.gz": lambda path: np.loadtxt(path),
    "sipu/a3.data.gz": lambda path: np.loadtxt(path),
    "sipu/d31.data.gz": lambda path: np.loadtxt(path),
    "sipu/birch1.data.gz": lambda path: np.loadtxt(path),
    "sipu/spiral.data.gz": lambda path: np.loadtxt(path),
    "sipu/s1.labels0.gz": lambda path: np.loadtxt(path)[:, None],
    "bkm/gmd5x5.csv": lambda path: np.loadtxt(path, delimiter=","),
    "spambase/spambase.data": lambda path: np.loadtxt(path, delimiter=",", skiprows=1),
    "spambase/spambase_train.dat": None,
    "spambase/spambase_eval.dat": None,
    "formats/heart_scale": None,
    "formats/siftsmall_query.fvecs": lambda path: np.fromfile(path, "<f4").reshape(100, 129)[:, 1:],
    "formats/iris.h5": lambda path: truth.read(path, "data"),
    "formats/iris.nc": lambda path: truth.read(path, "data"),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_published_samples(reference_data, name):
    from sklearn.datasets import load_svmlight_file

    path = str(reference_data / name)
    expected = SAMPLES[name](path) if SAMPLES[name] else load_svmlight_file(path)[0].toarray()
    assert np.array_equal(read(path), expected)


def test_published_containers(reference_data):
    matlab, old, new = (
        reference_data / "formats" / n
        for n in ("testfile1.mat", "adata_v0.7.8.h5ad", "adata_v0.11.4.h5ad")
    )
    assert read(f"{matlab}:/data/arr_two_three").tolist() == [[1, 2], [3, 4], [5, 6]]
    assert read(f"{matlab}:/data/sparse_").shape == (10, 8)
    assert read(old).shape == (30, 20)
    for name, cause in {
        matlab: "more than one matrix",
        f"{matlab}:/data/arr_char": "MATLAB's char",
        f"{matlab}:/data/cell_": "MATLAB's cell",
        f"{matlab}:/data/complex_": "not real numbers",
        f"{matlab}:/data/arr_nan": "NaN at row 0",
        new: "has no data set /X. It holds: ",
        reference_data / "med/MED.ALL": "MED.ALL has ",
    }.items():
        with pytest.raises(InputError, match=cause):
            read(name)
