import csv

import pytest
import truth
from running import refusal, summary

from gossipml.studies import kmeans_paper


@pytest.fixture(autouse=True)
def rows(folder):
    truth.write("rows.h5", X=truth.blobs(), y=truth.blobs()[:, 0] > 0)


def run(name, *flags):
    summary("kmeans", "rows.h5:/X", "-k", 5, "-o", name, "--seed", 0, *flags)
    return name


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_each_format(folder, name, start):
    summary(
        "plot",
        run("one.h5"),
        run("two.h5", "--simulate", 4, "--protocol", "paper", "--measure"),
        "-o",
        name,
    )
    assert (folder / name).read_bytes().startswith(start)


def test_a_file_name_stays_text(folder):
    summary("plot", run(r"_a $\nonsense$.h5"), "-o", "a.svg")
    assert "nonsense" in (folder / "a.svg").read_text()


@pytest.mark.parametrize("width", [1, 2, 5])
def test_without_the_rows_the_centroids_are_drawn(folder, width):
    truth.write("rows.h5", X=truth.blobs(width=width))
    run("one.h5", "--max-iter", 1)
    (folder / "rows.h5").unlink()
    summary("plot", "one.h5", "-o", "a.svg")
    assert "data adds the rows" in (folder / "a.svg").read_text()


def test_what_cannot_be_drawn():
    summary("predict", run("one.h5"), "rows.h5", "-o", "labels.h5")
    assert "no history" in refusal("plot", "labels.h5")
    assert "not a result" in refusal("plot", "rows.h5")
    assert "must end in .png" in refusal("plot", "one.h5", "-o", "a.txt")
    assert "no such file" in refusal("plot", "one.h5", "--data", "absent.h5")


@pytest.mark.parametrize("data", [[], ["rows.h5"], ["rows.h5", "--labels", "rows.h5:/y"]], ids=len)
def test_reproduce_draws_four_figures_that_match_central_runs(folder, monkeypatch, data):
    monkeypatch.setitem(kmeans_paper.SIZES, "quick", kmeans_paper.Size((4, 8), 8, 800, 400, 25))
    summary("reproduce", *data, "-k", 4, "-o", "out", "--study", "kmeans")
    assert all(
        (folder / f"out/figure-{number}.png").stat().st_size > 10_000 for number in (1, 2, 3, 4)
    )
    runs = {
        run["run"]: run
        for run in csv.DictReader((folder / "out/figures.csv").read_text().splitlines())
    }
    gossiped, central = runs["gossip, shift off"], runs["central, shift off"]
    assert float(gossiped["mse"]) == pytest.approx(float(central["mse"]), 1e-6)
    assert (float(gossiped["rec"]) < 1e-7, float(gossiped["pmm"])) == (True, 0)
