"""Writing a result, as the ranks do it together."""

import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from gossipml.algorithms.names import common_type
from gossipml.arrays import Held, Integers, Rows, pieces, slices
from gossipml.data import hdf5, results
from gossipml.data.table import RANK_FIELD, for_rank
from gossipml.errors import InputError
from gossipml.gossip.aggregates import maximum
from gossipml.gossip.group import Gossip
from gossipml.network.node import pack, unpack
from gossipml.runs import platform
from gossipml.runs.holding import ready_for_mpio
from gossipml.shard import lost_values


@dataclass(frozen=True)
class PerRow:
    """A rank's part of the data sets that have an entry for each row."""

    datasets: dict[str, Held]
    numbers: range | Integers
    n_rows: int  # of all the data
    private: bool


@dataclass(frozen=True)
class _Entry:
    """A rank's part of one data set."""

    name: str
    values: Held
    own: PerRow
    kind: np.dtype[Any]  # as all ranks would hold it
    stored_kind: np.dtype[Any]

    def like(self) -> Rows:
        return np.empty((0, *self.values.shape[1:]), self.stored_kind)

    def pieces(self) -> Iterator[tuple[Rows, Integers]]:
        """As they are stored, with the number of the first row; or of each, if they are scattered."""
        for part in pieces(self.values):
            piece, numbers = (
                results.storable(self.values[part].astype(self.kind, copy=False)),
                self.own.numbers[part],
            )
            yield (
                np.ascontiguousarray(piece, self.stored_kind),
                np.array([numbers.start]) if isinstance(numbers, range) else numbers,
            )


def one_for_each(name: str) -> bool:
    return RANK_FIELD in name


def check_output(gossip: Gossip, name: str, inputs: list[str]) -> None:
    if name == os.devnull:
        return
    if name.lower().endswith((".npy", ".csv", ".tsv")):
        raise InputError(
            f"a result is HDF5, so write it as out.h5; `gossipml convert out.h5:/labels -o {name}` "
            "then takes out a part"
        )
    path = for_rank(name, gossip.node.rank)
    if gossip.is_first or one_for_each(name):
        results.refuse_as_output(path, inputs)
    else:
        results.refuse_overwriting(path, inputs)


async def write_result(
    gossip: Gossip, name: str, contents: results.Contents, *parts: PerRow
) -> None:
    """Write `contents`, and all ranks' entries in row order; or with {rank}, a file for each."""
    contents.summary["platform"] = platform.described()
    if name == os.devnull:
        return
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
        _Entry(key, values, own, *await _common_types(gossip, values))
        for own in parts
        for key, values in own.datasets.items()
    ]
    # Private shards may lie on disks that only their own rank sees.
    in_blocks = all(isinstance(own.numbers, range) and not own.private for own in parts)
    parallel = hdf5.is_parallel() and not gossip.node.is_simulated and gossip.size > 1 and in_blocks
    # All know the draft's name, so that a new writer takes the place of a dead one's.
    memory = gossip.node.memory
    draft = memory["draft"] = await gossip.announce_json(
        lambda: memory.get("draft") or results.draft_path(name)
    )
    with results.replacing(name, draft) if gossip.is_first else contextlib.nullcontext():
        if gossip.is_first:
            with results.creating(draft) as file:
                contents.write_to(file)
                for entry in entries:
                    dataset = _create(file, entry)
                    if not parallel:
                        await _write_in_turn(dataset, _call_in_turn(gossip, entry), entry)
        elif not parallel:
            for entry in entries:
                await _answer_calls(gossip, entry)
        if parallel:
            await _write_side_by_side(gossip, draft, entries)
        if gossip.is_first:
            with results.creating(draft, "r+") as file:
                contents.seal(file)


async def _write_side_by_side(gossip: Gossip, draft: str, entries: list[_Entry]) -> None:
    await gossip.barrier()  # the draft is there only once the first rank has come
    if communicator := await ready_for_mpio(gossip, draft):
        with h5py.File(draft, "r+", driver="mpio", comm=communicator) as shared:
            for entry in entries:
                dataset = shared[entry.name]
                for piece, (start,) in entry.pieces():
                    dataset[start : start + len(piece)] = piece
    else:  # MPI-IO would hang on a dead rank; the data sets are contiguous, so plain writes do
        offsets = await gossip.announce_json(lambda: _offsets(draft, entries))
        with results.explaining(draft), open(draft, "rb+") as raw:
            for offset, entry in zip(offsets, entries, strict=True):
                for piece, (start,) in entry.pieces():
                    raw.seek(offset + start * piece[:1].nbytes)
                    raw.write(piece.view(np.uint8).data)
    await gossip.barrier()


def _offsets(draft: str, entries: list[_Entry]) -> list[int]:
    with hdf5.reading(draft) as file:
        return [file[entry.name].id.get_offset() for entry in entries]


async def _common_types(gossip: Gossip, values: Held) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The ranks' names may differ in length or kind."""
    kind = await common_type(gossip, values) if values.dtype.kind in "iU" else values.dtype
    if kind.kind != "U":
        return kind, kind
    own = results.stored_type(values if values.dtype.kind == "U" else values.astype(kind))
    (longest,) = await maximum(gossip, [own.itemsize])
    return kind, h5py.string_dtype(length=int(longest))


def _create(file: h5py.File, entry: _Entry) -> h5py.Dataset:
    # Allocated now, so that ranks can then write their parts independently.
    early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return file.create_dataset(
        entry.name, (entry.own.n_rows, *entry.values.shape[1:]), entry.stored_kind, dcpl=early
    )


async def _write_in_turn(
    dataset: h5py.Dataset, parts: AsyncIterator[tuple[Rows, Integers]], entry: _Entry
) -> None:
    if not isinstance(entry.own.numbers, range):
        whole = np.empty(dataset.shape, dataset.dtype)
        async for values, numbers in parts:
            whole[numbers] = values
        for part in pieces(whole):
            dataset[part] = whole[part]
        return

    def mark_lost(start: int, stop: int) -> None:
        for part in slices(stop - start, 2**16):
            dataset[start + part.start : start + part.stop] = lost_values(
                part.stop - part.start, entry.like()
            )

    end = 0
    async for values, (start,) in parts:
        mark_lost(end, start)
        dataset[start : (end := start + len(values))] = values
    mark_lost(end, entry.own.n_rows)


async def _call_in_turn(gossip: Gossip, entry: _Entry) -> AsyncIterator[tuple[Rows, Integers]]:
    """The writer calls for one piece at a time, so that they do not all arrive at once."""
    node, tag = gossip.node, gossip.next_tag()
    for own in entry.pieces():
        yield own
    for rank in gossip.members[1:]:
        while True:
            node.push(rank, tag, np.empty(0))
            if not len(numbers := await node.receive(rank, tag)):
                break
            values = unpack(await node.receive(rank, tag), entry.stored_kind)
            yield values.reshape(-1, *entry.values.shape[1:]), numbers.astype(np.int64)


async def _answer_calls(gossip: Gossip, entry: _Entry) -> None:
    node, tag, writer = gossip.node, gossip.next_tag(), gossip.members[0]
    for values, numbers in entry.pieces():
        await node.receive(writer, tag)
        node.push(writer, tag, numbers.astype(float))
        node.push(writer, tag, pack(values))
    await node.receive(writer, tag)
    node.push(writer, tag, np.empty(0))
