"""What `bound`, `scale` and `reproduce` are asked for."""

from dataclasses import dataclass
from typing import Any

from gossipml.rules import Form, Rule, setting
from gossipml.settings.algorithms import PROTOCOLS, WALKS

STUDIES = ("kmeans", "learning", "decomposition")


@dataclass(frozen=True)
class BoundSettings:
    nodes: int = setting(2, "number of nodes, N", int, minimum=2, maximum=10_000)
    delta: float = setting(
        0.9,
        "the chance with which the bound holds",
        float,
        minimum=1e-6,
        maximum=0.999999,
        metavar="P",
    )
    dim: int = setting(128, "number of columns, D", int, minimum=1, metavar="D")
    epsilon: float = setting(
        1e-3, "squared error allowed in a centroid", float, minimum=1e-24, maximum=4, metavar="E"
    )


def _list_of(rule: Rule, allowed: str) -> Form:
    return Form(
        allowed,
        lambda text: tuple(dict.fromkeys(map(rule.parse, text.split(",")))),
        lambda value: isinstance(value, tuple) and all(map(rule.accepts, value)),
    )


@dataclass(frozen=True)
class ScaleSettings:
    job: str = setting("kmeans", "what to time", str, choices=("kmeans", "learn", "svd"))
    on: str = setting(
        "local",
        "ranks on this machine, a SLURM job for each point, or the simulator's clock",
        str,
        choices=("local", "slurm", "simulator"),
    )
    ranks: Any = setting(
        None,
        "the rank counts (default: powers of two, up to the cores here or else to 1000)",
        tuple,
        form=_list_of(
            Rule("", int, minimum=1, maximum=100_000),
            "whole numbers from 1 to 100000, such as 1,2,4",
        ),
        metavar="N,...",
    )
    protocols: Any = setting(
        ("paced", "allreduce"),
        "those to compare (default: paced,allreduce)",
        tuple,
        form=_list_of(
            Rule("", str, choices=PROTOCOLS + WALKS), f"some of {', '.join(PROTOCOLS + WALKS)}"
        ),
        metavar="NAME,...",
    )
    repeats: int = setting(3, "runs of each point", int, minimum=1, maximum=1000)
    iterations: int = setting(10, "of K-means, or epochs of learning", int, minimum=1)
    rows: int | None = setting(
        None,
        "in all for strong, a rank for weak (default: as DATA allows, or 1,000,000 and 250,000)",
        int,
        minimum=1,
    )
    dim: int = setting(128, "columns of the generated rows", int, minimum=1, metavar="D")
    k: int | None = setting(
        None, "clusters or components (default: 256, or 16)", int, flag="-k", minimum=1
    )
    threads: int = setting(1, "for each rank", int, minimum=1, maximum=4096)
    options: str = setting(
        "",
        "more flags for every run (default: none), as in --options='--model mlp'",
        str,
        metavar="FLAGS",
    )
    format: str = setting("png", "of the plots", str, choices=("png", "svg", "pdf"))


@dataclass(frozen=True)
class StudySettings:
    study: str | None = setting(
        None, "only this one (default: all; with DATA, kmeans)", str, choices=STUDIES
    )
    size: str = setting(
        "quick", "up to 100 nodes, or the paper's 1000", str, choices=("quick", "full")
    )
    n_clusters: int = setting(32, "number of clusters", int, flag="-k", minimum=2, maximum=4096)
    format: str = setting("png", "of the figures", str, choices=("png", "svg", "pdf"))
    random_state: int = setting(
        0, "seed of the data and the runs", int, flag="--seed", maximum=2**63 - 1
    )
