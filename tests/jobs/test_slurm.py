"""The scripts in `jobs`, through a real SLURM of at least two nodes. `.ci/with-slurm` starts one."""

import csv
import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import truth
from running import ENVIRONMENT, GOSSIPML, process, summary

pytestmark = [
    pytest.mark.slurm,
    pytest.mark.skipif(
        "GOSSIPML_SLURM_MPI" not in os.environ,
        reason="the SLURM tests were left out: run them under .ci/with-slurm, with GOSSIPML_SLURM_MPI=pmi2",
    ),
]

ROWS, LABELS = truth.classes(3000, 6, 3, apart=3)
ODD = """it's a "test" $HOME %j"""


@pytest.fixture(autouse=True)
def jobs(tmp_path, monkeypatch):
    """The scripts in one oddly named folder, and the work in another."""
    scripts, work = tmp_path / f"scripts {ODD}", tmp_path / f"work {ODD.removesuffix('%j')}"
    summary("jobs", scripts)
    with open(scripts / "site.sh", "a") as site:
        site.write(f"MPI_TYPE={os.environ['GOSSIPML_SLURM_MPI']} RANKS_PER_NODE=2\n")
        site.write(f"prepare() {{ PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH; }}\n")
    work.mkdir()
    monkeypatch.chdir(work)
    truth.write(f"{ODD}.h5", X=ROWS, y=LABELS)
    return scripts


def submit(*command):
    done = process([command[0], "--parsable", *command[1:]])
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def state_of(job):
    words = subprocess.check_output(["scontrol", "-o", "show", "job", job], text=True).split()
    return dict(word.split("=", 1) for word in words if "=" in word)


def log_of(job):
    return path.read_text() if (path := Path(f"slurm-{job}.out")).exists() else ""


def wait_for(job, condition):
    deadline = time.monotonic() + 100
    while not condition(state := state_of(job)):
        assert time.monotonic() < deadline, log_of(job)
        time.sleep(0.1)
    return state


def ended(job, status=0):
    state = wait_for(job, lambda state: state["JobState"] in ("COMPLETED", "FAILED"))
    assert state["ExitCode"] == f"{status}:0", log_of(job)
    return state


def fit(jobs, script, *arguments):
    job = submit(
        jobs / "submit", "-n", 4, jobs / script, f"{ODD}.h5:/X", *arguments, "-o", f"out {ODD}.h5"
    )
    assert ended(job)["NumNodes"] == "2"
    assert not Path(f"checkpoint-{job}").exists()
    return f"out {ODD}.h5"


def test_kmeans(jobs):
    result = fit(jobs, "kmeans.sbatch", "-k", 5, "--tol", 0)
    centroids = truth.read(result, "centroids")
    np.testing.assert_allclose(truth.lloyd_step(ROWS, centroids), centroids)
    assert (truth.read(result, "labels") == truth.nearest(ROWS, centroids)).all()


def test_learn(jobs):
    summary("predict", fit(jobs, "learn.sbatch", "--target", "y"), f"{ODD}.h5", "-o", "found.h5")
    assert (truth.read("found.h5", "labels") == LABELS).mean() > 0.99


def test_svd(jobs):
    values = truth.read(fit(jobs, "svd.sbatch", "-k", 3), "singular_values")
    np.testing.assert_allclose(values, np.linalg.svd(ROWS, compute_uv=False)[:3], 1e-8)


def test_plain_sbatch_finds_the_site_and_passes_the_status_on(jobs):
    job = submit("sbatch", "-N", 2, jobs / "kmeans.sbatch", "absent.h5", "-k", 2, "-o", "out.h5")
    assert ended(job, 2)["Restarts"] == "0"
    assert log_of(job).count("absent.h5: no such file") == 1


def test_a_signalled_job_is_requeued_and_ends_rightly(jobs):
    flags = [
        "synthetic:200000x32",
        "-k",
        "200",
        "--seed",
        "1",
        "--shift",
        "off",
        "--tol",
        "0",
        "--max-iter",
        "150",
        "--json",
        "-o",
    ]
    job = submit(jobs / "submit", "-n", 4, jobs / "kmeans.sbatch", *flags, "out.h5")
    wait_for(job, lambda _: "iteration 1:" in log_of(job))
    subprocess.run(["scancel", "--batch", "--signal=USR1", job], check=True)
    assert ended(job)["Restarts"] == "1"
    found, undisturbed = (
        json.loads(log_of(job).splitlines()[-1]),
        summary("kmeans", *flags, "whole.h5"),
    )
    assert found["resumed"]
    assert found["inertia"] == pytest.approx(undisturbed["inertia"], 1e-9)
    assert (truth.read("out.h5", "labels") == truth.read("whole.h5", "labels")).all()


SMALL = [
    "--rows",
    2000,
    "--dim",
    4,
    "-k",
    8,
    "--iterations",
    3,
    "--repeats",
    1,
    "--protocols",
    "paced",
]


@pytest.mark.parametrize(("kind", "rows"), [("strong", [2000, 2000]), ("weak", [2000, 8000])])
def test_a_study_submits_each_point_in_its_own_size(jobs, kind, rows):
    ended(submit(jobs / "submit", jobs / f"{kind}.sbatch", *SMALL, "--ranks", "1,4", "-o", ODD))
    with open(f"{ODD}/scaling.csv") as file:
        assert [(int(row["ranks"]), int(row["rows"])) for row in csv.DictReader(file)] == [
            *zip([1, 4], rows, strict=True)
        ]
    point = Path(ODD, "points", "paced-4-1")
    allocation = state_of(point.with_suffix(".job").read_text())
    assert (allocation["NumTasks"], allocation["NumNodes"]) == ("4", "2")
    assert "iteration 1" in point.with_suffix(".log").read_text()
    assert json.loads(point.with_suffix(".json").read_text())["n_iter"] == 3


def test_a_stopped_study_goes_on_and_names_the_point_that_slurm_refused(jobs):
    study = [
        *GOSSIPML,
        "scale",
        "strong",
        "--on",
        "slurm",
        *map(str, SMALL),
        "--ranks",
        "4,5000",
        "--json",
    ]
    with subprocess.Popen(
        study, env=ENVIRONMENT | {"GOSSIPML_JOBS": str(jobs)}, stderr=subprocess.PIPE
    ) as first:
        assert b"waiting for" in first.stderr.readline()
        first.terminate()
        assert first.wait() == 75
    job = Path("scaling-strong/points/paced-4-1.job").read_text()
    done = process(study, GOSSIPML_JOBS=str(jobs))
    found = json.loads(done.stdout)
    assert (done.returncode, [row["ranks"] for row in found["points"]]) == (1, [4])
    assert "can never start it: Partition" in found["failed"]["paced-5000-1"]
    assert Path("scaling-strong/points/paced-4-1.job").read_text() == job


def test_slurm_would_take_1000_ranks(jobs):
    with open(jobs / "site.sh", "a") as site:
        site.write("RANKS_PER_NODE=250\n")
    tests = [
        [jobs / "submit", "--test-only", "-n", 1000, jobs / f"{name}.sbatch"]
        for name in ("kmeans", "learn", "svd")
    ]
    for kind in "strong", "weak":
        dry = process(
            [*GOSSIPML, "scale", kind, "--on", "slurm", "--dry-run", "--json"],
            GOSSIPML_JOBS=str(jobs),
        )
        largest = json.loads(dry.stdout)["commands"][-1]
        tests.append([*largest[:2], "--test-only", *largest[2:]])
        assert process([jobs / "submit", "--test-only", jobs / f"{kind}.sbatch"]).returncode == 0
    for test in tests:
        assert "using 1000 processors" in process(test).stderr
