"""Finding the input, as the ranks do it together."""

import dataclasses
import os
import re
from dataclasses import dataclass, field
from typing import Any

from gossipml.data.stored import Wanted
from gossipml.data.table import RANK_FIELD, Table, expanded, for_rank, split_name
from gossipml.errors import InputError
from gossipml.gossip.aggregates import minimum
from gossipml.gossip.group import Gossip
from gossipml.runs.start import number_rows
from gossipml.runs.supervising import own_block
from gossipml.settings.running import InputSettings, PartitionSettings

_NAMES_A_FILE = re.compile(
    r".*(/|\{rank}|\*).*|synthetic:.*|.*\.(h5|hdf5|h5ad|nc|mat|np[yz]|[ct]sv|txt|gz|parquet|svm)(:.*)?",
    re.I,
)


def beside(data: str, name: str) -> str:
    """A bare word names a column or a data set of DATA's own file."""
    if _NAMES_A_FILE.fullmatch(name) or os.path.exists(split_name(name)[0]):
        return name
    return f"{split_name(data)[0]}:/{name}"


@dataclass(frozen=True)
class Sources:
    """The input as the user names it."""

    data: str
    weights: str | None = None
    labels: str | None = None
    dealing: PartitionSettings = field(default_factory=PartitionSettings)
    choice: InputSettings = field(default_factory=InputSettings)
    schema: dict[str, Any] = field(default_factory=dict)  # of the data that a model was trained on

    @property
    def name(self) -> str:
        return os.fsencode(self.data).decode(errors="replace")  # HDF5 takes only valid text

    @property
    def private(self) -> bool:
        return RANK_FIELD in self.data

    @property
    def scattered(self) -> bool:
        return self.dealing.partition != "contiguous"

    def wanted(self) -> dict[str, tuple[str, Wanted]]:
        """For the data, the weights and the labels: the full name, and what to look for there."""
        named = {
            role: beside(self.data, name)
            for role in ("weights", "labels")
            if (name := getattr(self, role))
        }
        own_file = split_name(self.data)[0]
        apart = tuple(
            column for path, column in map(split_name, named.values()) if path == own_file
        )
        return {
            "data": (self.data, Wanted(choice=self.choice, apart=apart, schema=self.schema))
        } | {
            role: (
                name,
                Wanted(
                    1,
                    role == "labels",
                    self.choice if split_name(name)[0] == own_file else InputSettings(),
                ),
            )
            for role, name in named.items()
        }

    def tables(self) -> dict[str, Table]:
        """As one process finds them."""
        return _of_one_length(
            {role: Table.named(*sought) for role, sought in self.wanted().items()}
        )


def _of_one_length(tables: dict[str, Table]) -> dict[str, Table]:
    data = tables["data"]
    for noun, table in tables.items():
        if table.n_rows != data.n_rows:
            raise InputError(
                f"{table} has {table.n_rows} {noun} for the {data.n_rows} rows of {data}"
            )
    return tables


@dataclass
class Input:
    """The input as one rank has found it, not yet read."""

    sources: Sources
    rows: range  # this rank's, within the tables; all, if they are yet to be dealt
    numbers: range  # the same, within all the data
    n_rows: int  # of all the data
    data: Table
    weights: Table | None = None
    labels: Table | None = None

    @property
    def files(self) -> list[str]:
        return [
            path
            for table in (self.data, self.weights, self.labels)
            if table
            for path in table.files
        ]

    @property
    def notes(self) -> dict[str, Any]:
        """For the summary: how a table was read, and what the user should know of that."""
        first = self.data.parts[0]
        return {name: value for name in ("schema", "warnings") if (value := getattr(first, name))}


async def find_input(gossip: Gossip, sources: Sources) -> Input:
    refuse_misdealing(gossip, sources)
    tables = _of_one_length(
        {
            role: await _find_table(gossip, sources, *sought)
            for role, sought in sources.wanted().items()
        }
    )
    data = tables["data"]
    n_rows = min(data.n_rows, sources.choice.first_rows or data.n_rows)
    rows = numbers = range(n_rows)
    if sources.private:
        numbers, n_rows = await number_rows(gossip, n_rows, data.width, str(data))
    elif not sources.scattered:
        rows = numbers = own_block(gossip, n_rows)
    return Input(sources, rows, numbers, n_rows, **tables)


async def _find_table(gossip: Gossip, sources: Sources, name: str, wanted: Wanted) -> Table:
    if (RANK_FIELD in name) != sources.private:
        raise InputError(
            f"{name} and {sources.data} must both have {RANK_FIELD} in them, or neither"
        )
    if not sources.private:
        # One rank looks and tells the rest: N ranks opening each of N files would swamp a file system.
        return Table.from_plain(
            await gossip.announce_json(lambda: Table.named(name, wanted).to_plain())
        )
    name = for_rank(name, gossip.node.rank)
    if wanted.ndim == 1:
        return Table.named(name, wanted)
    # All take the columns that the first rank does.
    first = Table.named(name, wanted) if gossip.is_first else Table([])
    schema = await gossip.announce_json(lambda: {} if first.numbering else first.parts[0].schema)
    table = (
        first
        if gossip.is_first
        else Table.named(name, dataclasses.replace(wanted, schema=schema or wanted.schema))
    )
    own_lowest, own_highest = table.numbering or (1, 0)
    lowest, highest = await minimum(gossip, [own_lowest, -own_highest])
    return table.numbered(int(lowest), -int(highest)) if table.numbering else table


def refuse_misdealing(gossip: Gossip, sources: Sources) -> None:
    if sources.private and sources.scattered:
        raise InputError("private {rank} files are already partitioned; drop --partition")
    if sources.private and gossip.place == gossip.size - 1:
        try:
            unread = expanded(for_rank(sources.data, gossip.node.n_nodes))[0][0]
        except InputError:
            return
        if os.path.exists(unread):
            raise InputError(
                f"{unread} would be left out, since there is no rank {gossip.node.n_nodes}. "
                "Start one rank per file, or name the files with * in place of {rank}"
            )
