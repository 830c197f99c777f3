"""K-means beside its peers. Builds the workloads if need be, and prints Markdown tables."""

import functools
import itertools
import json
import statistics
import sys

import h5py
import numpy as np
import workloads
from contenders import TOOLS, predictor
from processes import CORES, SCRATCH, Ranks, peak_megabytes, run, take_turns
from tables import header, row, run_parts

import gossipml
from gossipml.algorithms.clustering.seeding import seed
from gossipml.estimators.inputs import to_shard

PEERS = ["scikit-learn", "faiss", "oneDAL", "SuperKMeans", "numpy+Allreduce"]


def sse(rows, centroids):
    """Recomputed in float64, the same way for every tool."""
    centroids = centroids.astype(float)
    norms, total = np.square(centroids).sum(1), 0.0
    for first in range(0, len(rows), 4096):
        block = rows[first : first + 4096].astype(float)
        total += (norms - 2 * block @ centroids.T).min(1).sum() + np.square(block).sum()
    return total


def race(tools, workload, argument, repeats):
    """Each tool's median seconds, taking turns, and its SSE."""
    workloads.path_of(workload)  # built here, not by each rank
    ranks = {tool: CORES if TOOLS[tool][1] else 1 for tool in tools}
    found = take_turns("contenders.py", ranks, [workload, argument, SCRATCH.name], repeats)
    rows = workloads.load(workload)
    errors = {tool: sse(rows, np.load(f"{SCRATCH.name}/{tool}.npy")) for tool in tools}
    return {tool: each["seconds"] for tool, each in found.items()}, errors


def speed(flags):
    ours = ["gossipml", "gossipml-threads"]
    header(
        f"Seconds for {flags.iterations} iterations",
        "Workload",
        *ours,
        *flags.peers,
        "Lead",
        f"SSE ÷ {flags.peers[0]}'s",
    )
    leads = []
    for name in flags.workloads:
        seconds, errors = race(ours + flags.peers, name, flags.iterations, flags.repeats)
        leads.append(min(seconds[peer] for peer in flags.peers) / seconds["gossipml"])
        quality = errors["gossipml"] / errors[flags.peers[0]]
        row(name, *(f"{s:.2f}" for s in seconds.values()), f"{leads[-1]:.1f}×", f"{quality:.5f}")
    print(f"\nGeometric mean of the leads: {statistics.geometric_mean(leads):.1f}×")


def defaults(flags):
    tools = ["gossipml-defaults", "scikit-learn-defaults"]
    header(
        "Everything at its default, sift-256",
        "Seed",
        "gossipml s",
        "scikit-learn s",
        "Lead",
        "SSE ÷ scikit-learn's",
    )
    for number in range(flags.repeats):
        (ours, theirs), errors = (found.values() for found in race(tools, "sift-256", number, 1))
        ratio = np.divide(*errors)
        row(number, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}×", f"{ratio:.5f}")


def _our_start(rows, count, random_state):
    def program(gossip):
        shard = to_shard(None, rows, threads=gossip.node.threads)
        return seed(gossip, shard, "kmeans++", count, False, np.random.default_rng(random_state))

    return gossipml.run(program)


def seeding(flags):
    """Each checks the rows first. Plain Lloyd then takes both starts on, for up to 100 iterations."""
    from sklearn.cluster import kmeans_plusplus

    header(
        f"Seconds to seed in one process; means over {flags.repeats} seeds",
        "Workload", "gossipml", "scikit-learn's k-means++", "Lead", "Final SSE ÷ its",
    )  # fmt: skip
    for name in flags.workloads:
        rows, found = workloads.load(name), []
        count = len(workloads.start_for(name, rows))
        for number, draw in itertools.product(range(flags.repeats), (_our_start, kmeans_plusplus)):
            drawn, seconds = Ranks().timed(
                functools.partial(draw, rows, count, random_state=number)
            )
            model = gossipml.GossipKMeans(count, init=drawn[0], shift="off", max_iter=100)
            found.append([seconds, model.fit(rows).inertia_])
        (ours, our_error), (theirs, their_error) = np.reshape(found, (-1, 2, 2)).mean(0)
        row(
            name,
            f"{ours:.2f}",
            f"{theirs:.1f}",
            f"{theirs / ours:.0f}×",
            f"{our_error / their_error:.4f}",
        )


def predicting(flags):
    header("Seconds to label all rows in one process", "Workload", "gossipml", "faiss", "Lead")
    for name in flags.workloads:
        rows = workloads.load(name)
        calls = [
            predictor(tool, rows, workloads.start_for(name, rows)) for tool in ("gossipml", "faiss")
        ]
        times = [[Ranks().timed(call)[1] for call in calls] for _ in range(flags.repeats + 2)]
        ours, theirs = np.median(times, axis=0)
        row(name, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}×")


def scaling(flags):
    header("Seconds on sift-256", "1 rank, 1 thread", f"{CORES} ranks", "Speed-up")
    seconds, _ = race(["gossipml-1-core", "gossipml"], "sift-256", flags.iterations, flags.repeats)
    one, many = seconds.values()
    row(f"{one:.2f}", f"{many:.2f}", f"{one / many:.2f}×")


def arguments_for(name, path=None):
    n_clusters = workloads.CLUSTERS[name.removesuffix("-rotated")]
    data = path or workloads.path_of(name)
    return ["kmeans", data, "-k", n_clusters, "--json", "-o", f"{SCRATCH.name}/out.h5"]


def command_line(name, n_ranks, *flags, path=None):
    return run([sys.executable, "-m", "gossipml", *arguments_for(name, path), *flags], n_ranks)


def memory(flags):
    header(
        f"A rank's peak MB, default settings, {CORES} ranks",
        "Workload",
        "Slice",
        "Peak",
        "1.6 × slice + 100",
    )
    for name in flags.workloads:
        peak = peak_megabytes(arguments_for(name), CORES)
        with h5py.File(workloads.path_of(name)) as file:
            share = file["X"].nbytes / CORES / 1e6
        row(name, f"{share:.0f}", f"{peak:.0f}", f"{1.6 * share + 100:.0f}")


def exactness(flags):
    from sklearn.cluster import KMeans

    counts = [1, 2, 3, 7, 16]
    header(
        "SSE ÷ scikit-learn's - 1, from the same start",
        "Data",
        *(f"{n} ranks" for n in counts),
        "Worst REC",
    )
    start, ordered = f"{SCRATCH.name}/start.npy", f"{SCRATCH.name}/sorted.h5"
    same_start = [
        "--init",
        start,
        "--max-iter",
        str(flags.iterations),
        "--tol",
        "0",
        "--shift",
        "off",
    ]
    for name in "sift-256", "fashion":
        rows = workloads.load(name)
        np.save(start, workloads.start_for(name, rows))
        central = KMeans(
            len(np.load(start)), init=np.load(start), max_iter=flags.iterations, tol=0
        ).fit(rows)
        with h5py.File(workloads.path_of(name)) as source, h5py.File(ordered, "w") as file:
            file["X"] = rows[np.argsort(source.get("y", central.labels_))]
        reference = sse(rows, central.cluster_centers_)
        for title, path in (name, None), (f"{name}, sorted by class", ordered):
            runs = [json.loads(command_line(name, n, *same_start, path=path)) for n in counts]
            gaps = (f"{run['inertia'] / reference - 1:.1e}" for run in runs)
            row(title, *gaps, f"{max(run['rec'] for run in runs):.0e}")


def add_flags(parser):
    parser.add_argument(
        "--workloads",
        nargs="+",
        default=list(workloads.CLUSTERS),
        help="add -rotated for a rotated copy",
    )
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
    parser.add_argument("--iterations", type=int, default=20)


if __name__ == "__main__":
    run_parts(
        __doc__, [speed, seeding, predicting, defaults, scaling, memory, exactness], add_flags
    )
