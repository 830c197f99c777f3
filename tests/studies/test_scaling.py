import csv
import json
import os
from pathlib import Path

import pytest
import truth
from running import command, refusal, summary

SMALL = "--dim", 4, "-k", 8, "--iterations", 3, "--repeats", 1
pytestmark = pytest.mark.usefixtures("folder")


def point(folder, name):
    return json.loads(Path(folder, "points", f"{name}.json").read_text())


@pytest.mark.launches
def test_a_local_study_reports_and_skips_what_is_done():
    study = "scale", "strong", *SMALL, "--rows", 3000, "-o", "a $b"
    first = summary(*study, "--ranks", "1,2")
    one, two, *_ = first["points"]
    assert [row["protocol"] for row in first["points"]] == [
        "paced",
        "paced",
        "allreduce",
        "allreduce",
    ]
    assert two["seconds"] == point("a $b", "paced-2-1")["fit_seconds"]
    assert two["speedup"] == pytest.approx(one["seconds"] / two["seconds"]) == 2 * two["efficiency"]
    assert (one["messages_per_rank"], one["wait_seconds"]) == (0, 0) < (two["bytes_per_rank"], 0)
    crowd = len(os.sched_getaffinity(0)) + 1
    again = summary(*study, "--ranks", f"1,{crowd}", "--protocols", "paced")
    assert (again["skipped"], again["points"][0]) == (1, one)
    with open("a $b/scaling.csv") as file:
        assert [row["oversubscribed"] for row in csv.DictReader(file)] == ["False", "True"]
    assert point("a $b", f"paced-{crowd}-1")["inertia"] == pytest.approx(
        point("a $b", "paced-1-1")["inertia"]
    )
    assert all(
        word in Path("a $b/scaling.md").read_text() for word in (f"{crowd}*", "numpy", "MPI")
    )
    assert Path("a $b/scaling.png").read_bytes().startswith(b"\x89PNG")
    assert "holds a study with rows = 3000, not 4000" in refusal(*study, "--rows", 4000)


@pytest.mark.launches
@pytest.mark.parametrize("job", ["kmeans", "learn", "svd"])
def test_the_simulator_sends_the_messages_that_real_ranks_do(job, monkeypatch):
    monkeypatch.setattr("gossipml.studies.scaling.projection.TIMINGS", 1)
    study = (
        "scale",
        "weak",
        "--job",
        job,
        *SMALL,
        "-k",
        4,
        "--rows",
        9000,
        "--ranks",
        3,
        "--protocols",
        "paced",
    )
    (real,), (simulated,) = (
        summary(*study, "--on", on, "-o", on)["points"] for on in ("local", "simulator")
    )
    assert real["messages_per_rank"] == simulated["messages_per_rank"] > 0
    assert real["rows"] == simulated["rows"] == 27_000
    assert (real["simulated"], simulated["simulated"]) == (False, True)
    assert "simulated" in Path("simulator/scaling.md").read_text()


def test_a_failed_point_is_named_and_the_rest_are_reported():
    truth.write("rows.h5", X=truth.blobs(100))
    study = "scale", "weak", "rows.h5", *SMALL, "--ranks", 1
    status, out, _ = command(*study, "--options=--pushes 2")
    assert status == 1
    assert "failed: allreduce-1-1: gossipml: error: pushes does not apply" in out
    assert point("scaling-weak", "paced-1-1")["n_rows"] == 100
    assert "101 clusters of 100 rows" in command(*study, "-k", 101, "-o", "mended")[2]
    assert summary(*study, "--protocols", "paced", "-o", "mended")["failed"] == {}


def test_a_dry_run_writes_nothing(folder):
    truth.write("it's.h5", X=truth.blobs(100))
    commands = summary("scale", "weak", "it's.h5", "--ranks", "1,4", "--dry-run")["commands"]
    assert len(commands) == 12
    assert [(each[each.index("--rows") + 1], each[-1]) for each in commands[:4:2]] == [
        ("25", "1"),
        ("100", "4"),
    ]
    assert os.listdir(folder) == ["it's.h5"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("rows.h5 --rows 60 --ranks 1,2", "needs 120 rows"),
        ("absent.h5", "no such file"),
        ("{rank}.h5", "with * in place"),
        ("--ranks 0", "whole numbers from 1"),
        ("--protocols walk", "must be one of paced"),
        ("--options=--frobnicate", "unrecognized arguments"),
    ],
)
def test_refusals(flags, cause):
    truth.write("rows.h5", X=truth.blobs(100))
    assert cause in refusal("scale", "weak", *flags.split())


def test_writing_the_scripts_keeps_an_edited_site():
    assert len(summary("jobs")["files"]) == 9
    Path("jobs/site.sh").write_text("ACCOUNT=mine\n")
    assert summary("jobs")["files"] == []
    assert Path("jobs/site.sh").read_text() == "ACCOUNT=mine\n"
    assert os.access("jobs/submit", os.X_OK)
