"""From what scikit-learn's users pass to what node programs take."""

import functools
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from gossipml.arrays import Integers, Rows, is_sparse
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.network.node import Network
from gossipml.network.simulator import Simulator
from gossipml.network.world import mpi_world
from gossipml.partition import deal
from gossipml.runs.start import number_rows
from gossipml.shard import (
    Shard,
    as_csr,
    block,
    lost_values,
    refuse_negative,
    refuse_unusable,
    working_type,
)


def network_for(network: Any) -> Network:
    if network is None:
        return mpi_world() or Simulator()
    if isinstance(network, Simulator):
        return network
    if not hasattr(network, "Isend"):
        raise InputError(
            f"network must be None, a Simulator or an MPI communicator, not {network!r}"
        )
    from gossipml.network.mpi import MpiNetwork

    return MpiNetwork(network)


def to_shard(
    estimator: Any,
    X: Any,
    sample_weight: Any = None,
    reset: bool = True,
    min_rows: int = 1,
    threads: int = 1,
    sparse: bool = False,
) -> Shard:
    demands = {
        "ensure_all_finite": False,
        "ensure_min_samples": min_rows,
        "accept_sparse": sparse and "csr",
    }
    rows = (
        check_array(X, **demands)
        if estimator is None
        else validate_data(estimator, X, reset=reset, **demands)
    )
    if is_sparse(rows):
        rows = as_csr(rows)
    else:
        rows = np.require(rows, working_type(rows.dtype), requirements=["C", "A", "E"])
    refuse_unusable(rows, "X", threads=threads)
    n_rows = rows.shape[0]
    if sample_weight is None:
        return Shard(rows, range(n_rows))
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=float,
        order="C",
        ensure_min_samples=0,
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows")
    refuse_negative(weights, "sample_weight", range(n_rows))
    return Shard(rows, range(n_rows), weights)


class GivenRows:
    """What was passed to `fit`: all the rows for a simulator, this rank's on MPI."""

    def __init__(
        self,
        network: Network,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        sparse: bool = False,
    ) -> None:
        self._convert = functools.partial(to_shard, estimator, X, sample_weight, sparse=sparse)
        self._network, self._y = network, y
        self._whole: Shard | None = None
        self._dealt: list[Integers] = []

    async def shard_of(self, gossip: Gossip) -> Shard:
        """The rows are checked as part of the run, so that a fault on one rank is raised on all."""
        node, network = gossip.node, self._network
        if not isinstance(network, Simulator):
            shard = self._convert(min_rows=0, threads=node.threads)
            n_rows, width = shard.rows.shape
            shard.numbers, _ = await number_rows(gossip, n_rows, width, "X")
            return shard
        whole = self._whole = self._whole or self._convert(threads=node.threads)
        if network.partition == "contiguous":
            rows = block(len(whole.numbers), node.rank, node.n_nodes)
            part = slice(rows.start, rows.stop)
            return Shard(
                whole.rows if node.n_nodes == 1 else whole.rows[part], rows, whole.weights_of(part)
            )
        self._dealt = self._dealt or deal(
            len(whole.numbers),
            node.n_nodes,
            network.partition,
            labels=self._y,
            skew=network.skew,
            seed=gossip.seed,
        )
        numbers = self._dealt[node.rank]
        return Shard(
            whole.rows[numbers], numbers, None if whole.weights is None else whole.weights[numbers]
        )

    def part_of(self, values: Rows, shard: Shard) -> Rows:
        """Of one value for each row passed, those of a node's rows."""
        return values if self._whole is None else values[_index(shard.numbers)]

    def in_row_order(self, parts: list[tuple[Rows, range | Integers]]) -> Rows:
        """An entry for each row passed, from the nodes' entries and their row numbers."""
        if self._whole is None or len(parts[0][0]) == len(self._whole.numbers):
            return parts[0][0]
        whole = lost_values(len(self._whole.numbers), parts[0][0])
        for values, numbers in parts:
            whole[_index(numbers)] = values
        return whole


def _index(numbers: range | Integers) -> slice | Integers:
    return slice(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers
