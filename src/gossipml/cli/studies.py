"""The `bound`, `plot` and `reproduce` commands, which run in one process."""

import argparse
import sys
from typing import Any

from gossipml.cli import report
from gossipml.cli.flags import DATA_HELP, add_command, add_settings, refuse_ranks
from gossipml.rules import gather
from gossipml.settings.studies import STUDIES, BoundSettings, StudySettings


def add_commands(commands: Any) -> None:
    parser = add_command(
        commands, "bound", "the K-means paper's bound on pushes, and the real need", run_bound
    )
    add_settings(parser, BoundSettings, required=("nodes",))

    parser = add_command(commands, "plot", "draw one run, or compare several", run_plot)
    parser.add_argument("results", metavar="RESULT.h5", nargs="+")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        default="plot.png",
        help=".png, .svg or .pdf (default: %(default)s)",
    )
    parser.add_argument("--data", help="rows for the 2-D view (default: the first run's input)")

    parser = add_command(
        commands, "reproduce", "redraw the papers' figures from fresh runs", run_reproduce
    )
    parser.add_argument(
        "data",
        metavar="DATA",
        nargs="?",
        help=f"{DATA_HELP.partition(', or shard')[0]} (default: synthetic)",
    )
    parser.add_argument(
        "--labels",
        metavar="DATA",
        help="DATA's classes, to learn and to skew shards by (default: its own clusters)",
    )
    parser.add_argument(
        "-o", "--output", metavar="FOLDER", default="figures", help="(default: %(default)s)"
    )
    add_settings(parser, StudySettings)


def run_bound(flags: argparse.Namespace) -> None:
    from gossipml.gossip import theory
    from gossipml.gossip.circle import doublings

    problem = flags.nodes, flags.delta, flags.dim, flags.epsilon
    summary = vars(gather(BoundSettings, flags)) | {
        "t_delta": theory.diffusion_time(flags.nodes, flags.delta),
        "messages": theory.pushes_by_theorem(*problem),
        "messages_needed": theory.pushes_needed(*problem),
        "messages_paced": len(doublings(flags.nodes)),
    }
    lines = [
        f"N = {flags.nodes}, delta = {flags.delta}, D = {flags.dim}, epsilon = {flags.epsilon}",
        f"{summary['t_delta']:>9,}  T_delta: pushes in the network until one node's mass reaches all",
        f"{summary['messages']:>9,}  M of Theorem IV.6: pushes per node that suffice for epsilon",
        f"{summary['messages_needed']:>9,}  pushes per node really needed for epsilon (simulated)",
        f"{summary['messages_paced']:>9,}  pushes per node of the default protocol, which is exact",
    ]
    report.conclude(summary, lines, flags.json)


def run_plot(flags: argparse.Namespace) -> None:
    refuse_ranks()
    from gossipml.studies.plot import plot_results

    plot_results(flags.results, flags.output, flags.data)
    report.conclude({"files": [flags.output]}, [f"wrote {flags.output}"], flags.json)


def run_reproduce(flags: argparse.Namespace) -> None:
    refuse_ranks()
    from gossipml.studies import decomposition_slides, kmeans_paper, learning_slides
    from gossipml.studies.simulating import Request

    def log(line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    settings = gather(StudySettings, flags)
    studies = dict(zip(STUDIES, (kmeans_paper, learning_slides, decomposition_slides), strict=True))
    summary: dict[str, Any] = {"files": []}
    for name in [settings.study or "kmeans"] if settings.study or flags.data else studies:
        files, table = studies[name].reproduce(
            Request(settings, flags.data, flags.labels, flags.output, log)
        )
        summary["files"] += files
        summary["runs" if name == "kmeans" else name] = table
    report.conclude(summary, [f"wrote {path}" for path in summary["files"]], flags.json)
