"""Training a classifier: agree on classes and scaling, plan, and run a protocol."""

from dataclasses import dataclass

import numpy as np

from gossipml.algorithms import columns
from gossipml.algorithms.learning import local, protocols
from gossipml.algorithms.learning.classes import all_classes, class_numbers, label_skew
from gossipml.algorithms.learning.classifier import Classifier
from gossipml.algorithms.learning.curve import Curve, HeldOut, Point, Report
from gossipml.algorithms.learning.models import Model, model_for
from gossipml.algorithms.learning.plan import Plan, is_linear, make_plan
from gossipml.algorithms.learning.rounds import Rounds
from gossipml.algorithms.learning.scaling import Scaling, choose_scaling
from gossipml.algorithms.names import UNKNOWN
from gossipml.arrays import Held, Matrix, Rows
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.room import UNLIMITED, Room
from gossipml.settings.algorithms import WALKS, LearnSettings


@dataclass(frozen=True)
class Examples:
    rows: Matrix
    labels: Held
    room: Room = UNLIMITED


@dataclass(frozen=True)
class Trained:
    classifier: Classifier  # this node's
    plan: Plan
    n_rows: int
    n_updates: int  # rounds in which a node trained, over all nodes
    history: list[Point]


async def train(
    gossip: Gossip,
    examples: Examples,
    settings: LearnSettings,
    test: Examples | None = None,
    report: Report | None = None,
) -> Trained:
    node, rows, width = gossip.node, examples.rows, examples.rows.shape[1]
    n_rows, n_values = await columns.count_rows(gossip, rows)
    if not n_rows:
        raise InputError("there are no rows to learn from")
    classes = await all_classes(gossip, examples.labels)
    model = model_for(settings.model, settings.hidden_layer_sizes, width, len(classes))
    scaling, squared_length = await choose_scaling(gossip, rows, n_rows, settings.scaling)
    numbers = class_numbers(examples.labels, classes, examples.room)
    skew = await label_skew(gossip, numbers, len(classes), n_rows)
    density = max(n_values, 1) / n_rows / width
    plan = make_plan(settings, gossip.size, n_rows, density, squared_length, skew)

    rng = (
        np.random.default_rng([gossip.seed, node.rank, 7]) if settings.shuffle == "epoch" else None
    )
    rounds = Rounds(rows, numbers, scaling, plan.rounds_per_epoch, rng)
    learner: local.Learner
    if is_linear(settings):
        learner = local.LinearLearner(plan, rounds, settings.model, model.widths[-1])
    else:
        initial = node.once("initial", lambda: _initial(model, width, len(classes), gossip.seed))
        learner = local.BatchLearner(plan, rounds, model, initial)
    held_out = node.once("held out", lambda: _prepared(test, scaling, classes)) if test else None
    averaged = is_linear(settings) and settings.model == "perceptron"
    curve = Curve(gossip, plan, learner, model, held_out, averaged)

    protocol = protocols.walking if plan.protocol in WALKS else protocols.tracking
    parameters = await protocol(gossip, curve, report)
    curve.note(parameters, plan.n_rounds)
    await curve.share()
    started = np.array([learner.start_loss, 1, learner.n_rounds])
    if not len(examples.labels):
        started[:2] = 0
    start_loss, n_started, n_updates = await gossip.exact_total(started)
    curve.refuse_runaway(start_loss / n_started)
    if report:
        report(curve.points[-1], 1)
    classifier = Classifier(model, learner.exported(parameters), scaling, classes)
    return Trained(classifier, plan, n_rows, int(n_updates), curve.earlier + curve.points)


def memory_needed(settings: LearnSettings, width: int, n_classes: int) -> int:
    """Beside what grows with the rows: copies of the model, and the columns' moments."""
    model = model_for(settings.model, settings.hidden_layer_sizes, width, max(n_classes, 2))
    return 40 * model.size + 96 * width


def _initial(model: Model, width: int, n_classes: int, seed: int) -> Rows:
    parameters = np.asarray(model.initial(width, n_classes, np.random.default_rng([seed, 8])))
    if parameters.ndim != 1 or not parameters.size:
        raise InputError(f"the model's parameters must be flat, not of shape {parameters.shape}")
    return parameters


def _prepared(test: Examples, scaling: Scaling, classes: Rows) -> HeldOut:
    if test.rows.shape[1] != len(scaling.mean):
        raise InputError(
            f"the held-out rows have {test.rows.shape[1]} columns, but the training rows {len(scaling.mean)}"
        )
    numbers = class_numbers(test.labels, classes)
    if (numbers == UNKNOWN).all():
        raise InputError(
            f"no held-out label is a class of the training rows, such as {classes[0].item()!r}"
        )
    return HeldOut(scaling.applied(test.rows)[np.arange(len(numbers))], numbers, len(classes))
