"""A trained model, which needs no network."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.algorithms.learning.scaling import Scaling
from gossipml.arrays import Floats, Matrix, Rows, Singles, is_sparse
from gossipml.errors import InputError


@dataclass(frozen=True)
class Classifier:
    model: Any
    parameters: Singles
    scaling: Scaling
    classes: Rows

    def _batches(self, rows: Matrix) -> Iterator[tuple[slice, Matrix]]:
        scaled, (n_rows, width) = self.scaling.applied(rows), rows.shape
        length = 4096 if is_sparse(rows) and not self.scaling.mean.any() else 2**18 // width + 1
        for start in range(0, n_rows, length):
            yield (
                slice(start, start + length),
                scaled[np.arange(start, min(start + length, n_rows))],
            )

    def scores(self, rows: Matrix) -> Floats:
        # In float64, or a row's score would depend on which others are scored with it.
        parameters = self.parameters.astype(float)
        scores = np.empty((rows.shape[0], len(self.classes)))
        for part, batch in self._batches(rows):
            scores[part] = checked_scores(self.model, parameters, batch, len(self.classes))
        if not np.isfinite(scores).all():
            raise InputError("a row lies too far from the training data for the model to score it")
        return scores

    def labels(self, scores: Floats) -> Rows:
        if len(self.classes) == 2:  # numpy reduces short rows slowly
            return self.classes.take((scores[:, 1] > scores[:, 0]).view(np.uint8))
        return self.classes[scores.argmax(1)]


def checked_scores(model: Any, parameters: Rows, rows: Matrix, n_classes: int) -> Rows:
    with np.errstate(all="ignore"):
        scores = np.asarray(model.scores(parameters, rows))
    if scores.shape != (rows.shape[0], n_classes):
        raise InputError(
            f"the model's scores have shape {scores.shape} for {rows.shape[0]} rows and "
            f"{n_classes} classes"
        )
    return scores
