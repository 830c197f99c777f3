"""K-means on shapes, types and data beyond the five workloads, beside the faster of scikit-learn and faiss.

Each tool runs in a process of its own, which this script starts by naming the tool.
"""

import json
import sys
import time

import contenders
import numpy as np
import workloads
from processes import CORES, SCRATCH, Ranks, run
from tables import header, row, run_parts

ITERATIONS = 10
# Rows, columns, K, data, type.
CELLS = [
    (1000, 2, 2, "clustered", "float64"),
    (1000, 1536, 16, "embedding", "float32"),
    (10_000, 64, 100, "uniform", "float64"),
    (20_000, 1536, 512, "embedding", "float32"),
    (20_000, 1536, 2, "uniform", "float32"),
    (30_000, 512, 4096, "uniform", "float32"),
    (50_000, 32, 16_384, "clustered", "float32"),
    (100_000, 2, 5000, "uniform", "float64"),
    (100_000, 384, 1000, "embedding", "float32"),
    (100_000, 768, 8, "embedding", "float64"),
    (200_000, 128, 256, "uniform", "float32"),
    (200_000, 20, 50, "mixed scales", "float64"),
    (300_000, 256, 32, "uniform", "uint8"),
    (1_000_000, 3, 256, "clustered", "uint8"),
    (1_000_000, 16, 2, "uniform", "float32"),
    (1_000_000, 50, 20, "uniform", "float64"),
    (10_000_000, 2, 2, "uniform", "float32"),
    (10_000_000, 4, 16, "clustered", "float32"),
    (None, None, 20, "foldoc", "sparse"),
    (None, None, 100, "foldoc", "sparse"),
]


def data_for(n_rows, width, k, kind, dtype):
    rng = np.random.default_rng(7)
    if kind == "foldoc":
        rows = workloads.foldoc_tfidf()[0]
        return rows, rows[rng.choice(rows.shape[0], k, replace=False)].toarray()
    if kind == "uniform":
        rows = rng.random((n_rows, width), np.float32)
    else:
        centres = rng.standard_normal((min(3 * k, 3000), width), np.float32)
        rows = centres[rng.integers(len(centres), size=n_rows)]
        rows += rng.standard_normal(rows.shape, np.float32) * (1.5 if kind == "embedding" else 0.4)
    if kind == "embedding":  # variances that fall, a common offset, and length 1
        rows = (rows + 0.5) * rng.permutation(np.arange(1, width + 1, dtype=np.float32) ** -0.3)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    if kind == "mixed scales":
        rows *= np.geomspace(1, 1e6, width, dtype=np.float32)
    if dtype == "uint8":
        rows = (rows - rows.min()) * (255 / np.ptp(rows))
    rows = rows.astype(dtype)
    return rows, rows[rng.choice(n_rows, k, replace=False)].astype(np.result_type(dtype, "f4"))


def simulated(rows, start, n_iter):
    from gossipml import GossipKMeans, Simulator

    model = GossipKMeans(
        len(start), init=start, max_iter=n_iter, tol=0, shift="off", network=Simulator(4)
    )
    return model.fit(rows).cluster_centers_


FITS = {
    "threads": contenders.gossipml,
    "ranks": contenders.gossipml,
    "simulator": simulated,
    "scikit-learn": contenders.scikit_learn,
    "faiss": contenders.faiss,
}


def time_cells(tool, numbers, repeats):
    """The least seconds of a fit and of a prediction. faiss gets float32, and is not charged for that."""
    ranks, found = Ranks(), []

    def least(work):
        times = [ranks.timed(work)[1]]
        return min(
            times
            + [
                ranks.timed(work)[1]
                for _ in range((repeats - 1) * (ranks.size > 1 or times[0] < 2))
            ]
        )

    for cell in (CELLS[number] for number in numbers):
        if tool == "faiss" and cell[-1] == "sparse":
            found.append([np.inf, np.inf])
            continue
        rows, start = data_for(*cell)
        rows, start = (
            (ranks.share(rows), start)
            if tool != "faiss"
            else (rows.astype("f4"), start.astype("f4"))
        )
        FITS[tool](rows[:100], start[:2], 1)
        fit = least(lambda: FITS[tool](rows, start, ITERATIONS))  # noqa: B023
        found.append(
            [
                fit,
                least(contenders.predictor(tool, rows, start))
                if tool not in ("ranks", "simulator")
                else None,
            ]
        )
    ranks.report(seconds=found)


def cells(flags):
    header(
        f"Seconds for {ITERATIONS} iterations, and the leads over the faster peer",
        "Rows", "D", "K", "Data", "Peer", "Threads", f"{CORES} ranks", "4 simulated", "Peer's predict",
        "Lead",
    )  # fmt: skip
    numbers = flags.cells or range(len(CELLS))
    times = {}
    for tool in FITS:
        program = [sys.executable, __file__, "--tool", tool, flags.repeats, *numbers]
        times[tool] = json.loads(run(program, CORES if tool == "ranks" else 1).splitlines()[-1])[
            "seconds"
        ]
    for at, number in enumerate(numbers):
        fit, predict = np.min([times[peer][at] for peer in ("scikit-learn", "faiss")], axis=0)
        leads = (f"{fit / times[tool][at][0]:.1f}×" for tool in ("threads", "ranks", "simulator"))
        *shape, kind, dtype = CELLS[number]
        sizes = (f"{size:,}" if size else "" for size in shape)
        row(
            *sizes,
            f"{kind}, {dtype}",
            f"{fit:.3g}",
            *leads,
            f"{predict:.3g}",
            f"{predict / times['threads'][at][1]:.1f}×",
        )


WHOLE = """
import sys, numpy, sklearn.cluster
model = sklearn.cluster.KMeans(8).fit(numpy.load(sys.argv[1]))
numpy.savez(sys.argv[2], centroids=model.cluster_centers_, labels=model.labels_)
"""


def start_up(flags):
    header("Whole processes; a small job is 1000 × 8 with K = 8", "Command", "Seconds")
    rows, _ = data_for(1000, 8, 8, "clustered", "float64")
    data, out = f"{SCRATCH.name}/rows", f"{SCRATCH.name}/out.h5"
    np.save(data, rows)
    np.savetxt(f"{data}.csv", np.column_stack([rows, rows[:, 0] > 0]), delimiter=",")
    ours = [sys.executable, "-m", "gossipml"]
    for title, program in {
        "`--help`": [*ours, "--help"],
        "`kmeans`": [*ours, "kmeans", f"{data}.npy", "-k", 8, "-o", out],
        "`kmeans -n 2`": [*ours, "kmeans", f"{data}.npy", "-k", 8, "-o", out, "-n", 2],
        "`predict`": [*ours, "predict", out, f"{data}.npy", "-o", f"{out}.labels"],
        "`pca`": [*ours, "pca", f"{data}.npy", "-k", 2, "-o", out],
        "`learn` from CSV": [*ours, "learn", f"{data}.csv", "--target", 8, "-o", out],
        "scikit-learn's `KMeans` in a script": [sys.executable, "-c", WHOLE, f"{data}.npy", out],
    }.items():
        times = []
        for _ in range(flags.repeats):
            started = time.perf_counter()
            run(program, 1)
            times.append(time.perf_counter() - started)
        row(title, f"{np.median(times):.2f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--tool"]:
        time_cells(sys.argv[2], list(map(int, sys.argv[4:])), int(sys.argv[3]))
    else:
        run_parts(
            __doc__,
            [cells, start_up],
            lambda parser: parser.add_argument("--cells", type=int, nargs="+"),
        )
