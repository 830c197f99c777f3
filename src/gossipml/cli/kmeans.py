"""The `kmeans` and `predict` commands."""

import argparse
from typing import TYPE_CHECKING, Any

from gossipml.cli import report
from gossipml.cli.flags import (
    add_command,
    add_input,
    add_network,
    add_settings,
    run_job,
    sources_from,
)
from gossipml.settings import GossipSettings, KMeansSettings, gather

if TYPE_CHECKING:
    from gossipml.network.node import Program
    from gossipml.runs.kmeans import Fitted

OUTPUT_HELP = "the result file; with {rank} in its name, one for each rank"
STOPS = {
    "no_change": "no label changed",
    "tol": "the centroids stopped moving",
    "max_iter": "--max-iter was reached",
    "balanced": "the clusters' errors are balanced",
    "shifts_failed": "shifting no longer helped",
}


def add_commands(commands: Any) -> None:
    parser = add_command(
        commands, "kmeans", "cluster rows and write the codebook and labels", run_kmeans
    )
    add_input(parser)
    parser.add_argument("-o", "--output", metavar="OUT.h5", required=True, help=OUTPUT_HELP)
    add_settings(parser, KMeansSettings, required=("n_clusters",))
    add_network(parser)

    parser = add_command(commands, "predict", "label rows with a stored model", run_predict)
    parser.add_argument("model", metavar="MODEL.h5", help="a result of kmeans")
    add_input(parser)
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


def run_kmeans(flags: argparse.Namespace) -> int:
    with report.progress(flags.max_iter * flags.n_init) as advance:

        def program_for(seed: int) -> "Program[Fitted]":
            from gossipml.runs.kmeans import fit_files

            settings, sources = (
                gather(KMeansSettings, flags, random_state=seed),
                sources_from(flags),
            )
            return lambda node: fit_files(
                node,
                settings,
                sources,
                flags.output,
                lambda step: advance(f"inertia {step.inertia:.7g}"),
            )

        fitted = run_job(flags, program_for)
    summary = fitted.contents.summary
    lines = [*describe(summary, bool(flags.n_nodes)), f"wrote {flags.output}"]
    return report.conclude_job(flags, summary, lines, fitted.clustering.warning())


def run_predict(flags: argparse.Namespace) -> int:
    def program_for(seed: int) -> "Program[dict[str, Any]]":
        from gossipml.runs.predict import predict_files

        return lambda node: predict_files(node, flags.model, sources_from(flags), flags.output)

    summary = run_job(flags, program_for)
    lines = [
        f"labelled {report.counted(summary['n_rows'], 'row')} on "
        f"{report.where(summary, bool(flags.n_nodes))}; inertia {summary['inertia']:.7g}",
        report.costs(summary),
        f"wrote {flags.output}",
    ]
    return report.conclude_job(flags, summary, lines)
