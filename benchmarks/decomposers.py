"""One timed decomposition by one tool. `decomposition.py` runs this; it prints JSON.

Each gives the singular values, the components and the embedding of the rows.
"""

import sys

import numpy as np
import workloads
from processes import Ranks
from scipy.sparse.linalg import svds
from sklearn.decomposition import PCA

from gossipml import GossipPCA, GossipSVD


def gossipml(rows, k, centred):
    return (GossipPCA if centred else GossipSVD)(k, random_state=0).fit(rows).singular_values_


def gram(rows, k, centred):
    """In the rows' own precision. For PCA this is scikit-learn's fastest solver."""
    if centred:
        model = PCA(k, svd_solver="covariance_eigh")
        model.fit_transform(rows)
        return model.singular_values_
    squares, vectors = np.linalg.eigh((rows.T @ rows).astype(float))
    rows @ vectors[:, -k:].astype(rows.dtype)
    return np.sqrt(squares[: -k - 1 : -1])


def arpack(rows, k, centred):
    if centred:
        return PCA(k, svd_solver="arpack", random_state=0).fit(rows).singular_values_
    return np.sort(svds(rows, k, tol=1e-3, random_state=0)[1])[::-1]  # svds squares its tol


def main(tool, workload, k, command):
    ranks, decompose = Ranks(), {"Gram": gram, "ARPACK": arpack}.get(tool, gossipml)
    rows, centred = ranks.share(workloads.matrix(workload)), command == "pca"
    decompose(rows[:500, :200], 4, centred)
    values, seconds = ranks.timed(lambda: decompose(rows, int(k), centred))
    ranks.report(seconds=seconds, values=values.tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
