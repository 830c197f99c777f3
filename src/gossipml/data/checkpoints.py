"""A folder with a run's latest state, and the one before it."""

import contextlib
import json
import os
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from gossipml.data import hdf5, results
from gossipml.errors import InputError

VERSION = 1
LATEST, PREVIOUS, DRAFT = "checkpoint.h5", "checkpoint.previous.h5", ".checkpoint.part"


@dataclass(frozen=True)
class Checkpoint:
    run: dict[str, Any]  # the command, its settings, and the data's fingerprint
    state: dict[str, Any]  # arrays, and values that JSON holds


def prepare(folder: str) -> None:
    results.make_folder(folder)
    results.refuse_as_output(os.path.join(folder, LATEST), [])


def _checksum(facts: bytes, arrays: dict[str, Any]) -> int:
    checksum = zlib.crc32(facts)
    for name, values in sorted(arrays.items()):
        checksum = zlib.crc32(
            f"{name}{values.dtype}{values.shape}".encode() + values.tobytes(), checksum
        )
    return checksum


def save(folder: str, checkpoint: Checkpoint) -> None:
    """At every moment, and after any failure, one whole checkpoint is there."""
    latest, previous, draft = (os.path.join(folder, name) for name in (LATEST, PREVIOUS, DRAFT))
    arrays = {name: v for name, v in checkpoint.state.items() if isinstance(v, np.ndarray)}
    plain = {name: v for name, v in checkpoint.state.items() if name not in arrays}
    facts = json.dumps([checkpoint.run, plain]).encode()
    with results.replacing(latest, draft):
        with results.creating(draft) as file:
            file.update({f"arrays/{name}": values for name, values in arrays.items()})
            file["facts"] = np.frombuffer(facts, np.uint8)
            file.attrs.update(checkpoint_version=VERSION, checksum=_checksum(facts, arrays))
        with contextlib.suppress(FileNotFoundError):
            os.replace(latest, previous)


def _read(path: str) -> Checkpoint | int | None:
    """None if it is damaged; its version if that is a later one."""
    try:
        with hdf5.reading(path) as file:
            version, facts = int(file.attrs["checkpoint_version"]), file["facts"][()].tobytes()
            if version > VERSION:
                return version
            arrays = {name: values[()] for name, values in file.get("arrays", {}).items()}
            if file.attrs["checksum"] != _checksum(facts, arrays):
                return None
    except Exception:  # HDF5 reports damage by errors of many kinds
        return None
    run, plain = json.loads(facts)
    return Checkpoint(run, plain | arrays)


def load(folder: str) -> Checkpoint | None:
    """The latest that is whole; None if there has been none."""
    paths = [
        path for name in (LATEST, PREVIOUS) if os.path.exists(path := os.path.join(folder, name))
    ]
    for path in paths:
        found = _read(path)
        if isinstance(found, int):
            raise InputError(
                f"{path} has checkpoint version {found}, and this gossipml reads up to {VERSION}: upgrade it"
            )
        if found:
            if path != paths[0]:  # or the next save would keep the damaged one as its fallback
                os.replace(paths[0], paths[0] + ".damaged")
            return found
    if paths:
        raise InputError(f"every checkpoint in {folder} is damaged; remove them to start again")
    return None
