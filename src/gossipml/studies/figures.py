"""What all pictures share: a style, a grid of panels, and saving."""

import contextlib
import csv
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gossipml.data import results
from gossipml.errors import InputError

FORMATS = ("png", "svg", "pdf")
STYLE: Any = {
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
}


def literal(text: str) -> str:
    """Users' text as a label: no formula in it, and not hidden for a leading underscore."""
    return "\u200b" * text.startswith("_") + text.replace("$", r"\$")


def label_of(path: str, run: results.Contents) -> str:
    where = f"N = {run.summary['n_ranks']}" + ", simulated" * ("virtual_seconds" in run.summary)
    return f"{literal(path)} ({run.settings['protocol']}, {where})"


def legend_above(axes: Any) -> None:
    axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)


def in_folder(folder: str, *names: str) -> list[str]:
    """Paths that can be written."""
    results.make_folder(folder)
    paths = [os.path.join(folder, name) for name in names]
    for path in paths:
        results.refuse_as_output(path, [])
    return paths


def write_table(path: str, table: list[dict[str, Any]]) -> None:
    with results.replacing(path) as draft, open(draft, "w", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        writer.writerows(table)


def refuse_as_picture(path: str, inputs: Iterable[str] = ()) -> None:
    if Path(path).suffix[1:].lower() not in FORMATS:
        raise InputError(f"cannot write {path}: a picture's name must end in .png, .svg or .pdf")
    results.refuse_as_output(path, inputs)


@contextlib.contextmanager
def panels(path: str, n_rows: int, n_columns: int, title: str = "") -> Iterator[list[Any]]:
    """Axes to draw on; the picture is saved when the block ends."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(4.6 * n_columns, 3.5 * n_rows), layout="constrained")
        if title:
            figure.suptitle(title)
        yield list(figure.subplots(n_rows, n_columns, squeeze=False).flat)
        with results.replacing(path) as draft:
            figure.savefig(draft, format=Path(path).suffix[1:].lower(), dpi=130)


def by_iteration(axes: Any, values: Any, label: str, *style: str, **options: Any) -> None:
    axes.plot(
        np.arange(1, len(values) + 1),
        values,
        *style,
        label=label,
        **{"marker": "." * (len(values) < 2)} | options,
    )
    axes.set_xlabel("iteration")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def log_with_zero(axes: Any, smallest: float) -> None:
    """A logarithmic axis on which an exact 0 still shows, at the bottom."""
    axes.set_yscale("symlog", linthresh=smallest, linscale=max(0.5, -np.log10(smallest) / 10))
    axes.yaxis.get_major_locator().set_params(numticks=8)
    axes.set_ylim(bottom=-smallest / 3)
