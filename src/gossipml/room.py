"""The memory that a node has for what grows with its rows. What exceeds it goes to disk."""

import math
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from gossipml.arrays import Held, Matrix, Rows, pieces
from gossipml.disk import DiskCsr, ScratchArray, in_words
from gossipml.errors import InputError


class Room:
    def __init__(self, n_bytes: float = math.inf, buffers: float = 0) -> None:
        """`buffers` are the bytes to leave for windows on files, which the system can take back."""
        self.left, self._unreserved, self._total = n_bytes - buffers, n_bytes, n_bytes

    def reserve(self, n_bytes: float, what: str) -> None:
        """For what must be in memory."""
        self.left, self._unreserved = self.left - n_bytes, self._unreserved - n_bytes
        if self._unreserved < 0:
            raise InputError(
                f"a rank would need {in_words(self._total - self._unreserved)} of memory for {what}, beside "
                f"Python's own, and has {in_words(max(self._total, 0))}. Give each rank more "
                "(--memory, SLURM's "
                "--mem, fewer ranks on a machine), or make the job smaller"
            )

    def _charge(self, values: Rows) -> Rows:
        if self.left < math.inf:
            self.left -= values.nbytes
            weakref.finalize(values, self._release, values.nbytes)
        return values

    def _release(self, n_bytes: int) -> None:
        self.left += n_bytes

    def empty(
        self, shape: int | tuple[int, ...], dtype: Any = float, in_memory: bool = True
    ) -> Held:
        shape = (shape,) if isinstance(shape, int) else shape
        if not in_memory or math.prod(shape) * np.dtype(dtype).itemsize > max(self.left, 0):
            return ScratchArray(shape, dtype)
        return self._charge(np.empty(shape, dtype))

    def full(self, n_rows: int, value: Any, dtype: Any = float) -> Held:
        values = self.empty(n_rows, dtype)
        for part in pieces(values):
            values[part] = value
        return values

    def stack(self, blocks: Iterable[Rows], n_rows: int, like: Rows) -> Held:
        """The blocks one after another, in a type that holds them all. Without any, it is `like`."""
        held, at = like[:0], 0
        for block in blocks:
            if (
                not at
                and len(block) == n_rows
                and block.flags.owndata
                and block.nbytes <= self.left
            ):
                held, at = self._charge(block), n_rows
                continue
            kind = np.result_type(held.dtype, block.dtype) if at else block.dtype
            if not at or kind != held.dtype:
                earlier, held = held, self.empty((n_rows, *block.shape[1:]), kind)
                for part in pieces(earlier) if at else ():
                    if part.start < at:
                        held[part] = earlier[part]
            held[at : at + len(block)] = block
            at += len(block)
        return held

    def stack_sparse(self, blocks: Iterable[Matrix], width: int, dtype: Any) -> Matrix:
        from scipy.sparse import csr_array, vstack

        kept: list[Matrix] = []
        n_bytes, on_disk = 0, None
        for block in blocks:
            kept.append(block)
            n_bytes += block.data.nbytes + block.indices.nbytes + block.indptr.nbytes
            if 2 * n_bytes > self.left:  # joining them takes a copy
                on_disk = on_disk or DiskCsr(width, dtype)
                while kept:
                    on_disk.append(kept.pop(0))
        if on_disk:
            return on_disk
        rows = (
            kept[0]
            if len(kept) == 1
            else vstack(kept or [csr_array((0, width), dtype=dtype)], "csr")
        )
        for values in rows.data, rows.indices, rows.indptr:
            self._charge(values)
        return rows


UNLIMITED = Room()
