"""The other estimators on small and large inputs, beside scikit-learn.

One process, on all cores; the least of the repeats, taking turns.
"""

import functools
import warnings

import numpy as np
import workloads
from grid import data_for
from processes import Ranks
from scipy.spatial.distance import cdist
from sklearn.cluster import SpectralClustering
from sklearn.decomposition import PCA, KernelPCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.neighbors import kneighbors_graph
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from tables import header, row, run_parts

import gossipml

EPOCHS = 5


def rows_of(n_rows, width, dtype):
    return data_for(n_rows, width, 10, "embedding", dtype)[0]


def pca(n_rows, width, dtype, k):
    """scikit-learn's exact solvers; its randomized one is approximate."""
    solvers = ["covariance_eigh", "arpack"]
    peers = [PCA(k, svd_solver=solver) for solver in solvers]
    return gossipml.GossipPCA(k), peers, [rows_of(n_rows, width, dtype)], "transform"


def lsi(n_documents, k):
    peer = make_pipeline(TfidfVectorizer(), TruncatedSVD(k, algorithm="arpack", tol=1e-6))
    return gossipml.GossipLSI(k), [peer], [workloads.foldoc()[0][:n_documents]], "transform"


class ClassicalScaling(KernelPCA):
    def fit(self, distances):
        return super().fit(-0.5 * np.square(distances))


def mds(n_points):
    points = rows_of(n_points, 20, "float64")
    peer = ClassicalScaling(2, kernel="precomputed", eigen_solver="arpack")
    return gossipml.GossipMDS(2), [peer], [cdist(points, points)], None


def spectral(n_vertices, k):
    graph = kneighbors_graph(rows_of(n_vertices, 8, "float64"), 10)
    solvers = ["lobpcg", "arpack"][: 1 + (n_vertices < 5000)]  # the second factorizes the graph
    peers = [SpectralClustering(k, affinity="precomputed", eigen_solver=each) for each in solvers]
    return gossipml.GossipSpectralClustering(k), peers, [graph + graph.T], None


def classifier(model, n_rows, width, dtype, n_classes):
    rows = rows_of(n_rows, width, dtype)
    labels = (rows @ np.random.default_rng(0).normal(size=(width, n_classes))).argmax(1)
    peer = (
        MLPClassifier(solver="sgd", max_iter=EPOCHS)
        if model == "mlp"
        else SGDClassifier("log_loss", max_iter=EPOCHS, tol=None, n_jobs=-1)
    )
    return gossipml.GossipClassifier(model, epochs=EPOCHS), [peer], [rows, labels], "predict"


CASES = {
    "PCA, 1000 × 20, k = 2": (pca, 1000, 20, "float64", 2),
    "PCA, 10M × 4, k = 2": (pca, 10_000_000, 4, "float32", 2),
    "PCA, 1M × 50, k = 5": (pca, 1_000_000, 50, "float64", 5),
    "PCA, 300k × 256 uint8, k = 16": (pca, 300_000, 256, "uint8", 16),
    "PCA, 20k × 1536, k = 50": (pca, 20_000, 1536, "float32", 50),
    "LSI, 1000 texts, k = 10": (lsi, 1000, 10),
    "LSI, 12k texts, k = 100": (lsi, None, 100),
    "MDS, 1000 points": (mds, 1000),
    "MDS, 6000 points": (mds, 6000),
    "spectral, 1000 vertices, k = 5": (spectral, 1000, 5),
    "spectral, 50k vertices, k = 20": (spectral, 50_000, 20),
    "logistic, 1000 × 20, 2 classes": (classifier, "logistic", 1000, 20, "float64", 2),
    "logistic, 2M × 8, 2 classes": (classifier, "logistic", 2_000_000, 8, "float64", 2),
    "logistic, 20k × 1536, 10 classes": (classifier, "logistic", 20_000, 1536, "float32", 10),
    "mlp, 200k × 50, 5 classes": (classifier, "mlp", 200_000, 50, "float32", 5),
}


def race(calls, repeats):
    """The cells for the fastest peer's seconds and the lead. Ours is the first call."""
    ours, *theirs = np.min([[Ranks().timed(call)[1] for call in calls] for _ in range(repeats)], 0)
    return f"{min(theirs):.3g}", f"{min(theirs) / ours:.1f}×"


def speed(flags):
    warnings.simplefilter("ignore")
    header("Seconds, and gossipml's leads", "Case", "Peer's fit", "Lead", "Applying it", "Lead")
    for title, (case, *sizes) in CASES.items():
        if flags.only in title:
            ours, peers, given, method = case(*sizes)
            models = [ours, *peers]
            # Ours gives the embedding as it fits.
            fit = "fit_transform" if method == "transform" else "fit"
            fits = race(
                [functools.partial(getattr(each, fit), *given) for each in models], flags.repeats
            )
            uses = [functools.partial(getattr(each, method), given[0]) for each in models if method]
            row(title, *fits, *(race(uses, flags.repeats) if uses else ("", "")))


if __name__ == "__main__":
    run_parts(
        __doc__,
        [speed],
        lambda parser: parser.add_argument("--only", default="", help="part of a title"),
    )
