"""The protocols at full size, against central K-means. Prints Markdown tables."""

import json
import sys

import h5py
import numpy as np
import workloads
from processes import PEAK_MEMORY, SCRATCH, run
from sklearn.cluster import KMeans
from tables import header, row, run_parts

import gossipml
from gossipml import GossipKMeans, Simulator
from gossipml.studies.kmeans_paper import a_law_per_node

K = 32


def skewed(n_rows, n_nodes, seed=0):
    rows = np.concatenate(a_law_per_node(n_rows, n_nodes, seed))
    return rows, rows[np.random.default_rng(seed).choice(len(rows), K, replace=False)]


def gain_of_a_central_step(rows, centroids, inertia):
    return 1 - KMeans(len(centroids), init=centroids, max_iter=1).fit(rows).inertia_ / inertia


def kmeans_command(path, *flags):
    """The summary, with the peak memory in MB where one process did the work."""
    arguments = ["kmeans", path, "-o", f"{SCRATCH.name}/out.h5", "--json", *flags]
    summary, *peak = run([sys.executable, "-c", PEAK_MEMORY, *arguments], 1).splitlines()
    return json.loads(summary) | {"peak": int(peak[0].split()[1]) * 1024 / 1e6 if peak else None}


def stored(rows):
    with h5py.File(f"{SCRATCH.name}/rows.h5", "w") as file:
        file["X"] = rows
    return f"{SCRATCH.name}/rows.h5"


def paper(flags):
    header(
        "A different law on each simulated node; 100,000 × 8, K = 32, no shifting",
        "N",
        "Run",
        "Iterations",
        "REC",
        "PMM",
        "SSE ÷ central - 1",
        "One more step gains",
        "Messages per iteration",
    )
    for n_nodes in 10, 50, 100, 1000:
        rows, start = skewed(100_000, n_nodes)
        central = KMeans(K, init=start, tol=0).fit(rows).inertia_
        runs = {
            "paper": {"protocol": "paper"},
            "paper, independent starts": {"protocol": "paper", "init": "independent"},
        }
        for name, settings in (runs | {"default": {}, "12 pushes": {"pushes": 12}}).items():
            model = GossipKMeans(
                K,
                init=start,
                tol=0,
                shift="off",
                measure=True,
                random_state=0,
                network=Simulator(n_nodes),
            )
            model.set_params(**settings).fit(rows)
            rec, pmm = (
                max(model.history_["rec"][-1], model.summary_["rec"]),
                model.history_["pmm"][-1],
            )
            gain = gain_of_a_central_step(rows, model.cluster_centers_, model.inertia_)
            messages = model.summary_["messages_per_rank"] / model.n_iter_
            row(
                n_nodes,
                name,
                model.n_iter_,
                f"{rec:.0e}",
                f"{pmm:g}",
                f"{model.inertia_ / central - 1:.0e}",
                f"{gain:.0e}",
                f"{messages:.0f}",
            )


def asynchronous(flags):
    header(
        "async on skewed shards, 20 seeds, K = 32",
        "Network",
        "Most that one more step gains",
        "Most iterations",
    )
    for where in ("-n", 8), ("--simulate", 256):
        gains, counts = [], []
        for seed in range(20):
            rows, _ = skewed(25_600, where[1], seed)
            found = kmeans_command(
                stored(rows),
                "-k",
                K,
                "--protocol",
                "async",
                "--shift",
                "off",
                "--seed",
                seed,
                *where,
            )
            centroids = gossipml.load(f"{SCRATCH.name}/out.h5").cluster_centers_
            gains.append(gain_of_a_central_step(rows, centroids, found["inertia"]))
            counts.append(found["n_iter"])
        row(f"`{where[0]} {where[1]}`", f"{max(gains):.0e}", max(counts))


def faults(flags):
    header(
        "100 simulated nodes with 50% loss and delays of 1-10 rounds",
        "Protocol",
        "Error of the mean",
        "SSE ÷ lossless - 1",
    )
    rows, start = skewed(20_000, 100)
    lossy = Simulator(100, loss=0.5, delay=(1, 10))
    lossless = GossipKMeans(K, init=start, shift="off", network=Simulator(100)).fit(rows).inertia_
    for protocol in "paced", "async", "paper":
        settings = {"protocol": protocol, "network": lossy, "random_state": 0}
        error = abs(gossipml.aggregate("mean", rows, **settings) - rows.mean(0)).max()
        inertia = GossipKMeans(K, init=start, shift="off", **settings).fit(rows).inertia_
        row(protocol, f"{error:.0e}", f"{inertia / lossless - 1:.0e}")


def simulator(flags):
    twenty = ["--max-iter", 20, "--tol", 0, "--shift", "off", "--seed", 0]
    header(
        "1000 simulated nodes, 1M × 128 SIFT, K = 64, 20 iterations", "Start", "Seconds", "Peak MB"
    )
    for init in "random", "kmeans++":
        found = kmeans_command(
            workloads.path_of("sift-256"), "-k", 64, "--init", init, "--simulate", 1000, *twenty
        )
        row(init, f"{found['read_seconds'] + found['fit_seconds']:.0f}", f"{found['peak']:.0f}")
    header(
        "20 rows of 2 columns a node, K = 4, 5 iterations",
        "N",
        "Messages per node",
        "µs per message",
        "kB per node",
    )
    empty = kmeans_command(stored(np.eye(4)), "-k", 4)["peak"]
    for n_nodes in 100, 1000, 10_000:
        path = stored(np.random.default_rng(0).random((20 * n_nodes, 2)))
        found = kmeans_command(
            path, "-k", 4, "--init", "random", "--simulate", n_nodes, *twenty, "--max-iter", 5
        )
        each = 1e6 * found["fit_seconds"] / n_nodes / found["messages_per_rank"]
        row(
            n_nodes,
            f"{found['messages_per_rank']:.0f}",
            f"{each:.1f}",
            f"{1000 * (found['peak'] - empty) / n_nodes:.0f}",
        )


if __name__ == "__main__":
    run_parts(__doc__, [paper, asynchronous, faults, simulator])
