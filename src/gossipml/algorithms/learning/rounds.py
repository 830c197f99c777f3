"""The rows of each round: the same, whether they are in memory or on disk."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gossipml.algorithms.learning.scaling import Scaling
from gossipml.algorithms.visiting import windows
from gossipml.arrays import Held, Integers, Labels, Matrix, is_sparse, rows_in, values_per_row
from gossipml.disk import is_on_disk
from gossipml.kernels.threads import one_ahead

N_SAMPLED = 64


class Visit(NamedTuple):
    scaled: Any  # as `Scaling.applied` gives rows
    classes: Labels
    order: Integers  # places in those two


class Rounds:
    def __init__(
        self,
        rows: Matrix,
        classes: Held,
        scaling: Scaling,
        n_parts: int,
        rng: np.random.Generator | None,
    ) -> None:
        self.n_rows, self.sparse, self.values_per_row = (
            rows.shape[0],
            is_sparse(rows),
            values_per_row(rows),
        )
        self._n_parts, self._part, self._used = n_parts, -1, 0
        first = np.arange(min(self.n_rows, N_SAMPLED))

        def gathered(values: Held, runs: Integers) -> Held:
            return values.gather(runs) if is_on_disk(values) else values[rows_in(runs)]

        self._windows: Iterator[Visit]
        if is_on_disk(rows) or is_on_disk(classes):
            self.sample = Visit(scaling.applied(rows[: len(first)]), classes[: len(first)], first)
            self._windows = one_ahead(
                Visit(scaling.applied(gathered(rows, runs)), gathered(classes, runs), order.copy())
                for runs, order in windows(rows, rng)
            )
        else:
            self.sample = Visit(scaled := scaling.applied(rows), classes, first)
            self._windows = (
                Visit(
                    scaled, classes, order if len(order) == len(classes) else rows_in(runs)[order]
                )
                for runs, order in windows(rows, rng)
            )
        self._window = self.sample._replace(order=first[:0])

    def begin(self) -> int:
        """The next round's number of rows. A node with more takes more steps, so all rows weigh alike."""
        part = self._part = (self._part + 1) % self._n_parts
        return self.n_rows * (part + 1) // self._n_parts - self.n_rows * part // self._n_parts

    def take(self, count: int) -> Visit:
        """That many rows, or fewer at the end of a window."""
        if self._used >= len(self._window.order):
            self._window, self._used = next(self._windows), 0
        scaled, classes, order = self._window
        self._used += count
        return Visit(scaled, classes, order[self._used - count : self._used])
