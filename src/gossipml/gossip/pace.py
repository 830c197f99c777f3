"""How many rows each node should hold, from how fast it has been."""

import numpy as np

from gossipml.arrays import Floats

WORTHWHILE = 1.4  # the slowest node's time, over the time with rows in proportion to pace
LEAST_SHARE, MOST_SHARE = (
    1 / 16,
    2,
)  # of an even share: enough to be timed; not more than memory may hold


class Paces:
    """A node must be slow in two spells running, so that one pause moves no rows."""

    def __init__(self, shares: Floats, shortest_spell: float, n_changes: int) -> None:
        self.shares = shares / shares.mean()
        # Moving rows costs a new start, so each change makes the next one wait longer.
        self._shortest, self._fewest_reports = shortest_spell * 2**n_changes, 2**n_changes
        self._seconds, self._n_reports = np.zeros(len(shares)), 0
        self._earlier: Floats | None = None

    def better_shares(self, seconds: Floats) -> Floats | None:
        """Given each node's busy time since the last report."""
        self._seconds += seconds
        self._n_reports += 1
        if self._seconds.max() <= self._shortest or self._n_reports < self._fewest_reports:
            return None
        latest = self.shares / np.maximum(self._seconds, 1e-3 * self._seconds.max())
        earlier, self._earlier = self._earlier, latest / np.median(latest)
        self._seconds, self._n_reports = np.zeros(len(seconds)), 0
        if earlier is None:
            return None
        both = np.stack([earlier, self._earlier])
        paces = both.prod(0) ** 0.5
        shares = np.clip(paces / paces.mean(), LEAST_SHARE, MOST_SHARE)
        shares /= shares.mean()
        gains = (self.shares / both).max(1) / (shares / both).max(1)
        return shares if gains.min() >= WORTHWHILE else None
