"""The `demo` command: K-means on built-in data, checked against the truth."""

import argparse
from typing import TYPE_CHECKING, Any

from gossipml.cli import report
from gossipml.cli.flags import add_command, add_network, add_settings, run_job
from gossipml.cli.kmeans import describe
from gossipml.rules import gather
from gossipml.settings.algorithms import GossipSettings

if TYPE_CHECKING:
    from gossipml.network.node import Program


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "demo", "cluster built-in data and compare with the truth", run)
    add_settings(parser, GossipSettings)
    add_network(parser)


def run(flags: argparse.Namespace) -> int:
    def program_for(seed: int) -> "Program[dict[str, Any]]":
        from gossipml.runs.demo import cluster_blobs

        return lambda node: cluster_blobs(node, gather(GossipSettings, flags, random_state=seed))

    summary = run_job(flags, program_for)
    lines = [
        "Gaussian blobs, sorted so that each rank sees only a few of them",
        *describe(summary),
        f"found {summary['blobs_found']} of the {summary['n_clusters']} true centres",
    ]
    report.conclude(summary, lines, flags.json)
    return int(summary["blobs_found"] < summary["n_clusters"])
