"""Every setting, declared once. Flags, constructors and the record in a result file derive from it."""

from dataclasses import dataclass
from typing import Any

from gossipml.rules import Form, Rule, setting

MAX_CLUSTERS = 2**20
MAX_CODEBOOK = 2**29  # values; seeding sends 2K rows in a message, and MPI counts up to 2^31
AGGREGATES = ("min", "max", "sum", "mean")
MODELS = ("logistic", "svm", "perceptron", "mlp")
PROTOCOLS = ("paced", "async", "paper", "allreduce")
STUDIES = ("kmeans", "learning", "decomposition")
WALKS = ("walk", "merge")
TOPOLOGIES = ("random", "exponential", "ring", "torus")


_AMOUNT, _RANK = Rule("", float), Rule("", int)
SPAN = Form(
    "a number of rounds, or a range: 1-10, in Python (1, 10)",
    lambda text: tuple(map(float, text.split("-"))) if "-" in text else float(text),
    lambda value: (
        _AMOUNT.accepts(value)
        or (
            isinstance(value, tuple | list)
            and len(value) == 2
            and all(map(_AMOUNT.accepts, value))
            and value[0] <= value[1]
        )
    ),
)
BY_NODE = Form(
    "a number for each of some nodes: 3:4,7:2, in Python {3: 4, 7: 2}",
    lambda text: {
        int(node): float(x) for node, x in (entry.split(":") for entry in text.split(","))
    },
    lambda value: (
        isinstance(value, dict)
        and all(_RANK.accepts(node) and _AMOUNT.accepts(x) for node, x in value.items())
    ),
)
MODEL = Form(
    f"one of {', '.join(MODELS)}, or in Python an object with initial, gradient and scores",
    str,
    lambda value: (
        value in MODELS
        if isinstance(value, str)
        else not isinstance(value, type)
        and all(hasattr(value, name) for name in ("initial", "gradient", "scores"))
    ),
)
_UNITS = Rule("", int, minimum=1)
WIDTHS = Form(
    "the units of each hidden layer: 256,64, in Python (256, 64)",
    lambda text: tuple(map(int, text.split(","))),
    lambda value: isinstance(value, tuple | list) and all(map(_UNITS.accepts, value)),
)


def _in_bytes(text: str) -> float:
    number = text.upper().removesuffix("B").removesuffix("I")
    power = "KMGT".find(number[-1:] or " ") + 1
    return float(number[: -1 if power else None]) * 1024**power


SIZE = Form("a size such as 500M or 4G", _in_bytes, Rule("", float, minimum=2**10).accepts)


@dataclass(eq=False, repr=False)
class GossipSettings:
    protocol: str = setting(
        "paced",
        "how ranks add up their sums: gossip in rounds, gossip that never waits, the paper's "
        "as printed, or MPI's collective as a baseline",
        str,
        choices=PROTOCOLS,
    )
    topology: Any = setting(
        "random",
        f"who may push to whom: {', '.join(TOPOLOGIES)}, or a file with one link per line",
        str,
        metavar="NAME|FILE",
    )
    pushes: int | None = setting(
        None,
        "pushes per rank and iteration (default: enough to follow the central algorithm)",
        int,
        minimum=1,
        maximum=10**6,
    )
    random_state: Any = setting(
        None,
        "seed of every random choice (default: drawn, shared and recorded)",
        int,
        flag="--seed",
        maximum=2**63 - 1,
    )
    n_threads: int | None = setting(
        None,
        "threads per rank (default: the rank's share of the cores)",
        int,
        flag="--threads",
        minimum=1,
        maximum=4096,
    )

    @property
    def walk(self) -> str | None:
        """Where models can walk: the walk that the protocol names, if any."""
        protocol = {"paper": "walk", "async": "merge"}.get(self.protocol, self.protocol)
        return protocol if protocol in WALKS else None


@dataclass(eq=False, repr=False)
class KMeansSettings(GossipSettings):
    n_clusters: int = setting(
        8, "number of clusters", int, positional=True, flag="-k", minimum=1, maximum=MAX_CLUSTERS
    )
    init: Any = setting(
        "kmeans++",
        "the start: kmeans++, random, independent (each node its own), "
        "or the centroids in a file or an earlier result",
        str,
        metavar="HOW|FILE",
    )
    n_init: int = setting(1, "number of starts, of which the best is kept", int, minimum=1)
    max_iter: int = setting(
        300, "most iterations of one start, those spent on shifting included", int, minimum=1
    )
    min_iter: int = setting(0, "iterations before which it does not stop, for timing", int)
    tol: float = setting(
        1e-4,
        "stop when the centroids' total squared move is at most this times the mean column "
        "variance; 0 runs until no label changes",
        float,
    )
    shift: str = setting(
        "utility",
        "after converging, move centroids into the worst clusters: the least useful ones, or "
        "by the paper's rule",
        str,
        choices=("utility", "paper", "off"),
    )
    delta_min: float = setting(
        1e-3, "--shift paper: shift once an iteration gains less than this share", float, maximum=1
    )
    sigma_shift: float | None = setting(
        None,
        "--shift paper: stop once the clusters' errors have a lower RSD (default: sqrt(K) / 4)",
        float,
    )
    spherical: bool = setting(False, "cluster by direction: unit-length rows and centroids", bool)
    private: bool = setting(
        False, "never send a row, not even to seed (implied by {rank} in DATA)", bool
    )
    measure: bool = setting(
        False, "add each iteration's global MSE, REC and PMM to the history", bool
    )


@dataclass(eq=False, repr=False)
class LearnSettings(GossipSettings):
    model: Any = setting(
        "logistic", "what to train", str, positional=True, form=MODEL, metavar="|".join(MODELS)
    )
    protocol: str = setting(
        "paced",
        "how models meet: push-sum with gradient tracking, the same on MPI's collective, a random "
        "walk (paper), or a walk that averages on receipt (async)",
        str,
        choices=PROTOCOLS + WALKS,
    )
    epochs: int | None = setting(
        None,
        "passes of a node over its rows (default: 10, or more where a node has few rows)",
        int,
        minimum=1,
        maximum=10**6,
    )
    learning_rate: float | None = setting(
        None,
        "the first step, which falls to 0 (default: from the model, the rows and the node count)",
        float,
        minimum=1e-30,
        maximum=1e30,
    )
    alpha: float | None = setting(
        None, "L2 penalty (default: 1 / the number of rows)", float, maximum=1e6
    )
    hidden_layer_sizes: Any = setting(
        (100,),
        "mlp: units per hidden layer (default: 100)",
        tuple,
        flag="--hidden",
        form=WIDTHS,
        metavar="N,...",
    )
    batch_size: int | None = setting(
        None, "mlp: rows per step (default: up to 256, by a node's rows)", int, minimum=1
    )
    local_rows: int | None = setting(
        None,
        "rows that a node learns from between two exchanges (default: by the model's size)",
        int,
        minimum=1,
    )
    scaling: str = setting(
        "standard", "scale each column by gossip, or not", str, choices=("standard", "off")
    )
    shuffle: str = setting(
        "epoch",
        "visit a node's rows in a new order each epoch, or as stored",
        str,
        choices=("epoch", "off"),
    )


@dataclass(eq=False, repr=False)
class SolverSettings(GossipSettings):
    tol: float | None = setting(
        None,
        "the relative residual at which to stop (default: 1e-6; for ratings and walks, see the manual)",
        float,
        minimum=1e-12,
        maximum=1,
    )
    max_iter: int | None = setting(
        None, "iterations after which to give up (default: 5000; for ratings, 500)", int, minimum=1
    )


@dataclass(eq=False, repr=False)
class MDSSettings(SolverSettings):
    n_components: int = setting(
        2, "number of components", int, positional=True, flag="-k", minimum=1
    )


@dataclass(eq=False, repr=False)
class SVDSettings(MDSSettings):
    protocol: str = setting(
        "paced",
        "sum by gossip or by MPI's collective; or let Y walk as in the slides (paper), or walk "
        "and be averaged on receipt (async)",
        str,
        choices=PROTOCOLS + WALKS,
    )
    svd_solver: str = setting(
        "auto",
        "sum the Gram matrix once, or iterate on a few vectors",
        str,
        flag="--solver",
        choices=("auto", "gram", "lanczos"),
    )
    epochs: int | None = setting(
        None, "walks: passes of a node over its rows (default: by the row count)", int, minimum=1
    )
    learning_rate: float | None = setting(
        None,
        "walks: the slides' constant step (default: steps that scale themselves and fall to 0)",
        float,
        minimum=1e-30,
    )


@dataclass(eq=False, repr=False)
class PCASettings(SVDSettings):
    whiten: bool = setting(False, "scale each component of the embedding to variance 1", bool)


@dataclass(eq=False, repr=False)
class LSISettings(SVDSettings):
    weighting: str = setting(
        "tfidf", "of the terms; none takes the values as they are", str, choices=("tfidf", "none")
    )
    min_df: int = setting(1, "leave out terms that are in fewer documents", int, minimum=1)
    max_df: float = setting(
        1.0, "leave out terms that are in a larger share of them", float, maximum=1
    )


@dataclass(eq=False, repr=False)
class FactorizationSettings(SVDSettings):
    alpha: float = setting(
        12.0,
        "ratings: L2 penalty, on ratings scaled to variance 1",
        float,
        minimum=1e-9,
        maximum=1e9,
    )


@dataclass(eq=False, repr=False)
class SpectralSettings(SolverSettings):
    n_clusters: int = setting(8, "number of clusters", int, positional=True, flag="-k", minimum=1)
    n_init: int = setting(3, "number of starts of K-means", int, minimum=1)


@dataclass(frozen=True)
class RecoverySettings:
    checkpoint: str | None = setting(
        None, "save there as the run goes and on a signal; resume from there", str, metavar="DIR"
    )
    checkpoint_every: float = setting(60.0, "seconds between checkpoints", float, metavar="S")
    balance: str = setting(
        "auto",
        "move rows of a shared file from slow ranks to fast ones",
        str,
        choices=("auto", "off"),
    )


@dataclass(frozen=True)
class InputSettings:
    columns: str | None = setting(
        None,
        "a table's features, by name or number from 0 (default: its numbers, less ids)",
        str,
        metavar="A,B,2-9",
    )
    drop: str | None = setting(None, "a table's columns to leave out", str, metavar="A,B")
    header: str = setting(
        "auto", "whether a text table's first line has names", str, choices=("auto", "yes", "no")
    )
    first_rows: int | None = setting(
        None, "use only the first N rows (default: all)", int, flag="--rows", minimum=1
    )
    memory: float | None = setting(
        None,
        "the most that a rank may hold; the rest is streamed (default: its share of what is free)",
        float,
        form=SIZE,
        metavar="SIZE",
    )


@dataclass(frozen=True)
class PartitionSettings:
    partition: str = setting(
        "contiguous",
        "how rows are dealt to nodes: in blocks, shuffled, by label, with each label spread "
        "unevenly, or in unequal shares",
        str,
        choices=("contiguous", "iid", "label", "dirichlet", "size"),
    )
    skew: float = setting(
        0.5,
        "Dirichlet concentration for dirichlet and size; less is more uneven",
        float,
        minimum=0.001,
    )


@dataclass(frozen=True)
class SimulatorSettings:
    n_nodes: int = setting(
        1,
        "run N virtual nodes in this process, without MPI (default: no simulation)",
        int,
        positional=True,
        flag="--simulate",
        minimum=1,
        maximum=100_000,
    )
    latency: float = setting(2e-6, "seconds that a message travels", float, metavar="S")
    bandwidth: float = setting(1e10, "bytes that a node sends per second", float, minimum=1)
    overhead: float = setting(
        0.0, "seconds that a node spends on each message besides", float, metavar="S"
    )
    speed: float = setting(1e11, "multiply-adds that a node does per second", float, minimum=1)
    period: float = setting(
        1e-4,
        "seconds in a round: the unit of --delay and --crash",
        float,
        minimum=1e-9,
        metavar="S",
    )
    loss: float = setting(0.0, "chance that a message is lost", float, maximum=0.95, metavar="P")
    delay: Any = setting(0.0, "rounds that a message is held up", tuple, form=SPAN, metavar="A-B")
    churn: float = setting(
        0.0, "share of the time that a node is offline", float, maximum=0.9, metavar="P"
    )
    slow: Any = setting(
        None, "nodes that take so many times as long", dict, form=BY_NODE, metavar="NODE:X,..."
    )
    crash: Any = setting(
        None, "nodes that die in that round", dict, form=BY_NODE, metavar="NODE:ROUND,..."
    )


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
