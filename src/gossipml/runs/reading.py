"""Finding and reading the input, as the ranks do it together."""

import contextlib
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gossipml.arrays import Integers, Matrix, Rows
from gossipml.data.table import RANK_FIELD, Table, for_rank, text_paths
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.partition import deal
from gossipml.runs.start import number_rows
from gossipml.runs.supervising import own_block
from gossipml.settings import PartitionSettings
from gossipml.shard import Shard, refuse_negative


@dataclass(frozen=True)
class Sources:
    """The input as the user names it."""

    data: str
    weights: str | None = None
    labels: str | None = None
    dealing: PartitionSettings = field(default_factory=PartitionSettings)
    sparse: bool = False  # whether the command takes sparse rows

    @property
    def name(self) -> str:
        return os.fsencode(self.data).decode(errors="replace")  # HDF5 takes only valid text

    @property
    def private(self) -> bool:
        return RANK_FIELD in self.data

    @property
    def scattered(self) -> bool:
        return self.dealing.partition != "contiguous"


@dataclass
class Input:
    """The input as one rank has found it, not yet read."""

    sources: Sources
    data: Table
    weights: Table | None
    labels: Table | None
    rows: range  # this rank's, within the tables; all, if they are yet to be dealt
    numbers: range  # the same, within all the data
    n_rows: int  # of all the data

    @property
    def files(self) -> list[str]:
        return [
            path
            for table in (self.data, self.weights, self.labels)
            if table
            for path in table.files
        ]


async def find_input(gossip: Gossip, sources: Sources) -> Input:
    refuse_misdealing(gossip, sources)
    data = await _find_table(gossip, sources, sources.data, sparse=sources.sparse)
    weights = labels = None
    if sources.weights:
        weights = await _find_table(gossip, sources, sources.weights, ndim=1)
        refuse_other_length(weights, "weights", data)
    if sources.labels:
        labels = await _find_table(gossip, sources, sources.labels, ndim=1, labels=True)
        refuse_other_length(labels, "labels", data)
    rows = numbers = range(data.n_rows)
    n_rows = data.n_rows
    if sources.private:
        numbers, n_rows = await number_rows(gossip, data.n_rows, data.width, str(data))
    elif not sources.scattered:
        rows = numbers = own_block(gossip, data.n_rows)
    return Input(sources, data, weights, labels, rows, numbers, n_rows)


def refuse_other_length(table: Table, noun: str, data: Table) -> None:
    if table.n_rows != data.n_rows:
        raise InputError(f"{table} has {table.n_rows} {noun} for the {data.n_rows} rows of {data}")


async def _find_table(gossip: Gossip, sources: Sources, name: str, **form: Any) -> Table:
    if (RANK_FIELD in name) != sources.private:
        raise InputError(
            f"{name} and {sources.data} must both have {RANK_FIELD} in them, or neither"
        )
    if sources.private:
        return Table.named(for_rank(name, gossip.node.rank), **form)
    # One rank looks and tells the rest: N ranks opening each of N files would swamp a file system.
    return Table.from_plain(
        await gossip.announce_json(lambda: Table.named(name, **form).to_plain())
    )


def refuse_misdealing(gossip: Gossip, sources: Sources) -> None:
    if sources.private and sources.scattered:
        raise InputError("private {rank} files are already partitioned; drop --partition")
    if sources.private and gossip.place == gossip.size - 1:
        try:
            name = for_rank(sources.data, gossip.node.n_nodes)
            unread = text_paths(name) or Table.named(name, sparse=True).files
        except InputError:
            return
        if os.path.exists(unread[0]):
            raise InputError(
                f"{unread[0]} would be left out, since there is no rank {gossip.node.n_nodes}. "
                "Start one rank per file, or name the files with * in place of {rank}"
            )


async def read_shard(gossip: Gossip, found: Input) -> Shard:
    numbers = _dealt(gossip, found)[gossip.place] if found.sources.scattered else found.numbers
    weights = None
    if found.weights:
        weights = (await read_column(gossip, found, found.weights)).astype(float)
        refuse_negative(weights, str(found.weights), rows_in_file(gossip, found))
    shard = Shard(await _read(gossip, found, found.data), numbers, weights)
    await gossip.barrier()  # so that bad input anywhere stops all before the long work
    return shard


def rows_in_file(gossip: Gossip, found: Input) -> range | Integers:
    """The numbers by which a message should name this rank's rows."""
    return _dealt(gossip, found)[gossip.place] if found.sources.scattered else found.rows


async def read_column(gossip: Gossip, found: Input, table: Table) -> Rows:
    return (await _read(gossip, found, table)).reshape(-1)


async def _read(gossip: Gossip, found: Input, table: Table) -> Matrix:
    if found.sources.scattered:
        return _read_dealt(gossip, found, table)
    if table.sparse:
        return table.rows(found.rows)
    rows = table.allocate(len(found.rows))
    communicator = None
    if not found.sources.private and table.suits_mpio:
        communicator = await ready_for_mpio(gossip, table.files[0])
    with contextlib.closing(table.read(found.rows, rows, communicator)) as pieces:
        for _ in pieces:
            await gossip.node.pause()
    return rows


def _dealt(gossip: Gossip, found: Input) -> list[Integers]:
    def compute() -> list[Integers]:
        labels = found.labels.take(np.arange(found.n_rows)) if found.labels else None
        how = found.sources.dealing
        return deal(
            found.n_rows, gossip.size, how.partition, labels=labels, skew=how.skew, seed=gossip.seed
        )

    return gossip.node.once("dealt", compute)


def _read_dealt(gossip: Gossip, found: Input, table: Table) -> Rows:
    """Scattered rows take a pass over the whole file, so nodes in one process share it."""

    def compute() -> dict[int, Rows]:
        ranks, dealt = gossip.node.housemates, _dealt(gossip, found)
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
