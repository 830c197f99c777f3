"""The `convert` command."""

import argparse
from typing import Any

from gossipml.cli import report
from gossipml.cli.flags import DATA_HELP, add_command, add_settings, refuse_ranks
from gossipml.rules import gather
from gossipml.settings.running import InputSettings


def add_commands(commands: Any) -> None:
    parser = add_command(
        commands, "convert", "turn data into HDF5, or part of a result into .npy or CSV", run
    )
    parser.add_argument("data", metavar="DATA", help=DATA_HELP.partition(", or shard")[0])
    parser.add_argument(
        "-o", "--output", metavar="FILE", required=True, help=".h5, .npy, .csv or .tsv"
    )
    parser.add_argument("--target", metavar="LABELS", help="labels to store beside the rows, as /y")
    add_settings(parser, InputSettings)


def run(flags: argparse.Namespace) -> None:
    refuse_ranks()
    from gossipml.runs.convert import convert
    from gossipml.runs.reading import Sources

    summary = convert(
        Sources(flags.data, labels=flags.target, choice=gather(InputSettings, flags)), flags.output
    )
    shape = f"{summary['n_rows']:,} x {summary['n_columns']:,}" + ", sparse" * summary["sparse"]
    report.conclude(summary, [f"wrote {flags.output}: {shape}"], flags.json)
