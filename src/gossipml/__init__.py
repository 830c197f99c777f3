"""Decentralized machine learning on MPI, by gossip."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gossipml.errors import InputError as InputError
    from gossipml.estimators.classifier import GossipClassifier as GossipClassifier
    from gossipml.estimators.functions import aggregate as aggregate
    from gossipml.estimators.functions import run as run
    from gossipml.estimators.kmeans import GossipKMeans as GossipKMeans
    from gossipml.estimators.stored import load as load
    from gossipml.network.simulator import Simulator as Simulator
    from gossipml.partition import deal as deal

__version__ = "0.1.0"

# Imported on first use: a thousand ranks should not each load scikit-learn from one file system.
_HOMES = {
    "GossipClassifier": "estimators.classifier",
    "GossipKMeans": "estimators.kmeans",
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
