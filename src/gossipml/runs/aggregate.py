"""The minimum, maximum, sum or mean of each column, over all nodes' rows."""

import time
from typing import Any

import numpy as np

from gossipml.arrays import Floats, Matrix, as_dense, is_sparse, part_of, pieces
from gossipml.data import results
from gossipml.errors import InputError
from gossipml.gossip import aggregates
from gossipml.gossip.group import Gossip
from gossipml.network.node import Node
from gossipml.rules import record
from gossipml.runs import reading, start
from gossipml.runs.holding import Holder
from gossipml.settings.algorithms import AGGREGATES, GossipSettings
from gossipml.shard import Shard


def _sums(rows: Matrix, weights: Floats | None) -> Floats:
    if is_sparse(rows):
        return (np.ones(rows.shape[0]) if weights is None else weights) @ rows
    return (rows if weights is None else rows * weights[:, None]).sum(0, dtype=float)


async def of_columns(gossip: Gossip, shard: Shard, what: str) -> Floats:
    """Weights scale the rows of a sum or mean; a row of weight 0 is no minimum or maximum."""
    if what not in AGGREGATES:
        raise InputError(f"the aggregate must be one of {', '.join(AGGREGATES)}, not {what!r}")
    weight = (
        shard.n_rows
        if shard.weights is None
        else sum(shard.weights[part].sum() for part in pieces(shard.weights))
    )
    if what != "sum" and not (await aggregates.maximum(gossip, weight)):
        raise InputError(f"there is no row with weight to take the {what} of")
    width = shard.rows.shape[1]
    local = np.zeros(width) if what in ("sum", "mean") else np.full(width, np.inf)
    sign = -1 if what == "max" else 1
    for part in pieces(shard.rows):
        rows, weights = part_of(shard.rows, part), shard.weights_of(part)
        if what in ("sum", "mean"):
            local += _sums(rows, weights)
        elif (rows := rows if weights is None else rows[weights > 0]).shape[0]:
            extremes = as_dense(rows.max(0) if sign < 0 else rows.min(0))
            local = np.minimum(local, sign * extremes.astype(float).ravel())
        await gossip.node.pause(rows.size)
    if what == "sum":
        return await aggregates.total(gossip, local)
    if what == "mean":
        return await aggregates.mean(gossip, local / (weight or 1), weight)
    return sign * await aggregates.minimum(gossip, local)


async def aggregate_files(
    node: Node, settings: GossipSettings, what: str, sources: reading.Sources, output: str | None
) -> dict[str, Any]:
    started = time.perf_counter()
    gossip, settings = await start.join(node, settings)
    found = await reading.find_input(gossip, sources)
    if output and gossip.is_first:
        results.refuse_as_output(output, found.files)
    shard = await Holder(gossip, found).shard()
    read_seconds, meter = time.perf_counter() - started, start.Meter(gossip)
    own = await of_columns(gossip, shard, what)
    summary = await meter.stop()
    values = await gossip.announce(own if gossip.is_first else None)
    if np.isnan(values).any():
        raise InputError("no weight reached the first node: use more pushes")
    summary |= found.notes | {
        "aggregate": what,
        "n_rows": int((await gossip.exact_total(np.array([shard.n_rows], float)))[0]),
        "n_iter": 1,
        "stop_reason": "done",
        "read_seconds": read_seconds,
        "disagreement": float(
            (await gossip.collect(np.nan_to_num(abs(own - values)), np.maximum)).max()
        ),
    }
    if output and gossip.is_first:
        results.save(
            output, results.Contents("aggregate", record(settings), summary, {"values": values})
        )
    return summary | {"values": values.tolist()}
