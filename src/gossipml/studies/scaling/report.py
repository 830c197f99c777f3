"""What a study found: a table, a CSV and plots."""

import itertools
import statistics
from pathlib import Path
from typing import Any

import numpy as np

from gossipml.data import results
from gossipml.settings.running import SimulatorSettings
from gossipml.studies import figures
from gossipml.studies.scaling.points import Study

SPLIT = {
    "read": "reading",
    "compute": "computing",
    "communication": "communicating",
    "wait": "waiting",
}
MEDIANS = *(f"{part}_seconds" for part in SPLIT), "imbalance", "messages_per_rank", "bytes_per_rank"

Row = dict[str, Any]


def rows_of(study: Study) -> list[Row]:
    """One for each protocol and rank count, over its repeats. Speed-up is over the fewest ranks."""
    table = []
    for protocol in study.settings.protocols:
        base = None
        for n_ranks in study.ranks:
            points = [
                point
                for point in study.points()
                if (point.protocol, point.n_ranks) == (protocol, n_ranks)
            ]
            if not (runs := list(filter(None, map(study.summary, points)))):
                continue
            times = [run["fit_seconds"] for run in runs]
            seconds, n_rows = statistics.median(times), runs[0]["n_rows"]
            base = base or (n_ranks, n_rows / seconds)
            speedup = base[0] * n_rows / seconds / base[1]
            table.append(
                {"protocol": protocol, "ranks": n_ranks, "rows": n_rows, "repeats": len(runs)}
                | {"seconds": seconds, "seconds_min": min(times), "seconds_max": max(times)}
                | {"speedup": speedup, "efficiency": speedup / n_ranks}
                | {
                    name: None
                    if runs[0][name] is None
                    else statistics.median(run[name] for run in runs)
                    for name in MEDIANS
                }
                | {
                    "oversubscribed": any(run["oversubscribed"] for run in runs),
                    "simulated": study.settings.on == "simulator",
                }
            )
    return table


def title_of(study: Study) -> str:
    settings = study.settings
    work = {
        "kmeans": f"K = {study.k}, {settings.iterations} iterations",
        "learn": f"{settings.iterations} epochs",
        "svd": f"k = {study.k}",
    }
    rows = f"{study.rows:,} rows" + " a rank" * (study.kind == "weak")
    data = f"of {study.data}" if study.data else f"of {settings.dim} generated columns"
    simulated = ", simulated" * (settings.on == "simulator")
    heading = f"{study.kind.capitalize()} scaling of {settings.job}{simulated}"
    return f"{heading}: {rows} {data}, {work[settings.job]}"


def _cells(row: Row) -> dict[str, str]:
    return {
        "Protocol": row["protocol"],
        "Ranks": f"{row['ranks']}" + "*" * row["oversubscribed"],
        "Seconds": f"{row['seconds']:.4g}"
        + f" ({row['seconds_min']:.3g}-{row['seconds_max']:.3g})" * (row["repeats"] > 1),
        "Speed-up": f"{row['speedup']:.2f}",
        "Efficiency": f"{row['efficiency']:.1%}",
        **{
            title: "" if (seconds := row[f"{part}_seconds"]) is None else f"{seconds:.3g}"
            for title, part in zip(("Read", "Compute", "Comm.", "Wait"), SPLIT, strict=True)
        },
        "Imbalance": f"{row['imbalance']:.2f}",
        "Messages": f"{row['messages_per_rank']:,.0f}",
        "MB": f"{row['bytes_per_rank'] / 1e6:,.1f}",
    }


def lines_of(study: Study, table: list[Row]) -> list[str]:
    """As Markdown that also reads well on a terminal."""
    cells = list(map(_cells, table))
    widths = {name: max(len(name), *(len(row[name]) for row in cells)) for name in cells[0]}
    rule = {name: "-" * width for name, width in widths.items()}
    lines = [title_of(study), ""]
    for row in {name: name for name in widths}, rule, *cells:
        lines.append(
            "| " + " | ".join(row[name].rjust(width) for name, width in widths.items()) + " |"
        )
    lines += [
        "",
        "Seconds are for the fit, without reading. The other figures are for one rank, on average.",
    ]
    if any(row["oversubscribed"] for row in table):
        lines.append(
            "\\* Oversubscribed: more threads than cores, so the time says little about scaling."
        )
    if constants := study.summary("constants"):
        lines.append(
            f"Measured: {constants['speed']:.3g} modelled multiply-adds a second, "
            f"{constants['overhead'] * 1e6:.0f} us a "
            f"message, {constants['fixed'] * 1e3:.0f} ms a run. Assumed: {_network(study)}, equal "
            "nodes, no contention."
        )
    platforms = {summary["platform"] for summary in map(study.summary, study.points()) if summary}
    # One rank starts no MPI, and so does not name it.
    return lines + sorted(
        each for each in platforms if not any(each in other for other in platforms - {each})
    )


def _network(study: Study) -> str:
    words = [word for option in study.options for word in option.split("=", 1)]
    given = dict(itertools.pairwise(words))
    latency, bandwidth = (
        float(given.get(f"--{name}", getattr(SimulatorSettings, name)))
        for name in ("latency", "bandwidth")
    )
    return f"{latency * 1e6:g} us, {bandwidth / 1e9:g} GB/s"


def _curve(axes: Any, rows: list[Row], name: str, colour: str, scale: float = 1) -> None:
    ranks, values = (
        np.array([row["ranks"] for row in rows]),
        np.array([row[name] for row in rows]) * scale,
    )
    axes.plot(
        ranks,
        values,
        "--" if rows[0]["simulated"] else "-",
        color=colour,
        label=rows[0]["protocol"],
    )
    for crowded in False, True:
        own = [row["oversubscribed"] == crowded for row in rows]
        axes.plot(
            ranks[own],
            values[own],
            "o",
            color=colour,
            markersize=4,
            markerfacecolor="white" if crowded else colour,
        )
    if name in ("seconds", "speedup", "efficiency"):
        ratios = np.array(
            [
                [row["seconds_min"] / row["seconds"], row["seconds_max"] / row["seconds"]]
                for row in rows
            ]
        ).T
        axes.vlines(ranks, *(values * ratios ** (1 if name == "seconds" else -1)), color=colour)


def _split(axes: Any, table: list[Row], ranks: list[int], protocols: list[str]) -> None:
    width = 0.8 / len(protocols)
    places = [
        ranks.index(row["ranks"]) - 0.4 + width * (protocols.index(row["protocol"]) + 0.5)
        for row in table
    ]
    seconds = np.array([[row[f"{part}_seconds"] or 0 for row in table] for part in SPLIT])
    shares = 100 * seconds / seconds.sum(0)
    for label, share, top, colour in zip(
        SPLIT.values(), shares, shares.cumsum(0), ("0.8", "C2", "C4", "C3"), strict=True
    ):
        if share.any():
            axes.bar(places, share, 0.9 * width, bottom=top - share, label=label, color=colour)
    axes.set_xticks(range(len(ranks)), map(str, ranks))
    axes.set(
        title="A rank's time",
        xlabel=f"ranks ({' beside '.join(protocols)})",
        ylabel="%",
        ylim=(0, 125),
        yticks=range(0, 101, 25),
    )
    axes.legend(ncols=4, loc="upper center", columnspacing=0.8, handlelength=1)


def draw(study: Study, table: list[Row], path: str) -> None:
    ranks, protocols = (
        sorted({row["ranks"] for row in table}),
        list(dict.fromkeys(row["protocol"] for row in table)),
    )
    title = figures.literal(title_of(study)) + " (hollow: oversubscribed)" * any(
        row["oversubscribed"] for row in table
    )
    with figures.panels(path, 2, 3, title) as (time, speedup, efficiency, split, messages, volume):
        curves = [
            (time, "seconds", 1, "Time", "seconds"),
            (
                speedup,
                "speedup",
                1,
                "Speed-up" if study.kind == "strong" else "Scaled speed-up",
                "times",
            ),
            (efficiency, "efficiency", 100, "Efficiency", "%"),
            (messages, "messages_per_rank", 1, "Messages", "sent by a rank"),
            (volume, "bytes_per_rank", 1e-6, "Bytes", "MB sent by a rank"),
        ]
        first = table[0]
        falling = (
            first["ranks"] / np.array(ranks) if study.kind == "strong" else np.ones(len(ranks))
        )
        for axes, ideal in (
            (time, first["seconds"] * falling),
            (speedup, ranks),
            (efficiency, [100] * len(ranks)),
        ):
            axes.plot(ranks, ideal, ":", color="0.4", label="ideal")
        for axes, name, scale, heading, unit in curves:
            for number, protocol in enumerate(protocols):
                _curve(
                    axes,
                    [row for row in table if row["protocol"] == protocol],
                    name,
                    f"C{number}",
                    scale,
                )
            axes.set(title=heading, xlabel="ranks", ylabel=unit, xscale="log")
            axes.set_xticks(ranks, map(str, ranks))
            if axes is speedup or (axes is time and study.kind == "strong"):
                axes.set_yscale("log")
            else:
                axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
            axes.tick_params("x", which="minor", bottom=False, labelbottom=False)
        time.legend()
        _split(split, table, ranks, protocols)


def write(study: Study, table: list[Row]) -> list[str]:
    paths = figures.in_folder(
        study.folder, "scaling.md", "scaling.csv", f"scaling.{study.settings.format}"
    )
    with results.replacing(paths[0]) as draft:
        Path(draft).write_text("\n".join(lines_of(study, table)) + "\n", errors="replace")
    figures.write_table(paths[1], table)
    draw(study, table, paths[2])
    return paths
