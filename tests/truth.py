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


def classes(n_rows=900, width=6, n_classes=3, seed=0, apart=1.0):
    """Overlapping Gaussian classes, in columns of very different units and offsets; and their labels."""
    layout, rng = np.random.default_rng(n_classes), np.random.default_rng(seed)
    labels = rng.integers(n_classes, size=n_rows)
    rows = rng.normal(layout.normal(0, apart, (n_classes, width))[labels])
    return (rows + layout.normal(0, 50, width)) * 10 ** layout.uniform(-3, 3, width), labels


def write_sparse(path, matrix, name="X", **datasets):
    """As AnnData does."""
    write(path, **datasets)
    with h5py.File(path, "r+") as file:
        group = file.create_group(name)
        group.update({part: getattr(matrix, part) for part in ("data", "indices", "indptr")})
        group.attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape})


def with_spectrum(values, n_rows, width, seed=0):
    """A matrix with these singular values."""
    rng = np.random.default_rng(seed)
    left, right = (
        np.linalg.qr(rng.normal(size=(size, len(values))))[0] for size in (n_rows, width)
    )
    return left * values @ right.T


def angles(found, true):
    """Between each pair of unit rows, whatever their signs."""
    return np.minimum(*(np.linalg.norm(found + sign * true, axis=1) for sign in (1, -1)))


def communities(sizes, inside=0.5, between=0.02, seed=0):
    """A random graph's adjacency matrix, and each vertex's community."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    chances = np.where(labels[:, None] == labels, inside, between)
    upper = np.triu(np.random.default_rng(seed).random(chances.shape) < chances, 1)
    return (upper + upper.T) * 1.0, labels


def ratings(n_users=150, n_items=60, seed=0):
    """Users, items and ratings of rank 2 with biases and a noise of 0.1; half the pairs, shuffled."""
    rng = np.random.default_rng(seed)
    full = 3 + rng.normal(size=(n_users, 2)) @ rng.normal(0, 0.5, (2, n_items))
    full += rng.normal(0, 0.5, (n_users, 1)) + rng.normal(0, 0.5, n_items)
    users, items = np.divmod(rng.permutation(full.size)[: full.size // 2], n_items)
    return users, items, rng.normal(full[users, items], 0.1)


def timeless(summary):
    """Without what depends on the machine or on the moment."""
    varying = "_seconds", "imbalance", "oversubscribed", "platform"
    return {name: value for name, value in summary.items() if not name.endswith(varying)}
