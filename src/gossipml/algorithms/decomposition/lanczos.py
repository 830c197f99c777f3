"""The largest eigenvalues of a symmetric operator, by block Lanczos with thick restarts.

Each node holds some entries of every vector. Small matrices are summed exactly, and the first node's
reading of them is passed on, since two LAPACKs need not give the same eigenvectors.
"""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gossipml.arrays import Floats
from gossipml.errors import DivergenceError
from gossipml.gossip.group import Gossip
from gossipml.kernels.products import times, transposed_times

BLOCK = 8
KEEP_EVERY = 5  # iterations
NOISE = 1e-11  # of a gossiped product, relative to the largest eigenvalue
STEEP = 1e-5  # eigenvalues further below the largest would drown in that noise
ZERO = 1e-19  # of a product such as A'A, whose small eigenvalues are sought apart from the large


class Step(NamedTuple):
    iteration: int
    residual: float
    messages: int
    bytes: int


class Progress:
    """The history of one solve. An iteration is a product with the matrix."""

    def __init__(self, gossip: Gossip, report: Callable[[Step], None] | None = None) -> None:
        self.node, self.report = gossip.node, report
        self.n_iter = 0
        self.history: list[Step] = []

    def note(self, residual: float) -> None:
        step = Step(self.n_iter, float(residual), self.node.messages_sent, self.node.bytes_sent)
        self.history.append(step)
        if self.report:
            self.report(step)


@dataclass(frozen=True)
class Problem:
    apply: Callable[[Floats], Awaitable[Floats]]  # on this node's entries of some columns
    dimension: int
    n_own: int
    work: float  # a node's multiply-adds per vector, the same figure on each
    squared: bool = False
    # To go on after an interruption: from own entries to a form that suits any ranks, and back.
    pack: Callable[[Floats], Awaitable[Floats]] | None = None
    unpack: Callable[[Floats], Floats] | None = None


@dataclass(frozen=True)
class Limits:
    tol: float
    max_iter: int


async def eigenpairs(
    gossip: Gossip, problem: Problem, k: int, limits: Limits, progress: Progress
) -> tuple[Floats, Floats]:
    """The k largest by signed value, and this node's entries of their vectors, as rows."""
    rng = np.random.default_rng([gossip.seed, gossip.node.rank, 10])
    values, vectors, block = np.empty(0), np.empty((0, problem.n_own)), BLOCK
    while len(values) < k:
        basis = Basis(gossip, problem, vectors, k - len(values), block, rng)
        found = await basis.converge(limits, ZERO * values[0] if len(values) else 0, progress)
        if found is None:
            block *= 2
        else:
            values, vectors = np.append(values, found[0]), np.vstack([vectors, found[1]])
    return values, vectors


class Basis:
    """An orthonormal Krylov basis, as rows, after the vectors that are already `locked`."""

    def __init__(
        self,
        gossip: Gossip,
        problem: Problem,
        locked: Floats,
        k: int,
        block: int,
        rng: np.random.Generator,
    ) -> None:
        self.gossip, self.problem, self.k, self.rng = gossip, problem, k, rng
        self.threads = gossip.node.threads
        self.n_locked = self.size = len(locked)
        room, self.capacity = problem.dimension - len(locked), k + max(3 * k // 2, 12 * block)
        self.complete = self.capacity + block > room  # then one block spans the whole space
        self.block, self.capacity = (room, room) if self.complete else (block, self.capacity)
        self.vectors = np.empty((len(locked) + self.capacity, problem.n_own))
        self.vectors[: len(locked)] = locked
        # The operator in this basis, by its upper triangle; and its norm. Only the first node's count.
        self.projected = np.zeros((self.capacity, self.capacity) if gossip.is_first else (0, 0))
        self.norm = 0.0

    def _random(self, count: int) -> Floats:
        return self.rng.normal(0, self.problem.dimension**-0.5, (self.problem.n_own, count))

    async def _without(self, block: Floats, n_last: int) -> Floats:
        """Take out the last vectors, along which nearly all of a new product lies, and note how much."""
        basis = self.vectors[self.size - n_last : self.size]
        along = await self.gossip.exact_total(times(basis, block, self.threads))
        if self.gossip.is_first:
            end = self.size - self.n_locked
            self.projected[:end, end - self.block : end] = 0
            self.projected[end - n_last : end, end - self.block : end] = along
            self.norm = max(self.norm, abs(along).max())
        return block - transposed_times(basis, along, self.threads)

    async def _orthonormal(self, block: Floats) -> tuple[Floats, Floats]:
        """Q, and on the first node R, where Q R is the block's part outside the basis."""
        basis, factor = self.vectors[: self.size], np.eye(self.block)

        def whiten(sums: Floats) -> list[Floats]:
            nonlocal factor
            along, gram = sums[: self.size], sums[self.size :]
            squares, axes = np.linalg.eigh(gram - along.T @ along)
            largest = gram.max()
            lengths = np.sqrt(np.maximum(squares, 1e-14 * largest))
            factor = (axes * lengths).T @ factor
            # Where the Krylov space has run out, new directions are drawn.
            spent = (squares <= 1e-12 * largest) & (
                np.linalg.norm(factor, axis=1) <= 1e-14 * self.norm
            )
            factor[spent] = 0
            clean = squares[0] > max(1e-3 * largest, np.square(along).sum())
            return [
                along,
                axes / np.where(lengths, lengths, 1),
                spent * 1.0,
                np.array([1.0 * clean]),
            ]

        for _ in range(12):
            sums = np.vstack([times(basis, block, self.threads), block.T @ block])
            along, whitening, spent, clean = await self.gossip.decide(sums, whiten)
            block = (block - transposed_times(basis, along, self.threads)) @ whitening
            if clean[0]:
                return block, factor
            block[:, spent > 0] = self._random(int(spent.sum()))
        raise DivergenceError("the search for eigenvectors broke down; try another seed")

    async def converge(
        self, limits: Limits, zero: float, progress: Progress
    ) -> tuple[Floats, Floats] | None:
        """Some of the leading pairs; None if an eigenvalue may repeat more often than the block can show."""
        gossip, problem = self.gossip, self.problem
        block, _ = await self._orthonormal(await self._first_block(progress))
        n_coupled, unchecked, keep_at = 0, 0.0, progress.n_iter + KEEP_EVERY
        while True:
            self.vectors[self.size : self.size + self.block] = block.T
            self.size += self.block
            n_active, factor = self.size - self.n_locked, np.zeros((1, self.block))
            block = await self._without(await problem.apply(block), n_coupled + self.block)
            if not self.complete:
                block, factor = await self._orthonormal(block)
            work = self.block * (problem.work + 4 * self.size * problem.dimension / gossip.size)
            await gossip.node.pause(work)
            progress.n_iter += 1
            n_coupled, unchecked = self.block, unchecked + work
            full, late = n_active + self.block > self.capacity, progress.n_iter >= limits.max_iter
            # A check is a dense eigenvalue problem, so it waits until it is cheap beside the steps.
            if not (full or late or (n_active > self.k and unchecked > 50 * n_active**3)):
                continue
            assess = functools.partial(self._assess, factor, limits.tol, zero)
            values, rotation, (error, repeats) = await gossip.announce_arrays(assess)
            progress.note(error)
            unchecked, active = 0, self.vectors[self.n_locked : self.size]
            if error <= limits.tol:
                return None if repeats else (values, rotation.T @ active)
            if late:
                raise DivergenceError(
                    f"the eigenvectors did not converge in {limits.max_iter} iterations: the residual "
                    f"is {error:.2g}, and tol {limits.tol:g}. Raise max_iter or tol"
                )
            if full:
                n_coupled = len(values)
                self.vectors[self.n_locked : self.n_locked + n_coupled] = rotation.T @ active
                self.size = self.n_locked + n_coupled
                if gossip.is_first:
                    self.projected[:n_coupled, :n_coupled] = np.diag(values)
            if gossip.may_restart and self._keeps and (full or progress.n_iter >= keep_at):
                keep_at = progress.n_iter + KEEP_EVERY
                await self._keep(active[:n_coupled] if full else rotation.T @ active, progress)

    @property
    def _keeps(self) -> bool:
        return bool(self.problem.pack and not self.n_locked and not self.complete)

    async def _keep(self, ritz_vectors: Floats, progress: Progress) -> None:
        """One block of their mixtures, from which a few iterations bring them all back."""
        assert self.problem.pack
        wanted = ritz_vectors[: max(self.k, self.block)]
        mixing = np.random.default_rng([self.gossip.seed, 15]).normal(
            size=(len(wanted), self.block)
        )
        state = {"block": await self.problem.pack(wanted.T @ mixing), "n_iter": progress.n_iter}
        self.gossip.keep("lanczos", state)
        await self.gossip.compare_paces()

    async def _first_block(self, progress: Progress) -> Floats:
        noise = self._random(self.block)
        kept = await self.gossip.recall("lanczos") if self._keeps else {}
        if not (kept and self.problem.pack and self.problem.unpack):
            return noise
        # Columns may have been lost with a rank.
        if kept["block"].shape != (await self.problem.pack(noise)).shape:
            return noise
        progress.n_iter = max(progress.n_iter, kept["n_iter"])
        block = self.problem.unpack(kept["block"])
        # With noise, in case a direction is wanted that had not yet been found.
        squares = await self.gossip.exact_total(np.square(block).sum(0))
        return block / np.sqrt(squares + 1e-300) + 1e-3 * noise

    def _assess(self, factor: Floats, tol: float, zero: float) -> list[Floats]:
        """The Ritz pairs to accept or to restart from; their error; and whether one repeats too often."""
        size, k, block = self.size - self.n_locked, self.k, self.block
        values, rotation = np.linalg.eigh(self.projected[:size, :size], "U")
        values, rotation, top = values[::-1], rotation[:, ::-1], abs(values).max()
        residuals = np.linalg.norm(factor @ rotation[-block:], axis=0)
        allowed = np.maximum(tol * abs(values), NOISE * top)
        if self.problem.squared and top > zero and values[min(k, size) - 1] < STEEP * top:
            # These are locked, and must be exact enough not to leak into the search for the rest.
            k, allowed[:] = max(1, int((values >= STEEP * top).sum())), NOISE * top
        allowed = np.maximum(allowed[:k], max(zero, 1e-300))
        error = tol * (residuals[:k] / allowed).max() if size >= k else np.inf
        repeats = error <= tol and any(
            values[i] - values[i + block - 1] <= 10 * allowed[i] < values[i] - values[k - 1]
            for i in range(k - block)
        )
        kept = k if error <= tol else self.k + (size - self.k) // 3
        return [values[:kept], rotation[:, :kept], np.array([error, repeats], float)]
