"""The user's topology: a text file with one link per line, or pairs of nodes."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from gossipml.arrays import Integers
from gossipml.errors import InputError
from gossipml.settings.algorithms import TOPOLOGIES

MAX_BYTES = 2**27
_SEPARATOR = re.compile(r"->|--|[\s,;|]")


def read_links(path: str, n_nodes: int) -> Integers:
    """`a b` links both ways, `a -> b` one way. Further columns and a heading are passed over."""
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a topology may take up to {MAX_BYTES // 2**20} MiB")
        lines = Path(path).read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        names = ", ".join(TOPOLOGIES)
        raise InputError(f"topology must be {names} or a file; {path}: {error.strerror}") from error
    pairs: list[tuple[int, int]] = []
    for number, line in enumerate(lines, 1):
        text = re.split(r"(?:^|\s)[#%]", line)[0].replace('"', "")
        fields = [field for field in _SEPARATOR.split(text) if field]
        nodes = [_number(field) for field in fields[:2]]
        if not fields or not (pairs or any(node is not None for node in nodes)):
            continue  # empty, or a heading
        whole = [int(n) for n in nodes if n is not None and n.is_integer() and abs(n) < 2**31]
        if len(whole) < 2:
            raise InputError(f"{path}, line {number}: {line[:40]!r} is not two node numbers")
        source, target = whole
        pairs += [(source, target)] if "->" in text else [(source, target), (target, source)]
    if not pairs:
        raise InputError(f"{path} holds no links; it must be UTF-8 text with lines such as `0 1`")
    return _numbered_from_zero(np.array(pairs), n_nodes, path)


def _number(field: str) -> float | None:
    try:
        return float(field)
    except ValueError:
        return None


def as_links(pairs: Any, n_nodes: int) -> Integers:
    """Each pair links both ways."""
    links = np.array(list(pairs) if np.iterable(pairs) else pairs, object)
    if (
        links.ndim != 2
        or links.shape[1] != 2
        or not all(isinstance(n, int | np.integer) for n in links.flat)
    ):
        raise InputError("topology must be a name, a file, or pairs of node numbers")
    return _numbered_from_zero(
        np.concatenate([links, links[:, ::-1]]).astype(int), n_nodes, "topology"
    )


def _numbered_from_zero(links: Integers, n_nodes: int, name: str) -> Integers:
    """A connected graph names every node, so 1 to N can only mean counting from 1."""
    if links.min() == 1 and links.max() == n_nodes:
        return links - 1
    if links.min() < 0 or links.max() >= n_nodes:
        stray = links.min() if links.min() < 0 else links.max()
        raise InputError(f"{name} names node {stray}, but the nodes are 0 to {n_nodes - 1}")
    return links
