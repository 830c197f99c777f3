"""K-means beside its peers. Builds the workloads if need be, and prints Markdown tables."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import workloads
from contenders import TOOLS
from tables import header, row

from gossipml.network.cores import allowed_cores
from gossipml.network.launcher import launch_command

CORES = len(allowed_cores())
PEERS = ["scikit-learn", "faiss", "oneDAL", "SuperKMeans", "numpy+Allreduce"]
SCRATCH = tempfile.TemporaryDirectory()
PEAK_MEMORY = """
import sys
from gossipml.cli.main import main
main(sys.argv[1:])
print("peak", open("/proc/self/status").read().split("VmHWM:")[1].split()[0], flush=True)
"""


def run(program, n_ranks):
    environment = dict(os.environ)
    if n_ranks > 1:
        program, environment = launch_command(n_ranks, program)
        environment["OPENBLAS_NUM_THREADS"] = "1"
    done = subprocess.run(program, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(program)} failed:\n{done.stderr}")
    return done.stdout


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
    seconds = {tool: [] for tool in tools}
    for _ in range(repeats):
        for tool in tools:
            script = str(Path(__file__).with_name("contenders.py"))
            program = [
                sys.executable,
                script,
                tool,
                workload,
                str(argument),
                f"{SCRATCH.name}/{tool}",
            ]
            printed = run(program, CORES if TOOLS[tool][1] else 1)
            seconds[tool].append(json.loads(printed.splitlines()[-1])["seconds"])
    rows = workloads.load(workload)
    errors = {tool: sse(rows, np.load(f"{SCRATCH.name}/{tool}.npy")) for tool in tools}
    return {tool: statistics.median(times) for tool, times in seconds.items()}, errors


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
    for seed in range(flags.repeats):
        (ours, theirs), errors = (found.values() for found in race(tools, "sift-256", seed, 1))
        ratio = np.divide(*errors)
        row(seed, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}×", f"{ratio:.5f}")


def scaling(flags):
    header("Seconds on sift-256", "1 rank, 1 thread", f"{CORES} ranks", "Speed-up")
    seconds, _ = race(["gossipml-1-core", "gossipml"], "sift-256", flags.iterations, flags.repeats)
    one, many = seconds.values()
    row(f"{one:.2f}", f"{many:.2f}", f"{one / many:.2f}×")


def command_line(name, n_ranks, *flags, path=None, main=("-m", "gossipml")):
    n_clusters = workloads.CLUSTERS[name.removesuffix("-rotated")]
    arguments = ["kmeans", str(path or workloads.path_of(name)), "-k", str(n_clusters), "--json"]
    return run([sys.executable, *main, *arguments, "-o", f"{SCRATCH.name}/out.h5", *flags], n_ranks)


def memory(flags):
    header(
        f"A rank's peak MB, default settings, {CORES} ranks",
        "Workload",
        "Slice",
        "Peak",
        "1.6 × slice + 100",
    )
    for name in flags.workloads:
        printed = command_line(name, CORES, main=("-c", PEAK_MEMORY)).splitlines()
        peak = max(int(line.split()[1]) for line in printed if line.startswith("peak")) * 1024 / 1e6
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


def main():
    parts = {part.__name__: part for part in (speed, defaults, scaling, memory, exactness)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)} (default: all)")
    parser.add_argument(
        "--workloads",
        nargs="+",
        default=list(workloads.CLUSTERS),
        help="add -rotated for a rotated copy",
    )
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
    parser.add_argument("--iterations", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    flags = parser.parse_args()
    for name in flags.workloads:
        workloads.path_of(name)
    for name in flags.parts or parts:
        parts[name](flags)


if __name__ == "__main__":
    main()
