"""The hardware and the versions that a job ran on, for its record."""

import functools
import os
import re
import sys
from pathlib import Path

import h5py
import numpy as np

from gossipml import __version__
from gossipml.data import hdf5
from gossipml.kernels import variant


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else os.uname().machine


@functools.cache
def described() -> str:
    parts = [
        f"{_processor()} ({os.cpu_count()} CPUs, {variant()} kernel)",
        f"gossipml {__version__}",
        f"Python {sys.version.split()[0]}",
        f"numpy {np.__version__}",
        f"{'parallel' if hdf5.is_parallel() else 'serial'} HDF5 {h5py.version.hdf5_version}",
    ]
    if mpi := sys.modules.get("mpi4py.MPI"):
        name, version = mpi.get_vendor()
        parts.append(f"{name} {'.'.join(map(str, version))}")
    return ", ".join(parts)
