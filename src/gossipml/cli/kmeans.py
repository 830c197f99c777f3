"""The `kmeans` and `predict` commands."""

import argparse
from typing import TYPE_CHECKING, Any

from gossipml.cli import report
from gossipml.cli.flags import add_command, add_network, add_settings, network_from
from gossipml.settings import GossipSettings, KMeansSettings, gather

if TYPE_CHECKING:
    from gossipml.algorithms.lloyd import Iteration

DATA_HELP = (
    "file.h5:/dataset, a file with one matrix, a quoted glob, or shard-{rank}.h5 for private files"
)
OUTPUT_HELP = "the result file; with {rank} in its name, one for each rank"
STOPS = {
    "no_change": "no label changed",
    "tol": "the centroids stopped moving",
    "max_iter": "--max-iter was reached",
}


def add_commands(commands: Any) -> None:
    parser = add_command(
        commands, "kmeans", "cluster rows and write the codebook and labels", run_kmeans
    )
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("-o", "--output", metavar="OUT.h5", required=True, help=OUTPUT_HELP)
    parser.add_argument("--weights", metavar="DATA", help="one weight per row, named as DATA is")
    add_settings(parser, KMeansSettings, required=("n_clusters",))
    add_network(parser)

    parser = add_command(commands, "predict", "label rows with a stored model", run_predict)
    parser.add_argument("model", metavar="MODEL.h5", help="a result of kmeans")
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("-o", "--output", metavar="OUT.h5", required=True, help=OUTPUT_HELP)
    add_settings(parser, GossipSettings, only=("n_threads",))
    add_network(parser)


def describe(summary: dict[str, Any], simulated: bool) -> list[str]:
    return [
        f"{summary['n_rows']:,} x {summary['n_columns']:,} into "
        f"{report.counted(summary['n_clusters'], 'cluster')} on {report.where(summary, simulated)}, "
        f"seed {summary['seed']}",
        f"inertia {summary['inertia']:.7g} after {report.counted(summary['n_iter'], 'iteration')}: "
        + STOPS[summary["stop_reason"]],
        report.costs(summary),
    ]


def state_of(step: "Iteration") -> str:
    return f"inertia {step.inertia:.7g}"


def run_kmeans(flags: argparse.Namespace) -> None:
    settings = gather(KMeansSettings, flags)
    network = network_from(flags)
    from gossipml.runs.kmeans import fit_files

    with report.progress(settings.max_iter * settings.n_init) as advance:
        fitted, *_ = network.run(
            lambda node: fit_files(
                node,
                settings,
                flags.data,
                flags.weights,
                flags.output,
                lambda step: advance(state_of(step)),
            ),
            settings.n_threads,
        )
    summary = fitted.contents.summary
    lines = [*describe(summary, bool(flags.n_nodes)), f"wrote {flags.output}"]
    report.conclude(summary, lines, flags.json, fitted.clustering.warning())


def run_predict(flags: argparse.Namespace) -> None:
    network = network_from(flags)
    from gossipml.runs.predict import predict_files

    contents, *_ = network.run(
        lambda node: predict_files(node, flags.model, flags.data, flags.output), flags.n_threads
    )
    summary = contents.summary
    lines = [
        f"labelled {report.counted(summary['n_rows'], 'row')} on "
        f"{report.where(summary, bool(flags.n_nodes))}; inertia {summary['inertia']:.7g}",
        report.costs(summary),
        f"wrote {flags.output}",
    ]
    report.conclude(summary, lines, flags.json)
