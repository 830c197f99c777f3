"""`.npz`: a sparse matrix as scipy saves it, or named arrays."""

import struct
import zipfile
from collections.abc import Iterator

from gossipml.arrays import Matrix
from gossipml.data.formats import compressed, npy
from gossipml.data.stored import Stored, Wanted, form_of, listed, sparse_form
from gossipml.errors import InputError


def _array(archive: zipfile.ZipFile, name: str) -> npy.Array:
    if f"{name}.npy" not in archive.namelist():
        raise InputError(f"{archive.filename} has no array {name}. It holds: {_listing(archive)}")
    array = npy.Array(archive.open(f"{name}.npy"), f"{archive.filename}:/{name}")
    if array.header.end > archive.getinfo(f"{name}.npy").file_size:
        raise InputError(
            f"{archive.filename}:/{name} is cut short: it claims the shape {array.shape}"
        )
    return array


def _names(archive: zipfile.ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def _listing(archive: zipfile.ZipFile) -> str:
    return listed(f"/{name} {_array(archive, name).shape}" for name in _names(archive))


def _sparse(archive: zipfile.ZipFile) -> compressed.Sparse:
    layout = _array(archive, "format")[:1].astype(str)[0]
    if layout not in ("csr", "csc", "coo"):
        raise InputError(f"{archive.filename} is a {layout} matrix; save it as csr")
    names = ("data", "col", "row") if layout == "coo" else ("data", "indices", "indptr")
    parts = (_array(archive, name) for name in names)
    return compressed.Sparse(str(archive.filename), layout, _array(archive, "shape")[:3], *parts)


def _start_of(path: str, member: zipfile.ZipInfo) -> int | None:
    """A member's own header has 30 bytes, of which the last four give the lengths of what follows."""
    if member.compress_type != zipfile.ZIP_STORED:
        return None
    with open(path, "rb") as file:
        file.seek(member.header_offset + 26)
        return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))


def describe(path: str, name: str, wanted: Wanted) -> Stored:
    with zipfile.ZipFile(path) as archive:
        if not (names := _names(archive)):
            raise InputError(
                f"{path} is a spreadsheet or a zip archive without arrays; save the table as CSV"
            )
        if {"format", "shape", "data"} <= set(names) and not name:
            matrix = _sparse(archive)
            form = sparse_form(matrix.shape, matrix.values.dtype, matrix.n_stored, wanted, path)
            return Stored("npz", path, "", **form, scattered=matrix.layout != "csr")
        if not name:
            fitting = [
                each for each in names if min(_array(archive, each).ndim, 2) == (wanted.ndim or 2)
            ]
            if len(fitting) != 1 and len(names) > 1:
                raise InputError(
                    f"{path} has several arrays; name one as {path}:/name. It holds: {_listing(archive)}"
                )
            name = "/" + (fitting or names)[0]
        header = _array(archive, name[1:]).header
        form = form_of(header.shape, header.dtype, wanted, f"{path}:{name}")
        start = _start_of(path, archive.getinfo(f"{name[1:]}.npy"))
        return Stored("npz", path, name, **form, **npy.placement(header, form["width"], start))


def blocks(stored: Stored, rows: range) -> Iterator[Matrix]:
    with zipfile.ZipFile(stored.path) as archive:
        if stored.sparse:
            yield from _sparse(archive).blocks(rows)
        else:
            yield from _array(archive, stored.name[1:]).blocks(stored, rows)
