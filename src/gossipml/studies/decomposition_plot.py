"""A scree plot, and a view of the embedding."""

from typing import Any

import numpy as np

from gossipml.arrays import Floats
from gossipml.data import results
from gossipml.studies import figures

VIEWED_ROWS = 5000


def spectrum_of(run: results.Contents) -> tuple[str, Floats]:
    for name in "singular_values", "eigenvalues":
        if name in run.datasets:
            return name.replace("_", " ")[:-1], run.datasets[name]
    return "strength among the items", np.linalg.svd(run.datasets["components"], compute_uv=False)


def scree(axes: Any, name: str, values: Floats, *style: str, **options: Any) -> None:
    axes.plot(np.arange(1, len(values) + 1), values, *style or (".-",), **options)
    axes.set(xlabel="component", ylabel=name)
    axes.xaxis.get_major_locator().set_params(integer=True)


def draw(runs: dict[str, results.Contents], output: str, data: str | None) -> None:
    with figures.panels(output, 1, 3) as (spectrum, convergence, view):
        for path, run in runs.items():
            history = run.datasets["history"]
            scree(spectrum, *spectrum_of(run), label=figures.label_of(path, run))
            convergence.plot(history["iteration"], history["residual"], ".-")
        figures.legend_above(spectrum)
        spectrum.set_title("Scree plot")
        convergence.set(title="Convergence", xlabel="iteration", ylabel="residual")
        figures.log_with_zero(convergence, 1e-16)
        path, first = next(iter(runs.items()))
        rows = results.read_some_rows(path, VIEWED_ROWS)
        # A graph's first eigenvector is constant.
        skipped = int(first.command == "spectral" and rows["embedding"].shape[1] > 2)
        points = np.pad(rows["embedding"], ((0, 0), (0, 1)))[:, skipped : skipped + 2]
        colours = (
            {"c": rows["labels"] % 20, "cmap": "tab20", "vmin": 0, "vmax": 19}
            if "labels" in rows
            else {}
        )
        view.scatter(
            *points.T, s=4 if len(points) > 500 else 16, linewidths=0, rasterized=True, **colours
        )
        view.set(
            title="Embedding", xlabel=f"component {skipped + 1}", ylabel=f"component {skipped + 2}"
        )
