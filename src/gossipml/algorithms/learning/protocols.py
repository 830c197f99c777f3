"""How the nodes' models meet."""

import math

import numpy as np

from gossipml.algorithms.learning.curve import Curve, Report
from gossipml.algorithms.learning.local import aligned_zeros
from gossipml.arrays import Floats, Singles
from gossipml.gossip.group import Gossip
from gossipml.gossip.walk import walk
from gossipml.kernels import kernel


async def walking(gossip: Gossip, curve: Curve, report: Report | None) -> Singles:
    learner, plan = curve.learner, curve.plan
    parameters, first_round = await curve.start()

    def update(model: Singles, age: int) -> float:
        work = learner.train(model, age)
        if curve.observe(model, age + 1) and report:
            # Its own figures: the others' would have to be waited for.
            report(curve.own_point(), (age + 1) / plan.n_rounds)
        return work

    start = np.append(parameters, np.array([0, first_round], np.float32))
    model = await walk(gossip, start, plan.n_rounds, update, merge=plan.protocol == "merge")
    return curve.current(model[: learner.size])


class Tracker:
    """Push-sum of the models, and of T, an estimate of the nodes' mean gradient.

    With G a node's own gradient in its last round, its steps follow g + (T - G), and
    T <- mix(T + G_new - G_old). The nodes' T always add up to their G, so skewed shards pull no node
    away from the optimum of all rows.
    """

    def __init__(self, gossip: Gossip, start: Singles) -> None:
        self.gossip = gossip
        self._state = aligned_zeros(3 * len(start)).reshape(3, -1)
        self._state[0], self.correction = start, self._state[2]
        self._weight, self._n_pushed = 1.0, 0
        self._pushes = gossip.settings.pushes or _default_pushes(gossip)

    async def mix(self, parameters: Singles, rate: float) -> None:
        """After a round at this rate: replace the parameters by a mean with other nodes'."""
        mass = await self._mixed(kernel().tracked_mass(parameters, self._state, rate, self._weight))
        kernel().adopt_mass(parameters, self._state, mass)
        self._weight = float(mass[-1])

    async def _mixed(self, mass: Singles) -> Singles:
        gossip = self.gossip
        if gossip.settings.protocol == "allreduce":
            return await gossip.node.allreduce(mass) / gossip.size
        rounds = range(self._n_pushed, self._n_pushed + self._pushes)
        self._n_pushed = rounds.stop
        momentum = 0 if gossip.settings.pushes else gossip.schedule.momentum
        return await gossip.push_sum(mass, rounds, momentum)


def _default_pushes(gossip: Gossip) -> int:
    """Enough for a rough average, of about one digit."""
    return max(math.ceil(math.log2(gossip.size)), gossip.schedule.n_mixing // 12)


async def tracking(gossip: Gossip, curve: Curve, report: Report | None) -> Singles:
    learner, (parameters, first_round) = curve.learner, await curve.start()
    tracker = Tracker(gossip, parameters) if gossip.size > 1 else None
    for number in range(first_round, curve.plan.n_rounds):
        correction = tracker.correction if tracker else None
        await gossip.node.pause(learner.train(parameters, number, correction))
        if tracker:
            await tracker.mix(parameters, learner.rate(number))
        if curve.observe(parameters, number + 1):
            await curve.share()
            if report:
                report(curve.points[-1], (number + 1) / curve.plan.n_rounds)
            await gossip.compare_paces()
    # One model for all, so that it does not matter whose is stored.
    total = await gossip.collect(curve.current(parameters).view(float), _add_singles)
    return total.view(np.float32) / np.float32(gossip.size)


def _add_singles(left: Floats, right: Floats) -> Floats:
    return (left.view(np.float32) + right.view(np.float32)).view(float)
