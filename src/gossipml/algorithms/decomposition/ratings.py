"""Low rank with missing entries: rating ~ mean + user's bias + item's bias + x . y.

The default alternates between the users, whom each node fits alone, and the items, whose equations are
summed by gossip. Both take a few steps of conjugate gradients, so no message is much larger than Y.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.algorithms.decomposition.lanczos import Progress
from gossipml.algorithms.decomposition.operand import Operand
from gossipml.algorithms.decomposition.svd import orthonormal, rayleigh_ritz
from gossipml.algorithms.decomposition.truncated import refuse_large_k
from gossipml.algorithms.decomposition.walking import Route
from gossipml.arrays import Floats, Integers, Matrix
from gossipml.errors import DivergenceError, InputError
from gossipml.gossip.aggregates import maximum
from gossipml.gossip.group import Gossip
from gossipml.kernels import kernel
from gossipml.settings.algorithms import FactorizationSettings

TOL, MAX_ITER = 1e-4, 500
GRADIENT_STEPS = 3
BIAS_PENALTY = 0.3  # of alpha
POWER_STEPS, SPARE_VECTORS = 6, 4
START_SIZE = 0.4  # of an item's factor
WALK_RATE, WALK_PASSES = 0.03, 30

Total = Callable[[Floats], Awaitable[Floats]]


@dataclass(frozen=True)
class Rated:
    """In units of `scale`. A row of factors ends with its bias."""

    users: Floats  # this node's
    items: Floats
    scale: float


async def _own(values: Floats) -> Floats:
    return values


def penalties_for(alpha: float, k: int) -> Floats:
    return np.append(np.full(k, float(alpha)), BIAS_PENALTY * alpha)


def standardized(ratings: Matrix, mean: float, scale: float) -> Matrix:
    values = (ratings.data.astype(float) - mean) / scale
    return type(ratings)((values, ratings.indices, ratings.indptr), ratings.shape)


def _regression(ratings: Matrix, others: Floats) -> tuple[Floats, Floats]:
    """With one side held, the other's factors and bias are a ridge regression: its targets and features."""
    features = others.copy()
    features[:, -1] = 1
    return ratings.data - others[ratings.indices, -1], features


def _gradients(
    ratings: Matrix, targets: Floats | None, own: Floats, features: Floats
) -> tuple[Floats, float]:
    return kernel().rating_gradients(ratings.indptr, ratings.indices, targets, own, features)


async def refit(
    ratings: Matrix,
    own: Floats,
    others: Floats,
    penalties: Floats,
    n_steps: int,
    total: Total = _own,
) -> Floats:
    """Conjugate gradients from `own`, for all rows of the ratings at once."""

    def dots(left: Floats, right: Floats) -> Floats:
        return np.einsum("ij,ij->i", left, right)[:, None]

    targets, features = _regression(ratings, others)
    direction = residual = -(
        await total(_gradients(ratings, targets, own, features)[0]) + penalties * own
    )
    size = dots(residual, residual)
    solved = 1e-24 * size + 1e-200
    for _ in range(n_steps):
        image = (
            await total(_gradients(ratings, None, direction, features)[0]) + penalties * direction
        )
        step = (size > solved) * size / (dots(direction, image) + 1e-300)
        own, residual = own + step * direction, residual - step * image
        size, last_size = dots(residual, residual), size
        direction = residual + size / (last_size + solved) * direction
    return own


def fit_users(ratings: Matrix, items: Floats, penalties: Floats) -> Floats:
    """The best factors for these standardized rows. It needs no network."""
    start = np.zeros((ratings.shape[0], len(penalties)))
    try:
        refit(ratings, start, items, penalties, min(2 * len(penalties), 50)).send(None)
    except StopIteration as done:
        return done.value
    raise AssertionError("a local fit awaits nothing")


async def _errors(
    gossip: Gossip, ratings: Matrix, users: Floats, items: Floats, penalties: Floats
) -> tuple[float, float]:
    """The summed squared error, and that with the penalties."""
    targets, features = _regression(ratings, items)
    sides = [users, items] if gossip.is_first else [users]
    penalty = sum(np.square(side).sum(0) @ penalties for side in sides)
    error, penalty = await gossip.exact_total(
        np.array([_gradients(ratings, targets, users, features)[1], penalty])
    )
    return error, error + penalty


async def _spectral_start(gossip: Gossip, ratings: Matrix, penalties: Floats) -> Floats:
    """The items' biases, and roughly the leading singular vectors of what the biases leave.

    From random factors, a fit of sparse ratings often ends in a poor local minimum.
    """
    (n_users, n_items), k = ratings.shape, len(penalties) - 1
    by_item, users, items = ratings.T.tocsr(), np.zeros((n_users, 1)), np.zeros((n_items, 1))
    for _ in range(2):
        users = await refit(ratings, users, items, penalties[-1:], 1)
        items = await refit(by_item, items, users, penalties[-1:], 1, gossip.total)
    residuals = ratings.copy()
    residuals.data -= items[ratings.indices, 0] + np.repeat(users, np.diff(ratings.indptr))
    operand, rng = Operand(residuals), np.random.default_rng([gossip.seed, 14])
    vectors = rng.normal(size=(n_items, min(k + SPARE_VECTORS, n_items)))
    for _ in range(POWER_STEPS):
        await gossip.node.pause(2 * ratings.nnz * vectors.shape[1])
        (vectors,) = await gossip.decide(
            operand.normal_times(vectors), lambda sums: [orthonormal(sums)]
        )
    leading = (await rayleigh_ritz(gossip, operand, vectors, k)).components
    return np.column_stack([leading.T * START_SIZE * np.sqrt(n_items), items])


async def _alternate(
    gossip: Gossip,
    ratings: Matrix,
    items: Floats,
    penalties: Floats,
    settings: FactorizationSettings,
    progress: Progress,
) -> Floats:
    by_item, users = ratings.T.tocsr(), np.zeros((ratings.shape[0], len(penalties)))
    tol, max_iter, last = settings.tol or TOL, settings.max_iter or MAX_ITER, np.inf
    kept = await gossip.recall("ratings")
    if kept and kept["items"].shape == items.shape:
        items, progress.n_iter = kept["items"], kept["n_iter"]
        users = fit_users(ratings, items, penalties)
    while progress.n_iter < max_iter:
        gossip.keep("ratings", {"items": items, "n_iter": progress.n_iter})
        await gossip.compare_paces()
        users = await refit(ratings, users, items, penalties, GRADIENT_STEPS)
        items = await refit(by_item, items, users, penalties, GRADIENT_STEPS, gossip.total)
        await gossip.node.pause(4 * (GRADIENT_STEPS + 1) * ratings.nnz * len(penalties))
        _, objective = await _errors(gossip, ratings, users, items, penalties)
        gain, last = min(1, (last - objective) / (objective + 1e-3)), objective
        progress.n_iter += 1
        progress.note(gain)
        if gain <= tol:
            return items
    raise DivergenceError(
        f"the factors did not converge in {max_iter} iterations: the last gained {gain:.2g}, and "
        f"tol is {tol:g}. Raise max_iter, tol or alpha"
    )


async def _walk(
    gossip: Gossip,
    ratings: Matrix,
    items: Floats,
    penalties: Floats,
    settings: FactorizationSettings,
    n_users: int,
    progress: Progress,
) -> Floats:
    route = Route(
        gossip, ratings.shape[0], n_users, settings.epochs, max(WALK_PASSES * n_users, 20_000)
    )
    counts = await gossip.total(np.bincount(ratings.indices, minlength=len(items)).astype(float))
    users, shares = np.zeros((ratings.shape[0], len(penalties))), 1 / np.maximum(counts, 1)
    entries = ratings.indptr, ratings.indices, ratings.data

    def update(y: Floats, rows: Integers, factor: float) -> float:
        rate = settings.learning_rate or WALK_RATE * factor
        kernel().ratings_update(y, users, rows, *entries, penalties, shares, rate)
        return 3 * len(penalties) * len(rows) * ratings.nnz / len(users)

    items = await route.walk(items * (counts > 0)[:, None], update)
    # How far the walk got shows in what one step over all the ratings still gains.
    users = fit_users(ratings, items, penalties)
    _, walked = await _errors(gossip, ratings, users, items, penalties)
    items = await refit(ratings.T.tocsr(), items, users, penalties, GRADIENT_STEPS, gossip.total)
    _, refined = await _errors(gossip, ratings, users, items, penalties)
    progress.n_iter = route.epochs
    progress.note(gain := (walked - refined) / (refined + 1e-3))
    if not gain <= (tol := settings.tol or 0.1):
        raise DivergenceError(
            f"the walk did not converge in {route.epochs} epochs: one more step gains {gain:.2g}, and "
            f"tol is {tol:g}. Raise epochs or tol, or use the default protocol"
        )
    return items


async def factorize_ratings(
    gossip: Gossip, ratings: Matrix, settings: FactorizationSettings, progress: Progress
) -> tuple[Rated, dict[str, Any]]:
    """Each stored entry of the sparse rows is a rating. Gives the figures of the fit too."""
    k, n_items = int(settings.n_components), ratings.shape[1]
    own = np.array([ratings.shape[0], ratings.nnz, ratings.data.sum(dtype=float)])
    n_users, n_ratings, total = await gossip.exact_total(own)
    if not n_ratings:
        raise InputError("there are no ratings")
    refuse_large_k(k, int(n_users), n_items)
    mean = float(total / n_ratings)
    squares = await gossip.exact_total(
        np.square(ratings.data.astype(float) - mean).sum(keepdims=True)
    )
    scale = float(np.sqrt(squares[0] / n_ratings)) or 1
    extremes = [-ratings.data.min(initial=np.inf), ratings.data.max(initial=-np.inf)]
    lowest, highest = (await maximum(gossip, extremes)).tolist()
    ratings, penalties = standardized(ratings, mean, scale), penalties_for(settings.alpha, k)
    items = np.ascontiguousarray(await _spectral_start(gossip, ratings, penalties))
    if settings.walk:
        items = await _walk(gossip, ratings, items, penalties, settings, int(n_users), progress)
    else:
        items = await _alternate(gossip, ratings, items, penalties, settings, progress)
    users = fit_users(ratings, items, penalties)
    error, _ = await _errors(gossip, ratings, users, items, penalties)
    figures: dict[str, Any] = {
        "n_rows": int(n_users),
        "n_ratings": int(n_ratings),
        "rmse": scale * float(np.sqrt(error / n_ratings)),
    }
    figures |= {"mean_rating": mean, "rating_scale": scale, "rating_range": [-lowest, highest]}
    return Rated(users, items, scale), figures
