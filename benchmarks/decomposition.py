"""The decompositions beside their peers, and their accuracy. Prints Markdown tables."""

import functools

import h5py
import numpy as np
import workloads
from processes import CORES, SCRATCH, gossipml, peak_megabytes, take_turns
from scipy.sparse import issparse
from scipy.sparse.linalg import svds
from sklearn.decomposition import PCA
from tables import header, row, run_parts

OURS = {f"{CORES} ranks": CORES, "one process": 1}
OUT = f"{SCRATCH.name}/out.h5"
RACES = [
    ("fashion", 32, "svd"),
    ("fashion", 32, "pca"),
    ("foldoc", 100, "svd"),
    ("foldoc", 10, "pca"),
    ("sift-256", 16, "pca"),
    ("wide", 20, "svd"),
]


@functools.cache
def true_values(workload, k, command):
    """From float64 LAPACK, or ARPACK at full precision."""
    rows = workloads.matrix(workload).astype(float)
    if issparse(rows):
        return (
            PCA(k, svd_solver="arpack").fit(rows).singular_values_
            if command == "pca"
            else np.sort(svds(rows, k)[1])[::-1]
        )
    rows -= (command == "pca") * rows.mean(0)
    return np.sqrt(
        np.linalg.eigvalsh(rows.T @ rows if len(rows) > rows.shape[1] else rows @ rows.T)[
            : -k - 1 : -1
        ]
    )


def error_of(values, *problem):
    return f"{abs(values / true_values(*problem) - 1).max():.0e}"


def speed(flags):
    header(
        "Seconds, and the largest relative error of a singular value",
        "Data",
        "k",
        "Job",
        "Gram",
        "ARPACK",
        *OURS,
        "Leads of the ranks",
    )
    for problem in RACES:
        peers = ["Gram"] * (problem[0] in ("fashion", "sift-256")) + ["ARPACK"]
        found = take_turns("decomposers.py", dict.fromkeys(peers, 1) | OURS, problem, flags.repeats)
        cells = [
            f"{each['seconds']:.2f} ({error_of(each['values'], *problem)})"
            for each in found.values()
        ]
        leads = [
            f"{found[peer]['seconds'] / found[next(iter(OURS))]['seconds']:.1f}×" for peer in peers
        ]
        row(*problem, *[""] * (len(peers) < 2), *cells, ", ".join(leads))


def file_of(workload):
    rows, path = workloads.matrix(workload), f"{SCRATCH.name}/{workload}.h5"
    with h5py.File(path, "w") as file:
        if issparse(rows):
            file.update(
                {f"X/{part}": getattr(rows, part) for part in ("data", "indices", "indptr")}
            )
            file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": rows.shape})
        else:
            file["X"] = rows
    return path


def exactness(flags):
    networks = ["-n 1", "-n 3", "-n 8", "--simulate 1000"]
    header(
        "The largest relative error of a singular value",
        "Data",
        "k",
        "Job",
        *(f"`{n}`" for n in networks),
    )
    for problem in (
        ("fashion", 32, "svd"),
        ("foldoc", 100, "svd"),
        ("offset", 10, "pca"),
        ("steep", 25, "svd"),
    ):
        workload, k, command = problem
        path, cells = file_of(workload), []
        for network in networks[: 3 if workload == "foldoc" else 4]:
            solver = gossipml(command, path, "-k", k, "-o", OUT, *network.split())["solver"]
            with h5py.File(OUT) as file:
                values = file["singular_values"][:]
            error = (
                f"{abs(values / workloads.STEEP[:k] - 1).max():.0e}"
                if workload == "steep"
                else error_of(values, *problem)
            )
            cells.append(f"{error}, {solver}")
        row(*problem, *cells, *[""] * (len(networks) - len(cells)))


def memory(flags):
    header(
        f"A rank's peak MB by Lanczos, {CORES} ranks",
        "Data",
        "k",
        "Slice",
        "k vectors of rows + D",
        "Peak",
    )
    for workload, k in ("foldoc", 1), ("foldoc", 100), ("foldoc", 200), ("wide", 20):
        rows = workloads.matrix(workload)
        share = (rows.data.nbytes + rows.indices.nbytes if issparse(rows) else rows.nbytes) / CORES
        peak = peak_megabytes(
            ["svd", file_of(workload), "-k", k, "-o", OUT, "--solver", "lanczos"], CORES
        )
        row(
            workload,
            k,
            f"{share / 1e6:.0f}",
            f"{(rows.shape[0] / CORES + rows.shape[1]) * k * 8 / 1e6:.0f}",
            f"{peak:.0f}",
        )


def movielens(flags):
    header("MovieLens 100k, split 80/20: RMSE", "Flags", "Held out", "Seconds")
    lines = np.random.default_rng(0).permutation(workloads.movielens())
    train, test = f"{SCRATCH.name}/train.tsv", f"{SCRATCH.name}/test.tsv"
    np.savetxt(train, lines[:80_000], "%s")
    np.savetxt(test, lines[80_000:], "%s")
    for more in "-k 10 -n 2", "-k 50 -n 2", "-k 10 -n 2 --protocol walk":
        seconds = gossipml("factorize", train, "-o", OUT, "--seed", 0, *more.split())["fit_seconds"]
        found = gossipml("predict", OUT, test, "-o", f"{SCRATCH.name}/ratings.h5")
        row(f"`{more}`", f"{found['rmse']:.3f}", f"{seconds:.1f}")


if __name__ == "__main__":
    run_parts(__doc__, [speed, exactness, memory, movielens])
