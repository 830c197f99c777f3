"""Names for the array types in signatures; telling and making such arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Labels = NDArray[np.int32]
Singles = NDArray[np.float32]
Rows = NDArray[Any]  # C-contiguous float32, float64 or uint8, one row per sample
Matrix = Any  # Rows, or scipy's csr_array of float32 or float64; scipy is imported only for those


def is_sparse(rows: Matrix) -> bool:
    return not isinstance(rows, np.ndarray)


def aligned_empty(shape: tuple[int, ...], kind: Any = np.float64) -> Rows:
    """On a cache line, where vectors load fastest."""
    n_bytes = math.prod(shape) * np.dtype(kind).itemsize
    memory = np.empty(n_bytes + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:n_bytes].view(kind).reshape(shape)
