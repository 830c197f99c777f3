import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import truth
from running import command, mpirun, refusal, summary
from scipy.sparse import csc_array, csr_array

import gossipml

ROWS, NUMBERS = truth.classes(1200)
NAMES = np.array(["ash", "béech", "cedar"])[NUMBERS]
LEARN = "learn", "rows.h5:/X", "--target", "rows.h5:/y", "-o", "model.h5", "--seed", 1
TESTED = "--test", "rows.h5:/X", "--test-target", "rows.h5:/y"


@pytest.fixture(autouse=True)
def rows(folder):
    truth.write("rows.h5", X=ROWS, y=NAMES.astype(h5py.string_dtype()), numbers=NUMBERS)


def parameters():
    return gossipml.load("model.h5").parameters_


@pytest.mark.launches
@pytest.mark.parametrize("model", ["logistic", "mlp"])
def test_real_ranks_equal_simulated_nodes_and_predict(model):
    flags = (
        *LEARN,
        *TESTED,
        "--model",
        model,
        "--partition",
        "label",
        "--epochs",
        10,
        "--threads",
        1,
    )
    simulated, expected = summary(*flags, "--simulate", 3), parameters()
    real = summary(*flags, "-n", 3)
    assert (parameters() == expected).all()
    assert real["messages_per_rank"] == simulated["messages_per_rank"]
    summary("predict", "model.h5", "rows.h5:/X", "-o", "out.h5", "-n", 3)
    with h5py.File("out.h5") as file:
        labels, chances = file["labels"].asstr()[:], file["probabilities"][:]
        assert (file["classes"].asstr()[:][chances.argmax(1)] == labels).all()
    assert (labels == NAMES).mean() == pytest.approx(real["accuracy"])
    assert real["accuracy"] > 0.85
    np.testing.assert_allclose(chances.sum(1), 1)


@pytest.mark.launches
def test_a_model_of_ones_own_on_real_ranks_under_every_protocol():
    done = mpirun(3, [sys.executable, Path(__file__).parents[2] / "examples" / "own_model.py"])
    assert done.returncode == 0, done.stderr
    accuracies = [float(line.split()[1]) for line in done.stdout.splitlines()]
    assert len(accuracies) == 4
    assert min(accuracies) > 0.98


@pytest.mark.launches
def test_private_shards_with_a_model_for_each_rank():
    for rank in range(3):
        truth.write(f"shard-{rank}.h5", X=ROWS[rank == NUMBERS], y=NUMBERS[rank == NUMBERS])
    shards = "shard-{rank}.h5:/X", "--target", "shard-{rank}.h5:/y"
    summary(
        "learn",
        *shards,
        "-o",
        "m-{rank}.h5",
        "--protocol",
        "merge",
        "--local-rows",
        8,
        "--epochs",
        20,
        "-n",
        3,
    )
    assert min(gossipml.load(f"m-{rank}.h5").score(ROWS, NUMBERS) for rank in range(3)) > 0.8


@pytest.mark.launches
def test_a_missing_label_on_the_last_rank_stops_all():
    truth.write("bad.h5", y=np.append(NAMES[:-1], "").astype(h5py.string_dtype()))
    assert "missing label (NaN, infinity, None or empty) at row 1199" in refusal(
        *LEARN, "--target", "bad.h5", "-n", 3
    )
    assert not Path("model.h5").exists()


@pytest.mark.parametrize("form", [csr_array, csc_array])
@pytest.mark.parametrize("partition", ["contiguous", "iid"])
def test_sparse_files_give_what_python_does(form, partition):
    rows = form(ROWS * (np.random.default_rng(0).random(ROWS.shape) < 0.5))
    truth.write_sparse("sparse.h5", rows, y=NUMBERS)
    flags = "--target", "sparse.h5:/y", "--simulate", 3, "--partition", partition, "--seed", 1
    summary("learn", "sparse.h5", "-o", "model.h5", *flags)
    model = gossipml.GossipClassifier(
        network=gossipml.Simulator(3, partition=partition), random_state=1
    )
    assert (model.fit(rows, NUMBERS).parameters_ == parameters()).all()
    summary("predict", "model.h5", "sparse.h5", "-o", "out.h5", "--simulate", 2)
    with h5py.File("out.h5") as file:
        assert (file["labels"][:] == model.predict(rows)).all()


def test_labels_as_anndata_stores_them():
    summary(*LEARN)
    expected = parameters()
    categories = np.unique(NAMES)[::-1].astype(h5py.string_dtype())
    truth.write("cells.h5", **{"kind/codes": 2 - NUMBERS, "kind/categories": categories})
    summary(*LEARN, "--target", "cells.h5:/kind")
    assert (parameters() == expected).all()
    truth.write("cells.h5", **{"kind/codes": 1 - NUMBERS, "kind/categories": categories})
    assert "missing label at row" in refusal(*LEARN, "--target", "cells.h5:/kind")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "bad.h5:/short"], "has 5 labels for the 1200 rows"),
        (["--target", "bad.h5:/same"], "only one class, 4"),
        (["--target", "bad.h5:/nan"], "has NaN at row 3"),
        (["--target", "bad.h5:/real"], "is continuous"),
        (["--test", "rows.h5:/X"], "--test-target must name the labels"),
        ([*TESTED, "--test", "bad.h5:/narrow"], "have 2 columns, but the training rows 6"),
        ([*TESTED, "--test-target", "rows.h5:/numbers"], "no held-out label is a class"),
        (["-o", "rows.h5"], "it is an input"),
    ],
)
def test_refusals(flags, message):
    holed = np.where(np.arange(1200) == 3, np.nan, NUMBERS)
    truth.write(
        "bad.h5",
        short=NUMBERS[:5],
        same=np.full(1200, 4),
        nan=holed,
        real=ROWS[:, 0],
        narrow=ROWS[:, :2],
    )
    assert message in refusal(*LEARN, "--simulate", 2, *flags)
    assert not Path("model.h5").exists()


def test_a_run_that_diverges_saves_nothing():
    status, _, err = command(*LEARN, "--learning-rate", 1e6, "--alpha", 0)
    assert (status, "lower the learning rate (--learning-rate)" in err) == (2, True)
    assert not Path("model.h5").exists()


def test_another_width_at_predict():
    summary(*LEARN)
    truth.write("narrow.h5", X=ROWS[:, :2])
    assert "has 2 columns, but model.h5 was trained on 6" in refusal(
        "predict", "model.h5", "narrow.h5", "-o", "out.h5"
    )


def test_raw_spambase(reference_data):
    table = np.loadtxt(reference_data / "spambase" / "spambase.data", delimiter=",", skiprows=1)
    errors = []
    for fold in range(5):
        test, train = table[fold::5], np.delete(table, np.s_[fold::5], 0)
        truth.write("rows.h5", X=train[:, :-1], y=train[:, -1], TX=test[:, :-1], Ty=test[:, -1])
        found = summary(
            *LEARN, "--test", "rows.h5:/TX", "--test-target", "rows.h5:/Ty", "--simulate", 4
        )
        errors.append(1 - found["accuracy"])
    assert np.mean(errors) <= 0.085


def test_curves_and_the_comparison_of_protocols():
    summary(*LEARN, *TESTED, "--simulate", 4)
    summary(*LEARN, "-o", "alone.h5")
    summary("plot", "model.h5", "alone.h5", "-o", "curves.svg")
    assert "bytes sent per node" in Path("curves.svg").read_text()
    found = summary("reproduce", "rows.h5:/X", "--labels", "rows.h5:/y", "--study", "learning")
    assert len(found["learning"]) == 8
    assert (
        min(run["worst_accuracy"] for run in found["learning"] if run["protocol"] == "paced") > 0.8
    )
