"""The `demo` command: K-means on built-in data, checked against the truth."""

import argparse
from typing import Any

from gossipml.cli import report
from gossipml.cli.flags import add_command, add_network, add_settings, network_from
from gossipml.cli.kmeans import describe
from gossipml.settings import GossipSettings, KMeansSettings, gather, record


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "demo", "cluster built-in data and compare with the truth", run)
    add_settings(parser, GossipSettings)
    add_network(parser)


def run(flags: argparse.Namespace) -> int:
    network = network_from(flags)
    from gossipml.runs.demo import N_BLOBS, cluster_blobs

    settings = KMeansSettings(n_clusters=N_BLOBS, **record(gather(GossipSettings, flags)))
    summary, *_ = network.run(lambda node: cluster_blobs(node, settings), settings.n_threads)
    lines = [
        "Gaussian blobs, sorted so that each rank sees only a few of them",
        *describe(summary, bool(flags.n_nodes)),
        f"found {summary['blobs_found']} of the {N_BLOBS} true centres",
    ]
    report.conclude(summary, lines, flags.json)
    return int(summary["blobs_found"] < N_BLOBS)
