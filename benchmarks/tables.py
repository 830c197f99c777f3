"""Markdown tables, printed as they are measured."""

import argparse

import numpy  # noqa: F401 (loads the BLAS that is named below)
from threadpoolctl import threadpool_info

from gossipml.kernels import variant


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(title, *cells):
    print(f"\n{title}\n")
    row(*cells)
    row(*["---"] * len(cells))


def run_parts(description, parts, add_flags=lambda parser: None):
    """Run those of the functions that the command line names, or all."""
    parts = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)} (default: all)")
    parser.add_argument("--repeats", type=int, default=3)
    add_flags(parser)
    flags = parser.parse_args()
    # A BLAS that is held to older instructions than ours would flatter every lead.
    blas = {each["architecture"] for each in threadpool_info() if "architecture" in each}
    print(f"Kernels: gossipml's {variant()}; OpenBLAS's {', '.join(sorted(blas)) or 'none'}")
    for name in flags.parts or parts:
        parts[name](flags)
