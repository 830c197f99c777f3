"""How long to train and in what steps. It follows from totals, so every node makes the same plan."""

import math
from dataclasses import dataclass

from gossipml.errors import InputError
from gossipml.gossip.walk import MAX_AGE
from gossipml.settings.algorithms import WALKS, LearnSettings

FEWEST_EPOCHS, MOST_EPOCHS = 10, 200
# Averaging lowers the noise but adds no steps, so a node with few rows needs more epochs.
LINEAR_STEPS, BATCH_STEPS = 20_000, 2000
LINEAR_RATES = {"logistic": 1, "svm": 0.25, "perceptron": 1}  # over a row's mean squared length
BATCH_RATE = 0.4


@dataclass(frozen=True)
class Plan:
    protocol: str
    epochs: int
    rounds_per_epoch: int
    rows_per_node: float  # on average
    batch_size: int
    learning_rate: float
    alpha: float

    @property
    def n_rounds(self) -> int:
        return self.epochs * self.rounds_per_epoch

    @property
    def rows_per_round(self) -> float:
        return self.rows_per_node / self.rounds_per_epoch


def is_linear(settings: LearnSettings) -> bool:
    return isinstance(settings.model, str) and settings.model != "mlp"


def make_plan(
    settings: LearnSettings,
    n_nodes: int,
    n_rows: int,
    density: float,
    squared_length: float,
    skew: float,
) -> Plan:
    protocol, rows_per_node = settings.walk or settings.protocol, n_rows / n_nodes
    # Where several nodes' steps are averaged, the noise falls and the step can grow.
    n_averaged = 1 if protocol == "walk" else n_nodes
    # Nodes with like shards drift apart slowly, and can exchange less often.
    patience = max(1, int(0.5 / max(skew, 1 / 32)))
    if is_linear(settings):
        batch_size, steps = 1, LINEAR_STEPS
        # An exchange costs the whole model, and a sparse row touches little of it.
        local_rows = settings.local_rows or patience * (32 if protocol in WALKS else 256) / min(
            1, 8 * density
        )
        rate = LINEAR_RATES[settings.model] * min(4, math.sqrt(n_averaged)) / (1 + squared_length)
    else:
        batch_size, steps = (
            settings.batch_size or min(256, max(16, n_rows // n_nodes // 64)),
            BATCH_STEPS,
        )
        local_rows = settings.local_rows or patience * batch_size
        batch_size = min(batch_size, local_rows, math.ceil(rows_per_node))
        rate = BATCH_RATE * min(1, math.sqrt(batch_size * n_averaged / 128))
    wanted = math.ceil(steps * batch_size / rows_per_node)
    plan = Plan(
        protocol,
        int(settings.epochs or min(MOST_EPOCHS, max(FEWEST_EPOCHS, wanted))),
        max(1, round(rows_per_node / local_rows)),
        rows_per_node,
        int(batch_size),
        float(settings.learning_rate or rate),
        float(1 / n_rows if settings.alpha is None else settings.alpha),
    )
    if plan.n_rounds > MAX_AGE:
        raise InputError(
            f"this run would take {plan.n_rounds:,} rounds, and the limit is {MAX_AGE:,}: "
            "lower epochs or raise local_rows"
        )
    return plan
