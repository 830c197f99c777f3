"""Reading, and streaming what does not fit. The files are in the system's cache."""

import functools
import json
import statistics
import sys
import time

import h5py
import numpy as np
import workloads
from processes import CORES, PEAK_MEMORY, SCRATCH, Ranks, run
from tables import header, row, run_parts

from gossipml.data.table import Table

JOBS = {
    "kmeans": "kmeans {data} -k 256 --max-iter 20 --shift off",
    "learn": "learn {data} --target y --epochs 5",
    "svd": "svd {data} -k 16",
    "predict": "predict {folder}/kmeans.h5 {data}",
}


def reading(flags):
    header(
        "The least seconds to read sift-256; gossipml also checks its values",
        "File", "Bare", "One thread", "Ratio", f"{CORES} threads",
    )  # fmt: skip

    def ours(path, threads):
        table = Table.named(path)
        out = np.empty((table.n_rows, table.width), table.dtype)
        return list(table.blocks(range(table.n_rows), out, threads=threads))

    np.save(npy := f"{SCRATCH.name}/rows.npy", workloads.load("sift-256"))
    for name, path, bare in (
        ("HDF5", str(workloads.path_of("sift-256")), lambda: workloads.load("sift-256")),
        (".npy", npy, lambda: np.load(npy)),
    ):
        reads = bare, *(functools.partial(ours, path, threads) for threads in (1, CORES))
        times = [[Ranks().timed(read)[1] for read in reads] for _ in range(3 * flags.repeats)]
        plain, one, many = np.min(times, axis=0)  # what fresh memory costs can vary tenfold
        row(name, f"{plain:.3f}", f"{one:.3f}", f"{one / plain:.2f}", f"{many:.3f}")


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
