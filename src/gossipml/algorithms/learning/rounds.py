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


class Window(NamedTuple):
    """The rows at hand: all of them, unless they are on disk."""

    scaled: Any  # as `Scaling.applied` gives rows
    classes: Labels


# Places in a window; the shares of their round that come before them and that they are; and whether
# they end it. A plain tuple, since a simulated node may make one for every row.
Visit = tuple[Window, Integers, float, float, bool]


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
        self.sampled = np.arange(n_sampled := min(self.n_rows, N_SAMPLED))

        def gathered(values: Held, runs: Integers) -> Held:
            return values.gather(runs) if is_on_disk(values) else values[rows_in(runs)]

        ordered: Iterator[tuple[Window, Integers]]
        if is_on_disk(rows) or is_on_disk(classes):
            self.sample = Window(scaling.applied(rows[:n_sampled]), classes[:n_sampled])
            ordered = one_ahead(
                (
                    Window(scaling.applied(gathered(rows, runs)), gathered(classes, runs)),
                    order.copy(),
                )
                for runs, order in windows(rows, rng)
            )
        else:
            whole = self.sample = Window(scaling.applied(rows), classes)
            ordered = (
                (whole, order if len(order) == len(classes) else rows_in(runs)[order])
                for runs, order in windows(rows, rng)
            )
        self.visits = _in_rounds(ordered, self.sample, self.n_rows, n_parts)


def _in_rounds(
    ordered: Iterator[tuple[Window, Integers]], window: Window, n_rows: int, n_parts: int
) -> Iterator[Visit]:
    """A node with more rows takes more steps in a round, so that all rows weigh alike."""
    order = nothing = np.arange(0)
    while True:
        for part in range(n_parts):
            done, count = 0, n_rows * (part + 1) // n_parts - n_rows * part // n_parts
            if not count:
                yield window, nothing, 0, 1, True
            while done < count:
                if order is nothing:
                    window, order = next(ordered)
                if len(order) <= (left := count - done):
                    places, order = order, nothing
                else:
                    places, order = order[:left], order[left:]
                yield window, places, done / count, len(places) / count, len(places) == left
                done += len(places)
