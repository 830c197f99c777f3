"""The `kmeans` command."""

import argparse
from typing import TYPE_CHECKING, Any

from gossipml.cli import report
from gossipml.cli.flags import (
    add_command,
    add_input,
    add_network,
    add_output,
    add_settings,
    run_job,
    sources_from,
)
from gossipml.rules import gather
from gossipml.settings.algorithms import KMeansSettings

if TYPE_CHECKING:
    from gossipml.network.node import Program
    from gossipml.runs.kmeans import Fitted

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
    add_output(parser)
    add_settings(parser, KMeansSettings, required=("n_clusters",))
    add_network(parser)


def describe(summary: dict[str, Any]) -> list[str]:
    return [
        f"{summary['n_rows']:,} x {summary['n_columns']:,} into "
        f"{report.counted(summary['n_clusters'], 'cluster')} on {report.where(summary)}, "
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
    lines = describe(summary)
    return report.conclude_job(flags, summary, lines, fitted.clustering.warning())
