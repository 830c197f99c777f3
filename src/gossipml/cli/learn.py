"""The `learn` command."""

import argparse
import dataclasses
import math
from typing import TYPE_CHECKING, Any

from gossipml.cli import report
from gossipml.cli.flags import (
    DATA_HELP,
    add_command,
    add_network,
    add_output,
    add_settings,
    run_job,
    sources_from,
)
from gossipml.errors import InputError
from gossipml.rules import gather
from gossipml.settings.algorithms import LearnSettings
from gossipml.settings.running import InputSettings, PartitionSettings

if TYPE_CHECKING:
    from gossipml.algorithms.learning.curve import Point
    from gossipml.network.node import Program


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "learn", "train a classifier; the rows stay on their ranks", run)
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.set_defaults(weights=None)
    group = parser.add_argument_group("input")
    group.add_argument(
        "--target",
        dest="labels",
        metavar="LABELS",
        help="one label per row, whole numbers or text: a column of DATA, or named as DATA is "
        "(default: the labels of an svmlight file)",
    )
    group.add_argument("--test", metavar="DATA", help="held-out rows to measure every node on")
    group.add_argument(
        "--test-target",
        metavar="LABELS",
        help="their labels (default: the column that --target names)",
    )
    add_settings(group, InputSettings)
    add_settings(group, PartitionSettings)
    add_output(parser)
    add_settings(parser, LearnSettings)
    add_network(parser)


def _figures(loss: float, accuracy: float, worst: float) -> str:
    parts = [f"loss {loss:.4g}"] * (not math.isnan(loss))
    parts += [f"accuracy {accuracy:.4f} (worst node {worst:.4f})"] * (not math.isnan(accuracy))
    return ", ".join(parts)


def run(flags: argparse.Namespace) -> int:
    if flags.test_target and not flags.test:
        raise InputError("--test and --test-target go together")
    with report.progress(100, unit="percent") as advance:

        def show(point: "Point", done: float) -> None:
            figures = _figures(point.loss, point.accuracy, point.worst_accuracy)
            advance(f"epoch {point.epoch:.3g}, {figures}", round(100 * done))

        def program_for(seed: int) -> "Program[dict[str, Any]]":
            from gossipml.runs.learn import fit_files, target_of
            from gossipml.runs.reading import beside

            settings, target = gather(LearnSettings, flags, random_state=seed), flags.labels
            sources = dataclasses.replace(
                sources_from(flags), labels=target_of(flags.data, target, "--target")
            )
            held_out = None
            if flags.test:
                # A bare word is a column in either file, unless both are parts of one.
                alike = target and beside(flags.test, target) != beside(flags.data, target)
                held_out = (
                    flags.test,
                    target_of(
                        flags.test,
                        flags.test_target or (target if alike else None),
                        "--test-target",
                    ),
                )
            return lambda node: fit_files(node, settings, sources, held_out, flags.output, show)

        summary = run_job(flags, program_for)
    figures = (summary.get(name, math.nan) for name in ("loss", "accuracy", "worst_accuracy"))
    lines = [
        f"{flags.model} on {summary['n_rows']:,} x {summary['n_columns']:,} with "
        f"{summary['n_classes']:,} classes, on {report.where(summary)}, "
        f"seed {summary['seed']}",
        f"after {report.counted(summary['n_iter'], 'epoch')}: {_figures(*figures)}",
        report.costs(summary),
    ]
    return report.conclude_job(flags, summary, lines)
