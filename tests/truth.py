"""Test data, and central computations to compare with. Nothing here uses gossipml."""

import h5py
import numpy as np


def blobs(n_rows=600, width=5, n_blobs=6, seed=0, spread=3.0):
    """Sorted by blob, so that contiguous shards are as skewed as can be."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, spread, (n_blobs, width))
    return centres[np.sort(rng.integers(n_blobs, size=n_rows))] + rng.normal(size=(n_rows, width))


def some_rows(rows, count, seed=1):
    return rows[np.random.default_rng(seed).choice(len(rows), count, replace=False)].astype(float)


def squared_distances(rows, centroids):
    return np.stack([np.square(rows - np.asarray(c, float)).sum(1) for c in centroids], axis=1)


def nearest(rows, centroids):
    return squared_distances(rows, centroids).argmin(1)


def sse(rows, centroids, weights=1):
    return (squared_distances(rows, centroids).min(1) * weights).sum()


def lloyd_step(rows, centroids):
    labels = nearest(rows, centroids)
    return np.array(
        [rows[labels == k].mean(0) if k in labels else c for k, c in enumerate(centroids)]
    )


def write(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return str(path)


def read(path, name):
    with h5py.File(path) as file:
        return file[name][()]
