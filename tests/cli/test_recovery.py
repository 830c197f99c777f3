"""Checkpoints, signals, dead ranks and slow ones."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import truth
from running import ENVIRONMENT, GOSSIPML, command, mpirun, process, refusal, summary
from victims import Job, send

from gossipml.data import checkpoints
from gossipml.gossip.pace import Paces

pytestmark = pytest.mark.usefixtures("folder")
ROWS = truth.blobs(3000, 4, 40, spread=2)
KMEANS = "kmeans", "rows.h5:/X", "-k", 25, "-o", "out.h5", "--seed", 1
SAVING = "--checkpoint", "saved", "--checkpoint-every", 0
LATEST, PREVIOUS = Path("saved/checkpoint.h5"), Path("saved/checkpoint.previous.h5")


@pytest.fixture(autouse=True)
def rows(folder):
    truth.write("rows.h5", X=ROWS, y=ROWS[:, 0] > 0)


def stop_at(monkeypatch, count, *arguments, number=signal.SIGUSR1):
    """Run the command, with a signal after so many checkpoints."""
    save, calls = checkpoints.save, []

    def counting(*given):
        save(*given)
        calls.append(1)
        if len(calls) == count:
            signal.raise_signal(number)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "save", counting)
        status, _, err = command(*arguments, *SAVING)
    assert (status, "resumes from saved" in err) == (75, True), err
    assert not Path("out.h5").exists()


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--shift", "paper"],
        ["--n-init", 3, "--max-iter", 30],
        ["--spherical"],
        ["-k", 3, "--tol", 0],
    ],
    ids=str,
)
def test_kmeans_goes_on_from_any_iteration_on_any_node_count(monkeypatch, flags):
    if "--tol" in flags:  # slow to converge, so that it takes momentum
        monkeypatch.setattr("gossipml.algorithms.clustering.improving.PATIENCE", 3)
    expected = summary(*KMEANS, *flags, "-o", "whole.h5")
    n_steps = expected["n_iter"] * (2 if "--n-init" in flags else 1)
    for step in range(1, n_steps, max(1, n_steps // 9)):
        stop_at(monkeypatch, step, *KMEANS, *flags, "--simulate", 2)
        found = summary(*KMEANS, *flags, "--checkpoint", "saved", "--simulate", 1 + step % 4)
        assert (found["resumed"], found["n_iter"]) == (True, expected["n_iter"])
        assert (truth.read("out.h5", "labels") == truth.read("whole.h5", "labels")).all()
        np.testing.assert_allclose(
            *(truth.read(path, "history")["inertia"] for path in ("out.h5", "whole.h5"))
        )
        for path in Path("out.h5"), LATEST, PREVIOUS:
            path.unlink()


def test_a_resumed_run_does_only_what_was_left(monkeypatch):
    whole = summary(*KMEANS, "-o", "whole.h5", "--simulate", 2)
    stop_at(monkeypatch, whole["n_iter"] - 1, *KMEANS, number=signal.SIGTERM)
    assert (
        summary(*KMEANS, *SAVING, "--simulate", 2)["messages_per_rank"]
        < whole["messages_per_rank"] / 5
    )


WIDE = truth.with_spectrum(np.linspace(1, 0.5, 300), 400, 300)
LEARN = [
    "learn",
    "rows.h5:/X",
    "--target",
    "rows.h5:/y",
    "--test",
    "rows.h5:/X",
    "--test-target",
    "rows.h5:/y",
]


@pytest.mark.parametrize(
    ("job", "count", "figure", "tolerance"),
    [
        ([*LEARN, "--model", "mlp", "--epochs", 9], 10, "accuracy", 0.01),
        ([*LEARN, "--protocol", "merge"], 9, "accuracy", 0.01),
        ([*KMEANS[:4], "--protocol", "async", "--shift", "off"], 9, "inertia", 0.02),
        ([*KMEANS[:4], "--protocol", "paper"], 9, "inertia", 0.02),
        (["svd", "wide.h5:/X", "-k", 5], 3, "rmse", 1e-9),
        (["pca", "wide.h5:/T", "-k", 5], 3, "rmse", 1e-9),
        (["svd", "rows.h5:/X", "-k", 2, "--protocol", "walk", "--epochs", 3], 30, "rmse", 1e-6),
        (["factorize", "ratings.h5", "-k", 3, "--alpha", 1], 5, "rmse", 0.02),
    ],
)
def test_other_jobs_go_on(monkeypatch, job, count, figure, tolerance):
    truth.write("wide.h5", X=WIDE, T=WIDE.T)
    truth.write("ratings.h5", X=np.column_stack(truth.ratings()))
    expected = summary(*job, "--seed", 1, "-o", "whole.h5", "--simulate", 2)
    stop_at(
        monkeypatch, count, *job, "--seed", 1, "-o", "out.h5", "--simulate", 2, number=signal.SIGINT
    )
    assert checkpoints.load("saved").state
    found = summary(*job, "-o", "out.h5", "--checkpoint", "saved", "--simulate", 3)
    assert (found["resumed"], found["seed"]) == (True, 1)
    assert found[figure] == pytest.approx(expected[figure], tolerance)


def test_another_runs_checkpoint_is_refused_and_kept(monkeypatch):
    stop_at(monkeypatch, 3, *KMEANS)
    before = LATEST.read_bytes()
    assert "n_clusters = 25, not 24" in refusal(*KMEANS, *SAVING, "-k", 24)
    assert "random_state = 1, not 2" in refusal(*KMEANS, *SAVING, "--seed", 2)
    assert "command = 'kmeans', not 'svd'" in refusal("svd", *KMEANS[1:], *SAVING, "-k", 2)
    nudged = ROWS.copy()
    nudged[1234, 2] = np.nextafter(nudged[1234, 2], 0)
    for other in nudged, ROWS[::-1], ROWS[:, ::-1], -ROWS:
        truth.write("rows.h5", X=other)
        assert "other data" in refusal(*KMEANS, *SAVING, "--simulate", 2)
    assert LATEST.read_bytes() == before
    assert summary("kmeans", truth.write("moved.h5", X=ROWS), *KMEANS[2:], *SAVING)["resumed"]


def test_a_damaged_checkpoint_falls_back_to_the_one_before(monkeypatch):
    stop_at(monkeypatch, 5, *KMEANS)
    whole, state = LATEST.read_bytes(), checkpoints.load("saved").state
    at = whole.index(state["centroids"].tobytes())
    for damaged in b"", whole[: len(whole) // 2], whole[:at] + b"1" + whole[at + 1 :]:
        LATEST.write_bytes(damaged)
        assert checkpoints.load("saved").state["centroids"].shape == (25, 4)
        assert not LATEST.exists()
    assert summary(*KMEANS, *SAVING)["inertia"] == pytest.approx(summary(*KMEANS)["inertia"])
    with h5py.File(LATEST, "r+") as file:
        file.attrs["checkpoint_version"] = 2
    assert "upgrade it" in refusal(*KMEANS, *SAVING)
    for path in LATEST, PREVIOUS:
        path.write_text("no")
    assert "every checkpoint in saved is damaged" in refusal(*KMEANS, *SAVING)


def test_a_checkpoint_that_cannot_be_written_leaves_the_last(monkeypatch):
    stop_at(monkeypatch, 3, *KMEANS)
    before = LATEST.read_bytes()
    done = subprocess.run(
        [*GOSSIPML, *map(str, KMEANS + SAVING)],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert (done.returncode, "cannot write saved/checkpoint.h5" in done.stderr) == (2, True), (
        done.stderr
    )
    assert LATEST.read_bytes() == before
    assert sorted(os.listdir("saved")) == [LATEST.name, PREVIOUS.name]


def test_rows_move_from_a_slow_node_and_the_result_stays():
    truth.write("rows.h5", X=truth.blobs(20_000, 8, 60, spread=1))
    flags = *KMEANS, "--simulate", 8, "--speed", 1e8
    even, moved, fixed = (
        summary(*flags),
        summary(*flags, "--slow", "2:4"),
        summary(*flags, "--slow", "2:4", "--balance", "off"),
    )
    assert [run["n_rebalances"] for run in (even, moved, fixed)] == [0, 1, 0]
    assert moved["inertia"] == pytest.approx(even["inertia"], 1e-9)
    assert fixed["virtual_seconds"] > 3 * moved["virtual_seconds"]


def test_a_file_for_each_rank_says_which_rows_it_has_after_a_death():
    summary(*KMEANS, "-o", "out-{rank}.h5", "--simulate", 3, "--delay", 1, "--crash", "1:200")
    assert truth.read("out-2.h5", "row_numbers").tolist() == list(range(1500, 3000))


def test_one_pause_moves_no_rows():
    paces = Paces(np.ones(3), 0.2, 0)
    spells = [1, 1, 1], [1, 50, 1], [1, 1, 1], [1, 1, 4]
    assert all(paces.better_shares(np.array(seconds)) is None for seconds in spells)
    np.testing.assert_allclose(paces.better_shares(np.array([1, 1, 4])), [4 / 3, 4 / 3, 1 / 3])


def long_job(*more):
    truth.write("rows.h5", X=truth.blobs(200_000, 8, 40, spread=1).astype(np.float32))
    return Job(*KMEANS, "-k", 60, *SAVING, *more)


@pytest.mark.launches
@pytest.mark.parametrize(
    ("number", "to_one_rank"), [(signal.SIGTERM, False), (signal.SIGUSR1, True)]
)
def test_real_ranks_save_on_a_signal(number, to_one_rank):
    job = long_job("-n", 3, "--checkpoint-every", 999)
    pid = job.ranks(3)[2] if to_one_rank else job.process.pid
    job.wait_until(LATEST.exists)
    send(pid, number)
    status, _, err = job.end()
    assert (status, err.count("resumes from saved"), PREVIOUS.exists()) == (75, 1, True), err


@pytest.mark.launches
def test_private_rows_die_with_their_real_rank():
    for rank in range(3):
        truth.write(f"{rank}.h5", X=truth.blobs(50_000, 8, 40, spread=1))
    job = Job("kmeans", "{rank}.h5", "-k", 60, "-o", "out.h5", *SAVING, "-n", 3)
    pids = job.ranks(3)
    job.wait_until(LATEST.exists)
    send(pids[0], signal.SIGKILL)
    status, found, err = job.end()
    assert (status, found["lost_ranks"], found["missing_rows"]) == (3, [0], [[0, 50_000]]), err
    assert ((truth.read("out.h5", "labels") < 0) == (np.arange(150_000) < 50_000)).all()


@pytest.mark.launches
def test_a_job_of_which_no_rank_is_left_fails():
    job = long_job("-n", 2)
    pids = job.ranks(2)
    job.wait_until(LATEST.exists)
    for pid in pids.values():
        send(pid, signal.SIGKILL)
    assert job.end()[0] not in (0, "hang")


DYING_WRITER = """
import os, sys
from gossipml.cli.main import main
from gossipml.runs import writing
if os.environ["OMPI_COMM_WORLD_RANK"] == "0":
    for step in "{}".split():
        exec(f"{{step}}; {{step}} = lambda *_: os.kill(os.getpid(), 9)")
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.launches
@pytest.mark.parametrize("step", ["writing._write_in_turn writing._offsets", "os.replace"])
def test_the_writer_dies_in_the_middle_of_writing(step):
    done = mpirun(
        3, [sys.executable, "-c", DYING_WRITER.format(step), *KMEANS[:-2]], surviving=True
    )
    assert "lost ranks 0: the others took over" in done.stdout, done.stderr
    assert (
        truth.read("out.h5", "labels") == truth.nearest(ROWS, truth.read("out.h5", "centroids"))
    ).all()
    assert sorted(os.listdir()) == ["out.h5", "rows.h5"]


@pytest.mark.soak
@pytest.mark.parametrize(
    ("part", "runs"),
    [
        pytest.param("soak", 4, marks=pytest.mark.launches),
        pytest.param("kills", 3, marks=pytest.mark.launches),
        ("schedules", 40),
    ],
)
def test_a_sample_of_the_soak_tests(part, runs):
    script = Path(__file__).parents[2] / "benchmarks" / "faults.py"
    done = process([sys.executable, script, part, "--runs", runs, "--rows", 100_000])
    assert done.returncode == 0, done.stdout + done.stderr
