"""What ranks settle before any algorithm runs, and the figures that every run reports."""

import dataclasses
import secrets
from typing import Any, TypeVar

import numpy as np

from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.network.node import Node
from gossipml.settings import GossipSettings, record

Settings = TypeVar("Settings", bound=GossipSettings)

PER_RANK = ("random_state", "n_threads")


async def agree_on_settings(node: Node, settings: Settings) -> Settings:
    """The settings with the first rank's seed, drawn if there is none. The rest must be equal."""
    mine = record(settings)
    if mine["random_state"] is None:
        mine["random_state"] = secrets.randbits(31)
    first = await Gossip(node).announce_json(lambda: mine)
    for name in mine:
        if name not in PER_RANK and mine[name] != first[name]:
            raise InputError(
                f"{name} is {mine[name]!r} on rank {node.rank} but {first[name]!r} on rank 0"
            )
    if settings.pushes and settings.protocol == "allreduce":
        raise InputError("pushes does not apply to the allreduce protocol")
    return dataclasses.replace(settings, random_state=first["random_state"])


async def number_rows(gossip: Gossip, n_rows: int, width: int, name: str) -> tuple[range, int]:
    """Where this rank's own rows stand when all ranks' are put in order; and how many there are."""
    shapes = await gossip.gather(n_rows, width)
    if width != shapes[0, 1]:
        raise InputError(
            f"{name} has {width} columns on rank {gossip.node.rank} but {shapes[0, 1]:.0f} on rank 0"
        )
    first = int(shapes[: gossip.place, 0].sum())
    return range(first, first + n_rows), int(shapes[:, 0].sum())


def traffic(node: Node) -> np.typing.NDArray[np.float64]:
    return np.array([node.messages_sent, node.bytes_sent], float)


async def mean_traffic(gossip: Gossip, before: Any) -> dict[str, Any]:
    messages, n_bytes = await gossip.exact_total(traffic(gossip.node) - before) / gossip.size
    return {
        "messages_per_rank": float(messages),
        "bytes_per_rank": float(n_bytes),
        "lost_ranks": [],
    }
