"""Every setting, declared once. Flags, constructors and the record in a result file derive from it."""

import dataclasses
import math
import numbers
from dataclasses import dataclass
from typing import Any, TypeVar

from gossipml.errors import InputError

Settings = TypeVar("Settings")

MAX_CLUSTERS = 2**20


@dataclass(frozen=True)
class Rule:
    """What a setting means and which values it takes."""

    help: str
    kind: type
    flag: str | None = None
    choices: tuple[str, ...] = ()
    minimum: float = 0
    maximum: float = math.inf
    metavar: str | None = None

    def allowed(self) -> str:
        if self.choices:
            return "one of " + ", ".join(self.choices)
        if self.kind is bool:
            return "True or False"
        noun = "a whole number" if self.kind is int else "a number"
        if self.maximum == math.inf:
            return f"{noun} of at least {self.minimum}"
        return f"{noun} from {self.minimum} to {self.maximum}"

    def accepts(self, value: Any) -> bool:
        if self.choices:
            return isinstance(value, str) and value in self.choices
        if self.kind is bool:
            return value in (True, False)
        if self.kind in (int, float):
            family = numbers.Integral if self.kind is int else numbers.Real
            number = isinstance(value, family) and not isinstance(value, bool)
            return number and self.minimum <= value <= self.maximum and value != math.inf
        return True


def setting(default: Any, help: str, kind: type, positional: bool = False, **rule: Any) -> Any:
    metadata = {"rule": Rule(help, kind, **rule)}
    return dataclasses.field(default=default, kw_only=not positional, metadata=metadata)


def declared(settings: Any) -> list[tuple[str, Any, Rule]]:
    """The name, default and rule of each setting of a class or instance."""
    fields = dataclasses.fields(settings)
    return [(f.name, f.default, f.metadata["rule"]) for f in fields if "rule" in f.metadata]


def check(settings: Any) -> None:
    for name, default, rule in declared(settings):
        value = getattr(settings, name)
        if not (value is None and default is None) and not rule.accepts(value):
            raise InputError(f"{name} must be {rule.allowed()}, not {value!r}")


def gather(kind: type[Settings], source: Any, **overrides: Any) -> Settings:
    """Checked settings from the attributes of parsed flags or of an estimator."""
    values = {name: getattr(source, name) for name, _, _ in declared(kind)}
    settings = kind(**values | overrides)
    check(settings)
    return settings


def record(settings: Any) -> dict[str, Any]:
    """The settings as plain values; an array stands as the word "given"."""

    def plain(value: Any, rule: Rule) -> Any:
        if value is None or isinstance(value, str):
            return value
        return "given" if rule.kind is str else rule.kind(value)

    return {name: plain(getattr(settings, name), rule) for name, _, rule in declared(settings)}


@dataclass(eq=False, repr=False)
class GossipSettings:
    protocol: str = setting(
        "paced",
        "how ranks add up their sums: gossip in rounds, or MPI's collective as a baseline",
        str,
        choices=("paced", "allreduce"),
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


@dataclass(eq=False, repr=False)
class KMeansSettings(GossipSettings):
    n_clusters: int = setting(
        8, "number of clusters", int, positional=True, flag="-k", minimum=1, maximum=MAX_CLUSTERS
    )
    init: Any = setting(
        "kmeans++",
        "the start: kmeans++, random, or the centroids in a .npy or an earlier result",
        str,
        metavar="HOW|FILE",
    )
    n_init: int = setting(1, "number of starts, of which the best is kept", int, minimum=1)
    max_iter: int = setting(
        300, "most iterations of one start, those spent on shifting included", int, minimum=1
    )
    tol: float = setting(
        1e-4,
        "stop when the centroids' total squared move is at most this times the mean column "
        "variance; 0 runs until no label changes",
        float,
    )
    shift: str = setting(
        "utility",
        "after converging, try moving the least useful centroids to the worst clusters",
        str,
        choices=("utility", "off"),
    )
    spherical: bool = setting(False, "cluster by direction: unit-length rows and centroids", bool)
    private: bool = setting(
        False, "never send a row, not even to seed (implied by {rank} in DATA)", bool
    )


@dataclass(frozen=True)
class NetworkSettings:
    n_nodes: int = setting(
        1,
        "run N virtual nodes in this process, without MPI (default: no simulation)",
        int,
        positional=True,
        flag="--simulate",
        minimum=1,
        maximum=100_000,
    )
