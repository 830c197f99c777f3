"""A node's SGD on its own rows, one round at a time."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gossipml.algorithms.learning.models import Model, Network
from gossipml.algorithms.learning.plan import Plan
from gossipml.algorithms.learning.rounds import Rounds, Window
from gossipml.arrays import Integers, Rows, Singles, aligned_empty
from gossipml.errors import InputError
from gossipml.kernels import kernel

LONGEST_GRADIENT = (
    2  # of the network, per row: correlated columns or an outlier cannot throw it off
)


def aligned_zeros(size: int) -> Singles:
    zeros = aligned_empty((size,), np.float32)
    zeros.fill(0)
    return zeros


class Learner(ABC):
    """Its parameters are float32 of an even size, and may be in a layout of its own."""

    size: int
    start_loss = math.inf  # per row; far more than this is divergence

    def __init__(self, plan: Plan, rounds: Rounds, step_size: Any, work: float) -> None:
        self.step_size, self._rounds, self._span = step_size, rounds, plan.rows_per_round
        self._work_per_row = work
        self.loss, self.n_steps = 0.0, 0  # since the last note of the curve
        self.n_rounds = 0

    def rate(self, number: int) -> float:
        """The mean step per row in that round."""
        return self.step_size.at((number + 0.5) * self._span)

    def train(self, parameters: Singles, number: int, correction: Singles | None = None) -> float:
        """That round's steps, in place, with the correction spread over them. Gives their work."""
        n_rows, span = 0, self._span
        for window, rows, before, share, is_last in self._rounds.visits:
            if len(rows):
                own = (
                    correction
                    if correction is None or share == 1
                    else correction * np.float32(share)
                )
                time = (number + before) * span
                self.loss += self._descend(parameters, window, rows, time, share * span, own)
                n_rows += len(rows)
            elif correction is not None:
                parameters -= self.rate(number) * correction
            if is_last:
                break
        self.n_rounds += 1
        self.n_steps += n_rows
        return n_rows * self._work_per_row

    @abstractmethod
    def _descend(
        self,
        parameters: Singles,
        window: Window,
        rows: Integers,
        time: float,
        span: float,
        correction: Singles | None,
    ) -> float: ...

    @abstractmethod
    def start(self) -> Singles: ...

    @abstractmethod
    def exported(self, parameters: Singles) -> Singles:
        """A copy in the model's layout."""


class LinearLearner(Learner):
    def __init__(self, plan: Plan, rounds: Rounds, name: str, n_scores: int) -> None:
        # The perceptron is averaged instead: with a falling step its weights only shrink.
        duration = math.inf if name == "perceptron" else plan.epochs * plan.rows_per_node
        step_size = kernel().StepSize(plan.learning_rate, duration, plan.alpha)
        super().__init__(plan, rounds, step_size, 2 * rounds.values_per_row * n_scores)
        self._layout = kernel().SparseDescent if rounds.sparse else kernel().DenseDescent
        self._problem = n_scores, getattr(kernel(), name.upper()), plan.alpha, step_size
        self._turn_to(rounds.sample)
        self.size = self._kernel.size
        if name == "logistic":
            self.start_loss = math.log(max(2, n_scores))

    def _turn_to(self, window: Window) -> None:
        self._window, self._kernel = window, self._layout(*window, *self._problem)

    def _descend(
        self,
        parameters: Singles,
        window: Window,
        rows: Integers,
        time: float,
        span: float,
        correction: Singles | None,
    ) -> float:
        if window is not self._window:
            self._turn_to(window)
        return self._kernel.descend(parameters, rows, time, span, correction)

    def start(self) -> Singles:
        return aligned_zeros(self.size)

    def exported(self, parameters: Singles) -> Singles:
        return self._kernel.by_feature(parameters)


class BatchLearner(Learner):
    """For the network and the user's models."""

    def __init__(
        self,
        plan: Plan,
        rounds: Rounds,
        model: Model,
        initial: Rows,
    ) -> None:
        step_size = kernel().StepSize(
            plan.learning_rate / plan.batch_size, plan.epochs * plan.rows_per_node
        )
        super().__init__(plan, rounds, step_size, 2 * len(initial))
        self._plan, self._model = plan, model
        self._longest = LONGEST_GRADIENT if isinstance(model, Network) else math.inf
        self._initial, self.size = initial, len(initial) + len(initial) % 2

    def _gradient(
        self, parameters: Singles, window: Window, rows: Integers
    ) -> tuple[float, Singles]:
        own = parameters[: len(self._initial)]
        loss, gradient = self._model.gradient(own, window.scaled[rows], window.classes[rows])
        if np.shape(gradient) != own.shape:
            raise InputError(
                f"the model's gradient has shape {np.shape(gradient)}, and its parameters {own.shape}"
            )
        return float(loss), np.ascontiguousarray(gradient, np.float32)

    def _descend(
        self,
        parameters: Singles,
        window: Window,
        rows: Integers,
        time: float,
        span: float,
        correction: Singles | None,
    ) -> float:
        total, n_batches = 0.0, max(1, round(len(rows) / self._plan.batch_size))
        with np.errstate(all="ignore"):  # divergence is found in the totals
            for number in range(n_batches):
                batch = rows[
                    len(rows) * number // n_batches : len(rows) * (number + 1) // n_batches
                ]
                loss, gradient = self._gradient(parameters, window, batch)
                rate = self.step_size.at(time + span * number / n_batches)
                decay, share = self._plan.alpha * len(batch), len(batch) / len(rows)
                kernel().take_step(
                    parameters, gradient, rate, decay, correction, share, self._longest * len(batch)
                )
                total += loss
        return total

    def start(self) -> Singles:
        parameters = aligned_zeros(self.size)
        parameters[: len(self._initial)] = self._initial
        if len(rows := self._rounds.sampled):
            loss, _ = self._gradient(parameters, self._rounds.sample, rows)
            self.start_loss = abs(loss) / len(rows)
        return parameters

    def exported(self, parameters: Singles) -> Singles:
        return parameters[: len(self._initial)].copy()
