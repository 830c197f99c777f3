"""What all the estimators share: a network to run on, and a result file to live in."""

import copy
import os
import warnings
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gossipml.data import results
from gossipml.estimators.inputs import network_for
from gossipml.gossip.group import Gossip
from gossipml.network.cores import threads_per_rank
from gossipml.network.node import Node, Result
from gossipml.network.world import in_mpi_job
from gossipml.rules import gather
from gossipml.runs import start
from gossipml.settings.algorithms import GossipSettings


@dataclass(eq=False, repr=False)
class GossipEstimator(GossipSettings, BaseEstimator):
    network: Any = field(default=None, kw_only=True)

    def _run(
        self,
        kind: type[start.Settings],
        program: Callable[[Gossip, start.Settings], Coroutine[Any, Any, Result]],
        join: Any = start.join,
    ) -> list[Result]:
        seed = start.seed_from(self.random_state)

        async def on_node(node: Node) -> Result:
            self._threads_of_rank = node.threads
            return await program(*await join(node, gather(kind, self, random_state=seed)))

        return network_for(self.network).run(on_node, self.n_threads, seed)

    def _restore(self, contents: results.Contents) -> None:
        """Set the fitted attributes."""
        self._contents = contents
        self.history_ = contents.datasets["history"]
        self.summary_ = contents.summary
        self.n_iter_ = contents.summary["n_iter"]
        self.stop_reason_ = contents.summary["stop_reason"]

    def _warn_of_lost_rows(self, consequence: str) -> None:
        if lost := self.summary_["lost_ranks"]:
            warnings.warn(f"the rows of nodes {lost} were lost; {consequence}", stacklevel=3)

    def _local_threads(self) -> int:
        # Ranks may share cores, and a local call cannot ask them.
        share = getattr(self, "_threads_of_rank", 1) if in_mpi_job() else threads_per_rank()
        return self.n_threads or share

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a result file. This is local: call it on one rank."""
        check_is_fitted(self)
        results.save(os.fspath(path), self._contents)

    def __sklearn_clone__(self) -> Self:
        # A communicator cannot be copied, so the clone shares it.
        parameters = self.get_params(deep=False)
        return type(self)(network=parameters.pop("network"), **copy.deepcopy(parameters))
