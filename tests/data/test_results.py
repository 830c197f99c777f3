import resource
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import truth
from running import GOSSIPML, on_nodes, process, refusal, summary

import gossipml
from gossipml.data import results
from gossipml.runs import writing

KMEANS = ["kmeans", "rows.h5", "-k", "3", "-o", "out.h5"]


@pytest.fixture(autouse=True)
def rows(folder):
    return truth.write("rows.h5", X=truth.blobs(20_000))


def test_a_write_that_fails_midway_leaves_the_earlier_result(folder):
    summary(*KMEANS)
    earlier = (folder / "out.h5").read_bytes()
    limit = f"import os, resource, sys; resource.setrlimit({resource.RLIMIT_FSIZE}, (20000, 20000))"
    done = process(
        [sys.executable, "-c", f"{limit}; os.execv(sys.argv[1], sys.argv[1:])", *GOSSIPML, *KMEANS]
    )
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1] == "gossipml: error: cannot write out.h5: File too large"
    assert (folder / "out.h5").read_bytes() == earlier
    assert sorted(path.name for path in folder.iterdir()) == ["out.h5", "rows.h5"]


def test_a_link_as_output_is_followed(folder):
    (folder / "out.h5").symlink_to("real.h5")
    summary(*KMEANS)
    assert (folder / "out.h5").is_symlink()
    assert truth.read("real.h5", "centroids").shape == (3, 5)


def test_a_newer_format_is_refused():
    summary(*KMEANS)
    with h5py.File("out.h5", "r+") as file:
        file.attrs["format_version"] = results.FORMAT_VERSION + 1
    with pytest.raises(gossipml.InputError, match="upgrade"):
        gossipml.load("out.h5")


def test_a_pickle_is_never_loaded(folder):
    class Trap:
        def __reduce__(self):
            return open, ("sprung", "w")

    np.save("start.npy", np.array([[Trap()]]))
    assert "pickled objects" in refusal(*KMEANS, "--init", "start.npy")
    assert not (folder / "sprung").exists()


def test_a_write_over_2_gibibytes(folder, large):
    labels = np.zeros(2**29 + 100, np.int32)
    labels[-1] = 7
    own = writing.PerRow({"labels": labels}, range(len(labels)), len(labels), False)
    on_nodes(
        1,
        lambda gossip: writing.write_result(
            gossip, "big.h5", results.Contents("predict", {}, {}), own
        ),
    )
    with h5py.File("big.h5") as file:
        assert file["labels"][-2:].tolist() == [0, 7]
    (folder / "big.h5").unlink()


def test_a_file_of_format_1_opens_whole():
    model = gossipml.load(Path(__file__).with_name("format-1.h5"))
    assert model.cluster_centers_.tolist() == [[0, 1], [10, 2]]
    assert model.labels_.tolist() == [0, 0, 1, 1]
    assert (model.inertia_, model.history_["inertia"][-1], model.n_iter_) == (10, 10, 2)
    assert model.predict([[9, 9]]).tolist() == [1]
