"""One matrix in every format, written by other libraries than gossipml."""

import gzip

import h5py
import numpy as np
import pyarrow
import pyarrow.parquet
import scipy.io
import truth
from scipy import sparse
from sklearn.datasets import dump_svmlight_file


def _chunked(path, rows):
    with h5py.File(path, "w") as file:
        file.create_dataset("a/b/X", data=rows.astype(">i2"), chunks=(7, 2), compression="gzip")


def _matlab(path, rows):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("X", data=rows.T).attrs["MATLAB_class"] = np.bytes_("double")


def _matlab_sparse(path, rows):
    matrix = sparse.csc_array(rows)
    with h5py.File(path, "w", userblock_size=512) as file:
        file.update(
            {
                "X/data": matrix.data,
                "X/ir": matrix.indices.astype("u8"),
                "X/jc": matrix.indptr.astype("u8"),
            }
        )
        file["X"].attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(len(rows)))


def _netcdf(path, rows):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("X", data=(2 * (rows - 3)).astype("i2"))
        dataset.attrs.update(scale_factor=[0.5], add_offset=[3.0], _FillValue=np.int16([-999]))


def _vecs(kind):
    def write(path, rows):
        with open(path, "wb") as file:
            for row in rows:
                file.write(np.int32(len(row)).tobytes() + row.astype(kind).tobytes())

    return write


def _parquet(path, rows):
    columns = {"name": [f"n{at}" for at in range(len(rows))]} | {
        f"c{at}": c for at, c in enumerate(rows.T)
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), path, row_group_size=len(rows) // 7 + 1)


def _embeddings(path, rows):
    columns = {"year": rows[:, 0], "vector": list(rows.astype("f4"))}
    pyarrow.parquet.write_table(pyarrow.table(columns), path, row_group_size=len(rows) // 3 + 1)


def _spreadsheet(path, rows):
    names = ";".join(f"c{at}" for at in range(rows.shape[1]))
    lines = [
        f'{at};"a; ""b""\nc";' + ";".join(f"{x:.1f}".replace(".", ",") for x in row)
        for at, row in enumerate(rows)
    ]
    with open(path, "w", encoding="utf-8-sig", newline="\r\n") as file:
        file.write(
            "\n".join(["Survey 2020;;", "", f"Id;note;{names}", *lines[:9], ";;;", *lines[9:], ""])
        )


def _gzipped(path, rows):
    with gzip.open(path, "wt") as file:
        np.savetxt(file, rows, "%6g")


def _svmlight(path, rows):
    dump_svmlight_file(rows, np.arange(len(rows)) % 2, path, zero_based=False)


# For whole numbers from 0 to 255, in an even number of columns.
WRITERS = {
    "plain.h5": lambda path, rows: truth.write(path, X=rows.astype("f4")),
    "chunked.h5": _chunked,
    "images.h5": lambda path, rows: truth.write(
        path, X=rows.reshape(len(rows), 2, -1).astype("u1")
    ),
    "csr.h5ad": lambda path, rows: truth.write_sparse(path, sparse.csr_array(rows)),
    "csc.h5ad": lambda path, rows: truth.write_sparse(path, sparse.csc_array(rows)),
    "dense.mat": _matlab,
    "sparse.mat": _matlab_sparse,
    "packed.nc": _netcdf,
    "plain.npy": np.save,
    "half.npy": lambda path, rows: np.save(path, rows.astype(">f2")),
    "fortran.npy": lambda path, rows: np.save(
        path, np.asfortranarray(rows.reshape(len(rows), 2, -1))
    ),
    "dense.npz": lambda path, rows: np.savez(path, X=rows, y=rows[:, 0]),
    "deflated.npz": np.savez_compressed,
    "csr.npz": lambda path, rows: sparse.save_npz(path, sparse.csr_array(rows)),
    "csc.npz": lambda path, rows: sparse.save_npz(path, sparse.csc_matrix(rows), False),
    "coo.npz": lambda path, rows: sparse.save_npz(path, sparse.coo_array(rows)),
    "a.fvecs": _vecs("<f4"),
    "a.bvecs": _vecs("u1"),
    "svmlight": _svmlight,
    "sparse.mtx": lambda path, rows: scipy.io.mmwrite(path, sparse.coo_array(rows)),
    "dense.mtx": scipy.io.mmwrite,
    "columns.parquet": _parquet,
    "embeddings.parquet": _embeddings,
    "bare.csv": lambda path, rows: np.savetxt(path, rows, "%g", ","),
    "numpy.tsv": lambda path, rows: np.savetxt(path, rows, delimiter="\t", header="made by numpy"),
    "spreadsheet.csv": _spreadsheet,
    "aligned.txt.gz": _gzipped,
}


def write(name, rows):
    WRITERS[name](name, rows)
    return name


def counts(n_rows=240, width=6, seed=0):
    """Clustered, a third of them zeros."""
    rng = np.random.default_rng(seed)
    centres = rng.integers(20, 230, (5, width)) * (rng.random((5, width)) > 1 / 3)
    chosen = centres[rng.integers(5, size=n_rows)]
    return (chosen + rng.integers(-19, 20, chosen.shape) * (chosen > 0)).astype(float)
