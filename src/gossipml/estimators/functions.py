"""Gossip as a building block: aggregates of columns, and node programs of the user's own."""

from collections.abc import Callable, Coroutine
from typing import Any

from gossipml.arrays import Floats
from gossipml.estimators.inputs import GivenRows, network_for
from gossipml.gossip.group import Gossip
from gossipml.network.node import Node, Result
from gossipml.rules import gather
from gossipml.runs.aggregate import of_columns
from gossipml.runs.start import join, seed_from
from gossipml.settings.algorithms import GossipSettings


def run(
    program: Callable[[Gossip], Coroutine[Any, Any, Result]], network: Any = None, **settings: Any
) -> list[Result]:
    """Run `async def program(gossip)` on every node, and list the results of those in this process.

    `network` is as for the estimators. `settings` are `protocol`, `topology`, `pushes`,
    `random_state` and `n_threads`.
    """
    given = GossipSettings(**settings)
    seed = seed_from(given.random_state)

    async def on_node(node: Node) -> Result:
        gossip, _ = await join(node, gather(GossipSettings, given, random_state=seed))
        return await program(gossip)

    return network_for(network).run(on_node, given.n_threads, seed)


def aggregate(
    what: str,
    X: Any,
    *,
    y: Any = None,
    sample_weight: Any = None,
    network: Any = None,
    **settings: Any,
) -> Floats:
    """The "min", "max", "sum" or "mean" of each column of X, over all ranks' rows.

    `y` serves only a simulator that partitions by label.
    """
    rows = GivenRows(network_for(network), None, X, y, sample_weight, sparse=True)

    async def program(gossip: Gossip) -> Floats:
        return await of_columns(gossip, await rows.shard_of(gossip), what)

    return run(program, network, **settings)[0]
