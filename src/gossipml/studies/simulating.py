"""What the papers' studies share: how one is asked for, and running a job on simulated nodes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from gossipml.gossip.group import Gossip
from gossipml.network.node import Node, Result
from gossipml.network.simulator import Simulator
from gossipml.runs import start
from gossipml.settings.studies import StudySettings

Findings = tuple[list[str], list[dict[str, Any]]]  # the files written, and the rows of the table


@dataclass(frozen=True)
class Request:
    settings: StudySettings
    data: str | None
    labels: str | None
    folder: str
    log: Callable[[str], None]


def simulate(
    n_nodes: int,
    settings: start.Settings,
    fit: Callable[[Gossip, start.Settings], Awaitable[Result]],
    join: Any = start.join,
) -> list[Result]:
    async def program(node: Node) -> Result:
        return await fit(*await join(node, settings))

    return Simulator(n_nodes=n_nodes).run(program)
