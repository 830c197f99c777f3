"""Rows beyond the memory budget give the result that they give in memory."""

import json
import sys

import h5py
import numpy as np
import pytest
import truth
import writers
from hypothesis import given
from hypothesis import strategies as st
from running import mpirun, process, refusal, summary
from scipy import sparse

from gossipml import arrays
from gossipml.algorithms import visiting
from gossipml.data.table import Table
from gossipml.disk import is_on_disk
from gossipml.network import memory
from gossipml.runs.holding import Holder

ROWS = writers.counts(6000, 8)
CLASSES = (ROWS[:, :2].sum(1) // 100).astype(int)
pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def held(monkeypatch):
    """For each shard that is read: whether it is on disk. Pieces and windows are small, and so many."""
    monkeypatch.setattr(arrays, "PIECE_BYTES", 20_000)
    monkeypatch.setattr(visiting, "WINDOW_VALUES", 1)
    found, shard = [], Holder.shard

    async def noting(*arguments, **options):
        result = await shard(*arguments, **options)
        found.append(is_on_disk(result.rows))
        return result

    monkeypatch.setattr(Holder, "shard", noting)
    return found


def contents(path):
    with h5py.File(path) as file:
        return {name: values[()] for name, values in file.items() if name != "history"}


def assert_alike(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(
                found[name], values, atol=1e-7 * abs(values).max(), err_msg=name
            )
        else:
            assert np.array_equal(found[name], values), name


JOBS = [
    "kmeans -k 7",
    "kmeans -k 7 --spherical --weights y.npy --init random",
    "kmeans -k 4 --private --protocol async --max-iter 9 --checkpoint saved-{}",
    "learn --target y.npy --epochs 2 --checkpoint saved-{}",
    "learn --target names.npy --epochs 2 --model mlp --hidden 4",
    "svd -k 3",
    "pca -k 3 --whiten --solver lanczos",
]


@pytest.mark.parametrize("name", ["plain.h5", "chunked.h5", "a.fvecs", "csr.npz", "csc.h5ad"])
@pytest.mark.parametrize("job", JOBS)
def test_fitting_and_predicting(held, name, job):
    np.save("y.npy", CLASSES)
    np.save("names.npy", np.array(["a", "bb", "ccc", "dddd", "é" * 5])[np.sort(CLASSES)])
    writers.write(name, ROWS)
    for budget in "1G", "400K":
        command, *flags = job.format(budget).split()
        where = "--simulate", 2, "--memory", budget
        summary(command, name, *flags, "--seed", 1, "-o", f"{budget}.h5", *where)
        summary("predict", "1G.h5", name, "-o", f"new-{budget}.h5", *where)
    assert held == [False] * 4 + [True] * 4
    assert_alike(contents("400K.h5"), contents("1G.h5"))
    assert_alike(contents("new-400K.h5"), contents("new-1G.h5"))


@pytest.mark.parametrize("name", writers.WRITERS)
def test_every_format_streams(held, name):
    found = summary("aggregate", "sum", writers.write(name, ROWS[:2000]), "--memory", "20K")
    assert (held, found["values"]) == ([True], ROWS[:2000].sum(0).tolist())


@given(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 30)), max_size=6), st.integers(0, 120))
def test_runs_are_gathered_across_files(runs, cut):
    np.save("0.npy", ROWS[:cut].astype(">f2"))
    np.save("1.npy", ROWS[cut:120].astype("f4"))
    on_disk, runs = (
        Table.named("?.npy").in_place(range(120)),
        np.array(runs, int).reshape(-1, 2).cumsum(1),
    )
    expected = np.concatenate([ROWS[:0], *(ROWS[start:stop] for start, stop in runs)])
    assert np.array_equal(on_disk.gather(runs), expected)
    assert all(np.array_equal(on_disk[start:stop], ROWS[start:stop]) for start, stop in runs)


@given(st.integers(0, 5000), st.booleans())
def test_an_epoch_visits_each_row_once(monkeypatch, n_rows, shuffled):
    monkeypatch.setattr(visiting, "WINDOW_VALUES", 1)
    windows, seen = (
        visiting.windows(ROWS[:n_rows], np.random.default_rng(0) if shuffled else None),
        [],
    )
    while len(seen) < n_rows:
        runs, order = next(windows)
        seen += arrays.rows_in(runs)[order].tolist()
    assert (sorted(seen) if shuffled else seen) == list(range(n_rows))


PEAK = """
import sys
from gossipml.cli.main import main
assert main(sys.argv[1:]) == 0
print("peak", open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr)
"""


@pytest.mark.launches
@pytest.mark.parametrize(
    "job", ["kmeans -k 16 --max-iter 5", "learn --target y --epochs 1", "pca -k 16"]
)
def test_a_file_of_four_times_the_budget_stays_within_it(large, job):
    rng = np.random.default_rng(0)
    truth.write(
        "a.h5",
        X=np.tile(rng.random((2**16, 128), "f4"), (20, 1)),
        y=rng.integers(3, size=20 * 2**16),
    )
    command, *flags = job.split()
    program = [
        sys.executable,
        "-c",
        PEAK,
        command,
        "a.h5",
        *flags,
        "--seed",
        "1",
        "--json",
        "--balance",
        "off",
    ]
    streamed, whole = (
        mpirun(2, [*program, "-o", "a.out", "--memory", "160M"]),
        mpirun(2, [*program, "-o", "b.out"]),
    )
    peaks = [
        [int(word.split()[0]) / 1024 for word in done.stderr.split("peak")[1:]]
        for done in (streamed, whole)
    ]
    assert len(peaks[0]) == 2, streamed.stderr
    assert max(peaks[0]) < 160 < 320 < min(peaks[1])
    assert_alike(contents("a.out"), contents("b.out"))


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/job/step",
            {
                "job/memory.max": 9000,
                "job/memory.stat": "anon 1000\nfile 5000",
                "job/step/memory.max": "max",
            },
        ),
        (
            "4:memory:/elsewhere",
            {"memory/memory.limit_in_bytes": 9000, "memory/memory.stat": "total_rss 1000"},
        ),
    ],
)
def test_a_cgroup_limits_the_ranks_in_it(folder, monkeypatch, own, files):
    for name, text in (files | {"own": own}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(str(text))
    monkeypatch.setattr(memory, "CGROUPS", folder)
    monkeypatch.setattr(memory, "OWN_CGROUPS", folder / "own")
    assert memory.spare_bytes(1 / 2) == 0.9 * 4000


def test_what_cannot_fit_is_refused_before_reading(monkeypatch):
    job = "kmeans", "synthetic:100000000000x1000", "-k", 5000, "-o", "out.h5"
    assert (
        "would need 918.3 MiB of memory"
        in process([sys.executable, "-m", "gossipml", *job], SLURM_MEM_PER_NODE="500").stderr
    )
    assert "GiB of disk in" in refusal(*job)
    sparse.save_npz("graph.npz", sparse.eye_array(50_000, format="csr"))
    assert "cannot stream" in refusal(
        "spectral", "graph.npz", "-k", 2, "-o", "out.h5", "--memory", "100K"
    )
    assert (
        json.loads(
            process(
                [
                    sys.executable,
                    "-m",
                    "gossipml",
                    *job,
                    "--rows",
                    5000,
                    "--init",
                    "random",
                    "--max-iter",
                    1,
                    "--json",
                ]
            ).stdout
        )["n_rows"]
        == 5000
    )
