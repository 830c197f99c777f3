"""Opening an HDF5 file to read it."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import h5py

from gossipml.errors import InputError


def is_parallel() -> bool:
    return bool(h5py.get_config().mpi)


def refuse_missing(path: str) -> None:
    if not os.path.isfile(path):
        cause = (
            "is a folder"
            if os.path.isdir(path)
            else "is no regular file"
            if os.path.exists(path)
            else ""
        )
        raise InputError(f"{path}: {cause or 'no such file'}")


@contextlib.contextmanager
def reading(path: str, communicator: Any = None) -> Iterator[h5py.File]:
    """With a communicator, all its ranks open the file together through MPI-IO."""
    refuse_missing(path)
    # Reading needs no lock, and cluster file systems often refuse them.
    options = {"driver": "mpio", "comm": communicator} if communicator else {"locking": False}
    try:
        with h5py.File(path, "r", **options) as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot be read as HDF5: {error}") from error
