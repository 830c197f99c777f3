"""Writing a result, as the ranks do it together."""

import contextlib
from collections.abc import AsyncIterator

import h5py
import numpy as np

from gossipml.arrays import Integers, Labels
from gossipml.data import hdf5, results
from gossipml.data.table import RANK_FIELD, for_rank
from gossipml.gossip.group import Gossip
from gossipml.network.node import pack, unpack
from gossipml.runs.reading import Input, ready_for_mpio
from gossipml.shard import NO_LABEL

LABELS_PER_WRITE = 2**26


def check_output(gossip: Gossip, name: str, inputs: list[str]) -> None:
    path = for_rank(name, gossip.node.rank)
    if gossip.is_first or RANK_FIELD in name:
        results.refuse_as_output(path, inputs)
    else:
        results.refuse_overwriting(path, inputs)


async def write_result(
    gossip: Gossip,
    name: str,
    contents: results.Contents,
    labels: Labels,
    numbers: range | Integers,
    found: Input,
) -> None:
    """Write `contents`, and all ranks' labels in row order; or with {rank}, a file for each."""
    await gossip.barrier()
    if RANK_FIELD in name:
        contents.datasets["labels"] = labels
        if not isinstance(numbers, range):
            contents.datasets["row_numbers"] = numbers
        results.save(for_rank(name, gossip.node.rank), contents)
        return
    # Private shards may lie on disks that only their own rank sees.
    in_blocks = not (found.sources.private or found.sources.scattered)
    parallel = hdf5.is_parallel() and gossip.node.communicator is not None and in_blocks
    with results.replacing(name) if gossip.is_first else contextlib.nullcontext("") as draft:
        if gossip.is_first:
            with results.creating(draft) as file:
                contents.write_to(file)
                create_labels(file, found.n_rows)
                if not parallel:
                    await _write_in_turn(file, _call_in_turn(gossip, labels, numbers), found)
        elif not parallel:
            await _answer_call(gossip, labels, numbers)
        if parallel:
            draft = await gossip.announce_json(lambda: draft)
            communicator = await ready_for_mpio(gossip, draft)
            with h5py.File(draft, "r+", driver="mpio", comm=communicator) as shared:
                write_labels(shared, labels, found.numbers.start)
            await gossip.barrier()


def create_labels(file: h5py.File, n_rows: int) -> None:
    # Allocated now, so that ranks can then write their parts independently.
    early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    file.create_dataset("labels", (n_rows,), np.int32, dcpl=early)


def write_labels(file: h5py.File, labels: Labels, first_row: int) -> None:
    for start in range(0, len(labels), LABELS_PER_WRITE):
        piece = labels[start : start + LABELS_PER_WRITE]
        file["labels"][first_row + start : first_row + start + len(piece)] = piece


async def _write_in_turn(
    file: h5py.File, parts: AsyncIterator[tuple[Labels, Integers]], found: Input
) -> None:
    if found.sources.scattered:
        whole = np.empty(found.n_rows, np.int32)
        async for labels, numbers in parts:
            whole[numbers] = labels
        write_labels(file, whole, 0)
        return
    end = 0
    async for labels, (start,) in parts:
        write_labels(file, np.full(start - end, NO_LABEL, np.int32), end)  # a dead rank's rows
        write_labels(file, labels, start)
        end = start + len(labels)
    write_labels(file, np.full(found.n_rows - end, NO_LABEL, np.int32), end)


def _places(numbers: range | Integers) -> Integers:
    return np.array([numbers.start]) if isinstance(numbers, range) else numbers


async def _call_in_turn(
    gossip: Gossip, labels: Labels, numbers: range | Integers
) -> AsyncIterator[tuple[Labels, Integers]]:
    """The writer calls for one rank's labels at a time, so that they do not all arrive at once."""
    node, tag = gossip.node, gossip.next_tag()
    yield labels, _places(numbers)
    for rank in gossip.members[1:]:
        node.push(rank, tag, np.empty(0))
        yield (
            unpack(await node.receive(rank, tag), np.int32),
            unpack(await node.receive(rank, tag), np.int64),
        )


async def _answer_call(gossip: Gossip, labels: Labels, numbers: range | Integers) -> None:
    tag, writer = gossip.next_tag(), gossip.members[0]
    await gossip.node.receive(writer, tag)
    gossip.node.push(writer, tag, pack(labels))
    gossip.node.push(writer, tag, pack(_places(numbers)))
