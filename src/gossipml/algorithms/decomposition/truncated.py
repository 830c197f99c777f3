"""A truncated SVD of all nodes' rows, centred or not, by the method that suits them."""

from dataclasses import dataclass

import numpy as np

from gossipml.algorithms import columns
from gossipml.algorithms.decomposition import svd
from gossipml.algorithms.decomposition.lanczos import Limits, Progress
from gossipml.algorithms.decomposition.operand import Operand
from gossipml.algorithms.decomposition.walking import by_walking
from gossipml.arrays import is_sparse
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.settings.algorithms import SolverSettings, SVDSettings
from gossipml.shard import Shard

TOL, MAX_ITER = 1e-6, 5000
MAX_VALUES = 2**29  # in k vectors


@dataclass(frozen=True)
class Truncated:
    factors: svd.Factors
    moments: columns.Moments
    solver: str


def limits_of(settings: SolverSettings) -> Limits:
    return Limits(settings.tol or TOL, settings.max_iter or MAX_ITER)


def refuse_large_k(k: int, n_rows: int, width: int) -> None:
    if k > min(n_rows, width):
        raise InputError(
            f"k is {k}, but a matrix of n_samples = {n_rows} rows and n_features = {width} columns "
            f"has at most {min(n_rows, width)} components"
        )
    if k * width > MAX_VALUES:
        raise InputError(f"k x D is {k * width:,}; the limit is {MAX_VALUES:,}")


def _solver(settings: SVDSettings, n_rows: int, width: int, sparse: bool, n_nodes: int) -> str:
    solver = settings.walk or settings.svd_solver
    if solver != "auto":
        return solver
    return (
        "gram"
        if svd.suits_gram(n_rows, width, sparse, settings.n_components, n_nodes)
        else "lanczos"
    )


def memory_needed(
    settings: SVDSettings, n_rows: int, width: int, sparse: bool, n_nodes: int
) -> int:
    """Beside what grows with the rows: the Gram matrix or a share of the Krylov basis, and the vectors."""
    k = int(settings.n_components)
    refuse_large_k(k, n_rows, width)
    if _solver(settings, n_rows, width, sparse, n_nodes) == "gram":
        return 24 * min(width, svd.MAX_GRAM_WIDTH) ** 2
    return 8 * ((4 * k + 100) * min(n_rows, width) // n_nodes + (3 * k + 32) * width)


async def truncated_svd(
    gossip: Gossip,
    shard: Shard,
    settings: SVDSettings,
    progress: Progress,
    centred: bool = False,
    deflating: bool = True,
) -> Truncated:
    rows, k = shard.rows, int(settings.n_components)
    n_rows, n_values = await columns.count_rows(gossip, rows)
    refuse_large_k(k, n_rows, rows.shape[1])
    moments = await columns.moments(gossip, rows, n_rows)
    variance, offset = moments.variance.sum(), np.square(moments.mean).sum()
    whole = svd.Whole(
        n_rows,
        n_values,
        float(n_rows * (variance + (not centred) * offset)),
        centred and offset > 4 * variance,
    )
    mean = moments.mean if centred else None
    operand = Operand(rows, mean, threads=gossip.node.threads, room=shard.room)
    solver = _solver(settings, n_rows, rows.shape[1], is_sparse(rows), gossip.size)
    if settings.walk:
        factors = await by_walking(gossip, operand, whole, settings, deflating, progress)
    elif solver == "gram":
        factors = await svd.by_gram(gossip, operand, whole, k, progress)
    else:
        factors = await svd.by_lanczos(gossip, operand, whole, k, limits_of(settings), progress)
    return Truncated(factors, moments, solver)
