"""Scaling: many real ranks against the truth, and the simulator's clock against real times."""

import os
import time

import h5py
import numpy as np
from processes import SCRATCH, gossipml
from tables import header, row, run_parts

ROWS_PER_RANK, WIDTH = 200, 16


def crowd(flags):
    """Each rank takes about 40 MB, and the start takes minutes."""
    from sklearn.cluster import KMeans
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    header(
        "Real ranks against a central computation",
        "Job",
        "Ranks",
        "Seconds in all",
        "Measure",
        "Value",
    )
    data, start, out = (f"{SCRATCH.name}/{name}" for name in ("rows.h5", "start.npy", "out.h5"))
    for job, n_ranks in (entry.split(":") for entry in flags.crowds):
        gossipml(
            "convert",
            f"synthetic:{ROWS_PER_RANK * int(n_ranks)}x{WIDTH}",
            "--target",
            "y",
            "-o",
            data,
        )
        with h5py.File(data) as file:
            rows, labels = file["X"][:].astype(float), file["y"][:]
        np.save(start, rows[:16])
        settings = {
            "kmeans": ["-k", 16, "--init", start, "--max-iter", 10, "--tol", 0, "--shift", "off"],
            "learn": ["--target", "y", "--epochs", 40],
            "svd": ["-k", 4],
        }[job]
        started = time.perf_counter()
        summary = gossipml(job, data, *settings, "-o", out, "-n", n_ranks, "--balance", "off")
        seconds = time.perf_counter() - started
        with h5py.File(out) as file:
            found = {name: values[:] for name, values in file.items()}
        if job == "kmeans":
            central = KMeans(16, init=rows[:16], max_iter=10, tol=0).fit(rows)
            n_other = (found["labels"] != central.labels_).sum()
            measure = (
                "SSE ÷ scikit-learn's - 1; other labels",
                f"{summary['inertia'] / central.inertia_ - 1:.0e}; {n_other}",
            )
        elif job == "svd":
            error = abs(
                found["singular_values"] / np.linalg.svd(rows, compute_uv=False)[:4] - 1
            ).max()
            measure = "relative error against LAPACK", f"{error:.0e}"
        else:
            gossipml("predict", out, data, "-o", f"{out}.labels")
            with h5py.File(f"{out}.labels") as file:
                accuracy = (file["labels"][:] == labels).mean()
            scaled = StandardScaler().fit_transform(rows)
            theirs = LogisticRegression().fit(scaled, labels).score(scaled, labels)
            measure = "accuracy; scikit-learn's", f"{accuracy:.4f}; {theirs:.4f}"
        assert summary["n_ranks"] == int(n_ranks)
        row(job, n_ranks, f"{seconds:.0f}", *measure)


def model(flags):
    header(
        "The simulator's clock beside real ranks",
        "Study",
        "Ranks",
        "Real s",
        "Simulated s",
        "Error",
        "Real messages",
        "Simulated",
    )
    for kind, n_rows in ("strong", 2_000_000), ("weak", 1_000_000):
        study = (
            "scale",
            kind,
            "--rows",
            n_rows,
            "--ranks",
            "1,2",
            "--protocols",
            "paced",
            "--repeats",
            flags.repeats,
        )
        found = [
            gossipml(*study, "--on", on, "-o", os.path.join(SCRATCH.name, kind + on))["points"]
            for on in ("local", "simulator")
        ]
        for real, simulated in zip(*found, strict=True):
            times = real["seconds"], simulated["seconds"]
            counts = real["messages_per_rank"], simulated["messages_per_rank"]
            row(
                kind,
                real["ranks"],
                *(f"{each:.3f}" for each in times),
                f"{times[1] / times[0] - 1:+.0%}",
                *counts,
            )


def add_flags(parser):
    default = ["kmeans:256", "learn:256", "svd:256", "kmeans:512"]
    parser.add_argument("--crowds", nargs="+", default=default, metavar="JOB:RANKS")


if __name__ == "__main__":
    run_parts(__doc__, [crowd, model], add_flags)
