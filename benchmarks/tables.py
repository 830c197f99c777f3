"""Markdown tables, printed as they are measured."""

import argparse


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
    for name in flags.parts or parts:
        parts[name](flags)
