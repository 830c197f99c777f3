"""`.fvecs`, `.bvecs` and `.ivecs`: each row is its length as an int32, and then its values."""

import os

import numpy as np

from gossipml.data.stored import Stored, Wanted, form_of
from gossipml.errors import InputError

TYPES = {"f": "<f4", "b": "u1", "i": "<i4"}
N_CHECKED = 64


def describe(path: str, name: str, wanted: Wanted) -> Stored:
    kind, size = np.dtype(TYPES[path[-5].lower()]), os.path.getsize(path)
    with open(path, "rb", buffering=0) as file:

        def length_at(offset: int) -> int:
            return int.from_bytes(os.pread(file.fileno(), 4, offset), "little", signed=True)

        width = length_at(0)
        step = 4 + width * kind.itemsize
        if width < 1 or size % step:
            raise InputError(
                f"{path} is damaged or cut short: {size:,} bytes are no whole rows of {width} values"
            )
        for row in np.linspace(0, size // step - 1, N_CHECKED, dtype=int).tolist():
            if (length := length_at(row * step)) != width:
                raise InputError(f"{path} has {length} values in row {row}, but {width} in row 0")
    return Stored(
        "vecs",
        path,
        "",
        **form_of((size // step, width), kind, wanted, path),
        plain=(4, step, kind.str),
    )
