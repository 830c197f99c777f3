"""The learning curve: what each node notes as it goes, and those notes over all nodes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gossipml.algorithms.learning.classifier import checked_scores
from gossipml.algorithms.learning.local import Learner
from gossipml.algorithms.learning.plan import Plan
from gossipml.arrays import Floats, Labels, Matrix, Singles
from gossipml.errors import DivergenceError
from gossipml.gossip.group import Gossip

N_POINTS = 20
RUNAWAY = 30  # times the loss of the untrained model
WORST = -1  # the column of a note that is merged by minimum; the others add up


class Point(NamedTuple):
    round: int
    epoch: float
    loss: float  # per row learnt from since the last point
    accuracy: float  # the nodes' mean on the held-out rows; NaN without them
    worst_accuracy: float
    messages: float  # per node so far
    bytes: float


Report = Callable[[Point, float], None]  # with the share of the run that is done


@dataclass(frozen=True)
class HeldOut:
    rows: Matrix  # scaled
    classes: Labels
    n_classes: int

    def accuracy(self, model: Any, parameters: Singles) -> float:
        scores = checked_scores(model, parameters, self.rows, self.n_classes)
        return float(np.mean(scores.argmax(1) == self.classes))


class Curve:
    def __init__(
        self,
        gossip: Gossip,
        plan: Plan,
        learner: Learner,
        model: Any,
        held_out: HeldOut | None,
        averaged: bool,
    ) -> None:
        self.gossip, self.plan, self.learner = gossip, plan, learner
        self._model, self._held_out = model, held_out
        # Closer together at first, where the curve is steep.
        shares = np.square(np.arange(1, N_POINTS + 1) / N_POINTS)
        self._rounds: list[int] = sorted({math.ceil(share * plan.n_rounds) for share in shares})
        self._notes: list[list[float]] = []
        self.points: list[Point] = []
        self.earlier: list[Point] = []  # from before an interruption
        self.next_round: float = self._rounds[0]
        self._average = np.zeros(learner.size, np.float32) if averaged else None
        self._n_averaged = 0

    async def start(self) -> tuple[Singles, int]:
        """The first parameters and round; or those kept, from a run that may have had other rounds."""
        parameters, kept = self.learner.start(), await self.gossip.recall("learn")
        if (
            len(kept.get("parameters", ())) != len(parameters)
            or not np.isfinite(kept["parameters"]).all()
        ):
            return parameters, 0
        parameters[:] = kept["parameters"]
        first_round = min(int(kept["done"] * self.plan.n_rounds), self.plan.n_rounds - 1)
        self.earlier = [Point(*point) for point in kept["points"]]
        self._rounds = [number for number in self._rounds if number > first_round]
        self.next_round = self._rounds[0]
        return parameters, first_round

    def current(self, parameters: Singles) -> Singles:
        """The model that this node would use now."""
        return parameters if self._average is None or not self._n_averaged else self._average

    def observe(self, parameters: Singles, n_rounds: int) -> bool:
        """Take the model after so many rounds. Tells whether a note was due."""
        if self._average is not None:  # later models weigh more, by the square of their number
            self._n_averaged += 1
            self._average += (parameters[: self.learner.size] - self._average) * (
                3 / (self._n_averaged + 2)
            )
        if self.gossip.may_restart:
            kept = {
                "parameters": self.current(parameters)[: self.learner.size],
                "points": self.earlier + self.points,
            }
            self.gossip.keep("learn", kept | {"done": n_rounds / self.plan.n_rounds})
        if n_rounds < self.next_round or n_rounds == self.plan.n_rounds:
            return False
        self.note(self.current(parameters), n_rounds)
        return True

    def note(self, parameters: Singles, n_rounds: int) -> None:
        """A walking model may be older by several points than this node's last one."""
        learner, node = self.learner, self.gossip.node
        self._refuse_divergence(parameters, n_rounds)
        accuracy = math.nan
        if self._held_out:
            accuracy = self._held_out.accuracy(self._model, learner.exported(parameters))
        while self.next_round <= n_rounds:
            sent = node.messages_sent, node.bytes_sent
            self._notes.append([learner.loss, learner.n_steps, *sent, 1, accuracy, accuracy])
            learner.loss, learner.n_steps = 0, 0
            done = len(self._notes) == len(self._rounds)
            self.next_round = math.inf if done else self._rounds[len(self._notes)]

    def _refuse_divergence(self, parameters: Singles, n_rounds: int) -> None:
        if not (np.isfinite(parameters).all() and math.isfinite(self.learner.loss)):
            raise self._divergence(n_rounds)

    def _divergence(self, n_rounds: int) -> DivergenceError:
        return DivergenceError(
            f"training diverged by round {n_rounds} of {self.plan.n_rounds}: lower the learning rate "
            f"(--learning-rate), say from {self.plan.learning_rate:.3g} to "
            f"{self.plan.learning_rate / 10:.3g}"
        )

    def own_point(self) -> Point:
        return self._point(len(self._notes) - 1, np.array(self._notes[-1]))

    def _point(self, index: int, note: Floats) -> Point:
        loss, n_steps, messages, n_bytes, n_nodes, accuracy, worst = note.tolist()
        number = self._rounds[index]
        return Point(
            number,
            number / self.plan.rounds_per_epoch,
            loss / n_steps if n_steps else math.nan,
            accuracy / n_nodes,
            worst,
            messages / n_nodes,
            n_bytes / n_nodes,
        )

    async def share(self) -> None:
        """Turn the notes that are new into points. All nodes must have made the same ones."""
        notes = np.array(self._notes[len(self.points) :])

        def merge(left: Floats, right: Floats) -> Floats:
            both = np.stack([left, right]).reshape(2, *notes.shape)
            return np.column_stack([both[..., :WORST].sum(0), both[..., WORST].min(0)]).ravel()

        for note in (await self.gossip.collect(notes, merge)).reshape(notes.shape):
            self.points.append(self._point(len(self.points), note))

    def refuse_runaway(self, start_loss: float) -> None:
        """Finite, but far worse than no training at all."""
        late = [point for point in self.points if 2 * point.round > self.plan.n_rounds]
        for point in late:
            if point.loss > RUNAWAY * start_loss:
                raise self._divergence(point.round)
