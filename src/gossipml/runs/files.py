"""Reading and writing as the ranks do it together."""

import contextlib
import os
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from gossipml.arrays import Labels, Rows
from gossipml.data import hdf5, results
from gossipml.data.table import RANK_FIELD, Table, for_rank
from gossipml.errors import InputError
from gossipml.gossip.group import Gossip
from gossipml.network.node import pack, unpack
from gossipml.runs.start import number_rows
from gossipml.shard import Shard, block, refuse_negative

LABELS_PER_WRITE = 2**26


@dataclass
class Slice:
    """The part of the input that one rank is to read."""

    table: Table
    rows: range  # within the table
    numbers: range  # within all the data
    n_rows: int  # of all the data
    private: bool


async def find_slice(gossip: Gossip, name: str, ndim: int = 2) -> Slice:
    if RANK_FIELD in name:
        table = Table.named(for_rank(name, gossip.node.rank), ndim)
        _refuse_unread_shard(gossip, name, ndim)
        numbers, n_rows = await number_rows(gossip, table.n_rows, table.width, str(table.parts[0]))
        return Slice(table, range(table.n_rows), numbers, n_rows, private=True)
    # One rank looks and tells the rest: N ranks opening each of N files would swamp a file system.
    table = Table.from_plain(await gossip.announce_json(lambda: Table.named(name, ndim).to_plain()))
    rows = block(table.n_rows, gossip.place, gossip.size)
    return Slice(table, rows, rows, table.n_rows, private=False)


def _refuse_unread_shard(gossip: Gossip, name: str, ndim: int) -> None:
    if gossip.place == gossip.size - 1:
        try:
            unread = Table.named(for_rank(name, gossip.size), ndim).parts[0]
        except InputError:
            return
        raise InputError(
            f"{unread.path} would be left out, since there is no rank {gossip.size}. "
            "Start one rank per file, or name the files with * in place of {rank}"
        )


async def read_rows(gossip: Gossip, part: Slice) -> Rows:
    rows = part.table.allocate(len(part.rows))
    communicator = None
    if not part.private and part.table.suits_mpio:
        communicator = await _ready_for_mpio(gossip, part.table.files[0])
    with contextlib.closing(part.table.read(part.rows, rows, communicator)) as pieces:
        for _ in pieces:
            await gossip.node.pause()
    return rows


async def _ready_for_mpio(gossip: Gossip, path: str) -> Any:
    """A collective open hangs if a rank stays away, so first see that each is here and has the file."""
    if gossip.node.communicator is None:
        return None
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such file on rank {gossip.node.rank}")
    await gossip.node.allreduce(np.zeros(1))
    return gossip.node.communicator


async def read_shard(gossip: Gossip, data: Slice, weights: Slice | None = None) -> Shard:
    if weights is None:
        return Shard(await read_rows(gossip, data), data.numbers)
    name = str(weights.table.parts[0])
    if (weights.n_rows, len(weights.rows)) != (data.n_rows, len(data.rows)):
        raise InputError(
            f"{name} has {weights.table.n_rows} weights for the {data.table.n_rows} rows "
            f"of {data.table.parts[0]}"
        )
    values = (await read_rows(gossip, weights)).astype(float).reshape(-1)
    refuse_negative(values, name, weights.rows.start)
    return Shard(await read_rows(gossip, data), data.numbers, values)


def check_output(gossip: Gossip, name: str, inputs: list[str]) -> None:
    path = for_rank(name, gossip.node.rank)
    if gossip.is_first or RANK_FIELD in name:
        results.refuse_as_output(path, inputs)
    else:
        results.refuse_overwriting(path, inputs)


async def write_result(
    gossip: Gossip, name: str, contents: results.Contents, labels: Labels, data: Slice
) -> None:
    """Write `contents`, and all ranks' labels in row order; or with {rank}, a file for each."""
    await gossip.barrier()
    if RANK_FIELD in name:
        contents.datasets["labels"] = labels
        results.save(for_rank(name, gossip.node.rank), contents)
        return
    # Private shards may lie on disks that only their own rank sees.
    parallel = hdf5.is_parallel() and gossip.node.communicator is not None and not data.private
    with results.replacing(name) if gossip.is_first else contextlib.nullcontext("") as draft:
        with results.creating(draft) if gossip.is_first else contextlib.nullcontext() as file:
            if file:
                contents.write_to(file)
                _create_labels(file, data.n_rows)
            if not parallel:
                await _send_labels_in_turn(gossip, file, labels, data.numbers.start)
        if parallel:
            draft = await gossip.announce_json(lambda: draft)
            communicator = await _ready_for_mpio(gossip, draft)
            with h5py.File(draft, "r+", driver="mpio", comm=communicator) as shared:
                _write_labels(shared, labels, data.numbers.start)
            await gossip.barrier()


def _create_labels(file: h5py.File, n_rows: int) -> None:
    # Allocated now, so that ranks can then write their parts independently.
    early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    file.create_dataset("labels", (n_rows,), np.int32, dcpl=early)


def _write_labels(file: h5py.File, labels: Labels, first_row: int) -> None:
    for start in range(0, len(labels), LABELS_PER_WRITE):
        piece = labels[start : start + LABELS_PER_WRITE]
        file["labels"][first_row + start : first_row + start + len(piece)] = piece


async def _send_labels_in_turn(
    gossip: Gossip, file: h5py.File | None, labels: Labels, first_row: int
) -> None:
    """The writer calls for one rank's labels at a time, so it never holds them all."""
    node, tag, writer = gossip.node, gossip.node.next_tag(), gossip.members[0]
    if file is None:
        await node.receive(writer, tag)
        node.push(writer, tag, pack(labels))
        return
    for rank in gossip.members:
        if rank != writer:
            node.push(rank, tag, np.empty(0))
            labels = unpack(await node.receive(rank, tag), np.int32)
        _write_labels(file, labels, first_row)
        first_row += len(labels)
