"""How a job runs, whatever it computes: its input, its recovery and its simulated network."""

from dataclasses import dataclass
from typing import Any

from gossipml.rules import Form, Rule, setting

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


def _in_bytes(text: str) -> float:
    number = text.upper().removesuffix("B").removesuffix("I")
    power = "KMGT".find(number[-1:] or " ") + 1
    return float(number[: -1 if power else None]) * 1024**power


SIZE = Form("a size such as 500M or 4G", _in_bytes, Rule("", float, minimum=2**10).accepts)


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
