"""Gossip learning beside its peers, and its accuracy. Prints Markdown tables."""

import workloads
from processes import CORES, SCRATCH, gossipml, take_turns
from tables import header, row, run_parts

from gossipml.settings.algorithms import MODELS

EPOCHS = 5
OURS = {f"{CORES} ranks": CORES, "one process": 1}
RACES = [("fashion", model) for model in MODELS] + [("foldoc", model) for model in MODELS[:3]]


def race(tools, task, model, epochs, repeats):
    return take_turns("learners.py", tools, ["train", task, model, epochs], repeats)


def speed(flags):
    header(
        f"Thousand samples a second over {EPOCHS} epochs; seconds to scikit-learn's accuracy",
        *("Data", "Model", "scikit-learn", *OURS, "Its accuracy", "Its seconds", *OURS),
    )
    for task, model in RACES:
        found = race({"scikit-learn": 1} | OURS, task, model, EPOCHS, flags.repeats)
        peer = found.pop("scikit-learn")
        rates = [
            f"{ours['samples'] / ours['seconds'] / 1e3:,.0f} ({peer['seconds'] / ours['seconds']:.1f}×)"
            for ours in found.values()
        ]
        times = [time_to_match(tool, task, model, peer, flags.repeats) for tool in OURS]
        rate = f"{peer['samples'] / peer['seconds'] / 1e3:,.0f}"
        row(task, model, rate, *rates, f"{peer['accuracy']:.3f}", f"{peer['seconds']:.2f}", *times)


def time_to_match(tool, task, model, peer, repeats):
    """A whole fit, with the fewest epochs that are as accurate."""
    best = 0
    for epochs in range(1, 2 * EPOCHS + 1):
        best = max(best, race({tool: OURS[tool]}, task, model, epochs, 1)[tool]["accuracy"])
        if best >= peer["accuracy"]:
            seconds = race({tool: OURS[tool]}, task, model, epochs, repeats)[tool]["seconds"]
            return f"{seconds:.3f} ({peer['seconds'] / seconds:.1f}×)"
    return f"only {best:.3f}"


def simulator(flags):
    header("Model updates a second, 100 nodes", "Rows a node", "gossipy", "gossipml", "Lead")
    for n_rows in 1, 41:
        found = take_turns(
            "learners.py", {"gossipy": 1, "gossipml": 1}, ["simulate", n_rows], flags.repeats
        )
        peer, ours = (each["updates"] / each["seconds"] for each in found.values())
        row(n_rows, f"{peer:,.0f}", f"{ours:,.0f}", f"{ours / peer:.0f}×")


def learner_of(task):
    data = workloads.stored_task(task, SCRATCH.name)
    return lambda *more: gossipml(
        "learn", *data, "-o", f"{SCRATCH.name}/out.h5", "--seed", 0, *more
    )


def skew(flags):
    header(
        "Fashion-MNIST on 10 ranks: the worst node's accuracy", "Model", "IID", "One class a rank"
    )
    learn = learner_of("fashion")
    for model in MODELS:
        runs = [learn("--model", model, "-n", 10, "--partition", how) for how in ("iid", "label")]
        row(model, *(f"{run['worst_accuracy']:.4f}" for run in runs))


def spambase(flags):
    header("Spambase: test error", "Flags", "Mean", "Worst node")
    learn = learner_of("spambase")
    for more in (
        "-n 4",
        "--simulate 4140 --protocol walk",
        "--simulate 4140 --protocol merge",
        "--simulate 4140 --protocol merge --loss 0.5 --delay 1-10 --churn 0.1",
    ):
        run = learn(*more.split())
        row(f"`{more}`", f"{1 - run['accuracy']:.3f}", f"{1 - run['worst_accuracy']:.3f}")


if __name__ == "__main__":
    run_parts(__doc__, [speed, simulator, skew, spambase])
