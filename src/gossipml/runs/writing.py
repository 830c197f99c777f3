"""Writing a result, as the ranks do it together."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

import h5py
import numpy as np

from gossipml.algorithms.names import common_type
from gossipml.arrays import Integers, Rows
from gossipml.data import hdf5, results
from gossipml.data.table import RANK_FIELD, for_rank
from gossipml.gossip.aggregates import maximum
from gossipml.gossip.group import Gossip
from gossipml.network.node import pack, unpack
from gossipml.runs.reading import ready_for_mpio
from gossipml.shard import lost_values

BYTES_PER_WRITE = 2**28


@dataclass(frozen=True)
class PerRow:
    """A rank's part of the data sets that have an entry for each row."""

    datasets: dict[str, Rows]
    numbers: range | Integers
    n_rows: int  # of all the data
    private: bool


def one_for_each(name: str) -> bool:
    return RANK_FIELD in name


def check_output(gossip: Gossip, name: str, inputs: list[str]) -> None:
    path = for_rank(name, gossip.node.rank)
    if gossip.is_first or one_for_each(name):
        results.refuse_as_output(path, inputs)
    else:
        results.refuse_overwriting(path, inputs)


async def write_result(
    gossip: Gossip, name: str, contents: results.Contents, *parts: PerRow
) -> None:
    """Write `contents`, and all ranks' entries in row order; or with {rank}, a file for each."""
    await gossip.barrier()
    if one_for_each(name) or not parts:
        for own in parts:
            contents.datasets |= own.datasets
        moved = gossip.node.lost_ranks or "shares" in gossip.node.memory
        if parts and not parts[0].private and (moved or not isinstance(parts[0].numbers, range)):
            contents.datasets["row_numbers"] = np.array(parts[0].numbers, np.int64)
        if gossip.is_first or one_for_each(name):
            results.save(for_rank(name, gossip.node.rank), contents)
        return
    entries = [
        (key, await _storable(gossip, values), own)
        for own in parts
        for key, values in own.datasets.items()
    ]
    # Private shards may lie on disks that only their own rank sees.
    in_blocks = all(isinstance(own.numbers, range) and not own.private for own in parts)
    parallel = hdf5.is_parallel() and gossip.node.communicator is not None and in_blocks
    # All know the draft's name, so that a new writer takes the place of a dead one's.
    memory = gossip.node.memory
    draft = memory["draft"] = await gossip.announce_json(
        lambda: memory.get("draft") or results.draft_path(name)
    )
    with results.replacing(name, draft) if gossip.is_first else contextlib.nullcontext():
        if gossip.is_first:
            with results.creating(draft) as file:
                contents.write_to(file)
                for key, values, own in entries:
                    dataset = create_per_row(file, key, own.n_rows, values)
                    if not parallel:
                        await _write_in_turn(dataset, _call_in_turn(gossip, values, own), own)
        elif not parallel:
            for _, values, own in entries:
                await _answer_call(gossip, values, own)
        if parallel:
            await gossip.barrier()  # the draft is there only once the first rank has come
            communicator = await ready_for_mpio(gossip, draft)
            with h5py.File(draft, "r+", driver="mpio", comm=communicator) as shared:
                for key, values, own in entries:
                    write_rows(shared[key], values, _places(own)[0])
            await gossip.barrier()
        if gossip.is_first:
            with results.creating(draft, "r+") as file:
                contents.seal(file)


async def _storable(gossip: Gossip, values: Rows) -> Rows:
    """In one type on all ranks, whose names may differ in length or kind."""
    kind = await common_type(gossip, values) if values.dtype.kind in "iU" else values.dtype
    if kind.kind != "U":
        return values.astype(kind, copy=False)
    encoded = results.storable(values.astype(kind))
    (longest,) = await maximum(gossip, [encoded.itemsize])
    return encoded.astype(h5py.string_dtype(length=int(longest)))


def create_per_row(file: h5py.File, name: str, n_rows: int, like: Rows) -> h5py.Dataset:
    # Allocated now, so that ranks can then write their parts independently.
    early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return file.create_dataset(name, (n_rows, *like.shape[1:]), like.dtype, dcpl=early)


def write_rows(dataset: h5py.Dataset, values: Rows, first_row: int) -> None:
    length = max(1, BYTES_PER_WRITE // max(values[:1].nbytes, 1))
    for start in range(0, len(values), length):
        piece = values[start : start + length]
        dataset[first_row + start : first_row + start + len(piece)] = piece


async def _write_in_turn(
    dataset: h5py.Dataset, parts: AsyncIterator[tuple[Rows, Integers]], own: PerRow
) -> None:
    if not isinstance(own.numbers, range):
        whole = np.empty(dataset.shape, dataset.dtype)
        async for values, numbers in parts:
            whole[numbers] = values
        write_rows(dataset, whole, 0)
        return
    end = 0
    async for values, (start,) in parts:
        write_rows(dataset, lost_values(start - end, values), end)  # a dead rank's rows
        write_rows(dataset, values, start)
        end = start + len(values)
    write_rows(dataset, lost_values(own.n_rows - end, values), end)


def _places(own: PerRow) -> Integers:
    return np.array([own.numbers.start]) if isinstance(own.numbers, range) else own.numbers


async def _call_in_turn(
    gossip: Gossip, values: Rows, own: PerRow
) -> AsyncIterator[tuple[Rows, Integers]]:
    """The writer calls for one rank's rows at a time, so that they do not all arrive at once."""
    node, tag = gossip.node, gossip.next_tag()
    yield values, _places(own)
    for rank in gossip.members[1:]:
        node.push(rank, tag, np.empty(0))
        yield (
            unpack(await node.receive(rank, tag), values.dtype).reshape(-1, *values.shape[1:]),
            unpack(await node.receive(rank, tag), np.int64),
        )


async def _answer_call(gossip: Gossip, values: Rows, own: PerRow) -> None:
    tag, writer = gossip.next_tag(), gossip.members[0]
    await gossip.node.receive(writer, tag)
    gossip.node.push(writer, tag, pack(values))
    gossip.node.push(writer, tag, pack(_places(own)))
