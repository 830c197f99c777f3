"""A checksum of all the rows that does not depend on which rank holds which."""

import zlib
from typing import Any

import numpy as np

from gossipml.arrays import Matrix, Rows, is_sparse, part_of, pieces
from gossipml.gossip.group import Gossip
from gossipml.kernels import kernel
from gossipml.shard import Shard


def _bits(values: Rows) -> Rows:
    """As float64, so that the type in which a rank holds a value does not matter; mixed high into low."""
    bits = values.astype(float).view(np.uint64)
    bits ^= bits >> np.uint64(29)
    return bits


def _by_row(rows: Matrix) -> Rows:
    if rows.dtype.kind == "U":
        names, places = np.unique(rows, return_inverse=True)
        return np.array([zlib.crc32(name.encode()) for name in names], np.uint64)[places]
    if rows.ndim == 1:
        return _bits(rows)
    factors = kernel().scrambled(np.arange(rows.shape[1]), 1) | np.uint64(1)
    if is_sparse(rows):
        sums = np.append(
            np.uint64(0), ((_bits(rows.data) + np.uint64(1)) * factors[rows.indices]).cumsum()
        )
        return np.diff(sums[rows.indptr])
    return _bits(rows) @ factors


async def fingerprint(gossip: Gossip, shard: Shard, *per_row: Any) -> int:
    scrambled = kernel().scrambled
    own = sum(
        int(
            scrambled(
                _by_row(part_of(values, part)) + scrambled(shard.numbers_of(part), 2), place
            ).sum()
        )
        for place, values in enumerate([shard.rows, shard.weights, *per_row])
        if values is not None
        for part in pieces(values, 2**20)
    )
    return await gossip.collect_json(own % 2**64, lambda left, right: (left + right) % 2**64)
