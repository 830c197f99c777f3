"""svmlight and LIBSVM: `label index:value ...`, parsed by scikit-learn. The labels are its vector."""

import dataclasses
import functools
import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from gossipml.arrays import Matrix, Rows, csr_of
from gossipml.data import lines
from gossipml.data.stored import Stored, Wanted, form_of, sparse_form
from gossipml.errors import InputError


def _parsed(block: bytes, path: str, first_row: int) -> tuple[Matrix, Rows]:
    from sklearn.datasets import (
        load_svmlight_file,  # slow to import, and the other ranks may only ask for a schema
    )

    try:
        text = lines.with_newlines(block).removeprefix(b"\xef\xbb\xbf")
        return load_svmlight_file(io.BytesIO(text), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{path} is not valid svmlight, in row {first_row} or after: {error}"
        ) from error


@functools.lru_cache(maxsize=1)  # its labels are asked for next
def _scan(path: str, version: Any) -> tuple[lines.Index, int, int, int]:
    """The blocks, the number of values, and the lowest and the highest column."""
    index, n_stored, lowest, highest = [(0, 0)], 0, 1, 1
    for block in lines.blocks_of(path):
        rows, _ = _parsed(block, path, index[-1][1])
        index.append((index[-1][0] + len(block), index[-1][1] + rows.shape[0]))
        n_stored += rows.nnz
        lowest, highest = (
            int(rows.indices.min(initial=lowest)),
            int(rows.indices.max(initial=highest)),
        )
    return index, n_stored, lowest, highest


def describe(path: str, name: str, wanted: Wanted) -> Stored:
    index, n_stored, lowest, highest = _scan(path, lines.version_of(path))
    if name not in ("", "/X", "/y"):
        raise InputError(f"{path} is svmlight, which has only /X and /y")
    if name == "/y" or (wanted.ndim == 1 and not name):
        return Stored(
            "svmlight", path, "/y", **form_of((index[-1][1],), float, wanted, path), layout=index
        )
    form = sparse_form((index[-1][1], highest + 1 - lowest), float, n_stored, wanted, path)
    return Stored(
        "svmlight", path, "", **form, layout=index, schema={"numbered": [lowest, highest]}
    )


def numbered(stored: Stored, lowest: int, highest: int) -> Stored:
    """With these columns. A file does not say which there are, so files that belong together must agree."""
    own_lowest, own_highest = stored.schema["numbered"]
    beyond = own_lowest < lowest or own_highest > highest
    warning = f"left out the columns of {stored} beyond {lowest} to {highest}, which the model does not know"
    return dataclasses.replace(
        stored,
        width=highest + 1 - lowest,
        schema={"numbered": [lowest, highest]},
        warnings=[warning] * beyond,
    )


def blocks(stored: Stored, rows: range) -> Iterator[Matrix]:
    for block, held, wanted in lines.blocks_with(stored.path, stored.layout, rows):
        matrix, labels = _parsed(block, stored.path, held.start)
        if stored.is_vector:
            yield labels[wanted, None]
        else:
            lowest, highest = stored.schema["numbered"]
            columns = matrix.indices.astype(np.int32)
            wide = csr_of(matrix.data, columns, matrix.indptr, max(matrix.shape[1], highest + 1))
            yield wide[wanted, lowest : highest + 1]
