"""Pictures of result files."""

from gossipml.data import results
from gossipml.errors import InputError
from gossipml.runs.decompose import JOBS
from gossipml.studies import decomposition_plot, figures, kmeans_plot, learning_plot

DRAW = {"kmeans": kmeans_plot.draw, "learn": learning_plot.draw} | dict.fromkeys(
    JOBS, decomposition_plot.draw
)


def plot_results(paths: list[str], output: str, data: str | None) -> None:
    runs = {path: results.read_result(path) for path in paths}
    first = runs[paths[0]].command
    for path, run in runs.items():
        if run.command not in DRAW:
            raise InputError(f"{path} is a result of `{run.command}`, which has no history to plot")
        if DRAW[run.command] is not DRAW[first]:
            raise InputError(f"results of `{first}` and `{run.command}` do not fit in one picture")
    figures.refuse_as_picture(output, paths)
    DRAW[first](runs, output, data)
