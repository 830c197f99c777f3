"""From what scikit-learn's users pass to what node programs take."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.network.node import Network
from gossipml.network.simulator import Simulator
from gossipml.network.world import mpi_world
from gossipml.shard import Shard, block, refuse_negative, refuse_unusable, working_type


def network_for(network: Any) -> Network:
    if network is None:
        return mpi_world() or Simulator(1)
    if isinstance(network, Simulator):
        return network
    if not hasattr(network, "Isend"):
        raise InputError(
            f"network must be None, a Simulator or an MPI communicator, not {network!r}"
        )
    from gossipml.network.mpi import MpiNetwork

    return MpiNetwork(network)


def seed_from(random_state: Any) -> Any:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return random_state


def to_shard(
    estimator: Any,
    X: Any,
    sample_weight: Any = None,
    reset: bool = True,
    min_rows: int = 1,
    threads: int = 1,
) -> Shard:
    rows = validate_data(
        estimator, X, reset=reset, ensure_all_finite=False, ensure_min_samples=min_rows
    )
    rows = np.require(rows, working_type(rows.dtype), ["C", "A", "E"])
    refuse_unusable(rows, "X", threads=threads)
    if sample_weight is None:
        return Shard(rows, range(len(rows)))
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(rows), sample_weight)
    weights = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=float,
        order="C",
        ensure_min_samples=0,
        input_name="sample_weight",
    )
    if weights.shape != (len(rows),):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {len(rows)} rows")
    refuse_negative(weights, "sample_weight")
    return Shard(rows, range(len(rows)), weights)


def share_of(whole: Shard, gossip: Gossip) -> Shard:
    """A simulated node's rows."""
    numbers = block(len(whole.rows), gossip.place, gossip.size)
    part = slice(numbers.start, numbers.stop)
    return Shard(whole.rows[part], numbers, whole.weights_of(part))
