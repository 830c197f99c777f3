"""K-means on blobs that each rank makes for itself."""

import time
from typing import Any

import numpy as np

from gossipml.network.node import Node
from gossipml.runs.kmeans import fit, join
from gossipml.settings.algorithms import GossipSettings, KMeansSettings
from gossipml.shard import Shard, block

N_BLOBS = 40
BLOB_ROWS = 5000
WIDTH = 16


async def cluster_blobs(node: Node, how: GossipSettings) -> dict[str, Any]:
    started = time.perf_counter()
    gossip, settings = await join(node, KMeansSettings(n_clusters=N_BLOBS, **vars(how)))
    centres = np.random.default_rng(0).normal(0, 2, (N_BLOBS, WIDTH))
    numbers = block(N_BLOBS * BLOB_ROWS, gossip.place, gossip.size)
    first, last = numbers.start // BLOB_ROWS, (numbers.stop - 1) // BLOB_ROWS
    blobs = [
        np.random.default_rng([1, blob]).normal(centres[blob], 1, (BLOB_ROWS, WIDTH))
        for blob in range(first, last + 1)
    ]
    rows = np.concatenate(blobs)[numbers.start % BLOB_ROWS :][: len(numbers)].astype(np.float32)
    read_seconds = time.perf_counter() - started
    fitted = await fit(gossip, Shard(rows, numbers), settings)
    misses = np.linalg.norm(centres[:, None] - fitted.clustering.centroids, axis=2).min(1)
    found = int((misses < 0.2).sum())  # a blob's mean lies about 0.06 from its centre
    return fitted.contents.summary | {"read_seconds": read_seconds, "blobs_found": found}
