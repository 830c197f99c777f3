"""A reader for each format, loaded when a file calls for it.

A reader has `describe(path, name, wanted) -> Stored`, which one rank calls, and `blocks(stored, rows)`,
which gives those rows a piece at a time. It needs no `blocks` where it says that the rows are `plain`.
"""

import contextlib
import importlib
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from types import ModuleType

import h5py

from gossipml.data import hdf5, lines
from gossipml.errors import InputError

SYNTHETIC = re.compile(r"synthetic:(\d{1,18})x(\d{1,9})")
BY_SUFFIX = dict.fromkeys((".h5", ".hdf5", ".h5ad"), "hdf") | dict.fromkeys(
    (".fvecs", ".bvecs", ".ivecs"), "vecs"
)
BY_START = {b"\x93NUMPY": "npy", b"PK\x03\x04": "npz", b"PAR1": "parquet"}
REFUSED = {
    b"MATLAB 5": "a MATLAB file older than v7.3; save it with -v7.3",
    b"CDF\x01": "classic NetCDF; convert it with nccopy -k nc4",
    b"CDF\x02": "classic NetCDF; convert it with nccopy -k nc4",
    b"\x80\x04\x95": "a pickle, which can run code and is never opened; save it as .npy",
    b"\x80\x05\x95": "a pickle, which can run code and is never opened; save it as .npy",
    b"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
}
_SVMLIGHT = re.compile(
    rb"^[ \t]*[-+\d.,eE]+[ \t]+(qid:\d+[ \t]+)?\d+:[-+\d.eE]+(\s|$)", re.MULTILINE
)
_CLOCK = re.compile(rb"^\S+\s+\d\d?:\d\d\s+[^\s:]+(\s|$)", re.MULTILINE)


@contextlib.contextmanager
def explaining(path: str) -> Iterator[None]:
    """The libraries report a damaged file by errors of many kinds."""
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        EOFError,
        OverflowError,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
    ) as error:
        cause = getattr(error, "strerror", None) or f"is damaged or cut short: {error}"
        raise InputError(f"{path}: {' '.join(cause.split())[:300]}") from error


def format_of(path: str) -> str:
    """By what a file starts with, or else by its name, so that a damaged one is reported as such."""
    if SYNTHETIC.fullmatch(path):
        return "synthetic"
    hdf5.refuse_missing(path)
    suffix = "." + path.lower().rpartition(".")[2]
    with explaining(path):
        with lines.opened(path) as file:
            start = file.read(2**14)
        if h5py.is_hdf5(path):
            return "hdf"
    for mark, what in REFUSED.items():
        if start.startswith(mark) and suffix not in BY_SUFFIX:
            raise InputError(f"{path} is {what}")
    if found := next(
        (name for mark, name in BY_START.items() if start.startswith(mark)), BY_SUFFIX.get(suffix)
    ):
        return found
    if start.lower().startswith(b"%%matrixmarket"):
        return "market"
    is_svmlight = _SVMLIGHT.search(start) and not _CLOCK.search(start)
    return "svmlight" if is_svmlight or suffix in (".svm", ".svmlight", ".libsvm") else "delimited"


def reader(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
