"""Files in each released format. They must open in every later release."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import truth
from running import summary

import gossipml

HERE = Path(__file__).parent
ROWS = np.array([[0, 0], [0, 1], [1, 0], [9, 9], [9, 8], [8, 9.0]])


def test_models_of_format_1():
    assert "".join(gossipml.load(HERE / "format-1-learn.h5").predict(ROWS)) == "aaabbb"
    embedding = gossipml.load(HERE / "format-1-pca.h5").transform(ROWS)[:, 0]
    np.testing.assert_allclose(embedding, (ROWS.sum(1) - 9) / np.sqrt(2))
    assert gossipml.load(HERE / "format-1-ratings.h5").top_items("ann")[0].tolist() == ["pie"]


def test_a_checkpoint_of_version_1(folder):
    shutil.copy(HERE / "checkpoint-1.h5", "checkpoint.h5")
    found = summary(
        "kmeans", truth.write("rows.h5", X=ROWS), "-k", 2, "-o", "out.h5", "--checkpoint", "."
    )
    assert (found["resumed"], found["seed"]) == (True, 0)
    assert found["inertia"] == pytest.approx(8 / 3)
