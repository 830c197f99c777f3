"""Embeddings from a symmetric matrix that is split by rows: classical scaling, and a graph's."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import numpy as np

from gossipml.algorithms import columns
from gossipml.algorithms.decomposition.lanczos import Limits, Problem, Progress, eigenpairs
from gossipml.algorithms.decomposition.operand import Operand
from gossipml.algorithms.decomposition.svd import signs_of, whole_columns
from gossipml.algorithms.decomposition.truncated import refuse_large_k
from gossipml.arrays import Floats, Integers, Matrix, Rows, is_sparse
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.shard import Shard

ASYMMETRY = 2e-6  # of a row's length: more than float32's rounding
NEGLIGIBLE = 1e-9  # of the largest eigenvalue


@dataclass(frozen=True)
class Embedded:
    """A new row r is placed at (r' - mean) components', where r' is r squared, or scaled to sum 1."""

    eigenvalues: Floats
    embedding: Floats  # of this node's rows
    components: Floats
    mean: Floats | None = None


def refuse_negative_entries(rows: Matrix, numbers: range | Integers, noun: str) -> None:
    if rows.size and (rows.data if is_sparse(rows) else rows).min() < 0:
        row, column = divmod(int(rows.argmin()), rows.shape[1])
        raise InputError(
            f"Negative values in data: {noun} cannot be negative, but row {numbers[row]}, "
            f"column {column} (counting from 0) is {rows[row, column]:g}"
        )


async def _refuse_misshapen(gossip: Gossip, shard: Shard, k: int, noun: str) -> int:
    """Gives the number of stored values."""
    rows, numbers, size = shard.rows, shard.numbers_of(slice(None)), shard.rows.shape[1]
    n_rows, n_values = await columns.count_rows(gossip, rows)
    if n_rows != size:
        lost = f"; the rows of ranks {gossip.node.lost_ranks} were lost" * bool(
            gossip.node.lost_ranks
        )
        raise InputError(
            f"a matrix of {noun} must be square, but this one is {n_rows} x {size}{lost}"
        )
    refuse_large_k(k, size, size)
    refuse_negative_entries(rows, numbers, noun)
    # A r and A' r differ for a random r unless A is symmetric, and no row has to travel for that.
    probes = np.random.default_rng([gossip.seed, 13]).normal(size=(size, 8))
    operand = Operand(rows)
    along, across = (
        operand.times(probes),
        await gossip.exact_total(operand.transposed_times(probes[numbers])),
    )
    excess = abs(along - across[numbers]).sum(1) - ASYMMETRY * abs(along).sum(1)
    if len(excess) and excess.max() > 0:
        row = numbers[excess.argmax()]
        raise InputError(
            f"a matrix of {noun} must be symmetric, but row {row} differs from column {row} (counting from 0)"
        )
    return n_values


async def _solve(
    gossip: Gossip,
    apply: Callable[[Floats], Awaitable[Floats]],
    shard: Shard,
    n_values: int,
    k: int,
    limits: Limits,
    progress: Progress,
) -> tuple[Floats, Floats]:
    """The eigenvalues, and the whole eigenvectors as columns."""
    n_own, size = shard.rows.shape
    numbers = shard.numbers_of(slice(None))

    async def whole_of(vectors: Floats) -> Floats:
        return await whole_columns(gossip, vectors, numbers, size)

    problem = Problem(
        apply, size, n_own, n_values / gossip.size, False, whole_of, lambda whole: whole[numbers]
    )
    values, own = await eigenpairs(gossip, problem, k, limits, progress)
    vectors = await whole_of(own.T)
    return values, vectors * signs_of(vectors.T)


def _inverse(values: Floats, usable: Rows) -> Floats:
    return np.divide(1, values, out=np.zeros(len(values)), where=usable)


async def classical_scaling(
    gossip: Gossip, shard: Shard, k: int, limits: Limits, progress: Progress
) -> Embedded:
    """The eigenvectors of -J D^2 J / 2, where J centres. An axis of negative eigenvalue stays 0."""
    n_values = await _refuse_misshapen(gossip, shard, k, "distances")
    rows, numbers, size = shard.rows, shard.numbers_of(slice(None)), shard.rows.shape[1]
    sums = Operand(rows, squared=True).transposed_times(np.ones((len(rows), 1)))[:, 0]
    mean = await gossip.total(sums) / size
    diagonal = rows[np.arange(len(rows)), numbers]
    for row in np.flatnonzero(diagonal > 1e-3 * np.sqrt(mean[numbers]))[:1]:
        raise InputError(
            f"a point's distance from itself must be 0, but row {numbers[row]} has {diagonal[row]:g}; "
            "are these similarities?"
        )
    operand, scale = Operand(rows, mean, squared=True, threads=gossip.node.threads), mean.sum() or 1

    async def apply(vectors: Floats) -> Floats:
        product = await gossip.total(operand.transposed_times(vectors), agreed=False)
        return (product.mean(0) - product[numbers]) / (2 * scale)

    values, vectors = await _solve(gossip, apply, shard, n_values, k, limits, progress)
    values = values * scale
    lengths = np.sqrt(np.where(values > NEGLIGIBLE * values[0], values, 0).clip(0))
    components = (vectors * _inverse(lengths, lengths > 0) / -2).T
    return Embedded(values, vectors[numbers] * lengths, components, mean)


async def spectral_embedding(
    gossip: Gossip, shard: Shard, k: int, limits: Limits, progress: Progress
) -> tuple[Embedded, Floats]:
    """The leading eigenvectors of the random walk on the graph, and this node's degrees.

    They come from D^-1/2 W D^-1/2, which is symmetric. Loops do not count, and an isolated vertex lies at 0.
    """
    n_values = await _refuse_misshapen(gossip, shard, k, "affinities")
    numbers = shard.numbers_of(slice(None))
    rows = _without_loops(shard.rows, numbers)
    operand = Operand(rows, threads=gossip.node.threads)
    degrees = await gossip.exact_total(operand.transposed_times(np.ones((len(numbers), 1)))[:, 0])
    if k > (n_linked := np.count_nonzero(degrees)):
        raise InputError(f"k is {k}, but only {n_linked} vertices have an edge")
    scales = _inverse(np.sqrt(degrees), degrees > 0)[:, None]
    own, isolated = scales[numbers], np.flatnonzero(degrees[numbers] == 0)

    async def apply(vectors: Floats) -> Floats:
        product = (await gossip.total(operand.transposed_times(vectors * own), agreed=False))[
            numbers
        ] * own
        product[isolated] = -2 * vectors[isolated]  # below every eigenvalue of the graph
        return product

    values, vectors = await _solve(gossip, apply, shard, n_values, k, limits, progress)
    vectors *= scales
    components = (vectors * _inverse(values, abs(values) > NEGLIGIBLE)).T
    return Embedded(values, vectors[numbers], components), degrees[numbers]


def _without_loops(rows: Matrix, numbers: Integers) -> Matrix:
    if is_sparse(rows):
        loops = rows.indices == np.repeat(numbers, np.diff(rows.indptr))
        return (
            type(rows)((rows.data * ~loops, rows.indices, rows.indptr), rows.shape)
            if loops.any()
            else rows
        )
    diagonal = np.arange(len(rows)), numbers
    if rows[diagonal].any():
        rows = rows.copy()
        rows[diagonal] = 0
    return rows
