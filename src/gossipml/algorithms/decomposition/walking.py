"""Algorithms 1 to 3 of the slides: Y walks, and each node that it visits updates it from its rows."""

import math
from collections.abc import Callable

import numpy as np

from gossipml.algorithms.decomposition.lanczos import Progress
from gossipml.algorithms.decomposition.operand import Operand
from gossipml.algorithms.decomposition.svd import Factors, Whole, orthonormal, rayleigh_ritz
from gossipml.algorithms.visiting import visits
from gossipml.arrays import Floats, Integers
from gossipml.errors import DivergenceError, InputError
from gossipml.gossip.group import Gossip
from gossipml.gossip.walk import MAX_AGE, walk
from gossipml.kernels import kernel
from gossipml.settings.algorithms import SVDSettings

TOL = 0.05
SPARE_VECTORS = 4  # they widen the gap that the last wanted vector has to cross
ROWS_PER_HOP = 32
VISITS, MOST_HOPS = 200_000, 20_000


class Route:
    """How long a walk is, and which of this node's rows each visit is for."""

    def __init__(
        self, gossip: Gossip, n_own: int, n_rows: int, epochs: int | None, n_visits: int
    ) -> None:
        rows_per_node = n_rows / gossip.size
        hops_per_epoch = max(1, round(rows_per_node / ROWS_PER_HOP))
        enough = min(n_visits / rows_per_node, max(MOST_HOPS / hops_per_epoch, 3 * gossip.size))
        self.gossip, self.epochs = gossip, int(epochs or math.ceil(enough))
        self.n_hops, self.n_visits = self.epochs * hops_per_epoch, self.epochs * rows_per_node
        if self.n_hops > MAX_AGE:
            raise InputError(f"this walk would take over {MAX_AGE:,} hops: lower epochs")
        rng = np.random.default_rng([gossip.seed, gossip.node.rank, 11])
        self._visits = visits(n_own, hops_per_epoch, rng)

    async def walk(
        self, start: Floats, update: Callable[[Floats, Integers, float], float]
    ) -> Floats:
        """The first node's Y. `update` is given Y, some rows, and a factor for its step.

        The factor falls to 0. It also grows with the time since Y was last here, which Y carries for
        each node: otherwise chance, or a well-linked node, would weight the rows unevenly.
        """
        gossip, served = self.gossip, start.size + self.gossip.place

        def visit(model: Floats, age: int) -> float:
            rows, owed = next(self._visits), min(age + 1 - model.item(served), 4 * gossip.size)
            model[served] += owed
            factor = (1 - age / self.n_hops) * owed / gossip.size
            work = (
                update(model[: start.size].reshape(start.shape), rows, factor) if len(rows) else 0
            )
            if gossip.may_restart:
                gossip.keep("walk", {"y": model[: start.size], "done": age / self.n_hops})
            return work

        kept = await gossip.recall("walk")
        if len(kept.get("y", ())) != start.size:
            kept = {"y": start, "done": 0}
        model = np.append(kept["y"], np.full(gossip.size + 1, int(kept["done"] * self.n_hops)))
        model = await walk(gossip, model, self.n_hops, visit, gossip.settings.walk == "merge")
        model = await gossip.announce(model if gossip.is_first else None)
        if not abs(model).max() < 1e100:
            raise DivergenceError(
                "the walk diverged: lower the learning rate, or leave it to the default"
            )
        return model[: start.size].reshape(start.shape)


async def by_walking(
    gossip: Gossip,
    operand: Operand,
    whole: Whole,
    settings: SVDSettings,
    deflating: bool,
    progress: Progress,
) -> Factors:
    k, width, printed_rate = settings.n_components, operand.width, settings.learning_rate
    n_vectors = min(k + SPARE_VECTORS, width, whole.n_rows)
    route = Route(
        gossip, operand.n_rows, whole.n_rows, settings.epochs, max(VISITS, 3 * whole.n_rows)
    )
    unit = math.sqrt(whole.n_rows / whole.squares) if whole.squares else 1  # rows of mean square 1
    first_rate = min(0.1, 100 / route.n_visits) if deflating else 0.3
    x = np.zeros((operand.n_rows, n_vectors)) if printed_rate else None

    def update(model: Floats, rows: Integers, factor: float) -> float:
        y, energy = model[:-n_vectors].reshape(n_vectors, width), model[-n_vectors:]
        own = None if x is None else x[rows]
        arguments = y, operand.take(rows) * unit, own, printed_rate or first_rate * factor
        if deflating:
            kernel().deflating_update(*arguments, energy)
        else:
            kernel().rank_k_update(*arguments)
        if x is not None:
            x[rows] = own
        return 4 * len(rows) * y.size

    drawn = np.random.default_rng([gossip.seed, 12]).normal(size=(width, n_vectors))
    start = np.append(orthonormal(drawn).T, np.full(n_vectors, 1 / width))
    y = (await route.walk(start, update))[:-n_vectors].reshape(n_vectors, width)
    (vectors,) = await gossip.announce_arrays(lambda: [orthonormal(y.T)])

    # A walk is noisy and cannot tell how far it got. One sum over all rows measures that, and refines Y.
    walked = await rayleigh_ritz(gossip, operand, vectors, n_vectors)
    images = await gossip.total(operand.transposed_times(walked.embedding))
    squares = np.square(walked.values)
    # Low rank asks only for a small error, so there the weak directions count for little.
    sizes = np.maximum(squares, (1e-3 if deflating else 1) * squares[0]) + 1e-300
    residual = np.linalg.norm((images - walked.components.T * squares) / sizes, axis=0)[:k].max()
    progress.n_iter = route.epochs
    progress.note(residual)
    if residual > (tol := settings.tol or TOL):
        raise DivergenceError(
            f"the walk did not converge in {route.epochs} epochs: the residual is {residual:.2g}, and "
            f"tol {tol:g}. Raise epochs or tol, or use the default protocol"
        )
    (vectors,) = await gossip.announce_arrays(lambda: [orthonormal(images / sizes)])
    return await rayleigh_ritz(gossip, operand, vectors, k)
