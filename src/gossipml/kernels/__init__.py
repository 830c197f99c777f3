"""The compiled kernels, in the build that suits this processor."""

import functools
import importlib
import os
from types import ModuleType

from gossipml.errors import InputError
from gossipml.kernels._cpu import supported_variants

__all__ = ["kernel", "supported_variants", "variant"]


def variant() -> str:
    """The fastest build that this processor runs, unless GOSSIPML_KERNEL names another."""
    supported = supported_variants()
    chosen = os.environ.get("GOSSIPML_KERNEL") or supported[0]
    if chosen not in supported:
        raise InputError(
            f"GOSSIPML_KERNEL is {chosen!r}, but this processor runs: {', '.join(supported)}"
        )
    return chosen


@functools.cache
def kernel() -> ModuleType:
    return importlib.import_module(f"gossipml.kernels._{variant()}")
