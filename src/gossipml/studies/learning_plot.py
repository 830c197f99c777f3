"""Learning curves."""

from typing import Any

import numpy as np

from gossipml.data import results
from gossipml.studies import figures

AGAINST = {"round": "rounds", "bytes": "bytes sent per node"}


def curves(panels: list[Any], history: Any, measure: str, label: str, colour: str) -> None:
    """The measure against rounds and against bytes. Accuracy gets a band down to the worst node."""
    for axes, (column, name) in zip(panels, AGAINST.items(), strict=True):
        shown = history[~np.isnan(history[measure]) & (history[column] > 0)]
        axes.plot(shown[column], shown[measure], ".-", label=label, color=colour, markersize=3)
        if measure == "accuracy":
            band = shown[column], shown["worst_accuracy"], shown[measure]
            axes.fill_between(*band, color=colour, alpha=0.15, linewidth=0)
        axes.set(
            xlabel=name,
            ylabel="training loss"
            if measure == "loss"
            else "test accuracy (band: to the worst node)",
        )
        if len(shown):
            axes.set_xscale("log")


def draw(runs: dict[str, results.Contents], output: str, data: str | None) -> None:
    tested = any("accuracy" in run.summary for run in runs.values())
    with figures.panels(output, 1 + tested, 2) as panels:
        for number, (path, run) in enumerate(runs.items()):
            style = figures.label_of(path, run), f"C{number % 10}"
            curves(panels[-2:], run.datasets["history"], "loss", *style)
            if tested:
                curves(panels[:2], run.datasets["history"], "accuracy", *style)
        figures.legend_above(panels[0])
