"""Reading a rank's rows: into memory if they fit, or else to be streamed from disk."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from gossipml.algorithms.learning.classes import as_labels
from gossipml.arrays import Held, Integers, Matrix, Rows
from gossipml.data import formats
from gossipml.data.table import Table
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.network.memory import spare_bytes
from gossipml.partition import deal
from gossipml.room import Room
from gossipml.runs.reading import Input
from gossipml.shard import Shard, refuse_negative

BUFFER_BYTES = 12 * 2**20  # for each thread's window, and two more for reading ahead and writing
PARSER_BYTES = 2**25
SHARE_FOR_ROWS = 0.75  # the rest is for the labels, bounds or embedding


class Holder:
    def __init__(self, gossip: Gossip, found: Input) -> None:
        self.gossip, self.found, node = gossip, found, gossip.node
        kind = found.data.parts[0].format
        formats.reader(kind)  # its libraries count among what the process already holds
        spare = node.once(
            "spare", lambda: spare_bytes(node.memory_share, found.sources.choice.memory)
        )
        buffers = BUFFER_BYTES * (node.threads + 2) + PARSER_BYTES * (
            kind not in ("hdf", "npy", "vecs")
        )
        n_sharing = len(node.housemates)
        self.room = Room(
            spare / n_sharing, min(buffers / n_sharing, 2 * len(found.rows) * found.data.row_bytes)
        )

    def _rows_in_file(self) -> range | Integers:
        return self._dealt()[self.gossip.place] if self.found.sources.scattered else self.found.rows

    def _column(self, table: Table) -> Iterator[tuple[Rows, range | Integers]]:
        """Piece by piece, with the numbers by which a message should name the rows."""
        numbers, at = self._rows_in_file(), 0
        for block in (
            [self._dealt_rows(table)]
            if self.found.sources.scattered
            else table.blocks(self.found.rows)
        ):
            yield block.reshape(-1), numbers[at : at + len(block)]
            at += len(block)

    def labels(self) -> Held:
        table = self.found.labels
        assert table
        blocks = (as_labels(block, str(table), numbers) for block, numbers in self._column(table))
        like = np.empty(0, str if table.dtype == object else table.dtype)
        return self.room.stack(blocks, len(self._rows_in_file()), like)

    def _weights(self, table: Table) -> Iterator[Rows]:
        for block, numbers in self._column(table):
            refuse_negative(block, str(table), numbers)
            yield block.astype(float)

    async def shard(self, needed: float = 0, streaming: bool = True) -> Shard:
        """`needed` is the memory for what does not grow with the rows."""
        found, weights, n_rows = self.found, None, len(self._rows_in_file())
        self.room.reserve(needed, "its model")
        room = self.room
        if found.sources.scattered or not streaming:
            room.reserve(
                n_rows * found.data.row_bytes, f"its {n_rows:,} rows, which this job cannot stream"
            )
            room = Room()
        rows = self._dealt_rows(found.data) if found.sources.scattered else await self._rows(room)
        if found.weights:
            weights = room.stack(self._weights(found.weights), n_rows, np.empty(0))
        await self.gossip.barrier()  # so that bad input anywhere stops all before the long work
        return Shard(
            rows, self._rows_in_file() if found.sources.scattered else found.numbers, weights, room
        )

    async def _rows(self, room: Room) -> Matrix:
        node, table, rows = self.gossip.node, self.found.data, self.found.rows
        fits = len(rows) * table.row_bytes <= SHARE_FOR_ROWS * max(room.left, 0)
        most_bytes = max(room.left / 2, 2**24)
        if table.sparse:
            return room.stack_sparse(
                table.blocks(rows, most_bytes=most_bytes), table.width, table.dtype
            )
        communicator = None
        if not self.found.sources.private and table.suits_mpio:
            communicator = await ready_for_mpio(self.gossip, table.files[0])
        held: Held = None if fits else table.in_place(rows)
        is_copied, at = held is None, 0
        if held is None:
            held = room.empty((len(rows), table.width), table.dtype, in_memory=fits)
        blocks = table.blocks(rows, held if fits else None, communicator, node.threads, most_bytes)
        with contextlib.closing(blocks):
            for block in blocks:
                if is_copied and not fits:
                    held[at : at + len(block)] = block
                at += len(block)
                await node.pause()
        return held

    def _dealt(self) -> list[Integers]:
        gossip, found, how = self.gossip, self.found, self.found.sources.dealing

        def compute() -> list[Integers]:
            labels = found.labels.rows(found.rows) if found.labels else None
            return deal(
                found.n_rows,
                gossip.size,
                how.partition,
                labels=labels,
                skew=how.skew,
                seed=gossip.seed,
            )

        return gossip.node.once("dealt", compute)

    def _dealt_rows(self, table: Table) -> Matrix:
        """Scattered rows take a pass over the whole file, so nodes in one process share it."""
        gossip = self.gossip

        def compute() -> dict[int, Matrix]:
            ranks, dealt = gossip.node.housemates, self._dealt()
            numbers = [dealt[gossip.members.index(rank)] for rank in ranks]
            ends = np.cumsum([len(each) for each in numbers])
            taken = table.take(np.concatenate(numbers))
            return {
                rank: taken[end - len(each) : end]
                for rank, each, end in zip(ranks, numbers, ends, strict=True)
            }

        return gossip.node.once(f"rows of {table}", compute)[gossip.node.rank]


async def ready_for_mpio(gossip: Gossip, path: str) -> Any:
    """MPI's communicator, if any. A collective open would hang if a rank stayed away or failed."""
    if gossip.node.communicator is None:
        return None
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such file on rank {gossip.node.rank}")
    await gossip.node.allreduce(np.zeros(1))
    return gossip.node.communicator
