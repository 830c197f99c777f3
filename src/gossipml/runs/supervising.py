"""What watches over a job from file to file: its checkpoints, and who holds how many rows.

A death, a change of shares and a resumed run all come to the same thing: the job starts again, reads
the rows that are now its own, and recalls the state that its algorithm last kept.
"""

import time
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.data import checkpoints
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.gossip.pace import Paces
from gossipml.network import signals
from gossipml.network.node import Node, Program, Result
from gossipml.rules import record
from gossipml.runs.fingerprint import fingerprint
from gossipml.settings.running import RecoverySettings
from gossipml.shard import Shard, block

FEWEST_ROWS_TO_MOVE = 64  # per node


class _NewShares(BaseException):
    """Unwinds the job on all nodes at the same exchange."""


@dataclass
class Supervisor:
    node: Node
    settings: RecoverySettings
    seed_was_given: bool
    is_first: bool = False
    movable: bool = False  # whether any rank can read any rows
    _loaded: checkpoints.Checkpoint | None = None
    _paces: Paces | None = None
    _busy: float = 0

    async def begin(self) -> None:
        everyone, memory, folder = Gossip(self.node), self.node.memory, self.settings.checkpoint
        self.is_first, self.movable, self._paces = everyone.is_first, False, None
        if self.is_first and folder and "run" not in memory:
            checkpoints.prepare(folder)
            self._loaded = checkpoints.load(folder)
            if self._loaded and not self.seed_was_given:
                memory["seed"] = self._loaded.run["random_state"]
        if self.node.lost_ranks:  # some may not have heard of the last change
            shares = memory.get("shares", np.empty(0)) if self.is_first else None
            memory["shares"] = await everyone.announce(shares)

    async def identify(
        self, gossip: Gossip, run: dict[str, Any], shard: Shard, *per_row: Any
    ) -> None:
        memory = self.node.memory
        if self.settings.checkpoint:
            run["data"] = await fingerprint(gossip, shard, *per_row)
            if self._loaded:
                self._refuse_other_run(self._loaded.run, run)
                memory["state"], memory["resumed"], self._loaded = self._loaded.state, True, None
            # After private rows were lost, it is still the run that was started on all of them.
            known = await gossip.announce_plain(
                {
                    "run": memory.get("run", run),
                    "resumed": memory.get("resumed", False),
                    **memory.get("state", {}),
                }
            )
            memory["run"], memory["resumed"] = known.pop("run"), known.pop("resumed")
            memory["state"] = known
        self._busy = self.node.time_split().computing

    def _refuse_other_run(self, theirs: dict[str, Any], ours: dict[str, Any]) -> None:
        for name in ours:
            if theirs.get(name) != ours[name]:
                what = (
                    "other data"
                    if name == "data"
                    else f"{name} = {theirs.get(name)!r}, not {ours[name]!r}"
                )
                raise InputError(
                    f"the checkpoint in {self.settings.checkpoint} is of a run with {what}; "
                    "name another folder, or remove it"
                )

    def state_changed(self) -> None:
        due = self.node.memory.get("saved at", -np.inf) + self.settings.checkpoint_every
        if time.monotonic() >= due:
            self.save()

    def save(self) -> None:
        memory = self.node.memory
        if self.is_first and self.settings.checkpoint and "run" in memory:
            checkpoints.save(
                self.settings.checkpoint, checkpoints.Checkpoint(memory["run"], memory["state"])
            )
            memory["saved at"] = time.monotonic()

    async def compare_paces(self, gossip: Gossip) -> None:
        if not (
            self.movable and self.settings.balance == "auto" and gossip.settings.protocol == "paced"
        ):
            return
        node, memory = self.node, self.node.memory

        def judge(seconds: Any) -> Any:
            shares, members = _shares(node), list(gossip.members)
            self._paces = self._paces or Paces(
                shares[members], node.shortest_spell, memory.get("moves", 0)
            )
            better = self._paces.better_shares(seconds[:, 0])
            if better is None:
                return np.empty(0)
            shares[members] = better
            return shares

        shares = await gossip.judge([node.time_split().computing - self._busy], judge)
        self._busy = node.time_split().computing
        if len(shares):
            memory["shares"], memory["moves"] = shares, memory.get("moves", 0) + 1
            raise _NewShares


def _shares(node: Node) -> Any:
    shares = node.memory.get("shares", ())
    return np.array(shares) if len(shares) else np.ones(node.n_nodes)


def own_block(gossip: Gossip, n_rows: int) -> range:
    """This rank's rows of a shared input: the live ranks hold blocks in proportion to their shares."""
    node = gossip.node
    if isinstance(node.supervisor, Supervisor):
        node.supervisor.movable = gossip.size > 1 and n_rows >= FEWEST_ROWS_TO_MOVE * gossip.size
    if not len(node.memory.get("shares", ())):
        return block(n_rows, gossip.place, gossip.size)
    ends = np.append(0, _shares(node)[list(gossip.members)].cumsum())
    return range(*(round(n_rows * end / ends[-1]) for end in ends[gossip.place : gossip.place + 2]))


async def resume(gossip: Gossip, command: str, settings: Any, shard: Shard, *per_row: Any) -> None:
    """Once the rows are read: take up this run's checkpoint, if there is one. Another run's is refused."""
    if isinstance(supervisor := gossip.node.supervisor, Supervisor):
        run = {"command": command} | record(settings)
        del run["n_threads"]
        if not run.get("min_iter"):  # which earlier checkpoints lack
            run.pop("min_iter", None)
        for name in run:
            if run[name] == "given":
                run[name] = f"checksum {zlib.crc32(getattr(settings, name).tobytes())}"
        await supervisor.identify(gossip, run, shard, *per_row)


def supervised(
    job: Program[Result], settings: RecoverySettings, seed_was_given: bool
) -> Program[Result]:
    async def program(node: Node) -> Result:
        supervisor = node.supervisor = Supervisor(node, settings, seed_was_given)
        try:
            while True:
                await supervisor.begin()
                try:
                    result = await job(node)
                except _NewShares:
                    continue
                # None is done until the writer is, since it may yet die.
                await Gossip(node).barrier()
                return result
        except BaseException:
            if signals.received:  # now, since a launcher may kill the ranks a second later
                supervisor.save()
            raise

    return program
