"""Reading, and streaming what does not fit. The files are in the system's cache."""

import json
import statistics
import sys
import time

import h5py
import numpy as np
import workloads
from processes import CORES, PEAK_MEMORY, SCRATCH, gossipml, run
from tables import header, row, run_parts

BARE = """
import sys, time, h5py, numpy
started = time.perf_counter()
rows = numpy.load(sys.argv[1]) if sys.argv[1].endswith("npy") else h5py.File(sys.argv[1])["X"][:]
print(time.perf_counter() - started)
"""
JOBS = {
    "kmeans": "kmeans {data} -k 256 --max-iter 20 --shift off",
    "learn": "learn {data} --target y --epochs 5",
    "svd": "svd {data} -k 16",
    "predict": "predict {folder}/kmeans.h5 {data}",
}


def reading(flags):
    header(
        "Seconds to read sift-256 and check its values",
        "File",
        "Bare",
        "One thread",
        "Ratio",
        f"{CORES} threads",
    )
    np.save(npy := f"{SCRATCH.name}/rows.npy", workloads.load("sift-256"))
    for name, path in ("HDF5", workloads.path_of("sift-256")), (".npy", npy):
        job = (
            "kmeans",
            path,
            "-k",
            1,
            "--init",
            "random",
            "--max-iter",
            1,
            "-o",
            "/dev/null",
            "--threads",
        )
        times = [
            [
                float(run([sys.executable, "-c", BARE, path], 1)),
                *(gossipml(*job, n)["read_seconds"] for n in (1, CORES)),
            ]
            for _ in range(2 * flags.repeats + 1)
        ]
        bare, one, many = np.median(times, axis=0)
        row(name, f"{bare:.3f}", f"{one:.3f}", f"{one / bare:.2f}", f"{many:.3f}")


def _timed(job, data, *more):
    """The whole command's seconds, its peak in MiB, and its summary."""
    with open(data, "rb") as file:  # the system may have dropped it from its cache
        while file.read(2**24):
            pass
    arguments = JOBS[job].format(data=data, folder=SCRATCH.name).split()
    arguments += ["--seed", 1] * (job != "predict") + [
        "--json",
        "-o",
        f"{SCRATCH.name}/{job}.h5",
        *more,
    ]
    started = time.perf_counter()
    summary, peak = run([sys.executable, "-c", PEAK_MEMORY, *arguments], 1).splitlines()
    return time.perf_counter() - started, int(peak.split()[1]) / 1024, json.loads(summary)


def streaming(flags):
    rows = workloads.load("sift-256")
    budget, labels = rows.nbytes // 4, rows[:, :10].argmax(1)
    header(
        f"One process with --memory {budget / 2**20:.0f}M, on 4 and 40 times that",
        "Job", "In memory, s", "Streamed, s", "Ratio", "Peak MiB", "Ten times the rows: time", "Peak MiB",
    )  # fmt: skip
    small, large = (f"{SCRATCH.name}/{copies}.h5" for copies in (1, 10))
    for path, copies in (small, 1), (large, 10):
        with h5py.File(path, "w") as file:
            file["y"] = np.tile(labels, copies)
            stored = file.create_dataset("X", (copies * len(rows), rows.shape[1]), rows.dtype)
            for copy in range(copies):
                stored[copy * len(rows) : (copy + 1) * len(rows)] = rows
    for job in JOBS:
        pairs = [
            (_timed(job, small), _timed(job, small, "--memory", budget))
            for _ in range(flags.repeats)
        ]
        whole, streamed = (
            statistics.median(each[0] for each in side) for side in zip(*pairs, strict=True)
        )
        (_, _, expected), (_, peak, found) = pairs[-1]
        for name in {"inertia", "loss", "rmse"}.intersection(found):
            np.testing.assert_allclose(found[name], expected[name], 1e-9)
        longer, large_peak, _ = _timed(job, large, "--memory", budget)
        row(
            job,
            f"{whole:.2f}",
            f"{streamed:.2f}",
            f"{streamed / whole:.2f}",
            f"{peak:.0f}",
            f"{longer / streamed:.1f}×",
            f"{large_peak:.0f}",
        )


if __name__ == "__main__":
    run_parts(__doc__, [reading, streaming])
