"""The leading singular vectors: from the Gram matrix where that is small, or else by Lanczos.

Both end alike, with the exact SVD of A V or of U'A. That makes the values' error the square of the vectors'.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.algorithms.decomposition.lanczos import STEEP, Limits, Problem, Progress, eigenpairs
from gossipml.algorithms.decomposition.operand import Operand
from gossipml.arrays import Floats, Held, is_sparse, pieces
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.kernels.products import times
from gossipml.shard import block

MAX_GRAM_WIDTH = 8192
TIE = 1e-4


@dataclass(frozen=True)
class Whole:
    """What every node knows of all the rows."""

    n_rows: int
    n_values: int
    squares: float  # the sum over A's entries
    far: bool  # whether a mean is taken out that is large beside the spread


@dataclass(frozen=True)
class Factors:
    values: Floats
    components: Floats  # k x D
    embedding: Held  # A V for this node's rows


def suits_gram(n_rows: int, width: int, sparse: bool, k: int, n_nodes: int) -> bool:
    if width <= 64 or (width <= min(4 * k, n_rows, MAX_GRAM_WIDTH)):
        return True
    # Otherwise it must be quicker to form than some 20 products, and smaller than a node's rows.
    return not sparse and width <= min(1024 + 32 * k, 4096, n_rows / n_nodes)


def signs_of(vectors: Floats) -> Floats:
    """For each row: the sign of its largest entry, or of the first among near ties."""
    leading = [
        vector[(abs(vector) >= (1 - TIE) * abs(vector).max()).argmax()] for vector in vectors
    ]
    return np.where(np.less(leading, 0), -1.0, 1.0)


def _graded_svd(gram: Floats) -> tuple[Floats, Floats]:
    """B's singular values and right vectors from B'B. Scaling it first keeps the small ones exact."""
    lengths = np.sqrt(gram.diagonal())
    divisors = np.where(lengths, lengths, 1)
    squares, axes = np.linalg.eigh(gram / divisors / divisors[:, None])
    _, values, rotation = np.linalg.svd(np.sqrt(squares.clip(0))[:, None] * axes.T * lengths)
    return values, rotation


def orthonormal(vectors: Floats) -> Floats:
    """Columns that span the same space, or a larger one if these depend on each other."""
    gram = vectors.T @ vectors
    lengths = np.sqrt(gram.diagonal())
    if (
        lengths.all()
        and abs(gram / lengths / lengths[:, None] - np.eye(len(gram))).sum(1).max() < 0.5
    ):
        lower = np.linalg.cholesky(gram / lengths / lengths[:, None])  # far quicker than QR
        return vectors @ (np.linalg.inv(lower).T / lengths[:, None])
    return np.linalg.qr(vectors)[0]


async def rayleigh_ritz(
    gossip: Gossip, operand: Operand, vectors: Floats, k: int, rough: bool = False
) -> Factors:
    """The best k within the span of these orthonormal columns."""
    products = operand.times(vectors, rough)
    await gossip.node.pause(operand.rows.size * vectors.shape[1])

    def rotate(gram: Floats) -> list[Floats]:
        values, rotation = _graded_svd(gram)
        components = rotation[:k] @ vectors.T
        signs = signs_of(components)[:, None]
        return [values[:k], np.multiply(components, signs, out=components), rotation[:k] * signs]

    gram, parts = np.zeros((vectors.shape[1],) * 2), pieces(products, 2**20)
    for piece in (products[part] for part in parts):
        gram += piece.T @ piece
    values, components, rotation = await gossip.decide(gram, rotate)
    # In place if it can be, since this may be as large as the rows.
    embedding = products if k == len(gram) else operand.room.empty((operand.n_rows, k))
    for part in parts:
        embedding[part] = products[part] @ rotation.T
    return Factors(values, components, embedding)


async def _symmetric_total(gossip: Gossip, term: Floats) -> Floats:
    """This node's estimate, from gossip on one triangle."""
    if gossip.size > 1:
        lower = np.tri(len(term), dtype=bool)
        term[lower] = term.T[lower] = await gossip.total(term[lower], agreed=False)
    return term


async def _leading(gossip: Gossip, gram: Floats, k: int, tol: float) -> tuple[Floats, Floats]:
    if len(gram) < 16 * k + 128:
        values, vectors = np.linalg.eigh(gram)
        return values[: -k - 1 : -1], vectors[:, : -k - 1 : -1]
    scale = gram.trace() or 1

    async def apply(vectors: Floats) -> Floats:
        return times(gram, vectors) / scale

    alone, problem = gossip.alone(), Problem(apply, len(gram), len(gram), gram.size)
    values, vectors = await eigenpairs(alone, problem, k, Limits(tol, 10**5), Progress(alone))
    return values * scale, vectors.T


async def by_gram(
    gossip: Gossip, operand: Operand, whole: Whole, k: int, progress: Progress
) -> Factors:
    if operand.width > MAX_GRAM_WIDTH:
        raise InputError(
            f"the gram solver takes up to {MAX_GRAM_WIDTH} columns, not {operand.width}"
        )
    own = (
        operand.rows.dtype != np.float64
        and not is_sparse(operand.rows)
        and 1e-15 < whole.squares < 1e30
    )
    single = not (await gossip.exact_total(np.array([float(not own)])))[0]
    kind, most_error, least = (np.float32, 1e-5, 1e-6) if single else (np.float64, 1e-8, 1e-8)
    work = operand.n_rows * operand.width**2 / 2
    await gossip.node.pause(work)
    gram = await _symmetric_total(gossip, operand.gram(kind, whole.far))
    leading = await _leading(gossip, gram, k, most_error / 100) if gossip.is_first else ()
    squares, vectors = await gossip.announce_arrays(lambda: list(leading))
    rough = (
        single
        and operand.rows.dtype == np.float32
        and k > 16
        and not whole.far
        and squares[-1] > 1e-4 * squares[0]
    )
    found = await rayleigh_ritz(gossip, operand, vectors, k, rough)
    # The Gram matrix squares the condition number. How far its values are from A's own shows the harm.
    error = (
        abs(np.square(found.values) / squares - 1).max() if squares[-1] > least * squares[0] else 1
    )
    progress.n_iter += 1
    progress.note(error)
    if error <= most_error:
        return found
    # In the basis of its eigenvectors, a second Gram matrix has small errors in its small entries.
    (basis,) = await gossip.announce_arrays(lambda: [np.linalg.eigh(gram)[1][:, ::-1]])
    await gossip.node.pause(3 * work)
    gram = await _symmetric_total(gossip, operand.rotated_gram(basis))
    values, vectors = await gossip.announce_arrays(lambda: _rotated_back(gram, basis, k))
    found = await rayleigh_ritz(gossip, operand, vectors, k)
    progress.n_iter += 1
    progress.note(abs(found.values - values).max() / (values[0] or 1))
    return found


def _rotated_back(gram: Floats, basis: Floats, k: int) -> list[Floats]:
    values, rotation = _graded_svd(gram)
    return [values[:k], basis @ rotation[:k].T]


async def whole_columns(gossip: Gossip, own: Floats, places: Any, length: int) -> Floats:
    """Vectors of which each node holds the entries at its `places`."""
    columns = np.zeros((length, own.shape[1]))
    columns[places] = own
    return await gossip.exact_total(columns)


def _factored(sums: Floats) -> list[Floats]:
    """The singular values and right vectors of U'A, given A'U of full rank."""
    values, rotation = _graded_svd(sums.T @ sums)
    components = rotation / values[:, None] @ sums.T
    return [values, np.multiply(components, signs_of(components)[:, None], out=components)]


async def by_lanczos(
    gossip: Gossip, operand: Operand, whole: Whole, k: int, limits: Limits, progress: Progress
) -> Factors:
    """On A'A or AA', whichever is smaller."""
    width, scale = operand.width, 1 / (whole.squares or 1)
    work = 2 * whole.n_values / gossip.size * (8 if is_sparse(operand.rows) else 1)
    if width <= whole.n_rows:
        own = block(width, gossip.place, gossip.size)
        part = slice(own.start, own.stop)

        async def whole_of(vectors: Floats) -> Floats:
            return await whole_columns(gossip, vectors, part, width)

        async def apply(vectors: Floats) -> Floats:
            product = operand.normal_times(await whole_of(vectors))
            return (await gossip.total(product, agreed=False))[part] * scale

        problem = Problem(
            apply, width, len(own), work, True, whole_of, lambda columns: columns[part]
        )
        _, right = await eigenpairs(gossip, problem, k, limits, progress)
        vectors = await whole_of(right.T)
    else:

        async def across(vectors: Floats) -> Floats:
            # Agreed, since A would magnify the nodes' differences beyond its small singular values.
            return await gossip.total(operand.transposed_times(vectors))

        async def apply(vectors: Floats) -> Floats:
            return operand.times(await across(vectors))[:] * scale

        problem = Problem(
            apply,
            whole.n_rows,
            operand.n_rows,
            work,
            True,
            across,
            lambda sums: operand.times(sums)[:],
        )
        squares, left = await eigenpairs(gossip, problem, k, limits, progress)
        if squares[-1] > STEEP * squares[0]:
            values, components = await gossip.decide(operand.transposed_times(left.T), _factored)
            return Factors(values, components, operand.times(components.T))
        (vectors,) = await gossip.decide(
            operand.transposed_times(left.T), lambda sums: [orthonormal(sums)]
        )
    return await rayleigh_ritz(gossip, operand, vectors, k)
