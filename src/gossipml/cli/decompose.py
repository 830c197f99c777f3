"""The commands that decompose a matrix, and `query` for their results."""

import argparse
import functools
from typing import TYPE_CHECKING, Any

from gossipml.cli import report
from gossipml.cli.flags import (
    DATA_HELP,
    add_command,
    add_input,
    add_network,
    add_output,
    add_settings,
    parser_of,
    run_job,
    sources_from,
)
from gossipml.errors import InputError
from gossipml.rules import Rule, gather
from gossipml.settings.algorithms import (
    FactorizationSettings,
    LSISettings,
    MDSSettings,
    PCASettings,
    SpectralSettings,
    SVDSettings,
)

if TYPE_CHECKING:
    from gossipml.algorithms.decomposition.lanczos import Step
    from gossipml.data.results import Contents
    from gossipml.network.node import Program

# For each: its settings, what it does, and what it takes besides a matrix.
COMMANDS: dict[str, tuple[type, str, str]] = {
    "svd": (SVDSettings, "the leading singular values and vectors", ""),
    "pca": (PCASettings, "the principal components", ""),
    "lsi": (
        LSISettings,
        "the topics of documents",
        "text with a document on each line, or term counts",
    ),
    "factorize": (
        FactorizationSettings,
        "a low-rank model of a matrix or of ratings",
        "lines of user, item, rating; or a matrix",
    ),
    "mds": (
        MDSSettings,
        "coordinates from distances, by classical scaling",
        "a square matrix of distances",
    ),
    "spectral": (
        SpectralSettings,
        "cluster a graph's vertices",
        "an edge list, a .gml, or a square matrix of affinities",
    ),
}
SHOWN = 8


def add_commands(commands: Any) -> None:
    for name, (settings, summary, data) in COMMANDS.items():
        parser = add_command(commands, name, summary, functools.partial(run, name))
        add_input(parser, f"{data}: " * bool(data) + DATA_HELP, weights=False)
        add_output(parser)
        add_settings(parser, settings, required=("n_components", "n_clusters"))
        if name == "factorize":
            parser.add_argument(
                "--entries",
                choices=("auto", "full", "ratings"),
                default="auto",
                help="whether a table of numbers is a full matrix, or has a rating in each row",
            )
        add_network(parser)

    parser = add_command(
        commands, "query", "the documents nearest to a text, or a user's top items", run_query
    )
    parser.add_argument(
        "model", metavar="MODEL.h5", help="a result of lsi, or of factorize on ratings"
    )
    parser.add_argument("query", metavar="TEXT|USER")
    parser.add_argument(
        "--top",
        metavar="N",
        type=parser_of(Rule("", int, minimum=1)),
        default=10,
        help="how many (default: %(default)s)",
    )


def _describe(contents: "Contents") -> list[str]:
    summary, datasets, lines = contents.summary, contents.datasets, []
    for name in {"singular_values", "eigenvalues"}.intersection(datasets):
        shown = " ".join(f"{value:.7g}" for value in datasets[name][:SHOWN])
        lines.append(f"{name.replace('_', ' ')}: {shown}" + " ..." * (len(datasets[name]) > SHOWN))
    if contents.command == "factorize":
        lines.append(f"RMSE on the given entries: {summary['rmse']:.4g}")
    elif "explained_variance_ratio" in summary:
        lines.append(f"they explain {summary['explained_variance_ratio']:.1%} of the variance")
    for number, topic in enumerate(summary.get("top_terms", [])[:SHOWN]):
        lines.append(f"topic {number}: {' '.join(topic)}")
    return lines


def _warning(contents: "Contents") -> str | None:
    if contents.command == "mds" and (
        n_flat := int((~contents.datasets["components"].any(1)).sum())
    ):
        return f"the last {report.counted(n_flat, 'eigenvalue')} not being positive, their coordinates are 0"
    if n_isolated := contents.summary.get("n_isolated"):
        return f"{n_isolated:,} of the vertices have no edge, so their labels mean nothing"
    return None


def run(command: str, flags: argparse.Namespace) -> int:
    with report.progress(None) as advance:

        def program_for(seed: int) -> "Program[Contents]":
            from gossipml.runs.decompose import fit_files

            def show(step: "Step") -> None:
                advance(f"residual {step.residual:.2g}", step.iteration)

            settings: Any = gather(COMMANDS[command][0], flags, random_state=seed)
            given = sources_from(flags), getattr(flags, "entries", "auto"), flags.output
            return lambda node: fit_files(command, node, settings, *given, show)

        contents = run_job(flags, program_for)
    summary = contents.summary
    if "terms" in contents.datasets:
        from gossipml.algorithms.decomposition.terms import top_terms

        summary["top_terms"] = top_terms(
            contents.datasets["components"], contents.datasets["terms"], 10
        )
    lines = [
        f"{summary['n_rows']:,} x {summary['n_columns']:,}, k = {summary['n_components']:,}, on "
        f"{report.where(summary)}, seed {summary['seed']}; solver "
        f"{summary['solver']}, {report.counted(summary['n_iter'], 'iteration')}",
        *_describe(contents),
        report.costs(summary),
    ]
    return report.conclude_job(flags, summary, lines, _warning(contents))


def run_query(flags: argparse.Namespace) -> None:
    import numpy as np

    from gossipml.data.results import read_model
    from gossipml.runs import applying

    stored = read_model(flags.model, per_row=True)
    if stored.command == "lsi":
        names, found = (
            ("documents", "cosines"),
            applying.similar_documents(stored, flags.query, flags.top),
        )
    elif applying.holds_ratings(stored):
        names, found = (
            ("items", "ratings"),
            applying.top_items(stored, np.array([flags.query]), flags.top),
        )
    else:
        raise InputError(f"{flags.model} holds neither documents nor ratings; use predict")
    summary = {name: values.tolist() for name, values in zip(names, found, strict=True)}
    report.conclude(
        summary, [f"{name}\t{score:.4f}" for name, score in zip(*found, strict=True)], flags.json
    )
