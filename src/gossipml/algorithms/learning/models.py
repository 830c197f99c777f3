"""The models, as functions of one flat array of parameters."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gossipml.arrays import Labels, Matrix, Rows, is_sparse
from gossipml.errors import InputError

MAX_PARAMETERS = 2**28


class Model(Protocol):
    """What a model of the user's own must have. It keeps no state: simulated nodes share it.

    `rows` are scaled float32, a scipy csr_array if the input is sparse. Classes count from 0.
    """

    def initial(self, n_features: int, n_classes: int, rng: np.random.Generator) -> Rows:
        """The first parameters, as one flat array."""

    def gradient(self, parameters: Rows, rows: Matrix, classes: Labels) -> tuple[float, Rows]:
        """The loss summed over these rows, and its gradient."""

    def scores(self, parameters: Rows, rows: Matrix) -> Rows:
        """A score for each row and class. The highest wins."""


def softmax(scores: Rows) -> Rows:
    odds = np.exp(scores - scores.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


@dataclass(frozen=True)
class Layers:
    """Linear maps with ReLU between. Each has a row of weights per input, and then a row of biases."""

    widths: Sequence[int]

    def __post_init__(self) -> None:
        if self.size > MAX_PARAMETERS:
            raise InputError(
                f"the model would have {self.size:,} parameters; the limit is {MAX_PARAMETERS:,}"
            )

    @property
    def size(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(self.widths))

    def split(self, parameters: Rows) -> list[Rows]:
        layers, start = [], 0
        for inputs, outputs in itertools.pairwise(self.widths):
            end = start + (inputs + 1) * outputs
            layers.append(parameters[start:end].reshape(-1, outputs))
            start = end
        return layers

    def activations(self, layers: list[Rows], rows: Matrix) -> list[Matrix]:
        """The rows, each hidden layer's output, and the scores."""
        values = [rows]
        for layer in layers:
            outputs = values[-1] @ layer[:-1]
            outputs += layer[-1]
            values.append(outputs if layer is layers[-1] else np.maximum(outputs, 0, out=outputs))
        return values

    def scores(self, parameters: Rows, rows: Matrix) -> Rows:
        scores = self.activations(self.split(parameters), rows)[-1]
        # A linear model of two classes scores only the second.
        return np.column_stack([np.zeros_like(scores), scores]) if self.widths[-1] == 1 else scores


class Network(Layers):
    """The multi-layer network, with a softmax and cross-entropy on top."""

    def initial(self, n_features: int, n_classes: int, rng: np.random.Generator) -> Rows:
        parameters = np.zeros(self.size, np.float32)
        for layer in self.split(parameters):
            layer[:-1] = rng.normal(0, (len(layer) - 1) ** -0.5, layer[:-1].shape)
        return parameters

    def gradient(self, parameters: Rows, rows: Matrix, classes: Labels) -> tuple[float, Rows]:
        layers, gradient = self.split(parameters), np.empty(self.size, parameters.dtype)
        *inputs, scores = self.activations(layers, rows)
        # Classes along the first axis: numpy reduces short rows slowly.
        scores, right = scores.T.copy(), (classes, np.arange(len(classes)))
        scores -= scores.max(0)
        slopes = np.exp(np.maximum(scores, -30))  # smaller ones would be slow, subnormal numbers
        totals = slopes.sum(0)
        loss = float((np.log(totals) - scores[right]).sum())
        slopes /= totals
        slopes[right] -= 1
        slopes = slopes.T
        for layer, part, values in reversed(
            list(zip(layers, self.split(gradient), inputs, strict=True))
        ):
            if is_sparse(values):
                part[:-1] = values.T @ slopes
            else:
                np.matmul(values.T, slopes, out=part[:-1])
            np.matmul(np.ones(len(slopes), slopes.dtype), slopes, out=part[-1])
            if values is not rows:
                slopes = slopes @ layer[:-1].T
                slopes *= values > 0
        return loss, gradient


def model_for(choice: Any, hidden: Sequence[int], n_features: int, n_classes: int) -> Any:
    if not isinstance(choice, str):
        return choice
    if choice == "mlp":
        return Network([n_features, *map(int, hidden), n_classes])
    return Layers([n_features, 1 if n_classes == 2 else n_classes])


def has_probabilities(choice: Any) -> bool:
    """A margin is no probability. The scores of a user's model are taken as logits."""
    return not (isinstance(choice, str) and choice in ("svm", "perceptron"))
