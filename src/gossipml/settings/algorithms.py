"""What is computed, and by which gossip. The estimators take these too."""

from dataclasses import dataclass
from typing import Any

from gossipml.rules import Form, Rule, setting

MAX_CLUSTERS = 2**20
MAX_CODEBOOK = 2**29  # values; seeding sends 2K rows in a message, and MPI counts up to 2^31
AGGREGATES = ("min", "max", "sum", "mean")
MODELS = ("logistic", "svm", "perceptron", "mlp")
PROTOCOLS = ("paced", "async", "paper", "allreduce")
WALKS = ("walk", "merge")
TOPOLOGIES = ("random", "exponential", "ring", "torus")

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
