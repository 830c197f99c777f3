"""What ranks settle before any algorithm runs, and the figures that every run reports."""

import dataclasses
import os
import secrets
import time
from typing import Any, TypeVar

import numpy as np

from gossipml.arrays import Floats
from gossipml.data.links import as_links, read_links
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.network.node import Node
from gossipml.rules import record
from gossipml.settings.algorithms import TOPOLOGIES, WALKS, GossipSettings

Settings = TypeVar("Settings", bound=GossipSettings)

PER_RANK = ("random_state", "n_threads")


def seed_from(random_state: Any) -> Any:
    """This process's proposal. The first rank's is taken."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return secrets.randbits(31) if random_state is None else random_state


async def join(node: Node, settings: Settings) -> tuple[Gossip, Settings]:
    """The group, and the settings with the first rank's seed and with any links read."""
    everyone, mine = Gossip(node), record(settings)
    mine["random_state"] = node.memory.get("seed", mine["random_state"])  # if this is a new start
    first = await everyone.announce_json(lambda: mine)
    node.memory["seed"] = first["random_state"]
    for name in mine:
        if name not in PER_RANK and mine[name] != first[name]:
            raise InputError(
                f"{name} is {mine[name]!r} on rank {node.rank} but {first[name]!r} on rank 0"
            )
    if settings.protocol == "allreduce" and (settings.pushes or mine["topology"] != "random"):
        raise InputError(
            f"{'pushes' if settings.pushes else 'topology'} does not apply to the allreduce protocol"
        )
    if settings.protocol in WALKS and settings.pushes:
        raise InputError(f"pushes does not apply to the {settings.protocol} protocol")
    topology = settings.topology
    if mine["topology"] not in TOPOLOGIES:
        (topology,) = await everyone.announce_arrays(
            lambda: [_links(settings.topology, node.n_nodes)]
        )
    settings = dataclasses.replace(settings, random_state=first["random_state"], topology=topology)
    return Gossip(node, settings), settings


def _links(topology: Any, n_nodes: int) -> Floats:
    if isinstance(topology, str | os.PathLike):
        return read_links(os.fspath(topology), n_nodes).astype(float)
    return as_links(topology, n_nodes).astype(float)


async def number_rows(gossip: Gossip, n_rows: int, width: int, name: str) -> tuple[range, int]:
    """Where this rank's own rows stand when all ranks' are put in order; and how many there are."""
    node, shapes = gossip.node, await gossip.gather(n_rows, width)
    if width != shapes[0, 1]:
        raise InputError(
            f"{name} has {width} columns on rank {node.rank} but {shapes[0, 1]:.0f} on rank 0"
        )
    sizes = None
    if gossip.is_first:  # the rows of a rank that has died keep their places
        sizes = np.array(node.memory.get("shard sizes", np.zeros(node.n_nodes)))
        sizes[list(gossip.members)] = shapes[:, 0]
    sizes = node.memory["shard sizes"] = await gossip.announce(sizes)
    first = int(sizes[: node.rank].sum())
    return range(first, first + n_rows), int(sizes.sum())


class Meter:
    """The cost of the computation proper: from after reading until `stop`."""

    def __init__(self, gossip: Gossip) -> None:
        self.gossip = gossip
        start = time.perf_counter(), self._sent(), gossip.node.time_split()
        self._started, self.sent_before, self._split = gossip.node.memory.setdefault("meter", start)

    def _sent(self) -> Floats:
        return np.array([self.gossip.node.messages_sent, self.gossip.node.bytes_sent], float)

    async def per_rank(self, columns: dict[str, Any]) -> dict[str, Any]:
        """A history whose `messages` and `bytes` count from the start, on average over the ranks."""
        sent = np.column_stack([columns["messages"], columns["bytes"]]) - self.sent_before
        messages, n_bytes = (await self.gossip.exact_total(sent) / self.gossip.size).T
        return columns | {"messages": messages, "bytes": n_bytes}

    async def stop(self) -> dict[str, Any]:
        gossip, sent = self.gossip, self._sent() - self.sent_before
        node, memory = gossip.node, gossip.node.memory
        split = np.subtract(node.time_split(), self._split)
        clocks = await node.stop_clock()
        crowded = node.threads > node.cores and not node.is_simulated
        busiest, any_crowded, *latest = (
            await gossip.collect(np.array([split[0], crowded, *clocks.values()]), np.maximum)
        ).tolist()
        messages, n_bytes, computing, communicating, waiting = (
            await gossip.exact_total(np.append(sent, split)) / gossip.size
        ).tolist()
        return (
            {
                "n_ranks": node.n_nodes,
                "seed": gossip.seed,
                "fit_seconds": time.perf_counter() - self._started,
                "messages_per_rank": messages,
                "bytes_per_rank": n_bytes,
                "compute_seconds": computing,
                "communication_seconds": communicating,
                "wait_seconds": max(waiting, 0.0),
                "imbalance": busiest / computing if computing else 1.0,
                "oversubscribed": bool(any_crowded),
                "lost_ranks": node.lost_ranks,
                "resumed": memory.get("resumed", False),
                "n_rebalances": memory.get("moves", 0),
                "recovery_seconds": memory.get("recovery seconds", 0.0),
            }
            | dict(zip(clocks, latest, strict=True))
            | self._missing_rows()
        )

    def _missing_rows(self) -> dict[str, Any]:
        """Of ranks that held their own, each from its first row to beyond its last."""
        node = self.gossip.node
        if not (node.lost_ranks and "shard sizes" in node.memory):
            return {}
        ends = np.append(0, node.memory["shard sizes"].cumsum()).astype(int).tolist()
        return {"missing_rows": [ends[r : r + 2] for r in node.lost_ranks if ends[r] < ends[r + 1]]}
