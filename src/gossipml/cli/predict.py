"""The `predict` command."""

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
from gossipml.settings.algorithms import GossipSettings

if TYPE_CHECKING:
    from gossipml.network.node import Program


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "predict", "apply a stored model to new rows", run)
    parser.add_argument("model", metavar="MODEL.h5", help="the result of an earlier command")
    add_input(parser)
    add_output(parser)
    add_settings(parser, GossipSettings, only=("n_threads",))
    add_network(parser)


def run(flags: argparse.Namespace) -> int:
    def program_for(seed: int) -> "Program[dict[str, Any]]":
        from gossipml.runs.predict import predict_files

        return lambda node: predict_files(node, flags.model, sources_from(flags), flags.output)

    summary = run_job(flags, program_for)
    lines = [
        f"applied the model to {report.counted(summary['n_rows'], 'row')} on "
        + report.where(summary)
        + (f"; inertia {summary['inertia']:.7g}" if "inertia" in summary else "")
        + (f"; RMSE {summary['rmse']:.4f}" if "rmse" in summary else ""),
        report.costs(summary),
    ]
    return report.conclude_job(flags, summary, lines)
