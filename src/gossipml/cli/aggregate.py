"""The `aggregate` command."""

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
from gossipml.rules import gather
from gossipml.settings.algorithms import AGGREGATES, GossipSettings

if TYPE_CHECKING:
    from gossipml.network.node import Program


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "aggregate", "the min, max, sum or mean of each column", run)
    parser.add_argument("what", choices=AGGREGATES)
    add_input(parser)
    parser.add_argument("-o", "--output", metavar="OUT.h5", help="also write them to /values")
    add_settings(parser, GossipSettings)
    add_network(parser)


def run(flags: argparse.Namespace) -> int:
    def program_for(seed: int) -> "Program[dict[str, Any]]":
        from gossipml.runs.aggregate import aggregate_files

        settings, sources = gather(GossipSettings, flags, random_state=seed), sources_from(flags)
        return lambda node: aggregate_files(node, settings, flags.what, sources, flags.output)

    summary = run_job(flags, program_for)
    lines = [
        " ".join(f"{value:.12g}" for value in summary["values"]),
        f"{flags.what} of {report.counted(summary['n_rows'], 'row')} on "
        f"{report.where(summary)}, which differ by up to {summary['disagreement']:.1g}",
        report.costs(summary),
    ]
    return report.conclude_job(flags, summary, lines)
