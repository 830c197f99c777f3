"""K-means in which no node waits for another while it descends."""

import math
from collections.abc import Callable

import numpy as np

from gossipml.algorithms.clustering.lloyd import GoodEnough, Lloyd
from gossipml.algorithms.clustering.statistics import ERROR, means
from gossipml.arrays import Floats
from gossipml.gossip.free import FreeSum, Vote

CALM = 0.01  # how much arrivals may still move the goal, as a share of the squared step to it
FULL_WEIGHT = 0.25
PATIENCE = 100  # rounds per push
CONFIRMED_GAIN = 1e-5

# A ballot, which covers a node's passes since its last one.
INERTIA, CHANGED, MOVE = range(3)


def _merge_ballots(left: Floats, right: Floats) -> Floats:
    return np.array([*(left + right)[:MOVE], max(left[MOVE], right[MOVE])])


class FreeLloyd(Lloyd):
    """An iteration here is one vote, for which every node has made at least one pass."""

    async def descend(self, good_enough: GoodEnough | None = None) -> str:
        """Run free until the vote says that all is still; then check that with one agreed step."""
        while self.iterations_left:
            self.keep()
            if self.iterations_left > 1 and not self._can_relocate():
                await self._run_free(good_enough)
            before, stable = self.inertia, self._n_changed == 0
            step = await self._iterate()
            if step.move <= self._small_move and before - step.inertia > CONFIRMED_GAIN * before:
                continue
            # After a free run, a step that changes no label has found the fixed point.
            if reason := self._reason_to_stop(
                step, before, stable or not step.changed, good_enough
            ):
                return reason
        return "max_iter"

    async def _assign(self, centroids: Floats) -> None:
        await self._assign_exactly(centroids)

    async def coast(self) -> None:
        """Momentum would add to the overshoot."""

    async def _run_free(self, good_enough: GoodEnough | None) -> None:
        old, before, n_still = self.centroids, self.inertia, 0

        def should_stop(outcome: Floats) -> bool:
            nonlocal old, before, n_still
            self._n_changed, inertia = round(outcome[CHANGED]), outcome[INERTIA]
            self._record(old, self.centroids, inertia, outcome[MOVE])
            self.keep()
            n_still = n_still + 1 if not self._n_changed or outcome[MOVE] <= self._small_move else 0
            enough = good_enough is not None and inertia <= before and good_enough(before, inertia)
            old, before = self.centroids, inertia
            return n_still == 2 or enough or self.iterations_left == 1

        await _FreeRun(self, should_stop).run()
        await self._reunite(self.centroids)


class _FreeRun:
    """Tracking: the push-sum is never reset, and each node adds the change in its own statistics."""

    def __init__(self, lloyd: FreeLloyd, should_stop: Callable[[Floats], bool]) -> None:
        self.lloyd, self.gossip, self.clusters = lloyd, lloyd.gossip, lloyd.clusters
        self.origin = lloyd.centroids  # common to all; the gossiped statistics are about it
        self.sums = FreeSum(self.gossip, lloyd.totals / self.gossip.size)
        self.vote = Vote(self.gossip, _merge_ballots)
        self.pushes = lloyd.settings.pushes or max(8, 2 * math.ceil(math.log2(self.gossip.size)))
        self.added = self.clusters.statistics.copy()
        self.goal = self._goal()
        self.rounding = 1e-24 * np.square(self.origin).sum()
        self.ballot: Floats | None = None
        self.should_stop, self.stopped = should_stop, False

    async def run(self) -> None:
        while not self.stopped:
            await self._pass()
        await self.sums.drain()

    def _goal(self) -> Floats:
        estimate = self.gossip.size * self.sums.average().reshape(self.added.shape)
        return self.lloyd.constrained(means(self.origin, estimate, self.clusters.centroids))

    async def _calm_goal(self) -> Floats:
        """The estimated means, once new arrivals hardly change them.

        A change that is not yet mixed counts up to N times over, and acting on it would cause more.
        A slow network stretches this wait, but no silent neighbour can hold it up for good.
        """
        goal, n_received = None, 0
        for n_rounds in range(PATIENCE * self.pushes):
            if self.stopped or self.gossip.size == 1:
                break
            await self.gossip.node.next_round()
            await self._exchange()
            if n_rounds >= self.pushes - 2 and self.sums.n_received >= n_received + 2:
                last, goal, n_received = goal, self._goal(), self.sums.n_received
                step = np.square(goal - self.clusters.centroids).sum()
                if last is not None and np.square(goal - last).sum() <= CALM * step + self.rounding:
                    return goal
        return self._goal()

    async def _pass(self) -> None:
        n_pushed = 0

        async def keep_up(progress: float) -> None:
            nonlocal n_pushed
            if n_pushed < progress * self.pushes - 1:
                n_pushed += 1
                await self._exchange()

        centroids, goal = self.clusters.centroids, self.goal
        n_changed = await self.clusters.assign(goal, keep_up)
        # A light node adds less, since its estimate moves by the change over its weight.
        change = min(1, self.sums.weight / FULL_WEIGHT) * (
            self.clusters.about(self.origin) - self.added
        )
        self.sums.add(change)
        self.added += change
        self.goal = await self._calm_goal()
        ballot = np.array([0, n_changed, np.square(goal - centroids).sum()])
        self.ballot = ballot if self.ballot is None else _merge_ballots(self.ballot, ballot)
        self.ballot[INERTIA] = self.clusters.statistics[:, ERROR].sum()
        await self._exchange()

    async def _exchange(self) -> None:
        if self.stopped:
            return
        await self.sums.exchange()
        if self.ballot is not None and await self.vote.is_my_turn():
            self.vote.cast(self.ballot)
            self.ballot = None
        outcome = await self.vote.outcome()
        self.stopped = outcome is not None and self.should_stop(outcome)
