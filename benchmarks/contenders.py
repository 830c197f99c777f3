"""One timed fit by one tool, in a process of its own. `kmeans.py` runs this; it prints JSON.

Only the fit is timed: the rows are in memory, and the tool is imported and warmed up.
"""

import sys

import h5py
import numpy as np
import workloads
from processes import Ranks


def gossipml(rows, start, n_iter, threads=None):
    from gossipml import GossipKMeans

    model = GossipKMeans(len(start), init=start, max_iter=n_iter, tol=0, shift="off")
    return model.set_params(n_threads=threads).fit(rows).cluster_centers_


def scikit_learn(rows, start, n_iter):
    from sklearn.cluster import KMeans

    return (
        KMeans(len(start), init=start, n_init=1, max_iter=n_iter, tol=0).fit(rows).cluster_centers_
    )


def faiss(rows, start, n_iter):
    from faiss import Kmeans

    model = Kmeans(
        rows.shape[1],
        len(start),
        niter=n_iter,
        max_points_per_centroid=len(rows),
        min_points_per_centroid=1,
    )
    model.train(rows, init_centroids=start)
    return model.centroids


def onedal(rows, start, n_iter):
    from daal4py import kmeans

    fit = kmeans(len(start), n_iter, fptype="float", accuracyThreshold=0, assignFlag=False)
    return fit.compute(rows, start).centroids


def superkmeans(rows, start, n_iter):
    """Approximate, and it takes no start."""
    from superkmeans import SuperKMeans

    exhaustive = {"sampling_fraction": 1.0, "hierarchical": False, "early_termination": False}
    model = SuperKMeans(
        len(start), rows.shape[1], iters=n_iter, max_points_per_cluster=len(rows), **exhaustive
    )
    return model.train(rows)


def numpy_allreduce(rows, start, n_iter):
    """What one would write by hand: a blocked product, a sparse sum, one Allreduce."""
    from mpi4py import MPI
    from scipy.sparse import csc_matrix

    centroids, n_clusters = start.copy(), len(start)
    block = max(512, 2**17 // n_clusters)
    labels = np.empty(len(rows), np.int32)
    ones, columns = np.ones(len(rows), np.float32), np.arange(len(rows) + 1, dtype=np.int32)
    for _ in range(n_iter):
        half_norms, transposed = np.square(centroids).sum(1) / 2, np.ascontiguousarray(centroids.T)
        for first in range(0, len(rows), block):
            scores = rows[first : first + block] @ transposed
            scores -= half_norms
            labels[first : first + block] = scores.argmax(1)
        sums = csc_matrix((ones, labels, columns), (n_clusters, len(rows))) @ rows
        totals = np.column_stack([sums, np.bincount(labels, minlength=n_clusters)])
        MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, totals)
        filled = totals[:, -1] > 0
        centroids[filled] = totals[filled, :-1] / totals[filled, -1:]
    return centroids


def gossipml_defaults(rows, start, seed):
    from gossipml import GossipKMeans

    return GossipKMeans(len(start), random_state=seed).fit(rows).cluster_centers_


def scikit_learn_defaults(rows, start, seed):
    from sklearn.cluster import KMeans

    return KMeans(len(start), random_state=seed).fit(rows).cluster_centers_


def predictor(tool, rows, start):
    """A call that labels the rows by these centroids; for faiss, its flat search."""
    if tool == "faiss":
        from faiss import IndexFlatL2

        index = IndexFlatL2(rows.shape[1])
        index.add(start.astype(np.float32))
        return lambda: index.search(rows, 1)
    if tool == "scikit-learn":
        from sklearn.cluster import KMeans
    else:
        from gossipml import GossipKMeans as KMeans
    model = KMeans(1, max_iter=1).fit(rows[:9])
    model.cluster_centers_ = start.astype(model.cluster_centers_.dtype)
    return lambda: model.predict(rows)


# The function, and whether it runs as one rank per core rather than one threaded process.
TOOLS = {
    "gossipml": (gossipml, True),
    "gossipml-threads": (gossipml, False),
    "gossipml-1-core": (lambda *arguments: gossipml(*arguments, threads=1), False),
    "scikit-learn": (scikit_learn, False),
    "faiss": (faiss, False),
    "oneDAL": (onedal, False),
    "SuperKMeans": (superkmeans, False),
    "numpy+Allreduce": (numpy_allreduce, True),
    "gossipml-defaults": (gossipml_defaults, True),
    "scikit-learn-defaults": (scikit_learn_defaults, False),
}


def main(tool, workload, argument, folder):
    (fit, _), ranks = TOOLS[tool], Ranks()
    with h5py.File(workloads.path_of(workload)) as file:
        start, rows = workloads.start_for(workload, file["X"]), ranks.share(file["X"])
    fit(rows[: 8 * len(start)], start, 2)
    centroids, seconds = ranks.timed(lambda: fit(rows, start, int(argument)))
    if ranks.rank == 0:
        np.save(f"{folder}/{tool}.npy", centroids)
    ranks.report(seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
