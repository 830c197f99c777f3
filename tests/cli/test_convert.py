import csv
import os

import h5py
import numpy as np
import pytest
import truth
import writers
from running import refusal, summary
from scipy import sparse
from writers import WRITERS

from gossipml import arrays
from gossipml.data.table import Table

ROWS = writers.counts()
pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_becomes_hdf5(name, monkeypatch):
    monkeypatch.setattr(arrays, "PIECE_BYTES", 1000)
    is_sparse = summary("convert", writers.write(name, ROWS), "-o", "out.h5")["sparse"]
    with h5py.File("out.h5") as file:
        if is_sparse:
            parts = tuple(file["X"][part][:] for part in ("data", "indices", "indptr"))
            assert (
                sparse.csr_array(parts, tuple(file["X"].attrs["shape"])).toarray() == ROWS
            ).all()
        else:
            assert (file["X"][:] == ROWS).all()
            assert file["X"].chunks[1] == ROWS.shape[1]
        assert ("y" in file) == (name == "svmlight")


def test_converted_rows_can_be_streamed_where_they_lie():
    summary("convert", "synthetic:30000x40", "--target", "y", "-o", "out.h5")
    in_place = Table.named("out.h5").in_place(range(30_000))
    assert (in_place[:] == truth.read("out.h5", "X")).all()
    assert set(truth.read("out.h5", "y")) == set(range(10))


@pytest.mark.parametrize(
    ("command", "part"), [("kmeans", "centroids"), ("kmeans", "labels"), ("pca", "embedding")]
)
def test_parts_of_a_result_come_out_exactly(command, part):
    summary(command, writers.write("plain.npy", ROWS), "-k", 3, "-o", "result.h5")
    stored = truth.read("result.h5", part)
    for name in "out.npy", "out.csv", "out.tsv":
        summary("convert", f"result.h5:/{part}", "-o", name)
    assert np.load("out.npy").dtype == stored.dtype
    for found in (
        np.load("out.npy"),
        np.loadtxt("out.csv", delimiter=",", skiprows=1),
        np.loadtxt("out.tsv", skiprows=1),
    ):
        assert np.array_equal(found, stored)


def test_text_stays_text_and_a_lost_row_stays_nan():
    names = ["=1+1", 'a,"b"', "é"]
    truth.write("a.h5", X=[[1.0], [np.nan], [-3]], y=[name.encode() for name in names])
    summary("convert", "a.h5", "--target", "y", "-o", "out.csv")
    with open("out.csv", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [
            ["x0", "y"],
            ["1.0", "'=1+1"],
            ["nan", 'a,"b"'],
            ["-3.0", "é"],
        ]
    summary("convert", "a.h5:/y", "-o", "y.npy")
    summary("convert", "y.npy", "-o", "y.h5")
    assert np.load("y.npy").tolist() == np.char.decode(truth.read("y.h5", "X")).tolist() == names


def test_refusals_leave_no_file(folder):
    (folder / "a.csv").write_text("a,b\n" + "1,2\n" * 999 + "3,\n")
    assert "empty cell at row 999" in refusal("convert", "a.csv", "-o", "out.h5")
    assert "must end in .h5" in refusal("convert", "a.csv", "-o", "out.xlsx")
    assert "it is an input" in refusal("convert", "a.csv", "-o", "a.csv")
    assert "and the disk has" in refusal("convert", "synthetic:1000000000000x1000", "-o", "out.h5")
    assert os.listdir() == ["a.csv"]
