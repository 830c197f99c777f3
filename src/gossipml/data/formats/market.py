"""Matrix Market, parsed by scipy."""

import io
import itertools
import math
from collections.abc import Iterator

from scipy.io import mminfo, mmread

from gossipml.arrays import Matrix
from gossipml.data import lines
from gossipml.data.formats.compressed import Entries, own_entries
from gossipml.data.stored import Stored, Wanted, form_of, refuse_truncated, sparse_form
from gossipml.errors import InputError


def describe(path: str, name: str, wanted: Wanted) -> Stored:
    with lines.opened(path) as file:
        banner = file.readline(200)
        sizes = next(itertools.dropwhile(lambda line: line.lstrip()[:1] in b"%", file), b"")
        start = file.tell()
    n_rows, width, n_entries, layout, field, symmetry = mminfo(io.BytesIO(banner + sizes))
    kind, general = complex if field == "complex" else float, symmetry == "general"
    if layout == "array":
        n_entries = n_rows * width // (1 if general else 4)
        form = form_of((n_rows, width), kind, wanted, path)
    else:
        form = sparse_form((n_rows, width), kind, n_entries * (1 if general else 2), wanted, path)
    refuse_truncated(path, n_entries // 10**4 if lines.is_compressed(path) else 2 * n_entries)
    return Stored(
        "market", path, "", **form, scattered=True, layout=(banner.decode(), start, n_entries)
    )


def _entries(stored: Stored) -> Iterator[Entries]:
    """Each block is parsed as a file of its own, so that the whole matrix is never held."""
    (banner, start, n_entries), n_read = stored.layout, 0
    for block in lines.blocks_of(stored.path, start):
        if entries := [line for line in block.splitlines() if line.strip()]:
            n_read += len(entries)
            head = f"{banner}{stored.n_rows} {stored.width} {len(entries)}".encode()
            found = mmread(io.BytesIO(b"\n".join([head, *entries, b""])))
            yield found.data, found.row, found.col
    if n_read != n_entries:
        raise InputError(f"{stored} has {n_read:,} entries, but its header says {n_entries:,}")


def blocks(stored: Stored, rows: range) -> Iterator[Matrix]:
    if stored.sparse:
        yield own_entries(_entries(stored), rows, stored.width)
    else:
        with lines.opened(stored.path) as file:
            whole = mmread(io.BytesIO(lines.with_newlines(file.read())))
        yield whole.reshape(math.prod(whole.shape) // stored.width, -1)[rows.start : rows.stop]
