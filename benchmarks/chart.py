"""Draws the README's chart from the first table of leads in docs/performance.md."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
TOOLS = ["gossipml", "scikit-learn", "faiss", "oneDAL", "SuperKMeans", "numpy+Allreduce"]


def main():
    text = (DOCS / "performance.md").read_text()
    lines = text[text.index("| Workload | gossipml |") :].partition("\n\n")[0].splitlines()
    names, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    figure = Figure(figsize=(10, 2.3), layout="constrained")
    for axes, cells in zip(figure.subplots(1, len(rows), sharey=True), rows, strict=True):
        found = dict(zip(names, cells, strict=True))
        seconds = [float(found[tool]) for tool in TOOLS]
        axes.bar_label(
            axes.barh(TOOLS, seconds, color=["C0"] + ["0.75"] * 5), fmt="%.2f", padding=2, size=8
        )
        axes.set(
            title=f"{found['Workload']}: {found['Lead']}", xticks=[], xlim=(0, 1.3 * max(seconds))
        )
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(left=False)
    axes.invert_yaxis()
    figure.supxlabel("seconds for 20 iterations of K-means on 2 cores", size=10)
    figure.savefig(DOCS / "figures" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
