"""Soak tests and timings under faults. Prints Markdown tables, and exits with 1 if a promise is broken."""

import contextlib
import io
import json
import shutil
import signal
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import workloads
from processes import SCRATCH
from tables import header, row, run_parts
from victims import Job, send

from gossipml.cli.main import main
from gossipml.data.results import read_result
from gossipml.errors import InputError

FOLDER = Path(SCRATCH.name)
OUT, BROKEN = FOLDER / "out.h5", []


def blobs(n_rows, width, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(30, size=n_rows)
    rows = rng.normal(rng.normal(0, 1.2, (30, width))[labels]).astype(np.float32)
    with h5py.File(FOLDER / "rows.h5", "w") as file:
        file.update({"X": rows, "y": labels % 5})
    np.save(FOLDER / "start.npy", rows[:40])
    return rows, f"{FOLDER}/rows.h5:/X"


def stored(name):
    with h5py.File(OUT) as file:
        return file[name][()]


def labelled_sse(rows):
    labels = stored("labels")
    return np.square(rows - stored("centroids")[labels]).sum() if labels.min() >= 0 else np.inf


def note(outcomes, outcome, good, detail):
    outcomes[outcome] += 1
    if not good:
        BROKEN.append(outcome)
        print(f"{outcome}: {detail}", file=sys.stderr)


def soak(flags):
    """The moments span reading, seeding, iterating and writing; in one run of nine, the launch."""
    rows, data = blobs(flags.rows, 16)
    kmeans = "kmeans", data, "-k", 40, "-o", OUT, "-n", 8, "--seed", 1, "--max-iter", 80
    starts = [("--init", FOLDER / "start.npy"), ()]
    expected, spans = [], []
    for start in starts:
        summary = Job(*kmeans, *start).summary()
        expected.append(summary["inertia"])
        spans.append(1.1 * (summary["read_seconds"] + summary["fit_seconds"]))
    outcomes, worst, recoveries = Counter(), 0, [0]
    for seed in range(flags.first, flags.first + (flags.runs or 100)):
        rng = np.random.default_rng(seed)
        victims = (
            [0] if seed % 5 == 0 else rng.choice(8, rng.integers(1, 3), replace=False).tolist()
        )
        OUT.unlink(missing_ok=True)
        job = Job(*kmeans, *starts[seed % 2])
        pids, seconds = job.ranks(8), spans[seed % 2]
        if seed % 9:
            job.wait_for_mpi(pids)
        moments = np.sort(rng.uniform(0, seconds, len(victims)))
        for victim, pause in zip(victims, np.diff(moments, prepend=0), strict=True):
            time.sleep(pause)
            if job.running:
                send(pids[victim], signal.SIGKILL)
        status, summary, err = job.end()
        gap = abs(labelled_sse(rows) / expected[seed % 2] - 1) if status == 0 else np.inf
        good, worst = gap <= 5e-4 and not list(FOLDER.glob(".*.part")), max(worst, gap)
        lost = summary and summary["lost_ranks"]
        recoveries += [summary["recovery_seconds"]] if lost else []
        outcome = "survived" if lost else "struck during start-up or after the fit"
        note(
            outcomes,
            outcome if good else f"FAILED ({status})",
            good,
            f"seed {seed}, {victims} at {moments} of {seconds}: {err}",
        )
    header("SIGKILL on 8 ranks", "Outcomes", "Largest gap in SSE", "Slowest recovery, s")
    row(dict(outcomes), f"{worst:.0e}", f"{max(recoveries):.2f}")


def accuracy(flags):
    header(
        "Fashion-MNIST on 8 ranks, two of them killed during the fit",
        "Job",
        "Lost",
        "Accuracy, or largest error",
    )
    data, saved, rows = (
        workloads.stored_task("fashion", FOLDER),
        FOLDER / "saved",
        workloads.load("fashion").astype(float),
    )
    values = np.sqrt(np.linalg.eigvalsh(rows.T @ rows)[:-33:-1])
    for job, target in (
        (("learn", *data, "--model", "logistic", "--partition", "label"), 0.84),
        (("learn", *data, "--model", "mlp"), 0.87),
        (("svd", workloads.path_of("fashion"), "-k", 32, "--solver", "lanczos"), 1e-6),
    ):
        shutil.rmtree(saved, ignore_errors=True)
        running = Job(*job, "-o", OUT, "-n", 8, "--checkpoint", saved)
        pids = running.ranks(8)
        running.wait_until((saved / "checkpoint.h5").exists)
        for victim in 0, 5:
            time.sleep(0.3)
            send(pids[victim], signal.SIGKILL)
        summary = running.summary()
        found = summary.get("worst_accuracy") or abs(stored("singular_values") / values - 1).max()
        note(
            Counter(), "missed", found >= target if job[0] == "learn" else found <= target, summary
        )
        row(
            job[job.index("--model") + 1] if job[0] == "learn" else "svd",
            summary["lost_ranks"],
            f"{found:.4g}",
        )


def in_this_process(*arguments):
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        status = main([*map(str, arguments), "--json"])
    return status, json.loads(out.getvalue() or "null"), err.getvalue()


def schedules(flags):
    rows, data = blobs(1500, 130)
    rows, target = rows.astype(float), f"{FOLDER}/rows.h5:/y"
    kmeans = "kmeans", data, "-k", 6, "--max-iter", 25
    true_sse, values = (
        in_this_process(*kmeans, "-o", OUT, "--seed", 1)[1]["inertia"],
        np.linalg.svd(rows)[1][:3],
    )
    learn = (
        "learn",
        data,
        "--target",
        target,
        "--test",
        data,
        "--test-target",
        target,
        "--epochs",
        12,
    )
    jobs = [
        (kmeans, lambda _: abs(labelled_sse(rows) / true_sse - 1) < 1e-6),
        (
            ("svd", data, "-k", 3, "--solver", "lanczos"),
            lambda _: (
                abs(stored("singular_values") / values - 1).max() < 1e-6
                and np.allclose(stored("embedding"), rows @ stored("components").T)
            ),
        ),
        (learn, lambda summary: summary["worst_accuracy"] > 0.99),
        ((*learn, "--protocol", "merge"), lambda summary: summary["worst_accuracy"] > 0.98),
    ]
    outcomes = Counter()
    for seed in range(flags.first, flags.first + (flags.runs or 1000)):
        rng, (job, is_right) = np.random.default_rng(seed), jobs[seed % len(jobs)]
        n_nodes = rng.integers(2, 9)
        crashes = rng.choice(n_nodes, rng.integers(1, min(n_nodes, 3) + 1), replace=False)
        faults = {
            "--crash": ",".join(f"{node}:{10 ** rng.uniform(0, 4):.0f}" for node in crashes),
            "--loss": rng.choice([0, 0.2, 0.5]),
            "--churn": rng.choice([0, 0.2]),
            "--delay": rng.choice(["1", "1-10"]),
            "--slow": f"{rng.integers(n_nodes)}:{rng.choice([1, 4, 30])}",
        }
        arguments = (
            *job,
            "-o",
            OUT,
            "--seed",
            1,
            "--simulate",
            n_nodes,
            *(x for pair in faults.items() for x in pair),
        )
        status, summary, err = in_this_process(*arguments)
        if status == 2 and "every node crashed" in err:
            note(outcomes, "clear error: every node crashed", len(crashes) == n_nodes, arguments)
        else:
            good = status == 0 and is_right(summary)
            outcome = "right" + " after a crash" * bool(good and summary["lost_ranks"])
            note(
                outcomes,
                outcome if good else "WRONG",
                good,
                f"seed {seed}, {arguments}: {summary} {err}",
            )
    header("Simulated fault schedules", "Outcome", "Runs")
    for outcome, count in sorted(outcomes.items()):
        row(outcome, count)


def kills(flags):
    """Checkpoints are written at every iteration, and a third of the kills wait for the result's draft."""
    rows, data = blobs(flags.rows, 16)
    saved = FOLDER / "saved"
    kmeans = (
        "kmeans",
        data,
        "-k",
        40,
        "-o",
        OUT,
        "--seed",
        1,
        "--max-iter",
        120,
        "--checkpoint",
        saved,
    )
    expected = Job(*kmeans, "--checkpoint-every", 0, "-n", 3).summary()
    labels, outcomes = stored("labels"), Counter()
    for seed in range(flags.first, flags.first + (flags.runs or 50)):
        rng = np.random.default_rng(seed)
        shutil.rmtree(saved)
        OUT.unlink()
        # A killed launcher leaves its shared memory behind.
        leftovers = {"OMPI_MCA_btl_sm_backing_directory": str(FOLDER)}
        job = Job(*kmeans, "--checkpoint-every", 0, "-n", 3, **leftovers)
        pids = job.ranks(3)
        job.wait_until((saved / "checkpoint.h5").exists)
        if seed % 3:
            time.sleep(rng.uniform(0, expected["fit_seconds"]))
        watched = [".out.h5*", "saved/.*.part", "saved"][seed % 3]
        job.wait_until(lambda watched=watched: any(FOLDER.glob(watched)))
        time.sleep(rng.uniform(0, 0.01 if seed % 3 == 0 else 0.001))
        for pid in pids.values():
            send(pid, signal.SIGKILL)
        job.kill()
        job.end()
        drafts = list(FOLDER.glob(".out.h5*"))
        moment = (
            "in a result's write"
            if drafts
            else "in a checkpoint's write"
            if any(saved.glob(".*.part"))
            else "elsewhere"
        )
        whole = True
        for path in [*drafts, OUT]:
            with contextlib.suppress(InputError):
                whole &= (read_result(str(path), per_row=True).datasets["labels"] == labels).all()
            path.unlink(missing_ok=True)
        found = Job(*kmeans, "-n", rng.choice([1, 2, 4])).summary()
        same = (
            found["n_iter"] == expected["n_iter"]
            and abs(labelled_sse(rows) / expected["inertia"] - 1) < 1e-6
        )
        good = whole and same and found["resumed"] and (stored("labels") == labels).all()
        note(
            outcomes,
            f"killed {moment}, and resumed" if good else "WRONG",
            good,
            f"seed {seed}: {found}",
        )
    header("SIGKILL of the whole job, resumed on another rank count", "Outcome", "Runs")
    for outcome, count in sorted(outcomes.items()):
        row(outcome, count)


def slow(flags):
    header(
        "K-means on sift-256's rows, one node at a quarter speed: seconds",
        "Network",
        "Flags",
        "allreduce",
        "default",
        "Lead",
    )
    kmeans = "kmeans", workloads.path_of("sift-256"), "-k", 256, "-o", OUT, "--seed", 0
    for more in [], ["--max-iter", 20, "--init", "random"]:
        seconds, inertias = [], []
        for protocol in "allreduce", "paced":
            job = Job(*kmeans, *more, "-n", 2, "--protocol", protocol)
            job.slow_down(job.ranks(2)[1], 4)
            summary = job.summary()
            seconds.append(summary["fit_seconds"])
            inertias.append(summary["inertia"])
        note(Counter(), "another result", abs(inertias[0] / inertias[1] - 1) < 1e-6, inertias)
        row(
            "2 ranks",
            " ".join(map(str, more)),
            *(f"{s:.1f}" for s in seconds),
            f"{seconds[0] / seconds[1]:.1f}×",
        )
    simulated = *kmeans, "-k", 64, "--simulate", 32, "--slow", "5:4", "--protocol"
    seconds = [
        Job(*simulated, protocol).summary()["virtual_seconds"]
        for protocol in ("allreduce", "paced")
    ]
    row(
        "32 simulated nodes",
        "-k 64",
        *(f"{s:.2f}" for s in seconds),
        f"{seconds[0] / seconds[1]:.1f}×",
    )


def even(flags):
    header(
        "Seconds on 2 even ranks, sift-256, 40 iterations",
        "--balance off, no ULFM",
        "Defaults",
        "Changes of shares",
    )
    kmeans = (
        "kmeans",
        workloads.path_of("sift-256"),
        "-k",
        256,
        "-o",
        OUT,
        "--seed",
        0,
        "-n",
        2,
        "--max-iter",
        40,
        "--init",
        "random",
    )
    runs = [
        (Job(*kmeans, "--balance", "off", GOSSIPML_ULFM="0").summary(), Job(*kmeans).summary())
        for _ in range(flags.repeats)
    ]
    medians = (
        statistics.median(run["fit_seconds"] for run in side) for side in zip(*runs, strict=True)
    )
    row(*(f"{median:.2f}" for median in medians), sum(pair[1]["n_rebalances"] for pair in runs))


def add_flags(parser):
    parser.add_argument(
        "--runs", type=int, help="(default: 100 for soak, 1000 for schedules, 50 for kills)"
    )
    parser.add_argument("--first", type=int, default=0, help="the first run's seed")
    parser.add_argument("--rows", type=int, default=250_000, help="for soak and kills")


if __name__ == "__main__":
    run_parts(__doc__, [soak, accuracy, schedules, kills, slow, even], add_flags)
    sys.exit(bool(BROKEN))
