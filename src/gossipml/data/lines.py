"""Text files as blocks of whole lines, which a rank can find again by their place in the file."""

import bisect
import bz2
import gzip
import lzma
import os
from collections.abc import Iterator
from typing import IO, Any

from gossipml.errors import InputError

BLOCK_BYTES = 2**20
LONGEST_LINE, LONGEST_QUOTE = 2**26, 2**20
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

Index = list[tuple[int, int]]  # for each block and for the end: its offset, and the rows before it


def is_compressed(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in _OPENERS


def opened(path: str, mode: str = "rb", **options: Any) -> IO[Any]:
    return _OPENERS.get(os.path.splitext(path)[1].lower(), open)(path, mode, **options)


def version_of(path: str) -> tuple[int, int, int]:
    """For caching what was found in a file."""
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def with_newlines(block: bytes) -> bytes:
    """Every line ends in one line feed, the last too."""
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return block if block.endswith(b"\n") else block + b"\n"


def _last_end(block: bytes, before: int) -> int:
    """Just after the last line end. A return at the very end may be half of one."""
    return (
        max(block.rfind(b"\n", 0, before), block.rfind(b"\r", 0, min(before, len(block) - 1))) + 1
    )


def _end_outside_quotes(block: bytes) -> int:
    end = last = _last_end(block, len(block))
    n_quotes = block.count(b'"', 0, end) if b'"' in block else 0
    while n_quotes % 2:
        earlier = _last_end(block, block.rfind(b'"', 0, end))
        end, n_quotes = earlier, n_quotes - block.count(b'"', earlier, end)
    return last if not end and len(block) > LONGEST_QUOTE else end  # then it is a stray one


def blocks_of(path: str, start: int = 0, size: int = 0) -> Iterator[bytes]:
    with opened(path) as file:
        file.seek(start)
        rest = b""
        while more := file.read(max(size or BLOCK_BYTES, len(rest))):
            block = rest + more
            if b"\0" in more:
                raise InputError(f"{path} is in no format that can be read; text must be UTF-8")
            end = _end_outside_quotes(block)
            if end:
                yield block[:end]
            elif len(block) > LONGEST_LINE:
                raise InputError(
                    f"{path} has a line of over {LONGEST_LINE // 2**20} MiB, which is the limit"
                )
            rest = block[end:]
        if rest:
            yield rest


def blocks_with(path: str, index: Index, rows: range) -> Iterator[tuple[bytes, range, slice]]:
    """Each block that holds some of these rows, the numbers of all that it holds, and the wanted ones."""
    number = bisect.bisect_right(index, rows.start, key=lambda entry: entry[1]) - 1
    with opened(path) as file:
        file.seek(index[number][0])
        while rows and index[number][1] < rows.stop:
            (start, first), (stop, last) = index[number : number + 2]
            block, number = file.read(stop - start), number + 1
            if first < last:
                yield (
                    block,
                    range(first, last),
                    slice(max(rows.start - first, 0), rows.stop - first),
                )
