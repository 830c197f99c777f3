"""Decentralized machine learning on MPI, by gossip."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gossipml.errors import InputError as InputError
    from gossipml.estimators.classifier import GossipClassifier as GossipClassifier
    from gossipml.estimators.decomposition import GossipLSI as GossipLSI
    from gossipml.estimators.decomposition import GossipPCA as GossipPCA
    from gossipml.estimators.decomposition import GossipSVD as GossipSVD
    from gossipml.estimators.factorization import GossipFactorization as GossipFactorization
    from gossipml.estimators.functions import aggregate as aggregate
    from gossipml.estimators.functions import run as run
    from gossipml.estimators.kmeans import GossipKMeans as GossipKMeans
    from gossipml.estimators.pairwise import GossipMDS as GossipMDS
    from gossipml.estimators.pairwise import GossipSpectralClustering as GossipSpectralClustering
    from gossipml.estimators.stored import load as load
    from gossipml.network.simulator import Simulator as Simulator
    from gossipml.partition import deal as deal

__version__ = "0.3.0"

# Imported on first use: a thousand ranks should not each load scikit-learn from one file system.
_HOMES = {
    "GossipClassifier": "estimators.classifier",
    "GossipKMeans": "estimators.kmeans",
    "GossipSVD": "estimators.decomposition",
    "GossipPCA": "estimators.decomposition",
    "GossipLSI": "estimators.decomposition",
    "GossipFactorization": "estimators.factorization",
    "GossipMDS": "estimators.pairwise",
    "GossipSpectralClustering": "estimators.pairwise",
    "InputError": "errors",
    "Simulator": "network.simulator",
    "aggregate": "estimators.functions",
    "deal": "partition",
    "run": "estimators.functions",
    "load": "estimators.stored",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gossipml' has no attribute {name!r}")
    return getattr(importlib.import_module(f"gossipml.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
